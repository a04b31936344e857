/* The calls that transfers and pinning make, as a fake CUDA driver counts them. */
#include "copy/pin.h"
#include "copy/rig.h"
#include "copy/transfer.h"
#include "os/library.h"
#include "os/thread.h"
#include "runtime/fake/fake_gpu.h"

#include <string.h>

#define REGIONS 4
#define CHUNKS 32
#define CHUNK_ROWS 64
#define ROW_BYTES 256
#define PLANES 2
#define SPAN_BYTES ((uint64_t)CHUNK_ROWS * PLANES * ROW_BYTES)
#define REGION_BYTES (CHUNKS * SPAN_BYTES)
#define SPANS ((size_t)REGIONS * CHUNKS)

static const fake_gpu *gpu;

/* Regions on some devices, and their spans in pinned memory, chunk by chunk as a store has them. */
typedef struct state_copy {
    kvstow_copier *copier;
    kvs_views views;
    kvs_span spans[SPANS];
    kvs_transfer transfer;
    kvstow_status status;
} state_copy;

static void release(void *thing)
{
    state_copy *made = thing;
    kvs_fence_close(made->transfer.fence);
    kvs_views_free(&made->views);
    kvstow_copier_close(made->copier);
}

static state_copy *make(kvstow_copier_options options, kvstow_place place, uint32_t planes,
                        uint32_t devices)
{
    gpu->reset(NULL);
    state_copy *made = test_own(test_allocate(1, sizeof *made), release);
    options.size = sizeof options;
    assert_ok(kvstow_copier_open(&options, &made->copier));
    kvs_shape shape = {planes, (uint64_t)ROW_BYTES * PLANES / planes, 0,
                       (uint64_t)CHUNKS * CHUNK_ROWS};
    place.memory = KVSTOW_MEMORY_DEVICE;
    place.buffer_bytes = REGION_BYTES;
    for (uint32_t region = 0; region < REGIONS; region++) {
        place.device = region % devices;
        place.buffer = gpu->allocate((int)place.device, REGION_BYTES);
        memset(gpu->contents(place.buffer), (int)region + 1, REGION_BYTES);
        assert_ok(kvs_views_add(&made->views, &place, &shape, "region", region));
    }
    unsigned char *host = gpu->allocate_pinned(SPANS * SPAN_BYTES);
    memset(host, 0, SPANS * SPAN_BYTES);
    for (size_t i = 0; i < SPANS; i++)
        made->spans[i] = (kvs_span){.view = &made->views.views[i % REGIONS],
                                    .first_row = i / REGIONS * CHUNK_ROWS,
                                    .row_count = CHUNK_ROWS,
                                    .bytes = SPAN_BYTES,
                                    .host = host + i * SPAN_BYTES,
                                    .pinning = 1};
    made->transfer =
        (kvs_transfer){.direction = KVSTOW_TO_HOST, .spans = made->spans, .span_count = SPANS};
    return made;
}

static void open_fence(state_copy *made)
{
    kvstow_order orders[] = {{sizeof *orders, 0, KVSTOW_AFTER_STREAM, NULL},
                             {sizeof *orders, 1, KVSTOW_AFTER_STREAM, NULL}};
    assert_ok(kvs_fence_open(made->copier, &made->views, false, orders, 2, &made->transfer.fence));
}

static fake_ledger read_ledger(void)
{
    fake_ledger ledger;
    gpu->read_ledger(&ledger);
    assert_int_equal(ledger.violations, 0);
    return ledger;
}

static fake_ledger run(state_copy *made)
{
    open_fence(made);
    assert_ok(kvs_transfer_run(made->copier, &made->transfer));
    for (size_t i = 0; i < SPANS; i++)
        assert_int_equal(made->spans[i].host[SPAN_BYTES - 1], i % REGIONS + 1);
    return read_ledger();
}

static void with_the_kernel_a_batch_is_one_launch_and_one_copy(void **state)
{
    (void)state;
    state_copy *made = make((kvstow_copier_options){0}, (kvstow_place){0}, 1, 1);
    fake_ledger first = run(made); /* It includes the kernel's proof. */
    kvs_fence_close(made->transfer.fence);
    fake_ledger both = run(made);
    bool built_in = rig_backend->kernel_launch != NULL;
    assert_int_equal(both.copies - first.copies, built_in ? 1 : REGIONS);
    assert_int_equal(both.calls[FAKE_LAUNCH] - first.calls[FAKE_LAUNCH], built_in);
}

