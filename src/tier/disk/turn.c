/* Takes and ends turns, and repairs the folder when one finds it dirty. */
#include "tier/disk/turn.h"

#include "tier/disk/database.h"
#include "tier/disk/marker.h"
#include "tier/disk/repair.h"
#include "tier/disk/rows.h"
#include "tier/disk/work.h"

#include <stdio.h>
#include <stdlib.h>

/* The lock file's length is the mark: it needs no free space, and a new file is dirty. */
#define DIRTY_BYTES 0
#define CLEAN_BYTES 1

/* After one wait in vain, the next are short, so that a stall costs inference one deadline. */
#define HURRIED_MS 2000
#define CONGESTED_MS 10
#define PATIENT_MS 120000

#define MOST_ATTEMPTS 3
#define FIRST_PAUSE_NS 20000
#define LONGEST_PAUSE_NS 1000000

bool kvs_turn_ok(const kvs_turn *turn)
{
    return turn->failure.status == KVSTOW_OK;
}

bool kvs_turn_check(kvs_turn *turn, kvstow_status status)
{
    kvs_failure_keep(&turn->failure, status);
    return kvs_turn_ok(turn);
}

bool kvs_turn_check_file(kvs_turn *turn, int error, const char *action, const char *path)
{
    /* A cache folder may be emptied at any time. */
    if (error == ENOENT && kvs_turn_ok(turn))
        turn->remedy = KVS_REPAIR;
    return kvs_turn_check(turn, error ? kvs_file_failure(error, action, path) : KVSTOW_OK);
}

bool kvs_turn_make_dirty(kvs_turn *turn)
{
    if (!turn->dirty && kvs_turn_ok(turn))
        turn->dirty = kvs_turn_check_file(turn, kvs_files.resize(turn->lock, DIRTY_BYTES),
                                          "mark the lock of", turn->disk->dir);
    return kvs_turn_ok(turn);
}

void kvs_turn_leave_dirty(kvs_turn *turn)
{
    kvs_turn_make_dirty(turn);
    turn->stays_dirty = true;
}

kvstow_status kvs_disk_sync_room(kvs_disk *disk, const char *room)
{
    kvs_name name;
    int error = kvs_files.sync_folder(kvs_name_in(&name, disk, room));
    return error ? kvs_file_failure(error, "sync", name.path) : KVSTOW_OK;
}

static const char *name_trash(kvs_name *name, const kvs_turn *turn, uint64_t index)
{
    kvs_work_name trash = {turn->disk->owner, 0, turn->first_trash << 32 | index, KVS_WORK_TRASH};
    return kvs_name_work(name, turn->disk, &trash);
}

static void discard(kvs_turn *turn, const kvs_object_name *object)
{
    kvs_name name, trash;
    kvs_name_object(&name, turn->disk, object);
    if (!kvs_files.rename(name.path, name_trash(&trash, turn, turn->trash_count))) {
        turn->trash_count++;
        return;
    }
    int error = kvs_files.remove(name.path);
    kvs_turn_check_file(turn, error == ENOENT ? 0 : error, "remove", name.path);
}

bool kvs_turn_save(kvs_turn *turn)
{
    if (turn->dropped_count) {
        kvs_rows_drop_unused_layouts(turn);
        kvs_turn_make_dirty(turn);
    }
    if (kvs_database_commit(turn))
        for (size_t i = 0; i < turn->dropped_count; i++)
            discard(turn, &turn->dropped[i]);
    turn->dropped_count = 0;
    return kvs_turn_ok(turn);
}

static bool wait_for_threads(kvs_disk *disk, uint64_t deadline_ns)
{
    kvs_lock(&disk->mutex);
    while (disk->in_turn && kvs_wait_until(&disk->turn_ended, &disk->mutex, deadline_ns)) {
    }
    bool ours = !disk->in_turn;
    disk->in_turn = true;
    kvs_unlock(&disk->mutex);
    return ours;
}

static kvstow_status busy(kvs_disk *disk)
{
    disk->congested = true;
    return KVS_FAIL(KVSTOW_PENDING,
                    "%s stays locked; its disk is stalled, or another process that uses it is "
                    "stopped or is rebuilding the index",
                    disk->dir);
}

/* The file is opened for each turn, so that a forked child does not hold later ones up. */
static bool wait_for_processes(kvs_turn *turn, uint64_t deadline_ns)
{
    kvs_name name;
    kvs_name_in(&name, turn->disk, KVS_LOCK_NAME);
    int error = kvs_files.open(name.path, KVS_FILE_WRITE | KVS_FILE_CREATE, &turn->lock);
    if (error == ENOENT && !kvs_make_folders(turn->disk->dir))
        error = kvs_files.open(name.path, KVS_FILE_WRITE | KVS_FILE_CREATE, &turn->lock);
    if (error) {
        turn->lock = KVS_NO_FILE;
        return kvs_turn_check_file(turn, error, "open", name.path);
    }
    uint64_t pause_ns = FIRST_PAUSE_NS;
    while ((error = kvs_files.try_lock(turn->lock)) == EWOULDBLOCK) {
        if (kvs_now_ns() >= deadline_ns)
            return kvs_turn_check(turn, busy(turn->disk));
        kvs_pause_ns(pause_ns);
        pause_ns = kvs_min(2 * pause_ns, LONGEST_PAUSE_NS);
    }
    turn->disk->congested = false;
    kvs_file_facts facts = {0};
    if (!error)
        error = kvs_files.describe(turn->lock, &facts);
    turn->dirty = facts.bytes != CLEAN_BYTES;
    return kvs_turn_check_file(turn, error, "lock", name.path);
}

