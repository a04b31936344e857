/* Brings the index into agreement with the files. On an empty index, that is a rebuild. */
#ifndef KVS_TIER_DISK_REPAIR_H
#define KVS_TIER_DISK_REPAIR_H

#include "tier/disk/turn.h"

/* It reads the heads of the objects that have no row, and no payload. `doubts_index` checks the
 * index's own structure first. */
void kvs_repair(kvs_turn *turn, bool doubts_index);

/* The files in the folder and its rooms that are not ours, or have no row. */
uint64_t kvs_count_foreign_files(kvs_turn *turn);

#endif
