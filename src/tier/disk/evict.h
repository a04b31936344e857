/* Retention on disk: eviction by rank, and the dropping of what a new object makes needless. */
#ifndef KVS_TIER_DISK_EVICT_H
#define KVS_TIER_DISK_EVICT_H

#include "tier/disk/rows.h"

/* Evicts until what is stored and reserved fits the quota and the floor, and returns the bytes. If
 * that cannot be, and `needed_bytes` of the reservations are the caller's, the turn fails with
 * KVSTOW_NO_ROOM; with 0 it evicts what it can. */
uint64_t kvs_make_room(kvs_turn *turn, uint64_t needed_bytes);

/* Makes a new segment or checkpoint a candidate. */
void kvs_rank_new(kvs_turn *turn, const kvs_row *row);

/* Whether a segment could go without loss to any other object. */
bool kvs_is_leaf(kvs_turn *turn, const kvs_row *segment, kvs_spelling *spelling);

/* Marks the segments that a new one covers, and then drops those, and earlier ones, that can go. */
void kvs_mark_covered(kvs_turn *turn, const kvs_head *segment);
void kvs_drop_covered(kvs_turn *turn);

/* Thins the checkpoints on a path up to a new one at `end`. */
void kvs_thin_path(kvs_turn *turn, const kvs_path *path, uint64_t end);

#endif
