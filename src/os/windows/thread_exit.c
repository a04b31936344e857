/* The thread-exit hook on Windows: a fiber-local slot's callback. It runs before any DLL hears of
 * the thread's end, HIP included, and outside the loader lock. */
#include "os/thread_exit.h"

#include "os/report.h"
#include "os/windows/win32.h"

typedef struct hook {
    struct hook *earlier;
    void (*run)(void *);
    void *argument;
    DWORD thread;
    void *fiber;
} hook;

static DWORD slot = FLS_OUT_OF_INDEXES;
static BOOLEAN(NTAPI *process_is_exiting)(void);

/* GCC takes GetCurrentFiber's read of a segment offset for a null pointer. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
static void *current_fiber(void)
{
    return IsThreadAFiber() ? GetCurrentFiber() : NULL;
}
#pragma GCC diagnostic pop

/* The callback also runs when a fiber is deleted by another, and then the thread lives on. */
static bool thread_is_exiting(const hook *added)
{
    return added->thread == GetCurrentThreadId() && added->fiber == current_fiber();
}

static void NTAPI run_hooks(void *latest)
{
    /* The other threads are dead by then, and may have died holding any lock, the heap's too. */
    if (process_is_exiting())
        return;
    for (hook *next = latest; next;) {
        hook taken = *next;
        HeapFree(GetProcessHeap(), 0, next);
        if (thread_is_exiting(&taken))
            taken.run(taken.argument);
        next = taken.earlier;
    }
}

static BOOL CALLBACK make_slot(INIT_ONCE *once, void *argument, void **result)
{
    (void)once;
    (void)argument;
    (void)result;
    FARPROC found = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress");
    process_is_exiting = (BOOLEAN(NTAPI *)(void))(void (*)(void))found;
    if (found && kvs_windows_pin_module(&slot))
        slot = FlsAlloc(run_hooks);
    return slot != FLS_OUT_OF_INDEXES;
}

bool kvs_at_thread_exit(void (*run)(void *), void *argument)
{
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    if (!InitOnceExecuteOnce(&once, make_slot, NULL, NULL)) {
        kvs_set_message("Windows has no fiber-local slot left for kvstow's thread-exit hook");
        return false;
    }
    /* Not through the system table: this belongs to the thread, and outlives every store. */
    hook *added = HeapAlloc(GetProcessHeap(), 0, sizeof *added);
    if (added) {
        *added = (hook){FlsGetValue(slot), run, argument, GetCurrentThreadId(), current_fiber()};
        if (FlsSetValue(slot, added))
            return true;
        HeapFree(GetProcessHeap(), 0, added);
    }
    kvs_set_message("there is no memory for kvstow's thread-exit hook");
    return false;
}
