/* What follows a refused or fatal call: the single retry, the engine's last error, and the state
 * that a failed park or resume leaves. */
#include "runtime/rig/rig.h"

#define ENGINE_ERROR FAKE_INVALID_IMAGE

/* A single plain block, which takes a single copy. */
static chat *make_one_block(void)
{
    kvstow_region region = test_running_region(5000);
    kvstow_layout_spec spec = {.regions = &region, .region_count = 1};
    return chat_make((chat_spec){.layout = test_layout(spec), .sites = ON(1)});
}

static void a_copy_refused_as_invalid_is_tried_once_more(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_one_block();
    gpu->inject(&(fake_fault){FAKE_COPY, .error = FAKE_INVALID_VALUE});
    assert_ok(door_park(way, talk));
    assert_int_equal(rig_ledger().calls[FAKE_COPY], 2);
    assert_int_equal(gpu->thread_state().last_error, 0);

    gpu->inject(&(fake_fault){FAKE_COPY, .error = FAKE_INVALID_VALUE});
    assert_true(door_resumes_exactly(way, talk));
    assert_int_equal(rig_ledger().calls[FAKE_COPY], 4);
    assert_int_equal(door_stats(way).retries, 2);
    assert_int_equal(gpu->thread_state().last_error, 0);
}

static void a_copy_refused_twice_is_not_tried_a_third_time(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_one_block();
    gpu->inject(&(fake_fault){FAKE_COPY, .times = 2, .error = FAKE_INVALID_VALUE});
    assert_fails(KVSTOW_DEVICE_ERROR, "invalid argument", door_park(way, talk));
    assert_int_equal(rig_ledger().calls[FAKE_COPY], 2);
    assert_int_equal(gpu->thread_state().last_error, 0);
    assert_true(door_round_trip(way, talk));
}

static void a_copy_refused_for_another_reason_is_not_retried(void **state)
{
    (void)state;
    door *way = door_open_plain();
    gpu->inject(&(fake_fault){FAKE_COPY, .error = FAKE_OUT_OF_MEMORY});
    assert_fails(KVSTOW_DEVICE_ERROR, "out of memory", door_park(way, make_one_block()));
    assert_int_equal(rig_ledger().calls[FAKE_COPY], 1);
}

static void a_fatal_error_is_never_retried(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_one_block();
    gpu->inject(&(fake_fault){FAKE_COPY, .error = FAKE_ILLEGAL_ADDRESS});
    assert_fails(KVSTOW_DEVICE_LOST, "illegal address", door_park(way, talk));
    assert_fails(KVSTOW_DEVICE_LOST, "device 1", door_park(way, talk));
    assert_int_equal(rig_ledger().calls[FAKE_COPY], 1);
    assert_int_equal(rig_ledger().calls_after_fatal, 0);
    assert_int_equal(door_stats(way).retries, 0);
}

static void a_fault_in_queued_work_reaches_the_wait(void **state)
{
    (void)state;
    for (int pinned = 0; pinned < 2; pinned++) {
        door *way = door_open_plain();
        chat *talk = chat_make((chat_spec){.pinned = pinned});
        gpu->inject(&(fake_fault){.call = FAKE_RUN});
        kvstow_status queued = door_queue(way, talk, KVSTOW_TO_DEVICE);
        assert_status(KVSTOW_DEVICE_LOST, queued ? queued : kvstow_copy_wait(way->copier));
        rig_restart(NULL);
    }
}

static void a_device_that_does_not_exist_is_refused_by_its_number(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_one_block();
    talk->source.engine->places[0].device = talk->source.orders[0].device = 7;
    assert_fails(KVSTOW_INVALID, "device 7", door_park(way, talk));
    assert_int_equal(gpu->thread_state().last_error, 0);
}

static void a_stream_of_another_device_is_refused(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_one_block();
    talk->source.orders[0].handle = gpu->create_stream(2);
    assert_fails(KVSTOW_DEVICE_ERROR, "caller's stream", door_park(way, talk));
    assert_int_equal(rig_ledger().calls[FAKE_COPY], 0);
    assert_int_equal(gpu->thread_state().last_error, 0);
}

