/* What is written, what is kept, and what goes when the quota or the disk is full. */
#include "disk/stores.h"

#include "index/digest.h"

#define QUOTA_BYTES (2 * KVS_MIB)

/* An empty index, its journal, the marker and the lock. */
#define FIXED_BYTES (320 * KVS_KIB)

static kvstow_store *open_small(const char *dir)
{
    return test_open_with((kvstow_store_options){.dir = dir, .disk_bytes = QUOTA_BYTES});
}

/* The engine is filled once, since only the bytes are counted. */
static double written_by_turns(uint64_t turns, uint64_t turn_tokens)
{
    const uint64_t token_bytes = 1024, tokens = turns * turn_tokens;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(token_bytes, 0);
    test_engine *engine = test_engine_after(layout, test_prompt(1, tokens));
    kvstow_prompt prompt = *test_prompt(1, tokens);
    kvstow_park_request request = {sizeof request, layout, &prompt, .running_bytes = NULL};
    kvstow_store *store = test_open_with((kvstow_store_options){.dir = dir, .ram_bytes = KVS_GIB});
    test_files_fail((test_fault){.calls = TEST_WRITE, .path_part = ".part"});
    for (prompt.token_count = turn_tokens;; prompt.token_count += turn_tokens) {
        assert_ok(kvstow_park(store, &request, &engine->placement, NULL));
        assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
        if (prompt.token_count == tokens)
            break;
    }
    uint64_t written = test_files_bytes();
    assert_int_equal(test_stats(store).disk_written_bytes, written);
    assert_true(test_folder_bytes(dir) < tokens * token_bytes * 11 / 10);

    store = test_restart(store, dir);
    assert_ok(kvstow_park(store, &request, &engine->placement, NULL));
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    assert_int_equal(test_files_bytes(), written);
    assert_int_equal(test_resume_from(dir, layout, &prompt), tokens);
    double ratio = (double)written / (double)(tokens * token_bytes);
    print_message("%u turns wrote %.2f times the final state\n", (unsigned)turns, ratio);
    return ratio;
}

static void long_turns_write_little_more_than_the_state_and_a_repeat_nothing(void **state)
{
    (void)state;
    assert_true(written_by_turns(100 / TEST_THINNING, 1000) <= 1.3);
}

static void short_turns_write_each_row_twice_at_most(void **state)
{
    (void)state;
    assert_true(written_by_turns(2000 / test_stride(1), 50) <= 2.2);
}

static void a_shared_prefix_is_on_disk_once(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(128, 0);
    const kvstow_prompt *prefix = test_prompt(1, 20000);
    for (uint64_t seed = 2; seed < 22; seed++) {
        size_t mark = test_mark();
        test_save(test_open(dir), layout, test_branch(prefix, 20000, seed, 100));
        test_release_to(mark);
    }
    assert_int_equal(test_files_in(dir, ".segment").count, 20000 / 256 + 20);
    assert_int_equal(test_resume_from(dir, layout, test_branch(prefix, 20000, 9, 100)), 20100);
}

static void a_piece_that_a_hit_kept_from_merging_goes_later(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, test_prompt(1, 5));
    test_save(store, layout, test_prompt(1, 9));
    kvstow_store *reader = test_open(dir);
    kvstow_hit *hit = test_find(reader, layout, test_prompt(1, 9));
    test_save(store, layout, test_prompt(1, 16));
    assert_int_equal(test_resume_hit(hit, layout, test_prompt(1, 9)), 9);
    test_release_hit(hit);
    /* A lease is given back behind the caller, and a close waits for that. */
    assert_ok(test_close(reader));
    test_save(store, layout, test_prompt(1, 32));
    assert_int_equal(test_files_in(dir, ".segment").count, 2);
}

static void three_times_the_quota_stays_within_it(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layouts[] = {test_plain_layout(1024, 32), test_hybrid_layout(16)};
    kvstow_store *store = open_small(dir);
    for (uint64_t seed = 1; test_stats(store).disk_written_bytes < 3 * QUOTA_BYTES; seed++) {
        const kvstow_prompt *prompt = test_prompt(seed, 100 + seed);
        test_save(store, layouts[seed % 2], prompt);
        assert_true(test_stats(store).disk_used_bytes <= QUOTA_BYTES);
        assert_true(test_folder_bytes(dir) <= QUOTA_BYTES + FIXED_BYTES);
        assert_int_equal(test_resume_from(dir, layouts[seed % 2], prompt), 100 + seed);
    }
    assert_true(test_stats(store).disk_used_bytes > QUOTA_BYTES * 8 / 10);
    assert_true(test_stats(store).disk_evicted_bytes > QUOTA_BYTES);
    kvstow_upkeep_report report = {.size = sizeof report};
    assert_ok(kvstow_folder_gc(store, NULL, &report));
    assert_int_equal(report.removed_objects, 0);
    assert_int_equal(test_stats(test_restart(store, dir)).disk_quota_bytes, QUOTA_BYTES);
}

