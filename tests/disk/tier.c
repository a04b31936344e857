/* The disk tier through its own table, for what the store does not let a test choose or count. */
#include "disk/file_hooks.h"
#include "disk/folders.h"

#include "os/system.h"
#include "tier/disk.h"
#include "tier/disk/catalog.h"

#include <stdlib.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MOST_BRANCHES 2000
#elif defined(TEST_EMULATED)
#define MOST_BRANCHES 200
#else
#define MOST_BRANCHES 100000
#endif

static void close_tier(void *tier)
{
    ((kvs_disk_tier *)tier)->calls->close(tier);
}

static kvs_disk_tier *open_tier(const char *dir, uint64_t quota_bytes)
{
    static const kvs_logger logger = {0};
    kvs_disk_options options = {dir, quota_bytes, .kept_checkpoints = 16, .logger = &logger};
    kvs_disk_tier *tier = NULL;
    assert_ok(kvs_disk_open(&options, &tier));
    return test_own(tier, close_tier);
}

static void release_path(void *thing)
{
    kvs_path *path = thing;
    kvs_prompt_release((kvs_prompt *)path->prompt);
    kvs_path_free(path);
}

static const kvs_path *path_of(const kvstow_layout *layout, const kvstow_prompt *theirs)
{
    kvs_prompt *prompt = NULL;
    kvs_path *path = test_allocate(1, sizeof *path);
    assert_ok(kvs_prompt_read(theirs, &prompt));
    assert_ok(kvs_path_init(path, layout, prompt, NULL));
    return test_own(path, release_path);
}

static unsigned char *pages(uint64_t bytes)
{
    unsigned char *room =
        test_allocate(kvs_round_up(bytes + 1, KVS_GRANULE_BYTES) + KVS_GRANULE_BYTES, 1);
    return room + (kvs_round_up((uintptr_t)room, KVS_GRANULE_BYTES) - (uintptr_t)room);
}

static kvs_holding match(kvs_disk_tier *tier, const kvs_path *path)
{
    kvs_holding holding;
    assert_ok(tier->calls->match(tier, path, false, &holding));
    test_own(holding.segments, kvs_free);
    test_own(holding.checkpoints, kvs_free);
    return holding;
}

static uint64_t stored_tokens(kvs_disk_tier *tier, const kvs_path *path)
{
    kvs_holding holding = match(tier, path);
    uint64_t tokens = 0;
    for (size_t i = 0; i < holding.segment_count && holding.segments[i].start <= tokens; i++)
        tokens = holding.segments[i].matched;
    return tokens;
}

static kvs_outgoing *try_begin(kvs_disk_tier *tier, const kvs_path *path, uint64_t tokens)
{
    kvs_outgoing *outgoing = test_allocate(1, sizeof *outgoing);
    *outgoing = (kvs_outgoing){.path = path, .tokens = tokens};
    tier->calls->begin(tier, outgoing, 1, (kvs_disk_uses){0});
    return outgoing;
}

static kvs_outgoing *begin(kvs_disk_tier *tier, const kvs_path *path, uint64_t tokens)
{
    kvs_outgoing *outgoing = try_begin(tier, path, tokens);
    assert_ok(kvs_failure_raise(&outgoing->failure));
    return outgoing;
}

static void fill(const kvs_outgoing *outgoing)
{
    for (size_t i = 0; i < outgoing->slices.count; i++) {
        uint64_t bytes = outgoing->slices.items[i].object.payload_bytes;
        kvs_extent payload = {memset(pages(bytes), 1, bytes), bytes};
        assert_ok(outgoing->disk->calls->write(outgoing, i, 0, &payload, 1));
    }
}

static kvstow_status end(kvs_outgoing *outgoing, uint64_t purge_mark)
{
    outgoing->disk->calls->end(outgoing, 1, purge_mark);
    return kvs_failure_raise(&outgoing->failure);
}

static kvstow_status finish(kvs_outgoing *outgoing, uint64_t purge_mark)
{
    fill(outgoing);
    return end(outgoing, purge_mark);
}

static void put(kvs_disk_tier *tier, const kvs_path *path, uint64_t tokens)
{
    uint64_t mark = 0;
    assert_ok(tier->calls->follow_purges(tier, &mark, NULL, NULL));
    assert_ok(finish(begin(tier, path, tokens), mark));
}

