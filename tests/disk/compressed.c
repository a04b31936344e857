/* State that is stored as tiles: on the disk and in a bucket, and on every way back. */
#include "disk/stores.h"
#include "remote/bucket.h"

#include "store/store.h"
#include "tier/disk/index/database.h"
#include "tier/disk/upkeep/run.h"

#include <kvstow/conversation_file.h>

#define TOKENS 700
#define REGIONS 4
#define ROW_BYTES ((uint64_t)20000 / TEST_THINNING + 2)
#define TOKEN_BYTES (2 * ROW_BYTES + 3 + 1024) /* Of all rows regions. */
#define RUNNING_BYTES 1300001

/* These put tiles, windows and granules out of step, and give a segment several windows. */
static const kvstow_region regions[REGIONS] = {
    {sizeof *regions, .name = "k", .planes = 2, .row_bytes = ROW_BYTES},
    {sizeof *regions, .name = "scales", .row_bytes = 3},
    {sizeof *regions, .name = "v", .row_bytes = 1024},
    {sizeof *regions, .name = "state", .kind = KVSTOW_REGION_RUNNING,
     .largest_bytes = RUNNING_BYTES}};
static const uint32_t types[REGIONS] = {KVSTOW_ELEMENT_BFLOAT16, KVSTOW_ELEMENT_UNKNOWN,
                                        KVSTOW_ELEMENT_BFLOAT16, KVSTOW_ELEMENT_BFLOAT16};

typedef struct engine {
    const kvstow_layout *layout;
    kvstow_place places[REGIONS];
    kvstow_placement placement;
} engine;

static void release_layout(void *layout)
{
    kvstow_layout_release(layout);
}

static const kvstow_layout *make_layout(bool typed, bool running)
{
    kvstow_layout_spec spec = {sizeof spec,
                               "tiles",
                               5,
                               regions,
                               REGIONS - !running,
                               .element_types = typed ? types : NULL};
    kvstow_layout *layout = NULL;
    assert_ok(kvstow_layout_create(&spec, &layout));
    return test_own(layout, release_layout);
}

static engine *make_engine(bool typed, bool running)
{
    engine *made = test_allocate(1, sizeof *made);
    made->layout = make_layout(typed, running);
    for (uint32_t i = 0; i < REGIONS; i++) {
        uint64_t plane = TOKENS * regions[i].row_bytes;
        uint64_t bytes = plane ? plane * (i ? 1 : 2) : RUNNING_BYTES;
        made->places[i] = (kvstow_place){.size = sizeof(kvstow_place),
                                         .region = i,
                                         .buffer = test_allocate(bytes, 1),
                                         .buffer_bytes = bytes,
                                         .plane_stride = i ? 0 : plane};
    }
    made->placement = (kvstow_placement){.size = sizeof made->placement,
                                         .layout = made->layout,
                                         .places = made->places,
                                         .place_count = REGIONS - !running};
    return made;
}

/* Random bits; if it `compresses`, with few different exponents. */
static engine *filled_engine(bool running, bool compresses)
{
    engine *made = make_engine(true, running);
    test_random random = {1};
    for (size_t i = 0; i < REGIONS; i++) {
        unsigned char *bytes = made->places[i].buffer;
        test_random_fill(&random, bytes, made->places[i].buffer_bytes);
        for (size_t at = 1; compresses && at < made->places[i].buffer_bytes; at += 2)
            bytes[at] = (bytes[at] & 0x80) | (bytes[at] & 0x0f ? 0x3f : 0x3d);
    }
    return made;
}

static void save(kvstow_store *store, const engine *from, uint64_t tokens)
{
    kvstow_park_request request = {sizeof request, from->layout, test_prompt(1, tokens),
                                   .running_bytes = NULL};
    assert_ok(kvstow_park(store, &request, &from->placement, NULL));
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
}

