/* The simulator's system layer on Linux. */
#include "sim.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's names.
int __cxa_thread_atexit_impl(void (*run)(void *), void *argument, void *library);
extern void *__dso_handle;
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t signals[HOST_SIGNALS] = {PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};
static pid_t process;

__attribute__((constructor)) static void on_load(void)
{
    process = getpid();
    sim_process_begins();
}

__attribute__((destructor)) static void on_exit_of_process(void)
{
    if (!host_forked())
        sim_process_ends();
}

void host_lock(void)
{
    pthread_mutex_lock(&lock);
}

void host_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void host_wake(host_signal signal)
{
    pthread_cond_broadcast(&signals[signal]);
}

void host_wait(host_signal signal, uint32_t timeout_ms)
{
    if (!timeout_ms) {
        pthread_cond_wait(&signals[signal], &lock);
        return;
    }
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long long ns = until.tv_nsec + timeout_ms * 1000000LL;
    until.tv_sec += ns / 1000000000;
    until.tv_nsec = ns % 1000000000;
    pthread_cond_timedwait(&signals[signal], &lock, &until);
}

uint64_t host_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void (*thread_body)(void);

static void *run_thread(void *unused)
{
    thread_body();
    return unused;
}

void host_start_thread(void (*run)(void))
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    thread_body = run;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, NULL) != 0)
        abort();
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void *host_map(size_t bytes, bool usable)
{
    void *memory = mmap(NULL, bytes, usable ? PROT_READ | PROT_WRITE : PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void host_unmap(void *memory, size_t bytes)
{
    munmap(memory, bytes);
}

bool host_forked(void)
{
    return getpid() != process;
}

static void end_thread(void *thread)
{
    if (!host_forked())
        sim_thread_ends(thread);
}

sim_thread *host_thread(void)
{
    static _Thread_local sim_thread thread;
    static _Thread_local bool hooked;
    if (!hooked) {
        hooked = true;
        __cxa_thread_atexit_impl(end_thread, &thread, &__dso_handle);
    }
    return &thread;
}
