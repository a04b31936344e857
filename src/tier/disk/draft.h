/* A draft: one object that is written into work/, where it waits for its name. */
#ifndef KVS_TIER_DISK_DRAFT_H
#define KVS_TIER_DISK_DRAFT_H

#include "tier/disk/direct.h"
#include "tier/disk/turn.h"

/* Starts zeroed; then the head is planned, and then it is begun. */
typedef struct kvs_draft {
    kvs_head head;
    kvs_disk *disk;
    kvs_work_name part;
    atomic_uint_fast64_t missing_bytes;
    atomic_bool has_file, used_cache;
    bool has_head;
} kvs_draft;

/* `hold_serial` is 0 for an object that is written and named within one turn. */
void kvs_draft_begin(kvs_draft *draft, kvs_disk *disk, uint64_t hold_serial);

/* As the tier's `write`. Whoever brings the last byte also completes the file. */
kvstow_status kvs_draft_write(kvs_draft *draft, uint64_t offset, const kvs_extent *extents,
                              size_t count);

/* These do what is left to do, once all writes have returned. */
kvstow_status kvs_draft_complete(kvs_draft *draft);
kvstow_status kvs_draft_sync(kvs_draft *draft);

/* Gives a synced object its name and an unsettled row. */
void kvs_draft_publish(kvs_draft *draft, kvs_turn *turn);

/* Frees the head, and removes the file unless it was moved. */
void kvs_draft_end(kvs_draft *draft);

#endif