static void assert_hit_is_exact(kvstow_hit *hit, const engine *from, const engine *into,
                                uint64_t tokens)
{
    assert_ok(kvstow_resume(hit, &into->placement, NULL));
    for (size_t i = 0; i < into->placement.place_count; i++) {
        const unsigned char *right = from->places[i].buffer, *got = into->places[i].buffer;
        uint64_t bytes = regions[i].row_bytes ? tokens * regions[i].row_bytes : RUNNING_BYTES;
        uint64_t last_plane = from->places[i].plane_stride;
        assert_true(!memcmp(got, right, bytes) &&
                    !memcmp(got + last_plane, right + last_plane, bytes));
    }
}

static void assert_resumes(kvstow_store *store, const engine *from, bool typed, uint64_t tokens)
{
    size_t mark = test_mark();
    engine *into = make_engine(typed, from->placement.place_count == REGIONS);
    assert_hit_is_exact(test_find(store, into->layout, test_prompt(1, tokens)), from, into, tokens);
    test_release_to(mark);
}

static kvstow_store *open_with_ram(const char *dir, uint64_t ram_bytes)
{
    return test_open_with((kvstow_store_options){.dir = dir, .ram_bytes = ram_bytes});
}

static void it_takes_less_room_and_comes_back_through_ram_and_past_it(void **state)
{
    (void)state;
    for (int compresses = 0; compresses < 2; compresses++) {
        size_t mark = test_mark();
        const char *dir = test_folder_on_disk();
        const engine *from = filled_engine(true, compresses);
        kvstow_store *store = open_with_ram(dir, 128 * KVS_MIB);
        save(store, from, TOKENS);
        kvstow_store_stats stats = test_stats(store);
        assert_int_equal(stats.disk_raw_bytes, TOKENS * TOKEN_BYTES + RUNNING_BYTES);
        assert_true(stats.disk_used_bytes <
                    stats.disk_raw_bytes * (compresses ? 700 : 1000 + 5 * TEST_THINNING) / 1000);
        test_assert_sound(store, dir);
        assert_resumes(open_with_ram(dir, KVS_MIB), from, true, TOKENS);
        store = open_with_ram(dir, 128 * KVS_MIB);
        assert_resumes(store, from, false, TOKENS);
        uint64_t read_bytes = test_stats(store).disk_read_bytes;
        assert_true(read_bytes <= stats.disk_used_bytes + 64 * KVS_KIB);
        assert_resumes(store, from, true, TOKENS);
        assert_int_equal(test_stats(store).disk_read_bytes, read_bytes);
        test_release_to(mark);
    }
}

static void a_park_of_over_64_mib_takes_larger_windows_and_is_the_same(void **state)
{
    (void)state;
    kvstow_region rows = test_rows_region(2, 65540, 1, 0);
    /* In clear, state without a type is written from where it lies. */
    for (size_t typed = !test_setting("KVSTOW_TEST_ENCRYPT", 0); typed < 2; typed++) {
        size_t mark = test_mark();
        const char *dir = test_folder();
        kvstow_layout_spec spec = {
            .regions = &rows, .region_count = 1, .element_types = typed ? types : NULL};
        const kvstow_layout *layout = test_layout(spec);
        test_save(open_with_ram(dir, 128 * KVS_MIB), layout, test_prompt(1, 520));
        assert_int_equal(test_resume_from(dir, layout, test_prompt(1, 520)), 520);
        test_release_to(mark);
    }
}

static void a_park_that_bypasses_ram_stores_what_any_other_would(void **state)
{
    (void)state;
    for (int compresses = 0; compresses < 2; compresses++) {
        size_t mark = test_mark();
        const char *dir = test_folder_on_disk();
        const engine *from = filled_engine(true, compresses);
        kvstow_store *small = open_with_ram(dir, KVS_MIB),
                     *large = open_with_ram(test_folder(), 128 * KVS_MIB);
        save(small, from, TOKENS);
        save(large, from, TOKENS);
        assert_int_equal(test_stats(small).ram_raw_bytes, 0);
        assert_int_equal(test_stats(small).disk_used_bytes, test_stats(large).disk_used_bytes);
        test_assert_sound(small, dir);
        assert_resumes(small, from, true, TOKENS);
        test_release_to(mark);
    }
}

