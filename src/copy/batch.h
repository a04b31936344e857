/* Cuts the spans of one device, or of host memory, into batches. Pure planning: nothing is copied.
 */
#ifndef KVS_COPY_BATCH_H
#define KVS_COPY_BATCH_H

#include "copy/strip.h"

/* A span, as one of those that a plan goes through. */
typedef struct kvs_step {
    const kvs_span *span;
} kvs_step;

typedef struct kvs_plan {
    kvs_step *steps;
    size_t count;
    uint64_t batch_bytes;
    uint64_t staged_batch_bytes; /* 0 if nothing is staged. */
    bool stage_unpinned;
    bool mirror; /* Stage interleaved planes as they lie in the buffer, and sort them on the CPU. */

    /* The cursor. */
    size_t next;
    uint64_t next_done_bytes;
} kvs_plan;

/* What a look at a plan's spans shows. */
typedef struct kvs_plan_totals {
    uint64_t bytes, unpinned_bytes;
    bool scattered; /* The kernel would save many copies. */
} kvs_plan_totals;

typedef struct kvs_batch {
    kvs_strips buffer_side; /* Between the views' buffers and the packed form. */
    kvs_strips host_side;   /* Between the packed form, at `offset`, and host memory. */
    uint64_t bytes, unpinned_bytes;
    uint64_t packed_bytes; /* With padding. */
    size_t first_step;
    bool staged;
} kvs_batch;

kvs_plan_totals kvs_plan_survey(const kvs_plan *plan);

/* Brings the spans of a region together, so that without the kernel they join into long copies.
 * Returns the bytes that `mirror` would stage. */
uint64_t kvs_plan_regroup(kvs_plan *plan);

/* Fills the batch, whose lists it reuses, and moves the cursor. False without memory. */
bool kvs_plan_next(kvs_plan *plan, kvs_batch *batch);

/* True if the kernel would save many copies. */
bool kvs_batch_is_scattered(const kvs_batch *batch);

void kvs_batch_free(kvs_batch *batch);

#endif
