/* A serving engine's pool on the fake GPUs: shared launches, ordering, cancels, faults, threads. */
#include "runtime/rig/rig.h"
#include "support/floats.h"
#include "support/folder.h"

#include <kvstow/pool.h>

#include <string.h>

#define REGIONS 4
#define PAGE_ROWS 4
#define ROW_BYTES 512
#define PAGE_BYTES ((uint64_t)PAGE_ROWS * ROW_BYTES)
#define CHAT_PAGES 4
#define TOKENS ((uint64_t)CHAT_PAGES * PAGE_ROWS)
#define CHATS 32
/* Parks come from the first half of the pages, and resumes go to the second. */
#define HALF ((uint64_t)CHATS * CHAT_PAGES)
#define REGION_BYTES (2 * HALF * PAGE_BYTES)
#define DEVICE 1

/* Its calls assert nothing unless they say so, so that any thread can make them. */
typedef struct engine {
    kvstow_store *store;
    kvstow_pool *pool;
    const kvstow_layout *layout;
    unsigned char *buffer;
    kvstow_order order;
    unsigned shared_pages; /* All chats begin with so many of the same. */
    uint32_t tokens[CHATS][TOKENS], pages[2][CHATS][CHAT_PAGES];
    kvstow_prompt prompts[CHATS];
    kvstow_page_table tables[2][CHATS];
    kvstow_completion done[CHATS]; /* By tag. */
} engine;

static void release_pool(void *thing)
{
    engine *self = thing;
    kvstow_pool_close(self->pool);
    self->pool = NULL;
    for (size_t i = 0; i < CHATS; i++) {
        kvstow_hit_release(self->done[i].hit);
        self->done[i].hit = NULL;
    }
}

static void describe_chats(engine *self, uint32_t seed)
{
    for (uint32_t i = 0; i < CHATS; i++) {
        for (uint32_t at = 0; at < TOKENS; at++)
            self->tokens[i][at] = at < self->shared_pages * PAGE_ROWS ? at : seed * CHATS + i + 100;
        for (uint32_t k = 0; k < CHAT_PAGES; k++) {
            self->pages[0][i][k] = k * CHATS + (k < self->shared_pages ? 0 : i);
            self->pages[1][i][k] = 2 * HALF - 1 - (i * CHAT_PAGES + k);
        }
        self->prompts[i] =
            (kvstow_prompt){sizeof *self->prompts, self->tokens[i], .token_count = TOKENS};
        for (size_t side = 0; side < 2; side++)
            self->tables[side][i] =
                (kvstow_page_table){sizeof **self->tables, self->pages[side][i], CHAT_PAGES};
    }
}

static kvstow_status open_pool(engine *self)
{
    kvstow_place places[REGIONS];
    for (uint32_t i = 0; i < REGIONS; i++)
        places[i] = (kvstow_place){sizeof *places,
                                   i,
                                   KVSTOW_MEMORY_DEVICE,
                                   DEVICE,
                                   PAGE_ROWS,
                                   self->buffer + i * REGION_BYTES,
                                   .buffer_bytes = REGION_BYTES};
    kvstow_page_group group = {sizeof group, places, .place_count = REGIONS};
    kvstow_pool_spec spec = {sizeof spec, self->layout, &group, 1, .flags = KVSTOW_POOL_EVENTS};
    return kvstow_pool_open(self->store, &spec, &self->pool);
}

/* It asserts. The engines of a test all have the same source. */
static engine *engine_on(kvstow_store *store, unsigned shared_pages)
{
    kvstow_region regions[REGIONS];
    uint32_t types[REGIONS];
    for (size_t i = 0; i < REGIONS; i++) {
        regions[i] = test_rows_region(1, ROW_BYTES, 1, 0);
        types[i] = KVSTOW_ELEMENT_BFLOAT16;
    }
    engine *self = test_allocate(1, sizeof *self);
    self->store = store;
    self->shared_pages = shared_pages;
    self->layout = test_layout((kvstow_layout_spec){
        .regions = regions, .region_count = REGIONS, .chunk_tokens = 8, .element_types = types});
    self->buffer = gpu->allocate(DEVICE, REGIONS * REGION_BYTES);
    self->order =
        (kvstow_order){sizeof self->order, DEVICE, KVSTOW_AFTER_STREAM, gpu->create_stream(DEVICE)};
    test_random random = {1};
    for (size_t i = 0; i < REGIONS; i++)
        test_random_floats(&random, KVSTOW_ELEMENT_BFLOAT16,
                           gpu->contents(self->buffer) + i * REGION_BYTES, REGION_BYTES / 2);
    describe_chats(self, 0);
    assert_ok(open_pool(self));
    return test_own(self, release_pool);
}

