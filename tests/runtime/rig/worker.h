/* Threads of the engine's, and gates at which they meet the test. */
#ifndef TESTS_RUNTIME_WORKER_H
#define TESTS_RUNTIME_WORKER_H

#include "runtime/rig/door.h"

#include "os/thread.h"

#define NO_DEVICE (-1)

/* It opens once it has been knocked at so many times. */
typedef struct gate gate;

gate *gate_make(unsigned knocks);
void gate_knock(gate *barrier);
void gate_pass(gate *barrier);

typedef struct worker {
    /* It must not assert, since cmocka works on one thread only. Default: a round trip. */
    bool (*job)(struct worker *self);
    door *way;
    chat *talk;
    void *context;
    int device;  /* Selected first, unless it is NO_DEVICE. */
    gate *done;  /* If set, it knocks here after its job... */
    gate *leave; /* ...and waits here before it exits. */

    kvs_thread thread;
    bool running, succeeded;
} worker;

/* Owned by the test, which joins it at the latest when it releases its things. */
worker *worker_start(worker plan);

/* Whether its job succeeded and left the thread's device and capture mode as they were. */
bool worker_join(worker *self);

bool worker_run(worker plan);

#endif