static void without_the_kernel_a_region_is_one_2d_copy_across_chunks(void **state)
{
    (void)state;
    state_copy *made = make((kvstow_copier_options){.kernel = KVSTOW_OFF}, (kvstow_place){0}, 1, 1);
    fake_ledger ledger = run(made);
    assert_int_equal(ledger.calls[FAKE_COPY], REGIONS);
    assert_int_equal(ledger.copies_2d, REGIONS);
    assert_int_equal(rig_stats(made->copier).staged_bytes, 0);
}

static void without_the_kernel_interleaved_planes_cross_the_link_in_long_runs(void **state)
{
    (void)state;
    kvstow_place pages = {.page_rows = 4, .plane_stride = (uint64_t)4 * ROW_BYTES};
    fake_ledger ledger = run(make((kvstow_copier_options){.kernel = KVSTOW_OFF}, pages, PLANES, 1));
    assert_in_range(ledger.copies, REGIONS, REGIONS + 1);
    assert_int_equal(ledger.copies_2d, 0);
}

static void run_transfer(void *argument)
{
    state_copy *made = argument;
    made->status = kvs_transfer_run(made->copier, &made->transfer);
}

static void a_busy_device_does_not_hold_up_another(void **state)
{
    (void)state;
    state_copy *made = make((kvstow_copier_options){.kernel = KVSTOW_OFF}, (kvstow_place){0}, 1, 2);
    /* Staging makes a leg wait for its device before it ends. */
    for (size_t i = 0; i < SPANS; i++)
        made->spans[i].pinning = 0;
    gpu->hold(0, NULL);
    open_fence(made);
    kvs_thread thread;
    assert_true(kvs_system.start_thread(&thread, run_transfer, made));
    for (int waited_ms = 0; waited_ms < 60000; waited_ms++) {
        if (rig_stats(made->copier).to_host_bytes == SPANS * SPAN_BYTES)
            break;
        test_sleep_ms(1);
    }
    uint64_t queued_bytes = rig_stats(made->copier).to_host_bytes;
    gpu->release(0, NULL);
    kvs_thread_join(&thread);
    assert_int_equal(queued_bytes, SPANS * SPAN_BYTES);
    assert_ok(made->status);
}

static void a_transfer_cancelled_at_once_has_not_begun(void **state)
{
    (void)state;
    state_copy *made = make((kvstow_copier_options){0}, (kvstow_place){0}, 1, 2);
    atomic_bool cancel = true;
    made->transfer.cancel = &cancel;
    open_fence(made);
    assert_status(KVSTOW_CANCELLED, kvs_transfer_run(made->copier, &made->transfer));
    assert_false(made->transfer.began);
    assert_int_equal(made->transfer.landed_spans, 0);
    assert_int_equal(read_ledger().calls[FAKE_COPY], 0);
}

static void pinning_waits_for_a_context_and_leaves_room_for_staging(void **state)
{
    (void)state;
    gpu->reset(NULL);
    kvstow_copier *copier = rig_copier((kvstow_copier_options){.pinned_bytes = 65 * KVS_MIB});
    unsigned char *slabs = test_allocate(2, KVS_MIB);
    assert_status(KVSTOW_PENDING, kvs_copier_pin(copier, slabs, KVS_MIB));
    assert_int_equal(read_ledger().context_references, 0);

    gpu->allocate(2, 1);
    assert_ok(kvs_copier_pin(copier, slabs, KVS_MIB));
    assert_int_equal(read_ledger().devices_used, 1U << 2);
    assert_status(KVSTOW_NO_ROOM, kvs_copier_pin(copier, slabs + KVS_MIB, KVS_MIB));
    assert_true(kvs_copier_unpin(copier, slabs, KVS_MIB));
}

int main(void)
{
    kvs_library *library = kvs_library_load(FAKE_PATH);
    assert_non_null(library);
    gpu = ((fake_gpu_get_fn)kvs_library_function(library, "fake_gpu_get"))();
    assert_ok(kvstow_backend_find("cuda", &rig_backend, NULL));
    const struct CMUnitTest tests[] = {
        TEST(with_the_kernel_a_batch_is_one_launch_and_one_copy),
        TEST(without_the_kernel_a_region_is_one_2d_copy_across_chunks),
        TEST(without_the_kernel_interleaved_planes_cross_the_link_in_long_runs),
        TEST(a_busy_device_does_not_hold_up_another),
        TEST(a_transfer_cancelled_at_once_has_not_begun),
        TEST(pinning_waits_for_a_context_and_leaves_room_for_staging),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
