/* A checked placement: the rows that one call moves, where they live, and what they wait for. */
#ifndef KVS_STORE_SELECTION_H
#define KVS_STORE_SELECTION_H

#include "copy/transfer.h"
#include "index/layout.h"

/* Zero is an empty selection. */
typedef struct kvs_selection {
    kvstow_layout *layout;
    kvs_views views;
    const kvs_view **regions; /* By region index; NULL for one that is left out. */
    uint64_t first_token, end_token;
    bool reaches_end, has_all_regions;
    kvs_fence *fence;
} kvs_selection;

typedef enum kvs_selection_use {
    KVS_WHOLE_SOURCE,
    KVS_PART_SOURCE,
    KVS_DESTINATION
} kvs_selection_use;

/* The state that a placement must hold or take. */
typedef struct kvs_state {
    const kvstow_layout *layout;
    uint64_t tokens;
    const uint64_t *region_bytes; /* The checkpoint's; NULL if there is none. */
} kvs_state;

/* On the caller's thread, since it catches the caller's ordering. Close it even if it fails. */
kvstow_status kvs_selection_open(kvs_selection *selection, kvstow_copier *copier,
                                 const kvstow_placement *theirs, const kvs_state *state,
                                 kvs_selection_use use);
void kvs_selection_close(kvs_selection *selection);

#endif
