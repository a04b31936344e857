/* Brings the index into agreement with the files. On an empty index, that is a rebuild. */
#ifndef KVS_TIER_DISK_REPAIR_H
#define KVS_TIER_DISK_REPAIR_H

#include "tier/disk/turn.h"

/* It reads the heads of the objects that have no row, and no payload. `doubts_index` checks the
 * index's own structure first. */
void kvs_repair(kvs_turn *turn, bool doubts_index);

#endif
