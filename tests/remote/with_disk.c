/* The remote tier behind a disk tier. */
#include "remote/bucket.h"
#include "support/folder.h"

static kvstow_store *node_on(test_bucket *bucket, const char *dir, uint64_t ram_bytes)
{
    return test_node_with(bucket, (kvstow_store_options){.dir = dir, .ram_bytes = ram_bytes});
}

static void a_park_that_goes_straight_to_disk_is_uploaded_from_there(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_recurrent_layout(36 * KVS_KIB + 4, KVS_MIB + 77, 64);
    const char *dir = test_folder();
    kvstow_store *alone = test_store((kvstow_store_options){.dir = dir, .disk_floor_bytes = 1});
    test_share(alone, layout, test_prompt(1, 70));
    test_share(alone, layout, test_prompt(1, 100));
    assert_ok(test_close(alone));
    /* The last chunk's three segments on disk become one object. */
    test_share(node_on(bucket, dir, 256 * KVS_KIB), layout, test_prompt(1, 120));
    assert_int_equal(test_bucket_count(bucket, ".segment"), 2);
    assert_int_equal(test_resume_elsewhere(bucket, layout, test_prompt(1, 120)), 120);
}

static void a_hit_is_made_of_all_three_tiers_and_the_next_park_writes_it_down(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const char *dir = test_folder();
    kvstow_store *node = node_on(bucket, dir, 0);
    test_share(node, layout, test_prompt(1, 25));
    test_share(node_on(bucket, dir, 0), layout, test_prompt(1, 55));
    test_share(test_node(bucket), layout, test_prompt(1, 100));
    assert_int_equal(test_probe(node, layout, test_prompt(1, 110)).tiers,
                     KVSTOW_TIER_RAM | KVSTOW_TIER_DISK | KVSTOW_TIER_REMOTE);
    assert_int_equal(test_resume(node, layout, test_prompt(1, 110)), 100);
    test_share(node, layout, test_prompt(1, 110));
    kvstow_store *alone = test_store((kvstow_store_options){.dir = dir});
    assert_int_equal(test_resume(alone, layout, test_prompt(1, 110)), 110);
}

static void an_outage_does_not_keep_parks_from_the_disk(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_plain_layout(4096, 16);
    kvstow_store *node = node_on(bucket, test_folder(), KVS_MIB);
    bucket->fault = TEST_STALLED;
    for (uint64_t seed = 1; seed <= 6; seed++)
        assert_ok(test_park(node, layout, test_prompt(seed, 100), NULL));
    while (test_stats(node).queued_writes)
        test_sleep_ms(1);
    bucket->fault = TEST_SOUND;
    assert_ok(kvstow_store_flush(node, KVSTOW_FOREVER));
    for (uint64_t seed = 1; seed <= 6; seed++)
        assert_int_equal(test_resume_elsewhere(bucket, layout, test_prompt(seed, 100)), 100);
}

static void hits_from_nearby_keep_the_buckets_copy_young(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *system = test_prompt(1, 40);
    const char *dir = test_folder();
    test_share(node_on(bucket, dir, 0), layout, system);
    test_bucket_age(bucket, 86400);
    kvstow_store *node = node_on(bucket, dir, 0);
    assert_int_equal(test_resume(node, layout, test_branch(system, 40, 2, 30)), 40);
    assert_ok(kvstow_store_flush(node, KVSTOW_FOREVER));
    assert_int_equal(bucket->refreshes, bucket->count);
    uint64_t requests = bucket->requests;
    assert_int_equal(test_resume(node, layout, system), 40);
    assert_ok(kvstow_store_flush(node, KVSTOW_FOREVER));
    assert_int_equal(bucket->requests, requests);
    bucket->fault = TEST_DOWN;
    node = node_on(bucket, dir, 0);
    assert_int_equal(test_resume(node, layout, system), 40);
    assert_ok(test_close(node));
}

static void a_conversation_has_one_id_in_both_and_a_purge_by_it_reaches_both(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = test_hybrid_layout(16);
    kvstow_store *node = node_on(bucket, test_folder(), 0);
    test_share(node, layout, test_prompt(1, 30));
    test_share(node, layout, test_prompt(1, 70));
    kvstow_listing *listings[2] = {NULL, NULL};
    kvstow_listed_conversation listed[2] = {{.size = sizeof *listed}, {.size = sizeof *listed}};
    assert_ok(kvstow_folder_list(node, &listings[0]));
    assert_ok(kvstow_remote_list(node, &listings[1]));
    for (size_t i = 0; i < 2; i++)
        assert_ok(kvstow_listing_get_conversation(listings[i], 0, &listed[i]));
    assert_string_equal(listed[0].id, listed[1].id);
    assert_ok(kvstow_folder_purge(node, listed[1].id, 40));
    for (size_t i = 0; i < 2; i++)
        kvstow_listing_release(listings[i]);
    assert_int_equal(test_resume(node, layout, test_prompt(1, 70)), 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_park_that_goes_straight_to_disk_is_uploaded_from_there),
        TEST(a_hit_is_made_of_all_three_tiers_and_the_next_park_writes_it_down),
        TEST(an_outage_does_not_keep_parks_from_the_disk),
        TEST(hits_from_nearby_keep_the_buckets_copy_young),
        TEST(a_conversation_has_one_id_in_both_and_a_purge_by_it_reaches_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
