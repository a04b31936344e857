/* The process's peak resident memory stays within the budget and its stated overhead. */
#include "support/support.h"

#include <sys/resource.h>

#define BUDGET_BYTES (96 * KVS_MIB)

/* What the process takes without a store. That of qemu includes the emulator. */
#ifdef TEST_EMULATED
#define BARE_BYTES (64 * KVS_MIB)
#else
#define BARE_BYTES (32 * KVS_MIB)
#endif

static uint64_t peak_resident_bytes(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return (uint64_t)usage.ru_maxrss * KVS_KIB;
}

static void parking_ten_times_the_budget_stays_within_it(void **state)
{
    (void)state;
    const kvstow_layout *layout = test_recurrent_layout(8 * KVS_KIB, KVS_MIB, 0);
    test_engine *engine = test_engine_after(layout, test_prompt(0, 1000));
    uint64_t before_bytes = peak_resident_bytes();
    kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = BUDGET_BYTES});
    for (uint64_t chat = 1; test_stats(store).parked_bytes < 10 * BUDGET_BYTES; chat++) {
        engine->request.prompt = test_prompt(chat, 500 + chat * 37 % 500);
        assert_ok(kvstow_park(store, &engine->request, &engine->placement, NULL));
    }
    assert_in_range(peak_resident_bytes() - before_bytes, BUDGET_BYTES / 2,
                    BUDGET_BYTES + BUDGET_BYTES / 20 + 128 * KVS_MIB);
}

/* Chats with running state alone cost mostly index. */
static void park_chats(kvstow_store *store, uint64_t running_bytes, uint64_t first_chat,
                       uint64_t chats)
{
    kvstow_region region = test_running_region(running_bytes);
    test_engine *engine =
        test_engine_after(test_layout((kvstow_layout_spec){.regions = &region, .region_count = 1}),
                          test_prompt(0, 1));
    for (uint64_t chat = first_chat; chat < first_chat + chats; chat++) {
        size_t mark = test_mark();
        engine->request.prompt = test_prompt(chat, 4000);
        assert_ok(kvstow_park(store, &engine->request, &engine->placement, NULL));
        /* Hits scatter what stays among what is evicted. */
        kvstow_hit *hit = NULL;
        kvstow_find(store, engine->request.layout, test_prompt(chat - chat * 7919 % 3000, 4000),
                    UINT64_MAX, &hit, NULL);
        kvstow_hit_release(hit);
        test_release_to(mark);
    }
}

static void small_and_large_parks_stay_within_it_in_any_order(void **state)
{
    (void)state;
    uint64_t budget_bytes = 2 * BUDGET_BYTES;
    kvstow_store *store = test_store((kvstow_store_options){.ram_bytes = budget_bytes});
    for (uint64_t round = 1; round <= 2; round++) {
        park_chats(store, 64, round * 100000, 6000);
        park_chats(store, 4 * KVS_MIB, round * 100000, 60);
    }
    assert_in_range(peak_resident_bytes(), budget_bytes * 9 / 10,
                    budget_bytes + budget_bytes / 10 + BARE_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(parking_ten_times_the_budget_stays_within_it),
        TEST(small_and_large_parks_stay_within_it_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
