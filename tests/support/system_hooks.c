/* Hooks on the system table. Their counters are relaxed, so that they hide no race from TSan. */
#include "support/system_hooks.h"

#include "os/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef _Atomic uint64_t counter;

typedef struct thread_start {
    void (*run)(void *);
    void *argument;
} thread_start;

static kvs_system_table real;
static counter live_blocks, live_mappings, live_threads;
static counter failing_requests, first_refused, last_refused, requests_seen, refusals;
static counter total_memory, available_memory, memory_lasting_ms, holding_threads;

static _Thread_local bool started_by_hook;

static uint64_t get(counter *value)
{
    return atomic_load_explicit(value, memory_order_relaxed);
}

static uint64_t add(counter *value, int change)
{
    return atomic_fetch_add_explicit(value, (uint64_t)change, memory_order_relaxed) + change;
}

static bool refuses(test_request request)
{
    if (!(get(&failing_requests) & request))
        return false;
    uint64_t nth = add(&requests_seen, 1);
    if (nth < get(&first_refused) || nth > get(&last_refused))
        return false;
    add(&refusals, 1);
    return true;
}

static void pause_while_held(void)
{
    while (started_by_hook && get(&holding_threads))
        test_sleep_ms(1);
}

static void *reallocate(void *memory, size_t bytes)
{
    pause_while_held();
    void *resized = refuses(TEST_HEAP) ? NULL : real.reallocate(memory, bytes);
    add(&live_blocks, resized && !memory);
    return resized;
}

static void release(void *memory)
{
    add(&live_blocks, memory ? -1 : 0);
    real.free(memory);
}

static void *map(size_t bytes)
{
    void *memory = refuses(TEST_PAGES) ? NULL : real.map(bytes);
    add(&live_mappings, memory != NULL);
    return memory;
}

static bool commit(void *memory, size_t bytes)
{
    return !refuses(TEST_PAGES) && real.commit(memory, bytes);
}

static void unmap(void *memory, size_t bytes)
{
    add(&live_mappings, -1);
    real.unmap(memory, bytes);
}

static bool read_memory(kvs_memory_figures *figures)
{
    if (!get(&total_memory))
        return false;
    *figures =
        (kvs_memory_figures){get(&total_memory), get(&available_memory), get(&memory_lasting_ms)};
    return true;
}

static void run_thread(void *argument)
{
    thread_start start = *(thread_start *)argument;
    free(argument);
    started_by_hook = true;
    pause_while_held();
    start.run(start.argument);
    add(&live_threads, -1);
}

static bool start_thread(kvs_thread *thread, void (*run)(void *), void *argument)
{
    thread_start *start = refuses(TEST_THREADS) ? NULL : malloc(sizeof *start);
    if (!start)
        return false;
    *start = (thread_start){run, argument};
    add(&live_threads, 1);
    if (real.start_thread(thread, run_thread, start))
        return true;
    add(&live_threads, -1);
    free(start);
    return false;
}

void test_system_reset(void)
{
    if (!real.reallocate) {
        real = kvs_system;
        kvs_system.reallocate = reallocate;
        kvs_system.free = release;
        kvs_system.map = map;
        kvs_system.commit = commit;
        kvs_system.unmap = unmap;
        kvs_system.read_memory = read_memory;
        kvs_system.start_thread = start_thread;
    }
    test_system_recover();
    test_system_hold_threads(false);
    test_system_let_memory_last(0);
    test_system_set_memory(64 * KVS_GIB, 48 * KVS_GIB);
}

void test_system_fail(unsigned requests, uint64_t nth, bool for_good)
{
    test_system_recover();
    requests_seen = 0;
    first_refused = nth;
    last_refused = for_good ? UINT64_MAX : nth;
    failing_requests = requests;
}

bool test_system_recover(void)
{
    failing_requests = 0;
    return atomic_exchange(&refusals, 0) > 0;
}

void test_system_set_memory(uint64_t total_bytes, uint64_t available_bytes)
{
    available_memory = available_bytes;
    total_memory = total_bytes;
}

void test_system_let_memory_last(uint64_t duration_ms)
{
    memory_lasting_ms = duration_ms;
}

void test_system_hold_threads(bool hold)
{
    holding_threads = hold;
}

bool test_system_start_thread(kvs_thread *thread, void (*run)(void *), void *argument)
{
    return real.start_thread(thread, run, argument);
}

uint64_t test_system_live(unsigned requests)
{
    return (requests & TEST_HEAP ? get(&live_blocks) : 0) +
           (requests & TEST_PAGES ? get(&live_mappings) : 0) +
           (requests & TEST_THREADS ? get(&live_threads) : 0);
}

void test_sleep_ms(uint64_t duration_ms)
{
    kvs_mutex mutex;
    kvs_condition never;
    kvs_mutex_init(&mutex);
    kvs_condition_init(&never);
    uint64_t deadline_ns = kvs_deadline_ns(duration_ms);
    kvs_lock(&mutex);
    while (kvs_wait_until(&never, &mutex, deadline_ns))
        continue;
    kvs_unlock(&mutex);
    kvs_condition_destroy(&never);
    kvs_mutex_destroy(&mutex);
}
