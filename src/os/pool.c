/* A queue of tasks, served in order by threads that start when they are needed. */
#include "os/pool.h"

#include "os/memory.h"
#include "os/report.h"
#include "os/thread.h"

struct kvs_pool {
    kvs_mutex lock;
    kvs_condition work;
    kvs_link queue;
    uint32_t queued, idle, started, most_threads;
    bool closing;
    kvs_thread threads[];
};

static void serve(void *argument)
{
    kvs_pool *pool = argument;
    kvs_lock(&pool->lock);
    while (pool->queued || !pool->closing) {
        if (!pool->queued) {
            kvs_wait(&pool->work, &pool->lock);
            continue;
        }
        kvs_task *task = KVS_OWNER(pool->queue.next, kvs_task, link);
        kvs_list_remove(&task->link);
        pool->queued--;
        pool->idle--;
        kvs_unlock(&pool->lock);
        task->run(task);
        kvs_lock(&pool->lock);
        pool->idle++;
    }
    kvs_unlock(&pool->lock);
}

kvstow_status kvs_pool_open(uint32_t most_threads, kvs_pool **pool)
{
    *pool = kvs_allocate(1, sizeof **pool + most_threads * sizeof(kvs_thread));
    if (!*pool)
        return KVSTOW_NO_MEMORY;
    kvs_mutex_init(&(*pool)->lock);
    kvs_condition_init(&(*pool)->work);
    kvs_list_init(&(*pool)->queue);
    (*pool)->most_threads = most_threads;
    return KVSTOW_OK;
}

void kvs_pool_close(kvs_pool *pool)
{
    if (!pool)
        return;
    kvs_lock(&pool->lock);
    pool->closing = true;
    kvs_wake_all(&pool->work);
    kvs_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->started; i++)
        kvs_thread_join(&pool->threads[i]);
    kvs_condition_destroy(&pool->work);
    kvs_mutex_destroy(&pool->lock);
    kvs_free(pool);
}

static kvstow_status submit(kvs_pool *pool, kvs_task *task, bool goes_first)
{
    kvs_lock(&pool->lock);
    if (pool->queued >= pool->idle && pool->started < pool->most_threads && !pool->closing &&
        kvs_system.start_thread(&pool->threads[pool->started], serve, pool)) {
        pool->started++;
        pool->idle++;
    }
    bool served = pool->started > 0;
    if (served) {
        kvs_list_append(goes_first ? pool->queue.next : &pool->queue, &task->link);
        pool->queued++;
        kvs_wake_one(&pool->work);
    }
    kvs_unlock(&pool->lock);
    return served ? KVSTOW_OK
                  : KVS_FAIL(KVSTOW_NO_MEMORY, "cannot start a thread; raise the process's limits");
}

kvstow_status kvs_pool_submit(kvs_pool *pool, kvs_task *task)
{
    return submit(pool, task, false);
}

kvstow_status kvs_pool_submit_first(kvs_pool *pool, kvs_task *task)
{
    return submit(pool, task, true);
}

bool kvs_pool_withdraw(kvs_pool *pool, kvs_task *task)
{
    kvs_lock(&pool->lock);
    bool queued = !kvs_list_empty(&task->link);
    if (queued) {
        kvs_list_remove(&task->link);
        pool->queued--;
    }
    kvs_unlock(&pool->lock);
    return queued;
}
