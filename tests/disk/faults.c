/* Calls that fail, in turn, and disks that stall or refuse direct I/O. */
#include "disk/stores.h"

#include <stdio.h>

typedef struct scene {
    const char *original;
    const kvstow_layout *layout;
    const kvstow_prompt *older, *longer, *poisoned;
} scene;

static scene set_scene(void)
{
    scene made = {test_folder(), test_hybrid_layout(16), test_prompt(1, 10), test_prompt(1, 20),
                  test_prompt(2, 12)};
    kvstow_store *store = test_open(made.original);
    test_save(store, made.layout, made.older);
    test_save(store, made.layout, made.poisoned);
    assert_ok(test_close(store));
    return made;
}

static bool succeeds(kvstow_status status)
{
    assert_true(!status || test_is_one_line(kvstow_message()));
    return !status;
}

static void release_store(void *store)
{
    kvstow_store_close(store);
}

static kvstow_store *try_open(const char *dir)
{
    static const kvstow_copier_options host = {.size = sizeof host, .backend_name = "host"};
    kvstow_store_options options = {sizeof options, 8 * KVS_MIB, .copier = &host, .dir = dir,
                                    .disk_floor_bytes = 1};
    kvstow_store *store = NULL;
    return succeeds(kvstow_store_open(&options, &store)) ? test_own(store, release_store) : NULL;
}

/* Whatever was said to have worked must have; and once the fault ends, the same store must work. */
static bool play(const scene *with, const char *dir, bool (*recover)(void))
{
    kvstow_store *store = try_open(dir);
    uint64_t tokens = 0;
    bool saved = false, purged = false;
    if (store) {
        test_try_resume(store, with->layout, with->older, &tokens);
        saved = succeeds(test_try_save(store, with->layout, with->longer));
        purged = succeeds(kvstow_purge(store, with->layout, with->poisoned, 5));
    }
    bool struck = recover();
    assert_true(struck || (tokens == 10 && saved && purged));
    kvstow_store *witness = test_open(dir);
    assert_int_equal(test_resume(witness, with->layout, with->older), 10);
    assert_true(test_resume(witness, with->layout, with->longer) == 20 || !saved);
    assert_true(test_resume(witness, with->layout, with->poisoned) == 0 || !purged);
    assert_int_equal(test_stats(witness).damaged_objects, 0);

    store = store ? store : test_open(dir);
    test_save(store, with->layout, with->longer);
    assert_int_equal(test_resume(witness, with->layout, with->longer), 20);
    assert_ok(test_close(witness));
    test_assert_sound(store, dir);
    return struck;
}

static void fail_each_call(test_fault fault, uint64_t stride)
{
    scene with = set_scene();
    stride = test_stride(stride);
    bool struck = true;
    for (fault.nth = 1; struck; fault.nth += stride) {
        size_t mark = test_mark();
        const char *dir = test_folder();
        test_copy_folder(with.original, dir);
        test_files_fail(fault);
        struck = play(&with, dir, test_files_recover);
        test_release_to(mark);
    }
    assert_true(fault.nth > 1 + stride);
}

static void each_call_fails_once_with_eio(void **state)
{
    (void)state;
    fail_each_call((test_fault){TEST_ANY_CALL, .error = EIO}, 1);
}

static void all_calls_fail_with_eio_from_some_point_on(void **state)
{
    (void)state;
    fail_each_call((test_fault){TEST_ANY_CALL, .for_good = true, .error = EIO}, 3);
}

static void the_disk_fills_at_each_step(void **state)
{
    (void)state;
    unsigned calls = TEST_WRITE | TEST_SYNC | TEST_RESIZE | TEST_RENAME | TEST_CLAIM;
    fail_each_call((test_fault){calls, .for_good = true, .error = ENOSPC}, 1);
    fail_each_call((test_fault){calls, ".part", .for_good = true, .error = ENOSPC}, 1);
}

static void transfers_are_short(void **state)
{
    (void)state;
    fail_each_call((test_fault){TEST_WRITE, ".part", .error = TEST_SHORT}, 1);
    scene with = set_scene();
    test_files_fail(
        (test_fault){TEST_READ | TEST_WRITE, .nth = 1, .for_good = true, .error = TEST_SHORT});
    kvstow_store *store = test_open(with.original);
    test_save(store, with.layout, with.longer);
    assert_int_equal(test_resume_from(with.original, with.layout, with.longer), 20);
}

static void each_allocation_fails_once(void **state)
{
    (void)state;
    scene with = set_scene();
    bool struck = true;
    for (uint64_t nth = 1; struck; nth += test_stride(1)) {
        size_t mark = test_mark();
        const char *dir = test_folder();
        test_copy_folder(with.original, dir);
        test_system_fail(TEST_HEAP, nth, false);
        struck = play(&with, dir, test_system_recover);
        test_release_to(mark);
    }
}

static void a_full_disk_can_still_be_read(void **state)
{
    (void)state;
    scene with = set_scene();
    kvstow_store *store = test_open(with.original);
    test_files_fail((test_fault){TEST_WRITE, .nth = 1, .for_good = true, .error = ENOSPC});
    assert_fails(KVSTOW_NO_ROOM, "No space", test_try_save(store, with.layout, test_prompt(3, 20)));
    assert_int_equal(test_resume(store, with.layout, with.older), 10);
    assert_int_equal(test_resume(store, with.layout, with.poisoned), 12);
}

