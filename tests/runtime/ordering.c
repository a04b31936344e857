/* Copies keep their order against the engine's work, both ways, and leave its captures whole.
 *
 * The fake runs only what is waited for, so the engine's work stays undone unless kvstow orders
 * itself after it. */
#include "runtime/rig/rig.h"

#include <string.h>

#define DEVICE 1
#define SCRIBBLE 0x3c

typedef enum ordering {
    AFTER_OWN_STREAM,
    AFTER_STREAM_0,
    AFTER_EVENT,
    ORDERINGS
} ordering;

static chat *make_chat(uint64_t seed, bool pinned)
{
    test_arrangement arrangement = seed % 2 ? TEST_PAGED : TEST_CONTIGUOUS;
    return chat_make((chat_spec){.seed = seed,
                                 .sites = ON(DEVICE),
                                 .arrangement = arrangement,
                                 .destination_arrangement = arrangement,
                                 .pinned = pinned});
}

static void *stream_for(ordering kind)
{
    return kind == AFTER_STREAM_0 ? NULL : gpu->create_stream(DEVICE);
}

static void order_after(chat_side *side, ordering kind, void *stream)
{
    kvstow_order *order = chat_order(side, DEVICE);
    order->after = kind == AFTER_EVENT ? KVSTOW_AFTER_EVENT : KVSTOW_AFTER_STREAM;
    order->handle = kind == AFTER_EVENT ? gpu->record(DEVICE, stream) : stream;
}

/* The source holds rubbish until the stream has run. */
static void queue_compute(chat *talk, void *stream)
{
    const test_engine *engine = talk->source.engine;
    unsigned char *buffer = talk->source.buffers[DEVICE];
    memset(gpu->contents(buffer), SCRIBBLE, engine->memory_bytes);
    gpu->queue_upload(DEVICE, stream, buffer, engine->memory, engine->memory_bytes);
}

static void queue_scribble(chat_side *side, void *stream)
{
    gpu->queue_fill(DEVICE, stream, side->buffers[DEVICE], SCRIBBLE, side->engine->memory_bytes);
}

/* Whether the destination holds the conversation, as work on the stream sees it. */
static bool stream_sees_the_state(chat *talk, void *stream)
{
    test_engine *engine = talk->destination.engine;
    gpu->queue_download(DEVICE, stream, engine->memory, talk->destination.buffers[DEVICE],
                        engine->memory_bytes);
    return gpu->synchronize(DEVICE, stream) == 0 &&
           test_engine_holds(engine, talk->prompt, talk->prompt->token_count);
}

static void a_park_waits_for_the_engines_writes(void **state)
{
    (void)state;
    door *way = door_open_plain();
    for (unsigned i = 0; i < 2 * ORDERINGS; i++) {
        chat *talk = make_chat(i, false);
        void *stream = stream_for(i / 2);
        queue_compute(talk, stream);
        order_after(&talk->source, i / 2, stream);
        assert_true(door_round_trip(way, talk));
    }
}

static void a_park_that_is_told_not_to_wait_gets_the_old_bytes(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_chat(0, false);
    queue_compute(talk, NULL);
    chat_order(&talk->source, DEVICE)->after = KVSTOW_AFTER_IDLE;
    assert_ok(door_park(way, talk));
    assert_ok(door_resume(way, talk, NULL));
    size_t offset = talk->destination.engine->places[0].offset;
    assert_int_equal(gpu->contents(talk->destination.buffers[DEVICE])[offset], SCRIBBLE);
    gpu->synchronize(DEVICE, NULL);
}

static void a_resume_lands_after_the_engines_earlier_writes(void **state)
{
    (void)state;
    door *way = door_open_plain();
    for (unsigned i = 0; i < 2 * ORDERINGS; i++) {
        chat *talk = make_chat(i, false);
        const test_engine *poisoned = talk->destination.engine;
        void *stream = stream_for(i / 2);
        assert_ok(door_park(way, talk));
        gpu->queue_upload(DEVICE, stream, talk->destination.buffers[DEVICE], poisoned->memory,
                          poisoned->memory_bytes);
        order_after(&talk->destination, i / 2, stream);
        assert_ok(door_resume(way, talk, NULL));
        assert_true(stream_sees_the_state(talk, stream));
    }
}

