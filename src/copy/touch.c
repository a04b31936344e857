/* Lists the huge pages of a destination, for the crew to touch. */
#include "copy/touch.h"

#include "os/memory.h"

#define HUGE_PAGE_BYTES (2 * KVS_MIB)

/* Faulting pages in is slower than copying, and slower still beside it. */
#define LEAD_PERCENT 75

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
        touch->jobs[1].bytes += pages.count;
}

/* Tiles have no places yet, so this takes the first two thirds, which any code is likely to fill.
 */
static void add_tiles(kvs_touch *touch, const kvs_tiles *tiles)
{
    uint64_t left = 0;
    for (size_t i = 0; i < tiles->extent_count; i++)
        left += tiles->extents[i].bytes / 3 * 2;
    for (const kvs_extent *extent = tiles->extents; left; left -= kvs_min(left, extent++->bytes))
        add_pages(touch, extent->memory, kvs_min(left, extent->bytes));
}

static void start_parts(kvs_crew *crew, kvs_touch *touch)
{
    kvs_strip *strips = touch->pages.strips;
    uint64_t lead_pages = touch->jobs[1].bytes * LEAD_PERCENT / 100;
    size_t count = 0;
    while (count < touch->pages.count && touch->jobs[0].bytes <= lead_pages)
        touch->jobs[0].bytes += strips[count++].count;
    touch->jobs[1].bytes -= touch->jobs[0].bytes;
    for (size_t i = 0; i < 2 && touch->jobs[i].bytes; i++) {
        touch->parts[i] =
            (kvs_strips){strips + i * count, .count = i ? touch->pages.count - count : count};
        touch->jobs[i].work = KVS_TOUCH;
        touch->jobs[i].list = &touch->parts[i];
        kvs_crew_start(crew, &touch->jobs[i]);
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
    start_parts(crew, touch);
}

void kvs_touch_await_lead(kvs_crew *crew, kvs_touch *touch)
{
    if (touch->parts[0].count)
        kvs_crew_finish(crew, &touch->jobs[0]);
}

void kvs_touch_finish(kvs_crew *crew, kvs_touch *touch)
{
    kvs_touch_await_lead(crew, touch);
    if (touch->parts[1].count)
        kvs_crew_finish(crew, &touch->jobs[1]);
    kvs_free(touch->pages.strips);
}
