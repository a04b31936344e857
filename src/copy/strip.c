/* Turns rows of a view into as few strips as it can. */
#include "copy/strip.h"

#include "copy/tuning.h"

static kvs_strip *reserve(kvs_strips *list, size_t more)
{
    if (list->count + more > list->capacity &&
        !kvs_grow(&list->strips, &list->capacity, list->count + more, sizeof *list->strips))
        return NULL;
    list->count += more;
    return list->strips + list->count - more;
}

bool kvs_strips_add(kvs_strips *list, const kvs_strip *strip)
{
    kvs_strip *added = reserve(list, 1);
    if (added)
        *added = *strip;
    return added != NULL;
}

/* True if pages make no difference: each row is a row stride after the last. */
static bool is_linear(const kvs_view *view)
{
    uint64_t page_bytes = 0;
    return view->page_rows == UINT64_MAX ||
           (!view->pages && kvs_multiply(view->page_rows, view->row_stride, &page_bytes) &&
            page_bytes == view->page_stride);
}

static bool rows_adjoin(const kvs_view *view)
{
    return view->row_stride == view->shape.row_bytes || view->page_rows == 1;
}

/* One run, `skip` bytes into the box's packed form. */
static kvs_strip run_at(const kvs_box *box, uint64_t offset, uint64_t skip, uint64_t bytes)
{
    return (kvs_strip){.buffer = box->view->buffer,
                       .offset = offset,
                       .host = box->host + skip,
                       .bytes = (uint32_t)bytes,
                       .count = 1,
                       .packed = box->packed + (uint32_t)skip,
                       .pinning = box->pinning};
}

/* Adds `times` strips like `first`, each a step further in the buffer and in the packed form. */
static bool repeat(kvs_strips *list, kvs_strip first, uint64_t times, uint64_t step,
                   uint64_t host_step)
{
    if (first.stride == first.bytes && first.host_stride == first.bytes) {
        first.bytes *= first.count;
        first.count = 1;
    }
    kvs_strip *added = reserve(list, times);
    for (uint64_t i = 0; added && i < times; i++) {
        added[i] = first;
        added[i].offset += i * step;
        added[i].host += i * host_step;
        added[i].packed += (uint32_t)(i * host_step);
    }
    return added != NULL;
}

/* Adds `count` evenly spaced runs like `run` in every plane, along the longer of the two ways. */
static bool add_grid(kvs_strips *list, const kvs_box *box, kvs_strip run, uint64_t count,
                     uint64_t stride)
{
    if (stride == run.bytes) {
        run.bytes *= (uint32_t)count;
        count = 1;
    }
    if (count >= box->planes) {
        run.count = (uint32_t)count;
        run.stride = stride;
        run.host_stride = run.bytes;
        return repeat(list, run, box->planes, box->view->plane_stride, box->plane_pitch);
    }
    run.count = (uint32_t)box->planes;
    run.stride = box->view->plane_stride;
    run.host_stride = box->plane_pitch;
    return repeat(list, run, count, stride, run.bytes);
}

/* Adds rows [done, done + rows) of the box, which are evenly spaced. */
static bool add_rows(kvs_strips *list, const kvs_box *box, uint64_t done, uint64_t rows)
{
    const kvs_view *view = box->view;
    uint64_t row_bytes = view->shape.row_bytes;
    uint64_t offset = kvs_view_offset(view, box->first_plane, box->first_row + done);
    return add_grid(list, box, run_at(box, offset, done * row_bytes, row_bytes), rows,
                    view->row_stride);
}

/* Adds whole pages whose rows adjoin, from row `done` of the box on. */
static bool add_pages(kvs_strips *list, const kvs_box *box, uint64_t done, uint64_t pages)
{
    const kvs_view *view = box->view;
    uint64_t row = box->first_row + done, bytes = view->page_rows * view->shape.row_bytes;
    kvs_strip run = run_at(box, kvs_view_offset(view, box->first_plane, row),
                           done * view->shape.row_bytes, bytes);
    if (!view->pages)
        return add_grid(list, box, run, pages, view->page_stride);

    const uint32_t *table =
        view->pages + ((row - view->base_row) / view->page_rows - view->first_page);
    uint64_t base = view->offset + box->first_plane * view->plane_stride;
    run.count = (uint32_t)box->planes;
    run.stride = view->plane_stride;
    run.host_stride = box->plane_pitch;
    kvs_strip *added = reserve(list, pages);
    for (uint64_t i = 0; added && i < pages; i++) {
        added[i] = run;
        added[i].offset = base + table[i] * view->page_stride;
        added[i].host += i * bytes;
        added[i].packed += (uint32_t)(i * bytes);
    }
    return added != NULL;
}

bool kvs_strips_add_box(kvs_strips *list, const kvs_box *box)
{
    const kvs_view *view = box->view;
    if (is_linear(view))
        return add_rows(list, box, 0, box->rows);
    bool added = true;
    for (uint64_t done = 0, rows = 0; added && done < box->rows; done += rows) {
        uint64_t within = (box->first_row + done - view->base_row) % view->page_rows;
        uint64_t pages = (box->rows - done) / view->page_rows;
        if (within == 0 && pages > 0 && rows_adjoin(view)) {
            rows = pages * view->page_rows;
            added = add_pages(list, box, done, pages);
        } else {
            rows = kvs_min(box->rows - done, view->page_rows - within);
            added = add_rows(list, box, done, rows);
        }
    }
    return added;
}

bool kvs_strips_add_span(kvs_strips *list, const kvs_span *span, uint32_t packed)
{
    uint64_t row_bytes = span->view->shape.row_bytes, plane_bytes = span->row_count * row_bytes;
    bool added = true;
    for (uint64_t done = 0, bytes = 0; added && done < span->bytes; done += bytes) {
        uint64_t at = span->skip + done, left = span->bytes - done;
        uint64_t row = at % plane_bytes / row_bytes, within = at % row_bytes;
        kvs_box box = {.view = span->view,
                       .first_plane = at / plane_bytes,
                       .planes = 1,
                       .first_row = span->first_row + row,
                       .rows = kvs_min(span->row_count - row, left / row_bytes),
                       .host = span->host + done,
                       .plane_pitch = plane_bytes,
                       .packed = packed + (uint32_t)done,
                       .pinning = span->pinning};
        if (within || left < row_bytes) {
            bytes = kvs_min(left, row_bytes - within);
            uint64_t offset = kvs_view_offset(span->view, box.first_plane, box.first_row);
            kvs_strip part = run_at(&box, offset + within, 0, bytes);
            added = kvs_strips_add(list, &part);
            continue;
        }
        if (box.rows == span->row_count)
            box.planes = left / plane_bytes;
        bytes = box.planes * box.rows * row_bytes;
        added = kvs_strips_add_box(list, &box);
    }
    return added;
}

uint64_t kvs_span_run_bytes(const kvs_span *span)
{
    const kvs_view *view = span->view;
    uint64_t rows = is_linear(view) ? span->row_count : kvs_min(view->page_rows, span->row_count);
    return (view->row_stride == view->shape.row_bytes ? rows : 1) * view->shape.row_bytes;
}

uint64_t kvs_view_batch_bytes(const kvs_view *view)
{
    uint64_t bytes = 0;
    if (is_linear(view) || (!view->pages && rows_adjoin(view)) ||
        !kvs_multiply(view->page_rows, view->shape.row_bytes, &bytes) ||
        !kvs_multiply(bytes, KVS_BATCH_STRIPS, &bytes))
        return UINT64_MAX;
    return bytes;
}
