/* An encrypted store shows nothing of a conversation, and takes nothing that it did not write. */
#include "disk/stores.h"
#include "remote/bucket.h"
#include "support/children.h"

#include "object/checksum.h"

#include <kvstow/conversation_file.h>

#include <stdio.h>

#define TOKENS 40
#define SALT "a tenant"
#define ROW_BYTES 1000
#define HEAD_BYTES 4096

static kvstow_store_options in_folder(const char *dir, bool encrypts)
{
    kvstow_store_options options = {.dir = dir};
    return encrypts ? test_encrypted(options) : options;
}

static kvstow_store *open_encrypted(const char *dir)
{
    return test_open_with(in_folder(dir, true));
}

/* ---- Searching ----------------------------------------------------------------------------- */

/* Every token and every byte of state is the same, so that any part of them can be recognised. */
#define TOKEN 0x12345
#define STATE_BYTE 0x5a

static const kvstow_prompt *telltale_prompt(uint64_t count)
{
    uint32_t *tokens = test_allocate(count, sizeof *tokens);
    for (uint64_t i = 0; i < count; i++)
        tokens[i] = TOKEN;
    kvstow_prompt *prompt = test_allocate(1, sizeof *prompt);
    *prompt =
        (kvstow_prompt){sizeof *prompt, tokens, count, .salt = SALT, .salt_bytes = sizeof SALT};
    return prompt;
}

static bool has(const void *bytes, size_t length, const void *needle, size_t needle_length)
{
    for (size_t at = 0; at + needle_length <= length; at++)
        if (memcmp((const char *)bytes + at, needle, needle_length) == 0)
            return true;
    return false;
}

static bool gives_away(const void *bytes, size_t length)
{
    static const uint32_t tokens[] = {TOKEN, TOKEN};
    static const unsigned char in_index[] = {0x8a, 0x8d, 0x09, 0x8a, 0x8d, 0x09, 0x8a, 0x8d};
    unsigned char state[8];
    memset(state, STATE_BYTE, sizeof state);
    kvstow_salt_digest salt;
    kvstow_digest_salt(SALT, sizeof SALT, &salt);
    return has(bytes, length, tokens, sizeof tokens) || has(bytes, length, state, sizeof state) ||
           has(bytes, length, in_index, sizeof in_index) ||
           has(bytes, length, &salt, sizeof salt) || has(bytes, length, "telltale", 8);
}

enum {
    IN_OBJECT = 1,
    IN_INDEX = 2,
    IN_JOURNAL = 4,
    IN_EXPORT = 8,
    IN_BUCKET = 16,
    EVERYWHERE = 31
};

static atomic_uint found_in;
static int (*real_write)(kvs_file, uint64_t, const kvs_file_span *, size_t, uint64_t *);
static _Thread_local bool last_write_gave_away;

/* A kill leaves no more than was written. */
static int search_and_write(kvs_file file, uint64_t offset, const kvs_file_span *spans,
                            size_t count, uint64_t *moved)
{
    last_write_gave_away = false;
    for (size_t i = 0; i < count; i++)
        last_write_gave_away |= gives_away(spans[i].memory, spans[i].bytes);
    return real_write(file, offset, spans, count, moved);
}

static void note_file(test_call call, const char *path, const char *to)
{
    (void)to;
    if (call == TEST_WRITE && last_write_gave_away)
        found_in |= strstr(path, "-journal")  ? IN_JOURNAL
                    : strstr(path, ".sqlite") ? IN_INDEX
                    : strstr(path, "/work/")  ? IN_OBJECT
                                              : IN_EXPORT;
}

