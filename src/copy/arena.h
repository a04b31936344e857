/* The memory that parked state lives in: one range of address space, used from the bottom up.
 *
 * It is handed out in granules, as any number of extents, so it never fails for fragmentation. A
 * thread touches and pins it a slab at a time, ahead of need. Until a slab is pinned, or if it
 * cannot be, its bytes go through staging. */
#ifndef KVS_COPY_ARENA_H
#define KVS_COPY_ARENA_H

#include "copy/extent.h"

#include <kvstow/copy.h>

#include <stdbool.h>

typedef struct kvs_arena kvs_arena;

/* Memory from an arena. Zero is an empty blob. */
typedef struct kvs_blob {
    kvs_extent *extents; /* None crosses a slab, and only the last may end inside a granule. */
    size_t extent_count;
    uint64_t bytes;
    uint64_t taken_bytes; /* Of the granules that it still has. */
    uint64_t *given;      /* NULL, or a bit for each granule that was given back early. */
} kvs_blob;

/* It has a fiftieth more than `bytes`, which is used, and then warmed, only in place of short
 * holes. Warming stops where it would take free system memory below `floor_bytes`. */
kvstow_status kvs_arena_open(kvstow_copier *copier, uint64_t bytes, uint64_t floor_bytes,
                             kvs_arena **arena);
void kvs_arena_close(kvs_arena *arena);

/* Ends warming and unpins, so that the copier can be closed first. The memory stays. */
void kvs_arena_detach(kvs_arena *arena);

/* KVSTOW_NO_ROOM if too few granules are free. */
kvstow_status kvs_arena_take(kvs_arena *arena, uint64_t bytes, kvs_blob *blob);
void kvs_arena_give(kvs_arena *arena, kvs_blob *blob);

/* Makes a whole blob shorter, and gives back the rest. Nobody may be using its extents. */
void kvs_arena_shrink(kvs_arena *arena, kvs_blob *blob, uint64_t bytes);

/* Gives back some of a blob's granules, unless the heap is out of memory. The extents stay as they
 * are, so that others can go on reading the rest. */
void kvs_arena_give_granules(kvs_arena *arena, kvs_blob *blob, uint64_t first, uint64_t count);

/* Memory beyond the first `bytes` is not warmed, and is handed out only if nothing else is free. */
void kvs_arena_set_ceiling(kvs_arena *arena, uint64_t bytes);

/* A kvs_span's `pinning` for taken memory. It only ever changes from 0 while the memory is taken.
 */
uint32_t kvs_arena_pinning(const kvs_arena *arena, const unsigned char *memory);

/* Whether warming has faulted the slab of this memory in, or is doing so. */
bool kvs_arena_is_touched(const kvs_arena *arena, const unsigned char *memory);

/* Has the first `bytes` warmed in the background. Call it after transfers too, with 0 if need be:
 * pinning cannot begin before a device is in use. */
void kvs_arena_warm(kvs_arena *arena, uint64_t bytes);

/* False if the warming still goes on at the deadline. */
bool kvs_arena_await_warm(kvs_arena *arena, uint64_t deadline_ns);

uint64_t kvs_arena_resident_bytes(kvs_arena *arena);

/* How far from the bottom memory has been taken since the last trim. Short holes are passed over,
 * so that may be well beyond the sum of what is taken. */
uint64_t kvs_arena_reach_bytes(kvs_arena *arena);

/* Gives free memory back to the system until at most `bytes` are resident, as far as it can: a
 * pinned slab goes only when all of it is free. */
void kvs_arena_trim(kvs_arena *arena, uint64_t bytes);

#endif
