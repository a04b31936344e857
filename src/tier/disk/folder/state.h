/* The disk tier's state, and the rules that all its files keep.
 *
 * 1. The files in objects/ are the truth. The index is never synced while it is in use, and can
 *    always be made again from them.
 * 2. An object gets its name only when it is whole and synced, and a match has it only once that
 *    name is synced too: then it is "settled". Only after that is anything dropped in its favour.
 * 3. The index and the names in objects/ change only in a transaction (transaction.h), which
 * excludes all other threads and processes. Parks and resumes move and sync their bytes outside
 * transactions.
 * 4. Whenever the index and the names may disagree, the folder is marked dirty, and the next
 * transaction repairs it. So does an open that finds only dead owners, since the power may have
 * failed.
 * 5. Leases and reservations are files of their owner in work/, so they outlive the index and end
 *    with the process. */
#ifndef KVS_TIER_DISK_FOLDER_STATE_H
#define KVS_TIER_DISK_FOLDER_STATE_H

#include "object/head.h"
#include "os/file.h"
#include "os/list.h"
#include "os/memory.h"
#include "os/spread.h"
#include "os/stamp.h"
#include "os/thread.h"
#include "tier/disk.h"
#include "tier/disk/folder/turns.h"

#define KVS_KNOWN_LAYOUTS 32

typedef struct kvs_database kvs_database;

typedef enum kvs_urgency {
    KVS_HURRIED, /* An engine may be waiting: KVSTOW_PENDING if the transaction does not come soon.
                  */
    KVS_PATIENT,
    KVS_OPTIONAL /* It stands in line with the hurried, and gives up almost at once. */
} kvs_urgency;

/* See trash.h. */
typedef struct kvs_trash {
    kvs_mutex emptying;
    atomic_uint_fast64_t put, removed; /* Files, since the store was opened. */
    atomic_uint_fast64_t bytes;        /* Of the files that are left to the task. */
    atomic_uint_fast64_t requests;     /* That the task has yet to answer. */
    kvs_task task;
} kvs_trash;

typedef struct kvs_disk {
    kvs_disk_tier tier;
    char *dir; /* From the root. */
    const kvs_digest *secret;
    const kvs_logger *logger;
    uint64_t floor_bytes, kept_checkpoints;
    uint64_t process_id;
    uint64_t owner; /* Random. */

    kvs_pool *pool; /* For many small waits at once: syncs, removals, and reads of heads. */
    kvs_trash trash;
    kvs_stamp purges; /* That room, open. Its stamp is the number of the last purge. */

    kvs_mutex mutex; /* Guards all up to the next empty line. */
    kvs_condition transaction_ended[2];
    size_t waiting[2]; /* Threads, by urgency like the conditions. */
    bool in_transaction;
    kvs_urgency last_urgency;
    kvs_link holds;
    kvs_condition refreshed;
    bool is_refreshing;
    kvs_task refresh; /* Of the figures. */
    kvs_turns writes; /* Counts objects' bytes. */
    kvs_turns long_reads;
    kvs_condition names_synced;

    /* These belong to whoever has the transaction. */
    kvs_life_sign life_sign;
    kvs_database *database;
    kvstow_layout *layouts[KVS_KNOWN_LAYOUTS];
    size_t next_layout;

    atomic_bool buffered, said_buffered; /* Direct I/O was refused. */
    atomic_bool congested;               /* The last wait for a transaction was in vain. */
    atomic_bool untidy;                  /* A file of ours in work/ could not be removed. */
    atomic_bool unsettled; /* A write of ours failed after it had named its objects. */
    atomic_uint_fast64_t unrecorded_purge; /* The number of our last empty record. */
    atomic_bool wants_stamp;
    atomic_uint_fast64_t serial;
    atomic_uint_fast64_t quota_bytes, used_bytes, raw_bytes, objects; /* As last seen. */
    atomic_uint_fast64_t written_bytes, read_bytes, evicted_bytes, damaged_objects;
} kvs_disk;

static inline kvs_disk *kvs_disk_of(kvs_disk_tier *tier)
{
    return KVS_OWNER(tier, kvs_disk, tier);
}

#endif
