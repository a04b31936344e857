/* Several processes on one folder: sharing, leases, kills, forks and exits. */
#include "disk/stores.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define QUOTA_BYTES (2 * KVS_MIB)
#define KILLS 200

static kvstow_store *open_small(const char *dir)
{
    return test_open_with((kvstow_store_options){.dir = dir, .disk_bytes = QUOTA_BYTES});
}

static void a_third_process_sees_both_shards_and_they_agree_on_the_minimum(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_prompt *prompt = test_prompt(1, 100);
    const uint64_t lengths[] = {90, 53};
    const kvstow_layout *shards[2];
    test_gate *opened = test_gate_make(), *parked = test_gate_make(), *agreed = test_gate_make();
    uint64_t *minimum = test_shared(sizeof *minimum);
    pid_t children[2];
    for (uint32_t shard = 0; shard < 2; shard++) {
        kvstow_layout_spec spec = test_layout_spec(test_plain_layout(64, 16));
        spec.shard_index = shard;
        spec.shard_count = 2;
        shards[shard] = test_layout(spec);
        if ((children[shard] = test_fork()))
            continue;
        test_gate_wait(opened);
        kvstow_store *store = test_open(dir);
        test_save(store, shards[shard], test_prefix(prompt, lengths[shard]));
        test_gate_open(parked);
        test_gate_wait(agreed);
        kvstow_hit *hit = test_find(test_restart(store, dir), shards[shard], prompt);
        assert_ok(kvstow_hit_shorten(hit, *minimum, NULL));
        _exit(test_resume_hit(hit, shards[shard], prompt) != 53);
    }
    kvstow_store *store = test_open(dir);
    for (int i = 0; i < 2; i++) {
        test_gate_open(opened);
        test_gate_wait(parked);
    }
    *minimum = UINT64_MAX;
    for (int shard = 0; shard < 2; shard++) {
        assert_int_equal(test_probe(store, shards[shard], prompt).tokens, lengths[shard]);
        *minimum = kvs_min(*minimum, test_probe(store, shards[shard], prompt).tokens);
    }
    test_gate_open(agreed);
    test_gate_open(agreed);
    assert_int_equal(test_join(children[0]) | test_join(children[1]), 0);
}

static void flood(kvstow_store *store, const kvstow_layout *layout, uint64_t first_seed)
{
    for (uint64_t seed = first_seed; seed < first_seed + 25; seed++)
        test_save(store, layout, test_prompt(seed, 400));
}

static void a_lease_holds_until_its_process_dies_whatever_it_forked(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(1024, 32);
    const kvstow_prompt *prompt = test_prompt(1, 300);
    test_gate *held = test_gate_make(), *over = test_gate_make();
    pid_t child = test_fork();
    if (!child) {
        kvstow_store *store = open_small(dir);
        test_save(store, layout, prompt);
        test_find(test_restart(store, dir), layout, prompt);
        if (fork())
            test_gate_open(held);
        test_gate_wait(over);
        _exit(0);
    }
    test_gate_wait(held);
    kvstow_store *store = test_open(dir);
    test_write_file(test_path(dir, "kvstow-index.sqlite"), "", 0);
    flood(store, layout, 100);
    assert_int_equal(test_probe(store, layout, prompt).tokens, 300);
    kill(child, SIGKILL);
    assert_int_equal(test_join(child), -SIGKILL);
    flood(store, layout, 200);
    test_gate_open(over);
    assert_int_equal(test_probe(store, layout, prompt).tokens, 0);
    test_assert_sound(store, dir);
}

static void race(const char *dir, const kvstow_layout *layout, uint64_t seed)
{
    test_random random = {seed};
    kvstow_store *store = open_small(dir);
    for (int round = 0; round < 40; round++) {
        size_t mark = test_mark();
        const kvstow_prompt *prompt =
            test_branch(test_prompt(1 + test_random_next(&random) % 3, 100), 70,
                        10 + test_random_next(&random) % 9, test_random_between(&random, 1, 90));
        test_save(store, layout, prompt);
        test_resume_from(dir, layout, prompt);
        assert_true(test_stats(store).disk_used_bytes <= QUOTA_BYTES);
        assert_int_equal(test_stats(store).damaged_objects, 0);
        test_release_to(mark);
    }
    _exit(test_close(store));
}

static void processes_and_models_race_under_one_quota(void **state)
{
    (void)state;
    const char *dir = test_folder_on_disk();
    const kvstow_layout *layouts[] = {test_plain_layout(1024, 32), test_hybrid_layout(32)};
    pid_t children[4];
    for (size_t i = 0; i < COUNT_OF(children); i++)
        if (!(children[i] = test_fork()))
            race(dir, layouts[i % 2], i);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        assert_int_equal(test_join(children[i]), 0);
    test_assert_sound(test_open(dir), dir);
    assert_true(test_folder_bytes(dir) <= QUOTA_BYTES + 320 * KVS_KIB);
}

/* What a child has been told is done. It grows its conversation, purges the end, and removes it. */
typedef struct progress {
    uint64_t at_least, at_most;
} progress;

static void live_until_killed(const char *dir, const kvstow_layout *layout, uint64_t seed,
                              volatile progress *done)
{
    kvstow_store *store = test_open(dir);
    for (;;) {
        done->at_most = UINT64_MAX;
        for (uint64_t tokens = 13; tokens <= 39; tokens += 13) {
            test_save(store, layout, test_prompt(seed, tokens));
            done->at_least = tokens;
        }
        done->at_least = 26;
        assert_ok(kvstow_purge(store, layout, test_prompt(seed, 39), 26));
        done->at_most = 26;
        store = test_restart(store, dir);
        done->at_least = 0;
        assert_ok(kvstow_remove(store, layout, test_prompt(seed, 39)));
    }
}

