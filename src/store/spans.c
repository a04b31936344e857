/* Finds the selected rows in payloads, and the payloads in memory. */
#include "store/spans.h"

#include "os/memory.h"

typedef struct row_range {
    uint64_t first, end;
} row_range;

/* What one region has in a payload. */
typedef struct share {
    row_range held, used;
    uint64_t row_bytes;
} share;

/* `view` may be NULL. */
static share share_of(const kvstow_region *region, size_t index, const kvs_slice *slice,
                      const kvs_view *view)
{
    const kvs_object *object = &slice->object;
    bool running = region->kind == KVSTOW_REGION_RUNNING;
    if (running && object->kind == KVS_CHECKPOINT) {
        /* A running region has no rows of its own, so it is cut as its view is. */
        if (!view || !view->shape.row_count)
            return (share){{0, 1}, {0, 0}, slice->region_bytes[index]};
        row_range all = {0, view->shape.row_count};
        return (share){all, all, view->shape.row_bytes};
    }
    if (running)
        return (share){{0, 0}, {0, 0}, 0};
    row_range held = {kvs_finished_rows(region, object->start),
                      object->kind == KVS_CHECKPOINT ? kvs_all_rows(region, object->end)
                                                     : kvs_finished_rows(region, object->end)};
    row_range used = held;
    if (slice->from != object->start || slice->to != object->end)
        used = (row_range){kvs_finished_rows(region, slice->from),
                           kvs_finished_rows(region, slice->to)};
    return (share){held, used, region->row_bytes};
}

/* `whole` stands for all of the region's share, but has no rows yet. */
static bool add_region(kvs_stretches *list, const kvs_stretch *whole, const share *stored,
                       uint64_t *moved_bytes)
{
    const kvs_shape *shape = &whole->span.view->shape;
    uint64_t first = kvs_max(stored->used.first, shape->first_row);
    uint64_t end = kvs_min(stored->used.end, shape->first_row + shape->row_count);
    if (first >= end)
        return true;
    /* All the rows of a payload make one stretch; fewer make one in each plane. */
    uint64_t rows = end - first, held_rows = stored->held.end - stored->held.first;
    uint32_t count = rows == held_rows ? 1 : shape->planes;
    uint64_t bytes = rows * stored->row_bytes * (rows == held_rows ? shape->planes : 1);
    if (list->count + count > list->capacity &&
        !kvs_grow(&list->items, &list->capacity, list->count + count, sizeof *list->items))
        return false;
    for (uint32_t plane = 0; plane < count; plane++) {
        uint64_t within = (plane * held_rows + first - stored->held.first) * stored->row_bytes;
        kvs_stretch *stretch = &list->items[list->count++];
        *stretch = *whole;
        stretch->offset += within;
        stretch->span.tiled_offset += within;
        stretch->span.first_row = first;
        stretch->span.row_count = rows;
        stretch->span.skip = plane * bytes;
        stretch->span.bytes = bytes;
    }
    *moved_bytes += count * bytes;
    return true;
}

static bool is_selected(const kvs_selection *selection, const kvs_slice *slice)
{
    return slice->object.kind == KVS_CHECKPOINT ||
           (slice->to > selection->first_token &&
            (selection->reaches_end || slice->from < selection->end_token));
}

bool kvs_stretches_find(kvs_stretches *stretches, const kvs_selection *selection,
                        const kvs_slice *slice, kvstow_result *result)
{
    const kvstow_layout_spec *spec = &selection->layout->spec;
    bool checkpoint = slice->object.kind == KVS_CHECKPOINT;
    stretches->count = 0;
    if (!is_selected(selection, slice))
        return true;
    kvs_stretch whole = {0};
    for (size_t i = 0; i < spec->region_count; i++) {
        share stored = share_of(&spec->regions[i], i, slice, selection->regions[i]);
        whole.region_bytes =
            (stored.held.end - stored.held.first) * spec->regions[i].planes * stored.row_bytes;
        whole.span.view = selection->regions[i];
        whole.span.element_type = spec->element_types ? spec->element_types[i] : 0;
        whole.span.region_end = whole.span.tiled_offset + whole.region_bytes;
        if (whole.span.view &&
            !add_region(stretches, &whole, &stored,
                        checkpoint ? &result->checkpoint_bytes : &result->row_bytes))
            return false;
        whole.offset += whole.region_bytes;
        whole.span.tiled_offset = kvs_round_up(whole.span.region_end, KVS_TILE_BYTES);
    }
    return true;
}

