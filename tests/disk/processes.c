/* Several processes on one folder: sharing, leases, kills, forks and exits. */
#include "disk/stores.h"
#include "support/children.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define QUOTA_BYTES (2 * KVS_MIB)
#define KILLS 200
#define MOST_CHILDREN 4

#ifdef _WIN32
#define ROUNDS 8
#else
#define ROUNDS 40
#endif

/* All that a child knows of its test. The first child's gates serve them all. */
typedef struct part {
    char dir[1024];
    size_t index;
    uint64_t number;
    test_gate opened, parked, agreed;
    /* What it has been told is done. */
    volatile uint64_t at_least, at_most;
} part;

static part *cast(const char *dir)
{
    part *parts = test_shared(MOST_CHILDREN * sizeof *parts);
    for (size_t i = 0; i < MOST_CHILDREN; i++) {
        snprintf(parts[i].dir, sizeof parts[i].dir, "%s", dir);
        parts[i].index = i;
    }
    return parts;
}

static kvstow_store *open_small(const char *dir)
{
    return test_open_with((kvstow_store_options){.dir = dir, .disk_bytes = QUOTA_BYTES});
}

static const uint64_t shard_tokens[] = {90, 53};

static const kvstow_layout *shard_layout(size_t shard)
{
    kvstow_layout_spec spec = test_layout_spec(test_plain_layout(64, 16));
    spec.shard_index = (uint32_t)shard;
    spec.shard_count = 2;
    return test_layout(spec);
}

static void be_a_shard(void *shared)
{
    part *own = shared, *first = own - own->index;
    const kvstow_layout *layout = shard_layout(own->index);
    const kvstow_prompt *prompt = test_prompt(1, 100);
    test_gate_wait(&first->opened);
    kvstow_store *store = test_open(own->dir);
    test_save(store, layout, test_prefix(prompt, shard_tokens[own->index]));
    test_gate_open(&first->parked);
    test_gate_wait(&first->agreed);
    kvstow_hit *hit = test_find(test_restart(store, own->dir), layout, prompt);
    assert_ok(kvstow_hit_shorten(hit, first->number, NULL));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 53);
}

static void a_third_process_sees_both_shards_and_they_agree_on_the_minimum(void **state)
{
    (void)state;
    part *parts = cast(test_folder());
    test_child children[] = {test_spawn(be_a_shard, &parts[0]), test_spawn(be_a_shard, &parts[1])};
    kvstow_store *store = test_open(parts->dir);
    for (int i = 0; i < 2; i++) {
        test_gate_open(&parts->opened);
        test_gate_wait(&parts->parked);
    }
    parts->number = UINT64_MAX;
    for (size_t shard = 0; shard < 2; shard++) {
        uint64_t tokens = test_probe(store, shard_layout(shard), test_prompt(1, 100)).tokens;
        assert_int_equal(tokens, shard_tokens[shard]);
        parts->number = kvs_min(parts->number, tokens);
    }
    test_gate_open(&parts->agreed);
    test_gate_open(&parts->agreed);
    assert_int_equal(test_join(children[0]) | test_join(children[1]), 0);
}

static void flood(kvstow_store *store, const kvstow_layout *layout, uint64_t first_seed)
{
    for (uint64_t seed = first_seed; seed < first_seed + 25; seed++)
        test_save(store, layout, test_prompt(seed, 400));
}

static void hold_a_lease(void *shared)
{
    part *own = shared;
    const kvstow_layout *layout = test_plain_layout(1024, 32);
    kvstow_store *store = open_small(own->dir);
    test_save(store, layout, test_prompt(1, 300));
    test_find(test_restart(store, own->dir), layout, test_prompt(1, 300));
    /* Wine has no fork, and qemu accepts MADV_DONTFORK without obeying it. */
#ifndef TEST_EMULATED
    if (fork())
#endif
        test_gate_open(&own->parked);
    test_gate_wait(&own->agreed);
}

