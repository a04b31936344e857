/* kvstow/copy.h on the subject. */
#include "conformance/suite.h"

#include "os/thread.h"

#include <string.h>

#define SMALL_BYTES 100000
#define WORKERS 6
#define WORKER_ROUNDS 5

static void close_copier(void *copier)
{
    kvstow_copier_close(copier);
}

static kvstow_copier *open_copier(size_t route)
{
    kvstow_copier_options options = route_options(route);
    kvstow_copier *copier = NULL;
    assert_ok(kvstow_copier_open(&options, &copier));
    return test_own(copier, close_copier);
}

static kvstow_copier_stats stats_of(kvstow_copier *copier)
{
    kvstow_copier_stats stats = {.size = sizeof stats};
    assert_ok(kvstow_copier_get_stats(copier, &stats));
    return stats;
}

static kvstow_copy_request request_of(kvstow_direction direction, const kvstow_copy_item *item,
                                      const kvstow_order *order)
{
    return (kvstow_copy_request){sizeof(kvstow_copy_request), direction, item, 1, order, 1};
}

static void check_plain_bytes(kvstow_copier *copier, uint64_t bytes)
{
    const uint64_t offset = 13, host_offset = 7, whole = bytes + 64;
    size_t mark = test_mark();
    kvstow_order order = idle_order(device_count - 1);
    device_buffer *buffer = buffer_make(order.device, whole, bytes);
    unsigned char *expected = random_bytes(whole, bytes), *host = random_bytes(whole, bytes + 1);

    memcpy(expected + offset, host + host_offset, bytes);
    assert_ok(
        kvstow_copy_to_device(copier, buffer->handle, offset, host + host_offset, bytes, &order));
    assert_int_equal(memcmp(buffer_copy(buffer, KVSTOW_TO_HOST), expected, whole), 0);

    memcpy(expected, host, whole);
    memset(host + host_offset, 0, bytes);
    assert_ok(
        kvstow_copy_to_host(copier, host + host_offset, buffer->handle, offset, bytes, &order));
    assert_int_equal(memcmp(host, expected, whole), 0);
    test_release_to(mark);
}

static void unaligned_bytes_of_any_length_land_exactly(void **state)
{
    (void)state;
    static const uint64_t lengths[] = {1, 4097, KVS_MIB + 1};
    for (size_t route = 0; route < route_count(); route++) {
        size_t mark = test_mark();
        kvstow_copier *copier = open_copier(route);
        for (size_t i = 0; i < COUNT_OF(lengths); i++)
            check_plain_bytes(copier, lengths[i]);
        /* Where staging is capped, more than it holds. */
        uint64_t pinned_bytes = route_options(route).pinned_bytes;
        bool can_pin = pinned_bytes != KVSTOW_NONE;
        if (can_pin && pinned_bytes)
            check_plain_bytes(copier, pinned_bytes + KVS_MIB + 3);
        kvstow_copier_stats stats = stats_of(copier);
        assert_int_equal(can_pin ? stats.staged_bytes : stats.unstaged_bytes,
                         stats.to_host_bytes + stats.to_device_bytes);
        test_release_to(mark);
    }
}

/* Random rows of a random place, which is paged half of the time. */
static kvstow_copy_item random_item(test_random *random, kvstow_place *place)
{
    kvstow_copy_item item = {.size = sizeof item, .place = place};
    uint64_t unit = test_random_chance(random, 50) ? 16 : 1;
    item.planes = (uint32_t)test_random_between(random, 1, 3);
    item.row_bytes = unit * test_random_between(random, 1, 40);
    item.first_row = test_random_between(random, 0, 9);
    item.row_count = test_random_between(random, 1, 150);

    uint64_t rows = item.first_row + item.row_count;
    uint64_t page_rows = test_random_chance(random, 50) ? test_random_between(random, 1, 8) : rows;
    uint64_t page_count = kvs_divide_up(rows, page_rows);
    *place = (kvstow_place){.size = sizeof *place, .memory = KVSTOW_MEMORY_DEVICE};
    place->offset = unit * test_random_between(random, 0, 99);
    place->row_stride = item.row_bytes + unit * test_random_between(random, 0, 1);
    place->plane_stride = page_rows * place->row_stride + unit * test_random_between(random, 0, 1);
    place->buffer_bytes = place->offset + page_count * item.planes * place->plane_stride;
    if (page_count > 1) {
        uint32_t *pages = test_allocate(page_count, sizeof *pages);
        test_random_order(random, pages, page_count);
        place->page_rows = (uint32_t)page_rows;
        place->page_stride = item.planes * place->plane_stride;
        place->pages = pages;
        place->page_count = page_count;
    }
    return item;
}

