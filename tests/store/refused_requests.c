/* Whichever request for memory or a thread the system refuses, once or for good, nothing leaks,
 * nothing is half published, and older state stays exact. */
#include "support/support.h"

typedef struct scene {
    kvstow_store *store;
    const kvstow_layout *layout;
    const kvstow_prompt *older, *newer;
    test_engine *source, *destination;
} scene;

/* Does something while requests are refused, calls recover, and checks the outcome. */
typedef void (*attempt)(const scene *at);

static bool refused;

/* True if the call succeeded. A call fails only if a request was refused, and says so. */
static bool recover(kvstow_status status)
{
    refused = test_system_recover();
    assert_status(status && refused ? KVSTOW_NO_MEMORY : KVSTOW_OK, status);
    return status == KVSTOW_OK;
}

static scene make_scene(const kvstow_layout *layout)
{
    scene made = {.store = test_store(
                      (kvstow_store_options){.ram_bytes = 256 * KVS_KIB, .kept_checkpoints = 2}),
                  .layout = layout,
                  .older = test_with_medium(test_salted(test_prompt(1, 60), "a"), 9, 1)};
    made.newer = test_with_medium(test_branch(made.older, 39, 2, 50), 45, 2);
    assert_ok(test_park(made.store, layout, test_prefix(made.older, 21), NULL));
    assert_ok(test_park(made.store, layout, made.older, NULL));
    made.source = test_engine_make(layout, 89, TEST_PAGED, 1);
    test_engine_fill(made.source, made.newer, 0);
    made.destination = test_engine_make(layout, 60, TEST_INTERLEAVED, 2);
    assert_ok(kvstow_store_warm(made.store, UINT64_MAX, KVSTOW_FOREVER));
    return made;
}

static void check_aftermath(const scene *at)
{
    assert_int_equal(test_stats(at->store).ram_held_bytes, 0);
    assert_int_equal(test_resume(at->store, at->layout, test_prefix(at->older, 21)), 21);
    assert_ok(test_park(at->store, at->layout, at->newer, NULL));
    assert_int_equal(test_resume(at->store, at->layout, at->newer), 89);
    assert_ok(kvstow_purge(at->store, at->layout, NULL, 0));
    assert_int_equal(test_stats(at->store).ram_used_bytes, 0);
}

static void refuse_each_request(attempt try)
{
    uint64_t attempts = 0;
    for (int variant = 0; variant < 4; variant++) {
        refused = true;
        for (uint64_t nth = 1; refused; nth += TEST_THINNING, attempts++) {
            size_t mark = test_mark();
            uint64_t live = test_system_live(TEST_ANY_REQUEST);
            scene at = make_scene(variant / 2 ? test_hybrid_layout(16) : test_plain_layout(64, 16));
            test_system_fail(TEST_ANY_REQUEST, nth, variant % 2);
            try(&at);
            check_aftermath(&at);
            test_release_to(mark);
            assert_int_equal(test_system_live(TEST_ANY_REQUEST), live);
        }
    }
    assert_true(attempts > 4);
}

static void check_park(const scene *at, kvstow_status status)
{
    bool parked = recover(status);
    assert_int_equal(test_probe(at->store, at->layout, at->newer).common_tokens, parked ? 89 : 39);
    assert_int_equal(test_resume(at->store, at->layout, at->older), 60);
}

static void try_park(const scene *at)
{
    check_park(at, kvstow_park(at->store, &at->source->request, &at->source->placement, NULL));
}

static void try_park_operation(const scene *at)
{
    kvstow_operation *park = NULL;
    kvstow_status status =
        kvstow_park_start(at->store, &at->source->request, &at->source->placement, &park);
    status = status ? status : test_wait(park);
    kvstow_operation_release(park);
    check_park(at, status);
}

static void try_park_in_parts(const scene *at)
{
    kvstow_operation *park = NULL, *part = NULL;
    kvstow_placement *early = test_engine_part(at->source, (test_part){.end_token = 50});
    kvstow_placement *late = test_engine_part(at->source, (test_part){.first_token = 50});
    kvstow_status status = kvstow_park_begin(at->store, &at->source->request, &park);
    status = status ? status : kvstow_park_part_start(park, late, &part);
    status = status ? status : kvstow_park_part(park, early);
    status = status ? status : test_wait(park);
    kvstow_operation_release(part);
    kvstow_operation_release(park);
    check_park(at, status);
}

