/* Threads, locks and conditions on Windows. */
#include "os/thread.h"

#include "os/memory.h"
#include "os/windows/win32.h"

#include <process.h>

_Static_assert(sizeof(kvs_mutex) == sizeof(SRWLOCK), "a mutex is a slim lock");
_Static_assert(sizeof(kvs_condition) == sizeof(CONDITION_VARIABLE), "a condition is one pointer");

#define START_TIMEOUT_MS 2000

/* A thread tells that it is running by taking `run` out of its kvs_thread. */
static kvs_mutex start_lock = KVS_MUTEX_INITIALIZER;
static kvs_condition started;

static unsigned __stdcall enter_thread(void *argument)
{
    kvs_thread *thread = argument;
    kvs_lock(&start_lock);
    void (*run)(void *) = thread->run;
    thread->run = NULL;
    kvs_wake_all(&started);
    kvs_unlock(&start_lock);
    run(thread->argument);
    return 0;
}

/* The caller may exit next, and its exit hook may wait for this thread's work. But under Wine no
 * thread can start while another is in that hook. The limit is for a caller that itself keeps
 * threads from starting, as one that holds the loader lock does. */
static void wait_until_running(const kvs_thread *thread)
{
    uint64_t deadline_ns = kvs_deadline_ns(START_TIMEOUT_MS);
    kvs_lock(&start_lock);
    while (thread->run && kvs_wait_until(&started, &start_lock, deadline_ns))
        continue;
    kvs_unlock(&start_lock);
}

bool kvs_windows_start_thread(kvs_thread *thread, void (*run)(void *), void *argument)
{
    /* The thread's code must outlive a FreeLibrary. */
    kvs_windows_pin_module(&kvs_system);
    thread->run = run;
    thread->argument = argument;
    thread->native = (HANDLE)_beginthreadex(NULL, 0, enter_thread, thread, 0, NULL);
    if (thread->native)
        wait_until_running(thread);
    return thread->native != NULL;
}

void kvs_thread_join(kvs_thread *thread)
{
    WaitForSingleObject(thread->native, INFINITE);
    CloseHandle(thread->native);
}

void kvs_thread_detach(kvs_thread *thread)
{
    CloseHandle(thread->native);
}

void kvs_mutex_init(kvs_mutex *mutex)
{
    InitializeSRWLock((SRWLOCK *)mutex);
}

void kvs_mutex_destroy(kvs_mutex *mutex)
{
    (void)mutex;
}

void kvs_lock(kvs_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void kvs_unlock(kvs_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void kvs_condition_init(kvs_condition *condition)
{
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

void kvs_condition_destroy(kvs_condition *condition)
{
    (void)condition;
}

void kvs_wake_one(kvs_condition *condition)
{
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void kvs_wake_all(kvs_condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void kvs_wait(kvs_condition *condition, kvs_mutex *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

bool kvs_wait_until(kvs_condition *condition, kvs_mutex *mutex, uint64_t deadline_ns)
{
    if (deadline_ns == UINT64_MAX) {
        kvs_wait(condition, mutex);
        return true;
    }
    uint64_t now_ns = kvs_now_ns();
    if (now_ns >= deadline_ns)
        return false;
    DWORD timeout_ms = (DWORD)kvs_min(kvs_divide_up(deadline_ns - now_ns, 1000000), INFINITE - 1);
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, timeout_ms, 0);
    return true;
}