static void refused_direct_io_falls_back_and_says_so_once(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_recurrent_layout(4100, 3000001, 256);
    const char *dir = test_folder_on_disk();
    for (int reading = 0; reading < 2; reading++) {
        test_log log = {.words = "direct I/O"};
        kvstow_store *store = test_open_with(
            (kvstow_store_options){.dir = dir, .log = test_log_line, .log_context = &log});
        test_files_fail((test_fault){TEST_READ | TEST_WRITE, .direct_only = true, .nth = 1,
                                     .for_good = true, .error = EINVAL});
        for (uint64_t tokens = 300; tokens <= 600; tokens += 300) {
            if (reading)
                assert_int_equal(test_resume(store, layout, test_prompt(1, tokens)), tokens);
            else
                test_save(store, layout, test_prompt(1, tokens));
        }
        assert_ok(test_close(store));
        assert_true(test_files_recover());
        assert_int_equal(log.lines, 1);
    }
}

static void a_stalled_disk_holds_up_neither_parks_nor_finds(void **state)
{
    (void)state;
    scene with = set_scene();
    kvstow_store *store = test_open(with.original);
    test_files_fail((test_fault){TEST_SYNC | TEST_SYNC_FOLDER, .nth = 1, .for_good = true,
                                 .error = TEST_STALL});
    for (uint64_t seed = 10; seed < 110; seed++)
        assert_ok(test_park(store, with.layout, test_prompt(seed, 20), NULL));
    test_files_wait_for_stall();
    assert_int_equal(test_resume(store, with.layout, test_prompt(50, 20)), 20);
    assert_int_equal(test_resume(store, with.layout, with.older), 10);
    assert_status(KVSTOW_PENDING, kvstow_store_flush(store, 1));
    test_files_recover();
    store = test_restart(store, with.original);
    for (uint64_t seed = 10; seed < 110; seed++)
        assert_int_equal(test_probe(store, with.layout, test_prompt(seed, 20)).tokens, 20);
}

static void a_locked_folder_makes_finds_go_without_it_and_writes_wait(void **state)
{
    (void)state;
    scene with = set_scene();
    test_log log = {.words = "stays locked"};
    kvstow_store *store = test_open_with(
        (kvstow_store_options){.dir = with.original, .log = test_log_line, .log_context = &log});
    kvs_file lock = KVS_NO_FILE;
    assert_int_equal(kvs_files.open(test_path(with.original, "kvstow-lock"), KVS_FILE_WRITE, &lock),
                     0);
    assert_int_equal(kvs_files.try_lock(lock), 0);
    assert_int_equal(test_resume(store, with.layout, with.older), 0);
    assert_true(log.lines > 0);
    assert_ok(test_park(store, with.layout, test_prompt(3, 20), NULL));
    assert_int_equal(test_resume(store, with.layout, test_prompt(3, 20)), 20);
    assert_status(KVSTOW_PENDING, kvstow_store_flush(store, 100));
    kvs_files.close(lock);
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    assert_int_equal(test_resume(store, with.layout, with.older), 10);
    assert_int_equal(test_resume_from(with.original, with.layout, test_prompt(3, 20)), 20);
}

static void no_one_sees_an_object_before_its_name_is_synced(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    kvstow_store *store = test_open(dir), *other = test_open(dir);
    test_save(store, layout, test_prompt(1, 5));
    test_files_fail((test_fault){TEST_SYNC_FOLDER, "objects", .nth = 1, .error = TEST_STALL});
    assert_ok(test_park(store, layout, test_prompt(1, 16), NULL));
    test_files_wait_for_stall();
    assert_int_equal(test_probe(other, layout, test_prompt(1, 16)).tokens, 5);
    test_files_recover();
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    assert_int_equal(test_probe(other, layout, test_prompt(1, 16)).tokens, 16);
}

static void a_failed_sync_of_names_costs_none_of_the_pieces_that_they_cover(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    kvstow_store *store = test_open(dir), *other = test_open(dir);
    test_save(store, layout, test_prompt(1, 5));
    test_files_fail((test_fault){TEST_SYNC_FOLDER, "objects", .nth = 1, .error = EIO});
    assert_fails(KVSTOW_IO_ERROR, "sync", test_try_save(store, layout, test_prompt(1, 16)));
    assert_int_equal(test_resume(other, layout, test_prompt(1, 16)), 5);
    test_save(store, layout, test_prompt(1, 16));
    assert_int_equal(test_resume_from(dir, layout, test_prompt(1, 16)), 16);
    assert_ok(test_close(other));
    test_assert_sound(store, dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(each_call_fails_once_with_eio),
        DISK_TEST(all_calls_fail_with_eio_from_some_point_on),
        DISK_TEST(the_disk_fills_at_each_step),
        DISK_TEST(transfers_are_short),
        DISK_TEST(each_allocation_fails_once),
        DISK_TEST(a_full_disk_can_still_be_read),
        DISK_TEST(refused_direct_io_falls_back_and_says_so_once),
        DISK_TEST(a_stalled_disk_holds_up_neither_parks_nor_finds),
        DISK_TEST(a_locked_folder_makes_finds_go_without_it_and_writes_wait),
        DISK_TEST(no_one_sees_an_object_before_its_name_is_synced),
        DISK_TEST(a_failed_sync_of_names_costs_none_of_the_pieces_that_they_cover),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
