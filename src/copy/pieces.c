/* Cuts strips into the kernel's pieces. */
#include "copy/pieces.h"

#include "copy/tuning.h"

static bool fits(const kvs_strip *strip)
{
    return (uint64_t)strip->bytes * strip->count <= KVS_PIECE_BYTES;
}

static uint32_t runs_per_piece(const kvs_strip *strip)
{
    return (uint32_t)kvs_max(KVS_PIECE_BYTES / strip->bytes, 1);
}

uint32_t kvs_pieces_count(const kvs_strips *list)
{
    uint64_t count = 0;
    for (const kvs_strip *strip = list->strips; strip < list->strips + list->count; strip++) {
        count += fits(strip) ? 1
                             : kvs_divide_up(strip->count, runs_per_piece(strip)) *
                                   kvs_divide_up(strip->bytes, KVS_PIECE_BYTES);
    }
    return (uint32_t)count;
}

void kvs_pieces_write(const kvs_strips *list, kvstow_piece *table)
{
    for (const kvs_strip *strip = list->strips; strip < list->strips + list->count; strip++) {
        uint32_t runs = fits(strip) ? strip->count : runs_per_piece(strip);
        for (uint32_t run = 0; run < strip->count; run += runs) {
            for (uint32_t skip = 0; skip < strip->bytes; skip += KVS_PIECE_BYTES) {
                *table++ = (kvstow_piece){
                    .address =
                        (uintptr_t)strip->buffer + strip->offset + run * strip->stride + skip,
                    .stride = strip->stride,
                    .packed_offset = strip->packed + (uint32_t)(run * strip->host_stride) + skip,
                    .packed_stride = (uint32_t)strip->host_stride,
                    .bytes = (uint32_t)kvs_min(strip->bytes - skip, KVS_PIECE_BYTES),
                    .count = (uint32_t)kvs_min(strip->count - run, runs)};
            }
        }
    }
}
