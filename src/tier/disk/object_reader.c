/* Reads an object's head and windows of its payload. */
#include "tier/disk/object_reader.h"

#include "tier/checksum.h"
#include "tier/disk/marker.h"

typedef struct head_read {
    kvs_head *head;
    kvs_file_facts facts;
    kvstow_status status;
} head_read;

typedef struct window_read {
    uint64_t offset; /* In the file. */
    const kvs_extent *extents;
    size_t count;
    uint64_t last_bytes;
} window_read;

/* A bad sector is damage, or the same hit would fail for ever. A failing disk is not. */
static kvstow_status read_with(kvs_disk *disk, const char *path, unsigned flags, kvs_file_fn use,
                               void *context)
{
    int error = kvs_with_file(disk, path, flags, use, context);
    if (error == EIO)
        error = kvs_with_file(disk, path, flags, use, context);
    if (!error)
        return KVSTOW_OK;
    if (error == ENOENT)
        return KVS_FAIL(KVSTOW_DAMAGED, "the object's file is missing");
    if (error == ENODATA)
        return KVS_FAIL(KVSTOW_DAMAGED, "the object is truncated");
    if (error == EIO && kvs_marker_is_readable(disk))
        return KVS_FAIL(KVSTOW_DAMAGED, "the disk cannot read the object's file");
    return kvs_file_failure(error, "read", path);
}

/* `buffer` has the first granule, and is replaced if the head is longer. */
static int read_whole_head(kvs_file file, head_read *job, kvs_aligned_buffer *buffer)
{
    uint64_t head_bytes = 0;
    job->status = kvs_head_measure(buffer->bytes, job->facts.bytes, &head_bytes);
    int error = 0;
    if (!job->status && head_bytes > KVS_GRANULE_BYTES) {
        kvs_free(buffer->block);
        job->status = kvs_aligned_buffer_allocate(buffer, head_bytes);
        error = job->status ? 0 : kvs_file_read(file, 0, buffer->bytes, head_bytes);
    }
    if (!job->status && !error)
        job->status = kvs_head_decode(job->head, buffer->bytes, head_bytes);
    if (!job->status && !error && job->head->object_bytes != job->facts.bytes)
        job->status = KVS_FAIL(KVSTOW_DAMAGED, "the object's file has bytes after its end");
    return error;
}

static int read_head(kvs_file file, void *context)
{
    head_read *job = context;
    kvs_aligned_buffer buffer = {0};
    int error = kvs_files.describe(file, &job->facts);
    if (!error && job->facts.bytes < KVS_GRANULE_BYTES)
        error = ENODATA;
    if (!error && kvs_aligned_buffer_allocate(&buffer, KVS_GRANULE_BYTES))
        error = ENOMEM;
    if (!error)
        error = kvs_file_read(file, 0, buffer.bytes, KVS_GRANULE_BYTES);
    if (!error)
        error = read_whole_head(file, job, &buffer);
    kvs_free(buffer.block);
    return error;
}

kvstow_status kvs_head_load(kvs_disk *disk, const char *path, kvs_head *head, kvs_file_facts *facts)
{
    *head = (kvs_head){0};
    head_read job = {.head = head};
    kvstow_status status = read_with(disk, path, KVS_FILE_DIRECT, read_head, &job);
    if (facts)
        *facts = job.facts;
    return status ? status : job.status;
}

kvstow_status kvs_object_load(kvs_disk *disk, const kvs_object_name *name, kvs_head *head,
                              kvs_file_facts *facts)
{
    kvs_name file;
    kvstow_status status = kvs_head_load(disk, kvs_name_object(&file, disk, name), head, facts);
    if (!status && (head->kind != name->kind || head->start != name->start ||
                    !kvs_digest_equal(&head->key, &name->key)))
        return KVS_FAIL(KVSTOW_DAMAGED, "the file holds another object than its name says");
    return status;
}

static int read_window(kvs_file file, void *context)
{
    const window_read *job = context;
    return kvs_move_extents(file, false, job->offset, job->extents, job->count, job->last_bytes,
                            (kvs_extent){0});
}

static int read_window_and_forget(kvs_file file, void *context)
{
    int error = read_window(file, context);
    kvs_file_drop_cache(file);
    return error;
}

kvstow_status kvs_object_read(kvs_disk *disk, const kvs_head *head, uint64_t offset,
                              const kvs_extent *extents, size_t count)
{
    uint64_t bytes = kvs_extents_bytes(extents, count), end = offset + bytes;
    if (offset % KVS_BLOCK_BYTES || end > head->payload_bytes ||
        (end % KVS_BLOCK_BYTES && end != head->payload_bytes))
        return KVS_FAIL(KVSTOW_INVALID, "bytes %" PRIu64 " to %" PRIu64 " are not a window", offset,
                        end);
    if (!bytes)
        return KVSTOW_OK;
    const kvs_extent *last = &extents[count - 1];
    uint64_t padding = kvs_round_up(end, KVS_GRANULE_BYTES) - end;
    window_read job = {head->head_bytes + offset, extents, count, last->bytes + padding};
    kvs_object_name object = kvs_name_of_head(head);
    kvs_name name;
    kvstow_status status = read_with(
        disk, kvs_name_object(&name, disk, &object),
        kvs_suits_direct(offset, extents, count) ? KVS_FILE_DIRECT : KVS_FILE_READ,
        disk->buffered && end == head->payload_bytes ? read_window_and_forget : read_window, &job);
    if (status)
        return status;
    disk->read_bytes += bytes;
    if (!kvs_all_zero(last->memory + last->bytes, padding))
        return KVS_FAIL(KVSTOW_DAMAGED, "the padding of the object's payload is not zero");
    return kvs_head_verify(head, offset, extents, count);
}