static void write_in_random_pieces(kvs_disk_tier *tier, kvs_outgoing *outgoing,
                                   unsigned char *payload, uint64_t offset, uint64_t end,
                                   test_random *random)
{
    uint64_t unit = (uint64_t)1 << (6 * test_random_between(random, 0, 3));
    uint64_t cut = test_random_between(random, offset, end) / unit * unit;
    if (cut > offset && cut < end && end - offset > 100000) {
        write_in_random_pieces(tier, outgoing, payload, cut, end, random);
        write_in_random_pieces(tier, outgoing, payload, offset, cut, random);
        return;
    }
    cut = kvs_max(cut, offset);
    kvs_extent extents[] = {{payload + offset, cut - offset}, {payload + cut, end - cut}};
    assert_ok(tier->calls->write(outgoing, 0, offset, extents, cut < end ? 2 : 1));
}

static void ranges_written_in_any_order_come_back_and_nothing_more(void **state)
{
    (void)state;
    const char *dir = test_folder_on_disk();
    kvs_disk_tier *tier = open_tier(dir, 0);
    const kvstow_layout *layout = test_plain_layout(10004, 256);
    for (uint64_t seed = 1; seed <= 20; seed++) {
        test_random random = {seed};
        uint64_t tokens = test_random_between(&random, 1, 200), bytes = tokens * 10004;
        const kvs_path *path = path_of(layout, test_prompt(seed, tokens));
        unsigned char *payload = pages(bytes), *copy = pages(bytes);
        test_random_fill(&random, payload, kvs_round_up(bytes, KVS_GRANULE_BYTES));
        copy[bytes] = 0xee;
        kvs_outgoing *outgoing = begin(tier, path, tokens);
        write_in_random_pieces(tier, outgoing, payload, 0, bytes, &random);
        assert_ok(end(outgoing, 0));

        uint64_t region_bytes[2];
        kvs_reader *reader = NULL;
        assert_ok(tier->tier.calls->open(&tier->tier, path, match(tier, path).segments,
                                         region_bytes, &reader));
        /* More extents than one system call takes. */
        size_t count = kvs_divide_up(bytes, KVS_GRANULE_BYTES);
        kvs_extent *extents = test_allocate(count, sizeof *extents);
        for (uint64_t i = 0, at = 0; i < count; i++, at += KVS_GRANULE_BYTES)
            extents[i] = (kvs_extent){copy + at, kvs_min(KVS_GRANULE_BYTES, bytes - at)};
        assert_ok(tier->tier.calls->read(reader, 0, extents, count, NULL));
        tier->tier.calls->close_reader(reader);
        assert_int_equal(region_bytes[0] + region_bytes[1], bytes);
        assert_true(memcmp(copy, payload, bytes) == 0);
        assert_int_equal(copy[bytes], 0xee);
    }
}

static void an_unfinished_object_is_never_committed(void **state)
{
    (void)state;
    const char *dir = test_folder();
    kvs_disk_tier *tier = open_tier(dir, 0);
    const kvs_path *path = path_of(test_plain_layout(64, 16), test_prompt(1, 16));
    kvs_outgoing *outgoing = begin(tier, path, 16);
    assert_ok(
        tier->calls->write(outgoing, 0, 0, &(kvs_extent){memset(pages(1000), 1, 1000), 1000}, 1));
    assert_fails(KVSTOW_IO_ERROR, "not wholly", end(outgoing, 0));
    assert_int_equal(stored_tokens(tier, path), 0);
    assert_int_equal(test_files_in(dir, "work/").count, 1);
}

static void a_segment_keeps_its_base_although_a_chunk_covered_that_meanwhile(void **state)
{
    (void)state;
    const char *dir = test_folder();
    kvs_disk_tier *tier = open_tier(dir, 0);
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvs_path *whole = path_of(layout, test_prompt(1, 16));
    const kvs_path *branch = path_of(layout, test_branch(test_prompt(1, 16), 5, 2, 4));
    put(tier, whole, 5);
    kvs_outgoing *late = begin(tier, branch, 9);
    assert_int_equal(late->slices.items->from, 5);
    put(tier, whole, 16);
    assert_ok(finish(late, 0));
    assert_int_equal(test_files_in(dir, ".segment").count, 3);
    assert_int_equal(stored_tokens(tier, branch), 9);
}