static void past_ram_only_a_chunk_that_parts_share_stays_raw(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const engine *from = filled_engine(false, true);
    kvstow_store *store = open_with_ram(dir, KVS_MIB);
    kvstow_park_request request = {sizeof request, from->layout, test_prompt(1, TOKENS),
                                   .running_bytes = NULL};
    kvstow_operation *park = NULL;
    assert_ok(kvstow_park_begin(store, &request, &park));
    kvstow_placement late = from->placement, early = from->placement;
    late.first_token = early.end_token = 300;
    assert_ok(kvstow_park_part(park, &late));
    assert_ok(kvstow_park_part(park, &early));
    assert_ok(kvstow_operation_wait(park, KVSTOW_STAGE_DURABLE, KVSTOW_FOREVER, NULL));
    kvstow_operation_release(park);
    assert_true(test_read_file(test_file_in(dir, "-0.segment")).length <
                256 * TOKEN_BYTES * 7 / 10);
    assert_true(test_read_file(test_file_in(dir, "-256.segment")).length > 256 * TOKEN_BYTES);
    assert_true(test_read_file(test_file_in(dir, "-512.segment")).length <
                188 * TOKEN_BYTES * 7 / 10);
    assert_resumes(store, from, true, TOKENS);
}

static void past_ram_nothing_is_compressed_if_that_is_off(void **state)
{
    (void)state;
    kvstow_store *store = test_open_with((kvstow_store_options){
        .dir = test_folder(), .ram_bytes = KVS_MIB, .compression = KVSTOW_OFF});
    save(store, filled_engine(false, true), 256);
    assert_true(test_stats(store).disk_used_bytes > test_stats(store).disk_raw_bytes);
}

static void a_conversation_goes_on_whether_its_turns_are_compressed_or_not(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const engine *from = filled_engine(false, true);
    const uint64_t turns[] = {100, 200, 300, 400, 600};
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        size_t mark = test_mark();
        kvstow_store *store = test_open_with((kvstow_store_options){
            .dir = dir, .ram_bytes = 128 * KVS_MIB, .compression = i % 3 ? KVSTOW_ON : KVSTOW_OFF});
        if (i)
            assert_resumes(store, from, true, turns[i - 1]);
        save(store, from, turns[i]);
        test_release_to(mark);
    }
    assert_resumes(open_with_ram(dir, KVS_MIB), from, true, 599);
}

static void a_purge_and_an_export_decode_what_they_need(void **state)
{
    (void)state;
    const char *dir = test_folder(), *file = test_path(test_folder(), "chat.kvstow");
    const engine *from = filled_engine(false, true), *into = make_engine(true, false);
    save(open_with_ram(dir, 128 * KVS_MIB), from, 256);
    kvstow_store *store = open_with_ram(dir, 128 * KVS_MIB),
                 *other = open_with_ram(NULL, 64 * KVS_MIB);
    kvstow_hit *hit = test_find(store, from->layout, test_prompt(1, 101));
    assert_ok(kvstow_purge(store, from->layout, test_prompt(1, 256), 200));
    assert_hit_is_exact(hit, from, into, 101);
    assert_true(test_stats(store).disk_used_bytes < test_stats(store).disk_raw_bytes * 7 / 10);
    assert_ok(kvstow_export(test_find(store, from->layout, test_prompt(1, 256)), file, NULL, NULL));
    assert_ok(kvstow_import(other, file, NULL, NULL));
    assert_resumes(other, from, true, 200);
}

static uint64_t exported_bytes(kvstow_store *store, const char *file)
{
    kvstow_file_summary summary = {.size = sizeof summary};
    assert_ok(kvstow_export(test_find(store, make_layout(false, true), test_prompt(1, 50)), file,
                            NULL, &summary));
    return summary.file_bytes;
}

