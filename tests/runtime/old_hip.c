/* A HIP older than release 6 is refused by name, since its constants differ. */
#include "runtime/rig/rig.h"

static void hip_5_is_refused_and_never_called(void **state)
{
    (void)state;
    kvstow_copier *copier = NULL;
    kvstow_copier_options options = {.size = sizeof options, .backend_name = "hip"};
    assert_fails(KVSTOW_UNAVAILABLE, "ROCm 6", kvstow_copier_open(&options, &copier));
    assert_status(KVSTOW_UNAVAILABLE, door_park(door_open_plain(), chat_make((chat_spec){0})));
    assert_int_equal(rig_ledger().calls[FAKE_OTHER], 0);
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {BOTH_TESTS(hip_5_is_refused_and_never_called)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