static void a_purge_stops_only_the_writes_that_it_cuts(void **state)
{
    (void)state;
    const char *dir = test_folder();
    kvs_disk_tier *writer = open_tier(dir, 0), *purger = open_tier(dir, 0);
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvstow_prompt *prompt = test_prompt(1, 12);
    const kvs_path *cut = path_of(layout, prompt);
    const kvs_path *spared[] = {path_of(layout, test_prefix(prompt, 8)),
                                path_of(layout, test_branch(prompt, 8, 2, 4)),
                                path_of(layout, test_salted(prompt, "other"))};
    kvs_outgoing *outgoing = begin(writer, cut, 12);
    assert_ok(purger->calls->purge(purger, cut, 8));
    assert_fails(KVSTOW_PURGED, "purge", finish(outgoing, 0));
    assert_int_equal(stored_tokens(writer, cut), 0);
    for (size_t i = 0; i < COUNT_OF(spared); i++) {
        uint64_t tokens = spared[i]->prompt->token_count;
        assert_ok(finish(begin(writer, spared[i], tokens), 0));
    }
}

static void reservations_count_against_the_quota_of_other_stores(void **state)
{
    (void)state;
    const char *dir = test_folder();
    kvs_disk_tier *first = open_tier(dir, KVS_MIB), *second = open_tier(dir, 0);
    const kvstow_layout *layout = test_plain_layout(4096, 256);
    const kvs_path *small = path_of(layout, test_prompt(3, 10));
    put(first, small, 10);
    kvs_outgoing *outgoing = begin(first, path_of(layout, test_prompt(1, 150)), 150);
    const kvs_path *other = path_of(layout, test_prompt(2, 150));
    assert_fails(KVSTOW_NO_ROOM, "quota", finish(try_begin(second, other, 150), 0));
    assert_int_equal(stored_tokens(second, small), 10);
    kvs_failure_keep(&outgoing->failure, KVS_FAIL(KVSTOW_CANCELLED, "given up"));
    assert_status(KVSTOW_CANCELLED, end(outgoing, 0));
    put(second, other, 150);
}

static kvs_outgoing *write_group(kvs_disk_tier *tier, const kvstow_layout *layout,
                                 const kvstow_prompt *const *prompts, size_t count)
{
    kvs_outgoing *group = test_allocate(count, sizeof *group);
    for (size_t i = 0; i < count; i++)
        group[i] =
            (kvs_outgoing){.path = path_of(layout, prompts[i]), .tokens = prompts[i]->token_count};
    tier->calls->begin(tier, group, count, (kvs_disk_uses){0});
    for (size_t i = 0; i < count; i++)
        fill(&group[i]);
    tier->calls->end(group, count, 0);
    return group;
}

static uint64_t calls_of_a_group(kvs_disk_tier *tier, uint64_t first_seed, unsigned calls)
{
    const kvstow_prompt *prompts[16];
    for (size_t i = 0; i < COUNT_OF(prompts); i++)
        prompts[i] = test_prompt(first_seed + i, 12);
    test_files_fail((test_fault){.calls = calls});
    kvs_outgoing *group = write_group(tier, test_plain_layout(64, 16), prompts, COUNT_OF(prompts));
    uint64_t made = test_files_calls();
    for (size_t i = 0; i < COUNT_OF(prompts); i++)
        assert_int_equal(stored_tokens(tier, group[i].path), 12);
    return made;
}

static void a_group_shares_its_locks_and_the_sync_of_the_folder(void **state)
{
    (void)state;
    kvs_disk_tier *tier = open_tier(test_folder(), 0);
    calls_of_a_group(tier, 100, 0);
    assert_int_equal(calls_of_a_group(tier, 200, TEST_SYNC_FOLDER), 1);
    assert_int_equal(calls_of_a_group(tier, 300, TEST_SYNC), 16);
    uint64_t calls = calls_of_a_group(tier, 400, TEST_ANY_CALL);
    print_message("a park in a group of 16 made %.1f calls\n", (double)calls / 16);
    assert_in_range(calls, 1, 16 * 30);
}

