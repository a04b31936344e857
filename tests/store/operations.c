/* Operations can be polled, waited for, cancelled and abandoned, and outlive their store. */
#include "support/support.h"

typedef struct scene {
    kvstow_store *store;
    const kvstow_layout *layout;
    const kvstow_prompt *parked, *fresh;
    test_engine *source, *destination;
    kvstow_hit *hit;
} scene;

/* The store's threads do not run until the test lets them. */
static scene stalled_scene(void)
{
    scene made = {.store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB}),
                  .layout = test_hybrid_layout(16),
                  .parked = test_prompt(1, 90),
                  .fresh = test_prompt(2, 90)};
    assert_ok(test_park(made.store, made.layout, made.parked, NULL));
    made.source = test_engine_after(made.layout, made.fresh);
    made.destination = test_engine_make(made.layout, 90, TEST_PAGED, 0);
    made.hit = test_find(made.store, made.layout, made.parked);
    assert_ok(test_park(made.store, made.layout, test_prefix(made.parked, 30), NULL));
    assert_ok(kvstow_store_warm(made.store, KVS_MIB, KVSTOW_FOREVER));
    test_system_hold_threads(true);
    return made;
}

static void a_park_is_pending_and_unseen_until_it_is_done(void **state)
{
    (void)state;
    scene at = stalled_scene();
    kvstow_operation *park = test_park_start(at.store, at.source);
    kvstow_result result = {.size = sizeof result, .tokens = 1};
    assert_status(KVSTOW_PENDING, kvstow_operation_wait(park, KVSTOW_STAGE_COPIED, 0, NULL));
    assert_status(KVSTOW_PENDING, kvstow_operation_wait(park, KVSTOW_STAGE_DONE, 20, &result));
    assert_int_equal(result.tokens, 0);
    assert_int_equal(test_probe(at.store, at.layout, at.fresh).common_tokens, 0);

    test_system_hold_threads(false);
    assert_ok(kvstow_operation_wait(park, KVSTOW_STAGE_COPIED, KVSTOW_FOREVER - 1, NULL));
    test_engine_poison(at.source);
    assert_ok(test_wait(park));
    kvstow_operation_cancel(park);
    assert_ok(kvstow_operation_wait(park, KVSTOW_STAGE_DONE, 0, &result));
    assert_int_equal(result.tokens, 90);
    assert_status(KVSTOW_UNAVAILABLE,
                  kvstow_operation_wait(park, KVSTOW_STAGE_DURABLE, KVSTOW_FOREVER, NULL));
    assert_int_equal(test_resume(at.store, at.layout, at.fresh), 90);
}

static void an_operation_borrows_only_the_buffers(void **state)
{
    (void)state;
    scene at = stalled_scene();
    size_t mark = test_mark();
    test_engine *copy = test_allocate(1, sizeof *copy);
    *copy = *at.destination;
    copy->placement.places = copy->places;
    uint32_t *pages = test_allocate(copy->places[0].page_count, sizeof *pages);
    for (uint64_t i = 0; i < copy->places[0].page_count; i++)
        pages[i] = copy->places[0].pages[i];
    copy->places[0].pages = pages;
    kvstow_operation *resume = test_resume_start(at.hit, copy);
    test_disown(resume);
    pages[0] = UINT32_MAX;
    *copy = (test_engine){0};
    test_release_to(mark);

    test_system_hold_threads(false);
    assert_ok(test_wait(resume));
    kvstow_operation_release(resume);
    assert_true(test_engine_holds(at.destination, at.parked, 90));
}

static void a_resume_that_has_started_needs_its_hit_no_more(void **state)
{
    (void)state;
    scene at = stalled_scene();
    kvstow_operation *resume = test_resume_start(at.hit, at.destination);
    test_release_hit(at.hit);
    assert_status(KVSTOW_MISS, kvstow_remove(at.store, at.layout, at.parked));
    test_system_hold_threads(false);
    assert_ok(test_wait(resume));
    assert_true(test_engine_holds(at.destination, at.parked, 90));
    assert_int_equal(test_stats(at.store).ram_held_bytes, 0);
}

static void shortening_a_hit_does_not_change_a_resume_that_has_started(void **state)
{
    (void)state;
    scene at = stalled_scene();
    kvstow_operation *resume = test_resume_start(at.hit, at.destination);
    assert_ok(kvstow_hit_shorten(at.hit, 30, NULL));
    assert_status(KVSTOW_MISS, kvstow_remove(at.store, at.layout, at.parked));
    test_system_hold_threads(false);
    assert_ok(test_wait(resume));
    assert_true(test_engine_holds(at.destination, at.parked, 90));
}

static void cancelled_operations_change_nothing(void **state)
{
    (void)state;
    scene at = stalled_scene();
    uint64_t used_bytes = test_stats(at.store).ram_used_bytes;
    kvstow_operation *park = test_park_start(at.store, at.source);
    kvstow_operation *resume = test_resume_start(at.hit, at.destination);
    kvstow_operation_cancel(park);
    kvstow_operation_cancel(resume);
    test_system_hold_threads(false);
    assert_fails(KVSTOW_CANCELLED, "cancel", test_wait(park));
    assert_fails(KVSTOW_CANCELLED, "cancel", test_wait(resume));
    assert_true(test_engine_is_poisoned(at.destination));
    assert_int_equal(test_probe(at.store, at.layout, at.fresh).common_tokens, 0);
    assert_int_equal(test_stats(at.store).ram_used_bytes, used_bytes);
    assert_int_equal(test_stats(at.store).parks_failed, 1);
    assert_int_equal(test_resume_hit(at.hit, at.layout, at.parked), 90);
}

