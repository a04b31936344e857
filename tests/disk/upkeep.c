/* kvstow/folder.h: listings, calls by id, verification and garbage. */
#include "disk/stores.h"

#include <stdio.h>
#include <time.h>

/* With 64 bytes a token and 16 tokens a chunk, a segment is a head and one granule. */
#define SEGMENT_BYTES 8192

static void release_listing(void *listing)
{
    kvstow_listing_release(listing);
}

static kvstow_listing *list(kvstow_store *store)
{
    kvstow_listing *listing = NULL;
    assert_ok(kvstow_folder_list(store, &listing));
    return test_own(listing, release_listing);
}

static kvstow_listed_conversation with_tokens(const kvstow_listing *listing, uint64_t tokens)
{
    kvstow_listed_conversation each = {.size = sizeof each};
    for (size_t i = 0; each.tokens != tokens; i++)
        assert_ok(kvstow_listing_get_conversation(listing, i, &each));
    return each;
}

static kvstow_listed_layout layout_at(const kvstow_listing *listing, size_t index)
{
    kvstow_listed_layout layout = {.size = sizeof layout};
    assert_ok(kvstow_listing_get_layout(listing, index, &layout));
    return layout;
}

static const kvstow_layout *named(const kvstow_layout *layout, const char *name)
{
    kvstow_layout_spec spec = test_layout_spec(layout);
    spec.name = name;
    return test_layout(spec);
}

static void a_listing_with_prompts_gives_each_ones_tokens_and_salt(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *first = test_prompt(1, 75);
    const kvstow_prompt *prompts[] = {first,
                                      test_branch(first, 40, 2, 10),
                                      test_branch(first, 32, 3, 1),
                                      test_prefix(first, 21),
                                      test_salted(test_prompt(1, 18), "tenant"),
                                      test_with_medium(test_prompt(4, 39), 17, 5)};
    kvstow_store *store = test_open(test_folder());
    test_save(store, layout, test_prefix(first, 70));
    for (size_t i = 0; i < COUNT_OF(prompts); i++)
        test_save(store, layout, prompts[i]);
    assert_ok(kvstow_pin(store, layout, prompts[3]));
    kvstow_listing *listing = NULL;
    assert_ok(kvstow_folder_list_prompts(store, &listing));
    test_own(listing, release_listing);
    assert_int_equal(kvstow_listing_conversation_count(listing), COUNT_OF(prompts));

    uint32_t tokens[76];
    for (size_t index = 0; index < COUNT_OF(prompts); index++) {
        kvstow_listed_conversation each = {.size = sizeof each};
        assert_ok(kvstow_listing_get_conversation(listing, index, &each));
        const kvstow_prompt *const *prompt = prompts;
        while ((*prompt)->token_count != each.tokens)
            prompt++;
        kvstow_salt_digest salt, expected;
        assert_ok(kvstow_digest_salt((*prompt)->salt, (*prompt)->salt_bytes, &expected));
        for (uint64_t count = 0; count <= each.tokens; count++) {
            memset(tokens, 0xff, sizeof tokens);
            assert_ok(kvstow_listing_get_prompt(listing, index, tokens, count, &salt));
            assert_int_equal(memcmp(tokens, (*prompt)->tokens, count * sizeof *tokens), 0);
            assert_int_equal(tokens[count], UINT32_MAX);
            assert_memory_equal(&salt, &expected, sizeof salt);
        }
    }
    assert_fails(KVSTOW_INVALID, "fewer", kvstow_listing_get_prompt(listing, 0, tokens, 76, NULL));
    assert_fails(KVSTOW_UNAVAILABLE, "no prompts",
                 kvstow_listing_get_prompt(list(store), 0, tokens, 1, NULL));
}

