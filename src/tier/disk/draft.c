/* Writes an object's payload in any order, and then its head. */
#include "tier/disk/draft.h"

#include "tier/checksum.h"
#include "tier/disk/object_reader.h"
#include "tier/disk/rows.h"
#include "tier/disk/work.h"

typedef struct range_write {
    kvs_draft *draft;
    uint64_t offset; /* In the file. */
    const kvs_extent *extents;
    size_t count;
    uint64_t last_bytes;
    kvs_extent tail;
    bool allocates;
} range_write;

void kvs_draft_begin(kvs_draft *draft, kvs_disk *disk, uint64_t hold_serial)
{
    draft->disk = disk;
    draft->part = (kvs_work_name){disk->owner, hold_serial, ++disk->serial, KVS_WORK_PART};
    draft->missing_bytes = draft->head.payload_bytes;
}

static kvstow_status with_part(kvs_draft *draft, unsigned flags, kvs_file_fn use, void *context)
{
    kvs_name name;
    kvs_name_work(&name, draft->disk, &draft->part);
    int error = kvs_with_file(draft->disk, name.path, KVS_FILE_WRITE | flags, use, context);
    return error ? kvs_file_failure(error, "write", name.path) : KVSTOW_OK;
}

static int sync_part(kvs_file file, void *context)
{
    const kvs_draft *draft = context;
    int error = kvs_files.sync(file);
    if (draft->used_cache || draft->disk->buffered)
        kvs_file_drop_cache(file);
    return error;
}

static int write_range(kvs_file file, void *context)
{
    const range_write *job = context;
    /* Direct writes that extend a file wait for each other. */
    int error = job->allocates ? kvs_files.allocate(file, job->draft->head.object_bytes) : 0;
    if (!error)
        error = kvs_move_extents(file, true, job->offset, job->extents, job->count, job->last_bytes,
                                 job->tail);
    return error;
}

/* Blocks that came in pieces are read back. */
static int sum_the_rest(kvs_file file, void *context)
{
    kvs_head *head = context;
    kvs_aligned_buffer buffer;
    int error = kvs_aligned_buffer_allocate(&buffer, KVS_BLOCK_BYTES) ? ENOMEM : 0;
    for (size_t i = 0; i < head->block_count && !error; i++) {
        const kvs_block *block = &head->blocks[i];
        if (block->summed)
            continue;
        error = kvs_file_read(file, head->head_bytes + block->offset, buffer.bytes, block->bytes);
        if (!error)
            kvs_head_sum(head, block->offset, &(kvs_extent){buffer.bytes, block->bytes}, 1);
    }
    kvs_free(buffer.block);
    return error;
}

static bool is_summed(const kvs_head *head)
{
    for (size_t i = 0; i < head->block_count; i++)
        if (!head->blocks[i].summed)
            return false;
    return true;
}

static kvstow_status write_head(kvs_draft *draft)
{
    kvs_head *head = &draft->head;
    kvs_aligned_buffer buffer = {0};
    kvstow_status status = is_summed(head) ? KVSTOW_OK : with_part(draft, 0, sum_the_rest, head);
    if (!status)
        status = kvs_aligned_buffer_allocate(&buffer, head->head_bytes);
    if (!status) {
        kvs_head_encode(head, buffer.bytes);
        range_write job = {draft, .tail = {buffer.bytes, head->head_bytes}};
        draft->has_file = true;
        status = with_part(draft, KVS_FILE_DIRECT | (head->payload_bytes ? 0 : KVS_FILE_CREATE),
                           write_range, &job);
    }
    kvs_free(buffer.block);
    draft->has_head = !status;
    draft->disk->written_bytes += status ? 0 : head->object_bytes - head->payload_bytes;
    return status;
}

