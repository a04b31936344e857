/* Refuses destinations that would get a byte twice.
 *
 * The answer is exact. Engines' usual shapes are cleared from their strides alone: separate ranges,
 * or regions that take turns within a row, a plane or a page. Only the others are listed run by run
 * and sorted. */
#include "copy/view.h"

#include "os/memory.h"
#include "os/report.h"

#include <stdlib.h>
#include <string.h>

#define DIMENSIONS 3
#define RADIX_BITS 11

typedef struct range {
    uint64_t start, end;
    const kvs_view *view;
} range;

typedef struct ranges {
    range *items;
    size_t count, capacity;
} ranges;

typedef struct dimension {
    uint64_t count, stride;
} dimension;

/* A view within its address space. */
typedef struct member {
    uint64_t device, handle, base;
    const kvs_view *view;
} member;

static void get_dimensions(const kvs_view *view, dimension dimensions[DIMENSIONS])
{
    uint64_t in_page = (view->shape.first_row - view->base_row) % view->page_rows;
    bool one_page = view->shape.row_count <= view->page_rows - in_page;
    dimensions[0] =
        (dimension){one_page ? view->shape.row_count : view->page_rows, view->row_stride};
    dimensions[1] = (dimension){view->shape.planes, view->plane_stride};
    dimensions[2] = (dimension){view->page_span, view->page_stride};
}

/* True if each step of each dimension clears all the finer ones. */
static bool strides_nest(const kvs_view *view)
{
    dimension dimensions[DIMENSIONS];
    get_dimensions(view, dimensions);
    uint64_t extent = view->shape.row_bytes;
    for (;;) {
        dimension *finest = NULL;
        for (dimension *each = dimensions; each < dimensions + DIMENSIONS; each++) {
            if (each->count > 1 && (!finest || each->stride < finest->stride))
                finest = each;
        }
        if (!finest)
            return true;
        if (finest->stride < extent ||
            !kvs_add(extent, (finest->count - 1) * finest->stride, &extent))
            return false;
        finest->count = 1;
    }
}

static bool add_range(ranges *list, uint64_t start, uint64_t bytes, const kvs_view *view)
{
    range *last = list->count ? &list->items[list->count - 1] : NULL;
    if (last && last->view == view && last->end == start) {
        last->end += bytes;
        return true;
    }
    if (!kvs_grow(&list->items, &list->capacity, list->count + 1, sizeof *list->items))
        return false;
    list->items[list->count++] = (range){start, start + bytes, view};
    return true;
}

/* A radix sort over the bits in which the starts differ. */
static bool sort_ranges(ranges *list)
{
    size_t *slots = kvs_allocate((1 << RADIX_BITS) + 1, sizeof *slots);
    range *spare = slots ? kvs_allocate(list->count, sizeof *spare) : NULL;
    uint64_t differing = 0, mask = (1 << RADIX_BITS) - 1;
    for (size_t i = 0; spare && i < list->count; i++)
        differing |= list->items[i].start ^ list->items[0].start;
    while (differing) {
        int shift = __builtin_ctzll(differing);
        differing &= ~(mask << shift);
        memset(slots, 0, (mask + 2) * sizeof *slots);
        for (size_t i = 0; i < list->count; i++)
            slots[(list->items[i].start >> shift & mask) + 1]++;
        for (size_t i = 1; i <= mask; i++)
            slots[i] += slots[i - 1];
        for (size_t i = 0; i < list->count; i++)
            spare[slots[list->items[i].start >> shift & mask]++] = list->items[i];
        range *sorted = spare;
        spare = list->items;
        list->items = sorted;
        list->capacity = list->count;
    }
    bool done = spare != NULL;
    kvs_free(spare);
    kvs_free(slots);
    return done;
}

/* Sorts and frees the ranges. KVSTOW_INVALID if two overlap. */
static kvstow_status check_ranges(ranges *list, bool listed)
{
    kvstow_status status = listed && sort_ranges(list) ? KVSTOW_OK : KVSTOW_NO_MEMORY;
    for (size_t i = 1; !status && i < list->count; i++) {
        const kvs_view *a = list->items[i - 1].view, *b = list->items[i].view;
        if (list->items[i].start >= list->items[i - 1].end)
            continue;
        status = a == b ? KVS_FAIL(KVSTOW_INVALID,
                                   "%s %zu: the destination overlaps itself; check its strides, "
                                   "and that no page comes twice",
                                   a->what, a->index)
                        : KVS_FAIL(KVSTOW_INVALID, "the destinations of %s %zu and %s %zu overlap",
                                   a->what, a->index, b->what, b->index);
    }
    kvs_free(list->items);
    return status;
}

