/* What short-lived workers leave behind on the GPU and in the process. */
#include "gpu/driver.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WARM_WORKERS 100
#define PAGES 16
#define PAGE_BYTES 4096
#define MOST_GROWTH_BYTES ((int64_t)(2 * KVS_MIB))

typedef struct work {
    kvstow_copier *copier;
    kvstow_copy_request request;
    kvstow_status status;
} work;

static void *run_worker(void *argument)
{
    work *given = argument;
    given->status = kvstow_copy(given->copier, &given->request);
    return NULL;
}

static void run_workers(work *given, const rig_buffer *buffer, uint64_t count)
{
    unsigned char *host = given->request.items->host;
    for (uint64_t i = 0; i < count; i++) {
        memset(host, 0, PAGE_BYTES);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, run_worker, given), 0);
        pthread_join(thread, NULL);
        assert_int_equal(given->status, KVSTOW_OK);
        assert_int_equal(
            memcmp(host,
                   buffer->pinned + given->request.items->place->pages[0] * (size_t)PAGE_BYTES,
                   PAGE_BYTES),
            0);
    }
}

static int64_t used_gpu_bytes(void)
{
    size_t free_bytes = 0, total_bytes = 0;
    assert_int_equal(driver.read_memory(&free_bytes, &total_bytes), 0);
    return (int64_t)(total_bytes - free_bytes);
}

static int64_t resident_bytes(void)
{
    char line[256] = "", *rest = NULL;
    FILE *file = fopen("/proc/self/statm", "r");
    assert_true(file && fgets(line, sizeof line, file));
    assert_int_equal(fclose(file), 0);
    (void)strtoll(line, &rest, 10);
    return strtoll(rest, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void short_lived_workers_keep_no_memory(void **state)
{
    (void)state;
    rig_buffer *buffer = rig_buffer_make((uint64_t)PAGES * PAGE_BYTES);
    test_random random = {1};
    test_random_fill(&random, buffer->pinned, buffer->bytes);
    rig_move(buffer, KVSTOW_TO_DEVICE);
    uint32_t pages[PAGES];
    test_random_order(&random, pages, PAGES);
    kvstow_place place = {.size = sizeof place,
                          .memory = KVSTOW_MEMORY_DEVICE,
                          .buffer = buffer->device,
                          .buffer_bytes = buffer->bytes,
                          .page_rows = 1,
                          .pages = pages,
                          .page_count = PAGES};
    kvstow_copy_item item = {.size = sizeof item,
                             .place = &place,
                             .row_bytes = PAGE_BYTES,
                             .row_count = PAGES,
                             .host = test_allocate(PAGES, PAGE_BYTES)};
    kvstow_order order = {sizeof order, 0, KVSTOW_AFTER_STREAM, NULL};
    work given = {.copier = rig_copier((kvstow_copier_options){0}),
                  .request = {sizeof given.request, KVSTOW_TO_HOST, &item, 1, &order, 1}};

    /* The first ones fill the pools, kvstow's and the driver's. */
    run_workers(&given, buffer, WARM_WORKERS);
    uint64_t workers = test_setting("KVSTOW_TEST_WORKERS", 5000);
    kvstow_copier_stats before = rig_stats(given.copier);
    int64_t gpu_bytes = used_gpu_bytes(), host_bytes = resident_bytes();
    run_workers(&given, buffer, workers);
    gpu_bytes = used_gpu_bytes() - gpu_bytes;
    host_bytes = resident_bytes() - host_bytes;
    print_message("after %" PRIu64 " workers, GPU memory has grown by %" PRId64
                  " bytes and RSS by %" PRId64 "\n",
                  workers, gpu_bytes, host_bytes);

    kvstow_copier_stats after = rig_stats(given.copier);
    assert_int_equal(after.lanes, 0);
    assert_int_equal(after.lanes_created, before.lanes_created + workers);
    assert_int_equal(after.pinned_bytes, before.pinned_bytes);
    assert_true(gpu_bytes < MOST_GROWTH_BYTES);
    assert_true(host_bytes < MOST_GROWTH_BYTES);
}

int main(void)
{
    if (!driver_open())
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {TEST(short_lived_workers_keep_no_memory)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    rig_close();
    return failed;
}