/* With so many conversations of 256 tokens, from seed 1 on, and a quota that they fill. */
static kvstow_store *open_full(const char *dir, const kvstow_layout *layout, uint64_t conversations)
{
    kvstow_store *store = test_open(dir);
    for (uint64_t seed = 1; seed <= conversations; seed++)
        test_save(store, layout, test_prompt(seed, 256));
    return test_open_with(
        (kvstow_store_options){.dir = dir, .disk_bytes = test_stats(store).disk_used_bytes});
}

static void among_equals_the_one_unused_for_longest_goes_first_and_whole(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(1024, 32);
    kvstow_store *store = open_full(dir, layout, 8);
    for (uint64_t added = 1; added <= 3; added++) {
        test_save(store, layout, test_prompt(8 + added, 256));
        kvstow_store *witness = test_open(dir);
        for (uint64_t seed = 1; seed <= 8 + added; seed++)
            assert_int_equal(test_probe(witness, layout, test_prompt(seed, 256)).tokens,
                             seed <= added ? 0 : 256);
    }
}

static void hits_that_wait_for_a_park_count_even_if_it_is_refused(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(1024, 32);
    kvstow_store *store = open_full(dir, layout, 4);
    test_release_hit(test_find(store, layout, test_prompt(1, 256)));
    assert_status(KVSTOW_NO_ROOM, test_try_save(store, layout, test_prompt(9, 2048)));
    test_release_hit(test_find(store, layout, test_prompt(2, 256)));
    test_save(store, layout, test_prompt(5, 256));
    kvstow_store *witness = test_open(dir);
    for (uint64_t seed = 1; seed <= 5; seed++)
        assert_int_equal(test_probe(witness, layout, test_prompt(seed, 256)).tokens,
                         seed == 3 ? 0 : 256);
}

/* One of the two sorts after the other, and so lies beyond the search for the earlier turn. */
static void a_branch_finds_its_siblings_rows_beyond_their_common_turn(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(64, 256);
    const kvstow_prompt *sides[] = {test_prompt(1, 200),
                                    test_branch(test_prompt(1, 200), 150, 2, 50)};
    for (size_t stored = 0; stored < 2; stored++) {
        const char *dir = test_folder();
        kvstow_store *store = test_open(dir);
        test_save(store, layout, test_prompt(1, 100));
        test_save(store, layout, sides[stored]);
        assert_int_equal(test_resume_from(dir, layout, sides[!stored]), 150);
    }
}

static void what_cannot_fit_evicts_nothing(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(4096, 32);
    kvstow_store *store = open_small(dir);
    test_save(store, layout, test_prompt(1, 200));
    test_save(store, layout, test_prompt(2, 100));
    assert_ok(kvstow_pin(store, layout, test_prompt(1, 200)));
    assert_fails(KVSTOW_NO_ROOM, "quota", test_try_save(store, layout, test_prompt(3, 600)));
    assert_fails(KVSTOW_NO_ROOM, "quota", test_try_save(store, layout, test_prompt(4, 400)));
    assert_int_equal(test_resume_from(dir, layout, test_prompt(2, 100)), 100);
    assert_int_equal(test_resume(store, layout, test_prompt(3, 600)), 600);
}

static void one_off_chats_flush_neither_a_hot_prefix_nor_a_pin(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(1024, 32);
    const kvstow_prompt *hot = test_prompt(1, 200), *pinned = test_prompt(2, 200);
    kvstow_store *store = open_small(dir);
    test_save(store, layout, hot);
    test_save(store, layout, pinned);
    test_save(store, layout, test_prompt(3, 200));
    assert_ok(kvstow_pin(store, layout, test_prefix(pinned, 70)));
    for (uint64_t seed = 10; seed < 40; seed++) {
        if (seed < 15 || seed % 8 == 0)
            assert_int_equal(test_resume_from(dir, layout, hot), 200);
        test_save(store, layout, test_prompt(seed, 400));
    }
    assert_int_equal(test_resume_from(dir, layout, hot), 200);
    assert_int_equal(test_resume_from(dir, layout, pinned), 96);
    assert_int_equal(test_resume_from(dir, layout, test_prompt(3, 200)), 0);
    assert_ok(kvstow_unpin(store, layout, test_prefix(pinned, 70)));
    for (uint64_t seed = 40; seed < 60; seed++)
        test_save(store, layout, test_prompt(seed, 400));
    assert_int_equal(test_resume_from(dir, layout, pinned), 0);
}

static void checkpoints_thin_out_but_for_branch_points_and_pins(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_hybrid_layout(16);
    kvstow_store *store = test_open_with((kvstow_store_options){.dir = dir, .kept_checkpoints = 3});
    for (uint64_t tokens = 10; tokens <= 200; tokens += 10) {
        test_save(store, layout, test_prompt(1, tokens));
        if (tokens == 30)
            assert_ok(kvstow_pin(store, layout, test_prompt(1, 30)));
        if (tokens == 50)
            test_save(store, layout, test_branch(test_prompt(1, 60), 53, 2, 20));
    }
    assert_int_equal(test_files_in(dir, ".checkpoint").count, 3 + 2 + 1);
    const uint64_t kept[] = {30, 50, 200};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_int_equal(test_resume_from(dir, layout, test_prompt(1, kept[i])), kept[i]);
}

