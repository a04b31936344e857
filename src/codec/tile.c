/* Ranks a tile's exponents, puts its parts together, and takes them apart with checks. */
#include "codec/tile.h"

#include "codec/coder.h"

#include <string.h>

#define PREFETCH_BYTES 4096

const kvs_coder *kvs_coder_at(size_t index)
{
    const kvs_coder *usable[4] = {0};
    size_t count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi"))
        usable[count++] = &kvs_avx512_coder;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        usable[count++] = &kvs_avx2_coder;
#elif defined(__aarch64__)
    usable[count++] = &kvs_neon_coder;
#endif
    usable[count++] = &kvs_scalar_coder;
    return index < count ? usable[index] : NULL;
}

/* ---- Encoding ------------------------------------------------------------------------------ */

/* Fills in the rank key of each exponent that the type can have. */
static void sample(const kvs_tile_shape *shape, const unsigned char *raw, uint32_t *keys)
{
    for (uint32_t exponent = 0; exponent < KVS_EXPONENTS; exponent++)
        keys[exponent] = exponent & ~shape->exponent_mask ? 0 : kvs_rank_key(exponent, 0);
    const uint32_t step = kvs_sample_step(shape);
#pragma GCC unroll 4
    for (uint32_t i = 0; i < shape->elements; i += step) {
        const unsigned char *top = raw + (size_t)(i + 1) * shape->element_bytes - 1;
        /* This is the first pass over the tile, so it waits for memory. */
        __builtin_prefetch((const void *)((uintptr_t)top + PREFETCH_BYTES));
        keys[shape->exponent_mask == 0xff ? kvs_wide_exponent(top[0], top[-1])
                                          : top[0] & shape->exponent_mask] += kvs_rank_key(0, 1);
    }
}

static void choose_common(const uint32_t *keys, unsigned char *common)
{
    uint32_t last = UINT32_MAX;
    for (uint32_t rank = 0; rank < KVS_COMMON_RANKS; rank++) {
        uint32_t best = 0;
        for (uint32_t exponent = 0; exponent < KVS_EXPONENTS; exponent++) {
            uint32_t key = keys[exponent] < last ? keys[exponent] : 0;
            best = key > best ? key : best;
        }
        common[rank] = (unsigned char)best;
        last = best;
    }
}

/* Sorts the rare exponents that occur into `table`, and returns their count. */
static uint32_t list_rare(const kvs_exponents *exponents, const uint32_t *keys,
                          unsigned char *table)
{
    bool occurs[KVS_EXPONENTS] = {0};
#pragma GCC unroll 8
    for (uint32_t i = 0; i < exponents->rare_elements; i++)
        occurs[exponents->rare[i]] = true;
    uint32_t count = 0;
    for (uint32_t exponent = KVS_EXPONENTS; exponent-- > 0;) {
        if (!occurs[exponent])
            continue;
        uint32_t place = count++;
        for (; place > 0 && keys[table[place - 1]] < keys[exponent]; place--)
            table[place] = table[place - 1];
        table[place] = (unsigned char)exponent;
    }
    return count;
}

/* Returns the coded length, or `raw_bytes` if that would be no less. */
static size_t encode(const kvs_coder *coder, const kvs_tile_shape *shape, kvstow_element_type type,
                     const unsigned char *raw, size_t raw_bytes, unsigned char *stored)
{
    uint32_t keys[KVS_EXPONENTS];
    kvs_exponents exponents;
    sample(shape, raw, keys);
    choose_common(keys, exponents.common);
    coder->split(shape, raw, stored, &exponents);

    unsigned char table[KVS_EXPONENTS], places[KVS_EXPONENTS] = {0};
    uint32_t rare_count = list_rare(&exponents, keys, table);
    size_t unary_at = shape->rare_at + rare_count;
    if (unary_at >= raw_bytes)
        return raw_bytes;
    for (uint32_t place = 0; place < rare_count; place++)
        places[table[place]] = (unsigned char)place;
    size_t unary_bytes =
        coder->write_unary(&exponents, places, stored + unary_at, raw_bytes - unary_at);
    size_t bytes = unary_bytes == SIZE_MAX
                       ? raw_bytes
                       : kvs_coded_bytes(shape, rare_count, (uint32_t)unary_bytes * 8);
    if (bytes >= raw_bytes)
        return raw_bytes;

    memset(stored, 0, KVS_TILE_HEADER_BYTES);
    stored[KVS_TILE_TYPE_AT] = (unsigned char)type;
    memcpy(stored + KVS_TILE_COMMON_AT, exponents.common, KVS_COMMON_RANKS);
    stored[KVS_TILE_RARE_COUNT_AT] = (unsigned char)rare_count;
    memcpy(stored + shape->tail_at, raw + raw_bytes - shape->tail_bytes, shape->tail_bytes);
    memcpy(stored + shape->rare_at, table, rare_count);
    memset(stored + unary_at + unary_bytes, 0, bytes - unary_at - unary_bytes);
    return bytes;
}

