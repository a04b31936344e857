/* Buffers, streams and slow work on the subject's table. */
#include "conformance/device.h"

#include "os/thread.h"

#define DELAY_MS 30
#define BUSY_BYTES (64 * KVS_MIB)
#define BUSY_COPIES 24

conformance_subject subject;
uint32_t device_count;

static kvstow_scope scope;

void device_enter(uint32_t device)
{
    scope = (kvstow_scope){0};
    if (subject.backend->enter)
        assert_int_equal(subject.backend->enter(subject.backend->context, device, &scope), 0);
}

int device_leave(int code)
{
    if (subject.backend->leave)
        subject.backend->leave(subject.backend->context, &scope);
    return code;
}

unsigned char *random_bytes(uint64_t bytes, uint64_t seed)
{
    unsigned char *memory = test_allocate(bytes, 1);
    test_random_fill(&(test_random){seed}, memory, bytes);
    return memory;
}

/* ---- Streams ------------------------------------------------------------------------------- */

static void release_stream(void *argument)
{
    const device_stream *stream = argument;
    stream_synchronize(stream);
    if (stream->event)
        assert_on_device(stream->device, event_destroy, stream->event);
    assert_on_device(stream->device, stream_destroy, stream->handle);
}

device_stream *stream_make(uint32_t device)
{
    device_stream *stream = test_allocate(1, sizeof *stream);
    stream->device = device;
    assert_on_device(device, stream_create, device, &stream->handle);
    return test_own(stream, release_stream);
}

void *stream_record(device_stream *stream)
{
    assert_on_device(stream->device, event_record, stream->handle, &stream->event);
    return stream->event;
}

void stream_synchronize(const device_stream *stream)
{
    assert_on_device(stream->device, stream_synchronize, stream->handle);
}

kvstow_order stream_order(device_stream *stream, kvstow_after after)
{
    void *handle = after == KVSTOW_AFTER_EVENT ? stream_record(stream) : stream->handle;
    return (kvstow_order){sizeof(kvstow_order), stream->device, after, handle};
}

kvstow_order idle_order(uint32_t device)
{
    return (kvstow_order){sizeof(kvstow_order), device, KVSTOW_AFTER_IDLE, NULL};
}

/* ---- Buffers ------------------------------------------------------------------------------- */

static void release_buffer(void *argument)
{
    const device_buffer *buffer = argument;
    assert_on_device(buffer->device, device_free, buffer->handle);
    assert_on_device(buffer->device, pinned_free, buffer->pinned, buffer->pinned_handle);
}

device_buffer *buffer_make(uint32_t device, uint64_t bytes, uint64_t seed)
{
    device_buffer *buffer = test_allocate(1, sizeof *buffer);
    void *pinned = NULL;
    assert_on_device(device, device_allocate, device, bytes, &buffer->handle);
    assert_on_device(device, pinned_allocate, bytes, &pinned, &buffer->pinned_handle);
    buffer->device = device;
    buffer->bytes = bytes;
    buffer->pinned = pinned;
    test_own(buffer, release_buffer);
    test_random_fill(&(test_random){seed}, pinned, bytes);
    buffer_copy(buffer, KVSTOW_TO_DEVICE);
    return buffer;
}

void buffer_queue(const device_buffer *buffer, const device_stream *stream,
                  kvstow_direction direction)
{
    kvstow_run run = {buffer->handle, 0, buffer->pinned, buffer->bytes};
    assert_on_device(buffer->device, copy, stream->handle, direction, &run);
}

unsigned char *buffer_copy(const device_buffer *buffer, kvstow_direction direction)
{
    size_t mark = test_mark();
    buffer_queue(buffer, stream_make(buffer->device), direction);
    test_release_to(mark);
    return buffer->pinned;
}

kvstow_place buffer_place(const device_buffer *buffer)
{
    return (kvstow_place){.size = sizeof(kvstow_place),
                          .memory = KVSTOW_MEMORY_DEVICE,
                          .device = buffer->device,
                          .buffer = buffer->handle,
                          .buffer_bytes = buffer->bytes};
}

/* ---- Slow work ----------------------------------------------------------------------------- */

typedef struct delay {
    kvs_thread thread;
    const device_stream *stream;
    void *held;
} delay;

static void end_delay(void *argument)
{
    const delay *running = argument;
    test_sleep_ms(DELAY_MS);
    subject.release(running->stream->device, running->stream->handle, running->held);
}

static void join_delay(void *argument)
{
    kvs_thread_join(&((delay *)argument)->thread);
}

static void drain(void *stream)
{
    stream_synchronize(stream);
}

void stream_delay(const device_stream *stream)
{
    if (!subject.hold) {
        const device_buffer *busy = buffer_make(stream->device, BUSY_BYTES, 0);
        for (int i = 0; i < BUSY_COPIES; i++)
            buffer_queue(busy, stream, KVSTOW_TO_DEVICE);
        test_own((void *)stream, drain);
        return;
    }
    delay *started = test_allocate(1, sizeof *started);
    started->stream = stream;
    started->held = subject.hold(stream->device, stream->handle);
    assert_true(kvs_system.start_thread(&started->thread, end_delay, started));
    test_own(started, join_delay);
}
