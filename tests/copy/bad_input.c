/* What copy.h and backend.h refuse, and that a refusal changes nothing. */
#include "copy/rig.h"

#include <string.h>

#define BYTES 256

/* A good request of two items, for a test to spoil. */
typedef struct setting {
    kvstow_copier *copier;
    unsigned char device[BYTES], host[BYTES];
    kvstow_place places[2];
    kvstow_copy_item items[2];
    kvstow_order orders[2];
    kvstow_copy_request request;
} setting;

static setting *make(kvstow_direction direction)
{
    setting *made = test_allocate(1, sizeof *made);
    made->copier = rig_copier((kvstow_copier_options){0});
    memset(made->device, 'd', BYTES);
    memset(made->host, 'h', BYTES);
    for (size_t i = 0; i < 2; i++) {
        made->places[i] = (kvstow_place){.size = sizeof(kvstow_place),
                                         .memory = KVSTOW_MEMORY_DEVICE,
                                         .buffer = made->device,
                                         .buffer_bytes = BYTES,
                                         .offset = i * BYTES / 2};
        made->items[i] = (kvstow_copy_item){.size = sizeof(kvstow_copy_item),
                                            .place = &made->places[i],
                                            .row_bytes = BYTES / 8,
                                            .row_count = 4,
                                            .host = made->host + i * BYTES / 2};
        made->orders[i] = rig_idle;
    }
    made->request =
        (kvstow_copy_request){sizeof made->request, direction, made->items, 2, made->orders, 1};
    return made;
}

static void assert_refused(const setting *spoiled, const char *words)
{
    assert_fails(KVSTOW_INVALID, words, kvstow_copy(spoiled->copier, &spoiled->request));
    assert_fails(KVSTOW_INVALID, words, kvstow_copy_queue(spoiled->copier, &spoiled->request));
    for (size_t i = 0; i < BYTES; i++)
        assert_true(spoiled->device[i] == 'd' && spoiled->host[i] == 'h');
}

/* Sets one field of a good request, and expects those words in the refusal. */
#define ASSERT_REFUSED_WITH(direction, field, value, words)                                        \
    do {                                                                                           \
        setting *spoiled = make(direction);                                                        \
        spoiled->field = (value);                                                                  \
        assert_refused(spoiled, words);                                                            \
    } while (0)

static void the_unspoiled_request_is_copied(void **state)
{
    (void)state;
    setting *good = make(KVSTOW_TO_HOST);
    assert_ok(kvstow_copy(good->copier, &good->request));
    assert_null(memchr(good->host, 'h', BYTES));
    assert_int_equal(rig_stats(good->copier).to_host_bytes, BYTES);
}

static void a_fault_in_the_last_item_changes_nothing(void **state)
{
    (void)state;
    static const uint32_t pages[] = {0, 9};
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, items[1].host, NULL, "item 1");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, items[1].place, NULL, "NULL");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, items[1].size, 0, "size");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, items[1].row_bytes, UINT64_MAX / 2, "overflows");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, items[1].host_memory, KVSTOW_MEMORY_DEVICE, "host_memory");
    ASSERT_REFUSED_WITH(KVSTOW_TO_DEVICE, items[1].row_count, 5, "item 1");
    ASSERT_REFUSED_WITH(KVSTOW_TO_DEVICE, places[1].buffer, NULL, "item 1");
    ASSERT_REFUSED_WITH(KVSTOW_TO_DEVICE, places[1].device, KVSTOW_MOST_DEVICES, "no device 64");
    setting *paged = make(KVSTOW_TO_DEVICE);
    paged->places[1].page_rows = paged->places[1].page_count = 2;
    paged->places[1].pages = pages;
    assert_refused(paged, "item 1");
}

static void destinations_may_not_overlap_but_sources_may(void **state)
{
    (void)state;
    ASSERT_REFUSED_WITH(KVSTOW_TO_DEVICE, places[1].offset, BYTES / 2 - 1, "overlap");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, items[1].host, spoiled->host + BYTES / 2 - 1, "overlap");
    setting *twice = make(KVSTOW_TO_DEVICE);
    twice->items[1].host = twice->host;
    assert_ok(kvstow_copy(twice->copier, &twice->request));
    assert_null(memchr(twice->device, 'd', BYTES));
}

static void every_device_needs_exactly_one_ordering(void **state)
{
    (void)state;
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, request.order_count, 0, "no ordering");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, request.order_count, 2, "two orders");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, request.orders, NULL, "NULL");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, orders[0].after, KVSTOW_AFTER_UNSET, "no ordering");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, orders[0].after, KVSTOW_AFTER_EVENT, "NULL event");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, places[1].device, 3, "device 3");
}

