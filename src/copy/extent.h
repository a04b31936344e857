/* Host memory that need not be in one piece. */
#ifndef KVS_COPY_EXTENT_H
#define KVS_COPY_EXTENT_H

#include <stddef.h>
#include <stdint.h>

/* The arena's unit. It suits direct I/O. */
#define KVS_GRANULE_BYTES ((uint64_t)4096)

typedef struct kvs_extent {
    unsigned char *memory;
    uint64_t bytes;
} kvs_extent;

#endif
