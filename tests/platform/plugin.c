/* A library for the loading tests, with a copy of kvstow's thread-exit hook inside. */
#include "os/thread_exit.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

EXPORT bool plugin_count_exit(int *exits);

static void count(void *exits)
{
    ++*(int *)exits;
}

bool plugin_count_exit(int *exits)
{
    return kvs_at_thread_exit(count, exits);
}
