/* What flushes cover and are told, and how the queue groups its work. */
#include "disk/stores.h"
#include "os/report.h"
#include "remote/bucket.h"
#include "store/behind/job.h"

typedef struct flusher {
    kvs_thread thread;
    kvstow_store *store;
    atomic_bool is_waiting, is_cancelled;
    kvs_failure outcome;
} flusher;

static int ask(void *context)
{
    flusher *self = context;
    self->is_waiting = true;
    return self->is_cancelled;
}

static void flush(void *context)
{
    flusher *self = context;
    kvs_failure_keep(&self->outcome,
                     kvstow_store_flush_cancellable(self->store, KVSTOW_FOREVER, ask, self));
}

static flusher *begin_flush(kvstow_store *store)
{
    flusher *made = test_allocate(1, sizeof *made);
    made->store = store;
    assert_true(test_system_start_thread(&made->thread, flush, made));
    while (!made->is_waiting)
        test_sleep_ms(1);
    return made;
}

static kvstow_status end_flush(flusher *self)
{
    kvs_thread_join(&self->thread);
    return kvs_failure_raise(&self->outcome);
}

static void stall_disk(void)
{
    test_files_fail((test_fault){TEST_ANY_CALL, .nth = 1, .for_good = true, .error = TEST_STALL});
}

static kvstow_store *open_small_disk(void)
{
    return test_open_with((kvstow_store_options){.dir = test_folder(), .disk_bytes = KVS_MIB});
}

static void park_too_much(kvstow_store *store)
{
    assert_ok(test_park(store, test_plain_layout(32 * KVS_KIB, 0), test_prompt(1, 64), NULL));
}

static void every_waiting_flush_learns_of_a_failed_write(void **state)
{
    (void)state;
    kvstow_store *store = open_small_disk();
    stall_disk();
    park_too_much(store);
    flusher *all[] = {begin_flush(store), begin_flush(store), begin_flush(store)};
    test_files_recover();
    for (size_t i = 0; i < COUNT_OF(all); i++)
        assert_status(KVSTOW_NO_ROOM, end_flush(all[i]));
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
}

static void every_waiting_flush_learns_of_a_failed_upload(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    kvstow_store *node = test_node(bucket);
    bucket->fault = TEST_HUNG;
    assert_ok(test_park(node, test_plain_layout(64, 16), test_prompt(1, 20), NULL));
    flusher *all[] = {begin_flush(node), begin_flush(node), begin_flush(node)};
    bucket->fault = TEST_READ_ONLY;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        assert_status(KVSTOW_IO_ERROR, end_flush(all[i]));
    assert_ok(kvstow_store_flush(node, KVSTOW_FOREVER));
}

static void the_failure_of_a_later_park_is_kept_for_a_flush_that_covers_it(void **state)
{
    (void)state;
    for (int first_fails = 0; first_fails < 2; first_fails++) {
        kvstow_store *store = open_small_disk();
        stall_disk();
        if (first_fails)
            park_too_much(store);
        assert_ok(test_park(store, test_plain_layout(64, 16), test_prompt(2, 20), NULL));
        flusher *early = begin_flush(store);
        park_too_much(store);
        test_files_recover();
        assert_status(first_fails ? KVSTOW_NO_ROOM : KVSTOW_OK, end_flush(early));
        assert_fails(KVSTOW_NO_ROOM, "durable: 1;", kvstow_store_flush(store, KVSTOW_FOREVER));
        assert_ok(test_close(store));
    }
}

static void a_cancelled_flush_leaves_failures_to_the_next(void **state)
{
    (void)state;
    kvstow_store *store = open_small_disk();
    park_too_much(store);
    while (test_stats(store).queued_writes)
        test_sleep_ms(1);
    stall_disk();
    assert_ok(test_park(store, test_plain_layout(64, 16), test_prompt(2, 20), NULL));
    flusher *cancelled = begin_flush(store);
    cancelled->is_cancelled = true;
    assert_status(KVSTOW_CANCELLED, end_flush(cancelled));
    test_files_recover();
    assert_status(KVSTOW_NO_ROOM, kvstow_store_flush(store, KVSTOW_FOREVER));
}

