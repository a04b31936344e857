/* The start of a group of writes: what each conversation lacks, and room for it. */
#ifndef KVS_TIER_DISK_WRITE_RESERVE_H
#define KVS_TIER_DISK_WRITE_RESERVE_H

#include "tier/disk/write/group.h"

void kvs_write_group_reserve(kvs_write_group *group);

/* The tier's call. */
void kvs_disk_begin(kvs_disk_tier *tier, kvs_outgoing *outgoing, size_t count, kvs_disk_uses uses);

#endif
