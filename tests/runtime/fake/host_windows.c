/* The simulator's system layer on Windows. */
#include "sim.h"

#include <stdlib.h>
#include <windows.h>

static SRWLOCK lock = SRWLOCK_INIT;
static CONDITION_VARIABLE signals[HOST_SIGNALS];
static DWORD thread_slot;

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved);

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved)
{
    (void)library;
    (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        thread_slot = TlsAlloc();
        sim_process_begins();
    } else if (reason == DLL_THREAD_DETACH && TlsGetValue(thread_slot)) {
        /* The state is never freed, so that a later call from this thread is seen as too late. */
        sim_thread_ends(TlsGetValue(thread_slot));
    } else if (reason == DLL_PROCESS_DETACH && TryAcquireSRWLockExclusive(&lock)) {
        /* The other threads are dead by now, and one of them may have held the lock. */
        ReleaseSRWLockExclusive(&lock);
        sim_process_ends();
    }
    return TRUE;
}

void host_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void host_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

void host_wake(host_signal signal)
{
    WakeAllConditionVariable(&signals[signal]);
}

void host_wait(host_signal signal, uint32_t timeout_ms)
{
    SleepConditionVariableSRW(&signals[signal], &lock, timeout_ms ? timeout_ms : INFINITE, 0);
}

uint64_t host_now_ms(void)
{
    return GetTickCount64();
}

static void (*thread_body)(void);

static DWORD WINAPI run_thread(void *unused)
{
    (void)unused;
    thread_body();
    return 0;
}

void host_start_thread(void (*run)(void))
{
    HMODULE self;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const char *)&lock, &self);
    thread_body = run;
    HANDLE thread = CreateThread(NULL, 0, run_thread, NULL, 0, NULL);
    if (!thread)
        abort();
    CloseHandle(thread);
}

void *host_map(size_t bytes, bool usable)
{
    return usable ? VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
                  : VirtualAlloc(NULL, bytes, MEM_RESERVE, PAGE_NOACCESS);
}

void host_unmap(void *memory, size_t bytes)
{
    (void)bytes;
    VirtualFree(memory, 0, MEM_RELEASE);
}

bool host_forked(void)
{
    return false;
}

sim_thread *host_thread(void)
{
    sim_thread *thread = TlsGetValue(thread_slot);
    if (!thread) {
        thread = sim_allocate_zeroed(sizeof *thread);
        TlsSetValue(thread_slot, thread);
    }
    return thread;
}