/* Uses that go without a group of parks, which are stalled until they `may_end`. */
static struct {
    kvs_disk_calls calls;
    void (*count)(kvs_disk_tier *disk, kvs_disk_uses uses);
    atomic_bool may_end, was_left;
    atomic_size_t counted;
} lone_uses;

static void count_when_allowed(kvs_disk_tier *disk, kvs_disk_uses uses)
{
    while (!lone_uses.may_end)
        test_sleep_ms(1);
    lone_uses.count(disk, uses);
    lone_uses.counted += uses.count;
}

static kvstow_store *queue_a_use_behind_a_stalled_park(void)
{
    kvstow_store *store = test_open(test_folder());
    lone_uses.calls = *store->disk->calls;
    lone_uses.count = lone_uses.calls.use;
    lone_uses.calls.use = count_when_allowed;
    lone_uses.may_end = false;
    lone_uses.counted = 0;
    store->disk->calls = &lone_uses.calls;
    const kvstow_layout *layout = test_plain_layout(64, 16);
    test_files_fail((test_fault){TEST_SYNC, ".part", .nth = 1, .error = TEST_STALL});
    assert_ok(test_park(store, layout, test_prompt(1, 20), NULL));
    test_files_wait_for_stall();
    assert_int_equal(test_resume(store, layout, test_prompt(1, 20)), 20);
    return store;
}

static int cancel_at_once(void *context)
{
    (void)context;
    return true;
}

static void a_flush_waits_for_uses_unless_they_follow_the_last_queued_park(void **state)
{
    (void)state;
    kvstow_store *store = queue_a_use_behind_a_stalled_park();
    flusher *early = begin_flush(store);
    test_files_recover();
    assert_ok(end_flush(early));
    kvstow_status late =
        kvstow_store_flush_cancellable(store, KVSTOW_FOREVER, cancel_at_once, NULL);
    lone_uses.may_end = true;
    assert_status(KVSTOW_CANCELLED, late);
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    assert_int_equal(lone_uses.counted, 1);
}

static void end_stalls_during_close(void *context)
{
    kvstow_store *store = context;
    for (bool is_flushing = false; !is_flushing; test_sleep_ms(1)) {
        kvs_lock(&store->lock);
        is_flushing = !kvs_list_empty(&store->queue->waiters);
        kvs_unlock(&store->lock);
    }
    test_files_recover();
    test_sleep_ms(100);
    kvs_lock(&store->lock);
    lone_uses.was_left = store->closed;
    kvs_unlock(&store->lock);
    lone_uses.may_end = true;
}

static void a_close_waits_for_all_uses(void **state)
{
    (void)state;
    kvstow_store *store = queue_a_use_behind_a_stalled_park();
    kvs_thread thread;
    assert_true(
        test_system_start_thread(&thread, end_stalls_during_close, kvs_store_retain(store)));
    assert_ok(test_close(store));
    kvs_thread_join(&thread);
    kvs_store_release(store);
    assert_false(lone_uses.was_left);
    assert_int_equal(lone_uses.counted, 1);
}

/* Room is given back only once a write has tried to reserve it: stalls end then, and so do all
 * releases of leases but the first `free_to_go`. */
static struct {
    kvs_disk_calls calls, real;
    atomic_size_t begun, free_to_go;
    atomic_bool has_reserved;
} late;

static void begin_and_recover(kvs_disk_tier *disk, kvs_outgoing *group, size_t count,
                              kvs_disk_uses uses)
{
    late.real.begin(disk, group, count, uses);
    late.has_reserved = true;
    test_files_recover();
}

static void release_late(kvs_disk_tier *disk, void *lease)
{
    for (size_t number = late.begun++; number >= late.free_to_go && !late.has_reserved;)
        test_sleep_ms(1);
    late.real.release(disk, lease);
}

static void give_room_back_late(kvstow_store *store)
{
    late.calls = late.real = *store->disk->calls;
    late.calls.begin = begin_and_recover;
    late.calls.release = release_late;
    late.begun = late.free_to_go = 0;
    late.has_reserved = false;
    store->disk->calls = &late.calls;
}

