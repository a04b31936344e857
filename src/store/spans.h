/* Turns a selection and stored objects into the spans of a transfer, in two steps: first where the
 * selected rows lie in an object's payload, then where that payload lies in memory. */
#ifndef KVS_STORE_SPANS_H
#define KVS_STORE_SPANS_H

#include "store/selection.h"
#include "tier/slice.h"

/* A span whose host memory is not known yet. */
typedef struct kvs_stretch {
    uint64_t offset;       /* In the payload. */
    uint64_t region_bytes; /* All that its region has there. */
    kvs_span span;
} kvs_stretch;

/* Both lists are empty when zero, and are freed with kvs_free on `items`. */
typedef struct kvs_stretches {
    kvs_stretch *items; /* Rising. */
    size_t count, capacity;
} kvs_stretches;

typedef struct kvs_spans {
    kvs_span *items;
    size_t count, capacity;
} kvs_spans;

/* Part of a payload in an arena's memory. */
typedef struct kvs_window {
    uint64_t offset;
    const kvs_extent *extents;
    size_t extent_count;
    const kvs_arena *arena;
} kvs_window;

/* Replaces the list with what the selection has in the slice, and adds its bytes to `result`. These
 * return false without memory. */
bool kvs_stretches_find(kvs_stretches *stretches, const kvs_selection *selection,
                        const kvs_slice *slice, kvstow_result *result);

/* Makes room for a span of each selected region in each slice. Growing a long list bit by bit would
 * take as long as filling it, and the link waits meanwhile. */
bool kvs_spans_expect(kvs_spans *spans, const kvs_selection *selection, const kvs_slices *slices);

/* Appends the spans of what the stretches have inside the window. */
bool kvs_spans_add(kvs_spans *spans, const kvs_stretches *stretches, const kvs_window *window);

/* The same for the raw bytes [offset, offset + bytes) of a payload that is held as tiles. */
bool kvs_spans_add_tiles(kvs_spans *spans, const kvs_stretches *stretches, kvs_tiles *tiles,
                         uint64_t offset, uint64_t bytes);

/* Appends the spans of the leading slices that have a RAM object. `ends` is NULL, or gets the
 * length of the list after each of them. */
bool kvs_spans_add_ram_objects(kvs_spans *spans, const kvs_selection *selection,
                               const kvs_slices *slices, const kvs_arena *arena, size_t *ends,
                               kvstow_result *result);

#endif
