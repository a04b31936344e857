/* The device as an engine would use it: one buffer, two streams and some pinned memory, reached
 * through a back end's table. Functions that return false have said why. */
#ifndef KVS_CLI_BENCH_DEVICE_H
#define KVS_CLI_BENCH_DEVICE_H

#include <kvstow/backend.h>

#include <stdbool.h>

typedef struct kvs_pinned {
    char *memory;
    uint64_t bytes;
    void *handle;
} kvs_pinned;

typedef struct kvs_bench_device {
    const kvstow_backend *backend;
    uint32_t ordinal;
    bool is_host; /* The buffer is host memory, and a copy is a memcpy. */
    bool opened, entered;
    kvstow_scope scope;
    void *streams[2]; /* One for each direction. */
    char *buffer;
    uint64_t buffer_bytes;
} kvs_bench_device;

/* Selects the device on this thread until it is closed. Close it after a failure too. */
bool kvs_bench_device_open(kvs_bench_device *device, const kvstow_backend *backend,
                           uint32_t ordinal);
void kvs_bench_device_close(kvs_bench_device *device);

/* Whether an entry of the table returned 0. */
bool kvs_bench_device_check(const kvs_bench_device *device, int code, const char *what);

bool kvs_bench_device_allocate(const kvs_bench_device *device, uint64_t bytes, char **buffer);
void kvs_bench_device_free(const kvs_bench_device *device, char *buffer, uint64_t bytes);

bool kvs_bench_device_pin(const kvs_bench_device *device, uint64_t bytes, kvs_pinned *pinned);
void kvs_bench_device_unpin(const kvs_bench_device *device, kvs_pinned *pinned);

/* These use the direction's stream. A copy is a queue and a wait. */
bool kvs_bench_device_queue(const kvs_bench_device *device, kvstow_direction direction,
                            const kvstow_run *run);
bool kvs_bench_device_queue_batch(const kvs_bench_device *device, kvstow_direction direction,
                                  const kvstow_run *runs, size_t count);
bool kvs_bench_device_wait(const kvs_bench_device *device, kvstow_direction direction);
bool kvs_bench_device_copy(const kvs_bench_device *device, kvstow_direction direction,
                           const kvstow_run *run);

#endif