static void state_stays_compressed_through_stores_that_know_no_types(void **state)
{
    (void)state;
    const char *dir = test_folder(), *next = test_folder(),
               *file = test_path(test_folder(), "chat");
    const engine *from = filled_engine(true, true);
    save(open_with_ram(dir, 64 * KVS_MIB), from, 50);
    kvstow_store *store = open_with_ram(dir, 64 * KVS_MIB),
                 *other = open_with_ram(next, 64 * KVS_MIB);
    uint64_t from_disk = exported_bytes(store, file);
    assert_true(from_disk < test_stats(store).disk_raw_bytes * 7 / 10);
    assert_int_equal(exported_bytes(store, file), from_disk);
    assert_ok(kvstow_import(other, file, NULL, NULL));
    assert_ok(kvstow_store_flush(other, KVSTOW_FOREVER));
    assert_int_equal(test_stats(other).disk_used_bytes, test_stats(store).disk_used_bytes);
    assert_resumes(other, from, false, 50);
    assert_ok(kvstow_purge(other, make_layout(false, true), test_prompt(1, 50), 40));
    assert_true(test_stats(other).disk_used_bytes < test_stats(other).disk_raw_bytes * 7 / 10);
}

static void compressed_state_outlasts_newer_state_that_takes_more_room(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const engine *small = filled_engine(false, true), *large = filled_engine(false, false);
    kvstow_store *store = open_with_ram(dir, 64 * KVS_MIB);
    for (uint64_t seed = 1; seed <= 3; seed++) {
        if (seed == 3)
            store = test_open_with((kvstow_store_options){
                .dir = dir, .disk_bytes = test_stats(store).disk_used_bytes + 1000});
        kvstow_park_request request = {sizeof request, small->layout, test_prompt(seed, 50),
                                       .running_bytes = NULL};
        assert_ok(kvstow_park(store, &request, &(seed == 2 ? large : small)->placement, NULL));
        assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    }
    assert_int_equal(test_probe(store, small->layout, test_prompt(1, 50)).tokens, 50);
    assert_int_equal(test_probe(store, small->layout, test_prompt(2, 50)).tokens, 0);
}

static void a_short_hit_keeps_and_counts_only_its_own_tiles(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const engine *from = filled_engine(false, true);
    save(open_with_ram(dir, 64 * KVS_MIB), from, 256);
    uint64_t chunk_bytes = 256 * TOKEN_BYTES;
    kvstow_store *store = open_with_ram(dir, 64 * KVS_MIB);
    assert_resumes(store, from, true, 20);
    kvstow_store_stats stats = test_stats(store);
    assert_in_range(stats.ram_stored_bytes, 1, chunk_bytes / 4);
    assert_in_range(stats.ram_raw_bytes, stats.ram_stored_bytes * 5 / 4,
                    stats.ram_stored_bytes * 2);
    assert_resumes(store, from, true, 20);
    assert_int_equal(test_stats(store).disk_read_bytes, stats.disk_read_bytes);
}

/* What release 0.1 does to the index when a resume meets a tiled object. */
static void forget_first_chunk(kvs_transaction *transaction, void *context)
{
    (void)context;
#define FIRST "FROM objects WHERE kind = 1 AND start = 0"
    kvs_execute(transaction,
                "UPDATE layouts SET (objects, bytes, charge) = (SELECT layouts.objects - 1,"
                " layouts.bytes - bytes, layouts.charge - charge " FIRST ")",
                NULL);
    kvs_execute(transaction, "DELETE FROM spellings WHERE id IN (SELECT id " FIRST ")", NULL);
    kvs_execute(transaction, "DELETE " FIRST, NULL);
}

static void what_an_older_release_forgets_comes_back_unless_it_has_purged(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const engine *from = filled_engine(false, true);
    kvstow_store *older = open_with_ram(dir, 64 * KVS_MIB), *store = open_with_ram(dir, KVS_MIB);
    save(older, from, 300);
    uint64_t used_bytes = test_stats(older).disk_used_bytes;
    kvs_disk *disk = kvs_disk_of(older->disk);
    assert_ok(kvs_transaction_run(disk, KVS_PATIENT, forget_first_chunk, NULL));
    assert_resumes(store, from, true, 300);
    assert_int_equal(test_stats(store).disk_used_bytes, used_bytes);
    assert_ok(test_close(store));

    /* Its purges leave the time of purges/ unstamped. */
    assert_ok(kvs_transaction_run(disk, KVS_PATIENT, forget_first_chunk, NULL));
    test_write_file(test_path(dir, "purges/pending"), "", 0);
    test_remove_file(test_path(dir, "purges/pending"));
    store = open_with_ram(dir, KVS_MIB);
    assert_int_equal(test_probe(store, from->layout, test_prompt(1, 300)).tokens, 0);
    assert_int_equal(test_files_in(dir, "-0.segment").count, 0);
}

