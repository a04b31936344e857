/* Missing arguments and malformed prompts are refused by every call, and nothing changes. */
#include "support/support.h"

#define assert_null_refused(call) assert_fails(KVSTOW_INVALID, "NULL", call)

static void assert_prompt_refused(const char *words, kvstow_prompt bad)
{
    kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB});
    const kvstow_layout *layout = test_hybrid_layout(16);
    test_engine *engine = test_engine_after(layout, test_prompt(1, 50));
    assert_ok(kvstow_park(store, &engine->request, &engine->placement, NULL));
    kvstow_store_stats before = test_stats(store);
    kvstow_hit *hit = NULL;
    kvstow_operation *park = NULL;
    engine->request.prompt = &bad;
    assert_fails(KVSTOW_INVALID, words,
                 kvstow_park(store, &engine->request, &engine->placement, NULL));
    assert_fails(KVSTOW_INVALID, words, kvstow_park_begin(store, &engine->request, &park));
    assert_fails(KVSTOW_INVALID, words, kvstow_find(store, layout, &bad, 50, &hit, NULL));
    assert_fails(KVSTOW_INVALID, words, kvstow_probe(store, layout, &bad, 50, NULL));
    assert_fails(KVSTOW_INVALID, words, kvstow_pin(store, layout, &bad));
    assert_fails(KVSTOW_INVALID, words, kvstow_unpin(store, layout, &bad));
    assert_fails(KVSTOW_INVALID, words, kvstow_remove(store, layout, &bad));
    assert_fails(KVSTOW_INVALID, words, kvstow_purge(store, layout, &bad, 0));
    assert_int_equal(test_stats(store).ram_used_bytes, before.ram_used_bytes);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 50)), 50);
}

static void a_prompt_needs_the_arrays_that_it_counts(void **state)
{
    (void)state;
    kvstow_prompt good = *test_prompt(1, 50), bad = good;
    bad.tokens = NULL;
    assert_prompt_refused("tokens are NULL", bad);
    bad = good;
    bad.salt_bytes = 1;
    assert_prompt_refused("salt is NULL", bad);
    bad = good;
    bad.medium_count = 1;
    assert_prompt_refused("media are NULL", bad);
    bad = good;
    bad.token_count = UINT64_MAX / 4 + 2;
    assert_prompt_refused("too large", bad);
}

static void media_need_digests_and_rising_positions_inside_the_prompt(void **state)
{
    (void)state;
    kvstow_medium media[] = {{sizeof *media, 9, "a", 1}, {sizeof *media, 8, "b", 1}};
    kvstow_prompt bad = *test_prompt(1, 50);
    bad.media = media;
    bad.medium_count = 2;
    assert_prompt_refused("out of order", bad);
    media[1].position = 9;
    assert_prompt_refused("out of order", bad);
    media[1].position = 50;
    assert_prompt_refused("outside", bad);
    media[1] = (kvstow_medium){sizeof *media, 10, NULL, 0};
    assert_prompt_refused("digest", bad);
}

static void calls_on_a_store_refuse_null(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 50);
    kvstow_hit *hit = NULL;
    for (int missing = 0; missing < 3; missing++) {
        kvstow_store *in = missing == 0 ? NULL : store;
        const kvstow_layout *of = missing == 1 ? NULL : layout;
        const kvstow_prompt *with = missing == 2 ? NULL : prompt;
        assert_null_refused(kvstow_find(in, of, with, 50, &hit, NULL));
        assert_null_refused(kvstow_probe(in, of, with, 50, NULL));
        assert_null_refused(kvstow_pin(in, of, with));
        assert_null_refused(kvstow_unpin(in, of, with));
        assert_null_refused(kvstow_remove(in, of, with));
        if (with)
            assert_null_refused(kvstow_purge(in, of, with, 0));
        test_engine *engine = test_engine_after(layout, prompt);
        engine->request.layout = of;
        engine->request.prompt = with;
        assert_null_refused(kvstow_park(in, &engine->request, &engine->placement, NULL));
    }
    assert_null_refused(kvstow_find(store, layout, prompt, 50, NULL, NULL));
    assert_null_refused(kvstow_store_open(NULL, NULL));
    assert_null_refused(kvstow_store_warm(NULL, 1, 0));
    assert_null_refused(kvstow_store_flush(NULL, 0));
    assert_null_refused(kvstow_store_get_stats(NULL, NULL, NULL));
    assert_ok(kvstow_store_get_stats(store, NULL, NULL));
}

