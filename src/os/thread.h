/* Threads, locks and conditions. */
#ifndef KVS_OS_THREAD_H
#define KVS_OS_THREAD_H

#include "os/system.h"

#ifdef _WIN32
typedef struct kvs_mutex {
    void *native;
} kvs_mutex;
typedef struct kvs_condition {
    void *native;
} kvs_condition;
typedef void *kvs_native_thread;
#define KVS_MUTEX_INITIALIZER                                                                      \
    {                                                                                              \
        0                                                                                          \
    }
#else
#include <pthread.h>
typedef struct kvs_mutex {
    pthread_mutex_t native;
} kvs_mutex;
typedef struct kvs_condition {
    pthread_cond_t native;
} kvs_condition;
typedef pthread_t kvs_native_thread;
#define KVS_MUTEX_INITIALIZER                                                                      \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER                                                                  \
    }
#endif

/* Started by kvs_system.start_thread. It must stay in place until it is joined. */
struct kvs_thread {
    kvs_native_thread native;
    void (*run)(void *);
    void *argument;
};

void kvs_thread_join(kvs_thread *thread);

/* For a thread that is stuck in the system and cannot be waited for. */
void kvs_thread_detach(kvs_thread *thread);

void kvs_mutex_init(kvs_mutex *mutex);
void kvs_mutex_destroy(kvs_mutex *mutex);
void kvs_lock(kvs_mutex *mutex);
void kvs_unlock(kvs_mutex *mutex);

void kvs_condition_init(kvs_condition *condition);
void kvs_condition_destroy(kvs_condition *condition);
void kvs_wake_one(kvs_condition *condition);
void kvs_wake_all(kvs_condition *condition);
void kvs_wait(kvs_condition *condition, kvs_mutex *mutex);

/* False once kvs_now_ns() has reached the deadline. UINT64_MAX never comes. */
bool kvs_wait_until(kvs_condition *condition, kvs_mutex *mutex, uint64_t deadline_ns);

static inline uint64_t kvs_deadline_ns(uint64_t timeout_ms)
{
    uint64_t now = kvs_now_ns();
    return timeout_ms >= (UINT64_MAX - now) / 1000000 ? UINT64_MAX : now + timeout_ms * 1000000;
}

#endif