static void a_flipped_bit_in_a_tile_is_damage(void **state)
{
    (void)state;
    const engine *from = filled_engine(false, true), *into = make_engine(true, false);
    for (uint64_t ram_bytes = KVS_MIB; ram_bytes <= 64 * KVS_MIB; ram_bytes *= 64) {
        const char *dir = test_folder();
        save(open_with_ram(dir, 64 * KVS_MIB), from, 100);
        test_flip_bit(test_file_in(dir, ".segment"), 100 * ROW_BYTES);
        kvstow_hit *hit =
            test_find(open_with_ram(dir, ram_bytes), from->layout, test_prompt(1, 100));
        assert_true(kvstow_resume(hit, &into->placement, NULL) != KVSTOW_OK);
        assert_non_null(strstr(kvstow_message(), "of region"));
    }
}

static void a_failed_window_does_not_hold_up_the_others(void **state)
{
    (void)state;
    const engine *from = filled_engine(false, true);
    kvstow_store *store = open_with_ram(test_folder(), 64 * KVS_MIB);
    kvstow_park_request request = {sizeof request, from->layout, test_prompt(1, 300),
                                   .running_bytes = NULL};
    test_files_fail((test_fault){TEST_WRITE, ".part", .nth = 2, .error = EIO});
    assert_ok(kvstow_park(store, &request, &from->placement, NULL));
    assert_status(KVSTOW_IO_ERROR, kvstow_store_flush(store, KVSTOW_FOREVER));
    save(store, from, 300);

    const char *dir = test_folder();
    store = open_with_ram(dir, KVS_MIB);
    test_files_fail((test_fault){TEST_WRITE, ".part", .nth = 2, .error = EIO});
    assert_status(KVSTOW_IO_ERROR, kvstow_park(store, &request, &from->placement, NULL));
    save(store, from, 300);
    test_assert_sound(store, dir);
}

static void a_bucket_gets_tiles_that_any_store_reads(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const engine *from = filled_engine(true, true);
    kvstow_store *store =
        test_node_with(bucket, (kvstow_store_options){.ram_bytes = 128 * KVS_MIB});
    save(store, from, 530);
    assert_true(test_stats(store).remote_written_bytes <
                (530 * (2 * ROW_BYTES + 1000) + RUNNING_BYTES) * 3 / 4);
    for (int i = 0; i < 4; i++) {
        store = test_node_with(bucket,
                               (kvstow_store_options){.ram_bytes = i / 2 ? 64 * KVS_MIB : KVS_MIB});
        assert_resumes(store, from, i % 2, 530);
        assert_int_equal(test_stats(store).damaged_objects, 0);
    }
    assert_ok(kvstow_remote_verify(store, NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(it_takes_less_room_and_comes_back_through_ram_and_past_it),
        DISK_TEST(a_park_of_over_64_mib_takes_larger_windows_and_is_the_same),
        DISK_TEST(a_park_that_bypasses_ram_stores_what_any_other_would),
        DISK_TEST(past_ram_only_a_chunk_that_parts_share_stays_raw),
        DISK_TEST(past_ram_nothing_is_compressed_if_that_is_off),
        DISK_TEST(a_conversation_goes_on_whether_its_turns_are_compressed_or_not),
        DISK_TEST(a_purge_and_an_export_decode_what_they_need),
        DISK_TEST(state_stays_compressed_through_stores_that_know_no_types),
        DISK_TEST(compressed_state_outlasts_newer_state_that_takes_more_room),
        DISK_TEST(a_short_hit_keeps_and_counts_only_its_own_tiles),
        DISK_TEST(what_an_older_release_forgets_comes_back_unless_it_has_purged),
        DISK_TEST(a_flipped_bit_in_a_tile_is_damage),
        DISK_TEST(a_failed_window_does_not_hold_up_the_others),
        DISK_TEST(a_bucket_gets_tiles_that_any_store_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