static void a_copy_waits_for_no_stream_but_the_one_named(void **state)
{
    (void)state;
    door *way = door_open_plain();
    rig_hold_stream(DEVICE, NULL);
    rig_hold_stream(DEVICE, gpu->create_stream(DEVICE));
    assert_true(door_round_trip(way, make_chat(1, false)));
}

static void check_queued_copies(door *way)
{
    for (unsigned i = 0; i < 2 * ORDERINGS; i++) {
        chat *talk = make_chat(i, true);
        void *stream = stream_for(i / 2);
        rig_hold *hold = rig_hold_stream(DEVICE, stream);
        queue_compute(talk, stream);
        order_after(&talk->source, i / 2, stream);
        assert_ok(door_queue(way, talk, KVSTOW_TO_HOST));
        assert_ok(kvstow_copy_order_stream(way->copier, DEVICE, stream));
        queue_scribble(&talk->source, stream);
        assert_ok(door_queue(way, talk, KVSTOW_TO_DEVICE));
        assert_ok(kvstow_copy_order_stream(way->copier, DEVICE, stream));
        assert_true(chat_is_untouched(talk));
        rig_release(hold);
        assert_true(stream_sees_the_state(talk, stream));
        assert_ok(kvstow_copy_wait(way->copier));
    }
}

static void queued_copies_do_not_wait_and_order_the_engines_stream(void **state)
{
    (void)state;
    check_queued_copies(door_open_plain());
    check_queued_copies(door_open_without_kernel());
}

static void heap_memory_is_free_once_its_upload_is_queued(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_chat(1, false);
    assert_ok(door_park(way, talk));
    rig_hold *hold = rig_hold_stream(DEVICE, chat_order(&talk->destination, DEVICE)->handle);
    assert_ok(door_queue(way, talk, KVSTOW_TO_DEVICE));
    memset(talk->packed, SCRIBBLE, talk->packed_bytes);
    rig_release(hold);
    assert_ok(kvstow_copy_wait(way->copier));
    assert_true(chat_is_exact(talk));
}

static void release_operation(void *operation)
{
    kvstow_operation_release(operation);
}

static kvstow_operation *start_park(door *way, chat *talk)
{
    const test_engine *engine = talk->source.engine;
    kvstow_operation *park = NULL;
    assert_ok(kvstow_park_start(way->store, &engine->request, &engine->placement, &park));
    return test_own(park, release_operation);
}

static kvstow_operation *start_resume(door *way, chat *talk)
{
    kvstow_hit *hit = test_find(way->store, talk->layout, talk->prompt);
    kvstow_operation *resume = NULL;
    assert_ok(kvstow_resume_start(hit, &talk->destination.engine->placement, &resume));
    return test_own(resume, release_operation);
}

static kvstow_status finish(kvstow_operation *operation)
{
    return kvstow_operation_wait(operation, KVSTOW_STAGE_DONE, KVSTOW_FOREVER, NULL);
}

static void an_operation_orders_the_engines_stream_after_its_copies(void **state)
{
    (void)state;
    door *way = door_open_plain();
    for (unsigned i = 0; i < 2 * ORDERINGS; i++) {
        chat *talk = make_chat(i, false);
        void *stream = stream_for(i / 2), *slow = gpu->create_stream(DEVICE);
        rig_hold *hold = rig_hold_stream(DEVICE, slow);
        order_after(&talk->source, i / 2 == AFTER_EVENT ? AFTER_EVENT : AFTER_OWN_STREAM, slow);
        kvstow_operation *park = start_park(way, talk);
        assert_ok(kvstow_operation_order_stream(park, DEVICE, stream));
        queue_scribble(&talk->source, stream);
        assert_status(KVSTOW_PENDING, kvstow_operation_wait(park, KVSTOW_STAGE_COPIED, 0, NULL));
        worker_start((worker){rig_release_later, .context = hold});
        gpu->synchronize(DEVICE, stream);
        assert_ok(finish(park));

        hold = rig_hold_stream(DEVICE, slow);
        order_after(&talk->destination, AFTER_OWN_STREAM, slow);
        kvstow_operation *resume = start_resume(way, talk);
        assert_ok(kvstow_operation_order_stream(resume, DEVICE, stream));
        worker_start((worker){rig_release_later, .context = hold});
        assert_true(stream_sees_the_state(talk, stream));
        assert_ok(finish(resume));
    }
}

