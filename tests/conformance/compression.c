/* Compressed state in a store on the subject, by every route. */
#include "conformance/device_engine.h"
#include "support/folder.h"

#include "copy/tuning.h"
#include "os/thread.h"

#define CHUNK_TOKENS 64
#define TOKENS 150

static const shape paged = {TEST_PAGED, 1, false};

/* Every type, in shares of several tiles. Some rows are no multiple of their elements or of 16. */
static const kvstow_layout *every_type(void)
{
    kvstow_region regions[] = {test_rows_region(3, 512, 1, 0),  test_rows_region(1, 1030, 1, 1),
                               test_rows_region(2, 4096, 4, 0), test_rows_region(2, 35, 1, 0),
                               test_rows_region(1, 777, 1, 0),  test_rows_region(5, 128, 1, 0)};
    const uint32_t types[] = {KVSTOW_ELEMENT_BFLOAT16,    KVSTOW_ELEMENT_FLOAT16,
                              KVSTOW_ELEMENT_FLOAT32,     KVSTOW_ELEMENT_UNKNOWN,
                              KVSTOW_ELEMENT_FLOAT8_E4M3, KVSTOW_ELEMENT_FLOAT8_E5M2};
    return test_layout((kvstow_layout_spec){.regions = regions,
                                            .region_count = COUNT_OF(regions),
                                            .chunk_tokens = CHUNK_TOKENS,
                                            .element_types = types});
}

static const kvstow_layout *bfloat16(uint64_t token_bytes, uint64_t running_bytes)
{
    kvstow_layout_spec spec =
        test_layout_spec(test_recurrent_layout(token_bytes, running_bytes, CHUNK_TOKENS));
    spec.element_types = (const uint32_t[]){KVSTOW_ELEMENT_BFLOAT16, KVSTOW_ELEMENT_BFLOAT16,
                                            KVSTOW_ELEMENT_BFLOAT16};
    return test_layout(spec);
}

static bool kernel_encodes(size_t route)
{
    kvstow_copier_options options = route_options(route);
    return subject.backend->codec_launch && options.kernel != KVSTOW_OFF &&
           options.pinned_bytes != KVSTOW_NONE;
}

static void check_ratio(kvstow_store *store, uint64_t raw_bytes, bool compressed)
{
    kvstow_store_stats stats = test_stats(store);
    assert_in_range(stats.ram_raw_bytes, raw_bytes, raw_bytes + 4096);
    assert_true(stats.ram_stored_bytes < stats.ram_used_bytes);
    if (compressed)
        assert_true(stats.ram_used_bytes * 140 < raw_bytes * 100);
    else
        assert_true(stats.ram_stored_bytes >= raw_bytes);
}

static void state_takes_less_ram_wherever_the_kernel_runs_unless_that_is_off(void **state)
{
    (void)state;
    const kvstow_layout *layout = bfloat16(16384, 300001);
    const kvstow_prompt *prompt = test_prompt(1, TOKENS);
    for (size_t route = 0; route <= route_count(); route++) {
        size_t mark = test_mark();
        bool off = route == route_count();
        kvstow_copier_options copier = route_options(off ? 0 : route);
        kvstow_store *store = test_store((kvstow_store_options){
            .copier = &copier, .compression = off ? KVSTOW_OFF : KVSTOW_DEFAULT});
        kvstow_result result = park_from(paged, store, layout, prompt);
        check_ratio(store, result.row_bytes + result.checkpoint_bytes,
                    !off && kernel_encodes(route));
        check_resume_into((shape){TEST_STRIDED, 1, false}, store, layout, prompt);
        assert_int_equal(test_resume(store, layout, prompt), TOKENS);
        test_release_to(mark);
    }
}

static void a_hit_ends_at_any_token_and_goes_to_any_place(void **state)
{
    (void)state;
    test_random random = {test_setting("KVSTOW_TEST_SEED", 1)};
    const kvstow_layout *layout = every_type();
    kvstow_store *store = open_store(0);
    for (uint64_t round = 0; round < 10 / TEST_THINNING; round++) {
        const kvstow_prompt *prompt = test_prompt(round, TOKENS);
        uint64_t first_turn = test_random_between(&random, 1, TOKENS);
        park_from(random_shape(&random), store, layout, test_prefix(prompt, first_turn));
        park_from(random_shape(&random), store, layout, prompt);
        check_resume_into(random_shape(&random), store, layout, prompt);

        size_t mark = test_mark();
        shape into = random_shape(&random);
        kvstow_match match = {.size = sizeof match};
        kvstow_hit *hit = test_find(store, layout, prompt);
        assert_ok(kvstow_hit_shorten(hit, test_random_between(&random, 4, TOKENS - 1), &match));
        test_engine *host = test_engine_make(layout, TOKENS, into.arrangement, 2);
        device_engine *engine = move_to_devices(host, into.devices, into.host_too);
        assert_ok(kvstow_resume(hit, &engine->placement, NULL));
        assert_true(test_engine_holds(gather(engine), prompt, match.tokens));
        test_release_to(mark);
    }
}

