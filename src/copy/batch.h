/* Cuts the spans of one device, or of host memory, into batches. Pure planning: nothing is copied.
 */
#ifndef KVS_COPY_BATCH_H
#define KVS_COPY_BATCH_H

#include "copy/strip.h"

#include <kvstow/backend.h>

/* A span, as one of those that a plan goes through. */
typedef struct kvs_step {
    const kvs_span *span;
} kvs_step;

/* Who codes a plan's tiles. */
typedef enum kvs_tile_route {
    KVS_TILES_DECODED_IN_HOST_MEMORY = 0,
    KVS_TILES_DECODED_INTO_STAGING,
    KVS_TILES_DECODED_BY_KERNEL,
    KVS_TILES_ENCODED_BY_KERNEL
} kvs_tile_route;

/* One of the extents of some tiles, and the offset at which it starts. */
typedef struct kvs_extent_cursor {
    const kvs_tiles *tiles;
    const kvs_extent *extent;
    uint64_t start;
} kvs_extent_cursor;

typedef struct kvs_plan {
    kvs_step *steps;
    size_t count;
    uint64_t batch_bytes;
    uint64_t staged_batch_bytes; /* 0 if nothing is staged. */
    uint64_t paced_bytes;        /* A further bound on the next batch, if that is to be encoded. */
    bool stage_unpinned;
    bool mirror; /* Stage interleaved planes as they lie in the buffer, and sort them on the CPU. */
    kvs_tile_route tile_route;

    /* The cursor. */
    size_t next;
    uint64_t next_done_bytes;
    size_t regrouped; /* The steps that are in their order already. 0 if the plan keeps theirs. */
    kvs_extent_cursor cursor;
} kvs_plan;

/* What a look at a plan's spans shows. */
typedef struct kvs_plan_totals {
    uint64_t bytes, unpinned_bytes;
    bool scattered; /* The kernel would save many copies. */
    bool has_tiles;
} kvs_plan_totals;

typedef struct kvs_batch_tile {
    kvstow_tile work; /* `stored_offset` is its place in the packed form, coded or not. */
    kvs_tiles *tiles;
    uint64_t number;
    kvs_extent_cursor at; /* For decoding: the extent in which it starts. */
} kvs_batch_tile;

typedef struct kvs_batch {
    kvs_strips buffer_side; /* Between the views' buffers and the packed form. */
    kvs_strips host_side;   /* Between the packed form, at `offset`, and host memory. */
    uint64_t bytes, unpinned_bytes;
    uint64_t packed_bytes; /* With padding. */
    size_t first_step;
    bool staged;
    /* A batch is either all tiles or has none. */
    kvs_batch_tile *tiles;
    size_t tile_count, tile_capacity;
    kvs_strips picked; /* If it is not empty, it takes the place of the host side. */
} kvs_batch;

kvs_plan_totals kvs_plan_survey(const kvs_plan *plan);

/* Brings the spans of a region together, so that without the kernel they join into long copies.
 * That is done a window at a time, as the cursor moves. Returns the bytes that `mirror` would
 * stage. */
uint64_t kvs_plan_regroup(kvs_plan *plan);

/* Empties the batch, whose lists it keeps, for the spans at the cursor. */
void kvs_batch_begin(kvs_batch *batch, const kvs_plan *plan);

/* Fills it from spans without tiles, and moves the cursor. False without memory. */
bool kvs_plan_next(kvs_plan *plan, kvs_batch *batch);

/* Moves the cursor on by so many bytes of its span. */
void kvs_plan_advance(kvs_plan *plan, uint64_t bytes);

/* Appends a run to the host side, or lengthens the last. False without memory. */
bool kvs_batch_add_host_run(kvs_batch *batch, uint64_t packed_offset, unsigned char *host,
                            uint64_t bytes, uint32_t pinning);

/* True if the kernel would save many copies. */
bool kvs_batch_is_scattered(const kvs_batch *batch);

void kvs_batch_free(kvs_batch *batch);

#endif
