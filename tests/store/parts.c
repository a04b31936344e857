/* A park in parts is published when it is whole, and freed when it is abandoned. */
#include "support/support.h"

#include "os/thread.h"

typedef struct stage {
    kvs_thread thread;
    kvstow_operation *park;
    const kvstow_placement *source;
    kvstow_status status;
} stage;

static kvstow_status hand_in(kvstow_operation *park, const test_engine *engine, test_part part)
{
    return kvstow_park_part(park, test_engine_part(engine, part));
}

static void run_stage(void *argument)
{
    stage *each = argument;
    each->status = kvstow_park_part(each->park, each->source);
}

static void each_stage_of_a_layer_split_hands_in_its_part_from_its_own_thread(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    for (uint64_t tokens = 50; tokens <= 1000; tokens += 50) {
        test_engine *engine = test_engine_after(layout, test_prompt(1, tokens));
        kvstow_operation *park = test_park_begin(store, engine);
        stage stages[3];
        for (size_t i = 0; i < COUNT_OF(stages); i++) {
            test_part layers = {.regions = (uint64_t)3 << 2 * i};
            stages[i] = (stage){.park = park, .source = test_engine_part(engine, layers)};
            assert_true(kvs_system.start_thread(&stages[i].thread, run_stage, &stages[i]));
        }
        kvstow_status status = test_wait(park);
        for (size_t i = 0; i < COUNT_OF(stages); i++)
            kvs_thread_join(&stages[i].thread);
        assert_ok(status);
        assert_int_equal(stages[0].status | stages[1].status | stages[2].status, KVSTOW_OK);
        assert_int_equal(test_resume(store, layout, test_prompt(1, tokens)), tokens);
    }
}

static void nothing_is_seen_until_the_last_part_has_arrived(void **state)
{
    (void)state;
    static const test_part parts[] = {{0x3f, 70, 0}, {0x07, 0, 70}, {0x38, 0, 33}, {0x38, 33, 70}};
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 90);
    test_engine *engine = test_engine_after(layout, prompt);
    kvstow_operation *park = test_park_begin(store, engine);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        assert_status(KVSTOW_PENDING, kvstow_operation_wait(park, KVSTOW_STAGE_DONE, 0, NULL));
        assert_int_equal(test_probe(store, layout, prompt).common_tokens, 0);
        test_engine_fill(engine, prompt, 0);
        assert_ok(hand_in(park, engine, parts[i]));
        test_engine_poison(engine);
    }
    assert_ok(test_wait(park));
    assert_int_equal(test_resume(store, layout, prompt), 90);
}

static void stored_rows_need_not_be_handed_in(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    assert_ok(test_park(store, layout, test_prompt(1, 41), NULL));
    test_engine *engine = test_engine_after(layout, test_prompt(1, 90));
    kvstow_operation *park = test_park_begin(store, engine);
    kvstow_result result = {.size = sizeof result};
    assert_status(KVSTOW_PENDING, kvstow_operation_wait(park, KVSTOW_STAGE_DONE, 0, &result));
    assert_int_equal(result.stored_tokens, 41);
    assert_ok(hand_in(park, engine, (test_part){.end_token = 20}));
    assert_ok(hand_in(park, engine, (test_part){.first_token = 41}));
    assert_ok(test_wait(park));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 90)), 90);
}

static void an_engine_may_hand_in_every_part_of_state_that_is_stored_already(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    assert_ok(test_park(store, layout, test_prompt(1, 90), NULL));
    test_engine *engine = test_engine_after(layout, test_prompt(1, 90));
    kvstow_operation *park = test_park_begin(store, engine);
    assert_ok(hand_in(park, engine, (test_part){.regions = 0x07}));
    assert_ok(hand_in(park, engine, (test_part){.regions = 0x38}));
    assert_ok(test_wait(park));
}

