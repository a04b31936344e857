/* The holes that compression leaves in the arena. No blob is written, so this takes no memory. */
#include "copy/arena.h"
#include "support/support.h"

#define BUDGET_BYTES (1024 * KVS_MIB)
#define MOST_BLOBS 2048
#define ROUND_BLOBS 16

typedef struct churn {
    kvs_arena *arena;
    test_random random;
    kvs_blob blobs[MOST_BLOBS]; /* A ring, from `oldest` up to `next`. */
    size_t oldest, next;
    uint64_t taken_bytes;
} churn;

static void evict(churn *run)
{
    kvs_blob *blob = &run->blobs[run->oldest++ % MOST_BLOBS];
    run->taken_bytes -= blob->taken_bytes;
    kvs_arena_give(run->arena, blob);
}

static void close_churn(void *argument)
{
    churn *run = argument;
    while (run->oldest < run->next)
        evict(run);
    kvs_arena_close(run->arena);
}

static churn *open_churn(void)
{
    churn *run = test_allocate(1, sizeof *run);
    run->random.state = test_setting("KVSTOW_TEST_SEED", 1);
    assert_ok(kvs_arena_open(NULL, BUDGET_BYTES, 0, &run->arena));
    test_own(run, close_churn);
    return run;
}

/* As in a pool's round, all parks reserve before any gives back. Returns the extents they keep. */
static size_t park_round(churn *run, uint64_t raw_bytes)
{
    size_t extents = 0;
    for (size_t i = 0; i < ROUND_BLOBS; i++) {
        while (run->taken_bytes + raw_bytes > BUDGET_BYTES)
            evict(run);
        assert_ok(kvs_arena_take(run->arena, raw_bytes, &run->blobs[run->next++ % MOST_BLOBS]));
        run->taken_bytes += raw_bytes;
    }
    for (size_t i = run->next - ROUND_BLOBS; i < run->next; i++) {
        kvs_blob *blob = &run->blobs[i % MOST_BLOBS];
        kvs_arena_shrink(run->arena, blob,
                         raw_bytes * test_random_between(&run->random, 665, 685) / 1000);
        run->taken_bytes -= raw_bytes - blob->taken_bytes;
        extents += blob->extent_count;
    }
    return extents;
}

/* The arena is filled about 60 times. Without spare memory a park ends up in about 25 extents. */
static void a_full_arena_is_not_cut_ever_finer(void **state)
{
    (void)state;
    churn *run = open_churn();
    size_t extents = 0;
    for (size_t round = 0; round < 3000; round++)
        extents = park_round(run, 2 * KVS_MIB);
    assert_in_range(extents, ROUND_BLOBS, 10 * ROUND_BLOBS);
}

static void the_reach_counts_the_holes_that_were_passed_over(void **state)
{
    (void)state;
    churn *run = open_churn();
    for (size_t round = 0; round < 100; round++)
        park_round(run, 512 * KVS_KIB);
    const kvs_extent *first = run->blobs[0].extents, *last = run->blobs[run->next - 1].extents;
    uint64_t spread_bytes = (uint64_t)(last->memory + last->bytes - first->memory);
    assert_true(spread_bytes > run->taken_bytes + 64 * KVS_MIB);
    assert_in_range(kvs_arena_reach_bytes(run->arena), spread_bytes, spread_bytes + KVS_MIB);
}

/* Takes all whole slabs of 100 MiB, with 2 MiB of short holes. Returns the extents of `bytes` more.
 */
static size_t extents_under_ceiling(uint64_t ceiling_bytes, uint64_t bytes)
{
    kvs_arena *arena = NULL;
    kvs_blob riddled, more;
    assert_ok(kvs_arena_open(NULL, 100 * KVS_MIB, 0, &arena));
    kvs_arena_set_ceiling(arena, ceiling_bytes);
    assert_ok(kvs_arena_take(arena, 96 * KVS_MIB, &riddled));
    for (uint64_t granule = 0; granule < 1024; granule += 2)
        kvs_arena_give_granules(arena, &riddled, granule, 1);
    assert_ok(kvs_arena_take(arena, bytes, &more));
    size_t extents = more.extent_count;
    kvs_arena_give(arena, &more);
    kvs_arena_give(arena, &riddled);
    kvs_arena_close(arena);
    return extents;
}

/* The budget's last slab has 4 MiB, and the spare one 2 MiB. */
static void a_short_slab_counts_against_the_ceiling_only_with_what_it_has(void **state)
{
    (void)state;
    assert_int_equal(extents_under_ceiling(102 * KVS_MIB, 6 * KVS_MIB), 2);
    assert_int_equal(extents_under_ceiling(100 * KVS_MIB, 4 * KVS_MIB), 1);
    assert_int_equal(extents_under_ceiling(101 * KVS_MIB, 6 * KVS_MIB), 1 + 512);
    assert_int_equal(extents_under_ceiling(99 * KVS_MIB, 2 * KVS_MIB), 512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_full_arena_is_not_cut_ever_finer),
        TEST(the_reach_counts_the_holes_that_were_passed_over),
        TEST(a_short_slab_counts_against_the_ceiling_only_with_what_it_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
