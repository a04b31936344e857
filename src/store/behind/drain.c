/* Writes objects window by window, from several threads. What RAM has just as it is stored is
 * written from where it lies, but tiles only if their object is written whole. All else is put in
 * order, recut, coded or encrypted in a buffer first. */
#include "store/behind/drain.h"

#include "os/spread.h"
#include "os/system.h"
#include "os/thread.h"
#include "store/behind/gather.h"

/* A disk reaches its full rate only with writes that are long and lie in few pages; either alone
 * gains little. So this much state that must pass through buffers gets large ones, on huge pages.
 * Less is not worth their faults, and is done sooner in smaller windows on more threads. */
#define LEAST_LARGE_BYTES (64 * KVS_MIB)
#define LARGE_BUFFERS 12
#define LARGE_BUFFER_BYTES KVS_BUFFER_BYTES_FOR(KVS_DISK_WINDOW_BYTES)

/* An object that is written whole takes its head along and needs no space set aside. Such long
 * writes also take turns, so that the disk is not idle while their checksums are computed. */
#define LARGEST_WHOLE_BYTES (32 * KVS_MIB)

typedef struct window {
    size_t member, object;
    uint64_t offset, bytes;
    const kvs_ram_object *ready; /* NULL if it passes through a buffer. */
} window;

/* Each thread writes an object of its own while there are enough: a file system may let only one
 * direct write into a file at a time, and tiles would wait for their place as well. */
typedef struct drain {
    kvs_outgoing *group;
    const kvs_slices *in_ram;
    size_t count;
    const atomic_bool *stop;
    unsigned char *large_buffers; /* May be NULL. */
    uint64_t buffered_bytes;      /* The state that one buffer takes. */
    kvs_mutex lock;               /* Guards the next two, and the group's failures. */
    window unbegun;               /* The first object that no thread has. */
    /* The rest of the object that each thread began last. Without bytes, there is none. */
    window rests[KVS_DISK_THREADS];
} drain;

static bool may_go_whole(const kvs_outgoing *outgoing, size_t object)
{
    return outgoing->slices.count >= KVS_DISK_THREADS &&
           outgoing->slices.items[object].object.payload_bytes <= LARGEST_WHOLE_BYTES;
}

/* The RAM object that an object can be written from without a buffer, or NULL. */
static const kvs_ram_object *find_ready(const drain *shared, size_t member, size_t object)
{
    const kvs_outgoing *outgoing = &shared->group[member];
    const kvs_ram_object *same =
        kvs_same_cut(&shared->in_ram[member], &outgoing->slices.items[object].object);
    if (!same || outgoing->disk->cipher || outgoing->compresses != (same->tiles != NULL))
        return NULL;
    return !same->tiles || (may_go_whole(outgoing, object) && kvs_tiles_are_in_order(same->tiles))
               ? same
               : NULL;
}

/* These need the lock. */

static uint64_t bytes_left(const drain *shared, const window *rest)
{
    return shared->group[rest->member].failure.status ? 0 : rest->bytes;
}

static void begin_object(drain *shared, window *rest)
{
    for (window *next = &shared->unbegun;
         !bytes_left(shared, rest) && next->member < shared->count;) {
        const kvs_slices *slices = &shared->group[next->member].slices;
        if (next->object == slices->count) {
            *next = (window){.member = next->member + 1};
            continue;
        }
        *rest = (window){next->member, next->object, 0,
                         slices->items[next->object].object.payload_bytes, NULL};
        if (bytes_left(shared, rest))
            rest->ready = find_ready(shared, next->member, next->object);
        next->object++;
    }
}

static uint64_t window_bytes(const drain *shared, const window *rest)
{
    if (!rest->ready)
        return shared->buffered_bytes;
    return may_go_whole(&shared->group[rest->member], rest->object) ? rest->bytes
                                                                    : KVS_DISK_WINDOW_BYTES;
}

/* False if none is left. A thread without an object helps with the one that has most left. */
static bool take_window(drain *shared, size_t thread, window *taken)
{
    window *rest = &shared->rests[thread];
    begin_object(shared, rest);
    bool helps = !bytes_left(shared, rest);
    for (window *other = shared->rests; helps && other < shared->rests + KVS_DISK_THREADS; other++)
        if (bytes_left(shared, other) > bytes_left(shared, rest))
            rest = other;
    *taken = *rest;
    uint64_t left = bytes_left(shared, rest);
    taken->bytes = left ? kvs_min(left, window_bytes(shared, rest)) : 0;
    rest->offset += taken->bytes;
    rest->bytes -= taken->bytes;
    return taken->bytes != 0;
}

typedef struct gathered {
    kvs_gathering from;
    const kvs_object *object;
} gathered;

static kvstow_status gather(void *context, uint64_t offset, uint64_t bytes, unsigned char *into)
{
    const gathered *self = context;
    return kvs_gather(&self->from, self->object, offset, bytes, into);
}

