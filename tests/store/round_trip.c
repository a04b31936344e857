/* State comes back byte for byte, from and into every kind of placement. */
#include "support/support.h"

static void every_region_comes_back_into_any_other_arrangement(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 203);
    for (test_arrangement from = 0; from < TEST_ARRANGEMENTS; from++) {
        kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = KVS_MIB});
        test_engine *source = test_engine_make(layout, 203, from, 1);
        test_engine_fill(source, prompt, 0);
        assert_ok(kvstow_park(store, &source->request, &source->placement, NULL));
        assert_true(test_engine_holds(source, prompt, 203));
        test_engine_poison(source);
        kvstow_hit *hit = test_find(store, layout, prompt);
        for (test_arrangement to = 0; to < TEST_ARRANGEMENTS; to++) {
            test_engine *destination = test_engine_make(layout, 256, to, 2);
            assert_ok(kvstow_resume(hit, &destination->placement, NULL));
            assert_true(test_engine_holds(destination, prompt, 203));
        }
    }
}

static void state_larger_than_a_slab_comes_back(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = 96 * KVS_MIB});
    const kvstow_layout *layout = test_recurrent_layout(20 * KVS_KIB + 4, 35 * KVS_MIB + 1, 0);
    assert_ok(test_park(store, layout, test_prompt(1, 1801), NULL));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 1900)), 1801);
}

static void regions_may_lie_on_several_devices_and_the_host(void **state)
{
    (void)state;
    static const kvstow_order orders[] = {{sizeof *orders, 1, KVSTOW_AFTER_IDLE, NULL},
                                          {sizeof *orders, 2, KVSTOW_AFTER_STREAM, NULL}};
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 99);
    test_engine *engine = test_engine_after(layout, prompt);
    for (uint32_t i = 0; i < engine->spec.region_count; i++) {
        engine->places[i].device = i % 3;
        engine->places[i].memory = i % 3 ? KVSTOW_MEMORY_DEVICE : KVSTOW_MEMORY_HOST;
    }
    engine->placement.orders = orders;
    engine->placement.order_count = COUNT_OF(orders);
    assert_ok(kvstow_park(store, &engine->request, &engine->placement, NULL));
    test_engine_poison(engine);
    assert_ok(kvstow_resume(test_find(store, layout, prompt), &engine->placement, NULL));
    assert_true(test_engine_holds(engine, prompt, 99));
}

static void a_resume_writes_only_the_regions_and_tokens_asked_for(void **state)
{
    (void)state;
    static const test_part parts[] = {{.regions = 0x01},   {.regions = 0x24}, {.first_token = 37},
                                      {.first_token = 99}, {.end_token = 50}, {.end_token = 99},
                                      {0x18, 15, 33}};
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt = test_prompt(1, 99);
    assert_ok(test_park(store, layout, prompt, NULL));
    kvstow_hit *hit = test_find(store, layout, prompt);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        test_engine *engine = test_engine_make(layout, 99, TEST_PAGED, i);
        assert_ok(kvstow_resume(hit, test_engine_part(engine, parts[i]), NULL));
        assert_true(test_engine_holds_part(engine, prompt, 99, parts[i], 1));
    }
}

static void a_place_need_not_hold_the_rows_that_are_not_moved(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 100);
    assert_ok(test_park(store, layout, test_prefix(prompt, 40), NULL));
    test_engine *engine = test_engine_make(layout, 100, TEST_CONTIGUOUS, 0);
    test_engine_fill(engine, prompt, 0);
    kvstow_placement *later = test_engine_part(engine, (test_part){0});
    for (size_t i = 0; i < later->place_count; i++) {
        kvstow_place *place = (kvstow_place *)&later->places[i];
        place->first_row = 40;
        place->offset += 40 * 16;
    }
    later->first_token = 40;
    assert_ok(kvstow_park_part(test_park_begin(store, engine), later));
    test_engine_poison(engine);
    assert_ok(kvstow_resume(test_find(store, layout, prompt), later, NULL));
    assert_true(test_engine_holds_part(engine, prompt, 100, (test_part){.first_token = 40}, 1));
}

static void running_regions_have_their_largest_size_by_default(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_recurrent_layout(64, 5000, 16);
    test_engine *engine = test_engine_after(layout, test_prompt(1, 10));
    engine->request.running_bytes = NULL;
    assert_ok(kvstow_park(store, &engine->request, &engine->placement, NULL));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 10)), 10);
}

static void a_layout_without_rows_resumes_at_its_checkpoints(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    kvstow_region region = test_running_region(9000);
    const kvstow_layout *layout =
        test_layout((kvstow_layout_spec){.regions = &region, .region_count = 1});
    assert_ok(test_park(store, layout, test_prompt(1, 300), NULL));
    assert_ok(test_park(store, layout, test_prompt(1, 700), NULL));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 699)), 300);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 701)), 700);
}

static void a_store_outlives_the_layout_and_the_prompt_that_it_was_given(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    size_t mark = test_mark();
    assert_ok(test_park(store, test_hybrid_layout(16), test_prompt(1, 50), NULL));
    kvstow_hit *hit = test_find(store, test_hybrid_layout(16), test_prompt(1, 50));
    test_disown(hit);
    test_release_to(mark);
    assert_int_equal(test_resume_hit(hit, test_hybrid_layout(16), test_prompt(1, 50)), 50);
    kvstow_hit_release(hit);
}

static void a_store_opens_without_options(void **state)
{
    (void)state;
    kvstow_store *store = NULL;
    assert_ok(kvstow_store_open(NULL, &store));
    assert_ok(test_park(store, test_hybrid_layout(0), test_prompt(1, 600), NULL));
    assert_int_equal(test_resume(store, test_hybrid_layout(0), test_prompt(1, 600)), 600);
    assert_ok(kvstow_store_flush(store, 0));
    assert_ok(kvstow_store_close(store));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_region_comes_back_into_any_other_arrangement),
        TEST(state_larger_than_a_slab_comes_back),
        TEST(regions_may_lie_on_several_devices_and_the_host),
        TEST(a_resume_writes_only_the_regions_and_tokens_asked_for),
        TEST(a_place_need_not_hold_the_rows_that_are_not_moved),
        TEST(running_regions_have_their_largest_size_by_default),
        TEST(a_layout_without_rows_resumes_at_its_checkpoints),
        TEST(a_store_outlives_the_layout_and_the_prompt_that_it_was_given),
        TEST(a_store_opens_without_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