/* Its parts end inside blocks, and come last first. */
static void park_in_parts(kvstow_store *store, const kvstow_layout *layout, uint64_t tokens)
{
    test_engine *engine = test_engine_after(layout, telltale_prompt(tokens));
    memset(engine->memory, STATE_BYTE, engine->memory_bytes);
    kvstow_operation *park = test_park_begin(store, engine);
    assert_ok(kvstow_park_part(park, test_engine_part(engine, (test_part){0, 5, 0})));
    assert_ok(kvstow_park_part(park, test_engine_part(engine, (test_part){0, 0, 5})));
    assert_ok(test_wait(park));
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
}

static unsigned search_all_that_is_written(bool encrypts, uint64_t ram_bytes)
{
    size_t mark = test_mark();
    kvstow_region regions[] = {test_rows_region(2, ROW_BYTES, 1, 0), test_running_region(5000)};
    const kvstow_layout *layout = test_layout((kvstow_layout_spec){
        .regions = regions, .region_count = 2, .name = "telltale", .chunk_tokens = 16});
    kvstow_store_options options = in_folder(test_folder(), encrypts);
    options.ram_bytes = ram_bytes;
    options.disk_floor_bytes = KVSTOW_NONE;
    test_bucket *bucket = test_bucket_make();
    found_in = 0;
    kvstow_store *store = test_node_with(bucket, options);
    park_in_parts(store, layout, TOKENS / 2);
    park_in_parts(store, layout, TOKENS);
    const kvstow_prompt *prompt = telltale_prompt(TOKENS);
    assert_ok(kvstow_pin(store, layout, prompt));
    kvstow_hit *hit = test_find(store, layout, prompt);
    assert_ok(kvstow_export(hit, test_path(test_folder(), "chat"), NULL, NULL));
    test_release_hit(hit);
    for (size_t i = 0; i < bucket->count; i++)
        found_in |= gives_away(bucket->objects[i].bytes, bucket->objects[i].length) ? IN_BUCKET : 0;
    assert_ok(kvstow_purge(store, layout, prompt, TOKENS - 3));
    test_release_to(mark);
    return found_in;
}

static void no_write_holds_a_token_or_state_whether_it_passes_through_ram_or_not(void **state)
{
    (void)state;
    real_write = kvs_files.write;
    kvs_files.write = search_and_write;
    test_files_observe(note_file);
    const uint64_t budgets[] = {8 * KVS_MIB, 16 * KVS_KIB};
    unsigned found[2][2];
    for (size_t i = 0; i < 4; i++)
        found[i / 2][i % 2] = search_all_that_is_written(i / 2, budgets[i % 2]);
    kvs_files.write = real_write;
    assert_int_equal(found[false][0] & found[false][1], EVERYWHERE);
    assert_int_equal(found[true][0] | found[true][1], 0);
}

static void parts_that_end_inside_blocks_come_back_exactly(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(40000, 32);
    const kvstow_prompt *prompt = test_prompt(1, TOKENS);
    kvstow_store_options options = in_folder(test_folder_on_disk(), true);
    options.ram_bytes = 16 * KVS_KIB;
    kvstow_store *store = test_open_with(options);
    test_engine *engine = test_engine_after(layout, prompt);
    kvstow_operation *park = test_park_begin(store, engine);
    const test_part parts[] = {{0, 31, 35}, {0, 0, 3}, {0, 35, 0}, {0, 3, 31}};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_ok(kvstow_park_part(park, test_engine_part(engine, parts[i])));
    assert_ok(test_wait(park));
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    assert_int_equal(test_resume(open_encrypted(options.dir), layout, prompt), TOKENS);
}

/* ---- The index ----------------------------------------------------------------------------- */

typedef struct doom {
    char dir[1024];
    uint64_t nth_write;
} doom;

static void save_until_killed(void *shared)
{
    const doom *own = shared;
    test_files_reset();
    kvstow_store *store = open_encrypted(own->dir);
    test_files_fail((test_fault){TEST_WRITE, ".sqlite", .nth = own->nth_write, .error = TEST_KILL});
    test_save(store, test_plain_layout(64, 16), test_prompt(2, TOKENS));
}

