/* Joins runs that adjoin, folds evenly spaced ones into 2D copies and batches the rest. */
#include "copy/dma.h"

#include "os/memory.h"

#define FEWEST_2D_RUNS 3
#define MOST_BATCH_RUNS 4096
#define PITCH_UNIT_BYTES 4

typedef struct dma {
    kvs_lane *lane;
    const kvstow_backend *backend;
    void *stream;
    kvstow_direction direction;
    kvstow_run *runs; /* Not queued yet. */
    size_t count, capacity;
} dma;

/* One call: a 2D copy if `grid` is set, else a batch or a single copy. */
static int call(const dma *queue, const kvstow_run *runs, size_t count, const kvs_strip *grid)
{
    const kvstow_backend *backend = queue->backend;
    void *stream = queue->stream;
    if (grid)
        return backend->copy_2d(backend->context, stream, queue->direction, runs, grid->count,
                                grid->stride, grid->host_stride);
    if (count > 1)
        return backend->copy_batch(backend->context, stream, queue->direction, runs, count);
    return backend->copy(backend->context, stream, queue->direction, runs);
}

static kvstow_status submit(const dma *queue, const kvstow_run *runs, size_t count,
                            const kvs_strip *grid)
{
    int code = call(queue, runs, count, grid);
    if (code != 0 &&
        queue->backend->classify(queue->backend->context, code) == KVSTOW_ERROR_INVALID_ARGUMENT) {
        queue->lane->copier->counters.retries++;
        code = call(queue, runs, count, grid);
    }
    return kvs_check(queue->lane->copier, queue->lane->device, code,
                     queue->direction == KVSTOW_TO_HOST ? "copy to the host"
                                                        : "copy from the host");
}

static kvstow_status flush(dma *queue)
{
    size_t count = queue->count;
    queue->count = 0;
    return count ? submit(queue, queue->runs, count, NULL) : KVSTOW_OK;
}

static kvstow_status add_run(dma *queue, const kvstow_run *run)
{
    if (!queue->backend->copy_batch)
        return submit(queue, run, 1, NULL);
    if (!kvs_grow(&queue->runs, &queue->capacity, queue->count + 1, sizeof *run))
        return KVSTOW_NO_MEMORY;
    queue->runs[queue->count++] = *run;
    return queue->count == MOST_BATCH_RUNS ? flush(queue) : KVSTOW_OK;
}

static bool is_pitch(uint64_t pitch, uint64_t bytes)
{
    return pitch >= bytes && pitch <= INT32_MAX && pitch % PITCH_UNIT_BYTES == 0;
}

static bool suits_2d(const dma *queue, const kvs_strip *strip)
{
    return queue->backend->copy_2d && strip->count >= FEWEST_2D_RUNS &&
           is_pitch(strip->stride, strip->bytes) && is_pitch(strip->host_stride, strip->bytes);
}

static kvstow_status add_strip(dma *queue, const kvs_strip *strip)
{
    kvstow_run run = {strip->buffer, strip->offset, strip->host, strip->bytes};
    if (suits_2d(queue, strip))
        return submit(queue, &run, 1, strip);
    kvstow_status status = KVSTOW_OK;
    for (uint64_t i = 0; !status && i < strip->count; i++) {
        run.offset = strip->offset + i * strip->stride;
        run.host = strip->host + i * strip->host_stride;
        status = add_run(queue, &run);
    }
    return status;
}

/* True if `b` is a single run, so far beyond `a`, and both may be part of one copy. */
static bool follows(const kvs_strip *a, const kvs_strip *b, uint64_t step, uint64_t host_step)
{
    return b->count == 1 && b->buffer == a->buffer && b->pinning == a->pinning &&
           b->offset - a->offset == step && (uintptr_t)b->host - (uintptr_t)a->host == host_step;
}

static void join_neighbours(kvs_strips *list)
{
    kvs_strip *last = list->strips;
    for (size_t i = 1; i < list->count; i++) {
        const kvs_strip *strip = &list->strips[i];
        if (last->count == 1 && follows(last, strip, last->bytes, last->bytes))
            last->bytes += strip->bytes;
        else
            *++last = *strip;
    }
    list->count = (size_t)(last - list->strips) + 1;
}

/* The evenly spaced single runs that begin at `first`, as one strip. */
static kvs_strip fold(const kvs_strip *first, size_t count)
{
    kvs_strip folded = *first;
    folded.stride = first[1].offset - first->offset;
    folded.host_stride = (uintptr_t)first[1].host - (uintptr_t)first->host;
    if (!is_pitch(folded.stride, first->bytes) || !is_pitch(folded.host_stride, first->bytes))
        return folded;
    while (
        folded.count < count && first[folded.count].bytes == first->bytes &&
        follows(&first[folded.count - 1], &first[folded.count], folded.stride, folded.host_stride))
        folded.count++;
    return folded;
}

kvstow_status kvs_dma_queue_run(kvs_lane *lane, void *stream, kvstow_direction direction,
                                const kvstow_run *run)
{
    dma queue = {lane, &lane->copier->backend, stream, .direction = direction};
    return submit(&queue, run, 1, NULL);
}

kvstow_status kvs_dma_queue(kvs_lane *lane, kvstow_direction direction, kvs_strips *list)
{
    dma queue = {lane, &lane->copier->backend, lane->stream, .direction = direction};
    join_neighbours(list);
    kvstow_status status = KVSTOW_OK;
    for (size_t i = 0; !status && i < list->count; i++) {
        const kvs_strip *strip = &list->strips[i];
        kvs_strip folded = {0};
        if (queue.backend->copy_2d && strip->count == 1 && i + 1 < list->count)
            folded = fold(strip, list->count - i);
        if (suits_2d(&queue, &folded)) {
            strip = &folded;
            i += folded.count - 1;
        }
        status = add_strip(&queue, strip);
    }
    if (!status)
        status = flush(&queue);
    kvs_free(queue.runs);
    return status;
}
