/* Lays out a batch's pieces, tiles, scratch and results, in that order. */
#include "copy/tile_tables.h"

#include <string.h>

static uint64_t tiles_at(const kvs_batch *batch)
{
    return batch->buffer_side.count * sizeof(kvstow_piece);
}

static uint64_t scratch_at(const kvs_batch *batch)
{
    return tiles_at(batch) + batch->tile_count * sizeof(kvstow_tile);
}

uint64_t kvs_tile_tables_device_bytes(const kvs_batch *batch)
{
    /* In whole vectors, for the kernel that may pick them. */
    return kvs_round_up(scratch_at(batch) + (batch->tile_count + 1) * sizeof(uint32_t),
                        sizeof(kvstow_piece));
}

uint64_t kvs_tile_tables_pinned_bytes(const kvs_batch *batch)
{
    return kvs_tile_tables_device_bytes(batch) + batch->tile_count * sizeof(uint32_t);
}

kvstow_codec_work kvs_tile_tables_write(const kvs_batch *batch, unsigned char *pinned,
                                        unsigned char *on_device, unsigned char *stored)
{
    kvstow_piece *pieces = (void *)pinned;
    for (size_t i = 0; i < batch->buffer_side.count; i++) {
        const kvs_strip *strip = &batch->buffer_side.strips[i];
        pieces[i] = (kvstow_piece){.address = (uintptr_t)strip->buffer + strip->offset,
                                   .stride = strip->stride,
                                   .packed_offset = strip->packed,
                                   .packed_stride = (uint32_t)strip->host_stride,
                                   .bytes = strip->bytes,
                                   .count = strip->count};
    }
    kvstow_tile *tiles = (void *)(pinned + tiles_at(batch));
    for (size_t i = 0; i < batch->tile_count; i++)
        tiles[i] = batch->tiles[i].work;
    memset(pinned + scratch_at(batch), 0, kvs_tile_tables_pinned_bytes(batch) - scratch_at(batch));
    return (kvstow_codec_work){.size = sizeof(kvstow_codec_work),
                               .tiles = (void *)(on_device + tiles_at(batch)),
                               .tile_count = batch->tile_count,
                               .pieces = (void *)on_device,
                               .scratch = (void *)(on_device + scratch_at(batch)),
                               .stored = stored,
                               .results = (void *)(pinned + kvs_tile_tables_device_bytes(batch))};
}
