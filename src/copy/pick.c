/* Works out which bytes of its stored tiles a batch's rows need. */
#include "copy/pick.h"

#include "codec/shape.h"
#include "copy/tuning.h"

typedef struct range {
    uint32_t start, end;
} range;

kvs_strip kvs_picked_run(unsigned char *host, uint64_t bytes, uint64_t packed_offset)
{
    return (kvs_strip){
        .buffer = host, .bytes = (uint32_t)bytes, .count = 1, .packed = (uint32_t)packed_offset};
}

/* From the first raw byte that is scattered to the last. */
static range wanted_of(const kvs_batch *batch, const kvstow_tile *tile)
{
    range wanted = {UINT32_MAX, 0};
    const kvs_strip *strip = &batch->buffer_side.strips[tile->first_piece];
    for (uint32_t i = 0; i < tile->piece_count; i++, strip++) {
        uint64_t end = strip->packed + (strip->count - 1) * strip->host_stride + strip->bytes;
        wanted = (range){(uint32_t)kvs_min(wanted.start, strip->packed),
                         (uint32_t)kvs_max(wanted.end, end)};
    }
    return wanted;
}

static uint64_t start_in_extent(const kvs_batch_tile *tile)
{
    return tile->tiles->places[tile->number].offset - tile->at.start;
}

/* Adds a range of the stored tile, which may lie in several extents. */
static bool add_range(kvs_strips *list, const kvs_batch_tile *tile, range part)
{
    const kvs_extent *extent = tile->at.extent;
    uint64_t within = start_in_extent(tile) + part.start;
    for (uint64_t left = part.end > part.start ? part.end - part.start : 0; left;) {
        uint64_t packed_offset = tile->work.stored_offset + part.end - left;
        kvs_extent next = kvs_extents_take(&extent, &within, &left);
        kvs_strip run = kvs_picked_run(next.memory, next.bytes, packed_offset);
        if (!kvs_strips_add(list, &run))
            return false;
    }
    return true;
}

/* The places of the wanted elements in a plane of `plane_bytes`, widened to whole vectors. */
static range in_plane(range wanted, uint32_t element_bytes, uint32_t at, uint32_t plane_bytes)
{
    uint32_t first = wanted.start / element_bytes / KVS_TILE_ALIGNMENT * KVS_TILE_ALIGNMENT;
    uint32_t end = kvs_tile_align((uint32_t)kvs_divide_up(wanted.end, element_bytes));
    return (range){at + (uint32_t)kvs_min(first, plane_bytes),
                   at + (uint32_t)kvs_min(end, plane_bytes)};
}

/* An element's bytes in the byte planes bear on no other element and on no check, so the decoder
 * may find anything in the place of the unwanted ones. It needs all the rest. */
static bool add_tile(kvs_strips *list, const kvs_batch_tile *tile, range wanted)
{
    const uint32_t raw_bytes = tile->work.raw_bytes, stored_bytes = tile->work.stored_bytes;
    if (stored_bytes == raw_bytes)
        return add_range(list, tile, in_plane(wanted, 1, 0, raw_bytes));
    /* The type that it was parked with need not be this layout's. */
    const unsigned char *header = tile->at.extent->memory + start_in_extent(tile);
    kvs_tile_shape shape =
        kvs_shape_of_tile(kvs_tile_type(header, stored_bytes, raw_bytes), raw_bytes);
    if (!shape.elements || shape.bit_planes_at > stored_bytes ||
        wanted.end - wanted.start == raw_bytes)
        return add_range(list, tile, (range){0, stored_bytes});
    bool added = add_range(list, tile, (range){0, KVS_TILE_HEADER_BYTES});
    for (uint32_t at = KVS_TILE_HEADER_BYTES; added && at < shape.bit_planes_at;
         at += shape.elements)
        added = add_range(list, tile, in_plane(wanted, shape.element_bytes, at, shape.elements));
    return added && add_range(list, tile, (range){shape.bit_planes_at, stored_bytes});
}

bool kvs_batch_plan_pick(kvs_batch *batch)
{
    kvs_strips *list = &batch->picked;
    for (size_t i = 0; i < batch->tile_count; i++)
        __builtin_prefetch(batch->tiles[i].at.extent->memory + start_in_extent(&batch->tiles[i]));
    bool added = kvs_strips_add(list, &(kvs_strip){0});
    for (size_t i = 0; added && i < batch->tile_count; i++)
        added = add_tile(list, &batch->tiles[i], wanted_of(batch, &batch->tiles[i].work));

    uint64_t picked_bytes = 0;
    for (size_t i = 0; i < list->count; i++)
        picked_bytes += list->strips[i].bytes;
    /* One copy has to be started either way. */
    if (2 * picked_bytes >
        batch->packed_bytes + (batch->host_side.count - 1) * KVS_COPY_START_BYTES)
        list->count = 0;
    return added;
}
