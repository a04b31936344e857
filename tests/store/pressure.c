/* Parking yields to a floor of free system memory, and frees no more than it must. */
#include "support/support.h"

#define TOTAL_BYTES (8 * KVS_GIB)
#define FLOOR_BYTES (100 * KVS_MIB)
#define CHATS 12

/* A chat of 64 tokens takes 1 MiB. */
static const kvstow_layout *layout(void)
{
    return test_plain_layout(16 * KVS_KIB, 16);
}

/* Free memory is short from the start, so nothing is taken ahead of need. */
static kvstow_store *filled_store(uint64_t floor_bytes)
{
    test_system_set_memory(TOTAL_BYTES, FLOOR_BYTES + 8 * KVS_MIB);
    kvstow_store *store = test_store(
        (kvstow_store_options){.ram_bytes = 256 * KVS_MIB, .memory_floor_bytes = floor_bytes});
    for (uint64_t chat = 1; chat <= CHATS; chat++)
        assert_ok(test_park(store, layout(), test_prompt(chat, 64), NULL));
    assert_int_equal(test_stats(store).ram_evicted_bytes, 0);
    return store;
}

static void at_the_floor_a_park_takes_the_place_of_the_oldest(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(FLOOR_BYTES);
    kvstow_store_stats before = test_stats(store);
    test_system_set_memory(TOTAL_BYTES, FLOOR_BYTES);
    assert_ok(test_park(store, layout(), test_prompt(100, 64), NULL));
    assert_in_range(test_stats(store).ram_evicted_bytes, KVS_MIB, KVS_MIB * 3 / 2);
    assert_true(test_stats(store).ram_resident_bytes <= before.ram_resident_bytes);
    assert_int_equal(test_resume(store, layout(), test_prompt(1, 64)), 0);
    assert_int_equal(test_resume(store, layout(), test_prompt(100, 64)), 64);
}

static void below_the_floor_a_park_gives_back_the_shortfall_and_no_more(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(FLOOR_BYTES);
    kvstow_store_stats before = test_stats(store);
    test_system_set_memory(TOTAL_BYTES, FLOOR_BYTES - 3 * KVS_MIB);
    assert_ok(test_park(store, layout(), test_prompt(100, 64), NULL));
    assert_in_range(test_stats(store).ram_evicted_bytes, 4 * KVS_MIB, KVS_MIB * 9 / 2);
    assert_true(test_stats(store).ram_resident_bytes <= before.ram_resident_bytes - 3 * KVS_MIB);
    for (uint64_t chat = 6; chat <= CHATS; chat++)
        assert_int_equal(test_resume(store, layout(), test_prompt(chat, 64)), 64);
    assert_int_equal(test_resume(store, layout(), test_prompt(100, 64)), 64);
}

static void memory_that_is_not_in_use_goes_back_before_any_state(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(FLOOR_BYTES);
    test_system_set_memory(TOTAL_BYTES, TOTAL_BYTES);
    assert_ok(kvstow_store_warm(store, 64 * KVS_MIB, KVSTOW_FOREVER));
    uint64_t resident_bytes = test_stats(store).ram_resident_bytes;
    test_system_set_memory(TOTAL_BYTES, FLOOR_BYTES - 40 * KVS_MIB);
    assert_ok(test_park(store, layout(), test_prompt(100, 64), NULL));
    assert_int_equal(test_stats(store).ram_evicted_bytes, 0);
    assert_true(test_stats(store).ram_resident_bytes <= resident_bytes - 40 * KVS_MIB);
    assert_int_equal(test_resume(store, layout(), test_prompt(1, 64)), 64);
}

static void only_a_reading_far_above_the_floor_is_used_again_and_only_while_it_lasts(void **state)
{
    (void)state;
    const struct {
        uint64_t available_bytes, lasting_ms;
        kvstow_status next_park;
    } cases[] = {{TOTAL_BYTES, 3600000, KVSTOW_OK},
                 {TOTAL_BYTES, 1, KVSTOW_NO_ROOM},
                 {FLOOR_BYTES + KVS_GIB / 2, 3600000, KVSTOW_NO_ROOM}};
    for (size_t i = 0; i < KVS_COUNT_OF(cases); i++) {
        test_system_let_memory_last(cases[i].lasting_ms);
        test_system_set_memory(TOTAL_BYTES, cases[i].available_bytes);
        kvstow_store *store = test_store(
            (kvstow_store_options){.ram_bytes = 64 * KVS_MIB, .memory_floor_bytes = FLOOR_BYTES});
        assert_ok(test_park(store, layout(), test_prompt(1, 64), NULL));
        test_system_set_memory(TOTAL_BYTES, 0);
        test_sleep_ms(2);
        assert_status(cases[i].next_park, test_park(store, layout(), test_prompt(2, 64), NULL));
    }
}

