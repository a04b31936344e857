/* Numbers the files in the trash, and removes them in batches. */
#include "tier/disk/folder/trash.h"

#include "tier/disk/folder/files.h"

/* Lower numbers are left to upkeep/space.c. */
#define FIRST_NUMBER ((uint64_t)1 << 32)

/* Each write lists work/, and a purge waits for all of them. */
#define MOST_FILES_LEFT 512

#define REMOVERS 4

static const char *name_file(kvs_name *name, const kvs_disk *disk, uint64_t index)
{
    return kvs_name_work(name, disk,
                         &(kvs_work_name){disk->owner, 0, FIRST_NUMBER + index, KVS_WORK_TRASH});
}

int kvs_trash_put(kvs_disk *disk, const char *path)
{
    kvs_name name;
    int error = kvs_files.rename(path, name_file(&name, disk, disk->trash.put));
    disk->trash.put += !error;
    return error;
}

static kvstow_status remove_one(void *context, size_t index, size_t worker)
{
    (void)worker;
    kvs_disk *disk = context;
    kvs_name name;
    kvs_work_remove(disk, name_file(&name, disk, disk->trash.removed + index));
    return KVSTOW_OK;
}

void kvs_trash_empty(kvs_disk *disk)
{
    kvs_trash *trash = &disk->trash;
    kvs_lock(&trash->emptying);
    /* Bytes are counted after their files, so they must be read before them. */
    uint64_t bytes = trash->bytes;
    uint64_t count = trash->put - trash->removed;
    kvs_spread(disk->pool, REMOVERS, count, remove_one, disk);
    trash->removed += count;
    trash->bytes -= bytes;
    kvs_unlock(&trash->emptying);
}

static void answer_requests(kvs_task *task)
{
    kvs_disk *disk = KVS_OWNER(task, kvs_disk, trash.task);
    uint64_t answered = 0;
    do {
        answered = disk->trash.requests;
        kvs_trash_empty(disk);
    } while (atomic_fetch_sub(&disk->trash.requests, answered) != answered);
}

void kvs_trash_empty_later(kvs_disk *disk, uint64_t bytes)
{
    kvs_trash *trash = &disk->trash;
    trash->bytes += bytes;
    uint64_t removed = trash->removed;
    if (trash->put - removed > MOST_FILES_LEFT) {
        kvs_trash_empty(disk);
    } else if (!atomic_fetch_add(&trash->requests, 1)) {
        trash->task.run = answer_requests;
        if (kvs_pool_submit(disk->pool, &trash->task))
            answer_requests(&trash->task);
    }
}
