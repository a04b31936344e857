/* Runs the streams' work, as late as the rules allow.
 *
 * A thread that waits runs exactly what it waits for, so a missing dependency shows as stale bytes
 * every time. The device thread runs whatever is left once it is due. */
#include "sim.h"

#include <stdlib.h>
#include <string.h>

#define LATENCY_MS 2

sim_stream *sim_streams;

static bool device_thread_started, device_thread_idle;

sim_stream *sim_stream_add(int device, bool engine)
{
    sim_stream *stream = sim_allocate_zeroed(sizeof *stream);
    *stream = (sim_stream){
        .next = sim_streams, .handle = sim_new_handle(), .device = device, .engine = engine};
    sim_streams = stream;
    return stream;
}

/* A destroyed stream lives on until its work has run. */
void sim_stream_retire(sim_stream *stream)
{
    stream->destroyed = true;
    if (stream->first)
        return;
    sim_stream **link = &sim_streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    free(stream);
}

sim_mark sim_tail(const sim_stream *stream)
{
    return (sim_mark){stream->handle, stream->queued};
}

/* NULL if the mark has been reached. */
static sim_stream *behind(sim_mark mark)
{
    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->handle == mark.stream)
            return stream->done < mark.count ? stream : NULL;
    return NULL;
}

static void move_bytes(const sim_work *work)
{
    if (work->kind == SIM_FILL) {
        memset(work->to, work->value, work->width);
        return;
    }
    for (uint64_t row = 0; row < work->height; row++)
        memmove(work->to + row * work->to_pitch, work->from + row * work->from_pitch, work->width);
    /* Not a flip, which the copy back would undo. */
    if (work->corrupt)
        work->to[work->width / 2]++;
}

static bool is_counted(const sim_work *work)
{
    return !work->engine && work->kind != SIM_WAIT;
}

static void run_first(sim_stream *stream)
{
    sim_work *work = stream->first;
    if (is_counted(work) && !sim_lost(stream->device))
        sim_injected(FAKE_RUN, stream->device);
    if (work->kind == SIM_HOLD) {
        stream->holds_released--;
    } else if (work->kind == SIM_KERNEL && !sim_lost(stream->device)) {
        sim.devices[stream->device].fatal_error = work->kernel(stream->device, work->arguments);
    } else if (work->kind != SIM_WAIT && !sim_lost(stream->device)) {
        stream->running = true;
        host_unlock();
        move_bytes(work);
        host_lock();
        stream->running = false;
    }
    sim.ledger.queued -= is_counted(work);
    stream->first = work->next;
    stream->done++;
    free(work);
    if (stream->destroyed)
        sim_stream_retire(stream);
    host_wake(HOST_PROGRESS);
}

/* Runs the one piece of work that the stream needs next, which may be another stream's. */
static bool step(sim_stream *stream)
{
    for (;;) {
        const sim_work *work = stream->first;
        if (stream->running || (work->kind == SIM_HOLD && !stream->holds_released))
            return false;
        sim_stream *other = work->kind == SIM_WAIT ? behind(work->awaited) : NULL;
        if (!other)
            break;
        stream = other;
    }
    run_first(stream);
    return true;
}

void sim_reach(sim_mark mark)
{
    for (sim_stream *stream; (stream = behind(mark));)
        if (!step(stream))
            host_wait(HOST_PROGRESS, 0);
}

static void run_device_thread(void)
{
    host_lock();
    while (!sim.exiting) {
        bool ran = false, pending = false;
        uint64_t now_ms = host_now_ms();
        for (sim_stream *stream = sim_streams; stream; stream = stream->next) {
            bool wanted = stream->done < stream->wanted;
            if (!stream->first || (sim.settings.on_demand && !wanted))
                continue;
            pending = true;
            ran = (wanted || stream->first->due_ms <= now_ms) && step(stream);
            if (ran)
                break;
        }
        if (!ran) {
            device_thread_idle = !pending;
            host_wait(HOST_WORK, pending ? LATENCY_MS : 0);
            device_thread_idle = false;
        }
    }
    host_unlock();
}

static void wake_device_thread(void)
{
    if (!device_thread_started)
        host_start_thread(run_device_thread);
    device_thread_started = true;
    host_wake(HOST_WORK);
}

bool sim_poll(sim_mark mark)
{
    sim_stream *stream = behind(mark);
    if (stream && stream->wanted < mark.count) {
        stream->wanted = mark.count;
        wake_device_thread();
    }
    return !stream;
}

static void append(sim_stream *stream, const sim_work *work)
{
    sim_work *copy = sim_allocate_zeroed(sizeof *copy);
    *copy = *work;
    copy->due_ms = host_now_ms() + LATENCY_MS;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->queued++;
    sim.ledger.queued += is_counted(work);
}

void sim_queue(sim_stream *stream, const sim_work *work)
{
    /* Stream 0 and the blocking streams of its device wait for each other. */
    for (const sim_stream *other = sim_streams; other; other = other->next)
        if (other->device == stream->device && other->first &&
            ((stream->legacy && other->blocking) || (stream->blocking && other->legacy)))
            append(stream, &(sim_work){.kind = SIM_WAIT, .awaited = sim_tail(other)});
    append(stream, work);
    if (!sim.settings.on_demand && (device_thread_idle || !device_thread_started))
        wake_device_thread();
}

static bool lies_in(const sim_range *range, const unsigned char *bytes)
{
    return (uintptr_t)bytes - (uintptr_t)range->contents < range->bytes;
}

bool sim_in_flight(const sim_range *range)
{
    for (const sim_stream *stream = sim_streams; stream; stream = stream->next) {
        if (sim_lost(stream->device) && !stream->running)
            continue;
        for (const sim_work *work = stream->first; work; work = work->next)
            if (lies_in(range, work->to) || lies_in(range, work->from))
                return true;
    }
    return false;
}

bool sim_engine_is_uploading(void)
{
    for (const sim_stream *stream = sim_streams; stream; stream = stream->next)
        for (const sim_work *work = stream->first; work; work = work->next)
            if (work->upload)
                return true;
    return false;
}

void sim_forget_streams(void)
{
    while (sim_streams) {
        sim_stream *stream = sim_streams;
        if (stream->running) {
            host_wait(HOST_PROGRESS, 0);
            continue;
        }
        while (stream->first) {
            sim_work *work = stream->first;
            stream->first = work->next;
            free(work);
        }
        sim_stream_retire(stream);
    }
}
