/* The pipeline of a resume from below RAM: read, verify, copy. */
#include "store/resume/fetch.h"

#include "os/memory.h"
#include "store/buffers.h"
#include "store/resume/stored_tiles.h"
#include "store/spans.h"

/* Reading goes on so far beyond what is copied. A store's first copy takes tens of milliseconds,
 * since it pins staging and loads the kernels. */
#define WINDOWS_AHEAD 128

/* A tier has so many of them at a time: enough for its threads, and few for another resume to queue
 * behind. */
#define WINDOWS_AT_TIER 32

/* One slice on its way. The first of its reads opens it, and it is closed after the last. */
typedef struct object_state {
    kvs_task closing;
    kvs_fetch *fetch;
    kvs_stretches stretches;
    kvs_reader *reader;
    kvs_stored_tiles tiles;
    const kvs_failure *failure; /* To open it. It lies in the read that tried. */
    bool opening;
    size_t users; /* Its reads, and the planner while it may add one. */
} object_state;

typedef struct read_task {
    kvs_task task;
    kvs_fetch *fetch;
    size_t index;          /* Of the slice. */
    unsigned char *buffer; /* NULL if it goes into the slice's RAM object. */
    kvs_window_read window;
    bool only_opens;
    bool done;
    kvs_failure failure;
} read_task;

struct kvs_fetch {
    kvstow_operation *resume;
    const kvs_found_state *found;
    const kvs_slices *slices;
    kvs_progress *progress;
    object_state *objects;
    kvs_stop stop;

    /* The next window to read. */
    size_t next_index;
    uint64_t next_offset;
    bool next_entered;

    /* The store's lock and the resume's condition, which a cancel wakes. */
    kvs_mutex *lock;
    kvs_condition *changed;
    size_t closings, windows_at_tier;
    kvs_link held_back;             /* The tasks of windows that the tier does not have yet. */
    read_task reads[WINDOWS_AHEAD]; /* A ring. */
    size_t started, copied;
    kvs_spans spans;
};

/* ---- Reading, on the pool's threads -------------------------------------------------------- */

/* Only one read tries: a second would miss a damaged file, or wait out the same outage. */
static kvstow_status get_reader(read_task *read, kvs_reader **reader)
{
    kvs_fetch *fetch = read->fetch;
    const kvs_slice *slice = &fetch->slices->items[read->index];
    object_state *object = &fetch->objects[read->index];
    kvs_lock(fetch->lock);
    while (object->opening)
        kvs_wait(fetch->changed, fetch->lock);
    if (!object->reader && !object->failure) {
        object->opening = true;
        kvs_unlock(fetch->lock);
        kvstow_status status = kvs_found_state_open(fetch->found, slice, reader);
        bool is_open = !status;
        if (!status)
            status = kvs_stored_tiles_open(&object->tiles, slice, *reader,
                                           kvs_ram_arena(fetch->resume->store->ram));
        kvs_lock(fetch->lock);
        kvs_failure_keep(&read->failure, status);
        object->failure = status ? &read->failure : NULL;
        object->reader = is_open ? *reader : NULL;
        object->opening = false;
        kvs_wake_all(fetch->changed);
    }
    *reader = object->reader;
    kvstow_status status = object->failure ? kvs_failure_raise(object->failure) : KVSTOW_OK;
    kvs_unlock(fetch->lock);
    return status;
}

static void hand_to_tier(const kvs_fetch *fetch, size_t index, kvs_task *task)
{
    kvs_level level = kvs_level_of(fetch->slices->items[index].tier);
    if (kvs_pool_submit(fetch->resume->store->pools[level][KVS_READS], task))
        task->run(task);
}

/* With the lock, which it gives up. False if the tier may have no further window now. */
static bool unlock_and_hand_over(kvs_fetch *fetch)
{
    read_task *read = NULL;
    if (fetch->windows_at_tier < WINDOWS_AT_TIER && !kvs_list_empty(&fetch->held_back)) {
        read = KVS_OWNER(fetch->held_back.next, read_task, task.link);
        kvs_list_remove(&read->task.link);
        fetch->windows_at_tier++;
    }
    kvs_unlock(fetch->lock);
    if (read)
        hand_to_tier(fetch, read->index, &read->task);
    return read != NULL;
}

