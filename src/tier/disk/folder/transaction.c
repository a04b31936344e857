/* Takes the folder's lock and gives it back, and keeps a transaction's first failure. */
#include "tier/disk/folder/transaction.h"

#include "tier/disk/folder/files.h"
#include "tier/disk/folder/trash.h"

#include <stdlib.h>

/* The lock file's length is the mark: it needs no free space, and a new file is dirty. */
#define DIRTY_BYTES 0
#define CLEAN_BYTES 1

/* After one wait in vain, the next are short, so that a stall costs inference one deadline. */
#define HURRIED_MS 2000
#define CONGESTED_MS 10
#define PATIENT_MS 120000

/* How long a process leaves the lock to one that was waiting first, and may since have stopped. */
#define POLITE_MS 20

#define FIRST_PAUSE_NS 20000
#define LONGEST_PAUSE_NS 1000000

bool kvs_transaction_ok(const kvs_transaction *transaction)
{
    return transaction->failure.status == KVSTOW_OK;
}

bool kvs_transaction_check(kvs_transaction *transaction, kvstow_status status)
{
    kvs_failure_keep(&transaction->failure, status);
    return kvs_transaction_ok(transaction);
}

bool kvs_transaction_check_file(kvs_transaction *transaction, int error, const char *action,
                                const char *path)
{
    /* A cache folder may be emptied at any time. */
    if (error == ENOENT && kvs_transaction_ok(transaction))
        transaction->remedy = KVS_REPAIR;
    transaction->is_full |= (error == ENOSPC || error == EDQUOT) && kvs_transaction_ok(transaction);
    return kvs_transaction_check(transaction,
                                 error ? kvs_file_failure(error, action, path) : KVSTOW_OK);
}

void kvs_transaction_restart(kvs_transaction *transaction)
{
    transaction->failure.status = KVSTOW_OK;
    transaction->remedy = KVS_NO_REMEDY;
    transaction->is_full = transaction->has_held = false;
    transaction->dropped_count = 0;
}

static bool mark_dirty(kvs_transaction *transaction)
{
    return kvs_transaction_check_file(transaction, kvs_files.resize(transaction->lock, DIRTY_BYTES),
                                      "mark the lock of", transaction->disk->dir);
}

bool kvs_transaction_make_dirty(kvs_transaction *transaction)
{
    if (!transaction->dirty && kvs_transaction_ok(transaction))
        transaction->dirty = mark_dirty(transaction);
    return kvs_transaction_ok(transaction);
}

void kvs_transaction_leave_dirty(kvs_transaction *transaction)
{
    if (kvs_transaction_ok(transaction))
        transaction->dirty |= mark_dirty(transaction);
    transaction->stays_dirty = true;
}

void kvs_transaction_make_clean(kvs_transaction *transaction)
{
    if (!kvs_files.resize(transaction->lock, CLEAN_BYTES))
        transaction->dirty = transaction->stays_dirty = false;
}

kvstow_status kvs_disk_sync_room(kvs_disk *disk, const char *room)
{
    kvs_name name;
    int error = kvs_files.sync_folder(kvs_name_in(&name, disk, room));
    return error ? kvs_file_failure(error, "sync", name.path) : KVSTOW_OK;
}

void kvs_transaction_discard(kvs_transaction *transaction, const kvs_object_name *object)
{
    kvs_name name;
    if (!kvs_trash_put(transaction->disk, kvs_name_object(&name, transaction->disk, object))) {
        transaction->has_trash = true;
        return;
    }
    int error = kvs_files.remove(name.path);
    kvs_transaction_check_file(transaction, error == ENOENT ? 0 : error, "remove", name.path);
}

/* With the mutex. Hurried and patient threads alternate, so that neither finds nor writes starve.
 */
static kvs_urgency next_urgency(const kvs_disk *disk)
{
    kvs_urgency other = disk->last_urgency == KVS_HURRIED ? KVS_PATIENT : KVS_HURRIED;
    return disk->waiting[other] ? other : disk->last_urgency;
}

static bool wait_for_threads(kvs_disk *disk, kvs_urgency urgency, uint64_t deadline_ns)
{
    kvs_lock(&disk->mutex);
    disk->waiting[urgency]++;
    while ((disk->in_transaction || next_urgency(disk) != urgency) &&
           kvs_wait_until(&disk->transaction_ended[urgency], &disk->mutex, deadline_ns)) {
    }
    disk->waiting[urgency]--;
    bool ours = !disk->in_transaction;
    disk->in_transaction = true;
    if (ours)
        disk->last_urgency = urgency;
    kvs_unlock(&disk->mutex);
    return ours;
}

/* A process that is waiting holds a second lock, so that a busy one cannot take the first again and
 * again ahead of it. */
