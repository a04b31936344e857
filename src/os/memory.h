/* Heap memory through the system table, and size arithmetic that cannot overflow unnoticed. */
#ifndef KVS_OS_MEMORY_H
#define KVS_OS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KVS_KIB ((uint64_t)1 << 10)
#define KVS_MIB ((uint64_t)1 << 20)
#define KVS_GIB ((uint64_t)1 << 30)

#define KVS_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* These return NULL or false on failure, and set the thread's message for KVSTOW_NO_MEMORY. */

/* Zeroed. A count of 0 still gives a pointer. */
void *kvs_allocate(size_t count, size_t each_bytes);
/* For much memory that the caller is about to fill. */
void *kvs_allocate_unfilled(size_t count, size_t each_bytes);
void *kvs_duplicate(const void *memory, size_t count, size_t each_bytes);

/* Makes room for `count` elements in the array whose pointer is at `array`. */
bool kvs_grow(void *array, size_t *capacity, size_t count, size_t each_bytes);

void kvs_free(void *memory);

/* False on overflow. */
static inline bool kvs_add(uint64_t a, uint64_t b, uint64_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool kvs_multiply(uint64_t a, uint64_t b, uint64_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

static inline uint64_t kvs_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t kvs_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* For qsort and bsearch. */
static inline int kvs_order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static inline uint64_t kvs_divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline uint64_t kvs_round_up(uint64_t value, uint64_t unit)
{
    return kvs_divide_up(value, unit) * unit;
}

#endif