static void run_read(kvs_task *task)
{
    read_task *read = KVS_OWNER(task, read_task, task);
    kvs_fetch *fetch = read->fetch;
    kvs_reader *reader = NULL;
    kvstow_status status = fetch->stop.given_up ? KVSTOW_CANCELLED : get_reader(read, &reader);
    if (!status && !read->only_opens)
        status = kvs_read_window(
            &read->window, &fetch->objects[read->index].tiles, &fetch->slices->items[read->index],
            reader, (kvs_extent){read->buffer, read->buffer ? KVS_BYPASS_BUFFER_BYTES : 0},
            &fetch->stop);
    kvs_lock(fetch->lock);
    kvs_failure_keep(&read->failure, status);
    read->done = true;
    fetch->windows_at_tier -= !read->only_opens;
    kvs_wake_all(fetch->changed);
    unlock_and_hand_over(fetch);
}

static void run_closing(kvs_task *task)
{
    object_state *object = KVS_OWNER(task, object_state, closing);
    kvs_fetch *fetch = object->fetch;
    fetch->slices->items[object - fetch->objects].tier->calls->close_reader(object->reader);
    kvs_lock(fetch->lock);
    fetch->closings--;
    kvs_wake_all(fetch->changed);
    kvs_unlock(fetch->lock);
}

/* ---- Planning and copying, on the resume's thread ---------------------------------------- */

static void leave_object(kvs_fetch *fetch, size_t index)
{
    object_state *object = &fetch->objects[index];
    if (--object->users)
        return;
    kvs_free(object->stretches.items);
    kvs_free(object->tiles.own);
    if (!object->reader || object->reader == fetch->found->checkpoint_reader)
        return;
    kvs_lock(fetch->lock);
    fetch->closings++;
    kvs_unlock(fetch->lock);
    object->fetch = fetch;
    object->closing.run = run_closing;
    hand_to_tier(fetch, index, &object->closing);
}

/* Narrows a window to the blocks that the stretches need. False if there are none left. */
static bool narrow(const kvs_stretches *stretches, uint64_t *start, uint64_t *end)
{
    uint64_t limit = 0, needed_end = 0;
    for (size_t i = 0; i < stretches->count; i++) {
        const kvs_stretch *stretch = &stretches->items[i];
        if (stretch->offset + stretch->span.bytes <= *start)
            continue;
        if (!limit) {
            *start = kvs_max(*start, stretch->offset / KVS_BLOCK_BYTES * KVS_BLOCK_BYTES);
            limit = *start + KVS_BYPASS_BUFFER_BYTES;
        }
        if (stretch->offset >= limit)
            break;
        needed_end = kvs_min(stretch->offset + stretch->span.bytes, limit);
    }
    *end = kvs_min(*end, kvs_round_up(needed_end, KVS_BLOCK_BYTES));
    return limit != 0;
}

/* Moves on to the next window that is needed. KVSTOW_MISS after the last. */
static kvstow_status plan_window(kvs_fetch *fetch, uint64_t *bytes)
{
    for (; fetch->next_index < fetch->slices->count; fetch->next_index++) {
        const kvs_slice *slice = &fetch->slices->items[fetch->next_index];
        object_state *object = &fetch->objects[fetch->next_index];
        if (!fetch->next_entered) {
            fetch->next_entered = true;
            fetch->next_offset = 0;
            object->users = 1;
            if (!kvs_stretches_find(&object->stretches, &fetch->resume->selection, slice,
                                    &fetch->progress->result))
                return KVSTOW_NO_MEMORY;
        }
        uint64_t end = slice->object.payload_bytes;
        if (fetch->next_offset < end &&
            (slice->ram_object || narrow(&object->stretches, &fetch->next_offset, &end))) {
            *bytes = kvs_min(end - fetch->next_offset, slice->ram_object ? slice->tier->window_bytes
                                                                         : KVS_BYPASS_BUFFER_BYTES);
            return KVSTOW_OK;
        }
        leave_object(fetch, fetch->next_index);
        fetch->next_entered = false;
    }
    return KVSTOW_MISS;
}

