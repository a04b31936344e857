/* Checks, copies and compares prompts. */
#include "index/prompt.h"

#include "index/layout.h"
#include "os/memory.h"
#include "os/report.h"
#include "os/sized.h"

#define SHORTEST_KEY_BYTES 8

static kvstow_status check_keys(const kvstow_prompt *prompt)
{
    if (prompt->tokens || prompt->medium_count)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt has page_keys, so it takes no tokens or media");
    if (prompt->key_bytes < SHORTEST_KEY_BYTES || prompt->key_bytes > KVS_DIGEST_BYTES)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt's keys have %zu bytes; they need 8 to 32",
                        prompt->key_bytes);
    if (!prompt->page_tokens || prompt->token_count % prompt->page_tokens)
        return KVS_FAIL(KVSTOW_INVALID,
                        "the prompt's %" PRIu64 " tokens are not whole pages of %" PRIu64,
                        prompt->token_count, prompt->page_tokens);
    return KVSTOW_OK;
}

static kvstow_status check(const kvstow_prompt *prompt)
{
    if (prompt->token_count > KVS_MOST_TOKENS)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt is too large: %" PRIu64 " tokens, over 2^31",
                        prompt->token_count);
    if (!prompt->tokens && !prompt->page_keys && prompt->token_count)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt's tokens are NULL");
    if (!prompt->salt && prompt->salt_bytes)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt's salt is NULL, but salt_bytes is not 0");
    if (!prompt->media && prompt->medium_count)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt's media are NULL, but medium_count is not 0");
    if (prompt->medium_count > prompt->token_count)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt has more media (%zu) than tokens",
                        prompt->medium_count);
    if (prompt->salt_bytes > KVS_GIB)
        return KVS_FAIL(KVSTOW_INVALID, "the prompt's salt is too large: %zu bytes",
                        prompt->salt_bytes);
    return prompt->page_keys ? check_keys(prompt) : KVSTOW_OK;
}

static kvstow_status read_media(const kvstow_prompt *theirs, kvs_medium *media)
{
    for (size_t i = 0; i < theirs->medium_count; i++) {
        kvstow_medium medium;
        kvstow_status status =
            kvs_sized_read_at(&medium, sizeof medium, theirs->media, i, "medium");
        if (status)
            return status;
        if (!medium.digest || !medium.digest_bytes || medium.digest_bytes > KVS_GIB)
            return KVS_FAIL(KVSTOW_INVALID, "medium %zu needs a digest of 1 byte to 1 GiB", i);
        if (medium.position >= theirs->token_count)
            return KVS_FAIL(KVSTOW_INVALID,
                            "medium %zu is at position %" PRIu64 ", outside the prompt's %" PRIu64
                            " tokens",
                            i, medium.position, theirs->token_count);
        if (i && medium.position <= media[i - 1].position)
            return KVS_FAIL(KVSTOW_INVALID,
                            "media out of order: medium %zu is at position %" PRIu64
                            ", which is not after %" PRIu64,
                            i, medium.position, media[i - 1].position);
        media[i].position = medium.position;
        media[i].digest = kvs_digest_of("kvstow medium", medium.digest, medium.digest_bytes);
    }
    return KVSTOW_OK;
}

/* A key is a medium at the start of its page, so every tier tells keys apart in full, whatever the
 * size of a page. The page's tokens repeat its first bytes, which keeps shortcuts that compare one
 * token useful. */
static void read_keys(const kvstow_prompt *theirs, kvs_prompt *prompt)
{
    const unsigned char *key = theirs->page_keys;
    for (size_t i = 0; i < prompt->medium_count; i++, key += theirs->key_bytes) {
        kvs_medium *medium = &prompt->media[i];
        medium->position = i * theirs->page_tokens;
        memcpy(medium->digest.bytes, key, theirs->key_bytes);
        uint32_t token = key[0] | key[1] << 8 | key[2] << 16 | (uint32_t)key[3] << 24;
        for (uint64_t k = 0; k < theirs->page_tokens; k++)
            prompt->tokens[medium->position + k] = token;
    }
}

