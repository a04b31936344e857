/* Many small waits for the disk at once: syncs, and reads of heads. */
#ifndef KVS_TIER_DISK_CROWD_H
#define KVS_TIER_DISK_CROWD_H

#include "os/spread.h"

/* Calls `chore` for each index below `count`, on this thread and on as many short-lived ones as are
 * worth starting and can be. It stops at the first failure, and returns it. */
kvstow_status kvs_crowd_run(kvs_step_fn chore, void *context, size_t count);

#endif
