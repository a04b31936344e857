/* Faults pages in by writing to them.
 *
 * Linux's MADV_POPULATE_WRITE would hold the lock of the whole address space. Each mmap in the
 * process, the engine's too, then waits for 10 ms or more. Since Linux 6.4, a fault locks only
 * its own mapping. */
#include "os/system.h"

/* An atomic addition of nothing cannot undo another thread's write. */
__attribute__((no_sanitize("thread"))) void kvs_pages_touch(void *memory, size_t bytes)
{
    volatile char nothing = 0; /* Clang would turn the addition of a constant 0 into a read. */
    size_t page_bytes = kvs_page_bytes();
    for (size_t at = 0; at < bytes; at += page_bytes - ((uintptr_t)memory + at) % page_bytes)
        __atomic_fetch_add((volatile char *)memory + at, nothing, __ATOMIC_RELAXED);
}
