/* Writes one object into work/, where it waits for its name. */
#ifndef KVS_TIER_DISK_OBJECT_WRITER_H
#define KVS_TIER_DISK_OBJECT_WRITER_H

#include "tier/disk/direct.h"
#include "tier/disk/turn.h"

/* Starts zeroed; then the head is planned, and then it is begun. */
typedef struct kvs_writer {
    kvs_head head;
    kvs_disk *disk;
    kvs_work_name part;
    atomic_uint_fast64_t missing_bytes;
    atomic_bool has_file, used_cache;
    bool has_head;
} kvs_writer;

/* `hold_serial` is 0 for an object that is written and named within one turn. */
void kvs_writer_begin(kvs_writer *writer, kvs_disk *disk, uint64_t hold_serial);

/* As the tier's `write`. Whoever brings the last byte also completes the file. */
kvstow_status kvs_writer_write(kvs_writer *writer, uint64_t offset, const kvs_extent *extents,
                               size_t count);

/* These do what is left to do, once all writes have returned. */
kvstow_status kvs_writer_complete(kvs_writer *writer);
kvstow_status kvs_writer_sync(kvs_writer *writer);

/* Moves a synced file. */
bool kvs_writer_rename(kvs_writer *writer, kvs_turn *turn, const char *path);

/* Gives a synced object its name and an unsettled row. */
void kvs_writer_publish(kvs_writer *writer, kvs_turn *turn);

/* Frees the head, and removes the file unless it was moved. */
void kvs_writer_end(kvs_writer *writer);

#endif
