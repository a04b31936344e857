/* A layout that makes no sense is refused with a message that names the cause. */
#include "support/support.h"

#define assert_refused(words, spec) assert_fails(KVSTOW_INVALID, words, create(spec))

static kvstow_status create(kvstow_layout_spec spec)
{
    kvstow_layout *layout = NULL;
    kvstow_status status = kvstow_layout_create(&spec, &layout);
    assert_int_equal(layout != NULL, status == KVSTOW_OK);
    kvstow_layout_release(layout);
    return status;
}

static kvstow_layout_spec good_spec(void)
{
    return test_layout_spec(test_hybrid_layout(16));
}

static kvstow_layout_spec with_last_region(kvstow_region region)
{
    kvstow_region *regions = test_allocate(2, sizeof *regions);
    regions[0] = test_rows_region(1, 8, 1, 0);
    regions[1] = region;
    kvstow_layout_spec spec = good_spec();
    spec.regions = regions;
    spec.region_count = 2;
    return spec;
}

static void a_spec_needs_an_identity_regions_and_a_shard_that_exists(void **state)
{
    (void)state;
    kvstow_layout_spec specs[7];
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        specs[i] = good_spec();
    specs[0].identity = NULL;
    specs[1].identity_bytes = 0;
    specs[2].regions = NULL;
    specs[3].region_count = 0;
    specs[4].region_count = SIZE_MAX;
    specs[5].shard_index = 1;
    specs[6].chunk_tokens = 65537;
    static const char *const words[] = {"identity", "identity",    "regions",     "regions",
                                        "regions",  "shard_index", "chunk_tokens"};
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        assert_refused(words[i], specs[i]);
}

static void a_region_needs_the_fields_of_its_kind_and_no_others(void **state)
{
    (void)state;
    assert_refused("row_bytes", with_last_region(test_rows_region(1, 0, 1, 0)));
    assert_refused("largest_bytes", with_last_region(test_running_region(0)));
    kvstow_region region = test_running_region(8);
    region.lookahead = 1;
    assert_refused("region 1 is running", with_last_region(region));
    region.kind = KVSTOW_REGION_ROWS;
    assert_refused("set its kind", with_last_region(region));
    region.kind = 2;
    assert_refused("unknown kind", with_last_region(region));
}

static void sizes_that_overflow_are_refused(void **state)
{
    (void)state;
    assert_refused("overflow", with_last_region(test_rows_region(1, UINT64_MAX, 1, 0)));
    assert_refused("overflow", with_last_region(test_rows_region(1 << 16, KVS_GIB << 18, 1, 0)));
    assert_refused("overflow", with_last_region(test_running_region(UINT64_MAX)));
    assert_refused("lookahead", with_last_region(test_rows_region(1, 8, 1, UINT32_MAX)));
    assert_refused("tokens_per_row", with_last_region(test_rows_region(1, 8, UINT32_MAX, 0)));
}

static void the_largest_layout_is_refused_for_room_and_does_not_wrap(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    kvstow_region regions[] = {test_rows_region(1, 2 * KVS_GIB, 1, 0),
                               test_running_region(KVS_GIB << 18)};
    kvstow_park_request request = {
        .size = sizeof request,
        .layout = test_layout((kvstow_layout_spec){.regions = regions, .region_count = 2}),
        .prompt = test_prompt(1, 70000)};
    kvstow_operation *park = NULL;
    assert_status(KVSTOW_NO_ROOM, kvstow_park_begin(store, &request, &park));
    assert_null(park);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_spec_needs_an_identity_regions_and_a_shard_that_exists),
        TEST(a_region_needs_the_fields_of_its_kind_and_no_others),
        TEST(sizes_that_overflow_are_refused),
        TEST(the_largest_layout_is_refused_for_room_and_does_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
