/* An operation's life: begin, wait, order, cancel, end and release. */
#include "store/operation.h"

#include "os/memory.h"
#include "os/sized.h"

void *kvs_operation_allocate(kvstow_store *store, size_t bytes)
{
    kvstow_operation *operation = kvs_allocate(1, bytes);
    if (operation) {
        operation->store = kvs_store_retain(store);
        atomic_init(&operation->references, 1);
    }
    return operation;
}

kvstow_operation *kvs_operation_retain(kvstow_operation *operation)
{
    atomic_fetch_add(&operation->references, 1);
    return operation;
}

void kvs_operation_put(kvstow_operation *operation)
{
    while (operation && atomic_fetch_sub(&operation->references, 1) == 1) {
        kvstow_operation *part = operation->only_part;
        kvs_store_release(operation->store);
        kvs_free(operation);
        operation = part;
    }
}

void kvs_operation_begin(kvstow_operation *operation)
{
    kvs_list_append(&operation->store->operations, &kvs_operation_retain(operation)->link);
}

kvstow_status kvs_operation_submit(kvstow_operation *operation, kvs_pool *pool,
                                   void (*run)(kvs_task *task))
{
    operation->task.run = run;
    operation->pool = pool;
    kvstow_status status = kvs_pool_submit(pool, &operation->task);
    if (!status)
        kvs_operation_begin(operation);
    return status;
}

kvstow_status kvs_operation_check(const kvstow_operation *operation)
{
    if (!atomic_load(&operation->cancelled))
        return KVSTOW_OK;
    return operation->store->closing ? KVS_FAIL(KVSTOW_CLOSED, "the store was closed")
                                     : KVS_FAIL(KVSTOW_CANCELLED, "the operation was cancelled");
}

static void mark_queued(void *context)
{
    kvstow_operation *operation = context;
    kvs_lock(&operation->store->lock);
    operation->queued = true;
    kvs_wake_all(&operation->store->changed);
    kvs_unlock(&operation->store->lock);
}

kvstow_status kvs_operation_transfer(kvstow_operation *operation, kvs_transfer *transfer, bool last)
{
    if (!transfer->span_count)
        return KVSTOW_OK;
    transfer->fence = operation->selection.fence;
    transfer->cancel = &operation->cancelled;
    transfer->queued = last ? mark_queued : NULL;
    transfer->context = operation;
    return kvs_transfer_run(operation->store->copier, transfer);
}

void kvs_operation_close_selection(kvstow_operation *operation)
{
    kvstow_store *store = operation->store;
    kvs_lock(&store->lock);
    operation->queued = false;
    while (operation->fence_users)
        kvs_wait(&store->changed, &store->lock);
    kvs_unlock(&store->lock);
    kvs_selection_close(&operation->selection);
}

void kvs_operation_end(kvstow_operation *operation, kvstow_status status)
{
    kvstow_store *store = operation->store;
    kvs_lock(&store->lock);
    kvs_failure_keep(&operation->failure, status);
    operation->copied |= !operation->failure.status;
    operation->ended = true;
    kvs_list_remove(&operation->link);
    kvs_wake_all(&store->changed);
    kvs_unlock(&store->lock);
    kvs_operation_put(operation);
}

/* With the lock. True if the stage is decided, for better or worse. */
static bool decided(const kvstow_operation *operation, kvstow_stage stage)
{
    if (stage == KVSTOW_STAGE_COPIED)
        return operation->copied || operation->ended;
    return operation->ended &&
           (stage == KVSTOW_STAGE_DONE || !(operation->writing || operation->uploading) ||
            operation->store->closed);
}

static kvstow_status outcome(const kvstow_operation *operation, kvstow_stage stage)
{
    if (!decided(operation, stage))
        return KVS_FAIL(KVSTOW_PENDING, "the operation is still under way");
    if (stage == KVSTOW_STAGE_COPIED && operation->copied)
        return KVSTOW_OK;
    if (operation->failure.status || stage != KVSTOW_STAGE_DURABLE)
        return kvs_failure_raise(&operation->failure);
    if (!operation->after_cancel)
        return KVS_FAIL(KVSTOW_INVALID, "only a park becomes durable; wait for KVSTOW_STAGE_DONE");
    if (!operation->store->has_lower_tier)
        return KVS_FAIL(KVSTOW_UNAVAILABLE,
                        "nothing is durable in RAM alone; give the store a dir");
    if (operation->writing || operation->uploading)
        return KVS_FAIL(KVSTOW_CLOSED, "the store was closed before the park was durable");
    return kvs_failure_raise(&operation->write_failure);
}