static void check_resume(const scene *at, kvstow_status status, const kvstow_result *result)
{
    if (status == KVSTOW_INCOMPLETE) {
        refused = test_system_recover();
        assert_true(refused && result->tokens < 60);
        assert_true(test_engine_holds_at_least(at->destination, at->older, result->tokens, 1));
    } else {
        assert_true(test_engine_holds(at->destination, at->older, recover(status) ? 60 : 0));
    }
    assert_int_equal(test_resume(at->store, at->layout, at->older), 60);
}

static void try_resume(const scene *at)
{
    kvstow_hit *hit = NULL;
    kvstow_result result = {.size = sizeof result};
    kvstow_status status = kvstow_find(at->store, at->layout, at->older, 60, &hit, NULL);
    status = status ? status : kvstow_resume(hit, &at->destination->placement, &result);
    kvstow_hit_release(hit);
    check_resume(at, status, &result);
}

static void try_resume_operation(const scene *at)
{
    kvstow_hit *hit = NULL;
    kvstow_operation *resume = NULL;
    kvstow_result result = {.size = sizeof result};
    kvstow_status status = kvstow_find(at->store, at->layout, at->older, 60, &hit, NULL);
    status = status ? status : kvstow_resume_start(hit, &at->destination->placement, &resume);
    if (!status)
        status = kvstow_operation_wait(resume, KVSTOW_STAGE_DONE, KVSTOW_FOREVER, &result);
    kvstow_operation_release(resume);
    kvstow_hit_release(hit);
    check_resume(at, status, &result);
}

static void try_shorten(const scene *at)
{
    kvstow_hit *hit = NULL;
    kvstow_status status = kvstow_find(at->store, at->layout, at->older, 60, &hit, NULL);
    status = status ? status : kvstow_hit_shorten(hit, 21, NULL);
    bool shortened = recover(status);
    if (hit)
        assert_int_equal(test_resume_hit(hit, at->layout, at->older), shortened ? 21 : 60);
    kvstow_hit_release(hit);
}

static void try_pin(const scene *at)
{
    const kvstow_prompt *prefix = test_prefix(at->older, 21);
    bool pinned = recover(kvstow_pin(at->store, at->layout, prefix));
    assert_status(pinned ? KVSTOW_OK : KVSTOW_MISS, kvstow_unpin(at->store, at->layout, prefix));
}

static void try_remove(const scene *at)
{
    bool removed = recover(kvstow_remove(at->store, at->layout, at->older));
    assert_int_equal(test_resume(at->store, at->layout, at->older), removed ? 0 : 60);
    assert_ok(test_park(at->store, at->layout, test_prefix(at->older, 21), NULL));
}

static void try_purge(const scene *at)
{
    bool purged = recover(kvstow_purge(at->store, at->layout, at->older, 39));
    assert_int_equal(test_probe(at->store, at->layout, at->older).common_tokens, purged ? 39 : 60);
    assert_true(test_resume(at->store, at->layout, at->older) >= 21);
}

static void try_first_use(const scene *at)
{
    kvstow_layout *layout = NULL;
    kvstow_store *store = NULL;
    kvstow_store_options options = {
        .size = sizeof options, .ram_bytes = KVS_MIB, .secret = "secret", .secret_bytes = 6};
    kvstow_status status = kvstow_layout_create(&at->source->spec, &layout);
    status = status ? status : kvstow_store_open(&options, &store);
    if (!status)
        status = kvstow_park(store, &at->source->request, &at->source->placement, NULL);
    kvstow_status closed = kvstow_store_close(store);
    kvstow_layout_release(layout);
    recover(status);
    assert_ok(closed);
}

static void the_first_use_of_a_store_fails_cleanly(void **state)
{
    (void)state;
    refuse_each_request(try_first_use);
}

static void a_park_is_published_whole_or_not_at_all(void **state)
{
    (void)state;
    refuse_each_request(try_park);
    refuse_each_request(try_park_operation);
    refuse_each_request(try_park_in_parts);
}

static void a_resume_lands_or_says_what_it_wrote(void **state)
{
    (void)state;
    refuse_each_request(try_resume);
    refuse_each_request(try_resume_operation);
    refuse_each_request(try_shorten);
}

static void pin_remove_and_purge_happen_whole_or_not_at_all(void **state)
{
    (void)state;
    refuse_each_request(try_pin);
    refuse_each_request(try_remove);
    refuse_each_request(try_purge);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_first_use_of_a_store_fails_cleanly),
        TEST(a_park_is_published_whole_or_not_at_all),
        TEST(a_resume_lands_or_says_what_it_wrote),
        TEST(pin_remove_and_purge_happen_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
