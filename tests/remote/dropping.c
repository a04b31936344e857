/* Purges and removes reach the remote store. */
#include "remote/bucket.h"

static void a_purge_takes_all_that_descends_and_nothing_else(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_plain_layout(16, 4);
    const kvstow_prompt *prompt = test_prompt(1, 600);
    const kvstow_prompt *after = test_branch(prompt, 103, 2, 500);
    const kvstow_prompt *before = test_branch(prompt, 101, 3, 500);
    kvstow_store *writer = test_node_with(bucket, (kvstow_store_options){0});
    test_share(writer, layout, prompt);
    test_share(writer, layout, after);
    test_share(writer, layout, before);
    test_share(writer, layout, test_salted(test_prefix(prompt, 120), "other"));
    size_t count = bucket->count;
    assert_ok(kvstow_purge(test_node(bucket), layout, prompt, 101));
    assert_int_equal(count - bucket->count, 125 + 126);
    assert_int_equal(test_resume_elsewhere(bucket, layout, prompt), 101);
    assert_int_equal(test_resume_elsewhere(bucket, layout, after), 101);
    assert_int_equal(test_resume_elsewhere(bucket, layout, before), 601);
    assert_int_equal(test_resume_elsewhere(bucket, layout, test_salted(prompt, "other")), 120);
}

static void poison_behind_a_gap_does_not_come_back(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_plain_layout(16, 4);
    const kvstow_prompt *prompt = test_prompt(1, 300), *branch = test_branch(prompt, 50, 2, 50);
    kvstow_store *writer = test_node(bucket);
    test_share(writer, layout, prompt);
    test_share(writer, layout, branch);
    test_bucket_lose(bucket, test_object_at(bucket, 40, ".segment"));
    test_bucket_lose(bucket, test_object_at(bucket, 256, ".segment"));
    assert_ok(kvstow_purge(writer, layout, prompt, 20));
    assert_int_equal(test_bucket_count(bucket, ".segment"), 5);
}

typedef struct purge_call {
    kvstow_store *store;
    const kvstow_layout *layout;
    const kvstow_prompt *prompt;
    kvstow_status status;
} purge_call;

static void purge_from_20(void *argument)
{
    purge_call *call = argument;
    call->status = kvstow_purge(call->store, call->layout, call->prompt, 20);
}

static void a_purge_overtakes_uploads_under_way_and_queued(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_plain_layout(16, 4);
    purge_call call = {test_node(bucket), layout, test_prompt(1, 200), KVSTOW_PENDING};
    test_share(call.store, layout, test_prompt(1, 4));
    bucket->fault = TEST_HOLDING_PUTS;
    assert_ok(test_park(call.store, layout, test_prompt(1, 100), NULL));
    assert_ok(test_park(call.store, layout, call.prompt, NULL));
    kvstow_hit *hit = test_find(call.store, layout, call.prompt);
    while (bucket->held_puts < 8)
        test_sleep_ms(1);
    kvs_thread thread;
    assert_true(test_system_start_thread(&thread, purge_from_20, &call));
    while (kvstow_hit_shorten(hit, UINT64_MAX, NULL) != KVSTOW_PURGED)
        test_sleep_ms(1);
    bucket->fault = TEST_SOUND;
    kvs_thread_join(&thread);
    assert_ok(call.status);
    assert_ok(kvstow_store_flush(call.store, KVSTOW_FOREVER));
    assert_int_equal(test_bucket_count(bucket, ".segment"), 5);
    assert_int_equal(test_resume_elsewhere(bucket, layout, call.prompt), 20);
}