static kvstow_store *open_store(uint64_t ram_bytes, const char *dir)
{
    kvstow_store *store = test_store((kvstow_store_options){
        .ram_bytes = ram_bytes,
        .dir = dir,
        .disk_floor_bytes = KVSTOW_NONE,
        .copier = &(kvstow_copier_options){.size = sizeof(kvstow_copier_options)}});
    assert_ok(kvstow_store_warm(store, ram_bytes, KVSTOW_FOREVER));
    return store;
}

static engine *make_engine(unsigned shared_pages)
{
    return engine_on(open_store(4 * KVS_MIB, NULL), shared_pages);
}

/* One request for each of the first `count` chats, with its index as the tag. */
static kvstow_status submit(engine *self, kvstow_request_kind kind, size_t count, uint64_t flags)
{
    kvstow_request requests[CHATS] = {0};
    bool resumes = kind == KVSTOW_REQUEST_RESUME;
    for (size_t i = 0; i < count; i++)
        requests[i] = (kvstow_request){sizeof *requests,
                                       kind,
                                       i,
                                       resumes ? NULL : &self->prompts[i],
                                       resumes ? self->done[i].hit : NULL,
                                       &self->tables[resumes][i],
                                       .flags = flags};
    kvstow_status status = kvstow_pool_submit(self->pool, requests, count, &self->order, 1);
    for (size_t i = 0; !status && resumes && i < count; i++)
        self->done[i].hit = NULL;
    return status;
}

/* Gives how many of so many completions have the status. */
static size_t collect(engine *self, size_t count, kvstow_status status)
{
    size_t matching = 0;
    for (size_t taken = 0; count; count -= taken) {
        kvstow_completion some[5] = {{.size = sizeof *some}};
        if (kvstow_pool_poll(self->pool, some, kvs_min(count, COUNT_OF(some)), KVSTOW_FOREVER,
                             &taken))
            return 0;
        for (size_t i = 0; i < taken; i++) {
            kvstow_hit_release(self->done[some[i].tag].hit);
            self->done[some[i].tag] = some[i];
            matching += some[i].status == status;
        }
    }
    return matching;
}

static size_t step(engine *self, kvstow_request_kind kind, size_t count, uint64_t flags)
{
    return submit(self, kind, count, flags) ? 0 : collect(self, count, KVSTOW_OK);
}

static bool has_landed(const engine *self, size_t index, uint64_t tokens)
{
    const unsigned char *memory = gpu->contents(self->buffer);
    bool equal = true;
    for (size_t i = 0; i < REGIONS; i++, memory += REGION_BYTES) {
        for (size_t k = 0; k < tokens / PAGE_ROWS; k++)
            equal &= !memcmp(memory + self->pages[0][index][k] * PAGE_BYTES,
                             memory + self->pages[1][index][k] * PAGE_BYTES, PAGE_BYTES);
    }
    return equal;
}

/* Finds and resumes into cleared pages. Gives how many came back whole, or 0 if any is wrong. */
static size_t resume_exactly(engine *self, size_t count, uint64_t find_flags)
{
    for (size_t i = 0; i < REGIONS; i++)
        memset(gpu->contents(self->buffer) + i * REGION_BYTES + REGION_BYTES / 2, 0,
               REGION_BYTES / 2);
    step(self, KVSTOW_REQUEST_FIND, count, find_flags);
    if (!step(self, KVSTOW_REQUEST_RESUME, count, 0))
        return 0;
    size_t whole = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_landed(self, i, self->done[i].tokens))
            return 0;
        whole += self->done[i].tokens == TOKENS;
    }
    return whole;
}

static void assert_nothing_is_held(kvstow_store *store)
{
    kvstow_store_stats stats = test_stats(store);
    assert_int_equal(stats.open_hits, 0);
    assert_int_equal(stats.ram_held_bytes, 0);
}

static void a_step_shares_its_launches_and_is_compressed(void **state)
{
    (void)state;
    engine *self = make_engine(0);
    fake_ledger before = rig_ledger();
    assert_int_equal(step(self, KVSTOW_REQUEST_PARK, CHATS, 0), CHATS);
    assert_int_equal(resume_exactly(self, CHATS, 0), CHATS);
    assert_nothing_is_held(self->store);
    if (!rig_has_kernel())
        return;
    fake_ledger after = rig_ledger();
    /* One each way, for 32 chats. RAM is being pinned meanwhile, which may split a transfer. */
    assert_in_range(after.calls[FAKE_LAUNCH] - before.calls[FAKE_LAUNCH], 2, 4);
    assert_int_equal(after.calls[FAKE_LOAD_MODULE], before.calls[FAKE_LOAD_MODULE]);
    assert_int_equal(after.calls[FAKE_ALLOCATE], before.calls[FAKE_ALLOCATE]);
    assert_true(after.calls[FAKE_RECORD] - before.calls[FAKE_RECORD] < CHATS / 2);
    kvstow_store_stats stats = test_stats(self->store);
    assert_true(stats.ram_stored_bytes < stats.ram_raw_bytes * 4 / 5);
}

