/* Chains keys from chunk to chunk. */
#include "index/path.h"

#include "os/memory.h"

kvs_digest kvs_key_root(const kvs_digest *secret, const kvs_digest *layout, const kvs_digest *salt)
{
    kvs_hasher hasher;
    kvs_hash_begin(&hasher, secret, "kvstow root");
    kvs_hash_field(&hasher, layout, sizeof *layout);
    kvs_hash_field(&hasher, salt, sizeof *salt);
    return kvs_hash_end(&hasher);
}

kvs_digest kvs_key_extend(const kvs_digest *secret, const kvs_digest *parent,
                          const uint32_t *tokens, uint64_t token_count, const kvs_medium *media,
                          size_t medium_count)
{
    kvs_hasher hasher;
    kvs_hash_begin(&hasher, secret, "kvstow chunk");
    kvs_hash_field(&hasher, parent, sizeof *parent);
    kvs_hash_field(&hasher, tokens, token_count * sizeof *tokens);
    kvs_hash_number(&hasher, medium_count);
    for (size_t i = 0; i < medium_count; i++) {
        kvs_hash_number(&hasher, media[i].position);
        kvs_hash_field(&hasher, &media[i].digest, sizeof media[i].digest);
    }
    return kvs_hash_end(&hasher);
}

static kvs_digest extend(const kvs_path *path, uint64_t chunk, uint64_t end)
{
    const kvs_prompt *prompt = path->prompt;
    uint64_t start = chunk * path->layout->spec.chunk_tokens;
    size_t first = kvs_prompt_first_medium(prompt, start);
    return kvs_key_extend(path->secret, &path->chain[chunk], prompt->tokens + start, end - start,
                          prompt->media + first, kvs_prompt_first_medium(prompt, end) - first);
}

kvstow_status kvs_path_init(kvs_path *path, const kvstow_layout *layout, const kvs_prompt *prompt,
                            const kvs_digest *secret)
{
    uint64_t chunk_tokens = layout->spec.chunk_tokens;
    uint64_t chunks = prompt->token_count / chunk_tokens;
    *path = (kvs_path){layout, prompt, secret, kvs_allocate(chunks + 1, sizeof *path->chain)};
    if (!path->chain)
        return KVSTOW_NO_MEMORY;
    path->chain[0] = kvs_key_root(secret, &layout->digest, &prompt->salt);
    for (uint64_t i = 0; i < chunks; i++)
        path->chain[i + 1] = extend(path, i, (i + 1) * chunk_tokens);
    return KVSTOW_OK;
}

void kvs_path_free(kvs_path *path)
{
    kvs_free(path->chain);
    path->chain = NULL;
}

kvs_digest kvs_path_key(const kvs_path *path, uint64_t position)
{
    uint64_t chunk_tokens = path->layout->spec.chunk_tokens;
    uint64_t chunk = position / chunk_tokens;
    return position % chunk_tokens ? extend(path, chunk, position) : path->chain[chunk];
}
