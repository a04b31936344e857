/* The store beside an engine on the GPU: exact state, its streams and its graph captures. */
#include "gpu/driver.h"

#include <pthread.h>
#include <string.h>

#define CAPTURE_ACTIVE 1
#define DELAY_MS 30
#define TOKEN_BYTES 4096
#define TOKENS 6000
#define STATE_BYTES ((uint64_t)TOKENS * TOKEN_BYTES)

static kvstow_store *open_store(kvstow_copier_options copier, uint64_t warm_bytes)
{
    copier.size = sizeof copier;
    kvstow_store *store =
        test_store((kvstow_store_options){.ram_bytes = 256 * KVS_MIB, .copier = &copier});
    if (warm_bytes)
        assert_ok(kvstow_store_warm(store, warm_bytes, KVSTOW_FOREVER));
    return store;
}

/* A simulated engine's memory, copied to the GPU. */
typedef struct on_gpu {
    test_engine *engine;
    rig_buffer *buffer;
    kvstow_place places[TEST_MOST_REGIONS];
    kvstow_placement placement;
} on_gpu;

static on_gpu *upload(test_engine *engine)
{
    on_gpu *copy = test_allocate(1, sizeof *copy);
    copy->engine = engine;
    copy->buffer = rig_buffer_make(engine->memory_bytes);
    memcpy(copy->buffer->pinned, engine->memory, engine->memory_bytes);
    rig_move(copy->buffer, KVSTOW_TO_DEVICE);
    copy->placement = engine->placement;
    for (size_t i = 0; i < engine->placement.place_count; i++) {
        kvstow_place *place = &copy->places[i];
        *place = engine->placement.places[i];
        place->memory = KVSTOW_MEMORY_DEVICE;
        place->device = 0;
        place->buffer =
            (char *)copy->buffer->device + ((unsigned char *)place->buffer - engine->memory);
    }
    copy->placement.places = copy->places;
    copy->placement.orders = &rig_idle;
    copy->placement.order_count = 1;
    return copy;
}

static const test_engine *download(const on_gpu *copy)
{
    rig_move(copy->buffer, KVSTOW_TO_HOST);
    memcpy(copy->engine->memory, copy->buffer->pinned, copy->engine->memory_bytes);
    return copy->engine;
}

static void assert_round_trip(kvstow_store *store, const kvstow_layout *layout, uint64_t tokens,
                              uint64_t seed)
{
    size_t mark = test_mark();
    const kvstow_prompt *prompt = test_prompt(seed, tokens);
    test_engine *source = test_engine_make(layout, tokens, seed % TEST_ARRANGEMENTS, seed);
    test_engine_fill(source, prompt, 0);
    assert_ok(kvstow_park(store, &source->request, &upload(source)->placement, NULL));

    on_gpu *target =
        upload(test_engine_make(layout, tokens, seed / 2 % TEST_ARRANGEMENTS, seed + 1));
    kvstow_result result = {.size = sizeof result};
    assert_ok(kvstow_resume(test_find(store, layout, prompt), &target->placement, &result));
    assert_true(test_engine_holds(download(target), prompt, result.tokens));
    assert_true(result.tokens > tokens / 2);
    test_release_to(mark);
}

static void every_arrangement_resumes_exactly_on_every_route(void **state)
{
    (void)state;
    const kvstow_copier_options routes[] = {
        {0}, {.kernel = KVSTOW_OFF}, {.pinned_bytes = 16 * KVS_MIB}};
    test_random random = {test_setting("KVSTOW_TEST_SEED", 1)};
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        size_t mark = test_mark();
        kvstow_store *store = open_store(routes[i], 64 * KVS_MIB);
        for (uint64_t seed = 0; seed < 20; seed++)
            assert_round_trip(store, test_random_layout(&random), 100 + 37 * seed, seed);
        for (uint64_t seed = 0; seed < TEST_ARRANGEMENTS; seed++)
            assert_round_trip(store, test_recurrent_layout(8192, 5 * KVS_MIB + 3, 0), 2500 + seed,
                              100 + seed);
        kvstow_copier_stats stats = {.size = sizeof stats};
        assert_ok(kvstow_store_get_stats(store, NULL, &stats));
        assert_int_equal(stats.unstaged_bytes + stats.retries, 0);
        assert_int_equal(stats.pinned_bytes > 64 * KVS_MIB, routes[i].pinned_bytes == 0);
        test_release_to(mark);
    }
}

/* One paged region, which takes several batches. */
typedef struct conversation {
    kvstow_store *store;
    rig_buffer *buffer;
    kvstow_place place;
    kvstow_order order;
    kvstow_placement placement;
    kvstow_park_request request;
} conversation;