static kvstow_status end(kvs_turn *turn)
{
    kvs_disk *disk = turn->disk;
    if (turn->lock != KVS_NO_FILE) {
        kvs_file_unlock(turn->lock);
        kvs_files.close(turn->lock);
    }
    kvs_lock(&disk->mutex);
    disk->in_turn = false;
    kvs_wake_one(&disk->turn_ended);
    kvs_unlock(&disk->mutex);

    kvs_name name;
    for (uint64_t i = 0; i < turn->trash_count; i++)
        kvs_work_remove(disk, name_trash(&name, turn, i));
    kvs_free(turn->dropped);
    kvs_free(turn->held.items);
    if (turn->warning[0])
        kvs_log(disk->logger, KVSTOW_LOG_WARNING, "%s", turn->warning);
    return kvs_failure_raise(&turn->failure);
}

kvstow_status kvs_turn_run_bare(kvs_disk *disk, kvs_urgency urgency, kvs_work_fn work,
                                void *context)
{
    uint64_t hurried_ms = disk->congested ? CONGESTED_MS : HURRIED_MS;
    uint64_t deadline_ns = kvs_deadline_ns(urgency == KVS_PATIENT ? PATIENT_MS : hurried_ms);
    kvstow_status status = wait_for_threads(disk, deadline_ns) ? KVSTOW_OK : busy(disk);
    if (!status) {
        kvs_turn turn = {.disk = disk, .first_trash = ++disk->serial};
        if (wait_for_processes(&turn, deadline_ns))
            work(&turn, context);
        status = end(&turn);
    }
    return status == KVSTOW_PENDING && urgency == KVS_PATIENT ? KVSTOW_IO_ERROR : status;
}

typedef struct job {
    kvs_work_fn work;
    void *context;
} job;

static void attempt(kvs_turn *turn, const job *what, kvs_remedy remedy)
{
    turn->failure.status = KVSTOW_OK;
    turn->remedy = KVS_NO_REMEDY;
    turn->has_held = false;
    turn->dropped_count = 0;
    if ((atomic_exchange(&turn->disk->unsettled, false) || remedy) && !kvs_turn_make_dirty(turn))
        turn->disk->unsettled = true;
    bool is_new = kvs_database_begin(turn, remedy == KVS_REBUILD);
    if (kvs_turn_ok(turn) && (is_new || turn->dirty)) {
        kvs_repair(turn, !is_new);
        if (kvs_turn_save(turn) && !kvs_files.resize(turn->lock, CLEAN_BYTES))
            turn->dirty = turn->stays_dirty = false;
    }
    /* Someone else may have made a deleted folder anew, and would take this store for dead. */
    kvs_work_claim(turn);
    turn->dropped_bytes = 0;
    if (kvs_turn_ok(turn))
        what->work(turn, what->context);
    kvs_turn_save(turn);
    kvs_database_end(turn);
}

static void run_with_index(kvs_turn *turn, void *context)
{
    int attempts = 0;
    do
        attempt(turn, context, turn->remedy);
    while (turn->remedy && ++attempts < MOST_ATTEMPTS);
    /* If this fails, the next turn repairs what needs no repair. */
    if (kvs_turn_ok(turn) && turn->dirty && !turn->stays_dirty)
        kvs_files.resize(turn->lock, CLEAN_BYTES);
}

kvstow_status kvs_turn_run(kvs_disk *disk, kvs_urgency urgency, kvs_work_fn work, void *context)
{
    return kvs_turn_run_bare(disk, urgency, run_with_index, &(job){work, context});
}

bool kvs_ids_add(kvs_turn *turn, kvs_ids *ids, int64_t id)
{
    if (!kvs_grow(&ids->items, &ids->capacity, ids->count + 1, sizeof id))
        return kvs_turn_check(turn, KVSTOW_NO_MEMORY);
    ids->items[ids->count++] = id;
    return true;
}

static int compare_ids(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

void kvs_ids_sort(kvs_ids *ids)
{
    if (ids->count)
        qsort(ids->items, ids->count, sizeof *ids->items, compare_ids);
}

bool kvs_ids_have(const kvs_ids *sorted, int64_t id)
{
    return sorted->count && bsearch(&id, sorted->items, sorted->count, sizeof id, compare_ids);
}
