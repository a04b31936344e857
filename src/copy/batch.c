/* Cuts spans into batches. */
#include "copy/batch.h"

#include "copy/tuning.h"

#include <stdlib.h>

/* The kernel's widest access. */
#define VECTOR_BYTES 16

/* A span this long is worth a copy of its own, if that aligns it or spares it staging. */
#define OWN_COPY_BYTES (256 * KVS_KIB)

/* So many copies cost about as much as one launch of the kernel. */
#define COPIES_PER_LAUNCH 4

static bool is_scattered(uint64_t runs, uint64_t host_runs, uint64_t bytes)
{
    return runs > COPIES_PER_LAUNCH + host_runs + bytes / KVS_LONG_RUN_BYTES;
}

kvs_plan_totals kvs_plan_survey(const kvs_plan *plan)
{
    kvs_plan_totals survey = {0};
    uint64_t runs = 0, host_runs = 0;
    const unsigned char *host_end = NULL;
    for (size_t i = 0; i < plan->count; i++) {
        const kvs_span *span = plan->steps[i].span;
        survey.bytes += span->bytes;
        survey.unpinned_bytes += span->pinning ? 0 : span->bytes;
        survey.has_tiles |= span->tiles != NULL;
        if (survey.scattered || span->tiles)
            continue;
        runs += kvs_divide_up(span->bytes, kvs_span_run_bytes(span));
        host_runs += span->pinning && span->host != host_end;
        host_end = span->host + span->bytes;
        survey.scattered = is_scattered(runs, host_runs, survey.bytes);
    }
    return survey;
}

bool kvs_batch_is_scattered(const kvs_batch *batch)
{
    uint64_t runs = 0, host_runs = batch->staged ? 0 : batch->host_side.count;
    for (size_t i = 0; i < batch->buffer_side.count; i++) {
        runs += batch->buffer_side.strips[i].count;
        if (is_scattered(runs, host_runs, batch->bytes))
            return true;
    }
    return false;
}

/* If the span's short runs fill their part of the buffer without a gap: the rows that it takes to
 * do so, a page or a single one. Otherwise 0. */
static uint64_t tile_rows(const kvs_span *span)
{
    const kvs_view *view = span->view;
    uint64_t row_bytes = view->shape.row_bytes, all_planes_bytes = view->shape.planes * row_bytes;
    if (view->shape.planes == 1 || span->bytes != span->row_count * all_planes_bytes ||
        kvs_span_run_bytes(span) >= KVS_SHORT_RUN_BYTES)
        return 0;
    if (view->plane_stride == row_bytes && view->row_stride == all_planes_bytes)
        return 1;
    bool whole_pages = span->row_count % view->page_rows == 0 &&
                       (span->first_row - view->base_row) % view->page_rows == 0;
    return whole_pages && view->row_stride == row_bytes &&
                   view->plane_stride == view->page_rows * row_bytes
               ? view->page_rows
               : 0;
}

static int by_view(const void *left, const void *right)
{
    const kvs_span *a = ((const kvs_step *)left)->span, *b = ((const kvs_step *)right)->span;
    if (a->view != b->view)
        return (uintptr_t)a->view < (uintptr_t)b->view ? -1 : 1;
    return (a > b) - (a < b);
}

static void regroup_window(kvs_plan *plan)
{
    size_t first = plan->regrouped;
    for (uint64_t bytes = 0; bytes < KVS_WINDOW_BYTES && plan->regrouped < plan->count;)
        bytes += plan->steps[plan->regrouped++].span->bytes;
    qsort(plan->steps + first, plan->regrouped - first, sizeof *plan->steps, by_view);
}

uint64_t kvs_plan_regroup(kvs_plan *plan)
{
    uint64_t mirrored_bytes = 0;
    for (size_t i = 0; i < plan->count; i++)
        mirrored_bytes += tile_rows(plan->steps[i].span) ? plan->steps[i].span->bytes : 0;
    regroup_window(plan);
    return mirrored_bytes;
}

/* Adds `bytes` of a span, from `done` on, as whole tiles that keep the buffer's order. */
static bool add_mirrored(kvs_batch *batch, const kvs_span *span, uint64_t done, uint64_t bytes)
{
    const kvs_view *view = span->view;
    uint64_t all_planes_bytes = view->shape.planes * view->shape.row_bytes;
    uint64_t rows_done = done / all_planes_bytes;

    kvs_view whole = *view;
    whole.shape.row_bytes = whole.row_stride = all_planes_bytes;
    kvs_box box = {.view = &whole,
                   .planes = 1,
                   .first_row = span->first_row + rows_done,
                   .rows = bytes / all_planes_bytes,
                   .host = span->host,
                   .packed = (uint32_t)batch->packed_bytes};
    if (!kvs_strips_add_box(&batch->buffer_side, &box))
        return false;

    kvs_view staged = *view;
    staged.offset = batch->packed_bytes;
    staged.pages = NULL;
    staged.base_row = box.first_row;
    staged.page_rows = tile_rows(span);
    staged.page_stride = staged.page_rows * all_planes_bytes;
    box.view = &staged;
    box.planes = view->shape.planes;
    box.host += rows_done * view->shape.row_bytes;
    box.plane_pitch = span->row_count * view->shape.row_bytes;
    return kvs_strips_add_box(&batch->host_side, &box);
}

