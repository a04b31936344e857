/* Where the parts of a coded tile lie, for the CPU's code and the kernel alike.
 *
 *     header | byte planes | bit planes | two rank planes | tail | rare exponents | unary ranks
 *
 * Only exponents are coded, since the other bits are as good as random. Each is replaced by its
 * rank in the tile: the commonest has rank 0. Ranks 0 to 2 take two bits, one in each rank plane.
 * A rarer one sets both bits, and the rest of its rank follows in unary. */
#ifndef KVS_CODEC_SHAPE_H
#define KVS_CODEC_SHAPE_H

#include <kvstow/kvstow.h>

#include <stdbool.h>

#if defined(__CUDACC__) || defined(__HIP__)
#define KVS_CODEC_INLINE static constexpr __host__ __device__
#elif defined(__cplusplus)
#define KVS_CODEC_INLINE static constexpr
#else
#define KVS_CODEC_INLINE static inline
#endif

/* A region's bytes in a payload are cut into tiles of this size, and one shorter one at the end. */
#define KVS_TILE_BYTES 32768u

/* Elements are coded in groups of so many, which keeps every plane a multiple of 16 bytes. What is
 * left over is the tail. */
#define KVS_GROUP_ELEMENTS 128u
#define KVS_TILE_ALIGNMENT 16u

#define KVS_COMMON_RANKS 3u

/* The kernels give each tile a block of so many threads. */
#define KVS_CODEC_BLOCK_THREADS 256u

/* The header's fields. Its other bytes are zero. */
enum {
    KVS_TILE_TYPE_AT = 0,
    KVS_TILE_COMMON_AT = 1,
    KVS_TILE_RARE_COUNT_AT = 4,
    KVS_TILE_HEADER_BYTES = 16
};

typedef struct kvs_tile_shape {
    uint32_t element_bytes; /* 0 for a type that is not coded. */
    /* The exponent's bits in an element's top byte. If they are all eight, the exponent straddles
     * the two highest bytes, and the sign trades places with its lowest bit. */
    uint32_t exponent_mask;
    uint32_t elements, plane_bytes; /* Without the tail; the bytes of one bit or rank plane. */
    uint32_t bit_planes_at, rank_planes_at, tail_at, tail_bytes, rare_at;
} kvs_tile_shape;

KVS_CODEC_INLINE kvs_tile_shape kvs_shape_of_tile(uint32_t type, uint32_t raw_bytes)
{
    kvs_tile_shape shape = {0, 0, 0, 0, 0, 0, 0, 0, 0};
    if (type < KVSTOW_ELEMENT_BFLOAT16 || type > KVSTOW_ELEMENT_FLOAT8_E5M2)
        return shape;
    bool wide = type == KVSTOW_ELEMENT_BFLOAT16 || type == KVSTOW_ELEMENT_FLOAT32;
    uint32_t bit_planes = wide ? 0 : type == KVSTOW_ELEMENT_FLOAT8_E4M3 ? 4 : 3;
    shape.exponent_mask = wide ? 0xff : type == KVSTOW_ELEMENT_FLOAT8_E4M3 ? 0x78 : 0x7c;
    shape.element_bytes = type == KVSTOW_ELEMENT_FLOAT32       ? 4
                          : type >= KVSTOW_ELEMENT_FLOAT8_E4M3 ? 1
                                                               : 2;
    shape.tail_bytes = raw_bytes % (KVS_GROUP_ELEMENTS * shape.element_bytes);
    shape.elements = (raw_bytes - shape.tail_bytes) / shape.element_bytes;
    shape.plane_bytes = shape.elements / 8;
    shape.bit_planes_at = KVS_TILE_HEADER_BYTES + (shape.element_bytes - 1) * shape.elements;
    shape.rank_planes_at = shape.bit_planes_at + bit_planes * shape.plane_bytes;
    shape.tail_at = shape.rank_planes_at + 2 * shape.plane_bytes;
    shape.rare_at = shape.tail_at + shape.tail_bytes;
    return shape;
}

KVS_CODEC_INLINE uint32_t kvs_tile_align(uint32_t bytes)
{
    return (bytes + KVS_TILE_ALIGNMENT - 1) / KVS_TILE_ALIGNMENT * KVS_TILE_ALIGNMENT;
}

KVS_CODEC_INLINE uint32_t kvs_coded_bytes(const kvs_tile_shape *shape, uint32_t rare_count,
                                          uint32_t unary_bits)
{
    return kvs_tile_align(shape->rare_at + rare_count + (unary_bits + 7) / 8);
}

/* Ranks come from a sample of about a thousand elements. The step is odd, so that the sample passes
 * through all the channels of a row. */
KVS_CODEC_INLINE uint32_t kvs_sample_step(const kvs_tile_shape *shape)
{
    return shape->elements / 1024 | 1;
}

/* The greater key has the lower rank. Every encoder ranks alike, and so writes the same bytes. */
KVS_CODEC_INLINE uint32_t kvs_rank_key(uint32_t exponent, uint32_t sampled_count)
{
    return sampled_count << 8 | exponent;
}

#endif
