/* Parks and resumes through either a bare copier or a store, so that one test covers both. Apart
 * from door_open and door_close, these assert nothing and may run on any thread. */
#ifndef TESTS_RUNTIME_DOOR_H
#define TESTS_RUNTIME_DOOR_H

#include "runtime/rig/chat.h"

#include <stdatomic.h>

typedef struct door {
    kvstow_copier *copier; /* One of these two. */
    kvstow_store *store;
    atomic_uint warnings;
} door;

/* Owned by the test. It names no back end, so kvstow must find the fake. A store gets 4 MiB if
 * `ram_bytes` is 0. */
door *door_open(kvstow_copier_options options, uint64_t ram_bytes);
door *door_open_plain(void);

/* No thread of kvstow's then watches queued copies with pinned memory, so nothing else makes the
 * fake run them. */
door *door_open_without_kernel(void);

void door_close(door *way);

kvstow_status door_park(door *way, chat *talk);

/* `result` may be NULL. Only a store fills it. */
kvstow_status door_resume(door *way, chat *talk, kvstow_result *result);

/* Poisons the destination, resumes and compares. It prints what goes wrong. */
bool door_resumes_exactly(door *way, chat *talk);

/* The same after a park. */
bool door_round_trip(door *way, chat *talk);

/* For a copier: kvstow_copy_queue of the park or of the resume. */
kvstow_status door_queue(door *way, chat *talk, kvstow_direction direction);

kvstow_copier_stats door_stats(door *way);

#endif
