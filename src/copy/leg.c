/* Keeps a ring of flights going until a leg's spans have landed. */
#include "copy/leg.h"

#include "copy/fence.h"
#include "copy/route.h"
#include "copy/tile_batch.h"
#include "copy/tuning.h"

typedef struct pipeline {
    kvs_task tail;
    kvs_route route;
    kvs_plan plan;
    kvs_flight flights[KVS_FLIGHTS];
    uint64_t landed, launched; /* Flights between these two are under way. */
    bool planned;              /* The next flight has its batch, and waits for memory. */
    uint64_t planned_ns;
} pipeline;

static kvs_flight *flight_at(pipeline *line, uint64_t index)
{
    return &line->flights[index % KVS_FLIGHTS];
}

static kvs_flight *oldest_in(pipeline *line, kvs_flight_stage stage)
{
    for (uint64_t i = line->landed; i < line->launched; i++) {
        if (flight_at(line, i)->stage == stage)
            return flight_at(line, i);
    }
    return NULL;
}

static bool has_batches(const pipeline *line)
{
    return line->planned || line->plan.next < line->plan.count;
}

static kvstow_status advance_ready(pipeline *line)
{
    /* The device does each stage in order, so it is asked only until one flight is still in it. */
    bool busy[KVS_EMPTYING + 1] = {false};
    for (uint64_t i = line->landed; i < line->launched; i++) {
        kvs_flight *flight = flight_at(line, i);
        if (kvs_flight_is_on_device(flight) && busy[flight->stage])
            continue;
        kvstow_status status = kvs_flight_advance(&line->route, flight, false);
        if (status)
            return status;
        busy[flight->stage] = true;
    }
    while (line->landed < line->launched && flight_at(line, line->landed)->stage == KVS_LANDED)
        line->landed++;
    return KVSTOW_OK;
}

static size_t count_in(pipeline *line, kvs_flight_stage stage)
{
    size_t count = 0;
    for (uint64_t i = line->landed; i < line->launched; i++)
        count += flight_at(line, i)->stage == stage;
    return count;
}

/* A flight in an early stage goes before an older one, whose later stage would else run dry. */
static kvs_flight *most_urgent(pipeline *line)
{
    kvs_flight *flight = oldest_in(line, KVS_ENCODING);
    if (flight && count_in(line, KVS_MOVING) < 2)
        return flight;
    flight = oldest_in(line, line->route.direction == KVSTOW_TO_HOST ? KVS_MOVING : KVS_FILLING);
    return flight && flight->batch.staged ? flight : flight_at(line, line->landed);
}

static kvstow_status wait_for_one(pipeline *line)
{
    kvstow_status status = kvs_flight_advance(&line->route, most_urgent(line), true);
    return status ? status : advance_ready(line);
}

/* Fresh memory is slow to fault in, and cold memory slow to write. So a long list that has been
 * queued, or written into a table, serves the next batch. */
static void inherit_list(pipeline *line, kvs_flight *flight)
{
    kvs_flight *last = flight_at(line, line->launched + KVS_FLIGHTS - 1);
    if (!line->route.lane || (last->stage == KVS_FILLING && !last->table_bytes) ||
        last->batch.buffer_side.capacity <= flight->batch.buffer_side.capacity)
        return;
    kvs_strips list = last->batch.buffer_side;
    last->batch.buffer_side = flight->batch.buffer_side;
    flight->batch.buffer_side = list;
}

/* Once the ring is full, batches are planned as often as the device takes one. */
static void pace(pipeline *line)
{
    uint64_t now_ns = kvs_now_ns(), waited_ns = line->launched ? now_ns - line->planned_ns : 0;
    line->plan.paced_bytes = kvs_max(KVS_ENCODE_BATCH_BYTES, waited_ns * KVS_ENCODE_BYTES_PER_NS);
    line->planned_ns = now_ns;
}

/* Launches the next batch, or else waits for what keeps it back. */
static kvstow_status launch_or_wait(pipeline *line, bool queue_only)
{
    if (!has_batches(line) || line->launched - line->landed == KVS_FLIGHTS)
        return wait_for_one(line);
    kvs_flight *flight = flight_at(line, line->launched);
    if (!line->planned) {
        line->planned = true;
        pace(line);
        inherit_list(line, flight);
        kvs_batch_begin(&flight->batch, &line->plan);
        bool has_tiles = line->plan.steps[line->plan.next].span->tiles != NULL;
        if (!(has_tiles ? kvs_plan_next_tiles : kvs_plan_next)(&line->plan, &flight->batch) ||
            !kvs_flight_prepare(&line->route, flight))
            return KVSTOW_NO_MEMORY;
    }
    bool idle = line->landed == line->launched;
    if (!kvs_flight_borrow(&line->route, flight, idle))
        return idle ? KVS_FAIL(KVSTOW_DEVICE_LOST,
                               "a lost device holds all staging memory; restart the process")
                    : wait_for_one(line);
    line->planned = false;
    line->launched++;
    kvstow_status status = kvs_flight_launch(&line->route, flight);
    if (!status && queue_only && line->route.lane && !flight->pinned.block &&
        !flight->batch.unpinned_bytes) {
        /* It has nothing to give back, so nobody needs to watch it. */
        flight->stage = KVS_LANDED;
        line->launched--;
    }
    return status ? status : advance_ready(line);
}

