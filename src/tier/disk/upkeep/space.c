/* Finds out by trying what the file system lacks, and evicts without writing. */
#include "tier/disk/upkeep/space.h"

#include "tier/disk/folder/files.h"
#include "tier/disk/folder/trash.h"
#include "tier/disk/upkeep/evict.h"
#include "tier/disk/upkeep/repair.h"

#include <sodium/randombytes.h>

#define TRIAL_FILES 8
#define MOST_ROUNDS 3

/* Each round reads all names, so it frees at least this share of the folder. */
#define LEAST_SHARE 32

typedef enum lack {
    NOTHING,
    FILES,
    BYTES
} lack;

static bool is_full(int error)
{
    return error == ENOSPC || error == EDQUOT;
}

/* Where space cannot be set aside, it is written, with bytes that do not compress. */
static int take_space(kvs_file file, uint64_t bytes)
{
    kvs_file_facts facts = {0};
    int error = kvs_files.allocate(file, bytes);
    if (error || kvs_files.describe(file, &facts) || facts.bytes == bytes)
        return error;
    unsigned char noise[KVS_GRANULE_BYTES];
    for (uint64_t at = 0; !error && at < kvs_min(bytes, 16 * KVS_MIB); at += sizeof noise) {
        randombytes_buf(noise, sizeof noise);
        error = kvs_file_write(file, at, noise, sizeof noise);
    }
    return error ? error : kvs_files.sync(file);
}

/* The system's own figures know nothing of quotas, or of what a file system keeps for itself. */
static lack find_lack(kvs_disk *disk, uint64_t bytes)
{
    kvs_work_name trial = {disk->owner, 0, 0, KVS_WORK_TRASH};
    kvs_name name;
    lack found = NOTHING;
    while (!found && trial.number < TRIAL_FILES) {
        kvs_file file = KVS_NO_FILE;
        trial.number++;
        int error = kvs_files.open(kvs_name_work(&name, disk, &trial),
                                   KVS_FILE_WRITE | KVS_FILE_CREATE, &file);
        if (is_full(error))
            found = FILES;
        if (!error && trial.number == TRIAL_FILES && is_full(take_space(file, bytes)))
            found = BYTES;
        if (!error)
            kvs_files.close(file);
    }
    for (; trial.number; trial.number--)
        kvs_work_remove(disk, kvs_name_work(&name, disk, &trial));
    return found;
}

static uint64_t choose_victims(kvs_transaction *transaction, lack what, uint64_t bytes, bool anew)
{
    transaction->index_mode = KVS_INDEX_UNSAVED;
    kvs_database_begin(transaction, anew);
    kvs_index_follow_files(transaction);
    const char *total =
        what == FILES ? "SELECT sum(objects) FROM layouts" : "SELECT sum(bytes) FROM layouts";
    uint64_t share = (uint64_t)kvs_query_number(transaction, total, NULL) / LEAST_SHARE;
    uint64_t evicted_bytes = what == FILES
                                 ? kvs_evict(transaction, 0, kvs_max(share, 2 * TRIAL_FILES))
                                 : kvs_evict(transaction, kvs_max(share, bytes), 0);
    kvs_database_end(transaction);
    transaction->index_mode = KVS_INDEX_JOURNALED;
    return evicted_bytes;
}

/* False if there was nothing to evict. */
static bool evict_files(kvs_transaction *transaction, lack what, uint64_t bytes)
{
    kvs_transaction_leave_dirty(transaction);
    uint64_t evicted_bytes = choose_victims(transaction, what, bytes, false);
    if (transaction->remedy == KVS_REBUILD) {
        kvs_transaction_restart(transaction);
        evicted_bytes = choose_victims(transaction, what, bytes, true);
    }
    size_t count = kvs_transaction_ok(transaction) ? transaction->dropped_count : 0;
    kvs_name name;
    for (size_t i = 0; i < count; i++)
        kvs_files.remove(kvs_name_object(&name, transaction->disk, &transaction->dropped[i]));
    transaction->dropped_count = 0;
    transaction->disk->evicted_bytes += count ? evicted_bytes : 0;
    /* Some file systems free the blocks only when the removal is durable. */
    return count && !kvs_disk_sync_room(transaction->disk, "objects");
}

bool kvs_clear_space(kvs_transaction *transaction, uint64_t bytes)
{
    kvs_trash_empty(transaction->disk);
    lack what = find_lack(transaction->disk, bytes);
    for (int round = 0; what && round < MOST_ROUNDS && evict_files(transaction, what, bytes);
         round++)
        what = find_lack(transaction->disk, bytes);
    return !what;
}