/* All is zeroed but the tokens. */
static kvs_prompt *allocate(uint64_t token_count, size_t medium_count)
{
    if (token_count > KVS_MOST_TOKENS || medium_count > token_count) {
        kvs_set_message("no prompt has %" PRIu64 " tokens and %zu media", token_count,
                        medium_count);
        return NULL;
    }
    size_t zeroed_bytes = sizeof(kvs_prompt) + medium_count * sizeof(kvs_medium);
    kvs_prompt *prompt = kvs_allocate_unfilled(1, zeroed_bytes + token_count * sizeof(uint32_t));
    if (!prompt)
        return NULL;
    memset(prompt, 0, zeroed_bytes);
    atomic_init(&prompt->references, 1);
    prompt->media = (kvs_medium *)(prompt + 1);
    prompt->medium_count = medium_count;
    prompt->tokens = (uint32_t *)(prompt->media + medium_count);
    prompt->token_count = token_count;
    return prompt;
}

kvs_prompt *kvs_prompt_allocate(uint64_t token_count, size_t medium_count)
{
    kvs_prompt *prompt = allocate(token_count, medium_count);
    if (prompt)
        memset(prompt->tokens, 0, token_count * sizeof *prompt->tokens);
    return prompt;
}

kvstow_status kvs_prompt_read(const kvstow_prompt *theirs, kvs_prompt **prompt)
{
    *prompt = NULL;
    kvstow_prompt ours;
    kvstow_status status = kvs_sized_read(&ours, sizeof ours, theirs, "the prompt");
    if (!status)
        status = check(&ours);
    if (!status && ours.flags & ~(uint64_t)KVSTOW_PROMPT_LOCAL)
        status =
            KVS_FAIL(KVSTOW_UNSUPPORTED, "the prompt has unknown flags: %#" PRIx64, ours.flags);
    if (status)
        return status;
    kvs_prompt *made = allocate(
        ours.token_count, ours.page_keys ? ours.token_count / ours.page_tokens : ours.medium_count);
    if (!made)
        return KVSTOW_NO_MEMORY;
    status = read_media(&ours, made->media);
    if (status) {
        kvs_prompt_release(made);
        return status;
    }
    if (ours.page_keys)
        read_keys(&ours, made);
    else if (ours.token_count)
        memcpy(made->tokens, ours.tokens, ours.token_count * sizeof *ours.tokens);
    made->salt = kvs_salt_digest(ours.salt, ours.salt_bytes);
    made->local = ours.flags & KVSTOW_PROMPT_LOCAL;
    *prompt = made;
    return KVSTOW_OK;
}

kvs_prompt *kvs_prompt_prefix(const kvs_prompt *prompt, uint64_t tokens)
{
    if (tokens == prompt->token_count)
        return kvs_prompt_retain(prompt);
    kvs_prompt *made = allocate(tokens, kvs_prompt_first_medium(prompt, tokens));
    if (!made)
        return NULL;
    memcpy(made->tokens, prompt->tokens, tokens * sizeof *made->tokens);
    memcpy(made->media, prompt->media, made->medium_count * sizeof *made->media);
    made->salt = prompt->salt;
    made->local = prompt->local;
    return made;
}

kvs_prompt *kvs_prompt_retain(const kvs_prompt *prompt)
{
    kvs_prompt *counted = (kvs_prompt *)prompt;
    atomic_fetch_add(&counted->references, 1);
    return counted;
}

void kvs_prompt_release(kvs_prompt *prompt)
{
    if (prompt && atomic_fetch_sub(&prompt->references, 1) == 1)
        kvs_free(prompt);
}

size_t kvs_prompt_first_medium(const kvs_prompt *prompt, uint64_t position)
{
    size_t low = 0, high = prompt->medium_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (prompt->media[middle].position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t kvs_tokens_common(const uint32_t *a, const uint32_t *b, uint64_t count)
{
    const uint64_t step = 256;
    uint64_t common = 0;
    while (common < count &&
           memcmp(a + common, b + common, kvs_min(step, count - common) * sizeof *a) == 0)
        common += kvs_min(step, count - common);
    while (common < count && a[common] == b[common])
        common++;
    return common;
}

uint64_t kvs_prompt_common(const kvs_prompt *a, const kvs_prompt *b)
{
    uint64_t count = kvs_min(a->token_count, b->token_count);
    size_t i = 0;
    while (i < a->medium_count && i < b->medium_count &&
           a->media[i].position == b->media[i].position &&
           kvs_digest_equal(&a->media[i].digest, &b->media[i].digest))
        i++;
    if (i < a->medium_count)
        count = kvs_min(count, a->media[i].position);
    if (i < b->medium_count)
        count = kvs_min(count, b->media[i].position);
    return kvs_tokens_common(a->tokens, b->tokens, count);
}
