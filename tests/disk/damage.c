/* Damaged objects, a lost index, and folders and files that are not ours. */
#include "disk/stores.h"

#include "object/checksum.h"
#include "store/store.h"
#include "tier/disk/index/database.h"
#include "tier/disk/upkeep/run.h"

#include <stdio.h>

#define TOKENS 64
#define INDEX "kvstow-index.sqlite"

/* Four chunks, each of a head, a payload of 1,600 bytes and padding. */
static const kvstow_layout *fill(const char *dir)
{
    const kvstow_layout *layout = test_plain_layout(100, 16);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, test_prompt(1, TOKENS));
    assert_ok(test_close(store));
    return layout;
}

static void assert_one_failure_then_a_shorter_hit_then_a_small_park(kvstow_store *store,
                                                                    const char *dir,
                                                                    const kvstow_layout *layout)
{
    const kvstow_prompt *prompt = test_prompt(1, TOKENS);
    uint64_t tokens = 0;
    kvstow_status status = test_try_resume(store, layout, prompt, &tokens);
    assert_true(status == KVSTOW_DAMAGED || status == KVSTOW_INCOMPLETE);
    assert_int_equal(test_stats(store).damaged_objects, 1);
    assert_int_equal(test_resume_from(dir, layout, prompt), 32);
    assert_int_equal(test_resume(store, layout, prompt), 32);
    test_save(store, layout, prompt);
    assert_int_equal(test_stats(store).disk_written_bytes, 8192);
    assert_int_equal(test_resume_from(dir, layout, prompt), TOKENS);
    test_assert_sound(store, dir);
}

static void a_bit_flipped_anywhere_costs_one_object(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = fill(dir);
    /* Magic, version, features, key, positions, sizes, nonce, checksum, table, salt, tokens, the
     * head's padding, each region and the payload's padding. */
    const size_t offsets[] = {0,   8,   16,  40,   136,  157,  220, 250,
                              280, 360, 400, 4000, 4100, 5600, 8191};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        size_t mark = test_mark();
        test_flip_bit(test_file_in(dir, "-32.segment"), offsets[i]);
        assert_one_failure_then_a_shorter_hit_then_a_small_park(test_open(dir), dir, layout);
        test_release_to(mark);
    }
}

static void a_file_cut_lengthened_replaced_or_deleted_costs_one_object(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = fill(dir);
    const size_t lengths[] = {0, 100, 4096, 8191, 8193};
    for (size_t i = 0; i < COUNT_OF(lengths) + 2; i++) {
        size_t mark = test_mark();
        const char *path = test_file_in(dir, "-32.segment");
        if (i < COUNT_OF(lengths))
            test_write_file(path, test_read_file(path).bytes, lengths[i]);
        else if (i == COUNT_OF(lengths))
            test_write_file(path, test_read_file(test_file_in(dir, "-16.segment")).bytes, 8192);
        else
            test_remove_file(path);
        assert_one_failure_then_a_shorter_hit_then_a_small_park(test_open(dir), dir, layout);
        test_release_to(mark);
    }
}

static void many_deleted_files_cost_one_failure(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(100, 16);
    const kvstow_prompt *prompt = test_prompt(1, 1600);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, prompt);
    store = test_restart(store, dir);
    test_paths segments = test_files_in(dir, ".segment");
    for (size_t i = 0; i < segments.count; i++)
        test_remove_file(segments.items[i]);
    uint64_t tokens = 0;
    assert_int_not_equal(test_try_resume(store, layout, prompt, &tokens), KVSTOW_OK);
    test_save(store, layout, prompt);
    assert_int_equal(test_resume_from(dir, layout, prompt), 1600);
}

static void a_segment_that_mends_a_gap_stays_as_long_as_it_is_needed(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(100, 16);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, test_prompt(1, 4));
    test_save(store, layout, test_prompt(1, 12));
    store = test_restart(store, dir);
    test_remove_file(test_file_in(dir, "-0.segment"));
    kvstow_upkeep_options repair = {sizeof repair, .flags = KVSTOW_UPKEEP_REPAIR};
    assert_status(KVSTOW_DAMAGED, kvstow_folder_verify(store, &repair, NULL));
    test_save(store, layout, test_prompt(1, 8));
    assert_ok(kvstow_folder_gc(store, NULL, NULL));
    store = test_restart(store, dir);
    assert_status(KVSTOW_MISS, kvstow_remove(store, layout, test_prompt(1, 8)));
    assert_int_equal(test_resume_from(dir, layout, test_prompt(1, 12)), 12);

    store = test_open_with((kvstow_store_options){.dir = dir, .disk_bytes = 1});
    assert_ok(kvstow_folder_gc(store, NULL, NULL));
    assert_int_equal(test_files_in(dir, "objects/").count, 0);
}