static void in_a_group_only_those_that_share_new_tokens_wait(void **state)
{
    (void)state;
    kvs_disk_tier *tier = open_tier(test_folder(), 0);
    const kvstow_prompt *chat = test_prompt(1, 12);
    const kvstow_prompt *prompts[] = {test_prefix(chat, 8), chat, test_prefix(chat, 4),
                                      test_branch(chat, 6, 2, 4), test_salted(chat, "other")};
    const kvstow_status expected[] = {KVSTOW_OK, KVSTOW_PENDING, KVSTOW_PENDING, KVSTOW_OK,
                                      KVSTOW_OK};
    kvs_outgoing *group = write_group(tier, test_plain_layout(64, 16), prompts, COUNT_OF(prompts));
    for (size_t i = 0; i < COUNT_OF(prompts); i++)
        assert_status(expected[i], group[i].failure.status);
    assert_int_equal(stored_tokens(tier, group[1].path), 8);
}

static void one_failure_in_a_group_spares_the_others(void **state)
{
    (void)state;
    kvs_disk_tier *tier = open_tier(test_folder(), KVS_MIB);
    const kvstow_layout *layout = test_plain_layout(4096, 256);
    const kvstow_prompt *prompts[] = {test_prompt(1, 10), test_prompt(2, 10), test_prompt(3, 1000)};
    kvs_outgoing *group = write_group(tier, layout, prompts, 3);
    assert_ok(group[0].failure.status);
    assert_status(KVSTOW_PENDING, group[1].failure.status);
    prompts[0] = test_prompt(4, 10);
    test_files_fail((test_fault){TEST_SYNC, ".part", .nth = 1, .error = EIO});
    group = write_group(tier, layout, prompts, 2);
    assert_int_equal(group[0].failure.status + group[1].failure.status, KVSTOW_IO_ERROR);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(stored_tokens(tier, group[i].path), group[i].failure.status ? 0 : 10);
}

/* Two chats merge their turns into whole chunks, and the turns' files cannot be removed. */
static kvs_disk_tier *tier_with_trash(const char *dir, const kvstow_layout *layout)
{
    kvs_disk_tier *tier = open_tier(dir, 2 * KVS_MIB);
    test_files_fail((test_fault){TEST_REMOVE, ".trash", .nth = 1, .for_good = true, TEST_STALL});
    for (uint64_t tokens = 15; tokens <= 17; tokens++) {
        const kvstow_prompt *prompts[] = {test_prompt(1, tokens), test_prompt(2, tokens)};
        kvs_outgoing *group = write_group(tier, layout, prompts, COUNT_OF(prompts));
        assert_int_equal(stored_tokens(tier, group[1].path), tokens);
    }
    test_files_wait_for_stall();
    assert_int_equal(test_files_in(dir, ".trash").count, 2);
    return tier;
}

static void recover_soon(void *has_recovered)
{
    kvs_pause_ns(100000000);
    *(atomic_bool *)has_recovered = true;
    test_files_recover();
}

static void only_those_that_need_it_gone_wait_for_what_a_group_replaced(void **state)
{
    (void)state;
    enum {
        OVER_QUOTA,
        UNDER_FLOOR,
        PURGE,
        CLOSE,
        CASES
    };
    const kvstow_layout *layout = test_plain_layout(16384, 16);
    for (int what = 0; what < CASES; what++) {
        size_t mark = test_mark();
        const char *dir = test_folder();
        size_t before_tier = test_mark();
        kvs_disk_tier *tier = tier_with_trash(dir, layout);
        test_files_set_capacity(what == UNDER_FLOOR ? test_folder_bytes(dir) + KVS_KIB : 0);
        static atomic_bool has_recovered;
        has_recovered = false;
        kvs_thread thread;
        assert_true(kvs_system.start_thread(&thread, recover_soon, &has_recovered));
        uint64_t tokens = what == OVER_QUOTA ? 80 : 8;
        if (what == CLOSE)
            test_release_to(before_tier);
        else if (what == PURGE)
            assert_ok(tier->calls->purge(tier, path_of(layout, test_prompt(1, 17)), 0));
        else
            put(tier, path_of(layout, test_prompt(3, tokens)), tokens);
        bool has_waited = has_recovered;
        kvs_thread_join(&thread);
        assert_true(has_waited);
        assert_int_equal(test_files_in(dir, ".trash").count, 0);
        if (what < PURGE)
            assert_int_equal(test_files_in(dir, "-16.segment").count, what == OVER_QUOTA ? 3 : 2);
        test_release_to(mark);
    }
}

static void count_purge(void *count, const kvs_purge *purge)
{
    (void)purge;
    ++*(int *)count;
}

