/* The thread-exit hook on glibc. A pthread key's destructor would run too late, after the C++
 * thread-local objects that HIP needs to destroy a stream. */
#include "os/thread_exit.h"

#include "os/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What C++ compilers call for a thread_local object. It keeps the module that is named loaded. */
int register_destructor(void (*run)(void *), void *argument,
                        void *module) __asm__("__cxa_thread_atexit_impl");
extern char this_module __asm__("__dso_handle") __attribute__((visibility("hidden")));

typedef struct hook {
    void (*run)(void *);
    void *argument;
} hook;

static atomic_bool exiting;

static void note_exit(void)
{
    atomic_store(&exiting, true);
}

/* Handlers run last first, so this one runs before those of a runtime that is in use by now. */
static void watch_exit(void)
{
    (void)atexit(note_exit);
}

static void run_hook(void *argument)
{
    hook taken = *(hook *)argument;
    kvs_free(argument);
    /* glibc runs the first thread's destructors only from exit(). */
    if (syscall(SYS_gettid) != getpid() && !atomic_load(&exiting))
        taken.run(taken.argument);
}

bool kvs_at_thread_exit(void (*run)(void *), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
    if (syscall(SYS_gettid) == getpid())
        return true;
    hook *added = kvs_duplicate(&(hook){run, argument}, 1, sizeof *added);
    if (added && register_destructor(run_hook, added, &this_module) == 0)
        return true;
    kvs_free(added);
    return false;
}
