/* Takes one batch through its stages. */
#include "copy/flight.h"

#include "copy/dma.h"
#include "copy/pick.h"
#include "copy/pieces.h"
#include "copy/tile_batch.h"
#include "copy/tile_tables.h"
#include "os/memory.h"

static kvstow_status check(const kvs_route *route, int code, const char *action)
{
    return kvs_check(route->copier, route->lane->device, code, action);
}

static bool uses_codec(const kvs_route *route, const kvs_flight *flight)
{
    return flight->batch.tile_count && route->has_codec;
}

/* Tables follow the packed form, in the bounce buffer and in staging if that has one. */
static uint64_t after_packed(const kvs_batch *batch)
{
    return kvs_round_up(batch->packed_bytes, sizeof(kvstow_piece));
}

static uint64_t table_offset(const kvs_batch *batch)
{
    return batch->staged ? after_packed(batch) : 0;
}

static uint64_t pinned_bytes(const kvs_flight *flight)
{
    return table_offset(&flight->batch) + flight->table_bytes;
}

static unsigned char *staging_of(const kvs_flight *flight)
{
    return flight->heap ? flight->heap : flight->pinned.memory;
}

/* The pieces to pick follow the codec's tables, and bring those along. */
static uint64_t picked_pieces_at(const kvs_batch *batch)
{
    return kvs_round_up(kvs_tile_tables_pinned_bytes(batch), sizeof(kvstow_piece));
}

static bool prepare_coded(const kvs_route *route, kvs_flight *flight)
{
    kvs_batch *batch = &flight->batch;
    flight->table_bytes = kvs_tile_tables_pinned_bytes(batch);
    if (route->may_pick && !batch->staged && !batch->unpinned_bytes && !kvs_batch_plan_pick(batch))
        return false;
    if (batch->picked.count) {
        batch->picked.strips[0] =
            kvs_picked_run(NULL, kvs_tile_tables_device_bytes(batch), after_packed(batch));
        flight->piece_count = kvs_pieces_count(&batch->picked);
        flight->table_bytes = picked_pieces_at(batch) + flight->piece_count * sizeof(kvstow_piece);
    }
    return true;
}

bool kvs_flight_prepare(const kvs_route *route, kvs_flight *flight)
{
    const kvs_batch *batch = &flight->batch;
    flight->table_bytes = 0;
    if (uses_codec(route, flight))
        return prepare_coded(route, flight);
    if (batch->staged && !route->staging.shelf) {
        flight->heap = kvs_allocate(1, batch->packed_bytes);
        return flight->heap != NULL;
    }
    if (!batch->tile_count && route->bounce.shelf && kvs_batch_is_scattered(batch)) {
        flight->piece_count = kvs_pieces_count(&batch->buffer_side);
        flight->table_bytes = flight->piece_count * sizeof(kvstow_piece);
        if (pinned_bytes(flight) > route->staging.block_bytes)
            flight->table_bytes = 0;
    }
    return true;
}

