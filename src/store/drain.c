/* Writes outgoing objects window by window, from several threads. An object that is one piece is
 * written from where it lies; any other is gathered first. */
#include "store/drain.h"

#include "os/memory.h"
#include "store/transit.h"

typedef struct drain {
    const kvs_outgoing *outgoing;
    const kvstow_layout *layout;
    const kvs_slices *pieces;
    const atomic_bool *stop;
    kvs_mutex lock;
    kvs_condition idle;
    size_t next_object, next_piece, running;
    uint64_t next_offset;
    kvs_failure failure;
} drain;

typedef struct worker {
    kvs_task task;
    drain *shared;
    unsigned char *buffer; /* For gathering; allocated at the first need. */
} worker;

typedef struct window {
    size_t index;
    const kvs_object *object;
    const kvs_slice *first_piece;
    uint64_t offset, bytes;
} window;

/* Copies what one piece has of the window. */
static void gather_piece(const kvstow_layout *layout, const window *wanted, const kvs_slice *piece,
                         unsigned char *into)
{
    const kvs_object *object = wanted->object;
    uint64_t object_offset = 0, piece_offset = 0;
    for (size_t i = 0; i < layout->spec.region_count; i++) {
        const kvstow_region *region = &layout->spec.regions[i];
        uint64_t row_bytes = region->row_bytes;
        uint64_t object_first = kvs_finished_rows(region, object->start);
        uint64_t object_end = kvs_finished_rows(region, object->end);
        uint64_t piece_first = kvs_finished_rows(region, piece->object.start);
        uint64_t piece_end = kvs_finished_rows(region, piece->object.end);
        uint64_t first = kvs_max(kvs_finished_rows(region, piece->from), object_first);
        uint64_t end = kvs_min(kvs_finished_rows(region, piece->to), object_end);
        for (uint32_t plane = 0; plane < region->planes; plane++) {
            uint64_t start = object_offset + (first - object_first) * row_bytes;
            uint64_t from = kvs_max(start, wanted->offset);
            uint64_t to = kvs_min(object_offset + (end - object_first) * row_bytes,
                                  wanted->offset + wanted->bytes);
            if (first < end && from < to)
                kvs_extents_gather(piece->piece->blob.extents,
                                   piece_offset + (first - piece_first) * row_bytes + from - start,
                                   to - from, into + (from - wanted->offset));
            object_offset += (object_end - object_first) * row_bytes;
            piece_offset += (piece_end - piece_first) * row_bytes;
        }
    }
}

static kvstow_status write_window(worker *self, const window *wanted)
{
    const drain *shared = self->shared;
    const kvs_object *object = wanted->object;
    const kvs_slice *piece = wanted->first_piece;
    kvs_extent extents[KVS_WINDOW_EXTENTS];
    size_t count = 1;
    if (piece->object.start == object->start && piece->object.end == object->end &&
        piece->to == object->end) {
        count = kvs_extents_cut(piece->piece->blob.extents, wanted->offset, wanted->bytes, extents);
    } else {
        if (!self->buffer)
            self->buffer = kvs_allocate(1, KVS_WINDOW_BYTES + KVS_GRANULE_BYTES);
        if (!self->buffer)
            return KVSTOW_NO_MEMORY;
        extents[0] = (kvs_extent){self->buffer + (-(uintptr_t)self->buffer % KVS_GRANULE_BYTES),
                                  wanted->bytes};
        const kvs_slice *end = shared->pieces->items + shared->pieces->count;
        for (; piece < end && piece->from < object->end; piece++)
            gather_piece(shared->layout, wanted, piece, extents[0].memory);
    }
    return shared->outgoing->tier->calls->write(shared->outgoing->batch, wanted->index,
                                                wanted->offset, extents, count);
}

/* With the lock. */
static bool take_window(drain *shared, window *next)
{
    const kvs_slices *objects = &shared->outgoing->slices;
    while (shared->next_object < objects->count &&
           shared->next_offset == objects->items[shared->next_object].object.payload_bytes) {
        shared->next_object++;
        shared->next_offset = 0;
    }
    if (shared->next_object == objects->count || shared->failure.status)
        return false;
    const kvs_object *object = &objects->items[shared->next_object].object;
    const kvs_slice *pieces = shared->pieces->items;
    /* The checkpoint is the last of both lists. */
    while (shared->next_piece + 1 < shared->pieces->count &&
           pieces[shared->next_piece].to <= object->start)
        shared->next_piece++;
    *next = (window){shared->next_object, object, &pieces[shared->next_piece], shared->next_offset,
                     kvs_min(object->payload_bytes - shared->next_offset, KVS_WINDOW_BYTES)};
    shared->next_offset += next->bytes;
    return true;
}

static void run_worker(kvs_task *task)
{
    worker *self = KVS_OWNER(task, worker, task);
    drain *shared = self->shared;
    kvs_lock(&shared->lock);
    for (window next; take_window(shared, &next);) {
        kvs_unlock(&shared->lock);
        kvstow_status status = atomic_load(shared->stop)
                                   ? KVS_FAIL(KVSTOW_CANCELLED, "the write was stopped")
                                   : write_window(self, &next);
        kvs_lock(&shared->lock);
        kvs_failure_keep(&shared->failure, status);
    }
    kvs_free(self->buffer);
    shared->running--;
    kvs_wake_all(&shared->idle);
    kvs_unlock(&shared->lock);
}

kvstow_status kvs_drain_pieces(kvs_pool *pool, const kvs_outgoing *outgoing,
                               const kvstow_layout *layout, const kvs_slices *pieces,
                               const atomic_bool *stop)
{
    uint64_t windows = 0;
    for (size_t i = 0; i < outgoing->slices.count; i++)
        windows += kvs_divide_up(outgoing->slices.items[i].object.payload_bytes, KVS_WINDOW_BYTES);
    size_t count = kvs_min(windows, KVS_IO_THREADS);
    drain shared = {
        .outgoing = outgoing, .layout = layout, .pieces = pieces, .stop = stop, .running = count};
    kvs_mutex_init(&shared.lock);
    kvs_condition_init(&shared.idle);
    worker workers[KVS_IO_THREADS];
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.task.run = run_worker, .shared = &shared};
        if (i + 1 == count || kvs_pool_submit(pool, &workers[i].task))
            run_worker(&workers[i].task);
    }
    kvs_lock(&shared.lock);
    while (shared.running)
        kvs_wait(&shared.idle, &shared.lock);
    kvs_unlock(&shared.lock);
    kvs_condition_destroy(&shared.idle);
    kvs_mutex_destroy(&shared.lock);
    return kvs_failure_raise(&shared.failure);
}
