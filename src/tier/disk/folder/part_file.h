/* A part file: one object that is written into work/, where it waits for its name. */
#ifndef KVS_TIER_DISK_FOLDER_PART_FILE_H
#define KVS_TIER_DISK_FOLDER_PART_FILE_H

#include "object/write/writer.h"
#include "tier/disk/folder/files.h"

/* Starts zeroed; then the head is planned, and then it is begun. */
typedef struct kvs_part_file {
    kvs_object_writer writer;
    kvs_disk *disk;
    kvs_work_name name;
    atomic_bool has_file, used_cache;
    bool needs_record; /* It has just been given its name. */
    /* May be NULL. Asked when the file system is full; true if it has room for `bytes` now. */
    bool (*make_room)(void *context, uint64_t bytes);
    void *context;
} kvs_part_file;

/* `hold_serial` is 0 for an object that is written and named within one transaction. */
void kvs_part_file_begin(kvs_part_file *part, kvs_disk *disk, uint64_t hold_serial);

/* Finishes the object and syncs it, once all writes have returned. */
kvstow_status kvs_part_file_sync(kvs_part_file *part);

/* Frees the head, and removes the file unless it was moved. */
void kvs_part_file_end(kvs_part_file *part);

#endif
