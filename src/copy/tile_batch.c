/* Cuts the spans of tiled payloads into batches of whole tiles. */
#include "copy/tile_batch.h"

#include "codec/shape.h"
#include "copy/arena.h"
#include "copy/tuning.h"

/* Moves the cursor to an offset of the tiles' memory. Most often that lies just ahead. */
static kvs_extent_cursor seek(kvs_extent_cursor *cursor, const kvs_tiles *tiles, uint64_t offset)
{
    if (cursor->tiles != tiles || offset < cursor->start)
        *cursor = (kvs_extent_cursor){tiles, tiles->extents, tiles->first_offset};
    while (offset - cursor->start >= cursor->extent->bytes)
        cursor->start += cursor->extent++->bytes;
    return *cursor;
}

/* Says where in host memory a tile goes from, or comes to, its place in the packed form. */
static bool add_host_side(kvs_batch *batch, kvs_extent_cursor *cursor, const kvs_batch_tile *tile)
{
    uint64_t offset = tile->tiles->places[tile->number].offset;
    for (uint64_t done = 0, bytes = 0; done < tile->work.stored_bytes; done += bytes) {
        seek(cursor, tile->tiles, offset + done);
        uint64_t within = offset + done - cursor->start;
        bytes = kvs_min(tile->work.stored_bytes - done, cursor->extent->bytes - within);
        unsigned char *host = cursor->extent->memory + within;
        uint32_t pinning = kvs_arena_pinning(tile->tiles->arena, host);
        batch->unpinned_bytes += pinning ? 0 : bytes;
        if (!kvs_batch_add_host_run(batch, tile->work.stored_offset + done, host, bytes, pinning))
            return false;
    }
    return true;
}

/* If the next tile to decode lies a little beyond the last in the same pinned extent, the bytes
 * between them are copied too, since that takes less time than starting another copy. */
static void bridge_gap(kvs_batch *batch, const kvs_batch_tile *tile)
{
    if (batch->staged || tile == batch->tiles || tile[-1].at.extent != tile->at.extent)
        return;
    kvs_strip *last = &batch->host_side.strips[batch->host_side.count - 1];
    uint64_t within = tile->tiles->places[tile->number].offset - tile->at.start;
    uint64_t gap =
        (uintptr_t)(tile->at.extent->memory + within) - (uintptr_t)(last->host + last->bytes);
    if (gap > KVS_COPY_START_BYTES || (last->bytes + last->offset + gap) % KVS_TILE_ALIGNMENT)
        return;
    last->bytes += (uint32_t)gap;
    batch->packed_bytes = last->offset + last->bytes;
}

static bool add_tile(kvs_plan *plan, kvs_batch *batch, const kvs_span *span, uint64_t number)
{
    if (!kvs_grow(&batch->tiles, &batch->tile_capacity, batch->tile_count + 1,
                  sizeof *batch->tiles))
        return false;
    kvs_batch_tile *tile = &batch->tiles[batch->tile_count++];
    *tile = (kvs_batch_tile){.work = {.first_piece = (uint32_t)batch->buffer_side.count,
                                      .raw_bytes = kvs_tile_raw_bytes(span->region_end, number),
                                      .element_type = span->element_type},
                             .tiles = span->tiles,
                             .number = number};
    bool travels_stored = plan->tile_route == KVS_TILES_DECODED_BY_KERNEL;
    if (plan->tile_route != KVS_TILES_ENCODED_BY_KERNEL) {
        kvs_tile_place place = span->tiles->places[number];
        tile->work.stored_bytes = place.stored_bytes;
        tile->at = seek(&plan->cursor, span->tiles, place.offset);
    }
    if (travels_stored)
        bridge_gap(batch, tile);
    tile->work.stored_offset = (uint32_t)batch->packed_bytes;
    batch->packed_bytes +=
        kvs_tile_align(travels_stored ? tile->work.stored_bytes : tile->work.raw_bytes);
    return !travels_stored || add_host_side(batch, &plan->cursor, tile);
}