static void a_cancel_that_races_the_copy_reports_truly_what_happened(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(16 * KVS_KIB, 16);
    const kvstow_prompt *prompt = test_prompt(1, 400);
    test_engine *source = test_engine_after(layout, prompt);
    test_engine *destination = test_engine_make(layout, 400, TEST_PAGED, 0);
    for (uint64_t round = 0; round < 12; round++) {
        size_t mark = test_mark();
        assert_ok(kvstow_purge(store, layout, NULL, 0));
        kvstow_operation *park = test_park_start(store, source);
        kvstow_operation_wait(park, KVSTOW_STAGE_DONE, round % 4, NULL);
        kvstow_operation_cancel(park);
        kvstow_status status = test_wait(park);
        assert_status(status ? KVSTOW_CANCELLED : KVSTOW_OK, status);
        assert_int_equal(test_probe(store, layout, prompt).common_tokens, status ? 0 : 400);

        assert_ok(kvstow_park(store, &source->request, &source->placement, NULL));
        test_engine_poison(destination);
        kvstow_operation *resume = test_resume_start(test_find(store, layout, prompt), destination);
        kvstow_operation_wait(resume, KVSTOW_STAGE_DONE, round % 4, NULL);
        kvstow_operation_cancel(resume);
        kvstow_result result = {.size = sizeof result};
        status = kvstow_operation_wait(resume, KVSTOW_STAGE_DONE, KVSTOW_FOREVER, &result);
        if (status == KVSTOW_CANCELLED) {
            assert_true(test_engine_is_poisoned(destination));
        } else {
            assert_status(result.tokens == 400 ? KVSTOW_OK : KVSTOW_INCOMPLETE, status);
            assert_true(test_engine_holds_at_least(destination, prompt, result.tokens, 1));
        }
        test_release_to(mark);
    }
}

static void a_released_operation_no_longer_touches_its_buffers(void **state)
{
    (void)state;
    scene at = stalled_scene();
    test_system_hold_threads(false);
    for (int round = 0; round < 200; round++) {
        test_release_operation(test_resume_start(at.hit, at.destination));
        test_engine_poison(at.destination);
        size_t mark = test_mark();
        test_park_start(at.store, test_engine_after(at.layout, at.fresh));
        test_release_to(mark);
        assert_true(test_engine_is_poisoned(at.destination));
        assert_int_equal(test_resume(at.store, at.layout, at.fresh) % 90, 0);
        assert_ok(kvstow_purge(at.store, at.layout, at.fresh, 0));
    }
}

static void let_threads_run_after(void *operation)
{
    test_wait(operation);
    test_system_hold_threads(false);
}

static void handles_outlive_their_store_and_say_that_it_is_closed(void **state)
{
    (void)state;
    scene at = stalled_scene();
    kvstow_operation *queued[] = {test_park_start(at.store, at.source),
                                  test_resume_start(at.hit, at.destination)};
    /* Close cancels the oldest first, so the others cannot finish ahead of it. */
    kvstow_operation *open_park = test_park_begin(at.store, at.source);
    kvs_thread watcher;
    assert_true(test_system_start_thread(&watcher, let_threads_run_after, open_park));
    kvstow_status closed = test_close(at.store);
    kvs_thread_join(&watcher);
    assert_ok(closed);
    assert_int_equal(test_system_live(TEST_THREADS | TEST_PAGES), 0);

    test_engine_poison(at.destination);
    uint64_t bytes[6];
    kvstow_operation *operation = NULL;
    assert_fails(KVSTOW_CLOSED, "closed", kvstow_resume(at.hit, &at.destination->placement, NULL));
    assert_status(KVSTOW_CLOSED,
                  kvstow_resume_start(at.hit, &at.destination->placement, &operation));
    assert_status(KVSTOW_CLOSED, kvstow_hit_shorten(at.hit, 10, NULL));
    assert_status(KVSTOW_CLOSED, kvstow_hit_get_region_bytes(at.hit, bytes, COUNT_OF(bytes)));
    assert_status(KVSTOW_CLOSED, kvstow_park_part(open_park, &at.source->placement));
    assert_status(KVSTOW_CLOSED, test_wait(open_park));
    for (size_t i = 0; i < COUNT_OF(queued); i++) {
        assert_status(KVSTOW_CLOSED, test_wait(queued[i]));
        assert_status(KVSTOW_CLOSED, kvstow_operation_order_stream(queued[i], 0, NULL));
        kvstow_operation_cancel(queued[i]);
    }
    assert_true(test_engine_is_poisoned(at.destination));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_park_is_pending_and_unseen_until_it_is_done),
        TEST(an_operation_borrows_only_the_buffers),
        TEST(a_resume_that_has_started_needs_its_hit_no_more),
        TEST(shortening_a_hit_does_not_change_a_resume_that_has_started),
        TEST(cancelled_operations_change_nothing),
        TEST(a_cancel_that_races_the_copy_reports_truly_what_happened),
        TEST(a_released_operation_no_longer_touches_its_buffers),
        TEST(handles_outlive_their_store_and_say_that_it_is_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
