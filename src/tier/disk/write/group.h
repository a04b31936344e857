/* Conversations that are written together, so that they share locks and syncs.
 *
 * A group reserves room in one transaction (reserve.h). Its files are written and synced outside
 * any transaction. They get their names in a second transaction, and are settled once those names
 * are synced: in a third, unless the sync has ended before the second has (commit.h). */
#ifndef KVS_TIER_DISK_WRITE_GROUP_H
#define KVS_TIER_DISK_WRITE_GROUP_H

#include "tier/disk/folder/part_file.h"
#include "tier/disk/folder/work.h"

typedef struct kvs_group_member {
    struct kvs_write_group *group;
    kvs_outgoing *outgoing;
    kvs_part_file *files; /* One for each slice, or the pin's; then perhaps the layout's. */
    size_t object_count, file_count;
    bool is_pin, writes_layout, is_named;
    bool writes_rows_again; /* Only then can its segments cover others. */
} kvs_group_member;

typedef struct kvs_write_group {
    kvs_disk *disk;
    kvs_disk_uses uses; /* Lent until room is reserved. */
    kvs_hold_file hold;
    uint64_t reserved_bytes, evicted_bytes, purge_mark;
    size_t count;
    kvs_group_member members[];
} kvs_write_group;

/* NULL without memory, and then every conversation has that failure. */
kvs_write_group *kvs_write_group_make(kvs_disk *disk, kvs_outgoing *outgoing, size_t count);

/* Removes the files that got no name, and ends the reservation. */
void kvs_write_group_free(kvs_write_group *group);

/* Gives the status to every member that has files and no failure yet. */
void kvs_write_group_fail(kvs_write_group *group, kvstow_status status);

/* Whether it has files to write, and no failure. */
static inline bool kvs_member_is_writing(const kvs_group_member *member)
{
    return member->file_count && !member->outgoing->failure.status;
}

/* Leaves it without files and slices. */
void kvs_member_empty(kvs_group_member *member);

#endif
