/* The keys along one prompt, which name its objects outside the process. */
#ifndef KVS_INDEX_PATH_H
#define KVS_INDEX_PATH_H

#include "index/layout.h"
#include "index/prompt.h"

typedef struct kvs_path {
    const kvstow_layout *layout; /* Borrowed, like the prompt and the secret. */
    const kvs_prompt *prompt;
    const kvs_digest *secret; /* NULL without one. */
    /* chain[0] is the root, from layout and salt; chain[i] is the key of the first i chunks. */
    kvs_digest *chain;
} kvs_path;

kvstow_status kvs_path_init(kvs_path *path, const kvstow_layout *layout, const kvs_prompt *prompt,
                            const kvs_digest *secret);
void kvs_path_free(kvs_path *path);

/* The key of the first `position` tokens: the root for 0, and otherwise kvs_key_extend of the last
 * whole chunk before `position`. */
kvs_digest kvs_path_key(const kvs_path *path, uint64_t position);

kvs_digest kvs_key_root(const kvs_digest *secret, const kvs_digest *layout, const kvs_digest *salt);

/* The key of `parent` followed by up to a chunk of tokens, and the media that begin in them. */
kvs_digest kvs_key_extend(const kvs_digest *secret, const kvs_digest *parent,
                          const uint32_t *tokens, uint64_t token_count, const kvs_medium *media,
                          size_t medium_count);

#endif