/* A read of no bytes only opens its slice, and is never held back. */
static void start_read(kvs_fetch *fetch, unsigned char *buffer, uint64_t bytes)
{
    const kvstow_store *store = fetch->resume->store;
    read_task *read = &fetch->reads[fetch->started++ % WINDOWS_AHEAD];
    kvs_window_read window = {fetch->next_offset, bytes, read->window.extents,
                              .extent_capacity = read->window.extent_capacity,
                              .arena = buffer ? kvs_bypass_buffers_arena(store->bypass_buffers)
                                              : kvs_ram_arena(store->ram)};
    *read = (read_task){.task.run = run_read,
                        .fetch = fetch,
                        .index = fetch->next_index,
                        .buffer = buffer,
                        .window = window,
                        .only_opens = !bytes};
    fetch->objects[read->index].users++;
    fetch->next_offset += bytes;
    if (read->only_opens) {
        hand_to_tier(fetch, read->index, &read->task);
        return;
    }
    kvs_lock(fetch->lock);
    kvs_list_append(&fetch->held_back, &read->task.link);
    kvs_unlock(fetch->lock);
}

/* Unless it waits, it may leave the buffer NULL. */
static kvstow_status take_buffer(kvs_fetch *fetch, bool wait, unsigned char **buffer)
{
    kvstow_status status = KVSTOW_OK;
    kvs_lock(fetch->lock);
    if (wait)
        status = kvs_bypass_buffer_await(fetch->resume, buffer);
    else
        *buffer = kvs_bypass_buffer_try(fetch->resume->store);
    kvs_unlock(fetch->lock);
    return status;
}

static kvstow_status plan_reads(kvs_fetch *fetch, bool wait)
{
    while (fetch->started - fetch->copied + 2 <= WINDOWS_AHEAD) {
        uint64_t bytes = 0;
        kvstow_status status = plan_window(fetch, &bytes);
        if (status)
            return status == KVSTOW_MISS ? KVSTOW_OK : status;
        const kvs_slice *slice = &fetch->slices->items[fetch->next_index];
        unsigned char *buffer = NULL;
        if (!slice->ram_object)
            status = take_buffer(fetch, wait && fetch->started == fetch->copied, &buffer);
        if (!slice->ram_object && !buffer)
            return status;
        /* A head waits behind all that the disk has been given. If its windows were waiting for it
         * on the tier's threads, the disk would then have nothing left to do. */
        if (slice->ram_object && !fetch->next_offset && bytes < slice->object.payload_bytes)
            start_read(fetch, NULL, 0);
        start_read(fetch, buffer, bytes);
    }
    return KVSTOW_OK;
}

/* With `wait`, it leaves at least one read under way unless none is left. */
static kvstow_status start_reads(kvs_fetch *fetch, bool wait)
{
    kvstow_status status = plan_reads(fetch, wait);
    do
        kvs_lock(fetch->lock);
    while (unlock_and_hand_over(fetch));
    return status;
}

/* Waits for the oldest read, and counts those in a row from it that have succeeded. It fails unless
 * there is one. */
static kvstow_status await_reads(kvs_fetch *fetch, size_t *count)
{
    const read_task *oldest = &fetch->reads[fetch->copied % WINDOWS_AHEAD];
    kvstow_status status = KVSTOW_OK;
    kvs_lock(fetch->lock);
    while (!status && !oldest->done)
        status = kvs_operation_sleep(fetch->resume, fetch->changed);
    /* Half of the buffers at most, so that the other half is being read into meanwhile. */
    size_t most = kvs_min(fetch->started - fetch->copied, KVS_BYPASS_BUFFERS / 2);
    for (*count = 0; *count < most; ++*count) {
        const read_task *read = &fetch->reads[(fetch->copied + *count) % WINDOWS_AHEAD];
        if (!read->done || read->failure.status)
            break;
    }
    kvs_unlock(fetch->lock);
    return status ? status : kvs_failure_raise(&oldest->failure);
}