static void a_write_gets_the_room_of_a_hit_that_was_released_before_it(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(4 * KVS_KIB, 0);
    const kvstow_prompt *small = test_prompt(1, 1), *large = test_prompt(2, 150);
    kvstow_store *store = test_open_with((kvstow_store_options){.dir = dir, .disk_bytes = KVS_MIB});
    test_save(store, layout, small);
    test_save(store, layout, large);
    store = test_restart(store, dir);
    give_room_back_late(store);
    kvstow_hit *first = test_find(store, layout, small), *second = test_find(store, layout, large);
    test_release_hit(first);
    while (!late.begun)
        test_sleep_ms(1);
    test_release_hit(second);
    kvstow_status status = test_park(store, layout, test_prompt(3, 150), NULL);
    late.free_to_go = 1;
    assert_ok(status);
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    assert_int_equal(test_resume_from(dir, layout, test_prompt(3, 150)), 150);
}

static void a_write_gets_the_room_of_a_park_that_was_abandoned_before_it(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(4 * KVS_KIB, 0);
    kvstow_store *store = test_open_with(
        (kvstow_store_options){.dir = dir, .ram_bytes = 512 * KVS_KIB, .disk_bytes = KVS_MIB});
    test_engine *engine = test_engine_after(layout, test_prompt(1, 200));
    kvstow_operation *abandoned = test_park_begin(store, engine);
    assert_ok(kvstow_park_part(abandoned, test_engine_part(engine, (test_part){.end_token = 1})));
    give_room_back_late(store);
    test_files_fail((test_fault){TEST_REMOVE, ".reserve", .nth = 1, .error = TEST_STALL});
    test_release_operation(abandoned);
    test_files_wait_for_stall();
    test_save(store, layout, test_prompt(2, 75));
    assert_int_equal(test_resume_from(dir, layout, test_prompt(2, 75)), 75);
}

static void parks_that_wait_together_share_the_folders_syncs(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_hybrid_layout(16);
    kvstow_store *store = test_open(dir);
    stall_disk();
    for (uint64_t seed = 0; seed < 32; seed++)
        assert_ok(test_park(store, layout, test_prompt(seed, 20), NULL));
    test_files_fail((test_fault){TEST_SYNC_FOLDER, "objects", .nth = 0});
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    assert_in_range(test_files_calls(), 1, 3);
    store = test_restart(store, dir);
    for (uint64_t seed = 0; seed < 32; seed++)
        assert_int_equal(test_resume(store, layout, test_prompt(seed, 20)), 20);
}

static void turns_and_branches_that_wait_together_are_each_stored_once(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *trunk = test_prompt(1, 100);
    const kvstow_prompt *prompts[] = {test_prefix(trunk, 20), test_prefix(trunk, 25), trunk,
                                      test_branch(trunk, 50, 2, 9), test_branch(trunk, 50, 3, 30)};
    uint64_t objects[2];
    for (int together = 0; together < 2; together++) {
        const char *dir = test_folder();
        kvstow_store *store = test_open(dir);
        if (together)
            stall_disk();
        for (size_t i = 0; i < COUNT_OF(prompts); i++) {
            assert_ok(test_park(store, layout, prompts[i], NULL));
            assert_ok(together ? KVSTOW_OK : kvstow_store_flush(store, KVSTOW_FOREVER));
        }
        test_files_recover();
        store = test_restart(store, dir);
        for (size_t i = 0; i < COUNT_OF(prompts); i++)
            assert_int_equal(test_resume(store, layout, prompts[i]), prompts[i]->token_count);
        objects[together] = test_files_in(dir, "objects/").count;
        assert_ok(test_close(store));
    }
    assert_true(objects[1] <= objects[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(every_waiting_flush_learns_of_a_failed_write),
        DISK_TEST(every_waiting_flush_learns_of_a_failed_upload),
        DISK_TEST(the_failure_of_a_later_park_is_kept_for_a_flush_that_covers_it),
        DISK_TEST(a_cancelled_flush_leaves_failures_to_the_next),
        DISK_TEST(a_flush_waits_for_uses_unless_they_follow_the_last_queued_park),
        DISK_TEST(a_close_waits_for_all_uses),
        DISK_TEST(a_write_gets_the_room_of_a_hit_that_was_released_before_it),
        DISK_TEST(a_write_gets_the_room_of_a_park_that_was_abandoned_before_it),
        DISK_TEST(parks_that_wait_together_share_the_folders_syncs),
        DISK_TEST(turns_and_branches_that_wait_together_are_each_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
