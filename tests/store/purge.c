/* Purged state never comes back. */
#include "support/support.h"

enum {
    GOOD_RUN,
    POISONED_RUN
};

static test_engine *poisoned_engine(const kvstow_layout *layout, const kvstow_prompt *prompt)
{
    test_engine *engine = test_engine_after(layout, prompt);
    test_engine_fill(engine, prompt, POISONED_RUN);
    return engine;
}

static void a_hit_ends_at_the_purge_and_the_next_park_replaces_the_rest(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 50);
    kvstow_store *store = test_store((kvstow_store_options){0});
    for (uint64_t position = 0; position < 50; position++) {
        if (position)
            assert_ok(test_park(store, layout, test_prefix(prompt, position), NULL));
        test_engine *engine = poisoned_engine(layout, prompt);
        assert_ok(kvstow_park(store, &engine->request, &engine->placement, NULL));
        assert_ok(kvstow_purge(store, layout, prompt, position));
        assert_int_equal(test_resume(store, layout, prompt), position);
        assert_ok(test_park(store, layout, prompt, NULL));
        assert_int_equal(test_resume(store, layout, prompt), 50);
        assert_ok(kvstow_remove(store, layout, prompt));
    }
    assert_int_equal(test_stats(store).purges, 50);
}

static void a_purge_takes_descendants_and_pins_and_leaves_earlier_branches(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 90), *stem = test_prefix(prompt, 37);
    const kvstow_prompt *sibling = test_branch(prompt, 37, 2, 30);
    const kvstow_prompt *descendant = test_branch(prompt, 38, 2, 30);
    const kvstow_prompt *all[] = {prompt, stem, sibling, descendant};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        assert_ok(test_park(store, layout, all[i], NULL));
        assert_ok(kvstow_pin(store, layout, all[i]));
    }
    assert_ok(kvstow_purge(store, layout, prompt, 37));
    assert_int_equal(test_probe(store, layout, descendant).common_tokens, 37);
    assert_int_equal(test_resume(store, layout, prompt), 37);
    assert_int_equal(test_resume(store, layout, sibling), 67);
    assert_int_equal(test_stats(store).ram_pins, 2);

    assert_ok(kvstow_purge(store, layout, stem, 37));
    assert_int_equal(test_resume(store, layout, sibling), 37);
    assert_int_equal(test_stats(store).ram_pins, 1);
}

static void a_purge_of_a_layout_takes_every_salt_and_no_other_layout(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16), *other = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 50), *salted = test_salted(prompt, "a");
    assert_ok(test_park(store, layout, prompt, NULL));
    assert_ok(test_park(store, layout, salted, NULL));
    assert_ok(test_park(store, other, prompt, NULL));
    assert_ok(kvstow_purge(store, test_hybrid_layout(16), NULL, 0));
    assert_int_equal(test_probe(store, layout, prompt).common_tokens, 0);
    assert_int_equal(test_probe(store, layout, salted).common_tokens, 0);
    assert_int_equal(test_resume(store, other, prompt), 50);
}

static void a_hit_beyond_the_purge_fails_and_writes_nothing(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 50);
    assert_ok(test_park(store, layout, prompt, NULL));
    kvstow_hit *before = test_find(store, layout, test_prefix(prompt, 21));
    kvstow_hit *beyond = test_find(store, layout, test_prefix(prompt, 22));
    assert_ok(kvstow_purge(store, layout, prompt, 21));
    assert_ok(test_park(store, layout, prompt, NULL));
    test_engine *engine = test_engine_make(layout, 50, TEST_PAGED, 0);
    assert_fails(KVSTOW_PURGED, "purge", kvstow_resume(beyond, &engine->placement, NULL));
    assert_true(test_engine_is_poisoned(engine));
    assert_int_equal(test_resume_hit(before, layout, prompt), 21);
}

static void a_hit_whose_draft_row_saw_the_purged_token_fails(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    kvstow_region draft = test_rows_region(1, 32, 1, 1);
    const kvstow_layout *layout =
        test_layout((kvstow_layout_spec){.regions = &draft, .region_count = 1});
    const kvstow_prompt *prompt = test_prompt(1, 50);
    assert_ok(test_park(store, layout, prompt, NULL));
    kvstow_hit *hit = test_find(store, layout, prompt);
    assert_ok(kvstow_hit_shorten(hit, 20, NULL));
    assert_ok(kvstow_purge(store, layout, prompt, 20));
    test_engine *engine = test_engine_make(layout, 50, TEST_PAGED, 0);
    assert_status(KVSTOW_PURGED, kvstow_resume(hit, &engine->placement, NULL));
    assert_int_equal(test_resume(store, layout, prompt), 19);
}

static void a_park_in_flight_is_not_published_after_a_purge_of_its_prompt(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 90);
    for (uint64_t position = 10; position < 90; position += 20) {
        kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB});
        assert_ok(test_park(store, layout, test_prefix(prompt, 30), NULL));
        test_engine *engine = poisoned_engine(layout, prompt);
        kvstow_operation *park = test_park_begin(store, engine);
        assert_ok(kvstow_park_part(park, test_engine_part(engine, (test_part){.end_token = 80})));
        assert_ok(kvstow_purge(store, layout, prompt, position));
        kvstow_placement *rest = test_engine_part(engine, (test_part){.first_token = 80});
        assert_status(KVSTOW_PURGED, kvstow_park_part(park, rest));
        assert_status(KVSTOW_PURGED, test_wait(park));
        assert_int_equal(test_probe(store, layout, prompt).common_tokens, kvs_min(position, 30));
    }
}

static void a_resume_that_was_queued_before_the_purge_fails(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 50);
    assert_ok(test_park(store, layout, prompt, NULL));
    test_engine *engine = test_engine_make(layout, 50, TEST_PAGED, 0);
    assert_ok(kvstow_store_warm(store, UINT64_MAX, KVSTOW_FOREVER));
    test_system_hold_threads(true);
    kvstow_operation *resume = test_resume_start(test_find(store, layout, prompt), engine);
    assert_ok(kvstow_purge(store, layout, prompt, 10));
    test_system_hold_threads(false);
    assert_status(KVSTOW_PURGED, test_wait(resume));
    assert_true(test_engine_is_poisoned(engine));
}

static void a_hit_survives_the_purge_of_a_branch_that_came_later_in_its_chunk(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(64, 64);
    const kvstow_prompt *prompt = test_prompt(1, 60);
    assert_ok(test_park(store, layout, prompt, NULL));
    kvstow_hit *hit = test_find(store, layout, test_prefix(prompt, 10));
    assert_ok(test_park(store, layout, test_branch(prompt, 20, 2, 5), NULL));
    assert_ok(kvstow_purge(store, layout, prompt, 20));
    assert_ok(kvstow_purge(store, layout, prompt, 10));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_hit_ends_at_the_purge_and_the_next_park_replaces_the_rest),
        TEST(a_purge_takes_descendants_and_pins_and_leaves_earlier_branches),
        TEST(a_purge_of_a_layout_takes_every_salt_and_no_other_layout),
        TEST(a_hit_beyond_the_purge_fails_and_writes_nothing),
        TEST(a_hit_whose_draft_row_saw_the_purged_token_fails),
        TEST(a_park_in_flight_is_not_published_after_a_purge_of_its_prompt),
        TEST(a_resume_that_was_queued_before_the_purge_fails),
        TEST(a_hit_survives_the_purge_of_a_branch_that_came_later_in_its_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
