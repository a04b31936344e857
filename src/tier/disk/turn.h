/* A turn: the folder to oneself, among all threads and processes, with a transaction on the index.
 *
 * The first failure sticks. After it, queries find nothing and changes do nothing, so the code in a
 * turn seldom checks; and the turn's changes to the index are undone. */
#ifndef KVS_TIER_DISK_TURN_H
#define KVS_TIER_DISK_TURN_H

#include "tier/disk/names.h"

typedef enum kvs_urgency {
    KVS_HURRIED, /* An engine may be waiting: KVSTOW_PENDING if the turn does not come soon. */
    KVS_PATIENT
} kvs_urgency;

typedef struct kvs_ids {
    int64_t *items;
    size_t count, capacity;
} kvs_ids;

typedef enum kvs_remedy {
    KVS_NO_REMEDY,
    KVS_REPAIR,
    KVS_REBUILD
} kvs_remedy;

typedef struct kvs_turn {
    kvs_disk *disk;
    kvs_file lock;
    kvs_failure failure;
    kvs_remedy remedy; /* For the failure. The work then runs again. */
    bool dirty, stays_dirty;

    kvs_object_name *dropped; /* Their files go when the index is saved. */
    size_t dropped_count, dropped_capacity;
    uint64_t dropped_bytes;
    uint64_t first_trash, trash_count; /* Large files are slow to free: that waits for the end. */

    kvs_ids held; /* Sorted. */
    bool has_held;

    uint64_t damaged_objects;        /* That a repair came across. */
    char warning[KVS_MESSAGE_BYTES]; /* Logged after the turn. */
} kvs_turn;

typedef void (*kvs_work_fn)(kvs_turn *turn, void *context);

/* Runs the work on a sound index. It may run again, after a repair, and must allow for that. */
kvstow_status kvs_turn_run(kvs_disk *disk, kvs_urgency urgency, kvs_work_fn work, void *context);

/* Runs it once, with the lock but without the index. */
kvstow_status kvs_turn_run_bare(kvs_disk *disk, kvs_urgency urgency, kvs_work_fn work,
                                void *context);

/* These return whether the turn is still without failure. */
bool kvs_turn_ok(const kvs_turn *turn);
bool kvs_turn_check(kvs_turn *turn, kvstow_status status);
bool kvs_turn_check_file(kvs_turn *turn, int error, const char *action, const char *path);

/* Comes before any change that makes the names and the index disagree. */
bool kvs_turn_make_dirty(kvs_turn *turn);

/* Leaves the folder to be repaired by the next turn. */
void kvs_turn_leave_dirty(kvs_turn *turn);

/* Commits what has been done so far, and removes the dropped objects' files. */
bool kvs_turn_save(kvs_turn *turn);

/* Syncs one of the folder's rooms, such as "objects". */
kvstow_status kvs_disk_sync_room(kvs_disk *disk, const char *room);

bool kvs_ids_add(kvs_turn *turn, kvs_ids *ids, int64_t id);
void kvs_ids_sort(kvs_ids *ids);
bool kvs_ids_have(const kvs_ids *sorted, int64_t id);

#endif
