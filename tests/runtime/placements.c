/* Every arrangement resumes exactly, over several devices and host memory, by every route. */
#include "runtime/rig/rig.h"

static const unsigned site_sets[] = {
    ON(2),
    ON_FOUR_DEVICES,
    ON(1) | ON(3) | ON(SITE_HEAP),
    ON(0) | ON(SITE_HEAP) | ON(SITE_PINNED),
};

static door *try_every_arrangement(uint32_t kernel)
{
    door *way = door_open((kvstow_copier_options){.kernel = kernel}, 16 * KVS_MIB);
    uint64_t seed = 0;
    for (size_t sites = 0; sites < COUNT_OF(site_sets); sites++) {
        for (unsigned pair = 0; pair < TEST_ARRANGEMENTS * TEST_ARRANGEMENTS; pair++, seed++) {
            size_t mark = test_mark();
            chat *talk = chat_make(
                (chat_spec){.seed = seed,
                            .tokens = 70 + seed,
                            .sites = site_sets[sites],
                            .destination_sites = site_sets[(sites + pair) % COUNT_OF(site_sets)],
                            .arrangement = pair / TEST_ARRANGEMENTS,
                            .destination_arrangement = pair % TEST_ARRANGEMENTS,
                            .pinned = seed % 2});
            assert_true(door_round_trip(way, talk));
            test_release_to(mark);
        }
    }
    return way;
}

static void every_arrangement_is_exact_with_the_kernel_if_there_is_one(void **state)
{
    (void)state;
    door *way = try_every_arrangement(KVSTOW_DEFAULT);
    assert_int_equal(rig_ledger().calls[FAKE_LAUNCH] > 0, rig_has_kernel());
    assert_int_equal(door_stats(way).packed_bytes > 0, rig_has_kernel());
}

static void every_arrangement_is_exact_with_2d_and_batch_copies_alone(void **state)
{
    (void)state;
    try_every_arrangement(KVSTOW_OFF);
    fake_ledger ledger = rig_ledger();
    assert_int_equal(ledger.calls[FAKE_LAUNCH] + ledger.calls[FAKE_ALLOCATE], 0);
    assert_true(ledger.copies_2d > 0);
    assert_int_equal(ledger.batches > 0, rig_backend()->copy_batch != NULL);
}

/* Only a warm store has registered memory. The fake takes a batch with it for a violation. */
static void under_wsl_no_batch_copy_gets_registered_memory(void **state)
{
    (void)state;
    for (int wsl = 0; wsl < (rig_is_hip() ? 1 : 2); wsl++) {
        rig_restart(&(fake_settings){.on_demand = true, .wsl = wsl});
        door *way = door_open_without_kernel();
        assert_true(door_round_trip(way, chat_make((chat_spec){.seed = 1})));
        assert_ok(kvstow_store_warm(way->store, 4 * KVS_MIB, KVSTOW_FOREVER));
        assert_true(rig_ledger().registered_bytes > 0);
        uint64_t batches = rig_ledger().batches, staged_bytes = door_stats(way).staged_bytes;
        chat_spec pages = {.seed = 2,
                           .layout = test_plain_layout(16 * KVS_KIB, 0),
                           .tokens = 50,
                           .arrangement = TEST_PAGED,
                           .destination_arrangement = TEST_PAGED};
        assert_true(door_round_trip(way, chat_make(pages)));
        assert_int_equal(door_stats(way).staged_bytes, staged_bytes);
        assert_int_equal(rig_ledger().batches > batches, !wsl && rig_backend()->copy_batch);
    }
}

static void random_layouts_and_placements_are_exact(void **state)
{
    (void)state;
    rig_restart(&(fake_settings){0});
    test_random random = {test_setting("KVSTOW_TEST_SEED", 1)};
    door *ways[3] = {door_open((kvstow_copier_options){0}, 32 * KVS_MIB),
                     door_open((kvstow_copier_options){.kernel = KVSTOW_OFF}, 32 * KVS_MIB),
                     door_open((kvstow_copier_options){.pinned_bytes = KVS_MIB}, 32 * KVS_MIB)};
    for (size_t round = 0; round < 150 / TEST_THINNING; round++) {
        size_t mark = test_mark();
        chat_spec spec = {.seed = test_random_next(&random)};
        spec.layout = test_random_layout(&random);
        spec.tokens = test_random_between(&random, 1, 300);
        spec.sites = site_sets[test_random_next(&random) % COUNT_OF(site_sets)];
        spec.destination_sites = site_sets[test_random_next(&random) % COUNT_OF(site_sets)];
        spec.arrangement = test_random_next(&random) % TEST_ARRANGEMENTS;
        spec.destination_arrangement = test_random_next(&random) % TEST_ARRANGEMENTS;
        spec.pinned = test_random_chance(&random, 50);
        assert_true(door_round_trip(ways[round % 3], chat_make(spec)));
        test_release_to(mark);
    }
}

