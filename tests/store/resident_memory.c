/* The process's peak resident memory stays within the budget and its stated overhead. */
#include "support/support.h"

#include <sys/resource.h>

#define BUDGET_BYTES (96 * KVS_MIB)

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(parking_ten_times_the_budget_stays_within_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