static void a_refused_part_leaves_the_park_open(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    test_engine *engine = test_engine_after(layout, test_prompt(1, 90));
    kvstow_operation *park = test_park_begin(store, engine);
    assert_ok(hand_in(park, engine, (test_part){0x01, 0, 50}));
    assert_fails(KVSTOW_INVALID, "overlap", hand_in(park, engine, (test_part){0x3f, 49, 0}));
    assert_fails(KVSTOW_INVALID, "end_token", hand_in(park, engine, (test_part){0x3f, 50, 91}));
    assert_ok(hand_in(park, engine, (test_part){0x3e, 0, 0}));
    assert_ok(hand_in(park, engine, (test_part){0x01, 50, 0}));
    assert_ok(test_wait(park));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 90)), 90);
}

static void an_abandoned_park_leaves_nothing(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    test_engine *engine = test_engine_after(test_hybrid_layout(16), test_prompt(1, 90));
    kvstow_operation *park = test_park_begin(store, engine);
    assert_ok(hand_in(park, engine, (test_part){.regions = 0x1f}));
    test_release_operation(park);
    assert_int_equal(test_stats(store).ram_used_bytes, 0);
    assert_int_equal(test_stats(store).parks_failed, 1);
}

static void a_cancelled_part_fails_its_park(void **state)
{
    (void)state;
    test_system_hold_threads(true);
    kvstow_store *store = test_store((kvstow_store_options){0});
    test_engine *engine = test_engine_after(test_hybrid_layout(16), test_prompt(1, 90));
    kvstow_operation *park = test_park_begin(store, engine), *part = NULL;
    assert_ok(
        kvstow_park_part_start(park, test_engine_part(engine, (test_part){0x07, 0, 0}), &part));
    kvstow_operation_cancel(part);
    test_system_hold_threads(false);
    assert_status(KVSTOW_CANCELLED, test_wait(part));
    kvstow_operation_release(part);
    assert_status(KVSTOW_CANCELLED, test_wait(park));
    assert_status(KVSTOW_CANCELLED, hand_in(park, engine, (test_part){.regions = 0x38}));
    assert_int_equal(test_stats(store).ram_used_bytes, 0);
}

static void a_part_may_be_released_after_its_park(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    test_engine *engine = test_engine_after(test_hybrid_layout(16), test_prompt(1, 90));
    const kvstow_placement *some = test_engine_part(engine, (test_part){.regions = 0x07});
    for (int round = 0; round < 200; round++) {
        kvstow_operation *park = test_park_begin(store, engine), *part = NULL;
        assert_ok(kvstow_park_part_start(park, some, &part));
        test_release_operation(park);
        kvstow_status status = test_wait(part);
        kvstow_operation_release(part);
        assert_true(status == KVSTOW_OK || status == KVSTOW_CANCELLED);
        assert_int_equal(test_stats(store).ram_used_bytes, 0);
    }
}

static void two_parks_of_one_prompt_at_once_store_it_once(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_recurrent_layout(4096, 4096, 16);
    test_engine *engine = test_engine_after(layout, test_prompt(1, 90));
    kvstow_operation *late = test_park_begin(store, engine);
    assert_ok(test_park(store, layout, test_prompt(1, 41), NULL));
    assert_ok(kvstow_park_part(late, &engine->placement));
    assert_ok(test_wait(late));
    assert_in_range(test_stats(store).ram_used_bytes, 92 * 4096, (92 + 16) * 4096);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 90)), 90);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 89)), 41);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_stage_of_a_layer_split_hands_in_its_part_from_its_own_thread),
        TEST(nothing_is_seen_until_the_last_part_has_arrived),
        TEST(stored_rows_need_not_be_handed_in),
        TEST(an_engine_may_hand_in_every_part_of_state_that_is_stored_already),
        TEST(a_refused_part_leaves_the_park_open),
        TEST(an_abandoned_park_leaves_nothing),
        TEST(a_cancelled_part_fails_its_park),
        TEST(a_part_may_be_released_after_its_park),
        TEST(two_parks_of_one_prompt_at_once_store_it_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
