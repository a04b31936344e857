/* Power loss after every step that writes. */
#include "disk/power_model.h"
#include "disk/stores.h"

typedef enum action {
    SAVE,
    PIN,
    RESTART,
    PURGE,
    REMOVE,
    END
} action;

/* What a store may find of the conversation while the step runs. */
typedef struct step {
    action what;
    uint64_t tokens;
    uint64_t at_least, at_most;
    bool is_pinned;
} step;

static const step story[] = {
    {SAVE, 10, 0, 10, false},   {SAVE, 20, 10, 20, false},  {PIN, 10, 20, 20, false},
    {RESTART, 0, 20, 20, true}, {PURGE, 10, 10, 20, true},  {RESTART, 0, 10, 10, true},
    {SAVE, 14, 10, 14, true},   {REMOVE, 14, 10, 14, true}, {END, 0, 10, 10, true},
};

static void tell_story(const char *dir, const kvstow_layout *layout)
{
    kvstow_store *store = test_open(dir);
    for (unsigned stage = 0; stage < COUNT_OF(story); stage++) {
        const step *now = &story[stage];
        const kvstow_prompt *prompt = test_prompt(1, now->tokens);
        test_power_set_stage(stage);
        if (now->what == SAVE)
            test_save(store, layout, prompt);
        else if (now->what == PIN)
            assert_ok(kvstow_pin(store, layout, prompt));
        else if (now->what == RESTART)
            store = test_restart(store, dir);
        else if (now->what == PURGE)
            assert_ok(kvstow_purge(store, layout, prompt, now->tokens));
        else if (now->what == REMOVE)
            assert_ok(kvstow_remove(store, layout, prompt));
    }
    assert_ok(test_close(store));
}

static void check_image(const test_image *image, const kvstow_layout *layout)
{
    const step *now = &story[test_image_stage(image)];
    const char *dir = test_folder();
    test_image_unpack(image, dir);
    kvstow_store *store = test_open(dir);
    assert_in_range(test_resume(store, layout, test_prompt(1, 20)), now->at_least, now->at_most);
    assert_int_equal(test_stats(store).damaged_objects, 0);
    test_assert_sound(store, dir);
    if (now->is_pinned)
        assert_ok(kvstow_unpin(store, layout, test_prompt(1, 10)));
}

static void lose_power_at_every_step(const kvstow_layout *layout, unsigned stride)
{
    const char *dir = test_folder();
    test_power_watch(dir, test_setting("KVSTOW_TEST_SEED", 1));
    tell_story(dir, layout);
    unsigned count = 0;
    stride = (unsigned)test_stride(stride);
    for (const test_image *image = test_power_finish(); image; image = test_image_next(image)) {
        size_t mark = test_mark();
        if (count++ % stride == 0)
            check_image(image, layout);
        test_release_to(mark);
    }
    print_message("%u images\n", count);
    assert_true(count > 400);
}

static void what_was_promised_of_a_hybrid_survives_any_power_loss(void **state)
{
    (void)state;
    lose_power_at_every_step(test_hybrid_layout(16), 1);
}

static void what_was_promised_of_rows_survives_power_loss(void **state)
{
    (void)state;
    lose_power_at_every_step(test_plain_layout(100, 16), 5);
}

/* Their groups overlap, and what a whole chunk replaces is removed behind them. */
static void chats_that_are_written_together_survive_power_loss(void **state)
{
    (void)state;
    enum {
        CHATS = 6,
        TURN_TOKENS = 8,
        TURNS = 3
    };
    const kvstow_layout *layout = test_plain_layout(100, 2 * TURN_TOKENS);
    const char *dir = test_folder();
    test_power_watch(dir, test_setting("KVSTOW_TEST_SEED", 1));
    kvstow_store *store = test_open(dir);
    for (unsigned turns = 1; turns <= TURNS; turns++) {
        for (uint64_t chat = 0; chat < CHATS; chat++)
            assert_ok(
                test_park(store, layout, test_prompt(chat, (uint64_t)turns * TURN_TOKENS), NULL));
        assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
        test_power_set_stage(turns);
    }
    assert_ok(test_close(store));
    uint64_t count = 0, stride = test_stride(5);
    for (const test_image *image = test_power_finish(); image; image = test_image_next(image)) {
        if (count++ % stride)
            continue;
        size_t mark = test_mark();
        dir = test_folder();
        test_image_unpack(image, dir);
        store = test_open(dir);
        for (uint64_t chat = 0; chat < CHATS; chat++)
            assert_true(test_resume(store, layout, test_prompt(chat, 100)) >=
                        (uint64_t)test_image_stage(image) * TURN_TOKENS);
        assert_int_equal(test_stats(store).damaged_objects, 0);
        test_assert_sound(store, dir);
        test_release_to(mark);
    }
    assert_true(count > 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(what_was_promised_of_a_hybrid_survives_any_power_loss),
        DISK_TEST(what_was_promised_of_rows_survives_power_loss),
        DISK_TEST(chats_that_are_written_together_survive_power_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