static void an_object_deleted_between_find_and_resume_fails_that_hit_only(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = fill(dir);
    kvstow_store *store = test_open(dir);
    kvstow_hit *hit = test_find(store, layout, test_prompt(1, TOKENS));
    test_remove_file(test_file_in(dir, "-32.segment"));
    test_engine *engine = test_engine_make(layout, TOKENS, TEST_PAGED, 1);
    kvstow_status status = kvstow_resume(hit, &engine->placement, NULL);
    assert_true(status == KVSTOW_DAMAGED || status == KVSTOW_INCOMPLETE);
    assert_non_null(strstr(kvstow_message(), "missing"));
    assert_int_equal(test_resume(store, layout, test_prompt(1, TOKENS)), 32);
}

static void a_bad_sector_costs_one_object(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = fill(dir);
    kvstow_store *store = test_open(dir);
    test_files_fail(
        (test_fault){TEST_READ, "-32.segment", .nth = 2, .for_good = true, .error = EIO});
    uint64_t tokens = 0;
    assert_int_not_equal(test_try_resume(store, layout, test_prompt(1, TOKENS), &tokens),
                         KVSTOW_OK);
    assert_int_equal(test_resume(store, layout, test_prompt(1, TOKENS)), 32);
}

static void a_damaged_checkpoint_gives_way_to_the_one_before(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_hybrid_layout(16);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, test_prompt(1, 20));
    test_save(store, layout, test_prompt(1, 50));
    store = test_restart(store, dir);
    test_flip_bit(test_file_in(dir, "-50.checkpoint"), 5000);
    uint64_t tokens = 0;
    assert_int_not_equal(test_try_resume(store, layout, test_prompt(1, 50), &tokens), KVSTOW_OK);
    assert_int_equal(tokens, 0);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 50)), 20);
    test_save(store, layout, test_prompt(1, 50));
    assert_int_equal(test_resume_from(dir, layout, test_prompt(1, 50)), 50);
}

static void spoil_index(const char *dir, unsigned way)
{
    const char *path = test_path(dir, INDEX);
    test_content index = test_read_file(path);
    test_random random = {way};
    if (way == 0)
        test_remove_file(path);
    else if (way == 1)
        index.length = 0;
    else if (way == 2)
        index.length = 6000;
    else if (way == 3)
        test_random_fill(&random, index.bytes, index.length);
    else if (way == 4)
        memset(index.bytes, 0, index.length);
    else if (way == 7)
        index.length -= 4096;
    else
        for (size_t page = 4096; page < index.length; page += 4096)
            index.bytes[page + 4080 - way] ^= 1;
    if (way)
        test_write_file(path, index.bytes, index.length);
}

static void a_lost_index_is_rebuilt_with_its_pins_and_without_reading_payloads(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_recurrent_layout(4000, 50000, 16);
    const kvstow_prompt *pinned = test_salted(test_with_medium(test_prompt(1, 21), 18, 5), "a");
    const kvstow_prompt *longer = test_branch(pinned, 21, 2, 30);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, pinned);
    test_save(store, layout, longer);
    assert_ok(kvstow_pin(store, layout, pinned));
    uint64_t used_bytes = test_stats(store).disk_used_bytes;
    for (unsigned way = 0; way < 8; way++) {
        assert_ok(test_close(store));
        spoil_index(dir, way);
        test_files_fail((test_fault){.calls = TEST_READ, .path_part = "objects/"});
        store = test_open(dir);
        assert_int_equal(test_stats(store).disk_used_bytes, used_bytes);
        assert_int_equal(test_files_bytes(), 4096 * test_files_in(dir, "objects/").count);
        assert_int_equal(test_resume(store, layout, longer), 51);
    }
    assert_ok(kvstow_remove(store, layout, longer));
    assert_int_equal(test_resume_from(dir, layout, longer), 21);
    assert_ok(kvstow_unpin(store, layout, pinned));
}