static kvstow_placement part_of(const device_engine *engine, size_t region, uint64_t first_token,
                                uint64_t end_token)
{
    kvstow_placement part = engine->placement;
    part.places = &engine->places[region];
    part.place_count = 1;
    part.flags = KVSTOW_PLACEMENT_SUBSET;
    part.first_token = first_token;
    part.end_token = end_token;
    return part;
}

/* The regions come last to first. Region 0 comes in two parts, divided at `cut`, unless that is 0.
 */
static void move_in_parts(const device_engine *engine, uint64_t cut, kvstow_operation *park,
                          kvstow_hit *hit)
{
    for (size_t step = engine->placement.place_count + (cut > 0); step-- > 0;) {
        kvstow_placement part = !cut || step > 1 ? part_of(engine, step - (cut > 0), 0, 0)
                                : step == 1      ? part_of(engine, 0, cut, 0)
                                                 : part_of(engine, 0, 0, cut);
        assert_ok(park ? kvstow_park_part(park, &part) : kvstow_resume(hit, &part, NULL));
    }
}

static void regions_and_tokens_may_come_and_go_in_parts(void **state)
{
    (void)state;
    const kvstow_layout *layout = bfloat16(16384, 300001);
    const kvstow_prompt *prompt = test_prompt(1, TOKENS);
    for (uint64_t cut = 0; cut <= 100; cut += 100) {
        kvstow_store *store = open_store(0);
        test_engine *host = test_engine_make(layout, TOKENS, TEST_PAGED, 1);
        test_engine_fill(host, prompt, 0);
        kvstow_operation *park = test_park_begin(store, host);
        move_in_parts(move_to_devices(host, device_count, false), cut, park, NULL);
        assert_ok(test_wait(park));
        if (!cut)
            check_ratio(store, TOKENS * 16384 + 300001, kernel_encodes(0));

        device_engine *engine =
            move_to_devices(test_engine_make(layout, TOKENS, TEST_STRIDED, 2), 1, false);
        move_in_parts(engine, 71, NULL, test_find(store, layout, prompt));
        assert_true(test_engine_holds(gather(engine), prompt, TOKENS));
    }
}

/* Enough objects for each to be written whole, which tiles that lie in their order are. */
static void tiles_reach_the_disk_in_whatever_order_they_came(void **state)
{
    (void)state;
    const kvstow_layout *layout = bfloat16(2050, 300001);
    const kvstow_prompt *prompt = test_prompt(1, 20 * CHUNK_TOKENS + 5);
    test_engine *host = test_engine_make(layout, prompt->token_count, TEST_PAGED, 1);
    test_engine_fill(host, prompt, 0);
    kvstow_copier_options copier = route_options(0);
    uint64_t used_bytes[2];
    for (size_t in_parts = 0; in_parts < 2; in_parts++) {
        size_t mark = test_mark();
        kvstow_store_options options = {
            .copier = &copier, .dir = test_folder(), .disk_floor_bytes = KVSTOW_NONE};
        kvstow_store *store = test_store(options);
        const device_engine *engine = move_to_devices(host, 1, false);
        kvstow_operation *park = test_park_begin(store, host);
        if (in_parts)
            move_in_parts(engine, 0, park, NULL);
        else
            assert_ok(kvstow_park_part(park, &engine->placement));
        assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
        used_bytes[in_parts] = test_stats(store).disk_used_bytes;
        check_resume_into(paged, test_store(options), layout, prompt);
        test_release_to(mark);
    }
    assert_int_equal(used_bytes[0], used_bytes[1]);
}

static _Atomic uint64_t copies;

static int count_copy(void *context, void *stream, kvstow_direction direction,
                      const kvstow_run *run)
{
    copies++;
    return subject.backend->copy(context, stream, direction, run);
}

/* Planes of a tile and more, with tails, whose type changes with `turn`. */
static const kvstow_layout *heads(uint32_t turn)
{
    kvstow_region regions[6];
    uint32_t types[COUNT_OF(regions)];
    for (uint32_t i = 0; i < COUNT_OF(regions); i++) {
        regions[i] = test_rows_region(3, i % 2 ? 640 : 1100, 1, 0);
        types[i] = (i + turn) % (KVSTOW_ELEMENT_FLOAT8_E5M2 + 1);
    }
    return test_layout((kvstow_layout_spec){.regions = regions,
                                            .region_count = COUNT_OF(regions),
                                            .chunk_tokens = CHUNK_TOKENS,
                                            .element_types = types});
}