static void no_pressure_frees_a_pin_or_a_hit(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(FLOOR_BYTES);
    assert_ok(kvstow_pin(store, layout(), test_prompt(1, 64)));
    kvstow_hit *hit = test_find(store, layout(), test_prompt(2, 64));
    test_system_set_memory(TOTAL_BYTES, 0);
    assert_fails(KVSTOW_NO_ROOM, "floor", test_park(store, layout(), test_prompt(100, 64), NULL));
    assert_int_equal(test_resume(store, layout(), test_prompt(1, 64)), 64);
    assert_int_equal(test_resume_hit(hit, layout(), test_prompt(2, 64)), 64);

    test_system_set_memory(TOTAL_BYTES, TOTAL_BYTES);
    assert_ok(test_park(store, layout(), test_prompt(100, 64), NULL));
    assert_int_equal(test_resume(store, layout(), test_prompt(100, 64)), 64);
}

static void a_park_too_large_for_the_floor_evicts_nothing(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(FLOOR_BYTES);
    test_system_set_memory(TOTAL_BYTES, FLOOR_BYTES + KVS_MIB);
    assert_fails(KVSTOW_NO_ROOM, "floor",
                 test_park(store, layout(), test_prompt(100, 64 * (CHATS + 2)), NULL));
    assert_int_equal(test_stats(store).ram_evicted_bytes, 0);
}

static void an_unreadable_figure_frees_nothing(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(FLOOR_BYTES);
    test_system_set_memory(0, 0);
    assert_ok(test_park(store, layout(), test_prompt(100, 64), NULL));
    assert_int_equal(test_stats(store).ram_evicted_bytes, 0);
}

static void the_floor_can_be_turned_off(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(KVSTOW_NONE);
    test_system_set_memory(TOTAL_BYTES, 0);
    assert_ok(test_park(store, layout(), test_prompt(100, 64), NULL));
    assert_int_equal(test_stats(store).ram_evicted_bytes, 0);
}

static void warming_stops_at_the_floor(void **state)
{
    (void)state;
    kvstow_store *store = filled_store(FLOOR_BYTES);
    assert_ok(kvstow_store_warm(store, 256 * KVS_MIB, KVSTOW_FOREVER));
    assert_true(test_stats(store).ram_resident_bytes <= (CHATS + 8) * KVS_MIB);
}

static void the_defaults_follow_the_systems_memory(void **state)
{
    (void)state;
    static const uint64_t totals[] = {2000 * KVS_MIB, 64 * KVS_GIB};
    static const uint64_t floors[] = {100 * KVS_MIB, 2 * KVS_GIB};
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        test_system_set_memory(totals[i], floors[i]);
        kvstow_store *store = NULL;
        assert_ok(kvstow_store_open(NULL, &store));
        assert_int_equal(test_stats(store).ram_budget_bytes, totals[i] / 4);
        assert_status(KVSTOW_NO_ROOM, test_park(store, layout(), test_prompt(1, 64), NULL));
        test_system_set_memory(totals[i], floors[i] + 2 * KVS_MIB);
        assert_ok(test_park(store, layout(), test_prompt(1, 64), NULL));
        assert_ok(kvstow_store_close(store));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(at_the_floor_a_park_takes_the_place_of_the_oldest),
        TEST(below_the_floor_a_park_gives_back_the_shortfall_and_no_more),
        TEST(memory_that_is_not_in_use_goes_back_before_any_state),
        TEST(only_a_reading_far_above_the_floor_is_used_again_and_only_while_it_lasts),
        TEST(no_pressure_frees_a_pin_or_a_hit),
        TEST(a_park_too_large_for_the_floor_evicts_nothing),
        TEST(an_unreadable_figure_frees_nothing),
        TEST(the_floor_can_be_turned_off),
        TEST(warming_stops_at_the_floor),
        TEST(the_defaults_follow_the_systems_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