static bool round_trip_with_an_error_pending(worker *self)
{
    gpu->set_last_error(ENGINE_ERROR);
    return door_round_trip(self->way, self->talk);
}

/* The fake checks the worker's error once more, after kvstow's exit hook. HIP 6 keeps none. */
static void the_engines_pending_error_survives(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = chat_make((chat_spec){.sites = ON(0) | ON(2), .arrangement = TEST_PAGED});
    gpu->set_last_error(ENGINE_ERROR);
    assert_true(door_round_trip(way, talk));
    assert_true(worker_run((worker){round_trip_with_an_error_pending, way, talk, .device = 1}));
    door_close(way);
    assert_int_equal(gpu->thread_state().last_error, gpu->version == 6 ? 0 : ENGINE_ERROR);
}

static void a_refusal_of_ours_does_not_clear_the_engines_pending_error(void **state)
{
    (void)state;
    door *way = door_open_plain();
    gpu->set_last_error(ENGINE_ERROR);
    gpu->inject(&(fake_fault){FAKE_COPY, .error = FAKE_INVALID_VALUE});
    assert_true(door_round_trip(way, make_one_block()));
    assert_int_equal(gpu->thread_state().last_error != 0, gpu->version != 6);
}

/* ---- Failed resumes ------------------------------------------------------------------------ */

static void a_defect_in_the_last_region_leaves_the_destination_unchanged(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = chat_make(
        (chat_spec){.layout = test_recurrent_layout(64, 900, 32), .sites = ON(0) | ON(1) | ON(2)});
    assert_ok(door_park(way, talk));
    kvstow_place *last = &talk->destination.engine->places[2];
    last->buffer_bytes--;
    assert_status(KVSTOW_INVALID, door_resume(way, talk, NULL));
    assert_int_equal(rig_ledger().queued, 0);
    assert_true(chat_is_untouched(talk));
    last->buffer_bytes++;
    assert_true(door_resumes_exactly(way, talk));
}

static void a_resume_that_fails_part_way_says_what_is_valid(void **state)
{
    (void)state;
    door *way = door_open((kvstow_copier_options){.pinned_bytes = KVS_MIB}, 8 * KVS_MIB);
    chat *talk = chat_make((chat_spec){.layout = test_plain_layout(2048, 128), .tokens = 1500});
    assert_ok(door_park(way, talk));
    uint64_t most_valid_tokens = 0;
    for (uint64_t nth = 1;; nth += 1 + nth / 4) {
        chat_poison(&talk->destination);
        gpu->inject(&(fake_fault){FAKE_COPY, .nth = nth});
        kvstow_result result = {.size = sizeof result};
        kvstow_status status = door_resume(way, talk, &result);
        if (status == KVSTOW_OK)
            break;
        assert_int_equal(rig_ledger().queued, 0);
        assert_true(result.tokens < 1500);
        assert_true(status == KVSTOW_INCOMPLETE ? chat_holds_at_least(talk, result.tokens)
                                                : chat_is_untouched(talk));
        most_valid_tokens = kvs_max(most_valid_tokens, result.tokens);
    }
    assert_true(most_valid_tokens > 0);
    assert_true(chat_is_exact(talk));
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(a_copy_refused_as_invalid_is_tried_once_more),
        BOTH_TESTS(a_copy_refused_twice_is_not_tried_a_third_time),
        BOTH_TESTS(a_copy_refused_for_another_reason_is_not_retried),
        BOTH_TESTS(a_fatal_error_is_never_retried),
        COPY_TEST(a_fault_in_queued_work_reaches_the_wait),
        BOTH_TESTS(a_device_that_does_not_exist_is_refused_by_its_number),
        BOTH_TESTS(a_stream_of_another_device_is_refused),
        BOTH_TESTS(the_engines_pending_error_survives),
        BOTH_TESTS(a_refusal_of_ours_does_not_clear_the_engines_pending_error),
        BOTH_TESTS(a_defect_in_the_last_region_leaves_the_destination_unchanged),
        STORE_TEST(a_resume_that_fails_part_way_says_what_is_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
