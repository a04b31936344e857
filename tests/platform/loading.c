/* Run-time libraries, and the thread-exit hook when its library or its process goes away. */
#include "os/library.h"
#include "os/thread.h"
#include "os/thread_exit.h"

#include <cmocka.h>
#include <kvstow/status.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define open_plugin() LoadLibraryA(PLUGIN_PATH)
#define close_plugin(plugin) FreeLibrary(plugin)
#else
#include <dlfcn.h>
#define open_plugin() dlopen(PLUGIN_PATH, RTLD_NOW | RTLD_LOCAL)
#define close_plugin(plugin) dlclose(plugin)
#endif

typedef bool (*count_exit_fn)(int *exits);

static void run_on_a_thread(void (*run)(void *), void *argument)
{
    kvs_thread thread;
    assert_true(kvs_system.start_thread(&thread, run, argument));
    kvs_thread_join(&thread);
}

static void a_library_that_is_not_loaded_is_not_found(void **state)
{
    (void)state;
    assert_null(kvs_library_find_loaded("platform_plugin", "plugin_count_exit"));
}

static void hook_then_unload(void *exits)
{
    void *plugin = open_plugin();
    if (!plugin)
        return;
    ((count_exit_fn)kvs_library_function(plugin, "plugin_count_exit"))(exits);
    close_plugin(plugin);
}

static void a_hook_survives_the_unloading_of_its_library(void **state)
{
    (void)state;
    int exits = 0;
    run_on_a_thread(hook_then_unload, &exits);
    assert_int_equal(exits, 1);
}

static void a_loaded_library_is_found_by_prefix_and_symbol(void **state)
{
    (void)state;
    kvs_library *library = kvs_library_load(PLUGIN_PATH);
    assert_non_null(library);
    assert_ptr_equal(kvs_library_find_loaded("platform_plug", "plugin_count_exit"), library);
    assert_null(kvs_library_find_loaded("platform_plug", "absent"));
    assert_null(kvs_library_find_loaded("latform_plug", "plugin_count_exit"));
    assert_null(kvs_library_function(library, "absent"));

    char path[1024], cut[4];
    kvs_library_path(library, path, sizeof path);
    assert_non_null(strstr(path, "platform_plugin"));
    kvs_library_path(library, cut, sizeof cut);
    assert_int_equal(strlen(cut), sizeof cut - 1);
    assert_memory_equal(cut, path, sizeof cut - 1);
}

static void a_missing_library_is_named(void **state)
{
    (void)state;
    assert_null(kvs_library_load("absent-\xc3\xa9.library"));
    assert_non_null(strstr(kvstow_message(), "absent-\xc3\xa9.library: "));
}

static void append_one(void *digits)
{
    *(int *)digits = *(int *)digits * 10 + 1;
}

static void append_two(void *digits)
{
    *(int *)digits = *(int *)digits * 10 + 2;
}

static void hook_one_then_two(void *digits)
{
    kvs_at_thread_exit(append_one, digits);
    kvs_at_thread_exit(append_two, digits);
}

static void hooks_run_last_first(void **state)
{
    (void)state;
    int digits = 0;
    run_on_a_thread(hook_one_then_two, &digits);
    assert_int_equal(digits, 21);
}

typedef struct errand {
    kvs_thread helper;
    kvs_mutex lock;
    kvs_condition changed;
    bool done, awaited;
} errand;

static void do_errand(void *argument)
{
    errand *shared = argument;
    kvs_lock(&shared->lock);
    shared->done = true;
    kvs_wake_all(&shared->changed);
    kvs_unlock(&shared->lock);
}

static void await_errand(void *argument)
{
    errand *shared = argument;
    uint64_t deadline_ns = kvs_deadline_ns(30000);
    kvs_lock(&shared->lock);
    while (!shared->done && kvs_wait_until(&shared->changed, &shared->lock, deadline_ns))
        continue;
    shared->awaited = shared->done;
    kvs_unlock(&shared->lock);
}

static void start_errand_and_exit(void *argument)
{
    errand *shared = argument;
    if (kvs_at_thread_exit(await_errand, shared))
        kvs_system.start_thread(&shared->helper, do_errand, shared);
}

static void a_hook_can_wait_for_a_thread_that_was_started_just_before(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++) {
        errand shared = {.lock = KVS_MUTEX_INITIALIZER};
        kvs_condition_init(&shared.changed);
        run_on_a_thread(start_errand_and_exit, &shared);
        kvs_thread_join(&shared.helper);
        kvs_condition_destroy(&shared.changed);
        assert_true(shared.awaited);
    }
}

#ifdef _WIN32
typedef struct fibers {
    void *first;
    int digits;
} fibers;

static void WINAPI hook_and_switch_back(void *argument)
{
    fibers *both = argument;
    kvs_at_thread_exit(append_one, &both->digits);
    SwitchToFiber(both->first);
}

static void delete_a_fiber(void *argument)
{
    fibers *both = argument;
    both->first = ConvertThreadToFiber(NULL);
    kvs_at_thread_exit(append_two, &both->digits);
    void *second = CreateFiber(0, hook_and_switch_back, both);
    SwitchToFiber(second);
    DeleteFiber(second);
}

static void deleting_a_fiber_is_not_taken_for_the_exit_of_its_thread(void **state)
{
    (void)state;
    fibers both = {0};
    run_on_a_thread(delete_a_fiber, &both);
    assert_int_equal(both.digits, 2);
}
#endif

static void fail_the_program(void *argument)
{
    (void)argument;
#ifdef _WIN32
    TerminateProcess(GetCurrentProcess(), EXIT_FAILURE);
#else
    _Exit(EXIT_FAILURE);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_that_is_not_loaded_is_not_found),
        cmocka_unit_test(a_hook_survives_the_unloading_of_its_library),
        cmocka_unit_test(a_loaded_library_is_found_by_prefix_and_symbol),
        cmocka_unit_test(a_missing_library_is_named),
        cmocka_unit_test(hooks_run_last_first),
        cmocka_unit_test(a_hook_can_wait_for_a_thread_that_was_started_just_before),
#ifdef _WIN32
        cmocka_unit_test(deleting_a_fiber_is_not_taken_for_the_exit_of_its_thread),
#endif
    };
    /* The exit status checks that no hook runs once the process is exiting. */
    if (!kvs_at_thread_exit(fail_the_program, NULL))
        return EXIT_FAILURE;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
