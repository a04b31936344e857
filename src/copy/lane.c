/* Keeps every lane in one list, from which either its thread's exit or its copier's close takes it.
 * Whoever takes a lane releases it. The list belongs to no copier, so a thread that exits after the
 * close finds nothing there and touches nothing else. */
#include "copy/lane.h"

#include "os/memory.h"
#include "os/thread_exit.h"

#define MOST_RUNTIMES 4

static kvs_mutex lock = KVS_MUTEX_INITIALIZER;
static kvs_link lanes = {&lanes, &lanes};

/* Its address names the thread. */
static _Thread_local struct {
    int (*hooked[MOST_RUNTIMES])(void *context, void *stream);
    unsigned hook_count;
} this_thread;

/* NULL and KVSTOW_MOST_DEVICES match any, but never a lane from before a fork. With the lock. */
static kvs_lane *find(const kvstow_copier *copier, const void *thread, uint32_t device)
{
    for (kvs_link *link = lanes.next; link != &lanes; link = link->next) {
        kvs_lane *lane = KVS_OWNER(link, kvs_lane, link);
        if ((!copier || lane->copier == copier) && (!thread || lane->thread == thread) &&
            (device == KVSTOW_MOST_DEVICES || lane->device == device) &&
            (copier || lane->copier->process == kvs_process_id()))
            return lane;
    }
    return NULL;
}

bool kvs_lane_drain(kvs_lane *lane)
{
    bool drained =
        !lane->has_kernel_stream || kvs_drain(lane->copier, lane->device, lane->kernel_stream);
    return kvs_drain(lane->copier, lane->device, lane->stream) && drained;
}

static void destroy_streams(kvs_lane *lane)
{
    kvstow_copier *copier = lane->copier;
    const kvstow_backend *backend = &copier->backend;
    kvstow_scope scope;
    if (!kvs_enter_to_release(copier, lane->device, 1 + lane->has_kernel_stream, &scope))
        return;
    kvs_lane_drain(lane);
    if (lane->has_kernel_stream)
        backend->stream_destroy(backend->context, lane->kernel_stream);
    backend->stream_destroy(backend->context, lane->stream);
    kvs_leave(copier, &scope);
}

/* With the lock, which it drops meanwhile. The count of lanes keeps the copier open. */
static void release_matching(const kvstow_copier *only_copier, const void *only_thread)
{
    for (kvs_lane *lane; (lane = find(only_copier, only_thread, KVSTOW_MOST_DEVICES));) {
        kvstow_copier *copier = lane->copier;
        kvs_list_remove(&lane->link);
        while (lane->tails)
            kvs_wait(&copier->lanes_changed, &lock);
        kvs_unlock(&lock);
        destroy_streams(lane);
        kvs_free(lane);
        kvs_lock(&lock);
        copier->counters.lanes--;
        kvs_wake_all(&copier->lanes_changed);
    }
}

static void on_thread_exit(void *thread)
{
    kvs_lock(&lock);
    release_matching(NULL, thread);
    kvs_unlock(&lock);
}

void kvs_lanes_close(kvstow_copier *copier)
{
    /* A copier of host memory never takes the lock, which a fork may have left held. */
    if (copier->counters.lanes_created == 0)
        return;
    kvs_lock(&lock);
    release_matching(copier, NULL);
    while (copier->counters.lanes)
        kvs_wait(&copier->lanes_changed, &lock);
    kvs_unlock(&lock);
}

/* A hook runs before the thread-local state of a runtime goes only if it is added after the thread
 * has used that runtime, so each runtime gets one. */
static bool hook_thread_exit(const kvstow_backend *backend)
{
    for (unsigned i = 0; i < MOST_RUNTIMES; i++) {
        if (this_thread.hooked[i] == backend->stream_destroy)
            return true;
    }
    if (!kvs_at_thread_exit(on_thread_exit, &this_thread))
        return false;
    this_thread.hooked[this_thread.hook_count++ % MOST_RUNTIMES] = backend->stream_destroy;
    return true;
}

static kvstow_status create_stream(kvs_lane *lane)
{
    kvstow_copier *copier = lane->copier;
    const kvstow_backend *backend = &copier->backend;
    kvstow_scope scope;
    kvstow_status status = kvs_enter(copier, lane->device, &scope);
    if (status)
        return status;
    int code = backend->stream_create(backend->context, lane->device, &lane->stream);
    status = kvs_check(copier, lane->device, code, "create a stream");
    if (!status && !hook_thread_exit(backend)) {
        backend->stream_destroy(backend->context, lane->stream);
        status = KVS_FAIL(KVSTOW_NO_MEMORY, "out of memory for a thread's exit hook; free some");
    }
    kvs_leave(copier, &scope);
    return status;
}

kvs_lane *kvs_lane_find(kvstow_copier *copier, uint32_t device)
{
    if (!atomic_load(&copier->devices[device].open))
        return NULL;
    kvs_lock(&lock);
    kvs_lane *lane = find(copier, &this_thread, device);
    kvs_unlock(&lock);
    return lane;
}

kvstow_status kvs_lane_get(kvstow_copier *copier, uint32_t device, kvs_lane **lane)
{
    *lane = kvs_lane_find(copier, device);
    if (*lane)
        return KVSTOW_OK;
    kvs_lane *made = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    made->copier = copier;
    made->device = device;
    made->thread = &this_thread;
    kvstow_status status = create_stream(made);
    if (status) {
        kvs_free(made);
        return status;
    }
    kvs_lock(&lock);
    kvs_list_append(&lanes, &made->link);
    copier->counters.lanes++;
    copier->counters.lanes_created++;
    kvs_unlock(&lock);
    *lane = made;
    return KVSTOW_OK;
}

void kvs_lane_begin_tail(kvs_lane *lane)
{
    kvs_lock(&lock);
    lane->tails++;
    kvs_unlock(&lock);
}

void kvs_lane_end_tail(kvs_lane *lane, kvstow_status status)
{
    kvs_lock(&lock);
    kvs_failure_keep(&lane->failure, status);
    lane->tails--;
    kvs_wake_all(&lane->copier->lanes_changed);
    kvs_unlock(&lock);
}

kvstow_status kvs_lane_wait(kvs_lane *lane)
{
    kvstow_copier *copier = lane->copier;
    kvs_lock(&lock);
    while (lane->tails)
        kvs_wait(&copier->lanes_changed, &lock);
    kvs_failure failure = lane->failure;
    lane->failure.status = KVSTOW_OK;
    kvs_unlock(&lock);

    kvstow_scope scope;
    kvstow_status status = kvs_enter(copier, lane->device, &scope);
    kvs_failure_keep(&failure, status);
    if (!status || kvs_enter_to_release(copier, lane->device, 0, &scope)) {
        int code = copier->backend.stream_synchronize(copier->backend.context, lane->stream);
        kvs_failure_keep(&failure, kvs_check(copier, lane->device, code, "finish its copies"));
        if (code != 0)
            kvs_lane_drain(lane);
        kvs_leave(copier, &scope);
    }
    return kvs_failure_raise(&failure);
}
