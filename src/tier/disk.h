/* Opens the disk tier. */
#ifndef KVS_TIER_DISK_H
#define KVS_TIER_DISK_H

#include "os/report.h"
#include "tier/tier.h"

/* Payloads in RAM are read and written in windows of this size, by so many threads at once. */
#define KVS_DISK_WINDOW_BYTES (16 * KVS_BLOCK_BYTES)
#define KVS_DISK_THREADS 16

typedef struct kvs_disk_options {
    const char *dir;
    uint64_t quota_bytes; /* 0: the folder's own. */
    uint64_t floor_bytes;
    uint64_t kept_checkpoints;
    const kvs_digest *secret; /* NULL without one. Borrowed, like the logger. */
    const kvs_logger *logger;
} kvs_disk_options;

kvstow_status kvs_disk_open(const kvs_disk_options *options, kvs_tier **tier);

#endif