static void a_lease_holds_until_its_process_dies_whatever_it_forked(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(1024, 32);
    const kvstow_prompt *prompt = test_prompt(1, 300);
    part *holder = cast(dir);
    test_child child = test_spawn(hold_a_lease, holder);
    test_gate_wait(&holder->parked);
    kvstow_store *store = test_open(dir);
    test_write_file(test_path(dir, "kvstow-index.sqlite"), "", 0);
    flood(store, layout, 100);
    assert_int_equal(test_probe(store, layout, prompt).tokens, 300);
    test_kill(child);
    assert_int_equal(test_join(child), TEST_KILLED);
    flood(store, layout, 200);
    test_gate_open(&holder->agreed);
    assert_int_equal(test_probe(store, layout, prompt).tokens, 0);
    test_assert_sound(store, dir);
}

static void race(void *shared)
{
    const part *own = shared;
    const kvstow_layout *layout =
        own->index % 2 ? test_hybrid_layout(32) : test_plain_layout(1024, 32);
    test_random random = {own->index};
    test_files_reset();
    kvstow_store *store = open_small(own->dir);
    for (int round = 0; round < ROUNDS; round++) {
        size_t mark = test_mark();
        const kvstow_prompt *prompt =
            test_branch(test_prompt(1 + test_random_next(&random) % 3, 100), 70,
                        10 + test_random_next(&random) % 9, test_random_between(&random, 1, 90));
        test_save(store, layout, prompt);
        test_resume_from(own->dir, layout, prompt);
        assert_true(test_stats(store).disk_used_bytes <= QUOTA_BYTES);
        assert_int_equal(test_stats(store).damaged_objects, 0);
        test_release_to(mark);
    }
    assert_ok(test_close(store));
}

static void processes_and_models_race_under_one_quota(void **state)
{
    (void)state;
    const char *dir = test_folder_on_disk();
    part *parts = cast(dir);
    test_child children[MOST_CHILDREN];
    for (size_t i = 0; i < COUNT_OF(children); i++)
        children[i] = test_spawn(race, &parts[i]);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        assert_int_equal(test_join(children[i]), 0);
    test_assert_sound(test_open(dir), dir);
    assert_true(test_folder_bytes(dir) <= QUOTA_BYTES + 320 * KVS_KIB);
}

static const kvstow_layout *victim_layout(uint64_t seed)
{
    return seed % 2 ? test_hybrid_layout(16) : test_plain_layout(100, 16);
}

/* Half die at any call, and half where the folder changes. */
static test_fault choose_death(uint64_t seed)
{
    test_random random = {seed};
    if (seed % 4 < 2)
        return (test_fault){TEST_RENAME | TEST_REMOVE | TEST_SYNC_FOLDER | TEST_RESIZE,
                            .nth = test_random_between(&random, 1, 120), .error = TEST_KILL};
    return (test_fault){TEST_ANY_CALL, .nth = test_random_between(&random, 1, 1800),
                        .error = TEST_KILL};
}

/* It grows its conversation, purges the end, and removes it. */
static void live_until_killed(void *shared)
{
    part *done = shared;
    uint64_t seed = done->number;
    const kvstow_layout *layout = victim_layout(seed);
    test_files_reset();
    test_files_fail(choose_death(seed));
    kvstow_store *store = test_open(done->dir);
    for (;;) {
        done->at_most = UINT64_MAX;
        for (uint64_t tokens = 13; tokens <= 39; tokens += 13) {
            test_save(store, layout, test_prompt(seed, tokens));
            done->at_least = tokens;
        }
        done->at_least = 26;
        assert_ok(kvstow_purge(store, layout, test_prompt(seed, 39), 26));
        done->at_most = 26;
        store = test_restart(store, done->dir);
        done->at_least = 0;
        assert_ok(kvstow_remove(store, layout, test_prompt(seed, 39)));
    }
}