static void kill_once(const char *dir, const kvstow_layout *layout, uint64_t seed)
{
    size_t mark = test_mark();
    test_random random = {seed};
    volatile progress *done = test_shared(sizeof *done);
    pid_t child = test_fork();
    if (!child) {
        /* Half die at any call, and half where the folder changes. */
        test_fault fault = {TEST_ANY_CALL, .nth = test_random_between(&random, 1, 1800),
                            .error = TEST_KILL};
        if (seed % 4 < 2)
            fault = (test_fault){TEST_RENAME | TEST_REMOVE | TEST_SYNC_FOLDER | TEST_RESIZE,
                                 .nth = test_random_between(&random, 1, 120), .error = TEST_KILL};
        test_files_fail(fault);
        live_until_killed(dir, layout, seed, done);
    }
    assert_int_equal(test_join(child), -SIGKILL);
    kvstow_store *store = test_open(dir);
    const kvstow_prompt *prompt = test_prompt(seed, 39);
    assert_in_range(test_resume(store, layout, prompt), done->at_least, done->at_most);
    assert_int_equal(test_resume(store, layout, test_prompt(999, 40)), 40);
    test_assert_sound(store, dir);
    assert_ok(kvstow_purge(store, layout, prompt, 0));
    test_release_to(mark);
}

static void kills_lose_nothing_that_was_flushed_and_leave_no_debris(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layouts[] = {test_plain_layout(100, 16), test_hybrid_layout(16)};
    kvstow_store *store = test_open(dir);
    test_save(store, layouts[0], test_prompt(999, 40));
    test_save(store, layouts[1], test_prompt(999, 40));
    assert_ok(test_close(store));
    uint64_t hash = test_folder_hash(test_path(dir, "objects"));
    uint64_t first = 1000 * test_setting("KVSTOW_TEST_SEED", 1);
    for (uint64_t seed = first; seed < first + KILLS; seed += test_stride(1))
        kill_once(dir, layouts[seed % 2], seed);
    assert_ok(test_close(test_open(dir)));
    assert_int_equal(test_folder_hash(test_path(dir, "objects")), hash);
}

static void a_survivor_finishes_the_purge_of_a_killed_process(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 80);
    test_gate *parked = test_gate_make();
    pid_t child = test_fork();
    if (!child) {
        test_gate_wait(parked);
        kvstow_store *store = test_open(dir);
        test_files_fail((test_fault){TEST_RENAME, "objects/", .nth = 2, .error = TEST_KILL});
        _exit(kvstow_purge(store, layout, prompt, 21));
    }
    kvstow_store *store = test_open(dir);
    test_save(store, layout, prompt);
    test_gate_open(parked);
    assert_int_equal(test_join(child), -SIGKILL);
    assert_int_equal(test_resume_from(dir, layout, prompt), 21);
    assert_int_equal(test_resume(store, layout, prompt), 21);
    test_assert_sound(store, dir);
}

static void a_forked_child_can_do_its_parents_store_no_harm(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 80);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, prompt);
    store = test_restart(store, dir);
    kvstow_hit *hit = test_find(store, layout, prompt);
    uint64_t hash = test_folder_hash(dir);
    pid_t child = test_fork();
    if (!child) {
        kvstow_listing *listing = NULL;
        assert_status(KVSTOW_CLOSED, kvstow_purge(store, layout, NULL, 0));
        assert_status(KVSTOW_CLOSED, kvstow_folder_list(store, &listing));
        kvstow_hit_release(hit);
        kvstow_store_close(store);
        _exit(0);
    }
    assert_int_equal(test_join(child), 0);
    assert_int_equal(test_folder_hash(dir), hash);
    assert_int_equal(test_resume_hit(hit, layout, prompt), 80);
}

static void a_process_ends_with_a_stalled_writer_with_and_without_close(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const test_call stalls[] = {TEST_WRITE, TEST_SYNC, TEST_RENAME};
    for (size_t i = 0; i < 2 * COUNT_OF(stalls); i++) {
        pid_t child = test_fork();
        if (!child) {
            alarm(120);
            kvstow_store *store =
                test_open_with((kvstow_store_options){.dir = dir, .write_timeout_ms = 20});
            test_files_fail((test_fault){stalls[i / 2], ".part", .nth = 1, .for_good = true,
                                         .error = TEST_STALL});
            assert_ok(test_park(store, layout, test_prompt(1, 80), NULL));
            test_files_wait_for_stall();
            assert_status(KVSTOW_PENDING, kvstow_store_flush(store, 1));
            if (i % 2)
                assert_status(KVSTOW_PENDING, test_close(store));
            _exit(0);
        }
        assert_int_equal(test_join(child), 0);
    }
    test_assert_sound(test_open(dir), dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_third_process_sees_both_shards_and_they_agree_on_the_minimum),
        DISK_TEST(a_lease_holds_until_its_process_dies_whatever_it_forked),
        DISK_TEST(processes_and_models_race_under_one_quota),
        DISK_TEST(kills_lose_nothing_that_was_flushed_and_leave_no_debris),
        DISK_TEST(a_survivor_finishes_the_purge_of_a_killed_process),
        DISK_TEST(a_forked_child_can_do_its_parents_store_no_harm),
        DISK_TEST(a_process_ends_with_a_stalled_writer_with_and_without_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