/* Another prompt is parked last, so that the bounce buffers hold none of the right bytes. */
static void a_few_tokens_are_picked_from_their_tiles_whatever_type_is_declared(void **state)
{
    (void)state;
    kvstow_backend counted = *subject.backend;
    counted.copy = count_copy;
    kvstow_copier_options copier = {.size = sizeof copier, .backend = &counted};
    kvstow_store *store = test_store((kvstow_store_options){.copier = &copier});
    const kvstow_prompt *prompt = test_prompt(1, TOKENS);
    park_from(paged, store, heads(0), test_prompt(2, 1));
    assert_ok(kvstow_store_warm(store, 16 * KVS_MIB, KVSTOW_FOREVER));
    park_from(paged, store, heads(0), prompt);
    park_from(paged, store, heads(0), test_prompt(3, TOKENS));
    size_t picked = 0;
    for (uint32_t first = 0; first + 9 <= TOKENS; first += 7 * TEST_THINNING) {
        size_t mark = test_mark();
        const kvstow_layout *layout = heads(first / 7);
        test_part part = {0, first, first + 1 + first % 9};
        device_engine *engine =
            move_to_devices(test_engine_make(heads(0), TOKENS, TEST_STRIDED, 2), 1, false);
        engine->placement.layout = layout;
        engine->placement.first_token = part.first_token;
        engine->placement.end_token = part.end_token;
        copies = 0;
        assert_ok(kvstow_resume(test_find(store, layout, prompt), &engine->placement, NULL));
        picked += copies == 0;
        assert_true(test_engine_holds_part(gather(engine), prompt, TOKENS, part, 1));
        test_release_to(mark);
    }
    /* Where most of the tiles are needed, one copy is faster. */
    assert_true(picked > 0 || !counted.codec_launch || !counted.kernel_reads_registered);
}

/* Several batches, in an arena whose free memory lies in scraps that earlier parks gave back. */
static void a_budget_holds_more_than_its_size(void **state)
{
    (void)state;
    const uint64_t token_bytes = 32768, tokens = 128, parks = 20;
    const kvstow_layout *layout = bfloat16(token_bytes, 0);
    kvstow_copier_options copier = route_options(0);
    kvstow_store *store = test_store((kvstow_store_options){.copier = &copier});
    for (uint64_t i = 0; kernel_encodes(0) && TEST_THINNING == 1 && i < parks; i++)
        park_from(paged, store, layout, test_prompt(i, tokens));
    assert_int_equal(test_stats(store).ram_evicted_bytes, 0);
    const kvstow_prompt *prompt = test_prompt(parks, 5 * tokens);
    park_from(paged, store, layout, prompt);
    check_resume_into(paged, store, layout, prompt);
}

static uint64_t launched_tiles[64];
static size_t launches;

static int launch_slowly(void *context, void *kernel, void *stream, kvstow_direction direction,
                         const kvstow_codec_work *work)
{
    launched_tiles[launches++ % COUNT_OF(launched_tiles)] = work->tile_count;
    kvs_pause_ns(KVS_NS_PER_MS);
    return subject.backend->codec_launch(context, kernel, stream, direction, work);
}

static void launches_that_encode_begin_small_and_grow_if_their_turn_comes_seldom(void **state)
{
    (void)state;
    kvstow_backend slow = *subject.backend;
    slow.codec_launch = slow.codec_launch ? launch_slowly : NULL;
    kvstow_copier_options copier = {.size = sizeof copier, .backend = &slow};
    kvstow_store *store = test_store((kvstow_store_options){.copier = &copier});
    const kvstow_layout *layout = bfloat16(32768, 0);
    const uint64_t small_tiles = KVS_ENCODE_BATCH_BYTES / 32768;
    const kvstow_prompt *prompt = test_prompt(1, 2 * small_tiles + CHUNK_TOKENS);
    park_from(paged, store, layout, test_prompt(2, 1));
    assert_ok(kvstow_store_warm(store, UINT64_MAX, KVSTOW_FOREVER));
    launches = 0;
    park_from(paged, store, layout, prompt);
    /* Staging bounds launches too. */
    if (slow.codec_launch && slow.host_register) {
        assert_in_range(launched_tiles[0], small_tiles / 2, small_tiles);
        assert_true(launched_tiles[1] > small_tiles);
    }
    check_resume_into(paged, store, layout, prompt);
}

/* Their tables differ in length. */
static void tiles_pass_through_staging_in_many_batches(void **state)
{
    (void)state;
    const kvstow_layout *layout = bfloat16(32768 + 64, 0);
    const kvstow_prompt *prompt = test_prompt(1, 900 / TEST_THINNING);
    kvstow_copier_options copier = route_options(0);
    copier.pinned_bytes = 8 * KVS_MIB;
    kvstow_store *store = test_store((kvstow_store_options){.copier = &copier});
    park_from(paged, store, layout, prompt);
    check_resume_into(paged, store, layout, prompt);
}

int run_compression_tests(void)
{
    const struct CMUnitTest tests[] = {
        CONFORMANCE_TEST(state_takes_less_ram_wherever_the_kernel_runs_unless_that_is_off),
        CONFORMANCE_TEST(a_hit_ends_at_any_token_and_goes_to_any_place),
        CONFORMANCE_TEST(regions_and_tokens_may_come_and_go_in_parts),
        CONFORMANCE_TEST(tiles_reach_the_disk_in_whatever_order_they_came),
        CONFORMANCE_TEST(a_few_tokens_are_picked_from_their_tiles_whatever_type_is_declared),
        CONFORMANCE_TEST(a_budget_holds_more_than_its_size),
        CONFORMANCE_TEST(launches_that_encode_begin_small_and_grow_if_their_turn_comes_seldom),
        CONFORMANCE_TEST(tiles_pass_through_staging_in_many_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