static void a_listing_tells_own_bytes_from_shared_ones(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *plain = named(test_plain_layout(64, 16), "b 模型");
    const kvstow_layout *hybrid = named(test_recurrent_layout(64, 100, 16), "a");
    kvstow_store *store = test_open(dir);
    assert_int_equal(kvstow_listing_conversation_count(list(store)), 0);
    time_t before = time(NULL);
    test_save(store, plain, test_prompt(1, 70));
    test_save(store, plain, test_prompt(1, 75));
    test_save(store, plain, test_branch(test_prompt(1, 70), 40, 2, 10));
    test_save(store, hybrid, test_prompt(1, 5));
    test_save(store, hybrid, test_branch(test_prompt(1, 5), 5, 2, 12));
    test_save(store, hybrid, test_branch(test_prompt(1, 5), 5, 3, 13));
    kvstow_listing *listing = list(store);
    assert_ok(test_close(store));

    assert_int_equal(kvstow_listing_conversation_count(listing), 4);
    assert_int_equal(kvstow_listing_layout_count(listing), 2);
    assert_string_equal(layout_at(listing, 1).name, "b 模型");
    assert_int_equal(layout_at(listing, 1).conversations, 2);
    assert_int_equal(layout_at(listing, 1).objects, 8);
    assert_int_equal(layout_at(listing, 0).bytes + layout_at(listing, 1).bytes,
                     test_folder_bytes(test_path(dir, "objects")));
    const uint64_t expected[][5] = {{75, 1, 4, 2, 0}, {50, 1, 2, 2, 0}, {18, 0, 3, 1, 2}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        kvstow_listed_conversation each = with_tokens(listing, expected[i][0]);
        assert_int_equal(each.layout_index, expected[i][1]);
        assert_int_equal(each.own_bytes, expected[i][2] * SEGMENT_BYTES);
        assert_int_equal(each.shared_bytes, expected[i][3] * SEGMENT_BYTES);
        assert_int_equal(each.checkpoints, expected[i][4]);
        assert_in_range(each.last_use, before, time(NULL));
    }
    kvstow_listed_conversation beyond = {.size = sizeof beyond};
    assert_status(KVSTOW_INVALID, kvstow_listing_get_conversation(listing, 4, &beyond));
}

static void an_id_stands_for_layout_salt_media_and_tokens_after_a_rebuild(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_hybrid_layout(16);
    const kvstow_prompt *prompt =
        test_salted(test_with_medium(test_with_medium(test_prompt(1, 50), 16, 1), 49, 2), "tenant");
    kvstow_store *store = test_open(dir);
    test_save(store, layout, prompt);
    const char *id = with_tokens(list(store), 50).id;
    test_remove_file(test_path(dir, "kvstow-index.sqlite"));
    store = test_restart(store, dir);
    assert_string_equal(with_tokens(list(store), 50).id, id);
    kvstow_hit *hit = NULL;
    assert_ok(kvstow_folder_find(store, id, &hit, NULL));
    assert_int_equal(test_resume_hit(hit, layout, prompt), 50);
    kvstow_hit_release(hit);
    assert_int_equal(test_resume(store, layout_at(list(store), 0).layout, prompt), 50);
}

static void calls_by_id_reach_ram_as_well(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(64, 16);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, test_prompt(1, 70));
    test_save(store, layout, test_prompt(2, 60));
    const char *first = with_tokens(list(store), 70).id;
    assert_ok(kvstow_folder_pin(store, first, 32));
    assert_ok(kvstow_folder_pin(store, first, 0));
    assert_int_equal(kvstow_listing_conversation_count(list(store)), 3);
    assert_true(with_tokens(list(store), 70).pinned && !with_tokens(list(store), 60).pinned);
    assert_status(KVSTOW_MISS, kvstow_folder_remove(store, first));
    assert_ok(kvstow_folder_unpin(store, first, 0));
    assert_fails(KVSTOW_INVALID, "fewer", kvstow_folder_pin(store, first, 71));
    assert_ok(kvstow_folder_remove(store, first));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 70)), 32);
    assert_true(with_tokens(list(store), 32).pinned);
    assert_fails(KVSTOW_MISS, first, kvstow_folder_remove(store, first));

    assert_ok(kvstow_folder_purge(store, with_tokens(list(store), 60).id, 21));
    assert_int_equal(test_resume(store, layout, test_prompt(2, 60)), 21);
    assert_ok(kvstow_folder_purge_layout(store, layout_at(list(store), 0).id));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 70)), 0);
    assert_int_equal(test_files_in(dir, "objects/").count, 0);
}