static void retire_oldest(kvs_fetch *fetch)
{
    read_task *read = &fetch->reads[fetch->copied++ % WINDOWS_AHEAD];
    kvs_lock(fetch->lock);
    kvs_bypass_buffer_give(fetch->resume->store, read->buffer);
    kvs_unlock(fetch->lock);
    leave_object(fetch, read->index);
}

static kvstow_status copy_windows(kvs_fetch *fetch, size_t count)
{
    fetch->spans.count = 0;
    for (size_t i = 0; i < count; i++) {
        const read_task *read = &fetch->reads[(fetch->copied + i) % WINDOWS_AHEAD];
        const kvs_stretches *stretches = &fetch->objects[read->index].stretches;
        const kvs_window_read *got = &read->window;
        kvs_window raw = {got->offset, got->extents, got->extent_count, got->arena};
        if (got->tiles ? !kvs_spans_add_tiles(&fetch->spans, stretches, got->tiles, got->offset,
                                              got->bytes)
                       : !kvs_spans_add(&fetch->spans, stretches, &raw))
            return KVSTOW_NO_MEMORY;
    }
    kvs_transfer transfer = {.direction = KVSTOW_TO_DEVICE,
                             .spans = fetch->spans.items,
                             .span_count = fetch->spans.count};
    kvstow_status status = kvs_operation_transfer(fetch->resume, &transfer, false);
    fetch->progress->began |= transfer.began;
    for (size_t i = 0; !status && i < count; i++)
        retire_oldest(fetch);
    return status;
}

kvstow_status kvs_fetch_run(kvs_fetch *fetch)
{
    kvstow_status status = start_reads(fetch, true);
    while (!status && fetch->copied < fetch->started) {
        const read_task *oldest = &fetch->reads[fetch->copied % WINDOWS_AHEAD];
        fetch->progress->landed_tokens = fetch->slices->items[oldest->index].from;
        size_t count = 0;
        status = await_reads(fetch, &count);
        if (!status)
            status = copy_windows(fetch, count);
        if (!status)
            status = start_reads(fetch, true);
    }
    return status;
}

kvstow_status kvs_fetch_open(kvstow_operation *resume, const kvs_found_state *found,
                             const kvs_slices *slices, kvs_progress *progress, kvs_fetch **fetch)
{
    kvs_fetch *made = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    *fetch = made;
    made->resume = resume;
    made->found = found;
    made->slices = slices;
    made->progress = progress;
    made->stop.asked = &resume->cancelled;
    made->lock = &resume->store->lock;
    made->changed = &resume->changed;
    kvs_list_init(&made->held_back);
    made->objects = kvs_allocate(slices->count, sizeof *made->objects);
    return made->objects ? start_reads(made, false) : KVSTOW_NO_MEMORY;
}

/* With the lock. */
static bool is_busy(const kvs_fetch *fetch)
{
    return fetch->closings ||
           (fetch->copied < fetch->started && !fetch->reads[fetch->copied % WINDOWS_AHEAD].done);
}

static bool wind_down(kvs_fetch *fetch, bool heeds_cancel)
{
    fetch->stop.given_up = true;
    for (;;) {
        kvs_lock(fetch->lock);
        while (is_busy(fetch) && !(heeds_cancel && fetch->resume->cancelled))
            kvs_wait(fetch->changed, fetch->lock);
        bool is_idle = !is_busy(fetch);
        kvs_unlock(fetch->lock);
        if (!is_idle || (fetch->copied == fetch->started && !fetch->next_entered))
            return is_idle;
        if (fetch->copied < fetch->started) {
            retire_oldest(fetch);
        } else {
            fetch->next_entered = false;
            leave_object(fetch, fetch->next_index);
        }
    }
}

bool kvs_fetch_stop(kvs_fetch *fetch)
{
    return wind_down(fetch, true);
}

void kvs_fetch_close(kvs_fetch *fetch)
{
    wind_down(fetch, false);
    for (size_t i = 0; i < WINDOWS_AHEAD; i++)
        kvs_free(fetch->reads[i].window.extents);
    kvs_free(fetch->spans.items);
    kvs_free(fetch->objects);
    kvs_free(fetch);
}
