/* Runs of bits in an array of words. */
#ifndef KVS_OS_BITS_H
#define KVS_OS_BITS_H

#include "os/memory.h"

/* The first bit in [from, end) that equals `value`, or `end`. */
static inline uint64_t kvs_bits_find(const uint64_t *words, uint64_t from, uint64_t end, bool value)
{
    while (from < end) {
        uint64_t word = (value ? words[from / 64] : ~words[from / 64]) >> from % 64;
        if (word)
            return kvs_min(from + (uint64_t)__builtin_ctzll(word), end);
        from += 64 - from % 64;
    }
    return end;
}

/* Sets the bits [from, end) to `value`, and returns how many changed. */
static inline uint64_t kvs_bits_set(uint64_t *words, uint64_t from, uint64_t end, bool value)
{
    uint64_t changed = 0;
    while (from < end) {
        uint64_t count = kvs_min(end - from, 64 - from % 64);
        uint64_t mask = (count == 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1) << from % 64;
        uint64_t flips = (value ? ~words[from / 64] : words[from / 64]) & mask;
        words[from / 64] ^= flips;
        changed += (uint64_t)__builtin_popcountll(flips);
        from += count;
    }
    return changed;
}

#endif
