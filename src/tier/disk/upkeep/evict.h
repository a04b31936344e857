/* Retention on disk: eviction by rank, and the dropping of what a new object makes needless. */
#ifndef KVS_TIER_DISK_UPKEEP_EVICT_H
#define KVS_TIER_DISK_UPKEEP_EVICT_H

#include "tier/disk/index/records.h"

/* Evicts until what is stored and reserved fits the quota and the floor, and returns the bytes. If
 * that cannot be, and `needed_bytes` of the reservations are the caller's, the transaction fails
 * with KVSTOW_NO_ROOM; with 0 it evicts what it can. */
uint64_t kvs_make_room(kvs_transaction *transaction, uint64_t needed_bytes);

/* Evicts so many bytes and so many objects, as far as it can, and returns the bytes. */
uint64_t kvs_evict(kvs_transaction *transaction, uint64_t bytes, uint64_t files);

/* Lets matches have a new object, and makes it a candidate unless something rests on it. */
void kvs_settle(kvs_transaction *transaction, const kvs_record *record);

/* Whether a segment could go without loss to any other object. */
bool kvs_is_leaf(kvs_transaction *transaction, const kvs_record *segment, kvs_token_string *string);

/* The first drops the segments that a newly settled one covers, and marks those that must stay for
 * now. The second drops the marked ones that can go. */
void kvs_replace_covered(kvs_transaction *transaction, const kvs_head *segment);
void kvs_drop_covered(kvs_transaction *transaction);

/* Thins the checkpoints on a path up to a new one at `end`. */
void kvs_thin_path(kvs_transaction *transaction, const kvs_path *path, uint64_t end);

#endif