static void calls_on_layouts_hits_and_operations_refuse_null(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    test_engine *engine = test_engine_after(test_hybrid_layout(16), test_prompt(1, 50));
    kvstow_operation *park = test_park_begin(store, engine), *none = NULL;
    kvstow_layout *layout = NULL;
    assert_null_refused(kvstow_layout_create(NULL, &layout));
    assert_null_refused(kvstow_layout_create(&engine->spec, NULL));
    assert_null_refused(kvstow_layout_get_spec(NULL, &engine->spec));
    assert_null_refused(kvstow_park(store, NULL, &engine->placement, NULL));
    assert_null_refused(kvstow_park(store, &engine->request, NULL, NULL));
    assert_null_refused(kvstow_park_start(store, &engine->request, &engine->placement, NULL));
    assert_null_refused(kvstow_park_begin(store, &engine->request, NULL));
    assert_null_refused(kvstow_park_part(NULL, &engine->placement));
    assert_null_refused(kvstow_park_part(park, NULL));
    assert_null_refused(kvstow_park_part_start(park, &engine->placement, NULL));
    assert_null_refused(kvstow_operation_wait(NULL, KVSTOW_STAGE_DONE, 0, NULL));
    assert_null_refused(kvstow_operation_order_stream(NULL, 0, NULL));
    assert_int_equal(test_stats(store).parks, 0);

    assert_ok(kvstow_park_part(park, &engine->placement));
    kvstow_hit *hit = test_find(store, engine->request.layout, engine->request.prompt);
    assert_null_refused(kvstow_resume(NULL, &engine->placement, NULL));
    assert_null_refused(kvstow_resume(hit, NULL, NULL));
    assert_null_refused(kvstow_resume_start(NULL, &engine->placement, &none));
    assert_null_refused(kvstow_resume_start(hit, &engine->placement, NULL));
    assert_null_refused(kvstow_hit_shorten(NULL, 1, NULL));
    assert_null_refused(kvstow_hit_get_region_bytes(hit, NULL, 6));
}

static void whatever_frees_accepts_null(void **state)
{
    (void)state;
    kvstow_layout_release(NULL);
    kvstow_hit_release(NULL);
    kvstow_operation_cancel(NULL);
    kvstow_operation_release(NULL);
    assert_ok(kvstow_store_close(NULL));
}

static void numbers_out_of_range_are_refused(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 50);
    test_engine *engine = test_engine_after(layout, prompt);
    kvstow_operation *park = test_park_start(store, engine);
    assert_ok(test_wait(park));
    uint64_t bytes[5];
    kvstow_hit *hit = test_find(store, layout, prompt);
    assert_fails(KVSTOW_INVALID, "regions", kvstow_hit_get_region_bytes(hit, bytes, 5));
    assert_fails(KVSTOW_INVALID, "stage", kvstow_operation_wait(park, 0, 0, NULL));
    assert_fails(KVSTOW_INVALID, "stage", kvstow_operation_wait(park, 4, 0, NULL));
    assert_fails(KVSTOW_INVALID, "position", kvstow_purge(store, layout, prompt, 51));
    engine->running_bytes[5] = 501;
    assert_fails(KVSTOW_INVALID, "region 5",
                 kvstow_park(store, &engine->request, &engine->placement, NULL));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 50);
}

static void only_a_park_that_was_begun_takes_parts(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    test_engine *engine = test_engine_after(test_hybrid_layout(16), test_prompt(1, 50));
    assert_ok(kvstow_park(store, &engine->request, &engine->placement, NULL));
    kvstow_hit *hit = test_find(store, engine->request.layout, engine->request.prompt);
    assert_fails(KVSTOW_INVALID, "kvstow_park_begin",
                 kvstow_park_part(test_resume_start(hit, engine), &engine->placement));
}

static void bad_options_open_no_store(void **state)
{
    (void)state;
    kvstow_copier_options copier = {.size = sizeof copier, .backend_name = "no\nsuch"};
    kvstow_store_options options = {.size = sizeof options, .copier = &copier};
    kvstow_store *store = NULL;
    assert_fails(KVSTOW_INVALID, "no?such", kvstow_store_open(&options, &store));
    options = (kvstow_store_options){.size = sizeof options, .secret_bytes = 8};
    assert_fails(KVSTOW_INVALID, "secret", kvstow_store_open(&options, &store));
    options = (kvstow_store_options){.size = sizeof options, .ram_bytes = UINT64_MAX - 1};
    assert_fails(KVSTOW_INVALID, "ram_bytes", kvstow_store_open(&options, &store));
    assert_null(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_prompt_needs_the_arrays_that_it_counts),
        TEST(media_need_digests_and_rising_positions_inside_the_prompt),
        TEST(calls_on_a_store_refuse_null),
        TEST(calls_on_layouts_hits_and_operations_refuse_null),
        TEST(whatever_frees_accepts_null),
        TEST(numbers_out_of_range_are_refused),
        TEST(only_a_park_that_was_begun_takes_parts),
        TEST(bad_options_open_no_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