static kvstow_status queue_all(pipeline *line, kvs_leg *leg)
{
    const kvs_transfer *transfer = leg->transfer;
    kvstow_status status = KVSTOW_OK;
    while (!status && (has_batches(line) || oldest_in(line, KVS_FILLING) ||
                       (!leg->lane && line->landed < line->launched))) {
        if (atomic_load(leg->failed) || (transfer->cancel && atomic_load(transfer->cancel)))
            return KVS_FAIL(KVSTOW_CANCELLED, "the transfer was cancelled");
        status = launch_or_wait(line, leg->queue_only);
    }
    if (!status && leg->lane)
        status = kvs_route_hand_over(&line->route, line->route.kernel_stream, leg->lane->stream);
    if (!status && leg->lane)
        status = kvs_fence_mark_done(transfer->fence, leg->lane->device, leg->lane->stream);
    if (!status)
        leg->queued(leg);
    return status;
}

/* True while the caller's unpinned memory may still be read or written. */
static bool uses_unpinned(pipeline *line)
{
    for (uint64_t i = line->landed; i < line->launched; i++) {
        const kvs_batch *batch = &flight_at(line, i)->batch;
        if (batch->staged ? line->route.direction == KVSTOW_TO_HOST : batch->unpinned_bytes > 0)
            return true;
    }
    return false;
}

static kvstow_status land_all(pipeline *line, bool queue_only)
{
    kvstow_status status = KVSTOW_OK;
    while (!status && (queue_only ? uses_unpinned(line) : line->landed < line->launched))
        status = wait_for_one(line);
    if (!status && line->route.lane)
        status = kvs_device_check(line->route.copier, line->route.lane->device);
    return status;
}

/* Frees the pipeline. After a failure it first makes sure that nothing is copied any more. */
static void dispose(pipeline *line, bool entered)
{
    kvs_route *route = &line->route;
    const kvstow_backend *backend = &route->copier->backend;
    bool drained =
        !route->lane || line->landed == line->launched || (entered && kvs_lane_drain(route->lane));
    for (size_t i = 0; i <= KVS_FLIGHTS; i++) {
        void *event = i < KVS_FLIGHTS ? line->flights[i].event : route->handover;
        if (event && entered)
            backend->event_destroy(backend->context, event);
        else if (event)
            route->copier->counters.handles_skipped++;
    }
    for (size_t i = 0; i < KVS_FLIGHTS; i++) {
        kvs_flight_abandon(route, &line->flights[i], drained);
        kvs_batch_free(&line->flights[i].batch);
    }
    kvs_route_close(route);
    kvs_free(line);
}

static void run_tail(kvs_task *task)
{
    pipeline *line = KVS_OWNER(task, pipeline, tail);
    kvs_lane *lane = line->route.lane;
    kvstow_scope scope;
    bool entered = kvs_enter_to_release(lane->copier, lane->device, 0, &scope);
    kvstow_status status =
        entered ? land_all(line, false)
                : KVS_FAIL(KVSTOW_DEVICE_ERROR, "%s device %" PRIu32 " could not be selected",
                           lane->copier->backend.name, lane->device);
    dispose(line, entered);
    if (entered)
        kvs_leave(lane->copier, &scope);
    kvs_lane_end_tail(lane, status);
}

static void leave_to_tail(pipeline *line)
{
    line->tail.run = run_tail;
    kvs_lane_begin_tail(line->route.lane);
    if (kvs_pool_submit(line->route.copier->tails, &line->tail))
        run_tail(&line->tail);
}

static size_t landed_steps(pipeline *line)
{
    return line->planned || line->landed < line->launched
               ? flight_at(line, line->landed)->batch.first_step
               : line->plan.next;
}

static kvstow_status run_entered(kvs_leg *leg)
{
    pipeline *line = kvs_allocate(1, sizeof *line);
    if (!line)
        return KVSTOW_NO_MEMORY;
    line->route = (kvs_route){
        .copier = leg->copier, .lane = leg->lane, .direction = leg->transfer->direction};
    line->plan = (kvs_plan){.steps = leg->steps, .count = leg->step_count};
    void *ready = leg->lane ? leg->transfer->fence->devices[leg->lane->device].ready : NULL;
    kvstow_status status = kvs_route_open(&line->route, &line->plan, ready, !leg->queue_only);
    if (!status)
        status = queue_all(line, leg);
    if (!status)
        status = land_all(line, leg->queue_only);

    leg->began = line->route.began;
    leg->landed_steps = landed_steps(line);
    if (!status && line->landed < line->launched) {
        leave_to_tail(line);
        return KVSTOW_OK;
    }
    if (status && leg->queue_only && leg->lane)
        kvs_lane_drain(leg->lane);
    dispose(line, true);
    return status;
}

kvstow_status kvs_leg_run(kvs_leg *leg)
{
    if (!leg->lane)
        return run_entered(leg);
    kvstow_scope scope;
    kvstow_status status = kvs_enter(leg->copier, leg->lane->device, &scope);
    if (status)
        return status;
    status = run_entered(leg);
    kvs_leave(leg->copier, &scope);
    return status;
}
