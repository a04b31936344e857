/* Host memory that need not be in one piece. */
#ifndef KVS_COPY_EXTENT_H
#define KVS_COPY_EXTENT_H

#include <stddef.h>
#include <stdint.h>

/* The arena's unit. It suits direct I/O. */
#define KVS_GRANULE_BYTES ((uint64_t)4096)

typedef struct kvs_extent {
    unsigned char *memory;
    uint64_t bytes;
} kvs_extent;

/* For a buffer that was allocated a granule too long. */
static inline unsigned char *kvs_next_granule(unsigned char *memory)
{
    return memory + -(uintptr_t)memory % KVS_GRANULE_BYTES;
}

/* The next part of a range that is not empty. It moves all three past that part. */
kvs_extent kvs_extents_take(const kvs_extent **extent, uint64_t *offset, uint64_t *bytes);

/* Fills `cut` with the extents of bytes [offset, offset + bytes) of a list, and returns their
 * count: at most 2 + bytes / KVS_GRANULE_BYTES for the arena's. */
size_t kvs_extents_cut(const kvs_extent *extents, uint64_t offset, uint64_t bytes, kvs_extent *cut);

/* Copies those bytes out. */
void kvs_extents_gather(const kvs_extent *extents, uint64_t offset, uint64_t bytes,
                        unsigned char *into);

/* And in. */
void kvs_extents_scatter(const kvs_extent *extents, uint64_t offset, uint64_t bytes,
                         const unsigned char *from);

#endif
