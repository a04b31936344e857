/* A payload in host memory that is held as tiles, each either coded or raw.
 *
 * Tiles are numbered through the payload: region after region, with each region's bytes cut into
 * KVS_TILE_BYTES from their start. They may lie in memory in any order, since a park's parts and
 * devices add theirs as they arrive. */
#ifndef KVS_COPY_TILES_H
#define KVS_COPY_TILES_H

#include "codec/tile.h"
#include "copy/extent.h"
#include "os/memory.h"

#include <stdatomic.h>

typedef struct kvs_tile_place {
    uint64_t offset : 48;
    uint64_t stored_bytes : 16; /* 0 until the tile has a place. */
} kvs_tile_place;

typedef struct kvs_tiles {
    kvs_tile_place *places; /* By tile number. */
    /* The memory that holds offsets from `first_offset` on, and the arena that it is from. */
    const kvs_extent *extents;
    size_t extent_count;
    uint64_t first_offset;
    const struct kvs_arena *arena;
    _Atomic uint64_t used_bytes; /* While it is filled: the offset of the next tile to come. */
    size_t count;
} kvs_tiles;

static inline uint64_t kvs_tile_count(uint64_t region_bytes)
{
    return kvs_divide_up(region_bytes, KVS_TILE_BYTES);
}

/* The raw length of a region's tile, counted from that region's first. */
static inline uint32_t kvs_tile_raw_bytes(uint64_t region_bytes, uint64_t tile)
{
    return (uint32_t)kvs_min(region_bytes - tile * KVS_TILE_BYTES, KVS_TILE_BYTES);
}

/* Whether all of them lie back to back in their order, as they do in a stored object. */
static inline bool kvs_tiles_are_in_order(const kvs_tiles *tiles)
{
    size_t i = 0;
    for (uint64_t end = tiles->first_offset; i < tiles->count && tiles->places[i].offset == end;)
        end += tiles->places[i++].stored_bytes;
    return i == tiles->count;
}

#endif
