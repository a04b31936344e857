/* Copies the good front of a segment that a purge cuts. */
#include "tier/disk/purge.h"

#include "tier/disk/draft.h"
#include "tier/disk/object_reader.h"

#include <stdio.h>

#define WINDOW_BYTES (8 * KVS_BLOCK_BYTES)

typedef struct copy {
    kvs_disk *disk;
    kvs_head source;
    kvs_aligned_buffer window;
    uint64_t window_start, window_end;
    kvs_draft draft;
    uint64_t written;
} copy;

static kvstow_status append(copy *job, uint64_t offset, uint64_t bytes)
{
    kvstow_status status = KVSTOW_OK;
    for (uint64_t end = offset + bytes; offset < end && !status;) {
        if (offset >= job->window_end) {
            job->window_start = offset - offset % KVS_BLOCK_BYTES;
            job->window_end = kvs_min(job->window_start + WINDOW_BYTES, job->source.payload_bytes);
            kvs_extent window = {job->window.bytes, job->window_end - job->window_start};
            status = kvs_object_read(job->disk, &job->source, job->window_start, &window, 1);
        }
        kvs_extent piece = {job->window.bytes + (offset - job->window_start),
                            kvs_min(end, job->window_end) - offset};
        if (!status)
            status = kvs_draft_write(&job->draft, job->written, &piece, 1);
        offset += piece.bytes;
        job->written += piece.bytes;
    }
    return status;
}

static kvstow_status copy_rows(copy *job, const kvstow_layout *layout)
{
    kvstow_status status = KVSTOW_OK;
    uint64_t offset = 0;
    for (size_t i = 0; i < layout->spec.region_count; i++) {
        const kvstow_region *region = &layout->spec.regions[i];
        uint64_t first = kvs_finished_rows(region, job->source.start);
        uint64_t all_rows = kvs_finished_rows(region, job->source.end) - first;
        uint64_t good_rows = kvs_finished_rows(region, job->draft.head.end) - first;
        for (uint32_t plane = 0; plane < region->planes && !status; plane++) {
            status = append(job, offset, good_rows * region->row_bytes);
            offset += all_rows * region->row_bytes;
        }
    }
    return status;
}

static kvstow_status write_front(copy *job, const kvs_path *path, const kvs_row *segment,
                                 uint64_t position)
{
    uint64_t *region_bytes = kvs_allocate(path->layout->spec.region_count, sizeof *region_bytes);
    kvstow_status status =
        region_bytes ? kvs_aligned_buffer_allocate(&job->window, WINDOW_BYTES) : KVSTOW_NO_MEMORY;
    if (!status)
        status = kvs_object_load(job->disk, &segment->name, &job->source, NULL);
    if (!status)
        status = kvs_head_check_fit(&job->source, path, position, region_bytes);
    kvs_free(region_bytes);
    if (!status)
        status = kvs_head_plan(&job->draft.head, KVS_HEAD_SEGMENT, path, segment->name.start,
                               position, NULL);
    kvs_draft_begin(&job->draft, job->disk, 0);
    if (!status)
        status = copy_rows(job, path->layout);
    return status ? status : kvs_draft_sync(&job->draft);
}

void kvs_keep_front(kvs_turn *turn, const kvs_path *path, const kvs_row *segment, uint64_t position)
{
    if (!kvs_turn_ok(turn))
        return;
    copy job = {.disk = turn->disk};
    if (write_front(&job, path, segment, position)) {
        snprintf(turn->warning, sizeof turn->warning,
                 "a purge also took the tokens from %" PRIu64 " on: %.400s", segment->name.start,
                 kvstow_message());
    } else {
        kvs_object_name name = kvs_name_of_head(&job.draft.head);
        kvs_draft_publish(&job.draft, turn);
        if (kvs_turn_ok(turn))
            kvs_turn_check(turn, kvs_disk_sync_room(turn->disk, "objects"));
        kvs_execute(turn,
                    "UPDATE objects SET settled = 1, rank = -1.0, clock = ?, uses = ?, used = ?"
                    " WHERE id = ?",
                    KVS_WITH(KVS_REAL(segment->usage.clock), KVS_NUMBER(segment->usage.uses),
                             KVS_NUMBER(segment->used), KVS_NUMBER(kvs_row_id(&name))));
    }
    kvs_draft_end(&job.draft);
    kvs_head_free(&job.source);
    kvs_free(job.window.block);
}
