/* Seeded XXH3-64 checksums. */
#include "tier/checksum.h"

#include "os/memory.h"

#include <string.h>

#define XXH_STATIC_LINKING_ONLY
#ifdef KVS_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

uint64_t kvs_checksum(uint64_t seed, const void *bytes, size_t length)
{
    return XXH3_64bits_withSeed(bytes, length, seed);
}

uint64_t kvs_checksum_extents(uint64_t seed, const kvs_extent *extents, uint64_t skip,
                              uint64_t length)
{
    if (length <= extents->bytes && skip <= extents->bytes - length)
        return kvs_checksum(seed, extents->memory + skip, length);
    XXH3_state_t state;
    memset(&state, 0, sizeof state);
    XXH3_64bits_reset_withSeed(&state, seed);
    for (; length; extents++) {
        uint64_t skipped = kvs_min(skip, extents->bytes);
        uint64_t taken = kvs_min(length, extents->bytes - skipped);
        XXH3_64bits_update(&state, extents->memory + skipped, taken);
        skip -= skipped;
        length -= taken;
    }
    return XXH3_64bits_digest(&state);
}

bool kvs_all_zero(const unsigned char *bytes, size_t length)
{
    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}
