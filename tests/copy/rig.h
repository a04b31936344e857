/* A back end's device 0 as the tests' engine uses it. What these functions make is owned. */
#ifndef TESTS_COPY_RIG_H
#define TESTS_COPY_RIG_H

#include "support/support.h"

#include <kvstow/backend.h>

/* Device memory, and as much pinned memory through which it is filled and read. */
typedef struct rig_buffer {
    void *device;
    unsigned char *pinned;
    void *pinned_handle;
    uint64_t bytes;
} rig_buffer;

extern const kvstow_backend *rig_backend;

/* Enters the device on this thread until rig_close. False, with a message, if there is none. */
bool rig_open(const char *backend_name);
void rig_close(void);

rig_buffer *rig_buffer_make(uint64_t bytes);

/* Copies the whole buffer to or from its pinned side, and waits. */
void rig_move(const rig_buffer *buffer, kvstow_direction direction);

/* Fills in `size` and the back end. */
kvstow_copier *rig_copier(kvstow_copier_options options);
kvstow_copier_stats rig_stats(kvstow_copier *copier);

extern const kvstow_order rig_idle;

#endif
