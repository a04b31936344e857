/* Proves a device's kernels: each does a small job there, and must give the CPU's result. */
#ifndef KVS_BACKEND_PROOF_H
#define KVS_BACKEND_PROOF_H

#include <kvstow/backend.h>

/* What a proof needs of pinned memory, and of device memory. */
#define KVS_PROOF_BYTES ((uint64_t)768 << 10)

typedef struct kvs_proof {
    const kvstow_backend *backend;
    void *kernel, *stream;
    void *pinned, *on_device; /* Both start at a multiple of 16 bytes. */
} kvs_proof;

/* With the device entered: queues all the work, and returns the runtime's code. Wait for the stream
 * afterwards, even if this fails. */
int kvs_proof_queue(const kvs_proof *proof);

/* Once that work has run: NULL, or what was done wrongly, such as "packs". */
const char *kvs_proof_find_mistake(const kvs_proof *proof);

#endif