static conversation *make_conversation(kvstow_store *store, uint64_t seed)
{
    kvstow_region region = test_rows_region(1, TOKEN_BYTES, 1, 0);
    const kvstow_layout *layout =
        test_layout((kvstow_layout_spec){.regions = &region, .region_count = 1});
    uint32_t *pages = test_allocate(TOKENS, sizeof *pages);
    test_random_order(&(test_random){seed}, pages, TOKENS);
    conversation *made = test_allocate(1, sizeof *made);
    made->store = store;
    made->buffer = rig_buffer_make(STATE_BYTES);
    made->place = (kvstow_place){.size = sizeof made->place,
                                 .memory = KVSTOW_MEMORY_DEVICE,
                                 .buffer = made->buffer->device,
                                 .buffer_bytes = STATE_BYTES,
                                 .page_rows = 1,
                                 .pages = pages,
                                 .page_count = TOKENS};
    made->order = rig_idle;
    made->placement = (kvstow_placement){.size = sizeof made->placement,
                                         .layout = layout,
                                         .places = &made->place,
                                         .place_count = 1,
                                         .orders = &made->order,
                                         .order_count = 1};
    made->request = (kvstow_park_request){
        .size = sizeof made->request, .layout = layout, .prompt = test_prompt(seed, TOKENS)};
    return made;
}

static void fill_now(const conversation *chat, int value)
{
    memset(chat->buffer->pinned, value, STATE_BYTES);
    rig_move(chat->buffer, KVSTOW_TO_DEVICE);
}

static void sleep_a_while(void *unused)
{
    (void)unused;
    test_sleep_ms(DELAY_MS);
}

static void fill_late(const conversation *chat, void *stream, unsigned char value)
{
    assert_int_equal(driver.call_host(stream, sleep_a_while, NULL), 0);
    assert_int_equal(driver.fill(chat->buffer->device, value, STATE_BYTES, stream), 0);
}

static void assert_holds(const conversation *chat, void *stream, unsigned char value)
{
    assert_int_equal(rig_backend->stream_synchronize(rig_backend->context, stream), 0);
    rig_move(chat->buffer, KVSTOW_TO_HOST);
    const unsigned char *bytes = chat->buffer->pinned;
    assert_int_equal(bytes[0], value);
    assert_int_equal(memcmp(bytes, bytes + 1, STATE_BYTES - 1), 0);
}

static kvstow_hit *find(const conversation *chat)
{
    return test_find(chat->store, chat->request.layout, chat->request.prompt);
}

static void destroy_stream(void *stream)
{
    rig_backend->stream_destroy(rig_backend->context, stream);
}

static void *make_stream(void)
{
    void *stream = NULL;
    assert_int_equal(rig_backend->stream_create(rig_backend->context, 0, &stream), 0);
    return test_own(stream, destroy_stream);
}

/* The engine writes before the park and straight after it, and again before the resume. */
static void race(conversation *chat, void *stream, kvstow_after after)
{
    void *context = rig_backend->context, *event = NULL;
    fill_now(chat, 1);
    fill_late(chat, stream, 2);
    assert_int_equal(rig_backend->event_record(context, stream, &event), 0);
    chat->order.after = after;
    chat->order.handle = after == KVSTOW_AFTER_EVENT ? event : stream;
    kvstow_operation *park = NULL;
    assert_ok(kvstow_park_start(chat->store, &chat->request, &chat->placement, &park));
    assert_int_equal(rig_backend->event_destroy(context, event), 0);
    assert_ok(kvstow_operation_order_stream(park, 0, stream));
    assert_int_equal(driver.fill(chat->buffer->device, 3, STATE_BYTES, stream), 0);
    assert_ok(kvstow_operation_wait(park, KVSTOW_STAGE_DONE, KVSTOW_FOREVER, NULL));
    kvstow_operation_release(park);

    fill_late(chat, stream, 4);
    chat->order = (kvstow_order){sizeof chat->order, 0, KVSTOW_AFTER_STREAM, stream};
    assert_ok(kvstow_resume(find(chat), &chat->placement, NULL));
    assert_holds(chat, stream, 2);
}

static void copies_never_race_the_engine_on_any_stream(void **state)
{
    (void)state;
    void *streams[] = {NULL, make_stream()};
    for (uint64_t pinned_bytes = 0; pinned_bytes <= 16 * KVS_MIB; pinned_bytes += 16 * KVS_MIB) {
        kvstow_store *store =
            open_store((kvstow_copier_options){.pinned_bytes = pinned_bytes}, 256 * KVS_MIB);
        /* The first park loads the kernel, which waits for the device and would hide a race. */
        race(make_conversation(store, 9), NULL, KVSTOW_AFTER_STREAM);
        for (uint64_t i = 0; i < 4; i++)
            race(make_conversation(store, i), streams[i % 2],
                 i < 2 ? KVSTOW_AFTER_STREAM : KVSTOW_AFTER_EVENT);
    }
}

