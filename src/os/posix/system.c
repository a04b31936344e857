/* The system table and pages on POSIX. */
#include "os/system.h"

#include "os/memory.h"
#include "os/posix/posix.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES (2 * KVS_MIB)

size_t kvs_page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void *map(size_t bytes)
{
    if (bytes > SIZE_MAX - 2 * HUGE_PAGE_BYTES)
        return NULL;
    bytes = kvs_round_up(bytes, kvs_page_bytes());
    char *wide = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    size_t lead = kvs_round_up((uintptr_t)wide, HUGE_PAGE_BYTES) - (uintptr_t)wide;
    char *memory = wide + lead;
    if (lead)
        munmap(wide, lead);
    munmap(memory + bytes, HUGE_PAGE_BYTES - lead);
    madvise(memory, bytes, MADV_HUGEPAGE);
    madvise(memory, bytes, MADV_DONTFORK);
    /* Conversations are private, and would make the host's core dumps huge. */
    madvise(memory, bytes, MADV_DONTDUMP);
    return memory;
}

static bool commit(void *memory, size_t bytes)
{
    return mprotect(memory, bytes, PROT_READ | PROT_WRITE) == 0;
}

static void unmap(void *memory, size_t bytes)
{
    munmap(memory, bytes);
}

static bool read_memory(kvs_memory_figures *figures)
{
    return kvs_posix_read_memory("", figures);
}

kvs_system_table kvs_system = {
    .reallocate = realloc,
    .free = free,
    .map = map,
    .commit = commit,
    .unmap = unmap,
    .read_memory = read_memory,
    .start_thread = kvs_posix_start_thread,
};

void *kvs_pages_map_plain(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void kvs_pages_keep_small(void *memory, size_t bytes)
{
    madvise(memory, bytes, MADV_NOHUGEPAGE);
}

void kvs_pages_discard(void *memory, size_t bytes)
{
    size_t page = kvs_page_bytes();
    size_t lead = kvs_round_up((uintptr_t)memory, page) - (uintptr_t)memory;
    if (bytes >= lead + page)
        madvise((char *)memory + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}

uint32_t kvs_core_count(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return (uint32_t)CPU_COUNT(&cores);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (uint32_t)online : 1;
}

uint64_t kvs_process_id(void)
{
    return (uint64_t)getpid();
}
