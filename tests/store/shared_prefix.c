/* Parks that are under way together reserve and copy a new prefix once, and outlive one another. */
#include "os/system.h"
#include "support/support.h"

#include <stdatomic.h>

#define TOKEN_BYTES 1024
#define PREFIX_TOKENS 512
#define OWN_TOKENS 16
#define PREFIX_BYTES (PREFIX_TOKENS * TOKEN_BYTES)
#define PARKS 8
#define ANY_RUN ((1u << PARKS) - 1)

static const test_part k_only = {.regions = 1}, v_only = {.regions = 2};

typedef struct requests {
    kvstow_store *store;
    const kvstow_layout *layout;
    test_engine *engines[PARKS]; /* Each is a run of its own. */
    kvstow_operation *parks[PARKS];
} requests;

static requests make_requests(uint64_t ram_bytes)
{
    requests all = {.store = test_store((kvstow_store_options){.ram_bytes = ram_bytes}),
                    .layout = test_plain_layout(TOKEN_BYTES, 16)};
    for (unsigned i = 0; i < PARKS; i++) {
        all.engines[i] = test_engine_make(all.layout, PREFIX_TOKENS + OWN_TOKENS, TEST_MIXED, i);
        test_engine_fill(
            all.engines[i],
            test_branch(test_prompt(1, PREFIX_TOKENS), PREFIX_TOKENS, 2 + i, OWN_TOKENS), i);
    }
    return all;
}

static requests begin_requests(uint64_t ram_bytes)
{
    requests all = make_requests(ram_bytes);
    for (size_t i = 0; i < PARKS; i++)
        all.parks[i] = test_park_begin(all.store, all.engines[i]);
    return all;
}

static void hand_in(const requests *all, size_t index, test_part part)
{
    assert_ok(kvstow_park_part(all->parks[index], test_engine_part(all->engines[index], part)));
}

/* The request is stored, and its prefix comes from one of `runs`. */
static void assert_stored(const requests *all, size_t index, uint64_t runs)
{
    size_t mark = test_mark();
    const kvstow_prompt *prompt = all->engines[index]->request.prompt;
    test_engine *back = test_engine_make(all->layout, prompt->token_count, TEST_PAGED, 9);
    assert_ok(kvstow_resume(test_find(all->store, all->layout, prompt), &back->placement, NULL));
    assert_true(test_engine_holds_part(back, prompt, prompt->token_count, (test_part){0},
                                       runs | 1u << index));
    test_release_to(mark);
}

static void parks_in_parts_reserve_and_copy_their_prefix_once(void **state)
{
    (void)state;
    requests all = begin_requests(PREFIX_BYTES * 7 / 4);
    for (size_t i = PARKS; i-- > 0;) {
        hand_in(&all, i, (test_part){0});
        assert_ok(test_wait(all.parks[i]));
        assert_stored(&all, i, 1u << (PARKS - 1));
    }
    assert_int_equal(test_stats(all.store).parked_bytes,
                     PREFIX_BYTES + PARKS * OWN_TOKENS * TOKEN_BYTES);
    assert_int_equal(test_stats(all.store).ram_held_bytes, 0);
}

static void start_all(requests *all)
{
    assert_ok(kvstow_store_warm(all->store, UINT64_MAX, KVSTOW_FOREVER));
    test_system_hold_threads(true);
    for (size_t i = 0; i < PARKS; i++)
        all->parks[i] = test_park_start(all->store, all->engines[i]);
}

static void whole_parks_reserve_and_copy_their_prefix_once(void **state)
{
    (void)state;
    requests all = make_requests(PREFIX_BYTES * 7 / 4);
    start_all(&all);
    test_system_hold_threads(false);
    for (size_t i = 0; i < PARKS; i++) {
        assert_ok(test_wait(all.parks[i]));
        assert_stored(&all, i, ANY_RUN);
    }
    assert_int_equal(test_stats(all.store).parked_bytes,
                     PREFIX_BYTES + PARKS * OWN_TOKENS * TOKEN_BYTES);
}

static void cancelled_parks_fail_no_other(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++) {
        size_t mark = test_mark();
        requests all = make_requests(PREFIX_BYTES * 7 / 4);
        start_all(&all);
        test_system_hold_threads(false);
        for (size_t i = 0; i < PARKS / 2; i++)
            kvstow_operation_cancel(all.parks[i]);
        for (size_t i = PARKS / 2; i < PARKS; i++) {
            assert_ok(test_wait(all.parks[i]));
            assert_stored(&all, i, ANY_RUN);
        }
        test_release_to(mark);
    }
}

static void nothing_is_kept_of_a_park_that_is_abandoned(void **state)
{
    (void)state;
    requests all = begin_requests(PREFIX_BYTES * 7 / 4);
    hand_in(&all, 0, k_only);
    test_release_operation(all.parks[0]);
    for (size_t i = 1; i < PARKS; i++) {
        hand_in(&all, i, (test_part){0});
        assert_stored(&all, i, 1u << 1);
    }
}

