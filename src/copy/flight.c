/* Takes one batch through its stages. */
#include "copy/flight.h"

#include "copy/dma.h"
#include "copy/pieces.h"
#include "os/memory.h"

static kvstow_status check(const kvs_route *route, int code, const char *action)
{
    return kvs_check(route->copier, route->lane->device, code, action);
}

static uint64_t table_offset(const kvs_batch *batch)
{
    return batch->staged ? kvs_round_up(batch->packed_bytes, sizeof(kvstow_piece)) : 0;
}

static uint64_t pinned_bytes(const kvs_flight *flight)
{
    return table_offset(&flight->batch) + flight->piece_count * sizeof(kvstow_piece);
}

void kvs_flight_prepare(const kvs_route *route, kvs_flight *flight)
{
    flight->piece_count = 0;
    if (!route->bounce.shelf || !kvs_batch_is_scattered(&flight->batch))
        return;
    flight->piece_count = kvs_pieces_count(&flight->batch.buffer_side);
    if (pinned_bytes(flight) > route->staging.block_bytes)
        flight->piece_count = 0;
}

bool kvs_flight_borrow(kvs_route *route, kvs_flight *flight, bool wait)
{
    /* Always in this order, so that two legs never wait for each other. */
    if (flight->piece_count &&
        !kvs_lease_take(&route->bounce, flight->batch.packed_bytes, wait, &flight->bounce))
        return false;
    if (pinned_bytes(flight) == 0 ||
        kvs_lease_take(&route->staging, pinned_bytes(flight), wait, &flight->pinned))
        return true;
    kvs_lease_return(&route->bounce, &flight->bounce);
    return false;
}

kvstow_status kvs_route_hand_over(kvs_route *route, void *from, void *to)
{
    if (from == to)
        return KVSTOW_OK;
    const kvstow_backend *backend = &route->copier->backend;
    int code = backend->event_record(backend->context, from, &route->handover);
    if (code == 0)
        code = backend->stream_wait_event(backend->context, to, route->handover);
    return check(route, code, "order its streams");
}

static kvstow_status queue_kernel(kvs_route *route, kvs_flight *flight)
{
    const kvstow_backend *backend = &route->copier->backend;
    kvstow_piece *table = (void *)(flight->pinned.memory + table_offset(&flight->batch));
    kvs_pieces_write(&flight->batch.buffer_side, table);
    int code = backend->kernel_launch(
        backend->context, route->copier->devices[route->lane->device].kernel, route->kernel_stream,
        route->direction, table, flight->piece_count, flight->bounce.memory);
    return check(route, code, "launch the pack kernel");
}

static kvstow_status queue_bounce_copy(kvs_route *route, kvs_flight *flight)
{
    kvs_batch *batch = &flight->batch;
    if (batch->staged) {
        kvs_strip all = {.buffer = flight->bounce.memory,
                         .host = flight->pinned.memory,
                         .bytes = (uint32_t)batch->packed_bytes,
                         .count = 1};
        return kvs_dma_queue(route->lane, route->direction, &(kvs_strips){&all, 1, 1});
    }
    for (size_t i = 0; i < batch->host_side.count; i++)
        batch->host_side.strips[i].buffer = flight->bounce.memory;
    return kvs_dma_queue(route->lane, route->direction, &batch->host_side);
}

static kvstow_status queue_packed(kvs_route *route, kvs_flight *flight, void **last_stream)
{
    bool packing = route->direction == KVSTOW_TO_HOST;
    void *first_stream = packing ? route->kernel_stream : route->lane->stream;
    *last_stream = packing ? route->lane->stream : route->kernel_stream;
    kvstow_status status = (packing ? queue_kernel : queue_bounce_copy)(route, flight);
    if (!status)
        status = kvs_route_hand_over(route, first_stream, *last_stream);
    return status ? status : (packing ? queue_bounce_copy : queue_kernel)(route, flight);
}

static kvstow_status queue_unpacked(kvs_route *route, kvs_flight *flight)
{
    kvs_strips *list = &flight->batch.buffer_side;
    for (size_t i = 0; flight->batch.staged && i < list->count; i++) {
        list->strips[i].host = flight->pinned.memory + list->strips[i].packed;
        list->strips[i].pinning = 0;
    }
    return kvs_dma_queue(route->lane, route->direction, list);
}

