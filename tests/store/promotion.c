/* An engine that resumes layer by layer or range by range reads the disk once. */
#include "disk/stores.h"

#include <stdio.h>

#define TOKENS 200

typedef struct scene {
    const char *dir;
    const kvstow_layout *layout;
    const kvstow_prompt *prompt;
    uint64_t whole_bytes; /* What one whole resume reads. */
} scene;

static const test_part layers[] = {{1, 0, 0}, {2, 0, 0}, {4, 0, 0}};
static const test_part ranges[] = {{0, 0, 70}, {0, 70, 128}, {0, 128, 0}};

static scene set_scene(void)
{
    scene made = {test_folder(), test_recurrent_layout(4096, 5000, 32), test_prompt(1, TOKENS), 0};
    size_t mark = test_mark();
    test_save(test_open(made.dir), made.layout, made.prompt);
    kvstow_store *store = test_open(made.dir);
    assert_int_equal(test_resume(store, made.layout, made.prompt), TOKENS);
    made.whole_bytes = test_stats(store).disk_read_bytes;
    test_release_to(mark);
    return made;
}

/* All are started before any is waited for. */
static void resume_parts(const scene *at, kvstow_store *store, const test_part *parts, size_t count)
{
    size_t mark = test_mark();
    kvstow_hit *hit = test_find(store, at->layout, at->prompt);
    test_engine *engines[3];
    kvstow_operation *resumes[3];
    for (size_t i = 0; i < count; i++) {
        engines[i] = test_engine_make(at->layout, TOKENS, TEST_MIXED, i);
        assert_ok(kvstow_resume_start(hit, test_engine_part(engines[i], parts[i]), &resumes[i]));
    }
    for (size_t i = 0; i < count; i++) {
        assert_ok(test_wait(resumes[i]));
        kvstow_operation_release(resumes[i]);
        assert_true(test_engine_holds_part(engines[i], at->prompt, TOKENS, parts[i], 1));
    }
    test_release_to(mark);
}

static void assert_read_once(const scene *at, kvstow_store *store)
{
    assert_int_equal(test_probe(store, at->layout, at->prompt).tiers, KVSTOW_TIER_RAM);
    assert_int_equal(test_resume(store, at->layout, at->prompt), TOKENS);
    /* Each further find reads the checkpoint's head again. */
    assert_in_range(test_stats(store).disk_read_bytes, at->whole_bytes,
                    at->whole_bytes + at->whole_bytes / 20);
    assert_int_equal(test_stats(store).ram_held_bytes, 0);
    assert_ok(test_close(store));
}

static void the_resumes_of_one_hit_read_each_object_once(void **state)
{
    (void)state;
    scene at = set_scene();
    for (int by_layer = 0; by_layer < 2; by_layer++) {
        kvstow_store *store = test_open(at.dir);
        resume_parts(&at, store, by_layer ? layers : ranges, 3);
        assert_read_once(&at, store);
    }
}

static void so_do_resumes_that_each_have_a_hit_of_their_own(void **state)
{
    (void)state;
    scene at = set_scene();
    for (int by_layer = 0; by_layer < 2; by_layer++) {
        kvstow_store *store = test_open(at.dir);
        for (size_t i = 0; i < 3; i++)
            resume_parts(&at, store, by_layer ? &layers[i] : &ranges[i], 1);
        assert_read_once(&at, store);
    }
}

static void a_range_promotes_what_lies_before_it_and_nothing_after(void **state)
{
    (void)state;
    scene at = set_scene();
    kvstow_store *store = test_open(at.dir);
    resume_parts(&at, store, &ranges[1], 1);
    assert_int_equal(test_stats(store).ram_segments, 128 / 32);
    assert_int_equal(test_stats(store).ram_checkpoints, 0);
}

static void a_short_range_does_not_pay_for_a_long_front(void **state)
{
    (void)state;
    scene at = {test_folder(), test_plain_layout(180 * KVS_KIB, 8), test_prompt(1, TOKENS), 0};
    kvstow_store_options options = {.dir = at.dir, .ram_bytes = 64 * KVS_MIB};
    test_save(test_open_with(options), at.layout, at.prompt);
    kvstow_store *store = test_open_with(options);
    resume_parts(&at, store, &(test_part){0, TOKENS - 8, 0}, 1);
    assert_true(test_stats(store).disk_read_bytes < 2 * KVS_MIB);
}

static void layers_of_a_conversation_that_fits_only_in_part_are_exact(void **state)
{
    (void)state;
    scene at = set_scene();
    kvstow_store *store =
        test_open_with((kvstow_store_options){.dir = at.dir, .ram_bytes = 400 * KVS_KIB});
    resume_parts(&at, store, layers, 3);
    assert_int_equal(test_probe(store, at.layout, at.prompt).tiers,
                     KVSTOW_TIER_RAM | KVSTOW_TIER_DISK);
}

/* Each takes three reads, for its head and two windows. Unthinned, a resume cannot plan them all.
 */
#define LARGE_SEGMENTS (44 / (TEST_THINNING == 1 ? 1 : 10))

static void a_large_damaged_segment_is_named_for_its_damage_and_all_before_it_is_valid(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_plain_layout(4 * KVS_MIB + 4096, 1);
    const kvstow_prompt *prompt = test_prompt(1, LARGE_SEGMENTS);
    kvstow_store_options options = {.dir = test_folder(), .ram_bytes = 256 * KVS_MIB};
    size_t mark = test_mark();
    test_save(test_open_with(options), layout, prompt);
    test_release_to(mark);
    assert_int_equal(test_resume(test_open_with(options), layout, prompt), LARGE_SEGMENTS);
    test_release_to(mark);

    char last[32];
    snprintf(last, sizeof last, "-%d.segment", LARGE_SEGMENTS - 1);
    test_flip_bit(test_file_in(options.dir, last), 100);
    uint64_t tokens = 0;
    assert_fails(KVSTOW_INCOMPLETE, "head",
                 test_try_resume(test_open_with(options), layout, prompt, &tokens));
    assert_int_equal(tokens, LARGE_SEGMENTS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(the_resumes_of_one_hit_read_each_object_once),
        DISK_TEST(so_do_resumes_that_each_have_a_hit_of_their_own),
        DISK_TEST(a_range_promotes_what_lies_before_it_and_nothing_after),
        DISK_TEST(a_short_range_does_not_pay_for_a_long_front),
        DISK_TEST(layers_of_a_conversation_that_fits_only_in_part_are_exact),
        DISK_TEST(a_large_damaged_segment_is_named_for_its_damage_and_all_before_it_is_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