static void a_kill_at_any_write_of_the_index_is_rolled_back_from_its_journal(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const char *before = test_folder();
    kvstow_store *store = open_encrypted(before);
    test_save(store, layout, test_prompt(1, TOKENS));
    assert_ok(test_close(store));
    int end = 1;
    for (uint64_t nth = 1; end; nth += test_stride(2)) {
        size_t mark = test_mark();
        test_log log = {"rebuilt", 0};
        kvstow_store_options options = in_folder(test_folder(), true);
        test_copy_folder(before, options.dir);
        doom *child = test_shared(sizeof *child);
        snprintf(child->dir, sizeof child->dir, "%s", options.dir);
        child->nth_write = nth;
        end = test_join(test_spawn(save_until_killed, child));
        assert_true(end < 0 || (!end && nth > 10));
        options.log = test_log_line;
        options.log_context = &log;
        store = test_open_with(options);
        assert_int_equal(test_resume(store, layout, test_prompt(1, TOKENS)), TOKENS);
        test_assert_sound(store, options.dir);
        assert_int_equal(log.lines, 0);
        test_release_to(mark);
    }
}

static void an_index_that_is_altered_is_rebuilt(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(64, 16);
    test_log log = {"rebuilt", 0};
    kvstow_store_options options = in_folder(test_folder(), true);
    options.log = test_log_line;
    options.log_context = &log;
    kvstow_store *store = test_open_with(options);
    test_save(store, layout, test_prompt(1, TOKENS));
    assert_ok(test_close(store));
    test_flip_bit(test_path(options.dir, "kvstow-index.sqlite"), 200);
    assert_int_equal(test_resume(test_open_with(options), layout, test_prompt(1, TOKENS)), TOKENS);
    assert_int_equal(log.lines, 1);
}

/* ---- Forgeries ----------------------------------------------------------------------------- */

/* Two writes of the second segment, and its neighbour. Each has two blocks of 8,000 bytes. */
typedef struct loot {
    test_content own, rewritten, neighbour, clear;
} loot;

static const kvstow_layout *two_block_layout(void)
{
    return test_plain_layout(ROW_BYTES, 16);
}

static const char *folder_with_chat(bool encrypts)
{
    const char *dir = test_folder();
    kvstow_store *store = test_open_with(in_folder(dir, encrypts));
    test_save(store, two_block_layout(), test_prompt(1, 48));
    assert_ok(test_close(store));
    return dir;
}

static test_content segment_of(const char *dir, const char *name)
{
    return test_read_file(test_file_in(dir, name));
}

static test_content copy_of(test_content content)
{
    return (test_content){memcpy(test_allocate(content.length, 1), content.bytes, content.length),
                          content.length};
}

/* Anyone can make a header's checksum. */
static test_content with_sound_header(test_content forged)
{
    uint64_t checksum = kvs_checksum(0, forged.bytes, 248);
    memcpy(forged.bytes + 248, &checksum, sizeof checksum);
    return forged;
}

/* A clear object that is right in all else: it has the true keys, and checksums to match. */
static test_content in_clear_with_true_keys(const loot *stolen)
{
    test_content forged = copy_of(stolen->clear);
    memcpy(forged.bytes + 32, stolen->own.bytes + 32, 64);
    unsigned char *table = forged.bytes + 256, *block = table + 3 * 32;
    for (uint64_t i = 0, place[7] = {[4] = 1, [5] = 16}, length = 0; i < 3; i++) {
        memcpy(place, forged.bytes + 32, 32);
        place[6] = i;
        memcpy(&length, table + 32 * i, sizeof length);
        uint64_t checksum = kvs_checksum(kvs_checksum(0, place, sizeof place), block, length);
        memcpy(table + 32 * i + 16, &checksum, sizeof checksum);
        block = i ? block + length : forged.bytes + HEAD_BYTES;
    }
    memcpy(forged.bytes + 184, &(uint64_t){kvs_checksum(0, table, 3 * 32)}, sizeof(uint64_t));
    return with_sound_header(forged);
}

