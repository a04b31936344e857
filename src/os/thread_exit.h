/* Work to do when a thread exits. */
#ifndef KVS_OS_THREAD_EXIT_H
#define KVS_OS_THREAD_EXIT_H

#include <stdbool.h>

/* Calls `run` on this thread when it exits, while the thread-local state of the libraries that it
 * has used so far is still alive. Several calls run last first. `run` cannot count on kvstow's own
 * thread-local variables. It is skipped once the process is exiting, and the library stays loaded
 * for it. False if there is no memory. */
bool kvs_at_thread_exit(void (*run)(void *), void *argument);

#endif
