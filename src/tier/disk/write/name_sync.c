/* Syncs objects/ on a thread of the disk's pool. */
#include "tier/disk/write/name_sync.h"

#include "tier/disk/folder/transaction.h"

static void run(kvs_task *task)
{
    kvs_name_sync *sync = KVS_OWNER(task, kvs_name_sync, task);
    kvs_disk *disk = sync->disk;
    kvs_failure_keep(&sync->failure, kvs_disk_sync_room(disk, "objects"));
    kvs_lock(&disk->mutex);
    sync->is_over = true;
    kvs_wake_all(&disk->names_synced);
    kvs_unlock(&disk->mutex);
}

void kvs_name_sync_begin(kvs_name_sync *sync, kvs_disk *disk)
{
    *sync = (kvs_name_sync){.task.run = run, .disk = disk};
    sync->is_submitted = !kvs_pool_submit_first(disk->pool, &sync->task);
}

bool kvs_name_sync_has_succeeded(const kvs_name_sync *sync)
{
    kvs_lock(&sync->disk->mutex);
    bool has_succeeded = sync->is_over && !sync->failure.status;
    kvs_unlock(&sync->disk->mutex);
    return has_succeeded;
}

kvstow_status kvs_name_sync_end(kvs_name_sync *sync)
{
    kvs_disk *disk = sync->disk;
    if (!disk)
        return KVSTOW_OK;
    if (!sync->is_submitted || kvs_pool_withdraw(disk->pool, &sync->task))
        run(&sync->task);
    kvs_lock(&disk->mutex);
    while (!sync->is_over)
        kvs_wait(&disk->names_synced, &disk->mutex);
    kvs_unlock(&disk->mutex);
    sync->disk = NULL;
    return kvs_failure_raise(&sync->failure);
}
