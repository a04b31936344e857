/* What resumes, parks and their parts have in common. Each begins with this struct.
 *
 *     begun -> queued -> copied -> ended -> durable (parks only)
 *
 * A failure skips to `ended`. An operation that has ended touches neither the caller's buffers nor
 * the store's insides, so its handle may outlive the store. The state is under the store's lock. */
#ifndef KVS_STORE_OPERATION_H
#define KVS_STORE_OPERATION_H

#include "store/selection.h"
#include "store/store.h"

struct kvstow_operation {
    kvstow_store *store;
    atomic_size_t references;
    kvs_link link;
    atomic_bool cancelled;

    /* A resume or a part: its copy runs as a task. */
    kvs_task task;
    kvs_pool *pool;
    kvs_selection selection;
    uint32_t fence_users;

    /* A park. */
    void (*after_cancel)(kvstow_operation *park); /* Called once, without the lock. */
    kvstow_operation *only_part;                  /* A reference, if it was handed in whole. */

    bool queued, copied, ended, writing, uploading;
    kvs_failure failure, write_failure;
    kvstow_result result;
};

/* Allocates `bytes` that begin with an operation. The caller has the one reference. */
void *kvs_operation_allocate(kvstow_store *store, size_t bytes);
kvstow_operation *kvs_operation_retain(kvstow_operation *operation);
void kvs_operation_put(kvstow_operation *operation);

/* With the lock: from now on close waits for it to end. */
void kvs_operation_begin(kvstow_operation *operation);

/* With the lock: begins it, and queues `run`, which must take the lock first. */
kvstow_status kvs_operation_submit(kvstow_operation *operation, kvs_pool *pool,
                                   void (*run)(kvs_task *task));

/* With the lock: KVSTOW_CANCELLED or KVSTOW_CLOSED, with its message, if it should stop. */
kvstow_status kvs_operation_check(const kvstow_operation *operation);

/* The rest is called without the lock. */

/* Runs a transfer for the operation, which streams can be ordered after if it is the `last`. */
kvstow_status kvs_operation_transfer(kvstow_operation *operation, kvs_transfer *transfer,
                                     bool last);

/* Once no copy is under way. */
void kvs_operation_close_selection(kvstow_operation *operation);

/* Records `status` with the thread's message, unless it has failed already. */
void kvs_operation_end(kvstow_operation *operation, kvstow_status status);

/* The blocking form of a call: waits for the stage, and releases the operation. */
kvstow_status kvs_operation_finish(kvstow_operation *operation, kvstow_stage stage,
                                   kvstow_result *result);

/* Cancels every operation, and waits until all have ended. */
void kvs_operations_end_all(kvstow_store *store);

/* Checks a result that the caller wants filled, and zeroes it. */
kvstow_status kvs_result_prepare(kvstow_result *result);

#endif
