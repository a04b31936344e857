/* Threads, locks and conditions on POSIX. */
#include "os/thread.h"

#include "os/posix/posix.h"

#include <signal.h>
#include <time.h>

static void *enter_thread(void *argument)
{
    kvs_thread *thread = argument;
    pthread_setname_np(pthread_self(), "kvstow");
    thread->run(thread->argument);
    return NULL;
}

bool kvs_posix_start_thread(kvs_thread *thread, void (*run)(void *), void *argument)
{
    /* Faults stay open, so that the host's crash handler still sees them. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    thread->run = run;
    thread->argument = argument;
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int error = pthread_create(&thread->native, NULL, enter_thread, thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error == 0;
}

void kvs_thread_join(kvs_thread *thread)
{
    pthread_join(thread->native, NULL);
}

void kvs_thread_detach(kvs_thread *thread)
{
    pthread_detach(thread->native);
}

void kvs_mutex_init(kvs_mutex *mutex)
{
    pthread_mutex_init(&mutex->native, NULL);
}

void kvs_mutex_destroy(kvs_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->native);
}

void kvs_lock(kvs_mutex *mutex)
{
    pthread_mutex_lock(&mutex->native);
}

void kvs_unlock(kvs_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->native);
}

void kvs_condition_init(kvs_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition->native, &attributes);
    pthread_condattr_destroy(&attributes);
}

void kvs_condition_destroy(kvs_condition *condition)
{
    pthread_cond_destroy(&condition->native);
}

void kvs_wake_one(kvs_condition *condition)
{
    pthread_cond_signal(&condition->native);
}

void kvs_wake_all(kvs_condition *condition)
{
    pthread_cond_broadcast(&condition->native);
}

void kvs_wait(kvs_condition *condition, kvs_mutex *mutex)
{
    pthread_cond_wait(&condition->native, &mutex->native);
}

bool kvs_wait_until(kvs_condition *condition, kvs_mutex *mutex, uint64_t deadline_ns)
{
    if (deadline_ns == UINT64_MAX) {
        kvs_wait(condition, mutex);
        return true;
    }
    if (kvs_now_ns() >= deadline_ns)
        return false;
    struct timespec deadline = {.tv_sec = (time_t)(deadline_ns / 1000000000),
                                .tv_nsec = (long)(deadline_ns % 1000000000)};
    pthread_cond_timedwait(&condition->native, &mutex->native, &deadline);
    return true;
}