static bool list_runs(ranges *list, const kvs_view *view, uint64_t base)
{
    const kvs_shape *shape = &view->shape;
    uint64_t end = shape->first_row + shape->row_count;
    for (uint64_t row = shape->first_row, rows = 1; row < end; row += rows) {
        if (view->row_stride == shape->row_bytes)
            rows = kvs_min(end - row, view->page_rows - (row - view->base_row) % view->page_rows);
        for (uint32_t plane = 0; plane < shape->planes; plane++) {
            if (!add_range(list, base + kvs_view_offset(view, plane, row), rows * shape->row_bytes,
                           view))
                return false;
        }
    }
    return true;
}

static kvstow_status check_runs(const member *members, size_t count)
{
    ranges list = {0};
    bool listed = true;
    for (size_t i = 0; listed && i < count; i++)
        listed = list_runs(&list, members[i].view, members[i].base);
    return check_ranges(&list, listed);
}

/* KVSTOW_OK if the members keep to different stretches of every `period` bytes. */
static kvstow_status check_turns(const member *members, size_t count, uint64_t period)
{
    ranges list = {0};
    bool listed = true;
    for (size_t i = 0; listed && i < count; i++) {
        const kvs_view *view = members[i].view;
        dimension dimensions[DIMENSIONS];
        get_dimensions(view, dimensions);
        uint64_t extent = view->shape.row_bytes;
        for (size_t k = 0; k < DIMENSIONS; k++) {
            if (dimensions[k].stride % period &&
                !kvs_add(extent, (dimensions[k].count - 1) * dimensions[k].stride, &extent))
                extent = UINT64_MAX;
        }
        extent = kvs_min(extent, period);
        uint64_t start = (members[i].base + view->low) % period;
        uint64_t before_wrap = kvs_min(extent, period - start);
        listed = add_range(&list, start, before_wrap, view) &&
                 (before_wrap == extent || add_range(&list, 0, extent - before_wrap, view));
    }
    return check_ranges(&list, listed);
}

static kvstow_status check_neighbours(const member *members, size_t count)
{
    dimension dimensions[DIMENSIONS];
    get_dimensions(members[0].view, dimensions);
    for (size_t k = 0; k < DIMENSIONS; k++) {
        kvstow_status status = dimensions[k].stride
                                   ? check_turns(members, count, dimensions[k].stride)
                                   : KVSTOW_INVALID;
        if (status != KVSTOW_INVALID)
            return status;
    }
    return check_runs(members, count);
}

/* Whether a page might come twice. Without memory to tell, it might. */
static bool may_repeat(const kvs_page_table *table)
{
    uint64_t words = (table->highest - table->lowest) / 64 + 1;
    uint64_t *seen = words <= KVS_MIB ? kvs_allocate(words, sizeof *seen) : NULL;
    bool repeats = !seen;
    for (uint64_t i = 0; !repeats && i < table->count; i++) {
        uint32_t page = table->pages[i] - table->lowest;
        repeats = seen[page / 64] >> page % 64 & 1;
        seen[page / 64] |= (uint64_t)1 << page % 64;
    }
    kvs_free(seen);
    return repeats;
}

static int compare_members(const void *left, const void *right)
{
    const member *a = left, *b = right;
    const uint64_t keys[][2] = {{a->device, b->device},
                                {a->handle, b->handle},
                                {a->base + a->view->low, b->base + b->view->low}};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    }
    return 0;
}

static kvstow_status check_members(member *members, size_t count)
{
    qsort(members, count, sizeof *members, compare_members);
    kvstow_status status = KVSTOW_OK;
    for (size_t first = 0, next = 0; !status && first < count; first = next) {
        uint64_t end = members[first].base + members[first].view->high;
        for (next = first + 1; next < count && members[next].device == members[first].device &&
                               members[next].handle == members[first].handle &&
                               members[next].base + members[next].view->low < end;
             next++)
            end = kvs_max(end, members[next].base + members[next].view->high);
        if (next - first > 1)
            status = check_neighbours(members + first, next - first);
    }
    return status;
}

kvstow_status kvs_views_check_disjoint(const kvs_views *views, bool pointers)
{
    member *members = kvs_allocate(views->count, sizeof *members);
    if (!members)
        return KVSTOW_NO_MEMORY;
    bool repeats = false;
    for (size_t i = 0; !repeats && i < views->table_count; i++)
        repeats = may_repeat(&views->tables[i]);
    kvstow_status status = KVSTOW_OK;
    size_t count = 0;
    for (const kvs_view *view = views->views; !status && view < views->views + views->count;
         view++) {
        if (!view->shape.row_count)
            continue;
        bool device = view->memory == KVSTOW_MEMORY_DEVICE, handle = device && !pointers;
        members[count] = (member){.device = device ? view->device : UINT64_MAX,
                                  .handle = handle ? (uintptr_t)view->buffer : 0,
                                  .base = handle ? 0 : (uintptr_t)view->buffer,
                                  .view = view};
        if ((repeats && view->pages) || !strides_nest(view))
            status = check_runs(&members[count], 1);
        count++;
    }
    if (!status)
        status = check_members(members, count);
    kvs_free(members);
    return status;
}
