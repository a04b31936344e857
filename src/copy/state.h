/* What the files of the copier share.
 *
 * A transfer has one leg for each device and one for host memory (transfer.c). A leg cuts its spans
 * into batches (batch.c) and keeps several in flight (leg.c). Each takes one route (flight.c):
 *
 *     direct           buffer <-DMA-> pinned host memory
 *     packed           buffer <-kernel-> bounce <-DMA-> pinned host memory
 *     staged           buffer <-DMA-> staging <-crew-> host memory
 *     packed, staged   buffer <-kernel-> bounce <-DMA-> staging <-crew-> host memory
 *     host             buffer <-crew-> host memory
 *
 * Tiles (tile_batch.c) take the packed routes, with the codec's kernel in place of the pack kernel.
 * Where there is none, the crew decodes them on the staged route or the host's.
 */
#ifndef KVS_COPY_STATE_H
#define KVS_COPY_STATE_H

#include "os/pool.h"
#include "os/report.h"
#include "os/thread.h"

#include <kvstow/backend.h>

#include <stdatomic.h>

#define KVS_SHELF_BLOCKS 8
#define KVS_BLOCK_UNITS 64

typedef struct kvs_shelf_block {
    unsigned char *memory;
    void *handle;
    uint64_t taken_units; /* A bit each. */
    uint32_t device;      /* The one that allocated it. */
    bool forfeit;
} kvs_shelf_block;

/* shelf.h has its calls. */
typedef struct kvs_shelf {
    bool on_device;
    uint64_t most_bytes;
    kvs_mutex growing, lock;
    kvs_condition returned;
    kvs_shelf_block blocks[KVS_SHELF_BLOCKS];
    uint32_t block_count, waiters;
    uint64_t block_bytes; /* Fixed once there is a block. */
    uint64_t demand_bytes, next_try_ns;
} kvs_shelf;

/* Each kind of work on the CPU has threads of its own, so that none holds up another. */
enum {
    KVS_TOUCH_CREW = 0,
    KVS_TO_HOST_CREW = KVSTOW_TO_HOST,
    KVS_TO_DEVICE_CREW = KVSTOW_TO_DEVICE,
    KVS_CREWS
};

typedef struct kvs_device {
    kvs_mutex lock; /* Over opening it, and loading and proving its kernel. */
    atomic_bool open;
    atomic_int fatal_code; /* 0 while it works. */
    bool kernel_tried, kernel_loaded, kernel_proven, kernel_failed;
    void *kernel;
    kvs_shelf bounce;
    atomic_bool encodes; /* kvs_copier_can_encode has said yes. */
} kvs_device;

typedef struct kvs_counters {
    _Atomic uint64_t to_host_bytes, to_device_bytes, staged_bytes, packed_bytes, unstaged_bytes;
    _Atomic uint64_t registered_bytes, lanes, lanes_created, handles_skipped, retries;
} kvs_counters;

struct kvstow_copier {
    uint64_t process;
    kvs_logger logger;
    uint64_t pinned_limit_bytes;
    bool stage_first, use_kernel;

    atomic_bool bound; /* Once true, `backend` never changes. */
    kvstow_backend backend;
    kvs_device devices[KVSTOW_MOST_DEVICES];
    kvs_shelf staging;
    struct kvs_crew *crews[KVS_CREWS];
    kvs_pool *legs;  /* Runs a transfer's other legs beside the caller's. */
    kvs_pool *tails; /* Waits for queued copies, and returns what they borrowed. */
    kvs_counters counters;
    atomic_bool warned_unpinned, warned_bounce;

    kvs_mutex lock; /* Over binding and the following. */
    kvs_condition quiet;
    uint32_t running_transfers;
    uint64_t quiet_since_ns;
    bool has_pin_device;
    uint32_t pin_device;

    kvs_condition lanes_changed; /* Goes with the lock of lane.c. */
};

/* For a bound copier: device buffers are host memory, and no entry of the table is needed. */
static inline bool kvs_copier_is_cpu(const kvstow_copier *copier)
{
    return (copier->backend.flags & KVSTOW_BACKEND_CPU) != 0;
}

#endif
