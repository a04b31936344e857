/* A forked child cannot use its parent's store, and a process may exit without closing one. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILD_DEADLINE_S 60

static void assert_child_succeeds(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool all_calls_say_closed(kvstow_store *store, kvstow_hit *hit, kvstow_operation *park,
                                 const test_engine *engine)
{
    const kvstow_layout *layout = engine->request.layout;
    const kvstow_prompt *prompt = engine->request.prompt;
    kvstow_hit *other = NULL;
    kvstow_store_stats stats = {.size = sizeof stats};
    const kvstow_status statuses[] = {
        kvstow_park(store, &engine->request, &engine->placement, NULL),
        kvstow_find(store, layout, prompt, 10, &other, NULL),
        kvstow_probe(store, layout, prompt, 10, NULL),
        kvstow_pin(store, layout, prompt),
        kvstow_unpin(store, layout, prompt),
        kvstow_remove(store, layout, prompt),
        kvstow_purge(store, layout, NULL, 0),
        kvstow_store_warm(store, KVS_MIB, KVSTOW_FOREVER),
        kvstow_store_flush(store, KVSTOW_FOREVER),
        kvstow_store_get_stats(store, &stats, NULL),
        kvstow_resume(hit, &engine->placement, NULL),
        kvstow_hit_shorten(hit, 10, NULL),
        kvstow_park_part(park, &engine->placement),
        test_wait(park)};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        if (statuses[i] != KVSTOW_CLOSED)
            return false;
    }
    return true;
}

static void a_forked_child_is_refused_and_the_parent_goes_on(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    const kvstow_layout *layout = test_hybrid_layout(16);
    assert_ok(test_wait(test_park_start(store, test_engine_after(layout, test_prompt(1, 50)))));
    kvstow_hit *hit = test_find(store, layout, test_prompt(1, 50));
    test_engine *engine = test_engine_after(layout, test_prompt(1, 90));
    kvstow_operation *park = test_park_begin(store, engine);
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_DEADLINE_S);
        bool refused = all_calls_say_closed(store, hit, park, engine);
        kvstow_operation_cancel(park);
        kvstow_operation_release(park);
        kvstow_hit_release(hit);
        kvstow_store_close(store);
        _exit(refused ? 0 : 1);
    }
    assert_child_succeeds(child);
    assert_ok(kvstow_park_part(park, &engine->placement));
    assert_int_equal(test_resume_hit(hit, layout, test_prompt(1, 50)), 50);
    assert_int_equal(test_resume(store, layout, test_prompt(1, 90)), 90);
}

static void a_process_exits_with_its_store_open_and_an_operation_stalled(void **state)
{
    (void)state;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_DEADLINE_S);
        test_system_hold_threads(true);
        test_park_start(test_store((kvstow_store_options){0}),
                        test_engine_after(test_hybrid_layout(16), test_prompt(1, 50)));
        exit(0);
    }
    assert_child_succeeds(child);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_forked_child_is_refused_and_the_parent_goes_on),
        TEST(a_process_exits_with_its_store_open_and_an_operation_stalled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