/* Adds `bytes` of a span, from `done` on, to the batch's last tile. */
static bool add_rows(const kvs_plan *plan, kvs_batch *batch, const kvs_span *span, uint64_t done,
                     uint64_t bytes)
{
    kvstow_tile *tile = &batch->tiles[batch->tile_count - 1].work;
    uint32_t within = (uint32_t)((span->tiled_offset + done) % KVS_TILE_BYTES);
    kvs_span part = *span;
    part.skip += done;
    part.bytes = bytes;
    if (!kvs_strips_add_span(&batch->buffer_side, &part,
                             within + (plan->tile_route == KVS_TILES_DECODED_INTO_STAGING
                                           ? tile->stored_offset
                                           : 0)))
        return false;
    tile->piece_count = (uint32_t)batch->buffer_side.count - tile->first_piece;
    batch->bytes += bytes;
    return true;
}

static bool is_staged(const kvs_plan *plan, const kvs_span *span)
{
    return plan->tile_route == KVS_TILES_DECODED_INTO_STAGING ||
           (plan->stage_unpinned && !span->pinning);
}

/* The batch leaves room for the kernel's tables beside it. */
static bool has_room(const kvs_plan *plan, const kvs_batch *batch, const kvs_span *span)
{
    uint64_t most = batch->staged ? plan->staged_batch_bytes : plan->batch_bytes;
    if (plan->tile_route == KVS_TILES_ENCODED_BY_KERNEL)
        most = kvs_min(most, plan->paced_bytes);
    return batch->staged == is_staged(plan, span) && batch->tile_count < KVS_BATCH_TILES &&
           batch->buffer_side.count < KVS_BATCH_STRIPS &&
           batch->packed_bytes + KVS_TILE_BYTES <= most - most / 32;
}

bool kvs_plan_next_tiles(kvs_plan *plan, kvs_batch *batch)
{
    batch->staged = is_staged(plan, plan->steps[plan->next].span);
    while (plan->next < plan->count && plan->steps[plan->next].span->tiles) {
        const kvs_span *span = plan->steps[plan->next].span;
        uint64_t done = plan->next_done_bytes, at = span->tiled_offset + done;
        const kvs_batch_tile *last =
            batch->tile_count ? &batch->tiles[batch->tile_count - 1] : NULL;
        if (!last || last->tiles != span->tiles || last->number != at / KVS_TILE_BYTES) {
            if (last && !has_room(plan, batch, span))
                break;
            if (!add_tile(plan, batch, span, at / KVS_TILE_BYTES))
                return false;
        }
        uint64_t bytes = kvs_min(span->bytes - done, KVS_TILE_BYTES - at % KVS_TILE_BYTES);
        if (!add_rows(plan, batch, span, done, bytes))
            return false;
        kvs_plan_advance(plan, bytes);
    }
    return true;
}

bool kvs_batch_place_tiles(kvs_batch *batch, const uint32_t *stored_bytes)
{
    kvs_extent_cursor cursor = {0};
    batch->packed_bytes = 0;
    for (size_t first = 0, end = 0; first < batch->tile_count; first = end) {
        kvs_tiles *tiles = batch->tiles[first].tiles;
        uint64_t bytes = 0;
        for (; end < batch->tile_count && batch->tiles[end].tiles == tiles; end++)
            bytes += stored_bytes[end];
        uint64_t offset = atomic_fetch_add(&tiles->used_bytes, bytes);
        for (size_t i = first; i < end; offset += stored_bytes[i++]) {
            kvs_batch_tile *tile = &batch->tiles[i];
            tiles->places[tile->number] = (kvs_tile_place){offset, stored_bytes[i]};
            tile->work.stored_offset = (uint32_t)batch->packed_bytes;
            tile->work.stored_bytes = stored_bytes[i];
            batch->packed_bytes += kvs_tile_align(stored_bytes[i]);
            if (!add_host_side(batch, &cursor, tile))
                return false;
        }
    }
    return true;
}
