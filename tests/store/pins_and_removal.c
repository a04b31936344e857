/* A pin keeps a prefix, and remove drops what only one conversation uses. */
#include "support/support.h"

static void a_pin_outlasts_any_flood_until_it_is_unpinned_once(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB});
    const kvstow_layout *layout = test_recurrent_layout(4096, 9000, 16);
    const kvstow_prompt *system = test_prompt(1, 70);
    assert_ok(test_park(store, layout, system, NULL));
    assert_ok(kvstow_pin(store, layout, system));
    assert_ok(kvstow_pin(store, layout, system));
    for (uint64_t chat = 100; chat < 130; chat++)
        assert_ok(test_park(store, layout, test_prompt(chat, 100), NULL));
    assert_status(KVSTOW_NO_ROOM, test_park(store, layout, test_prompt(2, 240), NULL));
    assert_int_equal(test_resume(store, layout, system), 70);

    assert_status(KVSTOW_MISS, kvstow_unpin(store, layout, test_prefix(system, 69)));
    assert_ok(kvstow_unpin(store, layout, system));
    assert_status(KVSTOW_MISS, kvstow_unpin(store, layout, system));
    assert_ok(test_park(store, layout, test_prompt(2, 240), NULL));
}

static void only_a_prefix_that_can_be_resumed_can_be_pinned(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *plain = test_plain_layout(64, 16), *hybrid = test_hybrid_layout(16);
    assert_ok(test_park(store, plain, test_prompt(1, 50), NULL));
    assert_ok(test_park(store, hybrid, test_prompt(1, 50), NULL));
    assert_status(KVSTOW_MISS, kvstow_pin(store, plain, test_prompt(1, 51)));
    assert_status(KVSTOW_MISS, kvstow_pin(store, plain, test_salted(test_prompt(1, 50), "a")));
    assert_status(KVSTOW_MISS, kvstow_pin(store, hybrid, test_prompt(1, 49)));
    assert_int_equal(test_stats(store).ram_pins, 0);
    assert_ok(kvstow_pin(store, plain, test_prompt(1, 49)));
    assert_ok(kvstow_pin(store, hybrid, test_prompt(1, 50)));
}

static void remove_drops_a_conversation_with_its_earlier_turns(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    for (uint64_t tokens = 30; tokens <= 90; tokens += 30)
        assert_ok(test_park(store, layout, test_prompt(1, tokens), NULL));
    assert_ok(kvstow_remove(store, layout, test_prompt(1, 95)));
    assert_int_equal(test_stats(store).ram_used_bytes, 0);
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, test_prompt(1, 95)));
}

static void remove_leaves_what_another_conversation_needs(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *first = test_prompt(1, 90), *second = test_branch(first, 37, 2, 30);
    assert_ok(test_park(store, layout, test_prefix(first, 30), NULL));
    assert_ok(test_park(store, layout, first, NULL));
    assert_ok(test_park(store, layout, second, NULL));
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, test_prefix(first, 30)));
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, test_branch(first, 89, 3, 5)));
    assert_ok(kvstow_remove(store, layout, first));
    assert_int_equal(test_probe(store, layout, first).common_tokens, 37);
    assert_int_equal(test_resume(store, layout, first), 30);
    assert_int_equal(test_resume(store, layout, second), 67);
}

static void remove_leaves_what_a_pin_or_a_hit_needs(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 90);
    assert_ok(test_park(store, layout, prompt, NULL));
    assert_ok(kvstow_pin(store, layout, test_prefix(prompt, 21)));
    kvstow_hit *hit = test_find(store, layout, test_prefix(prompt, 53));
    assert_ok(kvstow_remove(store, layout, prompt));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 53);
    test_release_hit(hit);
    assert_ok(kvstow_remove(store, layout, prompt));
    assert_int_equal(test_resume(store, layout, prompt), 21);
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, prompt));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pin_outlasts_any_flood_until_it_is_unpinned_once),
        TEST(only_a_prefix_that_can_be_resumed_can_be_pinned),
        TEST(remove_drops_a_conversation_with_its_earlier_turns),
        TEST(remove_leaves_what_another_conversation_needs),
        TEST(remove_leaves_what_a_pin_or_a_hit_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