static void count(const kvs_route *route, const kvs_flight *flight)
{
    kvs_counters *counters = &route->copier->counters;
    const kvs_batch *batch = &flight->batch;
    if (route->direction == KVSTOW_TO_HOST)
        counters->to_host_bytes += batch->bytes;
    else
        counters->to_device_bytes += batch->bytes;
    if (flight->piece_count)
        counters->packed_bytes += batch->bytes;
    if (batch->staged)
        counters->staged_bytes += batch->bytes;
    else if (route->lane)
        counters->unstaged_bytes += batch->unpinned_bytes;
}

static kvstow_status start_device(kvs_route *route, kvs_flight *flight)
{
    const kvstow_backend *backend = &route->copier->backend;
    void *last_stream = route->lane->stream;
    route->began = true;
    flight->stage = KVS_MOVING;
    kvstow_status status = flight->piece_count ? queue_packed(route, flight, &last_stream)
                                               : queue_unpacked(route, flight);
    if (status)
        return status;
    count(route, flight);
    return check(route, backend->event_record(backend->context, last_stream, &flight->event),
                 "record an event");
}

static void start_crew(kvs_route *route, kvs_flight *flight, kvs_flight_stage stage)
{
    flight->stage = stage;
    flight->job.list = route->lane ? &flight->batch.host_side : &flight->batch.buffer_side;
    flight->job.staging = flight->pinned.memory;
    flight->job.direction = route->direction;
    flight->job.bytes = flight->batch.bytes;
    flight->job.work = route->work;
    kvs_crew_start(route->copier->crews[route->direction], &flight->job);
}

kvstow_status kvs_flight_launch(kvs_route *route, kvs_flight *flight)
{
    if (!route->lane) {
        route->began = true;
        count(route, flight);
        start_crew(route, flight, KVS_EMPTYING);
    } else if (flight->batch.staged && route->direction == KVSTOW_TO_DEVICE) {
        start_crew(route, flight, KVS_FILLING);
    } else {
        return start_device(route, flight);
    }
    return KVSTOW_OK;
}

static void land(kvs_route *route, kvs_flight *flight)
{
    kvs_lease_return(&route->bounce, &flight->bounce);
    kvs_lease_return(&route->staging, &flight->pinned);
    flight->stage = KVS_LANDED;
}

static kvstow_status advance_device(kvs_route *route, kvs_flight *flight, bool wait)
{
    const kvstow_backend *backend = &route->copier->backend;
    int code =
        (wait ? backend->event_synchronize : backend->event_query)(backend->context, flight->event);
    if (code != 0) {
        bool busy = !wait && backend->classify(backend->context, code) == KVSTOW_ERROR_NOT_READY;
        return busy ? KVSTOW_OK : check(route, code, "finish a copy");
    }
    if (flight->batch.staged && route->direction == KVSTOW_TO_HOST) {
        kvs_lease_return(&route->bounce, &flight->bounce);
        start_crew(route, flight, KVS_EMPTYING);
    } else {
        land(route, flight);
    }
    return KVSTOW_OK;
}

kvstow_status kvs_flight_advance(kvs_route *route, kvs_flight *flight, bool wait)
{
    if (flight->stage == KVS_LANDED)
        return KVSTOW_OK;
    if (flight->stage == KVS_MOVING)
        return advance_device(route, flight, wait);
    if (wait)
        kvs_crew_finish(route->copier->crews[route->direction], &flight->job);
    if (!kvs_job_is_done(&flight->job))
        return KVSTOW_OK;
    if (flight->stage == KVS_FILLING)
        return start_device(route, flight);
    land(route, flight);
    return KVSTOW_OK;
}

void kvs_flight_abandon(kvs_route *route, kvs_flight *flight, bool drained)
{
    if (flight->stage == KVS_FILLING || flight->stage == KVS_EMPTYING)
        kvs_crew_finish(route->copier->crews[route->direction], &flight->job);
    if (flight->stage == KVS_MOVING && !drained) {
        kvs_lease_forfeit(&route->bounce, &flight->bounce);
        kvs_lease_forfeit(&route->staging, &flight->pinned);
    }
    land(route, flight);
}