static void a_released_operation_has_nothing_in_flight(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_chat(1, false);
    rig_hold *hold = rig_hold_stream(DEVICE, chat_order(&talk->source, DEVICE)->handle);
    size_t mark = test_mark();
    kvstow_operation *park = start_park(way, talk);
    assert_ok(kvstow_operation_order_stream(park, DEVICE, NULL));
    assert_true(rig_ledger().queued > 0);
    test_disown(park);
    worker_start((worker){rig_release_later, .context = hold});
    kvstow_operation_release(park);
    assert_int_equal(rig_ledger().queued, 0);
    test_release_to(mark);
}

/* ---- Graph capture ------------------------------------------------------------------------- */

static void another_threads_global_capture_survives_everything(void **state)
{
    (void)state;
    chat *talk = chat_make((chat_spec){.sites = ON(0) | ON(DEVICE), .arrangement = TEST_PAGED});
    void *captured = gpu->create_stream(DEVICE);
    gpu->begin_capture(captured, FAKE_CAPTURE_GLOBAL);
    door *way = door_open_plain();
    assert_true(worker_run((worker){.way = way, .talk = talk, .device = DEVICE}));
    chat_read(talk, test_prompt(1, 100));
    assert_true(door_round_trip(way, talk));
    door_close(way);
    assert_int_equal(gpu->thread_state().capture_mode, FAKE_CAPTURE_GLOBAL);
    assert_true(gpu->end_capture(captured));
}

static void a_stream_that_is_capturing_is_refused_and_stays_whole(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_chat(0, false);
    void *captured = chat_order(&talk->source, DEVICE)->handle;
    gpu->begin_capture(captured, FAKE_CAPTURE_GLOBAL);
    assert_fails(KVSTOW_INVALID, "capturing", door_park(way, talk));
    assert_true(gpu->end_capture(captured));
    assert_true(door_round_trip(way, talk));
}

static void a_stream_that_is_capturing_is_not_made_to_wait(void **state)
{
    (void)state;
    door *way = door_open_plain();
    chat *talk = make_chat(0, true);
    void *captured = gpu->create_stream(DEVICE);
    gpu->begin_capture(captured, FAKE_CAPTURE_GLOBAL);
    if (way->store) {
        rig_hold *hold = rig_hold_stream(DEVICE, talk->source.streams[DEVICE]);
        kvstow_operation *park = start_park(way, talk);
        kvstow_status status = kvstow_operation_order_stream(park, DEVICE, captured);
        rig_release(hold);
        assert_fails(KVSTOW_INVALID, "capturing", status);
    } else {
        assert_ok(door_queue(way, talk, KVSTOW_TO_HOST));
        assert_fails(KVSTOW_INVALID, "capturing",
                     kvstow_copy_order_stream(way->copier, DEVICE, captured));
        assert_ok(kvstow_copy_wait(way->copier));
    }
    assert_true(gpu->end_capture(captured));
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(a_park_waits_for_the_engines_writes),
        BOTH_TESTS(a_park_that_is_told_not_to_wait_gets_the_old_bytes),
        BOTH_TESTS(a_resume_lands_after_the_engines_earlier_writes),
        BOTH_TESTS(a_copy_waits_for_no_stream_but_the_one_named),
        COPY_TEST(queued_copies_do_not_wait_and_order_the_engines_stream),
        COPY_TEST(heap_memory_is_free_once_its_upload_is_queued),
        STORE_TEST(an_operation_orders_the_engines_stream_after_its_copies),
        STORE_TEST(a_released_operation_has_nothing_in_flight),
        BOTH_TESTS(another_threads_global_capture_survives_everything),
        BOTH_TESTS(a_stream_that_is_capturing_is_refused_and_stays_whole),
        BOTH_TESTS(a_stream_that_is_capturing_is_not_made_to_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
