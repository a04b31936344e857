/* The runtime sees only pinned memory, however little of it there is, and even under WDDM. */
#include "runtime/rig/rig.h"

#define CONVERSATIONS 11
#define UPLOAD_BYTES (64 * KVS_KIB)

static chat *make_megabytes(uint64_t mib)
{
    return chat_make((chat_spec){.layout = test_plain_layout(16 * KVS_KIB, 64),
                                 .tokens = mib * 64,
                                 .destination_arrangement = TEST_PAGED});
}

static void sixteen_pinned_megabytes_carry_more_than_that(void **state)
{
    (void)state;
    rig_restart(&(fake_settings){.pinned_bytes = 16 * KVS_MIB, .wddm = true});
    door *way = door_open((kvstow_copier_options){0}, 48 * KVS_MIB);
    assert_true(door_round_trip(way, make_megabytes(17)));
    assert_int_equal(door_stats(way).staged_bytes, 2 * 17 * KVS_MIB);
    assert_int_equal(door_stats(way).unstaged_bytes, 0);
    assert_int_equal(gpu->thread_state().last_error, 0);
}

static void the_limit_on_pinned_memory_holds(void **state)
{
    (void)state;
    door *way = door_open((kvstow_copier_options){.pinned_bytes = 2 * KVS_MIB}, 16 * KVS_MIB);
    assert_true(door_round_trip(way, make_megabytes(5)));
    assert_in_range(rig_ledger().most_pinned_bytes, 1, 2 * KVS_MIB);
}

static void parking_goes_on_when_the_runtime_refuses_to_pin_more(void **state)
{
    (void)state;
    door *way = door_open((kvstow_copier_options){0}, 48 * KVS_MIB);
    gpu->inject(&(fake_fault){FAKE_PIN, .nth = 2, .times = FAKE_FOR_GOOD});
    assert_true(door_round_trip(way, make_megabytes(17)));
    assert_true(rig_ledger().faults_injected > 0);
    assert_int_equal(rig_ledger().pinned_ranges, 1);
    assert_int_equal(gpu->thread_state().last_error, 0);
}

static void check_with_nothing_pinned(kvstow_copier_options options)
{
    door *way = door_open(options, 0);
    chat *talk = chat_make((chat_spec){.arrangement = TEST_PAGED});
#ifdef _WIN32
    bool safe = !rig_is_hip();
#else
    bool safe = true;
#endif
    if (safe) {
        rig_allow_pageable_copies();
        assert_true(door_round_trip(way, talk));
        assert_true(door_stats(way).unstaged_bytes > 0);
        assert_true(way->warnings > 0);
    } else {
        assert_fails(KVSTOW_UNAVAILABLE, "nothing can be pinned", door_park(way, talk));
        assert_int_equal(rig_ledger().calls[FAKE_COPY], 0);
    }
    assert_int_equal(rig_ledger().most_pinned_bytes, 0);
    assert_int_equal(gpu->thread_state().last_error, 0);
}

static void with_nothing_pinnable_copies_are_direct_only_where_that_is_safe(void **state)
{
    (void)state;
    check_with_nothing_pinned((kvstow_copier_options){.pinned_bytes = KVSTOW_NONE});
    rig_restart(&(fake_settings){.pinned_bytes = FAKE_NO_PINNING});
    check_with_nothing_pinned((kvstow_copier_options){0});
}

static void a_runtime_that_is_unsafe_with_heap_memory_never_gets_any(void **state)
{
    (void)state;
    rig_restart(&(fake_settings){.pinned_bytes = FAKE_NO_PINNING, .wddm = true});
    kvstow_backend *unsafe = test_allocate(1, sizeof *unsafe);
    *unsafe = *rig_backend();
    unsafe->flags &= ~(uint64_t)KVSTOW_BACKEND_UNPINNED_SAFE;
    door *way = door_open((kvstow_copier_options){.backend = unsafe}, 0);
    assert_fails(KVSTOW_UNAVAILABLE, "nothing can be pinned",
                 door_park(way, chat_make((chat_spec){0})));
    assert_int_equal(rig_ledger().calls[FAKE_COPY], 0);
}

static void memory_that_the_caller_has_pinned_is_not_staged(void **state)
{
    (void)state;
    door *way = door_open_plain();
    assert_true(door_round_trip(way, chat_make((chat_spec){.pinned = true})));
    assert_int_equal(door_stats(way).staged_bytes + door_stats(way).unstaged_bytes, 0);
}

static uint64_t pageable_copies_with(uint32_t option, const char *variable)
{
    rig_restart(NULL);
    rig_allow_pageable_copies();
    rig_set_environment("KVSTOW_STAGE_FIRST", variable);
    door *way =
        door_open((kvstow_copier_options){.stage_first = option, .pinned_bytes = KVS_MIB}, 0);
    assert_true(door_round_trip(way, chat_make((chat_spec){0})));
    return rig_ledger().pageable_copies;
}