static void purges_are_noticed_without_a_file_call_whoever_made_them(void **state)
{
    (void)state;
    const char *dir = test_folder_on_disk();
    kvs_disk_tier *tier = open_tier(dir, 0), *other = open_tier(dir, 0);
    uint64_t mark = 0;
    int purges = 0;
    test_files_fail((test_fault){.calls = TEST_ANY_CALL});
    assert_false(tier->calls->has_purges(tier, mark));
    assert_int_equal(test_files_calls(), 0);
    assert_ok(other->calls->purge(other, path_of(test_plain_layout(64, 16), test_prompt(1, 9)), 3));
    assert_true(tier->calls->has_purges(tier, mark));
    assert_ok(tier->calls->follow_purges(tier, &mark, count_purge, &purges));
    assert_false(tier->calls->has_purges(tier, mark));

    /* As an older kvstow does it, which knows of no stamp. */
    test_content logged = test_read_file(test_path(dir, "purges/1.purge"));
    test_write_file(test_path(dir, "purges/2.purge"), logged.bytes, logged.length);
    assert_true(tier->calls->has_purges(tier, mark));
    assert_ok(tier->calls->follow_purges(tier, &mark, count_purge, &purges));
    assert_int_equal(purges, 2);
    tier->calls->use(tier, (kvs_disk_uses){0});
    assert_false(tier->calls->has_purges(tier, mark));
    test_remove_folder(dir);
    assert_true(tier->calls->has_purges(tier, mark));
}

static void a_reader_reads_on_when_a_purge_cuts_beyond_its_match(void **state)
{
    (void)state;
    kvs_disk_tier *tier = open_tier(test_folder(), 0);
    const kvstow_layout *layout = test_plain_layout(64, 16);
    const kvs_path *stored = path_of(layout, test_prompt(1, 16));
    const kvs_path *sibling = path_of(layout, test_branch(test_prompt(1, 16), 5, 2, 4));
    put(tier, stored, 16);
    uint64_t region_bytes[2];
    kvs_reader *reader = NULL;
    const kvs_tier_calls *calls = tier->tier.calls;
    assert_ok(
        calls->open(&tier->tier, sibling, match(tier, sibling).segments, region_bytes, &reader));
    assert_ok(tier->calls->purge(tier, stored, 9));
    assert_ok(calls->read(reader, 0, &(kvs_extent){pages(1024), 1024}, 1, NULL));
    calls->close_reader(reader);
}

static void a_stalled_folder_keeps_its_last_figures(void **state)
{
    (void)state;
    const char *dir = test_folder();
    kvs_disk_tier *tier = open_tier(dir, 0), *other = open_tier(dir, 0);
    put(other, path_of(test_plain_layout(64, 16), test_prompt(1, 9)), 9);
    kvstow_store_stats stats = {0};
    while (!stats.disk_objects)
        tier->calls->add_stats(tier, &stats);
    test_files_fail((test_fault){TEST_ANY_CALL, .nth = 1, .for_good = true, .error = TEST_STALL});
    for (int i = 0; i < 100; i++) {
        stats = (kvstow_store_stats){0};
        tier->calls->add_stats(tier, &stats);
    }
    test_files_recover();
    assert_int_equal(stats.disk_objects, 2);
    assert_true(stats.disk_used_bytes > 3 * KVS_GRANULE_BYTES);
}

/* Few different tokens make for many branches. */
static const kvstow_prompt *tangled_prompt(test_random *random)
{
    static const uint32_t alphabet[] = {0, 63, 64, UINT32_MAX};
    kvstow_prompt *prompt = test_allocate(1, sizeof *prompt);
    uint32_t *tokens = test_allocate(24, sizeof *tokens);
    for (size_t i = 0; i < 24; i++)
        tokens[i] = alphabet[test_random_chance(random, 85) ? i % 4 : test_random_next(random) % 4];
    *prompt =
        (kvstow_prompt){sizeof *prompt, tokens, .token_count = test_random_between(random, 1, 24)};
    if (test_random_chance(random, 20))
        return test_with_medium(prompt, test_random_next(random) % prompt->token_count,
                                test_random_next(random) % 2);
    return prompt;
}

