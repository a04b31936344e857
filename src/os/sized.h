/* Reads and fills the public structs that start with their size, so that programs built against
 * older and newer headers both work. `what` names the argument in messages. */
#ifndef KVS_OS_SIZED_H
#define KVS_OS_SIZED_H

#include <kvstow/status.h>

/* Copies the caller's struct into ours. Fields that it lacks are zero; fields that we lack must be
 * zero. NULL is refused. */
kvstow_status kvs_sized_read(void *ours, size_t our_size, const void *theirs, const char *what);

/* The same for element `index` of the caller's array. */
kvstow_status kvs_sized_read_at(void *ours, size_t our_size, const void *array, size_t index,
                                const char *what);

/* Checks a struct that is to be filled later. NULL passes. */
kvstow_status kvs_sized_check(const void *theirs, const char *what);

/* Fills a checked struct from ours, and keeps its size. NULL is skipped. */
void kvs_sized_write(void *theirs, const void *ours, size_t our_size);

#endif
