/* A transaction: a time in which one thread has the folder to itself, among all threads and
 * processes, and whose changes to the index are kept or undone together.
 *
 * The first failure sticks. After it, queries find nothing and changes do nothing, so the code in a
 * transaction seldom checks; and the transaction's changes to the index are undone. */
#ifndef KVS_TIER_DISK_FOLDER_TRANSACTION_H
#define KVS_TIER_DISK_FOLDER_TRANSACTION_H

#include "tier/disk/folder/names.h"

typedef struct kvs_ids {
    int64_t *items;
    size_t count, capacity;
} kvs_ids;

typedef enum kvs_remedy {
    KVS_NO_REMEDY,
    KVS_REPAIR,
    KVS_REBUILD
} kvs_remedy;

/* The last two are for a file system that is full. */
typedef enum kvs_index_mode {
    KVS_INDEX_JOURNALED,
    KVS_INDEX_UNJOURNALED, /* A crash may tear the index, as a power loss may. */
    KVS_INDEX_UNSAVED      /* Changes stay in memory, and are never committed. */
} kvs_index_mode;

typedef struct kvs_transaction {
    kvs_disk *disk;
    kvs_urgency urgency;
    kvs_file lock;
    kvs_failure failure;
    kvs_remedy remedy; /* For the failure. The work then runs again. */
    bool is_full;      /* The failure is that of a full file system. */
    bool dirty, stays_dirty;
    kvs_index_mode index_mode;

    kvs_object_name *dropped; /* Their files go when the index is saved. */
    size_t dropped_count, dropped_capacity;
    uint64_t dropped_bytes;
    bool has_trash;    /* Its end then empties the trash. */
    bool leaves_trash; /* But does not wait for that. */

    kvs_ids held; /* Sorted. */
    bool has_held;

    uint64_t damaged_objects;        /* That a repair came across. */
    char warning[KVS_MESSAGE_BYTES]; /* Logged after the transaction. */
} kvs_transaction;

typedef void (*kvs_work_fn)(kvs_transaction *transaction, void *context);

/* Runs the work once, with the lock but without the index. run.h has the usual way. */
kvstow_status kvs_transaction_run_bare(kvs_disk *disk, kvs_urgency urgency, kvs_work_fn work,
                                       void *context);

/* These return whether the transaction is still without failure. */
bool kvs_transaction_ok(const kvs_transaction *transaction);
bool kvs_transaction_check(kvs_transaction *transaction, kvstow_status status);
bool kvs_transaction_check_file(kvs_transaction *transaction, int error, const char *action,
                                const char *path);

/* Forgets the failure, and what was to be dropped. */
void kvs_transaction_restart(kvs_transaction *transaction);

/* Comes before any change that makes the names and the index disagree. */
bool kvs_transaction_make_dirty(kvs_transaction *transaction);

/* Leaves the folder to be repaired by the next transaction. */
void kvs_transaction_leave_dirty(kvs_transaction *transaction);

/* Says that the names and the index agree. If that fails, the next transaction repairs needlessly.
 */
void kvs_transaction_make_clean(kvs_transaction *transaction);

/* Takes an object's file out of objects/. Its space is free once the trash is emptied. */
void kvs_transaction_discard(kvs_transaction *transaction, const kvs_object_name *object);

/* Syncs one of the folder's rooms, such as "objects". */
kvstow_status kvs_disk_sync_room(kvs_disk *disk, const char *room);

bool kvs_ids_add(kvs_transaction *transaction, kvs_ids *ids, int64_t id);
void kvs_ids_sort(kvs_ids *ids);
bool kvs_ids_have(const kvs_ids *sorted, int64_t id);

#endif
