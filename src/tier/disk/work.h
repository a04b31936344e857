/* The work/ room: who is alive, what they hold and what they have reserved. */
#ifndef KVS_TIER_DISK_WORK_H
#define KVS_TIER_DISK_WORK_H

#include "tier/disk/turn.h"

/* A lease or a reservation: a file that lists the rows which must not be evicted. */
typedef struct kvs_holder {
    kvs_link link;
    kvs_work_name name;
} kvs_holder;

typedef struct kvs_census {
    uint64_t reserved_bytes;
    uint64_t other_owners, dead_owners;
    uint64_t foreign_files;
} kvs_census;

/* Makes this store an owner, unless it is one. */
void kvs_work_claim(kvs_turn *turn);

/* Removes this store's files. Unless it ends `cleanly`, it is left for dead. */
void kvs_work_leave(kvs_disk *disk, bool cleanly);

/* Also removes what dead owners left. */
kvs_census kvs_work_census(kvs_turn *turn);

bool kvs_is_held(kvs_turn *turn, int64_t id);

/* Gives the hold its name; its parts may then be written. */
void kvs_holder_begin(kvs_disk *disk, kvs_holder *hold, kvs_work_kind kind, uint64_t bytes);

/* Returns 0 or an errno value, and leaves the turn as it is. */
int kvs_holder_write(kvs_turn *turn, const kvs_holder *hold, const kvs_ids *ids);

/* Makes a reservation one of no bytes, if it can. */
void kvs_holder_spend(kvs_turn *turn, kvs_holder *hold);

/* These need no turn. Ending a hold twice is harmless. */
void kvs_holder_end(kvs_disk *disk, kvs_holder *hold);
void kvs_work_remove(kvs_disk *disk, const char *path);

#endif
