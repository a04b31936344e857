/* Random trials on each route that the copier's options can choose. */
#include "copy/trial.h"

static kvstow_copier_stats run(kvstow_copier_options options, uint64_t seed, uint64_t large_bytes)
{
    kvstow_copier *copier = rig_copier(options);
    trials_run(copier, test_setting("KVSTOW_TEST_SEED", 0) + seed,
               (unsigned)test_setting("KVSTOW_TEST_TRIALS", 160 / TEST_THINNING), KVS_MIB,
               large_bytes);
    kvstow_copier_stats stats = rig_stats(copier);
    assert_true(stats.to_host_bytes > 0 && stats.to_device_bytes > 0);
    assert_int_equal(stats.retries, 0);
    return stats;
}

static bool is_gpu(void)
{
    return !(rig_backend->flags & KVSTOW_BACKEND_CPU);
}

static void random_rows_land_exactly_by_default(void **state)
{
    (void)state;
    kvstow_copier_stats stats = run((kvstow_copier_options){0}, 1, 36 * KVS_MIB);
    assert_int_equal(stats.packed_bytes > 0, rig_backend->kernel_launch != NULL);
    assert_int_equal(stats.staged_bytes > 0, is_gpu());
    assert_int_equal(stats.unstaged_bytes, 0);
    assert_true(stats.pinned_bytes <= 64 * KVS_MIB);
}

static void random_rows_land_exactly_without_the_kernel(void **state)
{
    (void)state;
    kvstow_copier_stats stats = run((kvstow_copier_options){.kernel = KVSTOW_OFF}, 2, 9 * KVS_MIB);
    assert_int_equal(stats.packed_bytes + stats.bounce_bytes + stats.unstaged_bytes, 0);
}

static void random_rows_land_exactly_with_little_pinned_memory(void **state)
{
    (void)state;
    for (uint32_t kernel = KVSTOW_ON; kernel <= KVSTOW_OFF; kernel++) {
        kvstow_copier_options options = {.pinned_bytes = KVS_MIB, .kernel = kernel, .threads = 3};
        kvstow_copier_stats stats = run(options, 2 + kernel, 3 * KVS_MIB);
        assert_int_equal(stats.pinned_bytes, is_gpu() ? KVS_MIB : 0);
        assert_int_equal(stats.unstaged_bytes, 0);
    }
}

static void random_rows_land_exactly_with_staging_turned_off(void **state)
{
    (void)state;
    kvstow_copier_options options = {.stage_first = KVSTOW_OFF, .threads = 1};
    kvstow_copier_stats stats = run(options, 5, 2 * KVS_MIB);
    assert_int_equal(stats.staged_bytes, 0);
    assert_int_equal(stats.unstaged_bytes > 0, is_gpu());
}

static void random_rows_land_exactly_with_nothing_pinned(void **state)
{
    (void)state;
    kvstow_copier_stats stats =
        run((kvstow_copier_options){.pinned_bytes = KVSTOW_NONE}, 6, 2 * KVS_MIB);
    assert_int_equal(stats.pinned_bytes + stats.staged_bytes, 0);
}

int trials_run_all_routes(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_rows_land_exactly_by_default),
        TEST(random_rows_land_exactly_without_the_kernel),
        TEST(random_rows_land_exactly_with_little_pinned_memory),
        TEST(random_rows_land_exactly_with_staging_turned_off),
        TEST(random_rows_land_exactly_with_nothing_pinned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
