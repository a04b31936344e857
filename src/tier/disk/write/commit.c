/* Makes a group's objects durable with one round of syncs, and then visible. */
#include "tier/disk/write/commit.h"

#include "tier/disk/folder/purge_log.h"
#include "tier/disk/upkeep/evict.h"
#include "tier/disk/upkeep/run.h"
#include "tier/disk/write/name_sync.h"
#include "tier/disk/write/reserve.h"

/* ---- Writing and syncing, outside transactions --------------------------------------------- */

kvstow_status kvs_disk_use_tiles(const kvs_outgoing *outgoing, size_t index)
{
    return kvs_object_use_tiles(&outgoing->member->files[index].writer);
}

kvstow_status kvs_disk_write(const kvs_outgoing *outgoing, size_t index, uint64_t offset,
                             const kvs_extent *extents, size_t extent_count)
{
    return kvs_object_write(&outgoing->member->files[index].writer, offset, extents, extent_count);
}

kvstow_status kvs_disk_write_tiles(const kvs_outgoing *outgoing, size_t index,
                                   const kvs_object_supply *supply, uint64_t offset, uint64_t bytes,
                                   unsigned char *buffer)
{
    return kvs_object_write_tiles(&outgoing->member->files[index].writer, supply, offset, bytes,
                                  buffer);
}

uint64_t kvs_disk_adopt_tiles(const kvs_outgoing *outgoing, size_t index, const kvs_tiles *tiles)
{
    return kvs_object_adopt_tiles(&outgoing->member->files[index].writer, tiles);
}

typedef struct sweep {
    kvs_write_group *group;
    bool syncs;
    kvs_mutex lock; /* Guards the next two, and the members' failures. */
    size_t next_member, next_file;
} sweep;

/* NULL when none is left. */
static kvs_part_file *take_file(sweep *shared, kvs_group_member **member)
{
    kvs_part_file *file = NULL;
    kvs_lock(&shared->lock);
    while (!file && shared->next_member < shared->group->count) {
        *member = &shared->group->members[shared->next_member];
        if (kvs_member_is_writing(*member) && shared->next_file < (*member)->file_count) {
            file = &(*member)->files[shared->next_file++];
        } else {
            shared->next_member++;
            shared->next_file = 0;
        }
    }
    kvs_unlock(&shared->lock);
    return file;
}

static kvstow_status work_through(void *context, size_t index, size_t worker)
{
    (void)index, (void)worker;
    sweep *shared = context;
    kvs_group_member *member = NULL;
    for (kvs_part_file *file; (file = take_file(shared, &member));) {
        kvstow_status status =
            shared->syncs ? kvs_part_file_sync(file) : kvs_object_finish(&file->writer);
        kvs_lock(&shared->lock);
        kvs_failure_keep(&member->outgoing->failure, status);
        kvs_unlock(&shared->lock);
    }
    return KVSTOW_OK;
}

/* With all written first, and synced side by side, the syncs share a few commits and flushes. */
static void finish_or_sync_all(kvs_write_group *group, bool syncs)
{
    size_t due = 0;
    for (size_t i = 0; i < group->count; i++) {
        const kvs_group_member *member = &group->members[i];
        for (size_t k = 0; kvs_member_is_writing(member) && k < member->file_count; k++)
            due += syncs || !member->files[k].writer.is_whole;
    }
    sweep shared = {.group = group, .syncs = syncs};
    size_t threads = kvs_min(due, KVS_WIDEST_SPREAD);
    kvs_mutex_init(&shared.lock);
    kvs_spread(group->disk->pool, threads, threads, work_through, &shared);
    kvs_mutex_destroy(&shared.lock);
}

/* ---- Naming and settling ------------------------------------------------------------------- */

static const kvs_head *last_head(const kvs_group_member *member)
{
    return &member->files[member->object_count - 1].writer.head;
}

static bool has_writers(const kvs_write_group *group)
{
    for (size_t i = 0; i < group->count; i++)
        if (kvs_member_is_writing(&group->members[i]))
            return true;
    return false;
}

static void fail_the_purged(kvs_write_group *group)
{
    if (!kvs_disk_has_purges(&group->disk->tier, group->purge_mark))
        return;
    for (size_t i = 0; i < group->count; i++) {
        const kvs_group_member *member = &group->members[i];
        if (kvs_member_is_writing(member))
            kvs_failure_keep(&member->outgoing->failure,
                             kvs_purge_log_check(group->disk, group->purge_mark,
                                                 member->outgoing->path, last_head(member)->end));
    }
}

