/* Counts the hits that end at each object, for retention. */
#ifndef KVS_TIER_DISK_USES_H
#define KVS_TIER_DISK_USES_H

#include "tier/disk/index/records.h"

void kvs_count_uses(kvs_transaction *transaction, kvs_disk_uses uses);

/* The tier's call: the same, in a transaction of its own. */
void kvs_disk_count_uses(kvs_disk_tier *tier, kvs_disk_uses uses);

/* A park that has nothing to write is still the last use of its state, though not a hit. */
void kvs_note_repeated_park(kvs_transaction *transaction, const kvs_path *path, uint64_t tokens);

#endif
