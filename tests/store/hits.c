/* A hit is exact to the token, and a turn costs only what is new. */
#include "support/support.h"

static kvstow_match probe_within(kvstow_store *store, const kvstow_layout *layout,
                                 const kvstow_prompt *prompt, uint64_t limit)
{
    kvstow_match match = {.size = sizeof match};
    kvstow_status status = kvstow_probe(store, layout, prompt, limit, &match);
    assert_status(match.tokens ? KVSTOW_OK : KVSTOW_MISS, status);
    return match;
}

static void hits_are_not_rounded_to_chunks(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layouts[] = {test_plain_layout(64, 0), test_hybrid_layout(0)};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        for (uint64_t tokens = 797; tokens <= 8 * 797; tokens += 797) {
            assert_int_equal(test_resume(store, layouts[i], test_prompt(1, tokens)), tokens - 797);
            assert_ok(test_park(store, layouts[i], test_prompt(1, tokens), NULL));
        }
    }
}

static void a_turn_moves_its_new_rows_and_one_checkpoint(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_recurrent_layout(64, 5000, 0);
    kvstow_result result;
    for (uint64_t tokens = 97; tokens <= 8 * 97; tokens += 97) {
        assert_ok(test_park(store, layout, test_prompt(1, tokens), &result));
        assert_int_equal(result.tokens, tokens);
        assert_int_equal(result.stored_tokens, tokens - 97);
        assert_int_equal(result.row_bytes, 97 * 64);
        assert_int_equal(result.checkpoint_bytes, 5000);
    }
    uint64_t used_bytes = test_stats(store).ram_used_bytes;
    assert_ok(test_park(store, layout, test_prompt(1, 8 * 97), &result));
    assert_int_equal(result.row_bytes + result.checkpoint_bytes, 0);
    assert_int_equal(test_stats(store).ram_used_bytes, used_bytes);
}

static void conversations_store_their_shared_prefix_once(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(4096, 16);
    const kvstow_prompt *system = test_prompt(1, 200);
    for (uint64_t chat = 1; chat <= 10; chat++)
        assert_ok(test_park(store, layout, test_branch(system, 200, chat, 20), NULL));
    assert_in_range(test_stats(store).ram_used_bytes, (200 + 10 * 20) * 4096,
                    (200 + 10 * (20 + 16)) * 4096);
}

static void rows_alone_hit_at_any_whole_row_within_the_limit(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    kvstow_region regions[] = {test_rows_region(1, 8, 2, 0), test_rows_region(1, 8, 3, 0)};
    const kvstow_layout *layout = test_layout(
        (kvstow_layout_spec){.regions = regions, .region_count = 2, .chunk_tokens = 16});
    const kvstow_prompt *prompt = test_prompt(1, 50);
    assert_ok(test_park(store, layout, prompt, NULL));
    for (uint64_t limit = 0; limit < 50; limit++) {
        assert_int_equal(probe_within(store, layout, prompt, limit).tokens, limit - limit % 6);
        assert_int_equal(probe_within(store, layout, prompt, limit).common_tokens, 50);
        assert_int_equal(test_resume(store, layout, test_branch(prompt, limit, 2, 9)),
                         limit - limit % 6);
    }
    assert_int_equal(probe_within(store, layout, prompt, UINT64_MAX).tokens, 50);
}

static void a_miss_with_running_regions_says_where_to_put_a_checkpoint(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *first = test_prompt(1, 200), *second = test_branch(first, 190, 2, 30);
    assert_ok(test_park(store, layout, first, NULL));
    kvstow_match match = test_probe(store, layout, second);
    assert_int_equal(match.tokens + match.bytes, 0);
    assert_int_equal(match.common_tokens, 190);

    kvstow_result result;
    assert_ok(test_park(store, layout, test_prefix(second, 190), &result));
    assert_int_equal(result.row_bytes, 0);
    assert_int_equal(test_resume(store, layout, test_branch(first, 190, 3, 30)), 190);
    assert_int_equal(test_resume(store, layout, first), 200);
}

static void turns_resume_at_the_last_boundary_when_thinking_leaves_the_history(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){.kept_checkpoints = 2});
    const kvstow_layout *layout = test_hybrid_layout(0);
    for (uint64_t boundary = 150; boundary <= 10 * 150; boundary += 150) {
        const kvstow_prompt *history = test_prompt(1, boundary);
        assert_int_equal(test_resume(store, layout, history), boundary - 150);
        assert_ok(test_park(store, layout, history, NULL));
        assert_ok(test_park(store, layout, test_branch(history, boundary, 2, 400), NULL));
    }
}

static void a_hit_shortens_to_an_earlier_checkpoint_or_stays_as_it_was(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    for (uint64_t tokens = 30; tokens <= 90; tokens += 30)
        assert_ok(test_park(store, layout, test_prompt(1, tokens), NULL));
    const kvstow_prompt *prompt = test_prompt(1, 100);
    kvstow_hit *hit = test_find(store, layout, prompt);
    assert_status(KVSTOW_MISS, kvstow_hit_shorten(hit, 29, NULL));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 90);
    kvstow_match match = {.size = sizeof match};
    assert_ok(kvstow_hit_shorten(hit, 89, &match));
    assert_int_equal(match.tokens, 60);
    assert_ok(kvstow_hit_shorten(hit, 100, NULL));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 60);
}

static void prompts_below_the_minimum_are_not_parked(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){.minimum_tokens = 20});
    const kvstow_layout *layout = test_plain_layout(64, 16);
    assert_fails(KVSTOW_TOO_SHORT, "minimum", test_park(store, layout, test_prompt(1, 19), NULL));
    assert_int_equal(test_stats(store).ram_used_bytes, 0);
    assert_ok(test_park(store, layout, test_prompt(1, 20), NULL));
}

static void an_empty_prompt_is_too_short_to_park_and_misses(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    assert_ok(test_park(store, layout, test_prompt(1, 20), NULL));
    assert_status(KVSTOW_TOO_SHORT, test_park(store, layout, test_prompt(1, 0), NULL));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 0)), 0);
    assert_status(KVSTOW_MISS, kvstow_pin(store, layout, test_prompt(1, 0)));
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, test_prompt(1, 0)));
}

static void a_conversation_of_very_many_chunks_needs_no_deep_stack(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_GIB});
    kvstow_region region = test_running_region(64);
    const kvstow_layout *layout =
        test_layout((kvstow_layout_spec){.regions = &region, .region_count = 1, .chunk_tokens = 1});
    const kvstow_prompt *prompt = test_prompt(1, 150000);
    assert_ok(test_park(store, layout, prompt, NULL));
    assert_int_equal(test_resume(store, layout, prompt), 150000);
    assert_ok(kvstow_purge(store, layout, prompt, 0));
    assert_int_equal(test_stats(store).ram_used_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(hits_are_not_rounded_to_chunks),
        TEST(a_turn_moves_its_new_rows_and_one_checkpoint),
        TEST(conversations_store_their_shared_prefix_once),
        TEST(rows_alone_hit_at_any_whole_row_within_the_limit),
        TEST(a_miss_with_running_regions_says_where_to_put_a_checkpoint),
        TEST(turns_resume_at_the_last_boundary_when_thinking_leaves_the_history),
        TEST(a_hit_shortens_to_an_earlier_checkpoint_or_stays_as_it_was),
        TEST(prompts_below_the_minimum_are_not_parked),
        TEST(an_empty_prompt_is_too_short_to_park_and_misses),
        TEST(a_conversation_of_very_many_chunks_needs_no_deep_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