static void a_match_is_the_longest_prefix_of_anything_stored(void **state)
{
    (void)state;
    kvs_disk_tier *tier = open_tier(test_folder(), 0);
    const kvstow_layout *layout = test_plain_layout(4, 8);
    test_random random = {test_setting("KVSTOW_TEST_SEED", 1)};
    const kvstow_prompt *stored[200];
    for (size_t count = 0; count < COUNT_OF(stored); count++) {
        const kvstow_prompt *prompt = stored[count] = tangled_prompt(&random);
        uint64_t longest = 0;
        for (size_t i = 0; i < count; i++)
            longest = kvs_max(longest, test_common_tokens(stored[i], prompt));
        assert_int_equal(stored_tokens(tier, path_of(layout, prompt)), longest);
        put(tier, path_of(layout, prompt), prompt->token_count);
    }
    kvstow_upkeep_report report = {0};
    assert_ok(kvs_disk_gc(tier, &(kvstow_upkeep_options){0}, &report));
    for (size_t i = 0; i < COUNT_OF(stored); i++)
        assert_int_equal(stored_tokens(tier, path_of(layout, stored[i])), stored[i]->token_count);
}

static uint64_t index_reads_of_a_cold_match(const char *dir, const kvs_path *path, uint64_t tokens)
{
    size_t mark = test_mark();
    kvs_disk_tier *tier = open_tier(dir, 0);
    test_files_fail((test_fault){.calls = TEST_READ, .path_part = "kvstow-index"});
    assert_int_equal(stored_tokens(tier, path), tokens);
    uint64_t reads = test_files_calls();
    test_release_to(mark);
    return reads;
}

static uint64_t bytes_that_an_open_reads(const char *dir, const char *path_part)
{
    size_t mark = test_mark();
    test_files_fail((test_fault){.calls = TEST_READ, .path_part = path_part});
    open_tier(dir, 0);
    uint64_t bytes = test_files_bytes();
    test_release_to(mark);
    return bytes;
}

static void opens_and_matches_stay_cheap_among_ten_times_the_branches(void **state)
{
    (void)state;
    const char *dir = test_folder();
    kvs_disk_tier *tier = open_tier(dir, 0);
    const kvstow_layout *layout = test_plain_layout(4, 256);
    const kvstow_prompt *shared = test_prompt(1, 100);
    const kvs_path *sought = path_of(layout, test_branch(shared, 100, 7, 50));
    const kvs_path *stranger = path_of(layout, test_branch(shared, 50, 99999, 50));
    put(tier, sought, 100);
    uint64_t reads[2] = {0}, open_bytes[2] = {0};
    uint64_t most = test_setting("KVSTOW_TEST_BRANCHES", MOST_BRANCHES);
    for (uint64_t seed = 1; seed <= most; seed++) {
        size_t mark = test_mark();
        /* Half of them part from the shared segment inside it, and so start anew. */
        put(tier, path_of(layout, test_branch(shared, seed % 2 ? 100 : 99, seed, 21)), 120);
        test_release_to(mark);
        if (seed != most / 10 && seed != most)
            continue;
        reads[seed == most] = index_reads_of_a_cold_match(dir, sought, 120) +
                              index_reads_of_a_cold_match(dir, stranger, 50);
        open_bytes[seed == most] = bytes_that_an_open_reads(dir, NULL);
        assert_int_equal(bytes_that_an_open_reads(dir, "objects/"), 0);
    }
    assert_in_range(open_bytes[1], 1, 10 * open_bytes[0]);
    assert_in_range(reads[1], 1, 2 * reads[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(ranges_written_in_any_order_come_back_and_nothing_more),
        DISK_TEST(an_unfinished_object_is_never_committed),
        DISK_TEST(a_segment_keeps_its_base_although_a_chunk_covered_that_meanwhile),
        DISK_TEST(a_purge_stops_only_the_writes_that_it_cuts),
        DISK_TEST(reservations_count_against_the_quota_of_other_stores),
        DISK_TEST(a_group_shares_its_locks_and_the_sync_of_the_folder),
        DISK_TEST(in_a_group_only_those_that_share_new_tokens_wait),
        DISK_TEST(one_failure_in_a_group_spares_the_others),
        DISK_TEST(only_those_that_need_it_gone_wait_for_what_a_group_replaced),
        DISK_TEST(purges_are_noticed_without_a_file_call_whoever_made_them),
        DISK_TEST(a_reader_reads_on_when_a_purge_cuts_beyond_its_match),
        DISK_TEST(a_stalled_folder_keeps_its_last_figures),
        DISK_TEST(a_match_is_the_longest_prefix_of_anything_stored),
        DISK_TEST(opens_and_matches_stay_cheap_among_ten_times_the_branches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
