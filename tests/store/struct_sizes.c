/* Programs built against older and newer headers both work. */
#include "support/support.h"

#include <string.h>

/* The array as a header would lay it out whose struct has `size` bytes. */
static void *resized(const void *array, size_t count, size_t our_size, size_t size)
{
    unsigned char *made = test_allocate(count, size);
    for (size_t i = 0; i < count; i++) {
        memcpy(made + i * size, (const unsigned char *)array + i * our_size,
               kvs_min(our_size, size));
        memcpy(made + i * size, &size, sizeof size);
    }
    return made;
}

#define OLDER(array, count, type, first_missing)                                                   \
    resized(array, count, sizeof(type), offsetof(type, first_missing))
#define NEWER(array, count) resized(array, count, sizeof *(array), sizeof *(array) + 16)

static void fields_that_an_older_program_lacks_have_their_defaults(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(64, 0);
    kvstow_layout_spec spec = test_layout_spec(layout);
    spec.regions = OLDER(spec.regions, 2, kvstow_region, largest_bytes);
    kvstow_layout *older = NULL;
    assert_ok(kvstow_layout_create(OLDER(&spec, 1, kvstow_layout_spec, name), &older));

    test_engine *engine = test_engine_make(layout, 50, TEST_STRIDED, 1);
    test_engine_fill(engine, test_prompt(1, 50), 0);
    engine->request.layout = older;
    engine->request.prompt = OLDER(test_prompt(1, 50), 1, kvstow_prompt, media);
    engine->placement.places = OLDER(engine->places, 2, kvstow_place, page_stride);
    assert_ok(kvstow_park(store, OLDER(&engine->request, 1, kvstow_park_request, running_bytes),
                          OLDER(&engine->placement, 1, kvstow_placement, orders), NULL));
    kvstow_layout_release(older);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 50)), 50);
}

static void a_newer_program_works_until_it_sets_a_field_that_is_not_known(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt =
        test_with_medium(test_with_medium(test_prompt(1, 50), 3, 1), 9, 2);
    test_engine *engine = test_engine_after(layout, prompt);
    kvstow_prompt *newer = NEWER(prompt, 1);
    newer->media = NEWER(prompt->media, 2);
    engine->request.prompt = newer;
    engine->placement.places = NEWER(&engine->places[0], 6);
    kvstow_park_request *request = NEWER(&engine->request, 1);
    kvstow_placement *placement = NEWER(&engine->placement, 1);
    const void *last_place = (const char *)placement->places + 5 * placement->places->size;
    const size_t *structs[] = {&request->size, &placement->size, &newer->size, &newer->media->size,
                               last_place};
    for (size_t i = 0; i < COUNT_OF(structs); i++) {
        char *unknown = (char *)structs[i] + *structs[i] - 1;
        *unknown = 1;
        assert_fails(KVSTOW_UNSUPPORTED, "upgrade", kvstow_park(store, request, placement, NULL));
        *unknown = 0;
    }
    assert_ok(kvstow_park(store, request, placement, NULL));
    assert_int_equal(test_resume(store, layout, prompt), 50);
}

static void results_are_filled_up_to_the_callers_size_and_no_further(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    test_engine *engine = test_engine_after(test_plain_layout(64, 16), test_prompt(1, 50));
    kvstow_result result = {.size = offsetof(kvstow_result, stored_tokens), .row_bytes = 7};
    assert_ok(kvstow_park(store, &engine->request, &engine->placement, &result));
    assert_int_equal(result.size, offsetof(kvstow_result, stored_tokens));
    assert_int_equal(result.tokens, 50);
    assert_int_equal(result.row_bytes, 7);

    kvstow_match match = {.size = offsetof(kvstow_match, common_tokens), .common_tokens = 7};
    assert_ok(kvstow_probe(store, engine->request.layout, engine->request.prompt, 50, &match));
    assert_int_equal(match.tokens, 50);
    assert_int_equal(match.common_tokens, 7);

    struct {
        kvstow_store_stats known;
        uint64_t unknown, beyond;
    } stats = {.known.size = sizeof stats.known + sizeof stats.unknown, .unknown = 7, .beyond = 7};
    assert_ok(kvstow_store_get_stats(store, &stats.known, NULL));
    assert_int_equal(stats.known.parks, 1);
    assert_int_equal(stats.unknown, 0);
    assert_int_equal(stats.beyond, 7);
}

static void a_size_that_was_not_set_is_refused_before_anything_happens(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 50);
    test_engine *engine = test_engine_after(layout, prompt);
    kvstow_result result = {0};
    kvstow_hit *hit = NULL;
    kvstow_store *other = NULL;
    assert_fails(KVSTOW_INVALID, "size", kvstow_store_open(&(kvstow_store_options){0}, &other));
    assert_fails(KVSTOW_INVALID, "size",
                 kvstow_store_get_stats(store, &(kvstow_store_stats){0}, NULL));
    assert_fails(KVSTOW_INVALID, "size",
                 kvstow_park(store, &engine->request, &engine->placement, &result));
    assert_int_equal(test_probe(store, layout, prompt).tokens, 0);

    assert_ok(test_park(store, layout, prompt, NULL));
    assert_fails(KVSTOW_INVALID, "size",
                 kvstow_find(store, layout, prompt, 50, &hit, &(kvstow_match){0}));
    assert_int_equal(test_stats(store).open_hits, 0);
    hit = test_find(store, layout, prompt);
    test_engine_poison(engine);
    assert_fails(KVSTOW_INVALID, "size", kvstow_hit_shorten(hit, 10, &(kvstow_match){0}));
    assert_fails(KVSTOW_INVALID, "size", kvstow_resume(hit, &engine->placement, &result));
    engine->places[1].size = 0;
    assert_fails(KVSTOW_INVALID, "every element", kvstow_resume(hit, &engine->placement, NULL));
    assert_true(test_engine_is_poisoned(engine));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(fields_that_an_older_program_lacks_have_their_defaults),
        TEST(a_newer_program_works_until_it_sets_a_field_that_is_not_known),
        TEST(results_are_filled_up_to_the_callers_size_and_no_further),
        TEST(a_size_that_was_not_set_is_refused_before_anything_happens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
