/* Opens and closes the disk tier, and gathers its calls. */
#include "tier/disk/figures.h"
#include "tier/disk/folder/marker.h"
#include "tier/disk/folder/purge_log.h"
#include "tier/disk/folder/trash.h"
#include "tier/disk/folder/work.h"
#include "tier/disk/index/layouts.h"
#include "tier/disk/index/records.h"
#include "tier/disk/match.h"
#include "tier/disk/purge.h"
#include "tier/disk/reader.h"
#include "tier/disk/remove.h"
#include "tier/disk/upkeep/run.h"
#include "tier/disk/uses.h"
#include "tier/disk/write/commit.h"
#include "tier/disk/write/reserve.h"

#include <sodium/core.h>
#include <sodium/randombytes.h>

#define DEFAULT_QUOTA_BYTES (64 * KVS_GIB)

static void destroy(kvs_disk *disk, bool cleanly)
{
    kvs_database_close(disk);
    if (disk->life_sign.mapping || disk->life_sign.file != KVS_NO_FILE)
        kvs_work_leave(disk, cleanly);
    kvs_layouts_forget(disk);
    kvs_pool_close(disk->pool);
    kvs_stamp_close(&disk->purges);
    kvs_condition_destroy(&disk->transaction_ended[KVS_HURRIED]);
    kvs_condition_destroy(&disk->transaction_ended[KVS_PATIENT]);
    kvs_condition_destroy(&disk->refreshed);
    kvs_condition_destroy(&disk->writes.ended);
    kvs_condition_destroy(&disk->long_reads.ended);
    kvs_condition_destroy(&disk->names_synced);
    kvs_mutex_destroy(&disk->mutex);
    kvs_mutex_destroy(&disk->trash.emptying);
    kvs_free(disk->dir);
    kvs_free(disk);
}

static void sync_file(kvs_transaction *transaction, const char *relative)
{
    kvs_name name;
    kvs_file file = KVS_NO_FILE;
    int error =
        kvs_files.open(kvs_name_in(&name, transaction->disk, relative), KVS_FILE_WRITE, &file);
    if (!error) {
        error = kvs_files.sync(file);
        kvs_files.close(file);
    }
    kvs_transaction_check_file(transaction, error == ENOENT ? 0 : error, "sync", name.path);
}

/* A journal that begins with a zero is spent, and may still have the tokens of what was removed. */
static void empty_spent_journal(const kvs_disk *disk)
{
    kvs_name name;
    kvs_file file = KVS_NO_FILE;
    unsigned char first = 0;
    if (kvs_files.open(kvs_name_in(&name, disk, KVS_JOURNAL_NAME), KVS_FILE_WRITE, &file))
        return;
    if (!kvs_file_read(file, 0, &first, 1) && !first)
        kvs_files.resize(file, 0);
    kvs_files.close(file);
}

/* Only a folder that is whole on the disk itself may lose the last sign that it was in use. */
static void leave(kvs_transaction *transaction, void *context)
{
    kvs_disk *disk = transaction->disk;
    if (disk->unsettled)
        kvs_transaction_make_dirty(transaction);
    if (!kvs_work_census(transaction).other_owners) {
        empty_spent_journal(disk);
        sync_file(transaction, KVS_INDEX_NAME);
        sync_file(transaction, KVS_JOURNAL_NAME);
        sync_file(transaction, KVS_LOCK_NAME);
        kvs_transaction_check(transaction, kvs_disk_sync_room(disk, "objects"));
        kvs_transaction_check(transaction, kvs_disk_sync_room(disk, ""));
    }
    /* Within the transaction, or two stores that close at once would each leave the syncs to the
     * other. */
    kvs_work_leave(disk, kvs_transaction_ok(transaction));
    (void)context;
}

static void close_tier(kvs_disk_tier *tier)
{
    kvs_disk *disk = kvs_disk_of(tier);
    /* In a forked child, the locks and the index are in whatever state other threads had them. */
    if (disk->process_id != kvs_process_id())
        return;
    kvs_figures_settle(disk);
    kvs_trash_empty(disk);
    kvs_name name;
    kvs_file_facts facts;
    /* A transaction would bring back a folder that has been deleted. */
    if (kvs_files.look_up(kvs_name_in(&name, disk, KVS_LOCK_NAME), &facts) != ENOENT)
        kvs_transaction_run_bare(disk, KVS_HURRIED, leave, NULL);
    destroy(disk, false);
}

static kvstow_status set_pin(kvs_disk_tier *tier, const kvs_path *path, bool pinned)
{
    return (pinned ? kvs_disk_pin : kvs_disk_unpin)(kvs_disk_of(tier), path);
}

