/* What a process holds between rounds, and whether that stays flat. */
#ifndef TESTS_SOAK_GAUGES_H
#define TESTS_SOAK_GAUGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum gauge {
    GAUGE_RSS_KIB,
    GAUGE_HEAP_KIB,
    GAUGE_DESCRIPTORS,
    GAUGE_THREADS,
    GAUGE_GPU_HANDLES,
    GAUGE_FOLDER_KIB,
    GAUGE_FOLDER_FILES,
    GAUGES
} gauge;

typedef struct reading {
    uint64_t values[GAUGES];
} reading;

/* Bounce buffers are device memory, which only the fake keeps in the process: RSS is without. */
reading gauges_read(const char *dir, uint64_t bounce_bytes);
void gauges_print(const reading *now);

/* The first quarter of the readings is the warm-up. A gauge has grown if all of the last quarter
 * lies clearly above all of the second. It prints those that have. */
bool gauges_stayed_flat(const reading *readings, size_t count);

#endif