size_t kvs_encode_with(const kvs_coder *coder, kvstow_element_type type, const unsigned char *raw,
                       size_t raw_bytes, unsigned char *stored)
{
    kvs_tile_shape shape = kvs_shape_of_tile(type, (uint32_t)raw_bytes);
    size_t bytes = shape.elements ? encode(coder, &shape, type, raw, raw_bytes, stored) : raw_bytes;
    if (bytes == raw_bytes)
        memcpy(stored, raw, raw_bytes);
    return bytes;
}

size_t kvs_tile_encode(kvstow_element_type type, const unsigned char *raw, size_t raw_bytes,
                       unsigned char *stored)
{
    return kvs_encode_with(kvs_coder_at(0), type, raw, raw_bytes, stored);
}

/* ---- Decoding ------------------------------------------------------------------------------ */

kvstow_element_type kvs_tile_type(const unsigned char *stored, size_t stored_bytes,
                                  size_t raw_bytes)
{
    if (stored_bytes >= raw_bytes || stored_bytes < KVS_TILE_HEADER_BYTES ||
        stored_bytes % KVS_TILE_ALIGNMENT || raw_bytes > KVS_TILE_BYTES ||
        !kvs_shape_of_tile(stored[KVS_TILE_TYPE_AT], (uint32_t)raw_bytes).elements)
        return KVSTOW_ELEMENT_UNKNOWN;
    return stored[KVS_TILE_TYPE_AT];
}

bool kvs_decode_with(const kvs_coder *coder, const unsigned char *stored, size_t stored_bytes,
                     unsigned char *raw, size_t raw_bytes)
{
    if (stored_bytes == raw_bytes) {
        memcpy(raw, stored, raw_bytes);
        return true;
    }
    kvstow_element_type type = kvs_tile_type(stored, stored_bytes, raw_bytes);
    if (!type)
        return false;
    kvs_tile_shape shape = kvs_shape_of_tile(type, (uint32_t)raw_bytes);
    uint32_t rare_count = stored[KVS_TILE_RARE_COUNT_AT];
    size_t unary_at = shape.rare_at + rare_count;
    if (unary_at > stored_bytes)
        return false;

    kvs_exponents exponents;
    unsigned char table[KVS_EXPONENTS] = {0};
    for (uint32_t rank = 0; rank < KVS_COMMON_RANKS; rank++)
        exponents.common[rank] = stored[KVS_TILE_COMMON_AT + rank] & shape.exponent_mask;
    for (uint32_t place = 0; place < rare_count; place++)
        table[place] = stored[shape.rare_at + place] & shape.exponent_mask;
    memcpy(raw + raw_bytes - shape.tail_bytes, stored + shape.tail_at, shape.tail_bytes);
    return coder->read_unary(stored + unary_at, stored_bytes - unary_at, table, rare_count,
                             shape.elements, &exponents) &&
           coder->join(&shape, stored, &exponents, raw);
}

bool kvs_tile_decode(const unsigned char *stored, size_t stored_bytes, unsigned char *raw,
                     size_t raw_bytes)
{
    return kvs_decode_with(kvs_coder_at(0), stored, stored_bytes, raw, raw_bytes);
}
