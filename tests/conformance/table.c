/* The promises of kvstow/backend.h, checked on the table itself. */
#include "conformance/suite.h"

#include <string.h>

#define BUFFER_BYTES 65536
#define RUNS 20
#define RUN_BYTES 333
#define FIRST_OFFSET 5001
#define DEVICE_PITCH 1024
#define HOST_PITCH 400

typedef void (*queue_runs_fn)(const device_stream *stream, kvstow_direction direction,
                              const kvstow_run *runs);

static void queue_one_by_one(const device_stream *stream, kvstow_direction direction,
                             const kvstow_run *runs)
{
    for (size_t i = 0; i < RUNS; i++)
        assert_on_device(stream->device, copy, stream->handle, direction, &runs[i]);
}

static void queue_in_2d(const device_stream *stream, kvstow_direction direction,
                        const kvstow_run *runs)
{
    assert_on_device(stream->device, copy_2d, stream->handle, direction, runs, RUNS, DEVICE_PITCH,
                     HOST_PITCH);
}

static void queue_as_a_batch(const device_stream *stream, kvstow_direction direction,
                             const kvstow_run *runs)
{
    assert_on_device(stream->device, copy_batch, stream->handle, direction, runs, RUNS);
}

static void check_runs(queue_runs_fn queue, kvstow_direction direction)
{
    device_buffer *buffer = buffer_make(0, BUFFER_BYTES, 1);
    unsigned char *host = buffer_make(0, BUFFER_BYTES, 2)->pinned;
    unsigned char *expected_device = random_bytes(BUFFER_BYTES, 1);
    unsigned char *expected_host = random_bytes(BUFFER_BYTES, 2);
    kvstow_run runs[RUNS];
    for (size_t i = 0; i < RUNS; i++) {
        size_t offset = FIRST_OFFSET + i * DEVICE_PITCH, host_offset = 3 + i * HOST_PITCH;
        runs[i] = (kvstow_run){buffer->handle, offset, host + host_offset, RUN_BYTES};
        if (direction == KVSTOW_TO_HOST)
            memcpy(expected_host + host_offset, expected_device + offset, RUN_BYTES);
        else
            memcpy(expected_device + offset, expected_host + host_offset, RUN_BYTES);
    }
    device_stream *stream = stream_make(0);
    queue(stream, direction, runs);
    stream_synchronize(stream);
    assert_memory_equal(host, expected_host, BUFFER_BYTES);
    assert_memory_equal(buffer_copy(buffer, KVSTOW_TO_HOST), expected_device, BUFFER_BYTES);
}

static void each_kind_of_copy_moves_its_runs_and_nothing_else(void **state)
{
    (void)state;
    for (kvstow_direction direction = KVSTOW_TO_HOST; direction <= KVSTOW_TO_DEVICE; direction++) {
        check_runs(queue_one_by_one, direction);
        if (subject.backend->copy_2d)
            check_runs(queue_in_2d, direction);
        if (subject.backend->copy_batch)
            check_runs(queue_as_a_batch, direction);
    }
}

static void an_event_is_not_ready_until_the_work_before_it_is_done(void **state)
{
    (void)state;
    device_buffer *buffer = buffer_make(0, BUFFER_BYTES, 1);
    const unsigned char *expected = random_bytes(BUFFER_BYTES, 1);
    memset(buffer->pinned, 0, BUFFER_BYTES);
    device_stream *stream = stream_make(0);
    stream_delay(stream);
    buffer_queue(buffer, stream, KVSTOW_TO_HOST);
    void *event = stream_record(stream);

    int code = ON_DEVICE(0, event_query, event);
    if (code != 0) {
        assert_int_equal(subject.backend->classify(subject.backend->context, code),
                         KVSTOW_ERROR_NOT_READY);
        assert_on_device(0, event_synchronize, event);
    }
    assert_memory_equal(buffer->pinned, expected, BUFFER_BYTES);
    assert_on_device(0, event_query, event);
}

static void a_wait_outlives_a_new_recording_and_the_event_itself(void **state)
{
    (void)state;
    device_buffer *buffer = buffer_make(0, BUFFER_BYTES, 1);
    unsigned char *seen = buffer_make(0, BUFFER_BYTES, 2)->pinned;
    test_random_fill(&(test_random){3}, buffer->pinned, BUFFER_BYTES);
    device_stream *writer = stream_make(0), *reader = stream_make(0), *idle = stream_make(0);
    stream_delay(writer);
    buffer_queue(buffer, writer, KVSTOW_TO_DEVICE);

    void *event = NULL;
    assert_on_device(0, event_record, writer->handle, &event);
    assert_on_device(0, stream_wait_event, reader->handle, event);
    assert_on_device(0, event_record, idle->handle, &event);
    assert_on_device(0, event_destroy, event);

    kvstow_run run = {buffer->handle, 0, seen, BUFFER_BYTES};
    assert_on_device(0, copy, reader->handle, KVSTOW_TO_HOST, &run);
    stream_synchronize(reader);
    assert_memory_equal(seen, buffer->pinned, BUFFER_BYTES);
}

static void every_device_can_be_described(void **state)
{
    (void)state;
    for (uint32_t device = 0; device < device_count; device++) {
        kvstow_device_info info = {.size = sizeof info};
        assert_ok(kvstow_backend_describe(subject.backend, device, &info));
        if (subject.backend->device_describe)
            assert_true(info.name[0] && info.memory_bytes > 0);
    }
}

int run_table_tests(void)
{
    const struct CMUnitTest tests[] = {
        CONFORMANCE_TEST(each_kind_of_copy_moves_its_runs_and_nothing_else),
        CONFORMANCE_TEST(an_event_is_not_ready_until_the_work_before_it_is_done),
        CONFORMANCE_TEST(a_wait_outlives_a_new_recording_and_the_event_itself),
        CONFORMANCE_TEST(every_device_can_be_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
