/* The host back end: device memory is ordinary memory, and all work is done before a call returns.
 */
#include "backend/builtin.h"
#include "os/memory.h"
#include "os/system.h"

#include <stdio.h>
#include <string.h>

#define OUT_OF_MEMORY 1

/* A mapping's first page holds its length. */
#define HEADER_BYTES 4096

/* Every stream and event. */
static char only_handle;

static kvstow_error_kind classify(void *context, int code)
{
    (void)context, (void)code;
    return KVSTOW_ERROR_RECOVERABLE;
}

static const char *error_name(void *context, int code)
{
    (void)context;
    return code == OUT_OF_MEMORY ? "out of memory" : NULL;
}

static int device_count(void *context, uint32_t *count)
{
    (void)context;
    *count = 1;
    return 0;
}

static int device_describe(void *context, uint32_t device, kvstow_device_info *info)
{
    (void)context, (void)device;
    kvs_memory_figures figures;
    (void)snprintf(info->name, sizeof info->name, "host memory");
    info->memory_bytes = kvs_system.read_memory(&figures) ? figures.total_bytes : 0;
    return 0;
}

static int device_open(void *context, uint32_t device)
{
    (void)context, (void)device;
    return 0;
}

static void device_close(void *context, uint32_t device)
{
    (void)context, (void)device;
}

static int enter(void *context, uint32_t device, kvstow_scope *scope)
{
    (void)context, (void)device, (void)scope;
    return 0;
}

static void leave(void *context, kvstow_scope *scope)
{
    (void)context, (void)scope;
}

static int do_nothing(void *context, void *handle)
{
    (void)context, (void)handle;
    return 0;
}

static int stream_create(void *context, uint32_t device, void **stream)
{
    (void)context, (void)device;
    *stream = &only_handle;
    return 0;
}

static int stream_wait_event(void *context, void *stream, void *event)
{
    (void)context, (void)stream, (void)event;
    return 0;
}

static int event_record(void *context, void *stream, void **event)
{
    (void)context, (void)stream;
    *event = &only_handle;
    return 0;
}

static int device_allocate(void *context, uint32_t device, uint64_t bytes, void **buffer)
{
    (void)context, (void)device;
    unsigned char *mapping = kvs_add(bytes, HEADER_BYTES, &bytes) ? kvs_system.map(bytes) : NULL;
    if (!mapping)
        return OUT_OF_MEMORY;
    if (!kvs_system.commit(mapping, bytes)) {
        kvs_system.unmap(mapping, bytes);
        return OUT_OF_MEMORY;
    }
    memcpy(mapping, &bytes, sizeof bytes);
    *buffer = mapping + HEADER_BYTES;
    return 0;
}

static int device_free(void *context, void *buffer)
{
    (void)context;
    unsigned char *mapping = (unsigned char *)buffer - HEADER_BYTES;
    uint64_t bytes = 0;
    memcpy(&bytes, mapping, sizeof bytes);
    kvs_system.unmap(mapping, bytes);
    return 0;
}

static int pinned_allocate(void *context, uint64_t bytes, void **memory, void **handle)
{
    *handle = NULL;
    return device_allocate(context, 0, bytes, memory);
}

static int pinned_free(void *context, void *memory, void *handle)
{
    (void)handle;
    return device_free(context, memory);
}

static int host_register(void *context, void *memory, uint64_t bytes)
{
    (void)context, (void)memory, (void)bytes;
    return 0;
}

static int copy_2d(void *context, void *stream, kvstow_direction direction, const kvstow_run *first,
                   uint64_t count, uint64_t device_pitch, uint64_t host_pitch)
{
    (void)context, (void)stream;
    for (uint64_t i = 0; i < count; i++) {
        unsigned char *device = (unsigned char *)first->buffer + first->offset + i * device_pitch;
        unsigned char *host = (unsigned char *)first->host + i * host_pitch;
        if (direction == KVSTOW_TO_HOST)
            memcpy(host, device, first->bytes);
        else
            memcpy(device, host, first->bytes);
    }
    return 0;
}

static int copy(void *context, void *stream, kvstow_direction direction, const kvstow_run *run)
{
    return copy_2d(context, stream, direction, run, 1, 0, 0);
}

static int copy_batch(void *context, void *stream, kvstow_direction direction,
                      const kvstow_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        copy(context, stream, direction, &runs[i]);
    return 0;
}

kvstow_status kvs_host_backend(bool load, const kvstow_backend **backend)
{
    static const kvstow_backend table = {
        .size = sizeof table,
        .name = "host",
        .flags = KVSTOW_BACKEND_POINTERS | KVSTOW_BACKEND_UNPINNED_SAFE | KVSTOW_BACKEND_CPU,
        .classify = classify,
        .error_name = error_name,
        .device_count = device_count,
        .device_describe = device_describe,
        .device_open = device_open,
        .device_close = device_close,
        .enter = enter,
        .leave = leave,
        .stream_create = stream_create,
        .stream_destroy = do_nothing,
        .stream_synchronize = do_nothing,
        .stream_wait_event = stream_wait_event,
        .event_record = event_record,
        .event_query = do_nothing,
        .event_synchronize = do_nothing,
        .event_destroy = do_nothing,
        .pinned_allocate = pinned_allocate,
        .pinned_free = pinned_free,
        .host_register = host_register,
        .host_unregister = do_nothing,
        .copy = copy,
        .copy_2d = copy_2d,
        .copy_batch = copy_batch,
        .device_allocate = device_allocate,
        .device_free = device_free,
    };
    (void)load;
    *backend = &table;
    return KVSTOW_OK;
}
