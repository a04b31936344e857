/* Lends out the transit buffers. */
#include "store/transit.h"

#include "os/memory.h"
#include "os/thread.h"

struct kvs_transit {
    kvs_arena *arena;
    kvs_blob blobs[KVS_TRANSIT_SLOTS];
    kvs_mutex lock;
    kvs_condition freed;
    unsigned char *free_slots[KVS_TRANSIT_SLOTS];
    size_t free_count, waiting;
};

kvstow_status kvs_transit_open(kvstow_copier *copier, kvs_transit **transit)
{
    kvs_transit *made = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    kvs_mutex_init(&made->lock);
    kvs_condition_init(&made->freed);
    kvstow_status status =
        kvs_arena_open(copier, KVS_TRANSIT_SLOTS * KVS_TRANSIT_SLOT_BYTES, 0, &made->arena);
    for (size_t i = 0; !status && i < KVS_TRANSIT_SLOTS; i++) {
        status = kvs_arena_take(made->arena, KVS_TRANSIT_SLOT_BYTES, &made->blobs[i]);
        if (!status)
            made->free_slots[made->free_count++] = made->blobs[i].extents[0].memory;
    }
    if (status)
        kvs_transit_close(made);
    else
        *transit = made;
    return status;
}

void kvs_transit_close(kvs_transit *transit)
{
    if (!transit)
        return;
    for (size_t i = 0; transit->arena && i < KVS_TRANSIT_SLOTS; i++)
        kvs_arena_give(transit->arena, &transit->blobs[i]);
    kvs_arena_close(transit->arena);
    kvs_condition_destroy(&transit->freed);
    kvs_mutex_destroy(&transit->lock);
    kvs_free(transit);
}

kvs_arena *kvs_transit_arena(const kvs_transit *transit)
{
    return transit->arena;
}

unsigned char *kvs_transit_take(kvs_transit *transit, bool wait)
{
    kvs_lock(&transit->lock);
    transit->waiting++;
    while (wait && !transit->free_count)
        kvs_wait(&transit->freed, &transit->lock);
    transit->waiting--;
    /* Whoever has none comes before whoever wants one more. */
    unsigned char *slot = transit->free_count > (wait ? 0 : transit->waiting)
                              ? transit->free_slots[--transit->free_count]
                              : NULL;
    kvs_unlock(&transit->lock);
    return slot;
}

void kvs_transit_give(kvs_transit *transit, unsigned char *slot)
{
    if (!slot)
        return;
    kvs_lock(&transit->lock);
    transit->free_slots[transit->free_count++] = slot;
    kvs_wake_one(&transit->freed);
    kvs_unlock(&transit->lock);
}
