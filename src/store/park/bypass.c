/* The pipeline of a park straight to the disk: copy, perhaps code, write. */
#include "store/park/bypass.h"

#include "os/memory.h"
#include "store/buffers.h"
#include "store/spans.h"

/* The other buffers are left to resumes, should the disk stall. */
#define MOST_WRITES (KVS_BYPASS_BUFFERS * 3 / 4)

/* State is coded in the buffer that it was copied into, so such a window is smaller. */
#define TILED_WINDOW_BYTES (KVS_BYPASS_BUFFER_BYTES - 6 * KVS_TILE_BYTES)
_Static_assert(KVS_BUFFER_BYTES_FOR(TILED_WINDOW_BYTES) <= KVS_BYPASS_BUFFER_BYTES,
               "a window must be coded in one buffer");

/* It has a reference to its part and to the park, since both may be cancelled and released first.
 */
typedef struct window_write {
    kvs_task task;
    kvs_part *part;
    size_t index;
    uint64_t offset;
    bool is_tiled;
    unsigned char *buffer;
    kvs_spans spans; /* What the part has in the window. */
} window_write;

static void end_write(window_write *write, kvstow_status status)
{
    kvs_part *part = write->part;
    kvs_park *park = part->park;
    kvstow_store *store = park->operation.store;
    kvs_lock(&store->lock);
    kvs_bypass_buffer_give(store, write->buffer);
    if (part->operation.state == KVS_COPYING)
        kvs_failure_keep(&part->operation.failure, status);
    part->writes--;
    kvs_wake_all(&part->operation.changed);
    park->disk_calls--;
    kvs_park_advance(park);
    kvs_unlock(&store->lock);
    kvs_free(write->spans.items);
    kvs_free(write);
    kvs_operation_put(&part->operation);
    kvs_operation_put(&park->operation);
}

/* Where the window's raw state lies. Its last tile may reach beyond its end. */
static kvs_extent raw_extent(const window_write *write)
{
    return write->is_tiled ? (kvs_extent){write->buffer + KVS_GRANULE_BYTES,
                                          TILED_WINDOW_BYTES + KVS_TILE_BYTES}
                           : (kvs_extent){write->buffer, KVS_BYPASS_BUFFER_BYTES};
}

static kvstow_status supply_raw(void *context, uint64_t offset, uint64_t bytes, unsigned char *into)
{
    const window_write *write = context;
    memcpy(into, raw_extent(write).memory + (offset - write->offset), bytes);
    return KVSTOW_OK;
}

static kvstow_status write_tiles(window_write *write, const kvs_outgoing *outgoing)
{
    kvs_object_supply supply = {supply_raw, write, outgoing->path->layout->spec.element_types,
                                NULL};
    return outgoing->disk->calls->write_tiles(outgoing, write->index, &supply, write->offset,
                                              TILED_WINDOW_BYTES, write->buffer);
}

static kvstow_status write_plain(const window_write *write, const kvs_outgoing *outgoing)
{
    const kvs_span *spans = write->spans.items;
    kvstow_status status = KVSTOW_OK;
    for (size_t i = 0; !status && i < write->spans.count;) {
        kvs_extent run = {spans[i].host, 0};
        while (i < write->spans.count && spans[i].host == run.memory + run.bytes)
            run.bytes += spans[i++].bytes;
        status = outgoing->disk->calls->write(
            outgoing, write->index, write->offset + (uint64_t)(run.memory - write->buffer), &run,
            1);
    }
    return status;
}

/* The pool begins windows in the order in which they were copied, as tiles need it. */
static void run_write(kvs_task *task)
{
    window_write *write = KVS_OWNER(task, window_write, task);
    const kvs_outgoing *outgoing = &write->part->park->outgoing;
    end_write(write, write->is_tiled ? write_tiles(write, outgoing) : write_plain(write, outgoing));
}

/* With the lock. Waits until at most `most` writes are under way, and gives the first failure. */
static kvstow_status await_writes(kvs_part *part, size_t most)
{
    kvstow_status status = KVSTOW_OK;
    while (!status && part->writes > most)
        status = kvs_operation_sleep(&part->operation, &part->operation.changed);
    return status ? status : kvs_failure_raise(&part->operation.failure);
}

