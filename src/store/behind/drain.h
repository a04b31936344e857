/* Writes what the disk lacks of some conversations from what RAM has of them. */
#ifndef KVS_STORE_BEHIND_DRAIN_H
#define KVS_STORE_BEHIND_DRAIN_H

#include "os/pool.h"
#include "tier/disk.h"

/* `in_ram` has a list for each conversation, which covers its objects however differently it is
 * cut. A conversation keeps its first failure, which is KVSTOW_CANCELLED soon after `stop` is set.
 * Only a group that `is_alone` takes large buffers. */
void kvs_drain_ram(kvs_pool *pool, kvs_outgoing *group, const kvs_slices *in_ram, size_t count,
                   const atomic_bool *stop, bool is_alone);

#endif
