/* Spreads a loop over a pool's threads. */
#include "os/spread.h"

#include "os/memory.h"
#include "os/report.h"
#include "os/thread.h"

typedef struct loop {
    kvs_step_fn step;
    void *context;
    size_t count;
    kvs_mutex lock;
    kvs_condition idle;
    size_t next, running;
    kvs_failure failure;
} loop;

typedef struct worker {
    kvs_task task;
    loop *shared;
    size_t number;
    bool submitted;
} worker;

static void run_worker(kvs_task *task)
{
    const worker *self = KVS_OWNER(task, worker, task);
    loop *shared = self->shared;
    kvs_lock(&shared->lock);
    while (shared->next < shared->count && !shared->failure.status) {
        size_t index = shared->next++;
        kvs_unlock(&shared->lock);
        kvstow_status status = shared->step(shared->context, index, self->number);
        kvs_lock(&shared->lock);
        kvs_failure_keep(&shared->failure, status);
    }
    shared->running--;
    kvs_wake_all(&shared->idle);
    kvs_unlock(&shared->lock);
}

kvstow_status kvs_spread(kvs_pool *pool, size_t width, size_t count, kvs_step_fn step,
                         void *context)
{
    width = kvs_min(kvs_min(width, count), KVS_WIDEST_SPREAD);
    if (!width)
        return KVSTOW_OK;
    loop shared = {.step = step, .context = context, .count = count, .running = width};
    kvs_mutex_init(&shared.lock);
    kvs_condition_init(&shared.idle);
    worker workers[KVS_WIDEST_SPREAD];
    for (size_t i = 0; i < width; i++) {
        workers[i] = (worker){.task.run = run_worker, .shared = &shared, .number = i};
        workers[i].submitted = i && !kvs_pool_submit(pool, &workers[i].task);
    }
    run_worker(&workers[0].task);
    size_t never_begun = 0;
    for (size_t i = 1; i < width; i++)
        never_begun += !workers[i].submitted || kvs_pool_withdraw(pool, &workers[i].task);
    kvs_lock(&shared.lock);
    while (shared.running > never_begun)
        kvs_wait(&shared.idle, &shared.lock);
    kvs_unlock(&shared.lock);
    kvs_condition_destroy(&shared.idle);
    kvs_mutex_destroy(&shared.lock);
    return kvs_failure_raise(&shared.failure);
}