static kvstow_status write_payload(kvs_draft *draft, uint64_t offset, const kvs_extent *extents,
                                   size_t count, uint64_t end)
{
    const kvs_head *head = &draft->head;
    const kvs_extent *last = &extents[count - 1];
    uint64_t loose_bytes = end % KVS_GRANULE_BYTES;
    bool pads = loose_bytes && end == head->payload_bytes;
    bool direct = kvs_suits_direct(offset, extents, count) && (pads || !loose_bytes);
    range_write job = {draft,       head->head_bytes + offset,
                       extents,     count,
                       last->bytes, .allocates = !atomic_exchange(&draft->has_file, true)};
    /* What follows the last byte in its granule is someone else's state. */
    _Alignas(KVS_GRANULE_BYTES) unsigned char granule[KVS_GRANULE_BYTES];
    if (pads) {
        uint64_t copied = direct ? loose_bytes : 0;
        job.last_bytes -= copied;
        memset(granule, 0, sizeof granule);
        memcpy(granule, last->memory + job.last_bytes, copied);
        job.tail = (kvs_extent){granule, KVS_GRANULE_BYTES - loose_bytes + copied};
    }
    if (!direct)
        draft->used_cache = true;
    return with_part(draft, KVS_FILE_CREATE | (direct ? KVS_FILE_DIRECT : 0), write_range, &job);
}

kvstow_status kvs_draft_write(kvs_draft *draft, uint64_t offset, const kvs_extent *extents,
                              size_t count)
{
    uint64_t bytes = kvs_extents_bytes(extents, count);
    if (offset > draft->head.payload_bytes || bytes > draft->head.payload_bytes - offset)
        return KVS_FAIL(KVSTOW_INVALID, "%" PRIu64 " bytes at %" PRIu64 " lie outside the payload",
                        bytes, offset);
    if (!bytes)
        return KVSTOW_OK;
    kvs_head_sum(&draft->head, offset, extents, count);
    kvstow_status status = write_payload(draft, offset, extents, count, offset + bytes);
    if (status)
        return status;
    draft->disk->written_bytes += bytes;
    if (atomic_fetch_sub(&draft->missing_bytes, bytes) != bytes)
        return KVSTOW_OK;
    return write_head(draft);
}

kvstow_status kvs_draft_complete(kvs_draft *draft)
{
    if (draft->has_head)
        return KVSTOW_OK;
    if (draft->head.payload_bytes)
        return KVS_FAIL(KVSTOW_IO_ERROR, "an object in %s was not wholly written",
                        draft->disk->dir);
    return write_head(draft);
}

kvstow_status kvs_draft_sync(kvs_draft *draft)
{
    kvstow_status status = kvs_draft_complete(draft);
    return status ? status : with_part(draft, 0, sync_part, draft);
}

static bool rename_part(kvs_draft *draft, kvs_turn *turn, const char *path)
{
    kvs_name part;
    kvs_name_work(&part, draft->disk, &draft->part);
    if (kvs_turn_make_dirty(turn) &&
        kvs_turn_check_file(turn, kvs_files.rename(part.path, path), "create", path))
        draft->has_file = false;
    return kvs_turn_ok(turn);
}

static void spare_newer_format(kvs_turn *turn, const char *path)
{
    kvs_file_facts facts;
    kvs_head head = {0};
    int error = kvs_files.look_up(path, &facts);
    kvstow_status status = error ? KVSTOW_OK : kvs_head_load(turn->disk, path, &head, NULL);
    kvs_head_free(&head);
    if (status != KVSTOW_DAMAGED)
        kvs_turn_check(turn, status);
    kvs_turn_check_file(turn, error == ENOENT ? 0 : error, "examine", path);
}

void kvs_draft_publish(kvs_draft *draft, kvs_turn *turn)
{
    kvs_object_name object = kvs_name_of_head(&draft->head);
    kvs_name name;
    kvs_row row;
    /* The first of two equal objects stays, since a reader may be at it. */
    if (kvs_row_find(turn, &object, &row)) {
        if (object.kind != KVS_HEAD_LAYOUT || !draft->has_file)
            return;
        kvs_row_forget(turn, &row);
    }
    spare_newer_format(turn, kvs_name_object(&name, draft->disk, &object));
    kvs_row_insert(turn, &draft->head, kvs_wall_clock_ns());
    rename_part(draft, turn, name.path);
}

void kvs_draft_end(kvs_draft *draft)
{
    kvs_name name;
    if (draft->has_file)
        kvs_work_remove(draft->disk, kvs_name_work(&name, draft->disk, &draft->part));
    kvs_head_free(&draft->head);
}
