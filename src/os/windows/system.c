/* The system table and pages on Windows. */
#include "os/system.h"

#include "os/memory.h"
#include "os/windows/win32.h"

#include <stdlib.h>

#define PAGE_BYTES (4 * KVS_KIB)
#define HUGE_PAGE_BYTES (2 * KVS_MIB)

/* A reservation cannot be trimmed, so its unaligned ends stay reserved until unmap. */
static void *map(size_t bytes)
{
    if (bytes > SIZE_MAX - HUGE_PAGE_BYTES)
        return NULL;
    char *wide = VirtualAlloc(NULL, bytes + HUGE_PAGE_BYTES, MEM_RESERVE, PAGE_NOACCESS);
    if (!wide)
        return NULL;
    return wide + (kvs_round_up((uintptr_t)wide, HUGE_PAGE_BYTES) - (uintptr_t)wide);
}

static bool commit(void *memory, size_t bytes)
{
    return bytes == 0 || VirtualAlloc(memory, bytes, MEM_COMMIT, PAGE_READWRITE) != NULL;
}

static void unmap(void *memory, size_t bytes)
{
    (void)bytes;
    MEMORY_BASIC_INFORMATION range;
    if (VirtualQuery(memory, &range, sizeof range))
        VirtualFree(range.AllocationBase, 0, MEM_RELEASE);
}

/* Discarded pages stay committed, so free commit charge is no measure here: eviction could never
 * raise it. Its lack shows as a failure of commit. */
static bool read_memory(kvs_memory_figures *figures)
{
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    if (!GlobalMemoryStatusEx(&status))
        return false;
    /* The second is this process's commit limit, which a job object may have lowered. */
    figures->total_bytes = kvs_min(status.ullTotalPhys, status.ullTotalPageFile);
    figures->available_bytes = kvs_min(status.ullAvailPhys, figures->total_bytes);
    figures->lasting_ms = 0;
    return true;
}

kvs_system_table kvs_system = {
    .reallocate = realloc,
    .free = free,
    .map = map,
    .commit = commit,
    .unmap = unmap,
    .read_memory = read_memory,
    .start_thread = kvs_windows_start_thread,
};

void *kvs_pages_map_plain(size_t bytes)
{
    return VirtualAlloc(NULL, bytes, MEM_RESERVE, PAGE_NOACCESS);
}

size_t kvs_page_bytes(void)
{
    return PAGE_BYTES;
}

/* Windows uses large pages only when it is asked to. */
void kvs_pages_keep_small(void *memory, size_t bytes)
{
    (void)memory;
    (void)bytes;
}

void kvs_pages_discard(void *memory, size_t bytes)
{
    size_t lead = kvs_round_up((uintptr_t)memory, PAGE_BYTES) - (uintptr_t)memory;
    if (bytes < lead + PAGE_BYTES)
        return;
    char *first = (char *)memory + lead;
    size_t whole_bytes = (bytes - lead) / PAGE_BYTES * PAGE_BYTES;
    /* Unlocking pages that are not locked takes them out of the working set. */
    if (VirtualAlloc(first, whole_bytes, MEM_RESET, PAGE_READWRITE))
        VirtualUnlock(first, whole_bytes);
}

uint32_t kvs_core_count(void)
{
    DWORD_PTR allowed = 0, present = 0;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) && allowed)
        return (uint32_t)__builtin_popcountll(allowed);
    /* A process that spans processor groups has no mask. */
    return (uint32_t)kvs_max(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

uint64_t kvs_process_id(void)
{
    return GetCurrentProcessId();
}