/* Without bytes after the last. */
static test_content forge(const loot *stolen, size_t number)
{
    /* The version, kind, required features and cipher, which then claim a newer format; the
     * optional features, parent, layout, table checksum, key id, nonce and tag; the table, the
     * description and the head's padding; both blocks, and the padding after them. */
    static const size_t flips[] = {9,   13,  17,  193, 24,   64,   96,    184,  200,
                                   208, 232, 300, 400, 4095, 4096, 20095, 20096};
    test_content forged = copy_of(stolen->own);
    unsigned char *payload = forged.bytes + HEAD_BYTES;
    switch (number) {
    case 0:
        return in_clear_with_true_keys(stolen);
    case 1:
        return stolen->neighbour;
    case 2:
        memcpy(payload, stolen->rewritten.bytes + HEAD_BYTES, 8000);
        return forged;
    case 3:
        memcpy(payload, stolen->own.bytes + HEAD_BYTES + 8000, 8000);
        memcpy(payload + 8000, stolen->own.bytes + HEAD_BYTES, 8000);
        return forged;
    case 4:
        return (test_content){forged.bytes, forged.length - 4096};
    default:
        if (number - 5 == COUNT_OF(flips))
            return (test_content){0};
        forged.bytes[flips[number - 5]] ^= 1;
        return with_sound_header(forged);
    }
}

static loot steal(const char *dir)
{
    return (loot){segment_of(dir, "-16.segment"), segment_of(folder_with_chat(true), "-16.segment"),
                  segment_of(dir, "-32.segment"),
                  segment_of(folder_with_chat(false), "-16.segment")};
}

static void assert_missed_and_mended(kvstow_store *store, kvstow_store *later)
{
    const kvstow_layout *layout = two_block_layout();
    uint64_t tokens = 0;
    test_try_resume(store, layout, test_prompt(1, 48), &tokens);
    assert_true(tokens <= 16);
    assert_int_equal(test_stats(store).damaged_objects, 1);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 48)), 16);
    test_save(store, layout, test_prompt(1, 48));
    assert_int_equal(test_resume(later, layout, test_prompt(1, 48)), 48);
}

static void a_forged_moved_or_truncated_file_is_a_miss_until_the_next_park(void **state)
{
    (void)state;
    const char *dir = folder_with_chat(true);
    loot stolen = steal(dir);
    test_content forged;
    for (size_t i = 0; (forged = forge(&stolen, i)).bytes; i++) {
        size_t mark = test_mark();
        test_write_file(test_file_in(dir, "-16.segment"), forged.bytes, forged.length);
        assert_missed_and_mended(open_encrypted(dir), open_encrypted(dir));
        test_release_to(mark);
    }
}

static void so_is_one_in_a_bucket(void **state)
{
    (void)state;
    loot stolen = steal(folder_with_chat(true));
    test_bucket *bucket = test_bucket_make();
    kvstow_store_options options = in_folder(NULL, true);
    test_share(test_node_with(bucket, options), two_block_layout(), test_prompt(1, 48));
    test_content forged;
    for (size_t i = 0; (forged = forge(&stolen, i)).bytes; i++) {
        size_t mark = test_mark();
        test_object *object = test_object_at(bucket, 32, ".segment");
        memcpy(object->bytes, forged.bytes, object->length = forged.length);
        assert_missed_and_mended(test_node_with(bucket, options), test_node_with(bucket, options));
        test_release_to(mark);
    }
}

/* ---- Secrets ------------------------------------------------------------------------------- */

static kvstow_store_options under_another_secret(const char *dir)
{
    kvstow_store_options options = in_folder(dir, true);
    options.secret_bytes--;
    return options;
}