static void a_park_does_not_wait_for_one_that_lacks_parts(void **state)
{
    (void)state;
    requests all = begin_requests(4 * PREFIX_BYTES);
    hand_in(&all, 0, k_only);
    hand_in(&all, 1, v_only);
    hand_in(&all, 1, k_only);
    assert_stored(&all, 1, 0);
    hand_in(&all, 0, v_only);
    assert_stored(&all, 0, 1u << 1);
}

static void without_room_for_copies_parks_that_take_turns_rely_on_the_first(void **state)
{
    (void)state;
    requests all = begin_requests(PREFIX_BYTES * 7 / 4);
    for (size_t i = 0; i < PARKS; i++)
        hand_in(&all, i, k_only);
    hand_in(&all, PARKS - 1, v_only);
    assert_fails(KVSTOW_NO_ROOM, "second copy", test_wait(all.parks[PARKS - 1]));
    kvstow_operation *parts[PARKS - 1];
    for (size_t i = 0; i < PARKS - 1; i++)
        assert_ok(kvstow_park_part_start(all.parks[i], test_engine_part(all.engines[i], v_only),
                                         &parts[i]));
    for (size_t i = 0; i < PARKS - 1; i++) {
        assert_ok(test_wait(all.parks[i]));
        kvstow_operation_release(parts[i]);
        assert_stored(&all, i, 1);
    }
}

static void a_published_prefix_stays_for_the_parks_that_share_it(void **state)
{
    (void)state;
    requests all = begin_requests(PREFIX_BYTES * 7 / 4);
    hand_in(&all, 0, (test_part){0});
    for (uint64_t chat = 100; chat < 140; chat++)
        assert_ok(test_park(all.store, all.layout, test_prompt(chat, 32), NULL));
    hand_in(&all, 1, (test_part){0});
    assert_stored(&all, 1, 1);
}

/* A part reads free memory without the lock, before it takes room of its own. */
static bool (*read_memory)(kvs_memory_figures *figures);
static const requests *_Atomic interrupted;
static const kvstow_placement *last_part;

static bool read_memory_while_the_first_ends(kvs_memory_figures *figures)
{
    const requests *all = atomic_exchange(&interrupted, NULL);
    if (all) {
        kvstow_operation_cancel(all->parks[1]);
        kvstow_park_part(all->parks[0], last_part);
    }
    return read_memory(figures);
}

static void a_park_that_is_cancelled_leaves_alone_what_is_published_meanwhile(void **state)
{
    (void)state;
    read_memory = kvs_system.read_memory;
    kvs_system.read_memory = read_memory_while_the_first_ends;
    requests all = begin_requests(PREFIX_BYTES * 4);
    assert_ok(kvstow_store_warm(all.store, UINT64_MAX, KVSTOW_FOREVER));
    hand_in(&all, 0, k_only);
    last_part = test_engine_part(all.engines[0], v_only);
    interrupted = &all;
    assert_status(KVSTOW_CANCELLED, kvstow_park_part(all.parks[1], &all.engines[1]->placement));
    assert_ok(test_wait(all.parks[0]));
    assert_stored(&all, 0, 1);
}

static void a_purge_fails_only_the_parks_that_rest_on_it(void **state)
{
    (void)state;
    requests all = begin_requests(4 * PREFIX_BYTES);
    const kvstow_prompt *first = all.engines[0]->request.prompt;
    hand_in(&all, 0, (test_part){0});
    assert_ok(kvstow_purge(all.store, all.layout, first, PREFIX_TOKENS));
    hand_in(&all, 1, (test_part){0});
    assert_stored(&all, 1, 1);
    assert_ok(kvstow_purge(all.store, all.layout, first, 100));
    assert_status(KVSTOW_PURGED, kvstow_park_part(all.parks[2], &all.engines[2]->placement));
    all.parks[2] = test_park_begin(all.store, all.engines[2]);
    hand_in(&all, 2, (test_part){0});
    assert_stored(&all, 2, 1);
}

static void other_salts_and_media_share_nothing(void **state)
{
    (void)state;
    requests all = begin_requests(8 * PREFIX_BYTES);
    const kvstow_prompt *plain = all.engines[0]->request.prompt;
    const kvstow_prompt *others[] = {test_salted(plain, "tenant"), test_with_medium(plain, 40, 1)};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_ok(test_park(all.store, all.layout, others[i], NULL));
    hand_in(&all, 0, (test_part){0});
    assert_stored(&all, 0, 0);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(test_resume(all.store, all.layout, others[i]), plain->token_count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(parks_in_parts_reserve_and_copy_their_prefix_once),
        TEST(whole_parks_reserve_and_copy_their_prefix_once),
        TEST(cancelled_parks_fail_no_other),
        TEST(nothing_is_kept_of_a_park_that_is_abandoned),
        TEST(a_park_does_not_wait_for_one_that_lacks_parts),
        TEST(without_room_for_copies_parks_that_take_turns_rely_on_the_first),
        TEST(a_published_prefix_stays_for_the_parks_that_share_it),
        TEST(a_park_that_is_cancelled_leaves_alone_what_is_published_meanwhile),
        TEST(a_purge_fails_only_the_parks_that_rest_on_it),
        TEST(other_salts_and_media_share_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