static void kill_once(const char *dir, uint64_t seed)
{
    size_t mark = test_mark();
    const kvstow_layout *layout = victim_layout(seed);
    part *done = cast(dir);
    done->number = seed;
    assert_int_equal(test_join(test_spawn(live_until_killed, done)), TEST_KILLED);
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
    kvstow_store *store = test_open(dir);
    test_save(store, victim_layout(0), test_prompt(999, 40));
    test_save(store, victim_layout(1), test_prompt(999, 40));
    assert_ok(test_close(store));
    uint64_t hash = test_folder_hash(test_path(dir, "objects"));
    uint64_t first = 1000 * test_setting("KVSTOW_TEST_SEED", 1);
    for (uint64_t seed = first; seed < first + KILLS; seed += test_stride(1))
        kill_once(dir, seed);
    assert_ok(test_close(test_open(dir)));
    assert_int_equal(test_folder_hash(test_path(dir, "objects")), hash);
}

static void die_in_a_purge(void *shared)
{
    part *own = shared;
    test_gate_wait(&own->parked);
    test_files_reset();
    kvstow_store *store = test_open(own->dir);
    test_files_fail((test_fault){TEST_RENAME, "objects/", .nth = 2, .error = TEST_KILL});
    kvstow_purge(store, test_plain_layout(64, 16), test_prompt(1, 80), 21);
}

static void a_survivor_finishes_the_purge_of_a_killed_process(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 80);
    part *purger = cast(dir);
    test_child child = test_spawn(die_in_a_purge, purger);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, prompt);
    test_gate_open(&purger->parked);
    assert_int_equal(test_join(child), TEST_KILLED);
    assert_int_equal(test_resume_from(dir, layout, prompt), 21);
    assert_int_equal(test_resume(store, layout, prompt), 21);
    test_assert_sound(store, dir);
}

#ifndef _WIN32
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
    /* A listing waits until the index has counted the hit. */
    kvstow_listing *listing = NULL;
    assert_ok(kvstow_folder_list(store, &listing));
    kvstow_listing_release(listing);
    uint64_t hash = test_folder_hash(dir);
    test_child child = test_fork();
    if (!child) {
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
#endif

static const test_call stalls[] = {TEST_WRITE, TEST_SYNC, TEST_RENAME};

static void end_with_a_stalled_writer(void *shared)
{
    const part *own = shared;
    test_files_reset();
    kvstow_store *store =
        test_open_with((kvstow_store_options){.dir = own->dir, .write_timeout_ms = 20});
    test_files_fail((test_fault){stalls[own->number / 2], ".part", .nth = 1, .for_good = true,
                                 .error = TEST_STALL});
    assert_ok(test_park(store, test_plain_layout(64, 16), test_prompt(1, 80), NULL));
    test_files_wait_for_stall();
    assert_status(KVSTOW_PENDING, kvstow_store_flush(store, 1));
    if (own->number % 2)
        assert_status(KVSTOW_PENDING, test_close(store));
}

static void a_process_ends_with_a_stalled_writer_with_and_without_close(void **state)
{
    (void)state;
    part *writer = cast(test_folder());
    for (; writer->number < 2 * COUNT_OF(stalls); writer->number++)
        assert_int_equal(test_join(test_spawn(end_with_a_stalled_writer, writer)), 0);
    test_assert_sound(test_open(writer->dir), writer->dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_third_process_sees_both_shards_and_they_agree_on_the_minimum),
        DISK_TEST(a_lease_holds_until_its_process_dies_whatever_it_forked),
        DISK_TEST(processes_and_models_race_under_one_quota),
        DISK_TEST(kills_lose_nothing_that_was_flushed_and_leave_no_debris),
        DISK_TEST(a_survivor_finishes_the_purge_of_a_killed_process),
#ifndef _WIN32
        DISK_TEST(a_forked_child_can_do_its_parents_store_no_harm),
#endif
        DISK_TEST(a_process_ends_with_a_stalled_writer_with_and_without_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