static kvstow_status check_handle(const kvstow_operation *operation)
{
    return operation ? kvs_store_check_process(operation->store)
                     : KVS_FAIL(KVSTOW_INVALID, "the operation is NULL");
}

kvstow_status kvs_result_prepare(kvstow_result *result)
{
    kvstow_status status = kvs_sized_check(result, "the result");
    if (!status)
        kvs_sized_write(result, &(kvstow_result){0}, sizeof *result);
    return status;
}

kvstow_status kvstow_operation_wait(kvstow_operation *operation, kvstow_stage stage,
                                    uint64_t timeout_ms, kvstow_result *result)
{
    kvstow_status status = kvs_result_prepare(result);
    if (!status)
        status = check_handle(operation);
    if (status)
        return status;
    if (stage < KVSTOW_STAGE_COPIED || stage > KVSTOW_STAGE_DURABLE)
        return KVS_FAIL(KVSTOW_INVALID, "the stage %d is not a kvstow_stage", (int)stage);
    uint64_t deadline_ns = kvs_deadline_ns(timeout_ms);
    kvstow_store *store = operation->store;
    kvs_lock(&store->lock);
    while (!decided(operation, stage) && kvs_wait_until(&store->changed, &store->lock, deadline_ns))
        continue;
    status = outcome(operation, stage);
    kvs_sized_write(result, &operation->result, sizeof operation->result);
    kvs_unlock(&store->lock);
    return status;
}

kvstow_status kvstow_operation_order_stream(kvstow_operation *operation, uint32_t device,
                                            void *stream)
{
    kvstow_status status = check_handle(operation);
    if (status)
        return status;
    kvstow_store *store = operation->store;
    kvs_lock(&store->lock);
    /* A park in parts has no one fence, so the thread waits for it in the stream's stead. */
    kvstow_operation *copy = operation->only_part ? operation->only_part : operation;
    while (!copy->queued && !decided(operation, KVSTOW_STAGE_COPIED))
        kvs_wait(&store->changed, &store->lock);
    if (copy->queued) {
        copy->fence_users++;
        kvs_unlock(&store->lock);
        status = kvs_fence_order_stream(copy->selection.fence, device, stream);
        kvs_lock(&store->lock);
        copy->fence_users--;
        kvs_wake_all(&store->changed);
    } else {
        status = outcome(operation, KVSTOW_STAGE_COPIED);
    }
    kvs_unlock(&store->lock);
    return status;
}

void kvstow_operation_cancel(kvstow_operation *operation)
{
    if (!operation || operation->store->process_id != kvs_process_id())
        return;
    kvs_lock(&operation->store->lock);
    bool first = !operation->ended && !atomic_exchange(&operation->cancelled, true);
    bool withdrawn =
        first && operation->pool && kvs_pool_withdraw(operation->pool, &operation->task);
    kvs_unlock(&operation->store->lock);
    /* It sees that it is cancelled and ends at once, instead of waiting behind other copies. */
    if (withdrawn)
        operation->task.run(&operation->task);
    if (first && operation->after_cancel)
        operation->after_cancel(operation);
}

void kvstow_operation_release(kvstow_operation *operation)
{
    if (!operation || operation->store->process_id != kvs_process_id())
        return;
    kvstow_store *store = operation->store;
    kvs_lock(&store->lock);
    /* A park or a part that is copied is as good as published. */
    bool copied = operation->copied;
    kvs_unlock(&store->lock);
    if (!copied)
        kvstow_operation_cancel(operation);
    kvs_lock(&store->lock);
    while (!decided(operation, KVSTOW_STAGE_COPIED))
        kvs_wait(&store->changed, &store->lock);
    kvs_unlock(&store->lock);
    kvs_operation_put(operation);
}

kvstow_status kvs_operation_finish(kvstow_operation *operation, kvstow_stage stage,
                                   kvstow_result *result)
{
    kvstow_status status = kvstow_operation_wait(operation, stage, KVSTOW_FOREVER, result);
    kvs_operation_put(operation);
    return status;
}

void kvs_operations_end_all(kvstow_store *store)
{
    kvs_lock(&store->lock);
    for (kvs_link *link = store->operations.next; !kvs_list_empty(&store->operations);) {
        if (link == &store->operations) {
            kvs_wait(&store->changed, &store->lock);
            link = store->operations.next;
            continue;
        }
        kvstow_operation *operation = KVS_OWNER(link, kvstow_operation, link);
        link = link->next;
        if (atomic_load(&operation->cancelled) || operation->copied)
            continue;
        kvs_operation_retain(operation);
        kvs_unlock(&store->lock);
        kvstow_operation_cancel(operation);
        kvs_operation_put(operation);
        kvs_lock(&store->lock);
        link = store->operations.next;
    }
    kvs_unlock(&store->lock);
}
