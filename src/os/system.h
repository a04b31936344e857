/* The one table through which kvstow asks the system for memory and threads. Tests swap its
 * entries to inject faults. */
#ifndef KVS_OS_SYSTEM_H
#define KVS_OS_SYSTEM_H

#include "os/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct kvs_thread kvs_thread;

typedef struct kvs_memory_figures {
    uint64_t total_bytes;     /* The system's memory, or the cgroup's limit if that is lower. */
    uint64_t available_bytes; /* What can be taken without swapping or hitting that limit. */
    uint64_t lasting_ms;      /* Where a reading is costly, it may be used for this long. */
} kvs_memory_figures;

typedef struct kvs_system_table {
    void *(*reallocate)(void *memory, size_t bytes);
    void (*free)(void *memory);
    /* Address space, aligned for huge pages and not inherited by a forked child; NULL on failure.
     * A range must be committed before it is used. */
    void *(*map)(size_t bytes);
    bool (*commit)(void *memory, size_t bytes);
    void (*unmap)(void *memory, size_t bytes);
    /* False if the figures cannot be read. */
    bool (*read_memory)(kvs_memory_figures *figures);
    /* The thread gets none of the host's signals. False on failure. */
    bool (*start_thread)(kvs_thread *thread, void (*run)(void *), void *argument);
} kvs_system_table;

extern kvs_system_table kvs_system;

/* As the table's `map`, but with the pages that any program's heap gets. */
void *kvs_pages_map_plain(size_t bytes);

/* 4 KiB, or on some Arm systems 16 or 64 KiB. */
size_t kvs_page_bytes(void);

/* Faults committed pages in without changing their bytes, even while others write them. The range
 * may begin inside a page. */
void kvs_pages_touch(void *memory, size_t bytes);

/* Keeps huge pages out of a mapped range, so that it is resident only where it is in use. */
void kvs_pages_keep_small(void *memory, size_t bytes);

/* Gives committed pages back to the system. They stay usable, with undefined contents. */
void kvs_pages_discard(void *memory, size_t bytes);

/* The cores that this process may run on. */
uint32_t kvs_core_count(void);

/* Differs between a process and its forked child. */
uint64_t kvs_process_id(void);

#endif