static void replies_that_history_drops_leave_few_checkpoints(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_recurrent_layout(8, 4096, 64);
    kvstow_store *store = test_open_with((kvstow_store_options){.dir = dir, .kept_checkpoints = 4});
    for (uint64_t tokens = 20; tokens <= 1200; tokens += 20) {
        test_save(store, layout, test_prompt(1, tokens));
        test_save(store, layout, test_branch(test_prompt(1, tokens), tokens, 1000 + tokens, 20));
    }
    assert_in_range(test_files_in(dir, ".checkpoint").count, 4, 3 * 4);
    assert_int_equal(test_resume_from(dir, layout, test_prompt(1, 1200)), 1200);
    assert_int_equal(
        test_resume_from(dir, layout, test_branch(test_prompt(1, 1200), 1200, 2200, 20)), 1220);
}

static void superseded_checkpoints_go_before_any_conversation(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_recurrent_layout(64, 200000, 32);
    kvstow_store *store = open_small(dir);
    test_save(store, layout, test_prompt(1, 100));
    for (uint64_t tokens = 100; tokens <= 220; tokens += 10)
        test_save(store, layout, test_prompt(2, tokens));
    assert_true(test_stats(store).disk_evicted_bytes > 0);
    assert_int_equal(test_resume_from(dir, layout, test_prompt(1, 100)), 100);
    assert_int_equal(test_resume_from(dir, layout, test_prompt(2, 220)), 220);
}

static void writes_yield_to_the_floor_of_free_space(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(1024, 32);
    test_files_set_capacity(3 * KVS_MIB);
    kvstow_store *store =
        test_open_with((kvstow_store_options){.dir = dir, .disk_floor_bytes = 2 * KVS_MIB});
    for (uint64_t seed = 1; seed <= 10; seed++) {
        test_save(store, layout, test_prompt(seed, 200));
        assert_true(test_folder_bytes(dir) <= KVS_MIB + FIXED_BYTES);
    }
    test_files_set_capacity(2 * KVS_MIB);
    assert_fails(KVSTOW_NO_ROOM, "floor", test_try_save(store, layout, test_prompt(11, 200)));
    assert_int_equal(test_resume_from(dir, layout, test_prompt(10, 200)), 200);
}

static void remove_takes_only_what_no_one_else_needs_and_leaves_no_trace(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *shared = test_prompt(1, 21), *first = test_branch(shared, 21, 2, 60),
                        *second = test_branch(shared, 21, 3, 4);
    const kvstow_prompt *parks[] = {shared, test_prefix(first, 50), first, second};
    kvstow_store *store = test_open(dir);
    for (size_t i = 0; i < COUNT_OF(parks); i++)
        test_save(store, layout, parks[i]);
    store = test_restart(store, dir);
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, shared));
    assert_ok(kvstow_remove(store, layout, first));
    assert_int_equal(test_resume_from(dir, layout, first), 21);
    assert_int_equal(test_resume_from(dir, layout, second), 25);
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, first));
    assert_ok(kvstow_remove(store, layout, second));
    assert_int_equal(test_files_in(dir, "objects/").count, 0);
    assert_int_equal(test_stats(store).disk_used_bytes, 0);

    const kvs_digest salt = kvs_digest_of("kvstow salt", NULL, 0);
    assert_ok(test_close(store));
    test_paths files = test_files_in(dir, "");
    for (size_t i = 0; i < files.count; i++) {
        test_content left = test_read_file(files.items[i]);
        for (size_t at = 0; at + sizeof salt <= left.length; at++)
            assert_true(memcmp(left.bytes + at, &salt, sizeof salt) != 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(long_turns_write_little_more_than_the_state_and_a_repeat_nothing),
        DISK_TEST(short_turns_write_each_row_twice_at_most),
        DISK_TEST(a_shared_prefix_is_on_disk_once),
        DISK_TEST(a_piece_that_a_hit_kept_from_merging_goes_later),
        DISK_TEST(three_times_the_quota_stays_within_it),
        DISK_TEST(among_equals_the_one_unused_for_longest_goes_first_and_whole),
        DISK_TEST(hits_that_wait_for_a_park_count_even_if_it_is_refused),
        DISK_TEST(a_branch_finds_its_siblings_rows_beyond_their_common_turn),
        DISK_TEST(what_cannot_fit_evicts_nothing),
        DISK_TEST(one_off_chats_flush_neither_a_hot_prefix_nor_a_pin),
        DISK_TEST(checkpoints_thin_out_but_for_branch_points_and_pins),
        DISK_TEST(replies_that_history_drops_leave_few_checkpoints),
        DISK_TEST(superseded_checkpoints_go_before_any_conversation),
        DISK_TEST(writes_yield_to_the_floor_of_free_space),
        DISK_TEST(remove_takes_only_what_no_one_else_needs_and_leaves_no_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
