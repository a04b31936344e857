/* Heap memory through the system table. */
#include "os/memory.h"

#include "os/report.h"
#include "os/system.h"

#include <string.h>

static void *resize(void *memory, size_t count, size_t each_bytes)
{
    size_t bytes = 0;
    void *resized = NULL;
    if (!__builtin_mul_overflow(count, each_bytes, &bytes))
        resized = kvs_system.reallocate(memory, bytes ? bytes : 1);
    if (!resized)
        kvs_set_message("out of memory for %zu items of %zu bytes; free some or lower the budget",
                        count, each_bytes);
    return resized;
}

void *kvs_allocate(size_t count, size_t each_bytes)
{
    void *memory = resize(NULL, count, each_bytes);
    if (memory)
        memset(memory, 0, count * each_bytes);
    return memory;
}

void *kvs_allocate_unfilled(size_t count, size_t each_bytes)
{
    return resize(NULL, count, each_bytes);
}

void *kvs_duplicate(const void *memory, size_t count, size_t each_bytes)
{
    void *copy = resize(NULL, count, each_bytes);
    if (copy && count && each_bytes)
        memcpy(copy, memory, count * each_bytes);
    return copy;
}

bool kvs_grow(void *array, size_t *capacity, size_t count, size_t each_bytes)
{
    if (count <= *capacity)
        return true;
    size_t wanted = kvs_max(kvs_max(count, 8), *capacity * 2);
    void *memory = NULL;
    memcpy(&memory, array, sizeof memory);
    memory = resize(memory, wanted, each_bytes);
    if (!memory)
        return false;
    memcpy(array, &memory, sizeof memory);
    *capacity = wanted;
    return true;
}

void kvs_free(void *memory)
{
    if (memory)
        kvs_system.free(memory);
}