static void undo_additions(kvs_transaction *transaction, void *context)
{
    (void)context;
    static const char *const statements[] = {"DROP TRIGGER add_raw",      "DROP TRIGGER drop_raw",
                                             "DROP TRIGGER forget_tiled", "DROP TABLE raw_total",
                                             "DROP TABLE tiled",          "DROP TABLE forgotten",
                                             "PRAGMA incremental_vacuum"};
    bool is_new = kvs_database_begin(transaction, false);
    for (size_t i = 0; !is_new && i < COUNT_OF(statements); i++)
        kvs_execute(transaction, statements[i], NULL);
    kvs_database_commit(transaction);
    kvs_database_end(transaction);
}

/* Each new table moves a page to the end. In a small index, the next one moves that page again. */
static void a_small_index_of_the_first_release_is_not_taken_for_damaged(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 32);
    test_log log = {.words = "damaged"};
    for (uint64_t chats = 0; chats < 48; chats += 4) {
        kvstow_store *store = test_open_with(
            (kvstow_store_options){.dir = dir, .log = test_log_line, .log_context = &log});
        for (uint64_t chat = chats; chat < chats + 4; chat++)
            test_save(store, layout, test_prompt(chat, 30));
        assert_int_equal(log.lines, 0);
        assert_ok(
            kvs_transaction_run_without_index(kvs_disk_of(store->disk), undo_additions, NULL));
        assert_ok(test_close(store));
    }
}

static void the_index_may_be_lost_while_stores_have_it_open(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    kvstow_store *stores[] = {test_open(dir), test_open(dir)};
    for (unsigned way = 0; way < 8; way++) {
        test_save(stores[0], layout, test_prompt(2 * way + 1, 40));
        spoil_index(dir, way);
        test_save(stores[1], layout, test_prompt(2 * way + 2, 40));
        assert_int_equal(test_resume(stores[1], layout, test_prompt(2 * way + 1, 40)), 40);
        assert_int_equal(test_resume(stores[0], layout, test_prompt(2 * way + 2, 40)), 40);
    }
    assert_int_equal(test_stats(stores[0]).disk_objects, 16 * 3 + 1);
}

static void the_folder_may_be_emptied_while_it_is_in_use(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_hybrid_layout(16);
    const char *parts[] = {"", "objects", "work", "purges", "kvstow-lock", "kvstow-folder"};
    kvstow_store *store = test_open(dir);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        test_remove_folder(test_path(dir, parts[i]));
        test_save(store, layout, test_prompt(i + 1, 40));
        assert_int_equal(test_resume_from(dir, layout, test_prompt(i + 1, 40)), 40);
    }
    test_assert_sound(store, dir);
}

static void a_store_follows_purges_in_a_folder_that_another_made_anew(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 40);
    kvstow_store *store = test_open(dir);
    test_remove_folder(dir);
    assert_ok(test_close(test_open(dir)));
    test_save(store, layout, prompt);
    kvstow_store *other = test_open(dir);
    assert_ok(kvstow_purge(other, layout, prompt, 10));
    test_restart(other, dir);
    assert_int_equal(test_resume(store, layout, prompt), 10);
}

static void files_that_are_not_ours_stay_as_they_are(void **state)
{
    (void)state;
    const char *dir = test_folder();
    test_write_file(test_path(dir, "index.sqlite"), "mine", 4);
    const kvstow_layout *layout = fill(dir);
    const char *newer = test_file_in(dir, "-48.segment");
    test_content object = test_read_file(newer);
    object.bytes[8] = 2;
    uint64_t checksum = kvs_checksum(0, object.bytes, 248);
    memcpy(object.bytes + 248, &checksum, sizeof checksum);
    test_write_file(newer, object.bytes, object.length);
    const char *names[] = {"index.sqlite", "objects/notes.segment", "work/1-2-3.part",
                           "purges/01.purge"};
    for (size_t i = 1; i < COUNT_OF(names); i++)
        test_write_file(test_path(dir, names[i]), "mine", 4);

    test_remove_file(test_path(dir, INDEX));
    kvstow_store *store = test_open(dir);
    assert_int_equal(test_resume(store, layout, test_prompt(1, TOKENS)), 48);
    assert_fails(KVSTOW_UNSUPPORTED, "version 2",
                 test_try_save(store, layout, test_prompt(1, TOKENS)));
    kvstow_upkeep_options repair = {.size = sizeof repair, .flags = KVSTOW_UPKEEP_REPAIR};
    kvstow_upkeep_report report = {.size = sizeof report};
    assert_ok(kvstow_folder_verify(store, &repair, NULL));
    assert_ok(kvstow_purge(store, layout, NULL, 0));
    assert_ok(kvstow_folder_gc(store, NULL, &report));
    assert_int_equal(report.foreign_files, 5);
    assert_memory_equal(test_read_file(newer).bytes, object.bytes, object.length);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal((char *)test_read_file(test_path(dir, names[i])).bytes, "mine");
}