static void assert_refused(const char *words, kvstow_store_options options)
{
    kvstow_store *store = NULL;
    options.size = sizeof options;
    uint64_t hash = test_folder_hash(options.dir);
    assert_fails(KVSTOW_INVALID, words, kvstow_store_open(&options, &store));
    assert_int_equal(test_folder_hash(options.dir), hash);
}

static void a_wrong_missing_or_short_secret_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    const char *dir = folder_with_chat(true);
    kvstow_store_options options = in_folder(dir, true);
    assert_refused("not made with this secret", under_another_secret(dir));
    assert_refused("is encrypted", in_folder(dir, false));
    assert_refused("none was given", (kvstow_store_options){.dir = dir, .encrypt = KVSTOW_ON});
    assert_refused("is not encrypted", in_folder(folder_with_chat(false), true));
    options.encrypt = KVSTOW_OFF;
    assert_refused("is encrypted", options);
    options.encrypt = 3;
    assert_refused("kvstow_switch", options);
    options.encrypt = KVSTOW_ON;
    options.secret_bytes = 31;
    assert_refused("at least 32 bytes", options);
}

static void without_its_marker_the_objects_tell_the_secret(void **state)
{
    (void)state;
    const char *dir = folder_with_chat(true), *clear = folder_with_chat(false);
    test_remove_file(test_path(dir, "kvstow-folder"));
    test_remove_file(test_path(clear, "kvstow-folder"));
    assert_refused("not made with this secret", under_another_secret(dir));
    assert_refused("made with a secret", in_folder(dir, false));
    assert_refused("not made with this secret", in_folder(clear, true));
    assert_int_equal(test_resume(open_encrypted(dir), two_block_layout(), test_prompt(1, 48)), 48);
}

static void stores_with_other_secrets_share_a_bucket_and_leave_each_other_alone(void **state)
{
    (void)state;
    test_bucket *bucket = test_bucket_make();
    const kvstow_layout *layout = two_block_layout();
    kvstow_store_options stores[] = {in_folder(NULL, true), under_another_secret(NULL),
                                     in_folder(NULL, true)};
    stores[2].encrypt = KVSTOW_OFF;
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        test_log log = {"check the secret", 0};
        kvstow_store_options logging = stores[i];
        logging.log = test_log_line;
        logging.log_context = &log;
        kvstow_store *store = test_node_with(bucket, logging);
        kvstow_upkeep_options repair = {sizeof repair, .flags = KVSTOW_UPKEEP_REPAIR};
        kvstow_upkeep_report report = {.size = sizeof report};
        assert_int_equal(test_resume(store, layout, test_prompt(1, 48)), 0);
        assert_ok(kvstow_remote_verify(store, &repair, &report));
        assert_int_equal(log.lines, i > 0);
        assert_int_equal(report.foreign_files, 4 * i);
        test_share(store, layout, test_prompt(1, 48));
        assert_ok(kvstow_remote_gc(store, NULL, NULL));
        assert_ok(test_close(store));
    }
    for (size_t i = 0; i < COUNT_OF(stores); i++)
        assert_int_equal(test_resume(test_node_with(bucket, stores[i]), layout, test_prompt(1, 48)),
                         48);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(no_write_holds_a_token_or_state_whether_it_passes_through_ram_or_not),
        DISK_TEST(parts_that_end_inside_blocks_come_back_exactly),
        DISK_TEST(a_kill_at_any_write_of_the_index_is_rolled_back_from_its_journal),
        DISK_TEST(an_index_that_is_altered_is_rebuilt),
        DISK_TEST(a_forged_moved_or_truncated_file_is_a_miss_until_the_next_park),
        DISK_TEST(so_is_one_in_a_bucket),
        DISK_TEST(a_wrong_missing_or_short_secret_is_refused_and_changes_nothing),
        DISK_TEST(without_its_marker_the_objects_tell_the_secret),
        DISK_TEST(stores_with_other_secrets_share_a_bucket_and_leave_each_other_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