static kvstow_status begin_write(window_write *write)
{
    kvs_part *part = write->part;
    kvstow_store *store = part->operation.store;
    kvs_lock(&store->lock);
    kvstow_status status = await_writes(part, MOST_WRITES - 1);
    if (!status)
        status = kvs_bypass_buffer_await(&part->operation, &write->buffer);
    kvs_operation_retain(&part->operation);
    kvs_operation_retain(&part->park->operation);
    part->writes++;
    part->park->disk_calls++;
    kvs_unlock(&store->lock);
    return status;
}

static kvstow_status copy_window(const window_write *planned, const kvs_stretches *stretches)
{
    kvs_part *part = planned->part;
    kvstow_store *store = part->operation.store;
    window_write *write = kvs_duplicate(planned, 1, sizeof *write);
    if (!write)
        return KVSTOW_NO_MEMORY;
    kvstow_status status = begin_write(write);
    kvs_extent extent = status ? (kvs_extent){0} : raw_extent(write);
    kvs_window window = {write->offset, &extent, 1,
                         kvs_bypass_buffers_arena(store->bypass_buffers)};
    if (!status && !kvs_spans_add(&write->spans, stretches, &window))
        status = KVSTOW_NO_MEMORY;
    if (!status) {
        kvs_transfer transfer = {.direction = KVSTOW_TO_HOST,
                                 .spans = write->spans.items,
                                 .span_count = write->spans.count};
        status = kvs_operation_transfer(&part->operation, &transfer, false);
    }
    if (!status)
        status = kvs_pool_submit(store->pools[KVS_DISK][KVS_WRITES], &write->task);
    if (status)
        end_write(write, KVSTOW_OK);
    return status;
}

static bool has_all_of(const kvs_stretches *stretches, const kvs_object *object)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < stretches->count; i++)
        bytes += stretches->items[i].span.bytes;
    return bytes && bytes == object->payload_bytes;
}

/* A tile's place depends on all tiles before it, and parts come in any order. So an object that
 * several parts share stays plain. */
static kvstow_status copy_object(kvs_part *part, const kvs_stretches *stretches, size_t index)
{
    const kvs_outgoing *outgoing = &part->park->outgoing;
    window_write next = {.task.run = run_write, .part = part, .index = index};
    next.is_tiled =
        outgoing->may_compress && has_all_of(stretches, &outgoing->slices.items[index].object);
    const uint64_t step = next.is_tiled ? TILED_WINDOW_BYTES : KVS_BYPASS_BUFFER_BYTES;
    kvstow_status status =
        next.is_tiled ? outgoing->disk->calls->use_tiles(outgoing, index) : KVSTOW_OK;
    for (size_t i = 0; !status && i < stretches->count; i++) {
        const kvs_stretch *stretch = &stretches->items[i];
        next.offset = kvs_max(next.offset, stretch->offset / step * step);
        for (; !status && next.offset < stretch->offset + stretch->span.bytes; next.offset += step)
            status = copy_window(&next, stretches);
    }
    return status;
}

kvstow_status kvs_bypass_ram(kvs_part *part, kvstow_result *result)
{
    kvstow_operation *operation = &part->operation;
    kvstow_store *store = operation->store;
    const kvs_slices *slices = &part->park->outgoing.slices;
    kvs_arena_warm(kvs_bypass_buffers_arena(store->bypass_buffers), UINT64_MAX);
    kvs_stretches stretches = {0};
    kvstow_status status = KVSTOW_OK;
    for (size_t i = 0; !status && i < slices->count; i++)
        status = kvs_stretches_find(&stretches, &operation->selection, &slices->items[i], result)
                     ? copy_object(part, &stretches, i)
                     : KVSTOW_NO_MEMORY;
    kvs_free(stretches.items);
    kvs_lock(&store->lock);
    if (!status)
        status = await_writes(part, 0);
    kvs_unlock(&store->lock);
    return status;
}