static const kvs_tier_calls reading = {
    .open = kvs_disk_open_reader,
    .read = kvs_disk_read,
    .tiled_head = kvs_disk_tiled_head,
    .read_tiles = kvs_disk_read_tiles,
    .close_reader = kvs_disk_close_reader,
};

static const kvs_disk_calls calls = {
    .close = close_tier,
    .match = kvs_disk_match,
    .release = kvs_disk_release,
    .use = kvs_disk_count_uses,
    .begin = kvs_disk_begin,
    .use_tiles = kvs_disk_use_tiles,
    .write = kvs_disk_write,
    .write_tiles = kvs_disk_write_tiles,
    .adopt_tiles = kvs_disk_adopt_tiles,
    .end = kvs_disk_end,
    .has_purges = kvs_disk_has_purges,
    .follow_purges = kvs_disk_follow_purges,
    .purge = kvs_disk_purge,
    .remove = kvs_disk_remove,
    .set_pin = set_pin,
    .add_stats = kvs_disk_add_stats,
};

static kvstow_status find_folder(kvs_disk *disk, const char *dir)
{
    if (!dir || !*dir)
        return KVS_FAIL(KVSTOW_INVALID, "the folder's path is empty; pass NULL for no disk tier");
    kvs_file_facts facts = {0};
    int error = kvs_make_folders(dir);
    if (error)
        return kvs_file_failure(error, "create the folder", dir);
    error = kvs_files.look_up(dir, &facts);
    if (!error && !facts.is_folder)
        return KVS_FAIL(KVSTOW_INVALID, "%s is a file, not a folder; choose another path", dir);
    if (!error)
        error = kvs_file_resolve(dir, &disk->dir);
    if (!error && strlen(disk->dir) > KVS_MOST_DIR_BYTES)
        error = ENAMETOOLONG;
    return error ? kvs_file_failure(error, "use the folder", dir) : KVSTOW_OK;
}

static void arrive(kvs_transaction *transaction, void *context)
{
    kvs_folder_prepare(transaction, *(const uint64_t *)context);
    kvs_census census = kvs_work_census(transaction);
    if (census.other_owners)
        return;
    if (census.dead_owners)
        kvs_transaction_make_dirty(transaction);
    kvs_purge_log_clear(transaction);
}

static void only_repair(kvs_transaction *transaction, void *context)
{
    (void)transaction, (void)context;
}

kvstow_status kvs_disk_open(const kvs_disk_options *options, kvs_disk_tier **tier)
{
    *tier = NULL;
    if (sodium_init() < 0)
        return KVS_FAIL(KVSTOW_UNAVAILABLE, "libsodium cannot start");
    kvs_disk *disk = kvs_allocate(1, sizeof *disk);
    if (!disk)
        return KVSTOW_NO_MEMORY;
    disk->tier = (kvs_disk_tier){
        {&reading, KVSTOW_TIER_DISK, KVS_DISK_WINDOW_BYTES}, &calls, options->cipher};
    disk->secret = options->secret;
    disk->logger = options->logger;
    disk->floor_bytes =
        options->floor_bytes == KVSTOW_NONE ? 0 : kvs_min(options->floor_bytes, INT64_MAX);
    disk->kept_checkpoints = options->kept_checkpoints;
    disk->process_id = kvs_process_id();
    randombytes_buf(&disk->owner, sizeof disk->owner);
    disk->life_sign.file = KVS_NO_FILE;
    disk->purges = KVS_NO_STAMP;
    disk->quota_bytes = DEFAULT_QUOTA_BYTES;
    kvs_mutex_init(&disk->mutex);
    kvs_mutex_init(&disk->trash.emptying);
    kvs_condition_init(&disk->transaction_ended[KVS_HURRIED]);
    kvs_condition_init(&disk->transaction_ended[KVS_PATIENT]);
    kvs_condition_init(&disk->refreshed);
    kvs_condition_init(&disk->writes.ended);
    kvs_condition_init(&disk->long_reads.ended);
    kvs_condition_init(&disk->names_synced);
    kvs_list_init(&disk->holds);

    uint64_t quota_bytes = options->quota_bytes;
    kvstow_status status = find_folder(disk, options->dir);
    if (!status)
        status = kvs_marker_check(disk);
    if (!status)
        status = kvs_pool_open(KVS_WIDEST_SPREAD, &disk->pool);
    if (!status)
        status = kvs_transaction_run_without_index(disk, arrive, &quota_bytes);
    if (!status)
        status = kvs_transaction_run(disk, KVS_PATIENT, only_repair, NULL);
    if (status)
        destroy(disk, false);
    else
        *tier = &disk->tier;
    return status;
}