bool kvs_batch_add_host_run(kvs_batch *batch, uint64_t packed_offset, unsigned char *host,
                            uint64_t bytes, uint32_t pinning)
{
    kvs_strips *list = &batch->host_side;
    kvs_strip *last = list->count ? &list->strips[list->count - 1] : NULL;
    if (last && last->count == 1 && last->host + last->bytes == host &&
        last->offset + last->bytes == packed_offset && last->pinning == pinning) {
        last->bytes += (uint32_t)bytes;
        return true;
    }
    kvs_strip run = {.offset = packed_offset,
                     .host = host,
                     .bytes = (uint32_t)bytes,
                     .count = 1,
                     .pinning = pinning};
    return kvs_strips_add(list, &run);
}

/* Adds `bytes` of a span, from `done` on, in their packed order. */
static bool add_packed(kvs_batch *batch, const kvs_span *span, uint64_t done, uint64_t bytes)
{
    kvs_span part = *span;
    part.skip += done;
    part.host += done;
    part.bytes = bytes;
    uint64_t padding = (part.skip - batch->packed_bytes) % VECTOR_BYTES;
    if (bytes >= OWN_COPY_BYTES || batch->packed_bytes == 0)
        batch->packed_bytes += padding;

    return kvs_batch_add_host_run(batch, batch->packed_bytes, part.host, bytes, part.pinning) &&
           kvs_strips_add_span(&batch->buffer_side, &part, (uint32_t)batch->packed_bytes);
}

/* The bytes in which the plan mirrors a span; 0 if it does not. */
static uint64_t mirror_unit(const kvs_plan *plan, const kvs_span *span)
{
    const kvs_shape *shape = &span->view->shape;
    uint64_t bytes = plan->mirror ? tile_rows(span) * shape->planes * shape->row_bytes : 0;
    return bytes <= plan->staged_batch_bytes / 2 ? bytes : 0;
}

/* How much of the next span the batch takes; 0 ends the batch. */
static uint64_t portion(const kvs_plan *plan, kvs_batch *batch, uint64_t unit)
{
    const kvs_span *span = plan->steps[plan->next].span;
    uint64_t left = span->bytes - plan->next_done_bytes;
    bool staged = unit || (plan->stage_unpinned && !span->pinning);
    if (batch->bytes == 0)
        batch->staged = staged;
    else if (staged ? !batch->staged : batch->staged && left >= OWN_COPY_BYTES)
        return 0;

    uint64_t most = batch->staged ? plan->staged_batch_bytes : plan->batch_bytes;
    if (batch->packed_bytes >= most ||
        batch->buffer_side.count + batch->host_side.count > KVS_BATCH_STRIPS)
        return 0;
    uint64_t room = most - batch->packed_bytes;
    if (unit)
        return kvs_min(left, kvs_min(room, kvs_max(kvs_view_batch_bytes(span->view), unit))) /
               unit * unit;
    /* A span that is cut makes more strips, so one that fits the next batch waits for it. */
    uint64_t padding = (span->skip + plan->next_done_bytes - batch->packed_bytes) % VECTOR_BYTES;
    if (room <= padding || (left > room - padding && left <= most / 4))
        return 0;
    return kvs_min(kvs_min(left, room - padding), kvs_view_batch_bytes(span->view));
}

void kvs_batch_begin(kvs_batch *batch, const kvs_plan *plan)
{
    batch->buffer_side.count = batch->host_side.count = batch->tile_count = 0;
    batch->picked.count = 0;
    batch->bytes = batch->unpinned_bytes = batch->packed_bytes = 0;
    batch->first_step = plan->next;
}

void kvs_plan_advance(kvs_plan *plan, uint64_t bytes)
{
    plan->next_done_bytes += bytes;
    if (plan->next_done_bytes == plan->steps[plan->next].span->bytes) {
        plan->next_done_bytes = 0;
        if (++plan->next == plan->regrouped)
            regroup_window(plan);
    }
}

bool kvs_plan_next(kvs_plan *plan, kvs_batch *batch)
{
    while (plan->next < plan->count && !plan->steps[plan->next].span->tiles) {
        const kvs_span *span = plan->steps[plan->next].span;
        uint64_t unit = mirror_unit(plan, span), bytes = portion(plan, batch, unit);
        if (bytes == 0)
            break;
        if (!(unit ? add_mirrored : add_packed)(batch, span, plan->next_done_bytes, bytes))
            return false;
        batch->bytes += bytes;
        batch->packed_bytes += bytes;
        batch->unpinned_bytes += span->pinning ? 0 : bytes;
        kvs_plan_advance(plan, bytes);
    }
    return true;
}

void kvs_batch_free(kvs_batch *batch)
{
    kvs_free(batch->buffer_side.strips);
    kvs_free(batch->host_side.strips);
    kvs_free(batch->picked.strips);
    kvs_free(batch->tiles);
}
