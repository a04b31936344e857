/* Splits a transfer into legs and runs them side by side, so that every link is busy at once. */
#include "copy/transfer.h"

#include "copy/leg.h"
#include "os/memory.h"

#define HOST_LEG KVSTOW_MOST_DEVICES

typedef struct journey journey;

typedef struct leg_task {
    kvs_leg leg;
    kvs_task task;
    journey *journey;
    bool submitted;
} leg_task;

struct journey {
    kvstow_copier *copier;
    kvs_transfer *transfer;
    kvs_step *steps;
    leg_task *legs;
    size_t leg_count;
    atomic_size_t unqueued_legs;
    atomic_bool failed;

    kvs_mutex lock;
    kvs_condition leg_ended;
    size_t ended_legs;
    kvs_failure failure;
};

static size_t leg_of(const kvstow_copier *copier, const kvs_span *span)
{
    return span->view->memory == KVSTOW_MEMORY_DEVICE && !kvs_copier_is_cpu(copier)
               ? span->view->device
               : HOST_LEG;
}

static void on_leg_queued(kvs_leg *leg)
{
    journey *trip = KVS_OWNER(leg, leg_task, leg)->journey;
    if (atomic_fetch_sub(&trip->unqueued_legs, 1) == 1 && trip->transfer->queued)
        trip->transfer->queued(trip->transfer->context);
}

static void run_leg(kvs_task *task)
{
    leg_task *leg = KVS_OWNER(task, leg_task, task);
    journey *trip = leg->journey;
    kvstow_status status = kvs_leg_run(&leg->leg);
    kvs_lock(&trip->lock);
    kvs_failure_keep(&trip->failure, status);
    if (status)
        atomic_store(&trip->failed, true);
    trip->ended_legs++;
    kvs_wake_all(&trip->leg_ended);
    kvs_unlock(&trip->lock);
}

static kvstow_status make_legs(journey *trip, bool queue_only)
{
    const kvs_transfer *transfer = trip->transfer;
    size_t counts[HOST_LEG + 1] = {0}, leg_count = 0;
    for (size_t i = 0; i < transfer->span_count; i++)
        leg_count += counts[leg_of(trip->copier, &transfer->spans[i])]++ == 0;
    trip->steps = kvs_allocate(transfer->span_count, sizeof *trip->steps);
    trip->legs = kvs_allocate(leg_count, sizeof *trip->legs);
    if (!trip->steps || !trip->legs)
        return KVSTOW_NO_MEMORY;

    kvs_step *next[HOST_LEG + 1], *steps = trip->steps;
    for (uint32_t index = 0; index <= HOST_LEG; steps += counts[index++]) {
        next[index] = steps;
        if (!counts[index])
            continue;
        leg_task *leg = &trip->legs[trip->leg_count++];
        *leg = (leg_task){.leg = {.copier = trip->copier,
                                  .transfer = transfer,
                                  .steps = steps,
                                  .step_count = counts[index],
                                  .queue_only = queue_only,
                                  .failed = &trip->failed,
                                  .queued = on_leg_queued},
                          .task.run = run_leg,
                          .journey = trip};
        kvstow_status status =
            index == HOST_LEG ? KVSTOW_OK : kvs_lane_get(trip->copier, index, &leg->leg.lane);
        if (status)
            return status;
    }
    for (size_t i = 0; i < transfer->span_count; i++)
        next[leg_of(trip->copier, &transfer->spans[i])]++->span = &transfer->spans[i];
    return KVSTOW_OK;
}

/* The first leg runs here, and so does any that no other thread has begun by then. */
static kvstow_status run_legs(journey *trip)
{
    kvs_pool *pool = trip->copier->legs;
    kvs_mutex_init(&trip->lock);
    kvs_condition_init(&trip->leg_ended);
    atomic_store(&trip->unqueued_legs, trip->leg_count);
    for (size_t i = 1; i < trip->leg_count; i++)
        trip->legs[i].submitted = kvs_pool_submit(pool, &trip->legs[i].task) == KVSTOW_OK;
    for (leg_task *leg = trip->legs; leg < trip->legs + trip->leg_count; leg++) {
        if (!leg->submitted || kvs_pool_withdraw(pool, &leg->task))
            run_leg(&leg->task);
    }
    kvs_lock(&trip->lock);
    while (trip->ended_legs < trip->leg_count)
        kvs_wait(&trip->leg_ended, &trip->lock);
    kvs_unlock(&trip->lock);
    kvs_condition_destroy(&trip->leg_ended);
    kvs_mutex_destroy(&trip->lock);
    return kvs_failure_raise(&trip->failure);
}

static void report_progress(const journey *trip)
{
    kvs_transfer *transfer = trip->transfer;
    transfer->landed_spans = transfer->span_count;
    for (size_t i = 0; i < trip->leg_count; i++) {
        const kvs_leg *leg = &trip->legs[i].leg;
        transfer->began |= leg->began;
        for (size_t step = leg->landed_steps; step < leg->step_count; step++)
            transfer->landed_spans = kvs_min(transfer->landed_spans,
                                             (uint64_t)(leg->steps[step].span - transfer->spans));
    }
}

static void count_running(kvstow_copier *copier, bool running)
{
    kvs_lock(&copier->lock);
    if (running) {
        copier->running_transfers++;
    } else if (--copier->running_transfers == 0) {
        copier->quiet_since_ns = kvs_now_ns();
        kvs_wake_all(&copier->quiet);
    }
    kvs_unlock(&copier->lock);
}

static kvstow_status run(kvstow_copier *copier, kvs_transfer *transfer, bool queue_only)
{
    transfer->landed_spans = 0;
    transfer->began = false;
    if (transfer->span_count == 0) {
        if (transfer->queued)
            transfer->queued(transfer->context);
        return KVSTOW_OK;
    }
    journey trip = {.copier = copier, .transfer = transfer};
    count_running(copier, true);
    kvstow_status status = make_legs(&trip, queue_only);
    if (!status) {
        status = run_legs(&trip);
        report_progress(&trip);
    }
    count_running(copier, false);
    kvs_free(trip.legs);
    kvs_free(trip.steps);
    return status;
}

kvstow_status kvs_transfer_run(kvstow_copier *copier, kvs_transfer *transfer)
{
    return run(copier, transfer, false);
}

kvstow_status kvs_transfer_queue(kvstow_copier *copier, kvs_transfer *transfer)
{
    return run(copier, transfer, true);
}
