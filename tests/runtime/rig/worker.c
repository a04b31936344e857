/* Runs jobs on short-lived threads. */
#include "runtime/rig/rig.h"

struct gate {
    kvs_mutex lock;
    kvs_condition opened;
    unsigned knocks;
};

static void release_gate(void *thing)
{
    gate *barrier = thing;
    kvs_condition_destroy(&barrier->opened);
    kvs_mutex_destroy(&barrier->lock);
}

gate *gate_make(unsigned knocks)
{
    gate *barrier = test_allocate(1, sizeof *barrier);
    kvs_mutex_init(&barrier->lock);
    kvs_condition_init(&barrier->opened);
    barrier->knocks = knocks;
    return test_own(barrier, release_gate);
}

void gate_knock(gate *barrier)
{
    kvs_lock(&barrier->lock);
    barrier->knocks -= barrier->knocks > 0;
    kvs_wake_all(&barrier->opened);
    kvs_unlock(&barrier->lock);
}

void gate_pass(gate *barrier)
{
    kvs_lock(&barrier->lock);
    while (barrier->knocks)
        kvs_wait(&barrier->opened, &barrier->lock);
    kvs_unlock(&barrier->lock);
}

/* A worker without a device leaves the runtime alone, so kvstow makes the thread's first call. */
static bool is_as_selected(const worker *self)
{
    if (self->device == NO_DEVICE)
        return true;
    fake_thread_state state = gpu->thread_state();
    return state.device == self->device && state.context_depth == 1 &&
           state.capture_mode == FAKE_CAPTURE_GLOBAL;
}

static void run_worker(void *argument)
{
    worker *self = argument;
    if (self->device != NO_DEVICE)
        gpu->select(self->device);
    bool succeeded = self->job ? self->job(self) : door_round_trip(self->way, self->talk);
    self->succeeded = succeeded && is_as_selected(self);
    test_release_to(0);
    if (self->done)
        gate_knock(self->done);
    if (self->leave)
        gate_pass(self->leave);
}

bool worker_join(worker *self)
{
    if (self->running)
        kvs_thread_join(&self->thread);
    self->running = false;
    return self->succeeded;
}

static void release_worker(void *thing)
{
    worker *self = thing;
    if (self->leave)
        gate_knock(self->leave);
    worker_join(self);
}

worker *worker_start(worker plan)
{
    worker *self = test_allocate(1, sizeof *self);
    *self = plan;
    self->running = true;
    assert_true(kvs_system.start_thread(&self->thread, run_worker, self));
    return test_own(self, release_worker);
}

bool worker_run(worker plan)
{
    size_t mark = test_mark();
    bool succeeded = worker_join(worker_start(plan));
    test_release_to(mark);
    return succeeded;
}
