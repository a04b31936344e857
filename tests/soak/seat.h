/* One of an engine's seats: it serves conversations on one short-lived worker after another. */
#ifndef TESTS_SOAK_SEAT_H
#define TESTS_SOAK_SEAT_H

#include "runtime/rig/rig.h"

#include <pthread.h>

#define SEAT_MOST_MODELS 4

typedef struct seat {
    kvstow_store *store;
    door *copier; /* A store copies on its own threads, and a copier on the worker's lanes. */
    chat *chats[SEAT_MOST_MODELS];
    size_t chat_count;
    test_random random;
    pthread_t thread;
    uint64_t until_ns;
    uint64_t workers, verified_resumes, failed_calls;
    bool failed; /* It met wrong state, or a status that no fault explains. */
} seat;

/* Owned by the test. Seat 0 also has a model whose state is larger than `ram_bytes`. */
seat *seat_make(kvstow_store *store, door *copier, uint64_t ram_bytes, unsigned index,
                uint64_t seed);

void seat_start(seat *self, uint64_t until_ns);
void seat_join(seat *self);

#endif
