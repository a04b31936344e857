/* Random calls over random layouts and placements agree with the reference model, byte for byte. */
#include "store/trial.h"

static trial_settings roomy(test_random *random)
{
    (void)random;
    return (trial_settings){.options = {.ram_bytes = 64 * KVS_MIB, .kept_checkpoints = 1000}};
}

static trial_settings tight(test_random *random)
{
    uint64_t ram_bytes = test_random_between(random, 64, 1024) * KVS_KIB;
    uint64_t kept = test_random_between(random, 0, 3);
    return (trial_settings){.options = {.ram_bytes = ram_bytes, .kept_checkpoints = kept},
                            .evicts = true};
}

static void hits_have_the_exact_length_when_nothing_is_evicted(void **state)
{
    (void)state;
    trials_run(150 / TEST_THINNING, roomy);
}

static void evictions_spare_what_is_held_and_never_give_wrong_state(void **state)
{
    (void)state;
    trials_run(150 / TEST_THINNING, tight);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRIAL_TEST(hits_have_the_exact_length_when_nothing_is_evicted),
        TRIAL_TEST(evictions_spare_what_is_held_and_never_give_wrong_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
