/* The POSIX entries of the system table that have a file of their own. */
#ifndef KVS_OS_POSIX_POSIX_H
#define KVS_OS_POSIX_POSIX_H

#include "os/system.h"

bool kvs_posix_start_thread(kvs_thread *thread, void (*run)(void *), void *argument);

/* Reads the figures from `root`/proc and `root`/sys/fs/cgroup. */
bool kvs_posix_read_memory(const char *root, kvs_memory_figures *figures);

#endif
