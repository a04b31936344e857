/* The inside of a fence, for the legs that wait on it. */
#ifndef KVS_COPY_FENCE_H
#define KVS_COPY_FENCE_H

#include "copy/copier.h"

struct kvs_fence {
    kvstow_copier *copier;
    kvs_mutex lock; /* Over `done`. */
    struct {
        void *ready; /* The engine's work; NULL if there is none to wait for. */
        void *done;  /* The last transfer's copies; NULL before the first. */
    } devices[KVSTOW_MOST_DEVICES];
};

/* With the device entered: marks the end of a transfer's copies on `stream`. */
kvstow_status kvs_fence_mark_done(kvs_fence *fence, uint32_t device, void *stream);

/* With the device entered: makes the engine's stream wait for an event, unless it is capturing. */
kvstow_status kvs_order_engine_stream(kvstow_copier *copier, uint32_t device, void *stream,
                                      void *event);

#endif