static int lock_fairly(const kvs_transaction *transaction, uint64_t deadline_ns)
{
    kvs_stamp *line = &transaction->disk->purges;
    uint64_t polite_ns = kvs_min(kvs_deadline_ns(POLITE_MS), deadline_ns);
    bool is_next = false;
    int error = EWOULDBLOCK;
    for (uint64_t pause_ns = FIRST_PAUSE_NS;; pause_ns = kvs_min(2 * pause_ns, LONGEST_PAUSE_NS)) {
        uint64_t now_ns = kvs_now_ns();
        is_next = is_next || kvs_stamp_try_lock(line);
        if (is_next || now_ns >= polite_ns)
            error = kvs_files.try_lock(transaction->lock);
        if (error != EWOULDBLOCK || now_ns >= deadline_ns)
            break;
        kvs_pause_ns(pause_ns);
    }
    if (is_next)
        kvs_stamp_unlock(line);
    return error;
}

static kvstow_status busy(kvs_disk *disk, kvs_urgency urgency)
{
    if (urgency != KVS_OPTIONAL)
        disk->congested = true;
    return KVS_FAIL(KVSTOW_PENDING,
                    "%s stays locked; its disk is stalled, or another process that uses it is "
                    "stopped or is rebuilding the index",
                    disk->dir);
}

/* The file is opened for each transaction, so that a forked child does not hold later ones up. */
static bool wait_for_processes(kvs_transaction *transaction, uint64_t deadline_ns)
{
    kvs_name name;
    kvs_name_in(&name, transaction->disk, KVS_LOCK_NAME);
    int error = kvs_files.open(name.path, KVS_FILE_WRITE | KVS_FILE_CREATE, &transaction->lock);
    if (error == ENOENT && !kvs_make_folders(transaction->disk->dir))
        error = kvs_files.open(name.path, KVS_FILE_WRITE | KVS_FILE_CREATE, &transaction->lock);
    if (error) {
        transaction->lock = KVS_NO_FILE;
        return kvs_transaction_check_file(transaction, error, "open", name.path);
    }
    error = lock_fairly(transaction, deadline_ns);
    if (error == EWOULDBLOCK)
        return kvs_transaction_check(transaction, busy(transaction->disk, transaction->urgency));
    transaction->disk->congested = false;
    kvs_file_facts facts = {0};
    if (!error)
        error = kvs_files.describe(transaction->lock, &facts);
    transaction->dirty = facts.bytes != CLEAN_BYTES;
    return kvs_transaction_check_file(transaction, error, "lock", name.path);
}

static kvstow_status end(kvs_transaction *transaction)
{
    kvs_disk *disk = transaction->disk;
    if (transaction->lock != KVS_NO_FILE) {
        kvs_file_unlock(transaction->lock);
        kvs_files.close(transaction->lock);
    }
    kvs_lock(&disk->mutex);
    disk->in_transaction = false;
    kvs_wake_one(&disk->transaction_ended[next_urgency(disk)]);
    kvs_unlock(&disk->mutex);

    if (transaction->has_trash && transaction->leaves_trash)
        kvs_trash_empty_later(disk, transaction->dropped_bytes);
    else if (transaction->has_trash)
        kvs_trash_empty(disk);
    kvs_free(transaction->dropped);
    kvs_free(transaction->held.items);
    if (transaction->warning[0])
        kvs_log(disk->logger, KVSTOW_LOG_WARNING, "%s", transaction->warning);
    return kvs_failure_raise(&transaction->failure);
}

kvstow_status kvs_transaction_run_bare(kvs_disk *disk, kvs_urgency urgency, kvs_work_fn work,
                                       void *context)
{
    kvs_urgency line = urgency == KVS_PATIENT ? KVS_PATIENT : KVS_HURRIED;
    uint64_t hurried_ms = disk->congested || urgency == KVS_OPTIONAL ? CONGESTED_MS : HURRIED_MS;
    uint64_t deadline_ns = kvs_deadline_ns(urgency == KVS_PATIENT ? PATIENT_MS : hurried_ms);
    kvstow_status status =
        wait_for_threads(disk, line, deadline_ns) ? KVSTOW_OK : busy(disk, urgency);
    if (!status) {
        kvs_transaction transaction = {.disk = disk, .urgency = urgency};
        if (wait_for_processes(&transaction, deadline_ns))
            work(&transaction, context);
        status = end(&transaction);
    }
    return status == KVSTOW_PENDING && urgency == KVS_PATIENT ? KVSTOW_IO_ERROR : status;
}

bool kvs_ids_add(kvs_transaction *transaction, kvs_ids *ids, int64_t id)
{
    if (!kvs_grow(&ids->items, &ids->capacity, ids->count + 1, sizeof id))
        return kvs_transaction_check(transaction, KVSTOW_NO_MEMORY);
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
