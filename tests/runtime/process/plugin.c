/* The plug-in, which is linked once with the shared library and once with the static one. */
#include "runtime/process/plugin.h"

#include "runtime/fake/host.h"

#include <kvstow/kvstow.h>

#include <stdatomic.h>

#define STATE_BYTES 65536

static kvstow_copier *copier;
static kvstow_store *store;
static kvstow_layout *layout;
static kvstow_place place;
static void *pinned;
static atomic_uint next_token;

static kvstow_status open_both(const fake_gpu *gpu)
{
    place = (kvstow_place){.size = sizeof place,
                           .memory = KVSTOW_MEMORY_DEVICE,
                           .buffer = gpu->allocate(0, STATE_BYTES),
                           .buffer_bytes = STATE_BYTES};
    pinned = gpu->allocate_pinned(STATE_BYTES);
    kvstow_region region = {.size = sizeof region, .row_bytes = STATE_BYTES};
    kvstow_layout_spec spec = {sizeof spec, "model", 5, &region, 1, .chunk_tokens = 1};
    kvstow_store_options options = {.size = sizeof options, .ram_bytes = 8 << 20};
    kvstow_status status = kvstow_layout_create(&spec, &layout);
    if (!status)
        status = kvstow_copier_open(NULL, &copier);
    return status ? status : kvstow_store_open(&options, &store);
}

static void close_both(void)
{
    kvstow_copier_close(copier);
    kvstow_store_close(store);
    kvstow_layout_release(layout);
}

static kvstow_status copy(void *stream)
{
    unsigned char host[STATE_BYTES];
    kvstow_order order = {sizeof order, 0, KVSTOW_AFTER_STREAM, stream};
    return kvstow_copy_to_host(copier, host, place.buffer, 0, sizeof host, &order);
}

static kvstow_status park_with(void *stream, kvstow_operation **operation)
{
    uint32_t token = next_token++;
    kvstow_prompt prompt = {.size = sizeof prompt, .tokens = &token, .token_count = 1};
    kvstow_park_request request = {.size = sizeof request, .layout = layout, .prompt = &prompt};
    kvstow_order order = {sizeof order, 0, KVSTOW_AFTER_STREAM, stream};
    kvstow_placement source = {sizeof source, layout, &place, 1, &order, .order_count = 1};
    return operation ? kvstow_park_start(store, &request, &source, operation)
                     : kvstow_park(store, &request, &source, NULL);
}

static kvstow_status park(void *stream)
{
    return park_with(stream, NULL);
}

static kvstow_status start(void *stream)
{
    static kvstow_operation *operation;
    kvstow_order order = {sizeof order, 0, KVSTOW_AFTER_STREAM, stream};
    kvstow_copy_item item = {sizeof item, &place, STATE_BYTES, .host_memory = KVSTOW_MEMORY_PINNED,
                             .host = pinned};
    kvstow_copy_request request = {sizeof request, KVSTOW_TO_HOST, &item, 1, &order, 1};
    kvstow_status status = kvstow_copy_queue(copier, &request);
    return status ? status : park_with(stream, &operation);
}

FAKE_EXPORT const plugin *plugin_get(void);

const plugin *plugin_get(void)
{
    static const plugin table = {open_both, close_both, copy, park, start};
    return &table;
}
