/* Buffers and copiers on one device of a built-in back end. */
#include "copy/rig.h"

const kvstow_backend *rig_backend;
const kvstow_order rig_idle = {sizeof rig_idle, 0, KVSTOW_AFTER_IDLE, NULL};

static kvstow_scope scope;
static void *stream;

bool rig_open(const char *backend_name)
{
    if (kvstow_backend_find(backend_name, &rig_backend, NULL) != KVSTOW_OK) {
        print_message("%s\n", kvstow_message());
        return false;
    }
    void *context = rig_backend->context;
    assert_int_equal(rig_backend->device_open ? rig_backend->device_open(context, 0) : 0, 0);
    assert_int_equal(rig_backend->enter(context, 0, &scope), 0);
    assert_int_equal(rig_backend->stream_create(context, 0, &stream), 0);
    return true;
}

void rig_close(void)
{
    rig_backend->stream_destroy(rig_backend->context, stream);
    rig_backend->leave(rig_backend->context, &scope);
    if (rig_backend->device_close)
        rig_backend->device_close(rig_backend->context, 0);
}

static void free_buffer(void *thing)
{
    rig_buffer *buffer = thing;
    rig_backend->device_free(rig_backend->context, buffer->device);
    rig_backend->pinned_free(rig_backend->context, buffer->pinned, buffer->pinned_handle);
}

rig_buffer *rig_buffer_make(uint64_t bytes)
{
    rig_buffer *buffer = test_allocate(1, sizeof *buffer);
    void *context = rig_backend->context, *pinned = NULL;
    assert_int_equal(rig_backend->device_allocate(context, 0, bytes, &buffer->device), 0);
    assert_int_equal(rig_backend->pinned_allocate(context, bytes, &pinned, &buffer->pinned_handle),
                     0);
    buffer->pinned = pinned;
    buffer->bytes = bytes;
    return test_own(buffer, free_buffer);
}

void rig_move(const rig_buffer *buffer, kvstow_direction direction)
{
    kvstow_run run = {buffer->device, 0, buffer->pinned, buffer->bytes};
    assert_int_equal(rig_backend->copy(rig_backend->context, stream, direction, &run), 0);
    assert_int_equal(rig_backend->stream_synchronize(rig_backend->context, stream), 0);
}

static void close_copier(void *copier)
{
    kvstow_copier_close(copier);
}

kvstow_copier *rig_copier(kvstow_copier_options options)
{
    options.size = sizeof options;
    options.backend_name = rig_backend->name;
    kvstow_copier *copier = NULL;
    assert_ok(kvstow_copier_open(&options, &copier));
    return test_own(copier, close_copier);
}

kvstow_copier_stats rig_stats(kvstow_copier *copier)
{
    kvstow_copier_stats stats = {.size = sizeof stats};
    assert_ok(kvstow_copier_get_stats(copier, &stats));
    return stats;
}
