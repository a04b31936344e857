/* The four geometries, their layouts and their places. */
#include "cli/bench/geometry.h"
#include "cli/bench/measure.h"

#include <stdlib.h>
#include <string.h>

static void add_rows(kvs_geometry *geometry, size_t count, kvstow_region region)
{
    region.size = sizeof region;
    region.planes = region.planes ? region.planes : 1;
    region.tokens_per_row = region.tokens_per_row ? region.tokens_per_row : 1;
    while (count--)
        geometry->regions[geometry->region_count++] = region;
}

static void add_running(kvs_geometry *geometry, size_t count, uint64_t bytes)
{
    kvstow_region region = {sizeof region, .kind = KVSTOW_REGION_RUNNING, .largest_bytes = bytes};
    geometry->running_bytes += count * bytes;
    while (count--)
        geometry->regions[geometry->region_count++] = region;
}

/* Qwen3.8-Flash-Next with int8 K and V. A 4-token page is one row; the last layer is a draft. */
static void describe_hybrid(kvs_geometry *geometry, uint64_t divisor)
{
    geometry->tokens = 131072 / divisor;
    for (int layer = 0; layer < 13; layer++) {
        kvstow_region page = {.tokens_per_row = 4, .lookahead = layer == 12, .row_bytes = 2048};
        add_rows(geometry, 2, page);
        page.row_bytes = 64;
        add_rows(geometry, 2, page);
    }
    add_rows(geometry, 12, (kvstow_region){.tokens_per_row = 4, .row_bytes = 512});
    add_running(geometry, 1, 117669888 / divisor);
    add_running(geometry, 1, 368640);
    add_running(geometry, 12, 1536);
    add_running(geometry, 12, 512);
    add_running(geometry, 12, 4);
}

/* Llama-3.1-8B as vLLM holds it. */
static void describe_paged(kvs_geometry *geometry, uint64_t divisor)
{
    geometry->tokens = 32768 / divisor;
    geometry->page_rows = 16;
    add_rows(geometry, 64, (kvstow_region){.row_bytes = 2048});
}

static void describe_small_pages(kvs_geometry *geometry, uint64_t divisor)
{
    geometry->tokens = 32768 / divisor;
    geometry->page_rows = 4;
    add_rows(geometry, 64, (kvstow_region){.row_bytes = 512});
}

/* Llama-3.1-8B as transformers holds it. */
static void describe_heads(kvs_geometry *geometry, uint64_t divisor)
{
    geometry->tokens = 16384 / divisor;
    add_rows(geometry, 64, (kvstow_region){.planes = 8, .row_bytes = 256});
}

static const struct {
    const char *name;
    void (*describe)(kvs_geometry *geometry, uint64_t divisor);
} geometries[KVS_GEOMETRY_COUNT] = {
    {"hybrid", describe_hybrid},
    {"paged", describe_paged},
    {"small-pages", describe_small_pages},
    {"heads", describe_heads},
};

const char *kvs_geometry_name(size_t index)
{
    return index < KVS_GEOMETRY_COUNT ? geometries[index].name : NULL;
}

uint64_t kvs_region_bytes(const kvs_geometry *geometry, size_t region)
{
    const kvstow_region *shape = &geometry->regions[region];
    if (shape->kind == KVSTOW_REGION_RUNNING)
        return shape->largest_bytes;
    return geometry->tokens / shape->tokens_per_row * shape->planes * shape->row_bytes;
}

void kvs_geometry_describe(kvs_geometry *geometry, size_t index, uint64_t divisor)
{
    *geometry = (kvs_geometry){.name = geometries[index].name};
    geometries[index].describe(geometry, divisor);
    for (size_t i = 0; i < geometry->region_count; i++)
        geometry->bytes += kvs_region_bytes(geometry, i);
}

/* One table serves all regions, as in vLLM. */
static bool shuffle_pages(kvs_geometry *geometry, uint64_t *random)
{
    uint32_t count = (uint32_t)(geometry->tokens / geometry->page_rows);
    geometry->pages = kvs_bench_allocate(count, sizeof *geometry->pages);
    if (!geometry->pages)
        return false;
    for (uint32_t page = 0; page < count; page++) {
        uint64_t other = kvs_next_random(random) % (page + 1);
        geometry->pages[page] = geometry->pages[other];
        geometry->pages[other] = page;
    }
    return true;
}

bool kvs_geometry_prepare(kvs_geometry *geometry, kvstow_element_type type)
{
    uint64_t random = 1;
    geometry->token_ids = kvs_bench_allocate(geometry->tokens, sizeof *geometry->token_ids);
    if (!geometry->token_ids || (geometry->page_rows && !shuffle_pages(geometry, &random)))
        return false;
    for (uint64_t i = 0; i < geometry->tokens; i++)
        geometry->token_ids[i] = (uint32_t)(kvs_next_random(&random) % 128000);
    return kvs_geometry_create_layout(geometry, type);
}

bool kvs_geometry_create_layout(kvs_geometry *geometry, kvstow_element_type type)
{
    uint32_t types[KVS_GEOMETRY_REGIONS];
    for (size_t i = 0; i < geometry->region_count; i++)
        types[i] = type;
    kvstow_layout_spec spec = {
        .size = sizeof spec,
        .identity = geometry->name,
        .identity_bytes = strlen(geometry->name),
        .regions = geometry->regions,
        .region_count = geometry->region_count,
        .name = geometry->name,
        .element_types = types,
    };
    return kvs_succeeded(kvstow_layout_create(&spec, &geometry->layout), "create a layout");
}

void kvs_geometry_release(kvs_geometry *geometry)
{
    kvstow_layout_release(geometry->layout);
    free(geometry->token_ids);
    free(geometry->pages);
}

uint64_t kvs_bench_slots_bytes(const kvs_geometry *geometry, unsigned count)
{
    return (geometry->bytes + KVS_MIB - 1) / KVS_MIB * KVS_MIB * count;
}

void kvs_bench_slot_init(kvs_bench_slot *slot, const kvs_geometry *geometry,
                         const kvs_bench_device *device, unsigned index)
{
    /* Engines work on stream 0, which SYCL lacks. */
    void *stream = strcmp(device->backend->name, "sycl") == 0 ? device->streams[0] : NULL;
    *slot = (kvs_bench_slot){
        .geometry = geometry,
        .offset = kvs_bench_slots_bytes(geometry, index),
        .order = {sizeof slot->order, device->ordinal, KVSTOW_AFTER_STREAM, stream},
        .placement = {sizeof slot->placement, geometry->layout, slot->places,
                      geometry->region_count, &slot->order, .order_count = device->is_host ? 0 : 1},
    };
    char *next = device->buffer + slot->offset;
    for (size_t i = 0; i < geometry->region_count; i++) {
        uint64_t bytes = kvs_region_bytes(geometry, i);
        uint32_t planes = geometry->regions[i].planes;
        slot->places[i] = (kvstow_place){
            .size = sizeof(kvstow_place),
            .region = (uint32_t)i,
            .memory = device->is_host ? KVSTOW_MEMORY_HOST : KVSTOW_MEMORY_DEVICE,
            .device = device->ordinal,
            .buffer = next,
            .buffer_bytes = bytes,
            .plane_stride = planes > 1 ? bytes / planes : 0,
            .page_rows = geometry->page_rows,
            .pages = geometry->pages,
            .page_count = geometry->pages ? geometry->tokens / geometry->page_rows : 0,
        };
        next += bytes;
    }
}
