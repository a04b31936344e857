/* State is shared only between equal layouts, salts, media and tokens. */
#include "support/support.h"

/* Each of the two round-trips, and neither hits the other. */
static void assert_apart(const kvstow_layout *a, const kvstow_prompt *in_a, const kvstow_layout *b,
                         const kvstow_prompt *in_b)
{
    size_t mark = test_mark();
    kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB});
    assert_ok(test_park(store, a, in_a, NULL));
    assert_int_equal(test_probe(store, b, in_b).common_tokens, 0);
    assert_ok(test_park(store, b, in_b, NULL));
    assert_int_equal(test_resume(store, a, in_a), in_a->token_count);
    assert_int_equal(test_resume(store, b, in_b), in_b->token_count);
    test_release_to(mark);
}

static const kvstow_layout *layout_of(kvstow_region first, kvstow_region second)
{
    kvstow_region regions[] = {first, second};
    return test_layout((kvstow_layout_spec){.regions = regions, .region_count = 2});
}

static kvstow_region named(const char *name, kvstow_region region)
{
    region.name = name;
    return region;
}

static void layouts_of_equal_size_and_other_shape_never_hit_each_other(void **state)
{
    (void)state;
    kvstow_region rows = test_rows_region(2, 32, 1, 0), k = named("k", rows), v = named("v", rows);
    const kvstow_layout *others[] = {
        layout_of(v, k),
        layout_of(named("kv", rows), named("", rows)),
        layout_of(k, named("v", test_rows_region(4, 16, 1, 0))),
        layout_of(k, named("v", test_rows_region(2, 64, 2, 0))),
        layout_of(k, named("v", test_rows_region(2, 32, 1, 1))),
        layout_of(k, named("v", test_running_region(64 * 40))),
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_apart(layout_of(k, v), test_prompt(1, 40), others[i], test_prompt(1, 40));
}

static void any_change_of_identity_generation_or_shard_is_a_miss(void **state)
{
    (void)state;
    kvstow_layout_spec base = test_layout_spec(test_hybrid_layout(16)), changed[5];
    base.identity = "weights\0bf16";
    base.identity_bytes = 12;
    base.shard_count = 2;
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        changed[i] = base;
    changed[0].identity = "weights\0fp16";
    changed[1].identity_bytes = 13;
    changed[2].generation = (uint64_t)1 << 32;
    changed[3].shard_index = 1;
    changed[4].shard_count = 4;
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        assert_apart(test_layout(base), test_prompt(1, 40), test_layout(changed[i]),
                     test_prompt(1, 40));
}

static void the_name_the_cost_and_spelled_out_defaults_are_no_part_of_the_identity(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    kvstow_region region = {.size = sizeof region, .row_bytes = 8};
    const kvstow_layout *terse =
        test_layout((kvstow_layout_spec){.regions = &region, .region_count = 1});
    kvstow_layout_spec spec = test_layout_spec(terse);
    assert_int_equal(spec.chunk_tokens, 256);
    assert_int_equal(spec.shard_count, 1);
    assert_int_equal(spec.recompute_ns_per_token, 100000);
    assert_int_equal(spec.regions[0].planes, 1);
    assert_int_equal(spec.regions[0].tokens_per_row, 1);
    spec.name = "another name";
    spec.recompute_ns_per_token = 7;
    assert_ok(test_park(store, terse, test_prompt(1, 40), NULL));
    kvstow_hit *hit = test_find(store, terse, test_prompt(1, 40));
    assert_int_equal(test_resume_hit(hit, test_layout(spec), test_prompt(1, 40)), 40);
    assert_int_equal(test_resume(store, test_layout(spec), test_prompt(1, 40)), 40);
}

static void nothing_is_shared_across_salts(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 40), *salted = test_salted(prompt, "a");
    kvstow_prompt with_a_zero = *salted;
    with_a_zero.salt_bytes = 2;
    assert_apart(layout, salted, layout, prompt);
    assert_apart(layout, salted, layout, test_salted(prompt, "b"));
    assert_apart(layout, salted, layout, &with_a_zero);
}

static void no_match_passes_the_start_of_a_medium_that_differs(void **state)
{
    (void)state;
    static const uint64_t positions[] = {0, 1, 15, 16, 17, 39};
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *text = test_prompt(1, 41);
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB});
        uint64_t at = positions[i];
        const kvstow_prompt *first = test_with_medium(text, at, 0);
        const kvstow_prompt *one_bit_apart = test_with_medium(text, at, (uint64_t)1 << 63);
        assert_ok(test_park(store, layout, first, NULL));
        assert_int_equal(test_resume(store, layout, text), at);
        assert_int_equal(test_resume(store, layout, one_bit_apart), at);
        assert_int_equal(test_resume(store, layout, test_with_medium(text, at + 1, 0)), at);
        assert_int_equal(test_resume(store, layout, test_with_medium(first, at + 1, 0)), at + 1);
        assert_ok(test_park(store, layout, one_bit_apart, NULL));
        assert_int_equal(test_resume(store, layout, one_bit_apart), 41);
        assert_int_equal(test_resume(store, layout, first), 41);
    }
}

static void a_branch_never_inherits_its_siblings_draft_row(void **state)
{
    (void)state;
    const kvstow_layout *layout =
        layout_of(test_rows_region(2, 32, 1, 0), test_rows_region(2, 32, 1, 1));
    const kvstow_prompt *first = test_prompt(1, 300);
    for (uint64_t shared = 254; shared <= 258; shared++) {
        kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB});
        const kvstow_prompt *second = test_branch(first, shared, 2, 20);
        assert_ok(test_park(store, layout, first, NULL));
        assert_int_equal(test_resume(store, layout, second), shared - 1);
        assert_ok(test_park(store, layout, second, NULL));
        assert_int_equal(test_resume(store, layout, second), shared + 20);
        assert_int_equal(test_resume(store, layout, first), 300);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(layouts_of_equal_size_and_other_shape_never_hit_each_other),
        TEST(any_change_of_identity_generation_or_shard_is_a_miss),
        TEST(the_name_the_cost_and_spelled_out_defaults_are_no_part_of_the_identity),
        TEST(nothing_is_shared_across_salts),
        TEST(no_match_passes_the_start_of_a_medium_that_differs),
        TEST(a_branch_never_inherits_its_siblings_draft_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
