/* Cuts ranges out of lists of extents. */
#include "copy/extent.h"

#include "os/memory.h"

#include <string.h>

kvs_extent kvs_extents_take(const kvs_extent **extent, uint64_t *offset, uint64_t *bytes)
{
    for (; *offset >= (*extent)->bytes; ++*extent)
        *offset -= (*extent)->bytes;
    kvs_extent part = {(*extent)->memory + *offset, kvs_min((*extent)->bytes - *offset, *bytes)};
    *offset += part.bytes;
    *bytes -= part.bytes;
    return part;
}

size_t kvs_extents_cut(const kvs_extent *extents, uint64_t offset, uint64_t bytes, kvs_extent *cut)
{
    size_t count = 0;
    while (bytes)
        cut[count++] = kvs_extents_take(&extents, &offset, &bytes);
    return count;
}

void kvs_extents_gather(const kvs_extent *extents, uint64_t offset, uint64_t bytes,
                        unsigned char *into)
{
    while (bytes) {
        kvs_extent part = kvs_extents_take(&extents, &offset, &bytes);
        memcpy(into, part.memory, part.bytes);
        into += part.bytes;
    }
}

void kvs_extents_scatter(const kvs_extent *extents, uint64_t offset, uint64_t bytes,
                         const unsigned char *from)
{
    while (bytes) {
        kvs_extent part = kvs_extents_take(&extents, &offset, &bytes);
        memcpy(part.memory, from, part.bytes);
        from += part.bytes;
    }
}
