/* Fails the Nth runtime call of each kind, for every N. Nothing may leak, nothing that failed may
 * be published, and what succeeds must be exact. */
#include "runtime/rig/rig.h"

#define CHAT_SITES (ON(1) | ON(2))

/* Through 1 MiB of staging, a state with rows this long takes three batches and not just one. */
#define LONG_ROW_BYTES (12 * KVS_KIB)
#define SHORT_ROW_BYTES 32

typedef struct attempt {
    kvstow_status park, resume;
    kvstow_result result;
    uint64_t queued; /* When the failed call returned. */
    bool clear_message;
    int last_error;
} attempt;

static bool park_and_resume(worker *self)
{
    attempt *made = self->context;
    made->park = door_park(self->way, self->talk);
    made->resume = made->park ? KVSTOW_MISS : door_resume(self->way, self->talk, &made->result);
    made->clear_message = !made->resume || test_is_one_line(kvstow_message());
    made->queued = rig_ledger().queued;
    made->last_error = gpu->thread_state().last_error;
    return true;
}

static chat *make_chat(uint64_t seed, unsigned sites, uint64_t row_bytes)
{
    kvstow_region regions[] = {test_rows_region(1, row_bytes, 1, 0), test_rows_region(1, 24, 4, 0),
                               test_running_region(3000)};
    kvstow_layout_spec spec = {.regions = regions, .region_count = 3, .chunk_tokens = 32};
    return chat_make((chat_spec){.seed = seed,
                                 .tokens = 42,
                                 .layout = test_layout(spec),
                                 .sites = sites,
                                 .after_events = row_bytes == LONG_ROW_BYTES,
                                 .arrangement = TEST_PAGED,
                                 .destination_arrangement =
                                     row_bytes == LONG_ROW_BYTES ? TEST_CONTIGUOUS : TEST_PAGED});
}

static void check_outcome(door *way, chat *talk, const attempt *made, bool fatal)
{
    assert_true(made->clear_message);
    assert_int_equal(made->last_error, 0);
    if (!fatal)
        assert_int_equal(made->queued, 0);
    if (made->park && way->store) {
        assert_int_equal(test_probe(way->store, talk->layout, talk->prompt).common_tokens, 0);
        assert_int_equal(test_stats(way->store).parks_failed, 1);
    }
    if (way->store)
        assert_int_equal(test_stats(way->store).ram_held_bytes, 0);
    if (!made->resume)
        assert_true(chat_is_exact(talk));
    else if (made->resume == KVSTOW_INCOMPLETE)
        assert_int_equal(made->result.tokens, 0);
    else if (way->store)
        assert_true(chat_is_untouched(talk));
}

/* Whatever was published must be right, which a resume into host memory shows on a lost device. */
static void check_published(door *way, const attempt *made, chat *earlier, uint64_t row_bytes)
{
    assert_true(door_resumes_exactly(way, earlier));
    if (!made->park)
        assert_true(door_resumes_exactly(way, make_chat(1, ON(SITE_HEAP), row_bytes)));
}

/* False if there was no Nth call. */
static bool fail_one_call(fake_fault fault, uint64_t row_bytes)
{
    bool fatal = fault.error == FAKE_ILLEGAL_ADDRESS, pipelined = row_bytes == LONG_ROW_BYTES;
    /* A store may pin as soon as it is open. With nothing pinned, copies are direct. */
    if (fault.call == FAKE_PIN) {
        gpu->inject(&fault);
        rig_allow_pageable_copies();
    }
    door *way =
        door_open((kvstow_copier_options){.pinned_bytes = pipelined ? KVS_MIB : 0}, KVS_MIB);
    chat *earlier = make_chat(2, ON(SITE_HEAP), SHORT_ROW_BYTES);
    chat *talk = make_chat(1, CHAT_SITES, row_bytes);
    assert_ok(door_park(way, earlier));

    attempt made = {.result.size = sizeof made.result};
    if (fault.call != FAKE_PIN)
        gpu->inject(&fault);
    assert_true(worker_run((worker){park_and_resume, way, talk, &made, .device = 0}));
    gpu->inject(NULL);
    bool injected = rig_ledger().faults_injected > 0;
    if (!injected)
        assert_ok(made.resume);
    check_outcome(way, talk, &made, fatal);
    if (way->store)
        check_published(way, &made, earlier, row_bytes);
    if (!fatal)
        assert_true(worker_run((worker){.way = way, .talk = talk}));

    uint64_t skipped = door_stats(way).handles_skipped;
    assert_int_equal(rig_worker_handles(), skipped);
    if (skipped) {
        assert_true(fault.call == FAKE_SELECT && fault.times == FAKE_FOR_GOOD);
        door_close(way);
        assert_int_equal(rig_ledger().violations + rig_ledger().pinned_ranges, 0);
        rig_forgive();
    }
    rig_restart(NULL);
    return injected;
}

