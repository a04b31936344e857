/* Lists the huge pages of a destination, for the crew to touch. */
#include "copy/touch.h"

#include "copy/arena.h"
#include "os/memory.h"

#define HUGE_PAGE_BYTES (2 * KVS_MIB)

/* Without memory some pages are left out, which costs only time. */
static void add_pages(kvs_touch *touch, unsigned char *memory, uint64_t bytes)
{
    uint64_t lead = -(uintptr_t)memory % HUGE_PAGE_BYTES;
    if (lead >= bytes)
        return;
    kvs_strip pages = {.buffer = memory,
                       .host = memory + lead,
                       .host_stride = HUGE_PAGE_BYTES,
                       .bytes = 1,
                       .count = (uint32_t)kvs_divide_up(bytes - lead, HUGE_PAGE_BYTES)};
    if (kvs_strips_add(&touch->pages, &pages))
        touch->job.bytes += pages.count;
}

/* Tiles have no places yet, so this takes the first two thirds, which any code is likely to fill.
 * Waking the crew for memory that is there already would take 0.4 ms. */
static void add_tiles(kvs_touch *touch, const kvs_tiles *tiles)
{
    uint64_t left = 0;
    for (size_t i = 0; i < tiles->extent_count; i++)
        left += tiles->extents[i].bytes / 3 * 2;
    for (const kvs_extent *extent = tiles->extents; left; left -= kvs_min(left, extent++->bytes)) {
        if (!kvs_arena_is_touched(tiles->arena, extent->memory))
            add_pages(touch, extent->memory, kvs_min(left, extent->bytes));
    }
}

void kvs_touch_start(kvs_crew *crew, const kvs_plan *plan, kvs_touch *touch)
{
    for (size_t i = 0; i < plan->count; i++) {
        const kvs_span *span = plan->steps[i].span;
        if (!span->pinning && !span->tiles)
            add_pages(touch, span->host, span->bytes);
        else if (!span->pinning && span->tiled_offset == 0)
            add_tiles(touch, span->tiles);
    }
    touch->job.work = KVS_TOUCH;
    touch->job.list = &touch->pages;
    if (touch->pages.count)
        kvs_crew_start(crew, &touch->job);
}

void kvs_touch_finish(kvs_crew *crew, kvs_touch *touch)
{
    if (touch->pages.count)
        kvs_crew_finish(crew, &touch->job);
    kvs_free(touch->pages.strips);
}