static void the_option_or_else_the_environment_turns_staging_off(void **state)
{
    (void)state;
    assert_true(pageable_copies_with(KVSTOW_DEFAULT, "0") > 0);
    assert_true(pageable_copies_with(KVSTOW_OFF, NULL) > 0);
    assert_int_equal(pageable_copies_with(KVSTOW_ON, "0"), 0);
    assert_int_equal(pageable_copies_with(KVSTOW_DEFAULT, "1"), 0);
}

/* ---- WDDM ---------------------------------------------------------------------------------- */

typedef struct uploader {
    void *stream, *weights, *host;
    atomic_bool stop;
} uploader;

static bool upload_weights(worker *self)
{
    uploader *engine = self->context;
    do {
        gpu->queue_upload(0, engine->stream, engine->weights, engine->host, UPLOAD_BYTES);
        test_sleep_ms(1);
    } while (gpu->synchronize(0, engine->stream) == 0 && !engine->stop);
    return engine->stop;
}

static void stop_uploads(void *engine)
{
    ((uploader *)engine)->stop = true;
}

/* One thread streams weights, and a held upload covers the moments between two of its own. Both
 * last until the reset. */
static void start_uploads(void)
{
    uploader *engine = test_allocate(1, sizeof *engine);
    engine->stream = gpu->create_stream(0);
    engine->weights = gpu->allocate(0, UPLOAD_BYTES);
    engine->host = gpu->allocate_pinned(UPLOAD_BYTES);
    void *slow = gpu->create_stream(0);
    gpu->hold(0, slow);
    gpu->queue_upload(0, slow, engine->weights, engine->host, UPLOAD_BYTES);
    worker_start((worker){upload_weights, .context = engine});
    test_own(engine, stop_uploads);
}

/* Parks them all from one placement, and then resumes each. */
static int exact_conversations(const char *stage_first, bool during_uploads)
{
    rig_restart(&(fake_settings){.pinned_bytes = 16 * KVS_MIB, .wddm = true});
    rig_set_environment("KVSTOW_STAGE_FIRST", stage_first);
    if (during_uploads)
        start_uploads();
    door *way = door_open((kvstow_copier_options){0}, 32 * KVS_MIB);
    chat *talk = chat_make((chat_spec){
        .layout = test_recurrent_layout(16, 9000, 0), .tokens = 1500, .capacity_tokens = 262144});
    chat parked[CONVERSATIONS];
    kvstow_status statuses[CONVERSATIONS];
    for (int i = 0; i < CONVERSATIONS; i++) {
        chat_read(talk, test_prompt((uint64_t)i, 1500));
        parked[i] = *talk;
        parked[i].packed = test_allocate(talk->packed_bytes, 1);
        statuses[i] = door_park(way, &parked[i]);
    }
    int exact = 0;
    for (int i = 0; i < CONVERSATIONS; i++)
        exact += statuses[i] == KVSTOW_OK && door_resumes_exactly(way, &parked[i]);
    assert_int_equal(gpu->thread_state().last_error, 0);
    return exact;
}

static void under_wddm_eleven_conversations_resume_exactly(void **state)
{
    (void)state;
    assert_int_equal(exact_conversations(NULL, true), CONVERSATIONS);
    assert_int_equal(exact_conversations(NULL, false), CONVERSATIONS);
}

static void under_wddm_the_same_test_fails_without_staging(void **state)
{
    (void)state;
    print_message("Wrong rows are expected here.\n");
    assert_int_equal(exact_conversations("0", true), 0);
    assert_true(rig_ledger().corrupted_copies >= CONVERSATIONS);
    rig_allow_pageable_copies();
    assert_int_equal(exact_conversations("0", false), 0);
    assert_true(rig_ledger().refused_copies >= CONVERSATIONS);
    rig_allow_pageable_copies();
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(sixteen_pinned_megabytes_carry_more_than_that),
        BOTH_TESTS(the_limit_on_pinned_memory_holds),
        BOTH_TESTS(parking_goes_on_when_the_runtime_refuses_to_pin_more),
        BOTH_TESTS(with_nothing_pinnable_copies_are_direct_only_where_that_is_safe),
        BOTH_TESTS(a_runtime_that_is_unsafe_with_heap_memory_never_gets_any),
        COPY_TEST(memory_that_the_caller_has_pinned_is_not_staged),
        BOTH_TESTS(the_option_or_else_the_environment_turns_staging_off),
        BOTH_TESTS(under_wddm_eleven_conversations_resume_exactly),
        BOTH_TESTS(under_wddm_the_same_test_fails_without_staging),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