static kvstow_status write_from_arena(const kvs_outgoing *outgoing, const window *each)
{
    const kvs_disk_calls *calls = outgoing->disk->calls;
    const kvs_tiles *tiles = each->ready->tiles;
    uint64_t bytes = tiles ? calls->adopt_tiles(outgoing, each->object, tiles) : each->bytes;
    kvs_extent *extents = kvs_allocate(bytes / KVS_GRANULE_BYTES + 2, sizeof *extents);
    if (!extents)
        return KVSTOW_NO_MEMORY;
    size_t count = kvs_extents_cut(each->ready->blob.extents, each->offset, bytes, extents);
    kvstow_status status = calls->write(outgoing, each->object, each->offset, extents, count);
    kvs_free(extents);
    return status;
}

static kvstow_status write_window(const drain *shared, const window *each, unsigned char *buffer)
{
    const kvs_outgoing *outgoing = &shared->group[each->member];
    if (each->ready)
        return write_from_arena(outgoing, each);
    const kvs_disk_calls *calls = outgoing->disk->calls;
    const kvstow_layout *layout = outgoing->path->layout;
    gathered state = {
        {layout, &shared->in_ram[each->member], kvs_copy_from_ram_object, (void *)layout},
        &outgoing->slices.items[each->object].object};
    if (outgoing->compresses) {
        const kvs_ram_object *same = kvs_same_cut(state.from.slices, state.object);
        kvs_object_supply supply = {gather, &state, layout->spec.element_types,
                                    same ? same->tiles : NULL};
        return calls->write_tiles(outgoing, each->object, &supply, each->offset,
                                  shared->buffered_bytes, buffer);
    }
    kvs_extent extent = {buffer, each->bytes};
    kvstow_status status = gather(&state, each->offset, each->bytes, buffer);
    return status ? status : calls->write(outgoing, each->object, each->offset, &extent, 1);
}

/* A window that is taken is always written, since the tiles of the next wait for their place. The
 * buffer's pages cost nothing until they are used. */
static kvstow_status write_windows(void *context, size_t number, size_t worker)
{
    (void)worker;
    drain *shared = context;
    kvs_aligned_buffer buffer = {0};
    if (shared->large_buffers)
        buffer.bytes = shared->large_buffers + number * LARGE_BUFFER_BYTES;
    else if (kvs_aligned_buffer_allocate(&buffer, KVS_TILE_BUFFER_BYTES))
        return KVSTOW_NO_MEMORY;
    kvs_lock(&shared->lock);
    for (window each; !atomic_load(shared->stop) && take_window(shared, number, &each);) {
        kvs_unlock(&shared->lock);
        kvstow_status status = write_window(shared, &each, buffer.bytes);
        kvs_lock(&shared->lock);
        kvs_failure_keep(&shared->group[each.member].failure, status);
    }
    kvs_unlock(&shared->lock);
    kvs_free(buffer.block);
    return KVSTOW_OK;
}

/* Without the memory, small buffers will do. */
static void take_large_buffers(drain *shared)
{
    uint64_t bytes = 0;
    drain trial = *shared;
    for (window each; bytes < LEAST_LARGE_BYTES && take_window(&trial, 0, &each);)
        bytes += each.ready ? 0 : each.bytes;
    void *memory =
        bytes < LEAST_LARGE_BYTES ? NULL : kvs_system.map(LARGE_BUFFERS * LARGE_BUFFER_BYTES);
    if (memory && kvs_system.commit(memory, LARGE_BUFFERS * LARGE_BUFFER_BYTES)) {
        shared->large_buffers = memory;
        shared->buffered_bytes = KVS_DISK_WINDOW_BYTES;
    } else if (memory) {
        kvs_system.unmap(memory, LARGE_BUFFERS * LARGE_BUFFER_BYTES);
    }
}

void kvs_drain_ram(kvs_pool *pool, kvs_outgoing *group, const kvs_slices *in_ram, size_t count,
                   const atomic_bool *stop, bool is_alone)
{
    drain shared = {group, in_ram, count, .stop = stop, .buffered_bytes = KVS_TILE_WINDOW_BYTES};
    if (is_alone)
        take_large_buffers(&shared);
    drain trial = shared;
    size_t threads = 0, most = shared.large_buffers ? LARGE_BUFFERS : KVS_DISK_THREADS;
    for (window each; threads < most && take_window(&trial, 0, &each);)
        threads++;
    kvs_mutex_init(&shared.lock);
    kvstow_status status = kvs_spread(pool, threads, threads, write_windows, &shared);
    kvs_mutex_destroy(&shared.lock);
    if (shared.large_buffers)
        kvs_system.unmap(shared.large_buffers, LARGE_BUFFERS * LARGE_BUFFER_BYTES);
    for (window left; take_window(&shared, 0, &left);)
        kvs_failure_keep(&group[left.member].failure,
                         status ? status : KVS_FAIL(KVSTOW_CANCELLED, "the write was stopped"));
}
