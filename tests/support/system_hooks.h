/* Hooks on the system table that count, fail and delay kvstow's requests. */
#ifndef TESTS_SUPPORT_SYSTEM_HOOKS_H
#define TESTS_SUPPORT_SYSTEM_HOOKS_H

#include "os/thread.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum test_request {
    TEST_HEAP = 1,
    TEST_PAGES = 2, /* Mapping and committing. */
    TEST_THREADS = 4,
    TEST_ANY_REQUEST = 7
} test_request;

/* Installs the hooks, and ends all faults. Call it first while kvstow has no threads. The system
 * then has 64 GiB of which 48 are free, whatever the machine has. */
void test_system_reset(void);

/* Refuses the nth of those requests from now, counted from 1, and all later ones if `for_good`. */
void test_system_fail(unsigned requests, uint64_t nth, bool for_good);

/* Stops refusing, and tells whether a request was refused. */
bool test_system_recover(void);

/* The figures stay as they are set, whatever kvstow takes. A total of 0 makes them unreadable. */
void test_system_set_memory(uint64_t total_bytes, uint64_t available_bytes);

/* Says for how long a reading of those figures may be used. At first that is no time. */
void test_system_let_memory_last(uint64_t duration_ms);

/* While it is on, kvstow's threads stop when they start or ask for heap memory. That keeps
 * operations pending, blocking calls too. Warm an open store first: warming allocates under a lock.
 */
void test_system_hold_threads(bool hold);

/* Starts a thread of the test's own, which is never held, refused or counted. */
bool test_system_start_thread(kvs_thread *thread, void (*run)(void *), void *argument);

/* Heap blocks, mappings and threads that kvstow has now. */
uint64_t test_system_live(unsigned requests);

void test_sleep_ms(uint64_t duration_ms);

#endif