static void a_prefix_that_a_step_shares_is_copied_once(void **state)
{
    (void)state;
    engine *self = make_engine(2);
    assert_int_equal(step(self, KVSTOW_REQUEST_PARK, CHATS, 0), CHATS);
    assert_int_equal(test_stats(self->store).parked_bytes, (CHATS + 1) * 2 * REGIONS * PAGE_BYTES);
    assert_int_equal(resume_exactly(self, CHATS, 0), CHATS);
}

static void copies_wait_for_the_stream_and_the_engine_does_not(void **state)
{
    (void)state;
    engine *self = make_engine(0);
    rig_hold *hold = rig_hold_stream(DEVICE, self->order.handle);
    gpu->queue_fill(DEVICE, self->order.handle, self->buffer, 7, REGION_BYTES / 2);
    assert_ok(submit(self, KVSTOW_REQUEST_PARK, CHATS, 0));
    assert_ok(submit(self, KVSTOW_REQUEST_FIND, 1, 0));
    kvstow_completion completion = {.size = sizeof completion};
    size_t count = 0;
    assert_ok(kvstow_pool_poll(self->pool, &completion, 1, 0, &count));
    assert_int_equal(completion.status, KVSTOW_MISS);
    assert_status(KVSTOW_PENDING, kvstow_pool_poll(self->pool, &completion, 1, 10, &count));
    rig_release(hold);
    assert_int_equal(collect(self, CHATS, KVSTOW_OK), CHATS);
    assert_int_equal(resume_exactly(self, CHATS, 0), CHATS);
    assert_int_equal(gpu->contents(self->buffer)[REGION_BYTES - 1], 7);
}

static void a_cancel_ends_only_its_own_park_even_if_others_share_its_prefix(void **state)
{
    (void)state;
    engine *self = make_engine(2);
    rig_hold *hold = rig_hold_stream(DEVICE, self->order.handle);
    assert_ok(submit(self, KVSTOW_REQUEST_PARK, CHATS, 0));
    test_sleep_ms(5);
    kvstow_pool_cancel(self->pool, 0);
    kvstow_pool_cancel(self->pool, 9);
    rig_release(hold);
    assert_int_equal(collect(self, CHATS, KVSTOW_OK), CHATS - 2);
    assert_int_equal(self->done[0].status, KVSTOW_CANCELLED);
    assert_int_equal(self->done[9].status, KVSTOW_CANCELLED);
    assert_int_equal(resume_exactly(self, CHATS, 0), CHATS - 2);
    assert_nothing_is_held(self->store);
}

static void either_close_ends_what_is_under_way(void **state)
{
    (void)state;
    for (int store_goes_first = 0; store_goes_first < 2; store_goes_first++) {
        engine *self = make_engine(2);
        assert_int_equal(step(self, KVSTOW_REQUEST_PARK, CHATS, 0), CHATS);
        assert_int_equal(step(self, KVSTOW_REQUEST_FIND, CHATS, 0), CHATS);
        describe_chats(self, 1);
        rig_hold *hold = rig_hold_stream(DEVICE, self->order.handle);
        assert_ok(submit(self, KVSTOW_REQUEST_RESUME, CHATS, 0));
        for (int i = 0; i < 4; i++)
            assert_ok(submit(self, KVSTOW_REQUEST_PARK, CHATS, 0));
        assert_ok(submit(self, KVSTOW_REQUEST_FIND, CHATS, 0));
        worker_start((worker){rig_release_later, .context = hold, .device = NO_DEVICE});
        if (store_goes_first) {
            assert_ok(test_close(self->store));
            assert_true(collect(self, (size_t)6 * CHATS, KVSTOW_OK) >= CHATS);
            assert_fails(KVSTOW_CLOSED, "closed", submit(self, KVSTOW_REQUEST_FIND, 1, 0));
        } else {
            release_pool(self);
            assert_nothing_is_held(self->store);
        }
        rig_restart(NULL);
    }
}