static void assert_refused_untouched(kvstow_status status, const char *words, const char *dir,
                                     const char *secret)
{
    static const kvstow_copier_options host = {.size = sizeof host, .backend_name = "host"};
    kvstow_store_options options = {.size = sizeof options,
                                    .copier = &host,
                                    .dir = dir,
                                    .secret = secret,
                                    .secret_bytes = secret ? strlen(secret) : 0};
    uint64_t hash = test_folder_hash(dir);
    kvstow_store *store = NULL;
    assert_fails(status, words, kvstow_store_open(&options, &store));
    assert_int_equal(test_folder_hash(dir), hash);
}

static void a_wrong_folder_is_refused_and_left_alone(void **state)
{
    (void)state;
    const char *dir = test_folder(), *marker = test_path(dir, "kvstow-folder");
    test_write_file(marker, "my notes", 8);
    assert_refused_untouched(KVSTOW_INVALID, "not a kvstow folder", dir, NULL);
    assert_refused_untouched(KVSTOW_INVALID, "is a file", marker, NULL);
    assert_refused_untouched(KVSTOW_IO_ERROR, "Not a directory", test_path(marker, "inner"), NULL);
    const char newer[] = "kvstow folder\nversion 3\nanything\n";
    test_write_file(marker, newer, strlen(newer));
    assert_refused_untouched(KVSTOW_UNSUPPORTED, "format version 3", dir, NULL);
}

static void a_wrong_secret_is_refused_even_without_the_marker(void **state)
{
    (void)state;
    const char *open_dir = test_folder(), *dir = test_folder();
    const kvstow_layout *layout = fill(open_dir);
    assert_refused_untouched(KVSTOW_INVALID, "without a secret", open_dir, "sesame");
    kvstow_store_options options = {.dir = dir, .secret = "sesame", .secret_bytes = 6};
    for (int marker_lost = 0; marker_lost < 3; marker_lost++) {
        kvstow_store *store = test_open_with(options);
        assert_int_equal(test_resume(store, layout, test_prompt(1, TOKENS)),
                         marker_lost ? TOKENS : 0);
        test_save(store, layout, test_prompt(1, TOKENS));
        assert_ok(test_close(store));
        if (marker_lost)
            test_flip_bit(test_path(dir, "kvstow-folder"), 2);
        assert_refused_untouched(KVSTOW_INVALID, "with a secret", dir, NULL);
        assert_refused_untouched(KVSTOW_INVALID, "this secret", dir, "barley");
    }
    test_paths names = test_files_in(open_dir, "objects/");
    for (size_t i = 0; i < names.count; i++)
        assert_int_equal(test_files_in(dir, strrchr(names.items[i], '/')).count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_bit_flipped_anywhere_costs_one_object),
        DISK_TEST(a_file_cut_lengthened_replaced_or_deleted_costs_one_object),
        DISK_TEST(many_deleted_files_cost_one_failure),
        DISK_TEST(a_segment_that_mends_a_gap_stays_as_long_as_it_is_needed),
        DISK_TEST(an_object_deleted_between_find_and_resume_fails_that_hit_only),
        DISK_TEST(a_bad_sector_costs_one_object),
        DISK_TEST(a_damaged_checkpoint_gives_way_to_the_one_before),
        DISK_TEST(a_lost_index_is_rebuilt_with_its_pins_and_without_reading_payloads),
        DISK_TEST(a_small_index_of_the_first_release_is_not_taken_for_damaged),
        DISK_TEST(the_index_may_be_lost_while_stores_have_it_open),
        DISK_TEST(the_folder_may_be_emptied_while_it_is_in_use),
        DISK_TEST(a_store_follows_purges_in_a_folder_that_another_made_anew),
        DISK_TEST(files_that_are_not_ours_stay_as_they_are),
        DISK_TEST(a_wrong_folder_is_refused_and_left_alone),
        DISK_TEST(a_wrong_secret_is_refused_even_without_the_marker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