/* With the kernel it takes a second stream. */
static void a_state_of_several_batches_is_exact(void **state)
{
    (void)state;
    chat *talk = chat_make((chat_spec){.layout = test_recurrent_layout(32 * KVS_KIB, KVS_MIB, 50),
                                       .tokens = 540,
                                       .arrangement = TEST_PAGED,
                                       .destination_arrangement = TEST_STRIDED,
                                       .pinned = true});
    for (uint32_t kernel = rig_has_kernel() ? KVSTOW_ON : KVSTOW_OFF; kernel <= KVSTOW_OFF;
         kernel++) {
        door *way = door_open((kvstow_copier_options){.kernel = kernel}, 0);
        assert_true(door_round_trip(way, talk));
        door_close(way);
    }
}

static void neighbouring_runs_become_one_copy(void **state)
{
    (void)state;
    door *way = door_open_without_kernel();
    chat *talk = chat_make((chat_spec){.layout = test_plain_layout(256, 0), .pinned = true});
    assert_ok(door_park(way, talk));
    assert_in_range(rig_ledger().copies, 1, 2);
}

/* Device memory takes room only where it is written. */
static void planes_further_apart_than_the_largest_pitch_are_copied(void **state)
{
    (void)state;
    enum {
        PLANES = 3,
        ROW_BYTES = 32 * 1024
    };
    uint64_t stride = 2 * KVS_GIB + 4096, bytes = (PLANES - 1) * stride + ROW_BYTES;
    door *way = door_open_without_kernel();
    kvstow_place place = {.size = sizeof place,
                          .memory = KVSTOW_MEMORY_DEVICE,
                          .buffer = test_own(gpu->allocate(0, bytes), gpu->free),
                          .buffer_bytes = bytes,
                          .plane_stride = stride};
    unsigned char *host = test_allocate(PLANES, ROW_BYTES);
    test_random_fill(&(test_random){1}, host, PLANES * ROW_BYTES);
    kvstow_copy_item item = {sizeof item, &place, ROW_BYTES, .planes = PLANES, .host = host};
    kvstow_order order = {sizeof order, .after = KVSTOW_AFTER_IDLE};
    kvstow_copy_request request = {sizeof request, KVSTOW_TO_DEVICE, &item, 1, &order, 1};
    assert_ok(kvstow_copy(way->copier, &request));
    for (uint64_t plane = 0; plane < PLANES; plane++)
        assert_memory_equal(gpu->contents(place.buffer) + plane * stride, host + plane * ROW_BYTES,
                            ROW_BYTES);
}

static void plain_bytes_cross_at_any_offset(void **state)
{
    (void)state;
    door *way = door_open_plain();
    size_t bytes = 5 * KVS_MIB + 3;
    unsigned char *sent = test_allocate(bytes, 1), *received = test_allocate(bytes, 1);
    test_random_fill(&(test_random){1}, sent, bytes);
    void *buffer = test_own(gpu->allocate(3, bytes + 7), gpu->free);
    kvstow_order order = {sizeof order, 3, KVSTOW_AFTER_STREAM, NULL};
    assert_ok(kvstow_copy_to_device(way->copier, buffer, 7, sent, bytes, &order));
    assert_memory_equal(gpu->contents(buffer) + 7, sent, bytes);
    assert_ok(kvstow_copy_to_host(way->copier, received, buffer, 7, bytes, &order));
    assert_memory_equal(received, sent, bytes);
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(every_arrangement_is_exact_with_the_kernel_if_there_is_one),
        BOTH_TESTS(every_arrangement_is_exact_with_2d_and_batch_copies_alone),
        STORE_TEST(under_wsl_no_batch_copy_gets_registered_memory),
        BOTH_TESTS(random_layouts_and_placements_are_exact),
        COPY_TEST(a_state_of_several_batches_is_exact),
        BOTH_TESTS(neighbouring_runs_become_one_copy),
        COPY_TEST(planes_further_apart_than_the_largest_pitch_are_copied),
        COPY_TEST(plain_bytes_cross_at_any_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
