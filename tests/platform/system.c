/* Pages, memory figures, the clock, locks and conditions. */
#include "os/memory.h"
#include "os/thread.h"

#include <cmocka.h>
#include <string.h>

#define THREADS 4
#define TURNS 500

static void touching_keeps_bytes_and_discarding_keeps_the_neighbours(void **state)
{
    (void)state;
    size_t reserved_bytes = 64 * KVS_GIB, bytes = 2 * KVS_MIB;
    unsigned char *reserved = kvs_system.map(reserved_bytes);
    assert_non_null(reserved);
    assert_int_equal((uintptr_t)reserved % (2 * KVS_MIB), 0);
    unsigned char *memory = reserved + reserved_bytes - bytes;
    assert_true(kvs_system.commit(memory, bytes));

    memset(memory, 7, bytes);
    kvs_pages_touch(memory, bytes);
    assert_int_equal(memory[0], 7);
    assert_memory_equal(memory, memory + 1, bytes - 1);

    kvs_pages_discard(memory + 1, bytes - 2);
    assert_int_equal(memory[0], 7);
    assert_int_equal(memory[bytes - 1], 7);
    memset(memory, 9, bytes);
    assert_int_equal(memory[bytes / 2], 9);
    kvs_system.unmap(reserved, reserved_bytes);
}

static void an_impossible_mapping_is_refused(void **state)
{
    (void)state;
    assert_null(kvs_system.map(SIZE_MAX));
    assert_null(kvs_system.map(SIZE_MAX / 2));
}

static void the_machine_has_memory_and_cores(void **state)
{
    (void)state;
    kvs_memory_figures figures = {0};
    assert_true(kvs_system.read_memory(&figures));
    assert_true(figures.total_bytes >= 64 * KVS_MIB);
    assert_in_range(figures.available_bytes, 1, figures.total_bytes);
    assert_true(kvs_core_count() >= 1);
}

static void a_timed_wait_ends_no_sooner_than_its_deadline(void **state)
{
    (void)state;
    kvs_mutex mutex = KVS_MUTEX_INITIALIZER;
    kvs_condition condition;
    kvs_condition_init(&condition);
    uint64_t deadline_ns = kvs_deadline_ns(20);
    int waits = 0;
    kvs_lock(&mutex);
    while (kvs_wait_until(&condition, &mutex, deadline_ns))
        waits++;
    kvs_unlock(&mutex);
    assert_true(kvs_now_ns() >= deadline_ns);
    assert_in_range(waits, 0, 20);
    kvs_condition_destroy(&condition);
}

typedef struct relay {
    kvs_mutex mutex;
    kvs_condition changed;
    int seats, turn;
} relay;

static void take_turns(void *argument)
{
    relay *shared = argument;
    kvs_lock(&shared->mutex);
    int seat = shared->seats++;
    for (int i = 0; i < TURNS; i++) {
        while (shared->turn % THREADS != seat)
            kvs_wait_until(&shared->changed, &shared->mutex, UINT64_MAX);
        shared->turn++;
        kvs_wake_all(&shared->changed);
    }
    kvs_unlock(&shared->mutex);
}

static void threads_take_turns_through_a_condition(void **state)
{
    (void)state;
    relay shared = {0};
    kvs_mutex_init(&shared.mutex);
    kvs_condition_init(&shared.changed);
    kvs_thread threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_true(kvs_system.start_thread(&threads[i], take_turns, &shared));
    for (int i = 0; i < THREADS; i++)
        kvs_thread_join(&threads[i]);
    assert_int_equal(shared.turn, THREADS * TURNS);
    kvs_condition_destroy(&shared.changed);
    kvs_mutex_destroy(&shared.mutex);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(touching_keeps_bytes_and_discarding_keeps_the_neighbours),
        cmocka_unit_test(an_impossible_mapping_is_refused),
        cmocka_unit_test(the_machine_has_memory_and_cores),
        cmocka_unit_test(a_timed_wait_ends_no_sooner_than_its_deadline),
        cmocka_unit_test(threads_take_turns_through_a_condition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
