/* A file in work/ as a sink for the writer. */
#include "tier/disk/folder/part_file.h"

#include "object/checksum.h"

#define MOST_ATTEMPTS 8

/* While the disk has this much, writes longer than a window wait, or a resume's reads would queue
 * behind them all. Short ones do not, since some are made in a transaction. */
#define BUSY_BYTES (96 * KVS_MIB)

typedef struct range {
    bool writing;
    uint64_t offset;
    const kvs_extent *extents;
    size_t count;
    uint64_t allocated_bytes, final_bytes; /* 0 leaves the length as it is. */
} range;

static kvstow_status with_part(kvs_part_file *part, unsigned flags, kvs_file_fn use, void *context)
{
    kvs_name name;
    kvs_name_work(&name, part->disk, &part->name);
    int error = kvs_with_file(part->disk, name.path, KVS_FILE_WRITE | flags, use, context);
    return error ? kvs_file_failure(error, "write", name.path) : KVSTOW_OK;
}

static int move_range(kvs_file file, void *context)
{
    const range *job = context;
    int error = job->allocated_bytes ? kvs_files.allocate(file, job->allocated_bytes) : 0;
    if (!error && job->final_bytes)
        error = kvs_files.resize(file, job->final_bytes);
    return error ? error
                 : kvs_move_extents(file, job->writing, job->offset, job->extents, job->count);
}

static kvstow_status write_in_turn(kvs_part_file *part, unsigned flags, range *job, uint64_t bytes)
{
    kvs_disk *disk = part->disk;
    kvs_turn_begin(&disk->writes, &disk->mutex, bytes,
                   bytes > KVS_DISK_WINDOW_BYTES ? BUSY_BYTES : UINT64_MAX);
    kvstow_status status = with_part(part, flags, move_range, job);
    kvs_turn_end(&disk->writes, &disk->mutex, bytes);
    return status;
}

static kvstow_status write_range(void *context, uint64_t offset, const kvs_extent *extents,
                                 size_t count)
{
    kvs_part_file *part = context;
    uint64_t bytes = kvs_extents_bytes(extents, count);
    uint64_t object_bytes = part->writer.head.object_bytes;
    /* Direct writes that extend a file wait for each other. */
    bool allocates = !atomic_exchange(&part->has_file, true) && bytes < object_bytes;
    bool direct = kvs_suits_direct(offset, extents, count);
    /* A head that comes last must not bring back a file that was deleted with its payload. */
    bool creates = offset || bytes == object_bytes;
    if (!direct)
        part->used_cache = true;
    /* Tiles take less than was set aside for them. */
    bool trims = !creates && part->writer.head.is_tiled;
    range job = {
        true, offset, extents, count, allocates ? object_bytes : 0, trims ? object_bytes : 0};
    unsigned flags = (creates ? KVS_FILE_CREATE : 0) | (direct ? KVS_FILE_DIRECT : 0);
    kvs_failure failure;
    int attempts = 0;
    do {
        failure.status = KVSTOW_OK;
        kvs_failure_keep(&failure, write_in_turn(part, flags, &job, bytes));
    } while (failure.status == KVSTOW_NO_ROOM && ++attempts < MOST_ATTEMPTS && part->make_room &&
             part->make_room(part->context, object_bytes));
    part->disk->written_bytes += failure.status ? 0 : bytes;
    return kvs_failure_raise(&failure);
}

static kvstow_status read_back(void *part, uint64_t offset, kvs_extent into)
{
    return with_part(part, 0, move_range, &(range){false, offset, &into, 1, 0, 0});
}

void kvs_part_file_begin(kvs_part_file *part, kvs_disk *disk, uint64_t hold_serial)
{
    part->disk = disk;
    part->name = (kvs_work_name){disk->owner, hold_serial, ++disk->serial, KVS_WORK_PART};
    kvs_head_use_cipher(&part->writer.head, disk->tier.cipher);
    part->writer.sink = (kvs_object_sink){write_range, read_back, part};
}

static int sync_part(kvs_file file, void *context)
{
    const kvs_part_file *part = context;
    int error = kvs_files.sync(file);
    if (part->used_cache || part->disk->buffered)
        kvs_file_drop_cache(file);
    return error;
}

kvstow_status kvs_part_file_sync(kvs_part_file *part)
{
    kvstow_status status = kvs_object_finish(&part->writer);
    return status ? status : with_part(part, 0, sync_part, part);
}

void kvs_part_file_end(kvs_part_file *part)
{
    kvs_name name;
    if (part->has_file)
        kvs_work_remove(part->disk, kvs_name_work(&name, part->disk, &part->name));
    kvs_object_writer_free(&part->writer);
}
