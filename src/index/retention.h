/* The retention rule, the same in every tier: keep what saves the most recomputing per byte.
 *
 * A tier has a clock, and evicts the entry of the lowest rank among its checkpoints and leaves. An
 * eviction moves the clock up to that rank. An entry's rank is the clock at its last use plus its
 * worth, so whatever is not used sinks, and what is worth twice as much lasts twice as long.
 *
 * A use counts only for the entry where a hit ends. Its ancestors need no credit, since leaves go
 * first; and so a long conversation does not pass for a prefix that many share. When a leaf goes,
 * its parent takes over its clock if that is later. */
#ifndef KVS_INDEX_RETENTION_H
#define KVS_INDEX_RETENTION_H

#include "index/layout.h"

/* One use is the conversation's own next turn. More are a sign that others come to it too. */
#define KVS_HOT_USES 2

typedef struct kvs_use_history {
    double clock;  /* The tier's clock at the last use. */
    uint32_t uses; /* Hits that ended here. */
} kvs_use_history;

/* The rank of a leaf that has rows and no checkpoint. With running regions nothing can be resumed
 * from it, and it goes first. */
double kvs_rank_leaf(const kvstow_layout *layout, kvs_use_history usage);

/* The rank of a checkpoint of `bytes` at `position`. It is `superseded` if one later checkpoint
 * follows it with no branch between them; then it only saves the way from the `previous` one,
 * unless it is hot. */
double kvs_rank_checkpoint(const kvstow_layout *layout, kvs_use_history usage, uint64_t position,
                           uint64_t bytes, bool superseded, uint64_t previous);

typedef struct kvs_thinning {
    uint64_t position;
    bool stays; /* A branch point, pinned or held. */
} kvs_thinning;

/* Given the checkpoints along a conversation in rising order, the index of one to drop, or `count`
 * if no more than `kept` could go. The newest stays, and the rest thin out with their distance. */
size_t kvs_thin_checkpoints(const kvs_thinning *checkpoints, size_t count, uint64_t kept);

#endif
