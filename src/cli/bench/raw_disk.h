/* What the disk itself can do: large direct transfers from many threads, with the writes synced. */
#ifndef KVS_CLI_BENCH_RAW_DISK_H
#define KVS_CLI_BENCH_RAW_DISK_H

#include "cli/bench/measure.h"

typedef struct kvs_raw_disk {
    uint64_t bytes; /* Rounded up to whole blocks by the first round. */
    kvs_samples writes, reads;
    bool buffered; /* The file system refuses direct I/O. */
    bool verified;
} kvs_raw_disk;

/* Writes and reads new files in a folder of its own under `dir`, and adds the times. */
bool kvs_raw_disk_round(kvs_raw_disk *raw, const char *dir);

#endif