static void malformed_calls_are_refused(void **state)
{
    (void)state;
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, copier, NULL, "copier");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, request.direction, 0, "direction");
    ASSERT_REFUSED_WITH(KVSTOW_TO_HOST, request.items, NULL, "items");
    setting *good = make(KVSTOW_TO_HOST);
    kvstow_copier *copier = good->copier;
    assert_fails(KVSTOW_INVALID, "request", kvstow_copy(copier, NULL));
    assert_fails(KVSTOW_INVALID, "no ordering",
                 kvstow_copy_to_host(copier, good->host, good->device, 0, 1, NULL));
    assert_fails(KVSTOW_INVALID, "overflows",
                 kvstow_copy_to_device(copier, good->device, UINT64_MAX, good->host, 2, &rig_idle));
    assert_fails(KVSTOW_INVALID, "no device", kvstow_copy_order_stream(copier, UINT32_MAX, NULL));
    assert_fails(KVSTOW_INVALID, "stats", kvstow_copier_get_stats(copier, NULL));
    assert_fails(KVSTOW_INVALID, "copier", kvstow_copy_wait(NULL));
    assert_ok(kvstow_copy_to_host(copier, NULL, NULL, 0, 0, &rig_idle));
    kvstow_copier_close(NULL);
}

static void assert_no_copier(kvstow_copier_options options, kvstow_status status, const char *words)
{
    options.size = sizeof options;
    kvstow_copier *copier = NULL;
    assert_fails(status, words, kvstow_copier_open(&options, &copier));
    assert_null(copier);
}

static void bad_options_and_tables_are_refused_by_name(void **state)
{
    (void)state;
    assert_no_copier((kvstow_copier_options){.backend_name = "cu\nda"}, KVSTOW_INVALID, "cu?da");
    assert_no_copier((kvstow_copier_options){.kernel = 3}, KVSTOW_INVALID, "kernel");
    assert_no_copier((kvstow_copier_options){.threads = 1000}, KVSTOW_INVALID, "threads");
    kvstow_backend table = *rig_backend;
    assert_no_copier((kvstow_copier_options){.backend_name = "host", .backend = &table},
                     KVSTOW_INVALID, "both");
    table.event_query = NULL;
    assert_no_copier((kvstow_copier_options){.backend = &table}, KVSTOW_INVALID, "event_query");
    table = *rig_backend;
    table.host_unregister = NULL;
    assert_no_copier((kvstow_copier_options){.backend = &table}, KVSTOW_INVALID, "host_unregister");
    table = *rig_backend;
    table.flags |= 1U << 20;
    assert_no_copier((kvstow_copier_options){.backend = &table}, KVSTOW_UNSUPPORTED, "flag");
}

static void without_a_runtime_the_default_copies_only_host_memory(void **state)
{
    (void)state;
    setting *good = make(KVSTOW_TO_HOST);
    kvstow_copier *copier = NULL;
    assert_ok(kvstow_copier_open(NULL, &copier));
    assert_fails(KVSTOW_UNAVAILABLE, "no usable CUDA or HIP", kvstow_copy(copier, &good->request));
    good->places[0].memory = good->places[1].memory = KVSTOW_MEMORY_HOST;
    good->request.order_count = 0;
    assert_ok(kvstow_copy(copier, &good->request));
    assert_null(memchr(good->host, 'h', BYTES));
    kvstow_copier_close(copier);
}

static void a_refused_allocation_or_thread_leaks_nothing(void **state)
{
    (void)state;
    const size_t bytes = 3 * KVS_MIB;
    unsigned char *from = test_allocate(bytes, 1), *to = test_allocate(bytes, 1);
    test_random_fill(&(test_random){1}, from, bytes);
    kvstow_copier_options options = {.size = sizeof options, .backend_name = "host", .threads = 2};
    bool refused = true;
    for (uint64_t nth = 1; refused; nth++) {
        memset(to, 0, bytes);
        test_system_fail(TEST_ANY_REQUEST, nth, true);
        kvstow_copier *copier = NULL;
        kvstow_status status = kvstow_copier_open(&options, &copier);
        if (status == KVSTOW_OK)
            status = kvstow_copy_to_host(copier, to, from, 0, bytes, &rig_idle);
        kvstow_copier_close(copier);
        refused = test_system_recover();
        assert_true(status == KVSTOW_OK ? memcmp(from, to, bytes) == 0
                                        : refused && status == KVSTOW_NO_MEMORY);
        assert_int_equal(test_system_live(TEST_ANY_REQUEST), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_unspoiled_request_is_copied),
        TEST(a_fault_in_the_last_item_changes_nothing),
        TEST(destinations_may_not_overlap_but_sources_may),
        TEST(every_device_needs_exactly_one_ordering),
        TEST(malformed_calls_are_refused),
        TEST(bad_options_and_tables_are_refused_by_name),
        TEST(without_a_runtime_the_default_copies_only_host_memory),
        TEST(a_refused_allocation_or_thread_leaks_nothing),
    };
    return rig_open("host") ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
