/* Recuts a segment so that it ends where a purge begins. */
#include "tier/disk/upkeep/shorten.h"

#include "object/recut.h"
#include "tier/disk/folder/object_file.h"
#include "tier/disk/index/save.h"

#include <stdio.h>

#define WINDOW_BYTES (8 * KVS_BLOCK_BYTES)

typedef struct copy {
    kvs_disk *disk;
    const kvstow_layout *layout;
    kvs_head source;
    kvs_window_cache cache;
    kvs_aligned_buffer windows; /* One to read into, and one to write from. */
    kvs_part_file part;
} copy;

static kvstow_status load(void *context, uint64_t offset, uint64_t bytes, unsigned char *into)
{
    const copy *job = context;
    return kvs_object_file_read(job->disk, &job->source, KVS_NO_FILE, offset,
                                &(kvs_extent){into, bytes}, 1);
}

static kvstow_status recut(void *context, uint64_t offset, uint64_t bytes, unsigned char *into)
{
    copy *job = context;
    const kvs_head *head = &job->part.writer.head;
    kvs_object whole = {.start = job->source.start, .end = job->source.end};
    kvs_object shorter = {.start = head->start, .end = head->end};
    kvs_recut_input input = {&whole, shorter.start, shorter.end, kvs_window_cache_copy,
                             &job->cache};
    return kvs_recut(job->layout, &input, &shorter, offset, (kvs_extent){into, bytes});
}

static kvstow_status read_tiles(void *context, const kvs_tile_range *range, kvs_extent into)
{
    const copy *job = context;
    return kvs_object_file_read_tiles(job->disk, &job->source, KVS_NO_FILE, range, &into, 1);
}

static kvstow_status copy_rows(copy *job)
{
    job->cache = (kvs_window_cache){
        load, job, {job->windows.bytes, WINDOW_BYTES}, .payload_bytes = job->source.payload_bytes};
    uint32_t *types = kvs_allocate(job->layout->spec.region_count, sizeof *types);
    kvstow_status status =
        types ? kvs_object_learn_types(&job->source, read_tiles, job, types) : KVSTOW_NO_MEMORY;
    kvs_object_supply supply = {recut, job, job->source.is_tiled ? types : NULL, NULL};
    if (!status)
        status =
            kvs_object_write_all(&job->part.writer, &supply, job->windows.bytes + WINDOW_BYTES);
    kvs_free(types);
    return status;
}

static kvstow_status write_shorter(copy *job, const kvs_path *path, const kvs_record *segment,
                                   uint64_t position)
{
    kvstow_status status =
        kvs_aligned_buffer_allocate(&job->windows, WINDOW_BYTES + KVS_TILE_BUFFER_BYTES);
    if (!status)
        status = kvs_object_load(job->disk, &segment->name, &job->source, NULL);
    if (!status)
        status = kvs_head_check_fit(&job->source, path, position, NULL);
    if (!status)
        status = kvs_head_plan(&job->part.writer.head, KVS_HEAD_SEGMENT, path, segment->name.start,
                               position, NULL);
    kvs_part_file_begin(&job->part, job->disk, 0);
    if (!status)
        status = copy_rows(job);
    return status ? status : kvs_part_file_sync(&job->part);
}

void kvs_shorten_segment(kvs_transaction *transaction, const kvs_path *path,
                         const kvs_record *segment, uint64_t position)
{
    if (!kvs_transaction_ok(transaction))
        return;
    copy job = {.disk = transaction->disk, .layout = path->layout};
    if (write_shorter(&job, path, segment, position)) {
        snprintf(transaction->warning, sizeof transaction->warning,
                 "a purge also took the tokens from %" PRIu64 " on: %.400s", segment->name.start,
                 kvstow_message());
    } else {
        kvs_object_name name = kvs_name_of_head(&job.part.writer.head);
        kvs_part_file_name(&job.part, transaction);
        kvs_part_file_record(&job.part, transaction);
        if (kvs_transaction_ok(transaction))
            kvs_transaction_check(transaction, kvs_disk_sync_room(transaction->disk, "objects"));
        kvs_execute(transaction,
                    "UPDATE objects SET settled = 1, rank = -1.0, clock = ?, uses = ?, used = ?"
                    " WHERE id = ?",
                    KVS_WITH(KVS_REAL(segment->usage.clock), KVS_NUMBER(segment->usage.uses),
                             KVS_NUMBER(segment->used), KVS_NUMBER(kvs_record_id(&name))));
    }
    kvs_part_file_end(&job.part);
    kvs_head_free(&job.source);
    kvs_free(job.windows.block);
}