static void settle_one(kvs_transaction *transaction, const kvs_group_member *member,
                       const kvs_head *head)
{
    kvs_object_name name = kvs_name_of_head(head);
    kvs_record record;
    if (!kvs_record_find(transaction, &name, &record)) {
        if (kvs_transaction_ok(transaction))
            kvs_failure_keep(&member->outgoing->failure,
                             KVS_FAIL(KVSTOW_IO_ERROR, "a new object was deleted from %s",
                                      transaction->disk->dir));
        return;
    }
    kvs_settle(transaction, &record);
    if (head->kind == KVS_HEAD_SEGMENT && member->writes_rows_again)
        kvs_replace_covered(transaction, head);
}

static void settle(kvs_transaction *transaction, void *context)
{
    kvs_write_group *group = context;
    fail_the_purged(group);
    for (size_t i = 0; i < group->count; i++) {
        const kvs_group_member *member = &group->members[i];
        for (size_t k = 0; member->is_named && k < member->file_count; k++)
            settle_one(transaction, member, &member->files[k].writer.head);
    }
    /* Parks that come together would all wait for the removals of each. */
    transaction->leaves_trash = group->count > 1;
    kvs_drop_covered(transaction);
    for (size_t i = 0; i < group->count; i++) {
        const kvs_group_member *member = &group->members[i];
        if (member->is_named && last_head(member)->kind == KVS_HEAD_CHECKPOINT)
            kvs_thin_path(transaction, member->outgoing->path, last_head(member)->end);
    }
}

typedef struct publishing {
    kvs_write_group *group;
    kvs_name_sync sync;
    bool is_settled;
} publishing;

static void name_files(kvs_transaction *transaction, kvs_write_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        kvs_group_member *member = &group->members[i];
        if (!kvs_member_is_writing(member))
            continue;
        member->is_named = true;
        for (size_t k = 0; k < member->file_count && kvs_transaction_ok(transaction); k++)
            kvs_part_file_name(&member->files[k], transaction);
    }
}

static void record_files(kvs_transaction *transaction, const kvs_write_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        const kvs_group_member *member = &group->members[i];
        for (size_t k = 0; kvs_member_is_writing(member) && k < member->file_count; k++)
            kvs_part_file_record(&member->files[k], transaction);
    }
}

/* A fast disk syncs the names in the time that their records take. No transaction waits for a
 * slower one. */
static void publish(kvs_transaction *transaction, void *context)
{
    publishing *job = context;
    kvs_write_group *group = job->group;
    /* An attempt that failed may have begun it before some of the names were given. */
    kvs_transaction_check(transaction, kvs_name_sync_end(&job->sync));
    fail_the_purged(group);
    name_files(transaction, group);
    if (!kvs_transaction_ok(transaction))
        return;
    kvs_name_sync_begin(&job->sync, group->disk);
    record_files(transaction, group);
    /* From here on the records count against the quota, so the reservation must not. If this
     * transaction fails, the next one makes them in its repair. */
    kvs_hold_file_spend(transaction, &group->hold);
    if (!kvs_name_sync_has_succeeded(&job->sync))
        kvs_transaction_save(transaction);
    job->is_settled = kvs_name_sync_has_succeeded(&job->sync);
    if (job->is_settled)
        settle(transaction, group);
}

static kvstow_status commit(kvs_write_group *group)
{
    kvs_disk *disk = group->disk;
    finish_or_sync_all(group, false);
    finish_or_sync_all(group, true);
    if (!has_writers(group))
        return KVSTOW_OK;
    publishing job = {.group = group};
    kvs_failure failure = {0};
    kvs_failure_keep(&failure, kvs_transaction_run(disk, KVS_PATIENT, publish, &job));
    kvstow_status status = kvs_name_sync_end(&job.sync);
    if (failure.status)
        return kvs_failure_raise(&failure);
    if (!status && !job.is_settled && has_writers(group))
        status = kvs_transaction_run(disk, KVS_PATIENT, settle, group);
    if (status)
        disk->unsettled = true;
    return status;
}

void kvs_disk_end(kvs_outgoing *outgoing, size_t count, uint64_t purge_mark)
{
    if (!count || !outgoing->member)
        return;
    kvs_write_group *group = outgoing->member->group;
    group->purge_mark = purge_mark;
    kvs_write_group_fail(group, commit(group));
    kvs_write_group_free(group);
}

kvstow_status kvs_disk_pin(kvs_disk *disk, const kvs_path *path)
{
    kvs_outgoing pin = {.path = path, .tokens = path->prompt->token_count};
    if (!pin.tokens)
        return KVS_FAIL(KVSTOW_MISS, "an empty prompt cannot be pinned");
    uint64_t purge_mark = 0;
    kvstow_status status = kvs_disk_follow_purges(&disk->tier, &purge_mark, NULL, NULL);
    if (status)
        return status;
    if (kvs_write_group_make(disk, &pin, 1)) {
        pin.member->is_pin = true;
        kvs_write_group_reserve(pin.member->group);
    }
    kvs_disk_end(&pin, 1, purge_mark);
    return kvs_failure_raise(&pin.failure);
}