static void a_short_id_will_do_unless_it_is_ambiguous(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(64, 16);
    kvstow_store *store = test_open(test_folder());
    const uint64_t count = 600;
    for (uint64_t seed = 1; seed <= count; seed++)
        assert_ok(test_park(store, layout, test_prompt(seed, 1), NULL));
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    kvstow_listing *listing = list(store);
    unsigned ambiguous = 0;
    for (size_t i = 0; i < count; i++) {
        kvstow_listed_conversation each = {.size = sizeof each}, other = each;
        assert_ok(kvstow_listing_get_conversation(listing, i, &each));
        unsigned alike = 0;
        for (size_t j = 0; !kvstow_listing_get_conversation(listing, j, &other); j++)
            alike += strncmp(each.id, other.id, 4) == 0;
        char id[5];
        snprintf(id, sizeof id, "%.4s", each.id);
        kvstow_hit *hit = NULL;
        assert_fails(alike > 1 ? KVSTOW_INVALID : KVSTOW_OK, "ambiguous",
                     kvstow_folder_find(store, id, &hit, NULL));
        kvstow_hit_release(hit);
        ambiguous += alike > 1;
    }
    assert_true(ambiguous > 0);
    const char *malformed[] = {NULL, "", "abc", "abcdx", "0x123", "-1234", "0123456789abcdef0"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(KVSTOW_INVALID, "not an id", kvstow_folder_remove(store, malformed[i]));
}

static void a_damaged_layout_costs_only_its_name(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = named(test_plain_layout(64, 16), "model");
    kvstow_store *store = test_open(dir);
    for (int purges = 0; purges < 2; purges++) {
        test_save(store, named(layout, "model"), test_prompt(1, 40 + purges));
        assert_string_equal(layout_at(list(store), 0).name, "model");
        test_flip_bit(test_file_in(dir, ".layout"), 300);
        store = test_restart(store, dir);
        assert_null(layout_at(list(store), 0).layout);
        assert_int_equal(test_resume(store, layout, test_prompt(1, 40)), 40);
    }
    assert_fails(KVSTOW_DAMAGED, "layout",
                 kvstow_folder_remove(store, with_tokens(list(store), 41).id));
    assert_ok(kvstow_folder_purge_layout(store, layout_at(list(store), 0).id));
    assert_int_equal(test_resume(store, layout, test_prompt(1, 40)), 0);
}

typedef struct witness {
    uint64_t done_bytes, total_bytes, stop_bytes;
    char path[1024];
} witness;

static int note_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    witness *seen = context;
    assert_in_range(done_bytes, done_bytes ? seen->done_bytes : 0, total_bytes);
    seen->done_bytes = done_bytes;
    seen->total_bytes = total_bytes;
    return seen->stop_bytes && done_bytes >= seen->stop_bytes;
}

static void note_damage(void *context, const char *path, const char *fault)
{
    assert_non_null(strstr(fault, "checksum"));
    snprintf(((witness *)context)->path, sizeof((witness *)context)->path, "%s", path);
}