static void a_refresh_under_way_does_not_bring_poison_back(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_plain_layout(16, 4);
    purge_call call = {test_node(bucket), layout, test_prompt(1, 24), KVSTOW_PENDING};
    test_share(test_node(bucket), layout, call.prompt);
    test_object_at(bucket, 24, ".segment")->age_seconds = 86400;
    bucket->fault = TEST_HOLDING_PUTS;
    kvstow_hit *hit = test_find(call.store, layout, call.prompt);
    while (!bucket->held_puts)
        test_sleep_ms(1);
    kvs_thread thread;
    assert_true(test_system_start_thread(&thread, purge_from_20, &call));
    while (kvstow_hit_shorten(hit, UINT64_MAX, NULL) != KVSTOW_PURGED)
        test_sleep_ms(1);
    /* Time for a purge that does not wait to delete. */
    test_sleep_ms(50);
    bucket->fault = TEST_SOUND;
    kvs_thread_join(&thread);
    assert_ok(call.status);
    assert_ok(kvstow_store_flush(call.store, KVSTOW_FOREVER));
    assert_int_equal(test_resume_elsewhere(bucket, layout, call.prompt), 20);
}

static void a_purge_names_the_tier_that_it_missed_and_can_be_made_again(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_hybrid_layout(16), *other = test_plain_layout(16, 16);
    const kvstow_prompt *prompt = test_prompt(1, 100);
    kvstow_store *node = test_node(bucket);
    test_share(node, layout, prompt);
    test_share(node, other, prompt);
    bucket->fault = TEST_DOWN;
    assert_fails(KVSTOW_UNAVAILABLE, "the remote tier was missed",
                 kvstow_purge(node, layout, NULL, 0));
    assert_int_equal(test_resume(node, layout, prompt), 0);
    bucket->fault = TEST_SOUND;
    assert_ok(kvstow_purge(node, layout, NULL, 0));
    assert_int_equal(test_resume_elsewhere(bucket, layout, prompt), 0);
    assert_int_equal(test_resume_elsewhere(bucket, other, prompt), 100);
    assert_int_equal(bucket->count, 8);
}

static void a_remove_spares_what_others_and_pins_need(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 160), *branch = test_branch(prompt, 50, 2, 50);
    kvstow_store *node = test_node(bucket), *other = test_node(bucket);
    const uint64_t turns[] = {20, 50, 90, 160};
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        test_share(node, layout, test_prefix(prompt, turns[i]));
    test_share(other, layout, branch);
    assert_ok(kvstow_pin(node, layout, test_prefix(prompt, 20)));
    assert_status(KVSTOW_MISS, kvstow_remove(test_node(bucket), layout, test_prefix(prompt, 96)));
    assert_ok(kvstow_remove(node, layout, prompt));
    assert_int_equal(test_resume_elsewhere(bucket, layout, prompt), 50);
    assert_int_equal(test_resume_elsewhere(bucket, layout, branch), 100);
    assert_ok(kvstow_remove(node, layout, branch));
    assert_int_equal(test_resume_elsewhere(bucket, layout, branch), 20);
}

static void a_remove_leaves_none_of_a_conversations_own_tokens(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_plain_layout(16, 256);
    const kvstow_prompt *kept = test_prompt(1, 600);
    test_share(test_node(bucket), layout, kept);
    size_t count = bucket->count;
    const uint64_t shapes[][2] = {{0, 5}, {0, 300}, {3, 4}, {300, 2}, {300, 400}, {512, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const kvstow_prompt *prompt = test_branch(kept, shapes[i][0], 2, shapes[i][1]);
        kvstow_store *node = test_node(bucket);
        test_share(node, layout, prompt);
        assert_true(bucket->count > count);
        assert_ok(kvstow_remove(node, layout, prompt));
        assert_int_equal(bucket->count, count);
    }
    assert_status(KVSTOW_MISS, kvstow_remove(test_node(bucket), layout, test_prefix(kept, 515)));
    assert_int_equal(test_resume_elsewhere(bucket, layout, kept), 600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_purge_takes_all_that_descends_and_nothing_else),
        TEST(poison_behind_a_gap_does_not_come_back),
        TEST(a_purge_overtakes_uploads_under_way_and_queued),
        TEST(a_refresh_under_way_does_not_bring_poison_back),
        TEST(a_purge_names_the_tier_that_it_missed_and_can_be_made_again),
        TEST(a_remove_leaves_none_of_a_conversations_own_tokens),
        TEST(a_remove_spares_what_others_and_pins_need),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