bool kvs_flight_borrow(kvs_route *route, kvs_flight *flight, bool wait)
{
    const kvs_batch *batch = &flight->batch;
    uint64_t bounce_bytes = uses_codec(route, flight)
                                ? after_packed(batch) + kvs_tile_tables_device_bytes(batch)
                                : batch->packed_bytes;
    /* Always in this order, so that two legs never wait for each other. */
    if (flight->table_bytes && !kvs_lease_take(&route->bounce, bounce_bytes, wait, &flight->bounce))
        return false;
    if (pinned_bytes(flight) == 0 || flight->heap ||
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

static kvstow_piece *pieces_of(const kvs_flight *flight)
{
    const kvs_batch *batch = &flight->batch;
    return (void *)(flight->pinned.memory +
                    (batch->picked.count ? picked_pieces_at(batch) : table_offset(batch)));
}

/* Right after planning, while the caches still have the buffer side. Nothing reads that later. */
static void write_tables(const kvs_route *route, kvs_flight *flight)
{
    kvs_batch *batch = &flight->batch;
    if (!uses_codec(route, flight)) {
        kvs_pieces_write(&batch->buffer_side, pieces_of(flight));
        return;
    }
    kvstow_run tables = {flight->bounce.memory, after_packed(batch),
                         flight->pinned.memory + table_offset(batch),
                         kvs_tile_tables_device_bytes(batch)};
    flight->codec_tables = tables;
    flight->codec_work = kvs_tile_tables_write(
        batch, tables.host, flight->bounce.memory + tables.offset, flight->bounce.memory);
    if (batch->picked.count) {
        batch->picked.strips[0].buffer = tables.host;
        kvs_pieces_write(&batch->picked, pieces_of(flight));
    }
}

static kvstow_status queue_pieces(kvs_route *route, kvs_flight *flight, kvstow_direction direction)
{
    const kvstow_backend *backend = &route->copier->backend;
    int code = backend->kernel_launch(
        backend->context, route->copier->devices[route->lane->device].kernel, route->kernel_stream,
        direction, pieces_of(flight), flight->piece_count, flight->bounce.memory);
    return check(route, code, "launch the pack kernel");
}

static kvstow_status queue_kernel(kvs_route *route, kvs_flight *flight)
{
    return queue_pieces(route, flight, route->direction);
}

static kvstow_status queue_bounce_copy(kvs_route *route, kvs_flight *flight)
{
    kvs_batch *batch = &flight->batch;
    if (batch->staged) {
        kvstow_run all = {flight->bounce.memory, 0, flight->pinned.memory, batch->packed_bytes};
        return kvs_dma_queue_run(route->lane, route->lane->stream, route->direction, &all);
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

/* Brings the codec's kernel its tables, and the stored tiles if it is to decode them. */
static kvstow_status queue_codec_input(kvs_route *route, kvs_flight *flight)
{
    const kvs_batch *batch = &flight->batch;
    kvstow_run run = flight->codec_tables;
    if (route->direction == KVSTOW_TO_HOST)
        return kvs_dma_queue_run(route->lane, route->kernel_stream, KVSTOW_TO_DEVICE, &run);
    /* That direction packs, wherever the pieces lie. */
    if (batch->picked.count)
        return queue_pieces(route, flight, KVSTOW_TO_HOST);
    /* Staging has the tiles before their tables too, so one copy brings both. */
    if (batch->staged)
        run = (kvstow_run){run.buffer, 0, flight->pinned.memory, run.offset + run.bytes};
    void *stream = route->lane->stream;
    kvstow_status status = kvs_dma_queue_run(route->lane, stream, KVSTOW_TO_DEVICE, &run);
    if (!status && !batch->staged)
        status = queue_bounce_copy(route, flight);
    return status ? status : kvs_route_hand_over(route, stream, route->kernel_stream);
}

static kvstow_status queue_coded(kvs_route *route, kvs_flight *flight, void **last_stream)
{
    const kvstow_backend *backend = &route->copier->backend;
    flight->stage = route->direction == KVSTOW_TO_HOST ? KVS_ENCODING : KVS_MOVING;
    *last_stream = route->kernel_stream;
    kvstow_status status = queue_codec_input(route, flight);
    if (status)
        return status;
    int code =
        backend->codec_launch(backend->context, route->copier->devices[route->lane->device].kernel,
                              route->kernel_stream, route->direction, &flight->codec_work);
    return check(route, code, "launch the codec's kernel");
}

static kvstow_status queue_unpacked(kvs_route *route, kvs_flight *flight)
{
    kvs_strips *list = &flight->batch.buffer_side;
    for (size_t i = 0; flight->batch.staged && i < list->count; i++) {
        list->strips[i].host = staging_of(flight) + list->strips[i].packed;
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
    if (flight->table_bytes)
        counters->packed_bytes += batch->bytes;
    if (flight->heap)
        counters->unstaged_bytes += batch->bytes;
    else if (batch->staged)
        counters->staged_bytes += batch->bytes;
    else if (route->lane)
        counters->unstaged_bytes += batch->unpinned_bytes;
}

static kvstow_status record_end(kvs_route *route, kvs_flight *flight, void *stream)
{
    const kvstow_backend *backend = &route->copier->backend;
    if (flight->stage == KVS_MOVING)
        count(route, flight);
    return check(route, backend->event_record(backend->context, stream, &flight->event),
                 "record an event");
}

static kvstow_status start_device(kvs_route *route, kvs_flight *flight)
{
    void *last_stream = route->lane->stream;
    route->began = true;
    flight->stage = KVS_MOVING;
    kvstow_status status = uses_codec(route, flight) ? queue_coded(route, flight, &last_stream)
                           : flight->table_bytes     ? queue_packed(route, flight, &last_stream)
                                                     : queue_unpacked(route, flight);
    return status ? status : record_end(route, flight, last_stream);
}

static void start_crew(kvs_route *route, kvs_flight *flight, kvs_flight_stage stage)
{
    const kvs_batch *batch = &flight->batch;
    kvs_job *job = &flight->job;
    flight->stage = stage;
    job->list = route->lane ? &batch->host_side : &batch->buffer_side;
    job->batch = batch;
    job->staging = staging_of(flight);
    job->direction = route->direction;
    /* Staging is filled through the caches, from which the device then reads it. Past them, each
     * byte would cross the memory bus three times instead of once. */
    kvs_work copy = stage == KVS_FILLING ? KVS_COPY : route->work;
    job->work = batch->tile_count && !route->has_codec ? KVS_DECODE : copy;
    job->bytes = batch->tile_count ? 0 : batch->bytes;
    for (size_t i = 0; i < batch->tile_count; i++)
        job->bytes +=
            route->has_codec ? batch->tiles[i].work.stored_bytes : batch->tiles[i].work.raw_bytes;
    kvs_crew_start(route->copier->crews[route->direction], job);
}

kvstow_status kvs_flight_launch(kvs_route *route, kvs_flight *flight)
{
    if (flight->table_bytes)
        write_tables(route, flight);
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
    kvs_free(flight->heap);
    flight->heap = NULL;
    flight->stage = KVS_LANDED;
}

static kvstow_status copy_encoded(kvs_route *route, kvs_flight *flight)
{
    kvs_batch *batch = &flight->batch;
    const uint32_t *results = flight->codec_work.results;
    for (size_t i = 0; i < batch->tile_count; i++) {
        if (results[i] == 0 || results[i] > batch->tiles[i].work.raw_bytes)
            return KVS_FAIL(KVSTOW_DEVICE_ERROR,
                            "the %s kernel gave a tile an impossible length; set KVSTOW_KERNEL=0",
                            route->copier->backend.name);
    }
    if (!kvs_batch_place_tiles(batch, results))
        return KVSTOW_NO_MEMORY;
    flight->stage = KVS_MOVING;
    kvstow_status status = queue_bounce_copy(route, flight);
    return status ? status : record_end(route, flight, route->lane->stream);
}

static kvstow_status report_damage(void)
{
    return KVS_FAIL(KVSTOW_DAMAGED, "compressed state does not decode; purge the conversation");
}

static bool kernel_found_damage(const kvs_route *route, const kvs_flight *flight)
{
    bool decoded = uses_codec(route, flight) && route->direction == KVSTOW_TO_DEVICE;
    for (size_t i = 0; decoded && i < flight->batch.tile_count; i++) {
        if (flight->codec_work.results[i])
            return true;
    }
    return false;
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
    if (flight->stage == KVS_ENCODING)
        return copy_encoded(route, flight);
    if (kernel_found_damage(route, flight))
        return report_damage();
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
    if (kvs_flight_is_on_device(flight))
        return advance_device(route, flight, wait);
    if (wait)
        kvs_crew_finish(route->copier->crews[route->direction], &flight->job);
    if (!kvs_job_is_done(&flight->job))
        return KVSTOW_OK;
    if (atomic_load(&flight->job.damaged))
        return report_damage();
    if (flight->stage == KVS_FILLING)
        return start_device(route, flight);
    land(route, flight);
    return KVSTOW_OK;
}

void kvs_flight_abandon(kvs_route *route, kvs_flight *flight, bool drained)
{
    if (flight->stage == KVS_FILLING || flight->stage == KVS_EMPTYING)
        kvs_crew_finish(route->copier->crews[route->direction], &flight->job);
    if (kvs_flight_is_on_device(flight) && !drained) {
        flight->heap = NULL;
        kvs_lease_forfeit(&route->bounce, &flight->bounce);
        kvs_lease_forfeit(&route->staging, &flight->pinned);
    }
    land(route, flight);
}
