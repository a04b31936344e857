/* A process that exits, unloads kvstow or forks at an awkward moment. It passes by ending in time
 * with status 0. Its arguments are a scenario, a fake runtime and the plug-in. */
#include "runtime/process/plugin.h"
#include "runtime/rig/load.h"

#include "os/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#define WORKERS 3
#define CHECK(condition) check(condition, #condition, __LINE__)

static const fake_gpu *gpu;
static void *library;
static plugin kvstow;

static kvs_thread workers[WORKERS];
static kvs_mutex lock = KVS_MUTEX_INITIALIZER;
static kvs_condition changed;
static int ready_workers, dismissed;

static void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: not true: %s\n", line, condition);
    _Exit(EXIT_FAILURE);
}

static fake_ledger ledger(void)
{
    fake_ledger now;
    gpu->read_ledger(&now);
    return now;
}

static void count_up(int *count)
{
    kvs_lock(&lock);
    ++*count;
    kvs_wake_all(&changed);
    kvs_unlock(&lock);
}

static void await_count(const int *count, int least)
{
    kvs_lock(&lock);
    while (*count < least)
        kvs_wait(&changed, &lock);
    kvs_unlock(&lock);
}

static void use_both(void)
{
    CHECK(kvstow.copy(NULL) == KVSTOW_OK);
    CHECK(kvstow.park(NULL) == KVSTOW_OK);
}

static void work_and_idle(void *unused)
{
    (void)unused;
    use_both();
    count_up(&ready_workers);
    await_count(&dismissed, 1);
}

/* Calls may fail once the process is exiting, but must not crash or keep it from ending. */
static void work_for_good(void *unused)
{
    (void)unused;
    use_both();
    count_up(&ready_workers);
    while (kvstow.copy(NULL) == KVSTOW_OK && kvstow.park(NULL) == KVSTOW_OK)
        continue;
    await_count(&dismissed, 1);
}

static void start_workers(void (*run)(void *))
{
    for (int i = 0; i < WORKERS; i++)
        CHECK(kvs_system.start_thread(&workers[i], run, NULL));
    await_count(&ready_workers, WORKERS);
    CHECK(ledger().streams >= WORKERS);
}

static void join_workers(void)
{
    count_up(&dismissed);
    for (int i = 0; i < WORKERS; i++)
        kvs_thread_join(&workers[i]);
}

static void run_on_a_thread(void (*run)(void *))
{
    kvs_thread thread;
    CHECK(kvs_system.start_thread(&thread, run, NULL));
    kvs_thread_join(&thread);
}

static void *stalled_stream(void)
{
    void *stream = gpu->create_stream(0);
    gpu->hold(0, stream);
    return stream;
}

static void check_nothing_is_left(void)
{
    fake_ledger now = ledger();
    CHECK(now.streams + now.events + now.pinned_ranges + now.context_references == 0);
}

/* ---- Scenarios ----------------------------------------------------------------------------- */

static void exit_after_close(void)
{
    start_workers(work_and_idle);
    kvstow.close();
    check_nothing_is_left();
}

static void exit_without_close(void)
{
    start_workers(work_and_idle);
}

static void exit_while_workers_copy(void)
{
    start_workers(work_for_good);
}

static void exit_with_a_stalled_device(void)
{
    CHECK(kvstow.start(stalled_stream()) == KVSTOW_OK);
    CHECK(ledger().queued > 0);
}

static void work_and_exit(void *unused)
{
    (void)unused;
    use_both();
    exit(EXIT_SUCCESS);
}

static void exit_from_a_worker(void)
{
    start_workers(work_and_idle);
    run_on_a_thread(work_and_exit);
    CHECK(!"the process has ended");
}

static void unload_after_close(void)
{
    start_workers(work_and_idle);
    kvstow.close();
    unload_library(library);
    join_workers();
    check_nothing_is_left();
}

static void unload_without_close(void)
{
    start_workers(work_and_idle);
    uint64_t streams = ledger().streams;
    unload_library(library);
    join_workers();
    CHECK(ledger().streams <= streams - WORKERS);
}

#ifndef _WIN32
/* The fake ends a child that calls it with a status of its own. */
static void fork_and_wait(void *unused)
{
    (void)unused;
    use_both();
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(60);
        CHECK(kvstow.copy(NULL) == KVSTOW_CLOSED);
        CHECK(kvstow.park(NULL) == KVSTOW_CLOSED);
        kvstow.close();
        exit(EXIT_SUCCESS);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
    use_both();
}

static void fork_with_live_lanes(void)
{
    start_workers(work_and_idle);
    fork_and_wait(NULL);
    run_on_a_thread(fork_and_wait);
    join_workers();
    kvstow.close();
    check_nothing_is_left();
}
#endif

#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(exit_after_close),        SCENARIO(exit_without_close),
    SCENARIO(exit_while_workers_copy), SCENARIO(exit_with_a_stalled_device),
    SCENARIO(exit_from_a_worker),      SCENARIO(unload_after_close),
    SCENARIO(unload_without_close),
#ifndef _WIN32
    SCENARIO(fork_with_live_lanes),
#endif
};

int main(int argument_count, char **arguments)
{
    CHECK(argument_count == 4);
    size_t i = 0;
    while (strcmp(scenarios[i].name, arguments[1]) != 0)
        CHECK(++i < sizeof scenarios / sizeof *scenarios);
    kvs_condition_init(&changed);
    gpu = load_fake(arguments[2]);
    library = load_library(arguments[3]);
    kvstow = *((plugin_get_fn)load_function(library, "plugin_get"))();
    CHECK(kvstow.open(gpu) == KVSTOW_OK);
    use_both();
    scenarios[i].run();
    CHECK(ledger().violations == 0);
    return EXIT_SUCCESS;
}