static void verify_names_damage_repair_drops_it_and_gc_takes_what_lay_beyond(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_recurrent_layout(64, 100, 16);
    kvstow_store *store = test_open(dir);
    test_save(store, layout, test_prompt(1, 20));
    test_save(store, layout, test_prompt(1, 70));
    const char *path = test_file_in(dir, "-32.segment");
    test_flip_bit(path, 4200);
    witness seen = {0};
    kvstow_upkeep_options options = {.size = sizeof options,
                                     .progress = note_progress,
                                     .damaged = note_damage,
                                     .context = &seen};
    kvstow_upkeep_report report = {.size = sizeof report};
    for (options.flags = 0; options.flags <= KVSTOW_UPKEEP_REPAIR; options.flags++) {
        assert_fails(KVSTOW_DAMAGED, "1 of 8", kvstow_folder_verify(store, &options, &report));
        assert_string_equal(strrchr(seen.path, '/'), strrchr(path, '/'));
        assert_int_equal(report.removed_objects, options.flags);
        assert_int_equal(seen.done_bytes, 7 * SEGMENT_BYTES + 4096);
        assert_int_equal(seen.total_bytes, report.bytes);
    }
    assert_int_equal(with_tokens(list(store), 32).checkpoints, 1);
    assert_int_equal(kvstow_listing_conversation_count(list(store)), 1);
    options.flags = 0;
    assert_ok(kvstow_folder_gc(store, &options, &report));
    assert_int_equal(report.removed_objects, 3);
    assert_int_equal(report.removed_bytes, 3 * SEGMENT_BYTES);
    assert_int_equal(test_resume_from(dir, layout, test_prompt(1, 70)), 20);
    test_assert_sound(store, dir);
    seen.stop_bytes = 1;
    assert_status(KVSTOW_CANCELLED, kvstow_folder_verify(store, &options, NULL));
}

static void gc_evicts_down_to_a_lowered_quota(void **state)
{
    (void)state;
    const char *dir = test_folder();
    const kvstow_layout *layout = test_plain_layout(4096, 32);
    kvstow_store *store = test_open(dir);
    for (uint64_t seed = 1; seed <= 5; seed++)
        test_save(store, layout, test_prompt(seed, 128));
    assert_ok(kvstow_folder_gc(
        test_open_with((kvstow_store_options){.dir = dir, .disk_bytes = KVS_MIB}), NULL, NULL));
    /* The statistics keep their last figures while the folder is busy. */
    kvstow_store_stats stats = test_stats(store);
    for (uint64_t deadline_ns = kvs_deadline_ns(60000);
         (stats.disk_quota_bytes != KVS_MIB || stats.disk_used_bytes > KVS_MIB) &&
         kvs_now_ns() < deadline_ns;
         test_sleep_ms(1))
        stats = test_stats(store);
    assert_int_equal(stats.disk_quota_bytes, KVS_MIB);
    assert_in_range(stats.disk_used_bytes, KVS_MIB - 140000, KVS_MIB);
}

static void bad_arguments_and_stores_without_a_folder_are_refused(void **state)
{
    (void)state;
    kvstow_listing *listing = NULL;
    kvstow_store *store = test_open(test_folder());
    assert_fails(KVSTOW_UNAVAILABLE, "dir", kvstow_folder_list(test_open(NULL), &listing));
    assert_status(KVSTOW_INVALID, kvstow_folder_list(NULL, &listing));
    assert_status(KVSTOW_INVALID, kvstow_folder_list(store, NULL));
    assert_status(KVSTOW_INVALID, kvstow_folder_gc(store, NULL, &(kvstow_upkeep_report){0}));
    kvstow_upkeep_options options = {.size = sizeof options, .flags = 2};
    assert_fails(KVSTOW_UNSUPPORTED, "flags", kvstow_folder_verify(store, &options, NULL));
    assert_int_equal(kvstow_listing_layout_count(NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_listing_with_prompts_gives_each_ones_tokens_and_salt),
        DISK_TEST(a_listing_tells_own_bytes_from_shared_ones),
        DISK_TEST(an_id_stands_for_layout_salt_media_and_tokens_after_a_rebuild),
        DISK_TEST(calls_by_id_reach_ram_as_well),
        DISK_TEST(a_short_id_will_do_unless_it_is_ambiguous),
        DISK_TEST(a_damaged_layout_costs_only_its_name),
        DISK_TEST(verify_names_damage_repair_drops_it_and_gc_takes_what_lay_beyond),
        DISK_TEST(gc_evicts_down_to_a_lowered_quota),
        DISK_TEST(bad_arguments_and_stores_without_a_folder_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