/* Appends a span for what the stretch has of the payload's bytes [start, end), which is something.
 */
static kvs_span *add_clipped(kvs_spans *spans, const kvs_stretch *stretch, uint64_t start,
                             uint64_t end)
{
    uint64_t from = kvs_max(stretch->offset, start);
    kvs_span *span = &spans->items[spans->count++];
    *span = stretch->span;
    span->skip += from - stretch->offset;
    span->tiled_offset += from - stretch->offset;
    span->bytes = kvs_min(stretch->offset + stretch->span.bytes, end) - from;
    return span;
}

bool kvs_spans_expect(kvs_spans *spans, const kvs_selection *selection, const kvs_slices *slices)
{
    size_t count = 0;
    for (size_t i = 0; i < slices->count; i++)
        count += slices->items[i].ram_object && is_selected(selection, &slices->items[i]);
    /* The end of an extent may cut a span in two. */
    return kvs_grow(&spans->items, &spans->capacity,
                    spans->count + count * (selection->views.count + 2), sizeof *spans->items);
}

bool kvs_spans_add(kvs_spans *spans, const kvs_stretches *stretches, const kvs_window *window)
{
    if (!kvs_grow(&spans->items, &spans->capacity,
                  spans->count + stretches->count + window->extent_count, sizeof *spans->items))
        return false;
    uint64_t start = window->offset;
    for (size_t i = 0, next = 0; i < window->extent_count; start += window->extents[i++].bytes) {
        const kvs_extent *extent = &window->extents[i];
        uint64_t end = start + extent->bytes;
        uint32_t pinning = kvs_arena_pinning(window->arena, extent->memory);
        for (; next < stretches->count && stretches->items[next].offset < end; next++) {
            const kvs_stretch *stretch = &stretches->items[next];
            uint64_t stretch_end = stretch->offset + stretch->span.bytes;
            if (stretch_end <= start)
                continue;
            kvs_span *span = add_clipped(spans, stretch, start, end);
            span->host = extent->memory + (kvs_max(stretch->offset, start) - start);
            span->pinning = pinning;
            if (stretch_end > end)
                break;
        }
    }
    return true;
}

bool kvs_spans_add_tiles(kvs_spans *spans, const kvs_stretches *stretches, kvs_tiles *tiles,
                         uint64_t offset, uint64_t bytes)
{
    if (!kvs_grow(&spans->items, &spans->capacity, spans->count + stretches->count,
                  sizeof *spans->items))
        return false;
    bool pinned = true;
    for (size_t i = 0; pinned && i < tiles->extent_count; i++)
        pinned = kvs_arena_pinning(tiles->arena, tiles->extents[i].memory) != 0;
    for (size_t i = 0; i < stretches->count && stretches->items[i].offset < offset + bytes; i++) {
        const kvs_stretch *stretch = &stretches->items[i];
        if (stretch->offset + stretch->span.bytes <= offset)
            continue;
        kvs_span *span = add_clipped(spans, stretch, offset, offset + bytes);
        span->tiles = tiles;
        span->host = tiles->extents->memory;
        span->pinning = pinned;
    }
    return true;
}

bool kvs_spans_add_ram_objects(kvs_spans *spans, const kvs_selection *selection,
                               const kvs_slices *slices, const kvs_arena *arena, size_t *ends,
                               kvstow_result *result)
{
    kvs_stretches stretches = {0};
    bool added = kvs_spans_expect(spans, selection, slices);
    for (size_t i = 0; added && i < slices->count && slices->items[i].ram_object; i++) {
        const kvs_ram_object *ram_object = slices->items[i].ram_object;
        kvs_window window = {0, ram_object->blob.extents, ram_object->blob.extent_count, arena};
        added = kvs_stretches_find(&stretches, selection, &slices->items[i], result) &&
                (ram_object->tiles ? kvs_spans_add_tiles(spans, &stretches, ram_object->tiles, 0,
                                                         ram_object->object.payload_bytes)
                                   : kvs_spans_add(spans, &stretches, &window));
        if (ends)
            ends[i] = spans->count;
    }
    kvs_free(stretches.items);
    return added;
}