static void fail_every_call(fake_call call, uint64_t times, int error)
{
    /* The worker's own device stays selectable, or nobody could restore it. */
    unsigned devices = call == FAKE_SELECT && times == FAKE_FOR_GOOD ? CHAT_SITES : 0;
    for (int pass = 0; pass < (times == 1 ? 2 : 1); pass++) {
        fake_fault fault = {call, 1, times, devices, error};
        while (fail_one_call(fault, pass ? LONG_ROW_BYTES : SHORT_ROW_BYTES))
            fault.nth += TEST_THINNING;
        assert_true(fault.nth > 1);
    }
}

static void fail_once_and_for_good(fake_call call, int error)
{
    fail_every_call(call, 1, error);
    fail_every_call(call, FAKE_FOR_GOOD, error);
}

static void stream_creation_fails(void **state)
{
    (void)state;
    fail_once_and_for_good(FAKE_CREATE_STREAM, FAKE_OUT_OF_MEMORY);
}

static void device_selection_fails(void **state)
{
    (void)state;
    fail_once_and_for_good(FAKE_SELECT, FAKE_INVALID_DEVICE);
}

static void pinned_allocation_fails(void **state)
{
    (void)state;
    fail_once_and_for_good(FAKE_PIN, FAKE_OUT_OF_MEMORY);
}

static void a_copy_fails(void **state)
{
    (void)state;
    fail_every_call(FAKE_COPY, 1, FAKE_OUT_OF_MEMORY);
    fail_every_call(FAKE_COPY, FAKE_FOR_GOOD, FAKE_INVALID_VALUE);
}

/* A wait that fails has not waited, so the copies are still in flight. */
static void synchronization_fails(void **state)
{
    (void)state;
    fail_every_call(FAKE_SYNCHRONIZE, 1, FAKE_OUT_OF_MEMORY);
    fail_every_call(FAKE_SYNCHRONIZE, 1, FAKE_ILLEGAL_ADDRESS);
}

static void an_event_call_fails(void **state)
{
    (void)state;
    fail_every_call(FAKE_CREATE_EVENT, 1, FAKE_OUT_OF_MEMORY);
    fail_every_call(FAKE_RECORD, 1, FAKE_OUT_OF_MEMORY);
    fail_every_call(FAKE_WAIT_EVENT, 1, FAKE_OUT_OF_MEMORY);
}

static void queued_work_faults_on_the_device(void **state)
{
    (void)state;
    fail_every_call(FAKE_RUN, 1, FAKE_ILLEGAL_ADDRESS);
}

static void a_call_for_the_kernel_fails(void **state)
{
    (void)state;
    fail_once_and_for_good(FAKE_LOAD_MODULE, FAKE_INVALID_IMAGE);
    fail_once_and_for_good(FAKE_ALLOCATE, FAKE_OUT_OF_MEMORY);
    fail_once_and_for_good(FAKE_LAUNCH, FAKE_OUT_OF_MEMORY);
}

static void a_call_fails_during_close(void **state)
{
    (void)state;
    const fake_call calls[] = {FAKE_SELECT, FAKE_SYNCHRONIZE};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        bool injected = true;
        for (uint64_t nth = 1; injected; nth++) {
            gpu->select(0);
            door *way = door_open_plain();
            assert_true(door_round_trip(way, make_chat(1, CHAT_SITES, SHORT_ROW_BYTES)));
            gpu->inject(&(fake_fault){calls[i], .nth = nth});
            door_close(way);
            injected = rig_ledger().faults_injected > 0;
            assert_true(injected || nth > 1);
            assert_int_equal(gpu->thread_state().device, 0);
            assert_int_equal(gpu->thread_state().last_error, 0);
            rig_restart(NULL);
        }
    }
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(stream_creation_fails),
        BOTH_TESTS(device_selection_fails),
        BOTH_TESTS(pinned_allocation_fails),
        BOTH_TESTS(a_copy_fails),
        BOTH_TESTS(synchronization_fails),
        BOTH_TESTS(an_event_call_fails),
        BOTH_TESTS(queued_work_faults_on_the_device),
        BOTH_TESTS(a_call_fails_during_close),
    };
    const struct CMUnitTest kernel_tests[] = {BOTH_TESTS(a_call_for_the_kernel_fails)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + (rig_has_kernel() ? cmocka_run_group_tests(kernel_tests, NULL, NULL) : 0);
}