typedef struct beside_capture {
    const conversation *source, *target;
    void *capturing_stream;
    bool closes;
    kvstow_store *store; /* If it does not. */
    const char *failed_step;
} beside_capture;

static bool step(beside_capture *run, const char *name, kvstow_status status)
{
    int capturing = 0;
    kvstow_scope scope = {0};
    if (rig_backend->enter(rig_backend->context, 0, &scope) == 0) {
        rig_backend->stream_capturing(rig_backend->context, run->capturing_stream, &capturing);
        rig_backend->leave(rig_backend->context, &scope);
    }
    if (!run->failed_step && (status || capturing != CAPTURE_ACTIVE)) {
        print_message("%s: \"%s\", capture status %d\n", name, kvstow_message(), capturing);
        run->failed_step = name;
    }
    return !run->failed_step;
}

/* Opens a store, so that pinning, allocating and loading the kernel all happen here. */
static void *park_and_resume(void *argument)
{
    beside_capture *run = argument;
    const kvstow_park_request *request = &run->source->request;
    kvstow_store_options options = {.size = sizeof options, .ram_bytes = 128 * KVS_MIB};
    kvstow_store *store = NULL;
    kvstow_hit *hit = NULL;
    if (step(run, "open", kvstow_store_open(&options, &store)) &&
        step(run, "warm", kvstow_store_warm(store, 64 * KVS_MIB, KVSTOW_FOREVER)) &&
        step(run, "park", kvstow_park(store, request, &run->source->placement, NULL)) &&
        step(run, "find", kvstow_find(store, request->layout, request->prompt, TOKENS, &hit, NULL)))
        step(run, "resume", kvstow_resume(hit, &run->target->placement, NULL));
    kvstow_hit_release(hit);
    if (run->closes)
        step(run, "close", kvstow_store_close(store));
    else
        run->store = store;
    return NULL;
}

static void assert_capture_survived(void *stream)
{
    void *graph = NULL;
    size_t nodes = 0;
    assert_int_equal(driver.end_capture(stream, &graph), 0);
    assert_int_equal(driver.count_nodes(graph, NULL, &nodes), 0);
    assert_int_equal(driver.destroy_graph(graph), 0);
    assert_int_equal(nodes, 1);
}

static void work_beside_capture(bool closes)
{
    conversation *source = make_conversation(NULL, 1), *target = make_conversation(NULL, 2);
    source->order = (kvstow_order){sizeof source->order, 0, KVSTOW_AFTER_STREAM, make_stream()};
    target->order.after = KVSTOW_AFTER_STREAM;
    fill_now(source, 5);
    fill_now(target, 6);
    void *stream = make_stream();
    assert_int_equal(driver.begin_capture(stream, 0), 0);
    assert_int_equal(driver.fill(target->buffer->device, 7, 1, stream), 0);
    beside_capture run = {source, target, stream, closes, NULL, NULL};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, park_and_resume, &run), 0);
    pthread_join(thread, NULL);
    assert_capture_survived(stream);
    assert_ok(kvstow_store_close(run.store));
    assert_null(run.failed_step);
    assert_holds(target, NULL, 5);
}

static void parks_and_resumes_leave_a_global_capture_whole(void **state)
{
    (void)state;
    work_beside_capture(false);
}

static void closing_leaves_a_global_capture_whole(void **state)
{
    (void)state;
    work_beside_capture(true);
}

static void a_stream_that_is_capturing_is_refused_and_unharmed(void **state)
{
    (void)state;
    conversation *chat = make_conversation(open_store((kvstow_copier_options){0}, 0), 1);
    chat->order = (kvstow_order){sizeof chat->order, 0, KVSTOW_AFTER_STREAM, make_stream()};
    assert_int_equal(driver.begin_capture(chat->order.handle, 0), 0);
    assert_int_equal(driver.fill(chat->buffer->device, 7, 1, chat->order.handle), 0);
    assert_fails(KVSTOW_INVALID, "capturing",
                 kvstow_park(chat->store, &chat->request, &chat->placement, NULL));
    assert_capture_survived(chat->order.handle);
    int mode = 0;
    assert_int_equal(driver.exchange_capture_mode(&mode), 0);
    assert_int_equal(mode, 0);
}

/* An argument is a pattern of tests to leave out. */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_skip_filter(argv[1]);
    if (!driver_open())
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        TEST(every_arrangement_resumes_exactly_on_every_route),
        TEST(copies_never_race_the_engine_on_any_stream),
        TEST(parks_and_resumes_leave_a_global_capture_whole),
        TEST(closing_leaves_a_global_capture_whole),
        TEST(a_stream_that_is_capturing_is_refused_and_unharmed),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    rig_close();
    return failed;
}
