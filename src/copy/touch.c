/* Lists the huge pages of a destination, for the crew to touch. */
#include "copy/touch.h"

#include "os/memory.h"

#define HUGE_PAGE_BYTES (2 * KVS_MIB)

void kvs_touch_start(kvs_crew *crew, const kvs_plan *plan, kvs_touch *touch)
{
    for (size_t i = 0; i < plan->count; i++) {
        const kvs_span *span = plan->steps[i].span;
        uint64_t lead = -(uintptr_t)span->host % HUGE_PAGE_BYTES;
        if (span->pinning || lead >= span->bytes)
            continue;
        kvs_strip pages = {.buffer = span->host,
                           .host = span->host + lead,
                           .host_stride = HUGE_PAGE_BYTES,
                           .bytes = 1,
                           .count = (uint32_t)kvs_divide_up(span->bytes - lead, HUGE_PAGE_BYTES)};
        if (!kvs_strips_add(&touch->pages, &pages))
            break;
        touch->job.bytes += pages.count;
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