/* What the copy must do, by the formula in copy.h. */
static void model_copy(const kvstow_copy_item *item, kvstow_direction direction,
                       unsigned char *device, unsigned char *packed)
{
    const kvstow_place *place = item->place;
    for (uint32_t plane = 0; plane < item->planes; plane++) {
        for (uint64_t row = item->first_row; row < item->first_row + item->row_count; row++) {
            uint64_t page = place->pages ? place->pages[row / place->page_rows] : 0;
            uint64_t row_in_page = place->pages ? row % place->page_rows : row;
            unsigned char *at = device + place->offset + page * place->page_stride +
                                plane * place->plane_stride + row_in_page * place->row_stride;
            if (direction == KVSTOW_TO_HOST)
                memcpy(packed, at, item->row_bytes);
            else
                memcpy(at, packed, item->row_bytes);
            packed += item->row_bytes;
        }
    }
}

static void check_random_item(kvstow_copier *copier, test_random *random)
{
    size_t mark = test_mark();
    kvstow_place place;
    kvstow_copy_item item = random_item(random, &place);
    kvstow_order order = idle_order((uint32_t)test_random_between(random, 0, device_count - 1));
    device_buffer *buffer = buffer_make(order.device, place.buffer_bytes, 1);
    place.device = order.device;
    place.buffer = buffer->handle;

    uint64_t host_bytes = item.planes * item.row_count * item.row_bytes + 16;
    bool pinned = test_random_chance(random, 50);
    item.host_memory = pinned ? KVSTOW_MEMORY_PINNED : KVSTOW_MEMORY_HOST;
    item.host = pinned ? buffer_make(0, host_bytes, 2)->pinned : random_bytes(host_bytes, 2);

    kvstow_direction direction = test_random_chance(random, 50) ? KVSTOW_TO_HOST : KVSTOW_TO_DEVICE;
    unsigned char *expected_device = random_bytes(buffer->bytes, 1);
    unsigned char *expected_host = random_bytes(host_bytes, 2);
    model_copy(&item, direction, expected_device, expected_host);
    kvstow_copy_request request = request_of(direction, &item, &order);
    assert_ok(kvstow_copy(copier, &request));
    assert_memory_equal(item.host, expected_host, host_bytes);
    assert_memory_equal(buffer_copy(buffer, KVSTOW_TO_HOST), expected_device, buffer->bytes);
    test_release_to(mark);
}

static void strided_and_paged_rows_land_exactly(void **state)
{
    (void)state;
    test_random random = {test_setting("KVSTOW_TEST_SEED", 1)};
    for (size_t route = 0; route < route_count(); route++) {
        size_t mark = test_mark();
        kvstow_copier *copier = open_copier(route);
        for (int i = 0; i < 40; i++)
            check_random_item(copier, &random);
        test_release_to(mark);
    }
}

static void a_copy_waits_for_the_stream_or_the_event_that_it_names(void **state)
{
    (void)state;
    device_buffer *buffer = buffer_make(0, SMALL_BYTES, 0);
    unsigned char *host = random_bytes(SMALL_BYTES, 0);
    kvstow_copier *copier = open_copier(0);
    /* The first copy makes the lane and pins, which could take longer than the delay. */
    check_plain_bytes(copier, SMALL_BYTES);
    for (kvstow_after after = KVSTOW_AFTER_STREAM; after <= KVSTOW_AFTER_EVENT; after++) {
        test_random_fill(&(test_random){after}, buffer->pinned, SMALL_BYTES);
        device_stream *stream = stream_make(0);
        stream_delay(stream);
        buffer_queue(buffer, stream, KVSTOW_TO_DEVICE);
        kvstow_order order = stream_order(stream, after);
        assert_ok(kvstow_copy_to_host(copier, host, buffer->handle, 0, SMALL_BYTES, &order));
        assert_memory_equal(host, buffer->pinned, SMALL_BYTES);
    }
}

