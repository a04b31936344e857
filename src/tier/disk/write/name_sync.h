/* A sync of the names in objects/, which another thread makes while its owner goes on. */
#ifndef KVS_TIER_DISK_WRITE_NAME_SYNC_H
#define KVS_TIER_DISK_WRITE_NAME_SYNC_H

#include "tier/disk/folder/state.h"

/* Starts zeroed, and stays in place from its beginning to its end. */
typedef struct kvs_name_sync {
    kvs_task task;
    kvs_disk *disk; /* NULL unless it has begun. */
    bool is_submitted;
    bool is_over; /* Under the disk's mutex. */
    kvs_failure failure;
} kvs_name_sync;

/* It covers the names that were given before. */
void kvs_name_sync_begin(kvs_name_sync *sync, kvs_disk *disk);

/* It never waits. */
bool kvs_name_sync_has_succeeded(const kvs_name_sync *sync);

/* Waits for it, if it has begun. It may then begin again. */
kvstow_status kvs_name_sync_end(kvs_name_sync *sync);

#endif