static void a_failed_copy_fails_its_round_and_the_next_one_works(void **state)
{
    (void)state;
    engine *self = make_engine(0);
    gpu->inject(&(fake_fault){FAKE_COPY, .times = 1});
    assert_ok(submit(self, KVSTOW_REQUEST_PARK, CHATS, 0));
    assert_int_equal(collect(self, CHATS, KVSTOW_DEVICE_ERROR), CHATS);
    assert_int_equal(step(self, KVSTOW_REQUEST_FIND, CHATS, 0), 0);
    assert_int_equal(step(self, KVSTOW_REQUEST_PARK, CHATS, 0), CHATS);
    assert_int_equal(step(self, KVSTOW_REQUEST_FIND, CHATS, 0), CHATS);
    /* So short a resume may be all the kernels' work. */
    gpu->inject(&(fake_fault){rig_has_kernel() ? FAKE_LAUNCH : FAKE_COPY, .times = 1});
    assert_ok(submit(self, KVSTOW_REQUEST_RESUME, CHATS, 0));
    assert_int_equal(collect(self, CHATS, KVSTOW_INCOMPLETE), CHATS);
    assert_int_equal(self->done[0].tokens, 0);
    assert_int_equal(resume_exactly(self, CHATS, 0), CHATS);
    assert_nothing_is_held(self->store);
}

static void a_refused_submit_starts_nothing_and_takes_no_hit(void **state)
{
    (void)state;
    engine *self = make_engine(0);
    assert_int_equal(step(self, KVSTOW_REQUEST_PARK, 2, 0), 2);
    assert_int_equal(step(self, KVSTOW_REQUEST_FIND, 2, 0), 2);
    self->order.after = KVSTOW_AFTER_UNSET;
    assert_fails(KVSTOW_INVALID, "no ordering", submit(self, KVSTOW_REQUEST_RESUME, 2, 0));
    assert_fails(KVSTOW_INVALID, "NULL", kvstow_pool_submit(self->pool, NULL, 1, NULL, 0));
    assert_int_equal(test_stats(self->store).open_hits, 2);
    self->order.after = KVSTOW_AFTER_IDLE;
    self->tables[1][0].pages = NULL;
    assert_int_equal(step(self, KVSTOW_REQUEST_RESUME, 2, 0), 1);
    assert_true(self->done[0].status == KVSTOW_INVALID && has_landed(self, 1, TOKENS));
    assert_int_equal(step(self, 9, 1, 0) + step(self, KVSTOW_REQUEST_PARK, 1, 1), 0);
    assert_nothing_is_held(self->store);
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    engine *self = make_engine(2);
    bool has_struck = true;
    for (uint32_t nth = 1; has_struck; nth++) {
        release_pool(self);
        assert_ok(kvstow_purge(self->store, self->layout, NULL, 0));
        test_system_fail(TEST_HEAP | TEST_THREADS, nth, false);
        size_t whole = 0;
        if (!open_pool(self) && step(self, KVSTOW_REQUEST_PARK, 2, 0))
            whole = resume_exactly(self, 2, 0);
        has_struck = test_system_recover();
        assert_true(has_struck || whole == 2);
        release_pool(self);
        assert_nothing_is_held(self->store);
    }
}

static bool serve_steps(worker *thread)
{
    engine *self = thread->context;
    bool exact = true;
    for (uint32_t seed = 0; seed < 6; seed++) {
        describe_chats(self, seed);
        if (submit(self, KVSTOW_REQUEST_PARK, CHATS, seed % 2 ? KVSTOW_REQUEST_WHAT_FITS : 0))
            return false;
        kvstow_pool_cancel(self->pool, seed);
        collect(self, CHATS, KVSTOW_OK);
        resume_exactly(self, CHATS, seed % 3 ? KVSTOW_REQUEST_PREFETCH : 0);
        for (size_t i = 0; i < CHATS; i++)
            exact &= has_landed(self, i, self->done[i].tokens);
        kvstow_event event = {.size = sizeof event};
        while (!kvstow_pool_take_event(self->pool, &event))
            exact &= event.end_token <= TOKENS;
    }
    return exact;
}

/* They park the same chats at once, into a RAM that holds about a third of them. */
static void pools_on_several_threads_share_a_small_store(void **state)
{
    (void)state;
    kvstow_store *store = open_store(384 * KVS_KIB, test_folder());
    worker *threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] =
            worker_start((worker){serve_steps, .context = engine_on(store, 2), .device = DEVICE});
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(worker_join(threads[i]));
    assert_true(test_stats(store).resumes > 0);
    assert_int_equal(test_stats(store).open_hits, 0);
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_step_shares_its_launches_and_is_compressed),
        STORE_TEST(a_prefix_that_a_step_shares_is_copied_once),
        STORE_TEST(copies_wait_for_the_stream_and_the_engine_does_not),
        STORE_TEST(a_cancel_ends_only_its_own_park_even_if_others_share_its_prefix),
        STORE_TEST(either_close_ends_what_is_under_way),
        STORE_TEST(a_failed_copy_fails_its_round_and_the_next_one_works),
        STORE_TEST(a_refused_submit_starts_nothing_and_takes_no_hit),
        STORE_TEST(every_allocation_may_fail),
        STORE_TEST(pools_on_several_threads_share_a_small_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