static void a_stream_can_be_ordered_after_a_queued_copy(void **state)
{
    (void)state;
    device_buffer *buffer = buffer_make(0, SMALL_BYTES, 1);
    kvstow_place place = buffer_place(buffer);
    kvstow_copy_item item = {.size = sizeof item,
                             .place = &place,
                             .row_bytes = SMALL_BYTES,
                             .host_memory = KVSTOW_MEMORY_PINNED,
                             .host = buffer_make(0, SMALL_BYTES, 2)->pinned};
    device_stream *before = stream_make(0), *reader = stream_make(0);
    kvstow_copier *copier = open_copier(0);
    check_plain_bytes(copier, SMALL_BYTES);

    stream_delay(before);
    kvstow_order order = stream_order(before, KVSTOW_AFTER_STREAM);
    kvstow_copy_request request = request_of(KVSTOW_TO_DEVICE, &item, &order);
    assert_ok(kvstow_copy_queue(copier, &request));
    assert_ok(kvstow_copy_order_stream(copier, 0, reader->handle));
    buffer_queue(buffer, reader, KVSTOW_TO_HOST);
    stream_synchronize(reader);
    assert_memory_equal(buffer->pinned, item.host, SMALL_BYTES);
    assert_ok(kvstow_copy_wait(copier));
}

typedef struct worker {
    kvs_thread thread;
    kvstow_copier *copier;
    const device_buffer *buffer;
    unsigned char *host;
    kvstow_status status;
} worker;

static void download(void *argument)
{
    worker *self = argument;
    kvstow_order order = idle_order(self->buffer->device);
    self->status =
        kvstow_copy_to_host(self->copier, self->host, self->buffer->handle, 0, SMALL_BYTES, &order);
}

static void short_lived_workers_leave_no_lane(void **state)
{
    (void)state;
    worker *workers = test_allocate(WORKERS, sizeof *workers);
    for (uint32_t i = 0; i < WORKERS; i++) {
        workers[i].buffer = buffer_make(i % device_count, SMALL_BYTES, i);
        workers[i].host = test_allocate(SMALL_BYTES, 1);
    }
    kvstow_copier *copier = open_copier(0);
    for (int round = 0; round < WORKER_ROUNDS; round++) {
        for (worker *each = workers; each < workers + WORKERS; each++) {
            each->copier = copier;
            memset(each->host, 0, SMALL_BYTES);
            assert_true(kvs_system.start_thread(&each->thread, download, each));
        }
        for (worker *each = workers; each < workers + WORKERS; each++)
            kvs_thread_join(&each->thread);
        for (worker *each = workers; each < workers + WORKERS; each++) {
            assert_ok(each->status);
            assert_memory_equal(each->host, each->buffer->pinned, SMALL_BYTES);
        }
    }
    assert_int_equal(stats_of(copier).lanes_created, WORKERS * WORKER_ROUNDS);
    assert_int_equal(stats_of(copier).lanes, 0);
}

static void a_device_that_the_runtime_lacks_is_refused(void **state)
{
    (void)state;
    device_buffer *buffer = buffer_make(0, SMALL_BYTES, 1);
    kvstow_copier *copier = open_copier(0);
    kvstow_order order = idle_order(KVSTOW_MOST_DEVICES - 1);
    unsigned char byte = 0;
    assert_int_not_equal(kvstow_copy_to_host(copier, &byte, buffer->handle, 0, 1, &order),
                         KVSTOW_OK);
    assert_non_null(strstr(kvstow_message(), "63"));
    check_plain_bytes(copier, SMALL_BYTES);
}

int run_copier_tests(void)
{
    const struct CMUnitTest tests[] = {
        CONFORMANCE_TEST(unaligned_bytes_of_any_length_land_exactly),
        CONFORMANCE_TEST(strided_and_paged_rows_land_exactly),
        CONFORMANCE_TEST(a_copy_waits_for_the_stream_or_the_event_that_it_names),
        CONFORMANCE_TEST(a_stream_can_be_ordered_after_a_queued_copy),
        CONFORMANCE_TEST(short_lived_workers_leave_no_lane),
        CONFORMANCE_TEST(a_device_that_the_runtime_lacks_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
