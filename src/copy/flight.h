/* A flight: one batch on its route between a buffer and host memory. */
#ifndef KVS_COPY_FLIGHT_H
#define KVS_COPY_FLIGHT_H

#include "copy/batch.h"
#include "copy/crew.h"
#include "copy/lane.h"
#include "copy/shelf.h"

/* What the flights of one leg share. */
typedef struct kvs_route {
    kvstow_copier *copier;
    kvs_lane *lane; /* NULL if the buffers are host memory. */
    kvstow_direction direction;
    kvs_account staging, bounce; /* With `bounce` joined, the kernel may be used. */
    void *kernel_stream;
    void *handover; /* An event, from one of the lane's streams to the other. */
    kvs_work work;
    bool has_codec; /* Tiles go through the kernel. */
    bool may_pick;
    bool began;
} kvs_route;

typedef enum kvs_flight_stage {
    KVS_LANDED = 0,
    KVS_FILLING,  /* The crew copies or decodes into staging. */
    KVS_ENCODING, /* The kernel encodes. Only then is it known what there is to copy, and where to.
                   */
    KVS_MOVING,   /* The device copies. */
    KVS_EMPTYING, /* The crew copies out of staging, or within host memory. */
} kvs_flight_stage;

typedef struct kvs_flight {
    kvs_batch batch;
    kvs_flight_stage stage;
    uint64_t table_bytes; /* The kernel's, in pinned memory; 0 without the kernel. */
    uint32_t piece_count; /* For the pack kernel. */
    kvstow_codec_work codec_work;
    kvstow_run codec_tables; /* From pinned memory to their place in the bounce buffer. */
    unsigned char *heap; /* Stands in for staging if tiles must be decoded and nothing is pinned. */
    kvs_lease pinned;    /* Staging, and then the kernel's table. */
    kvs_lease bounce;
    void *event;
    kvs_job job;
} kvs_flight;

static inline bool kvs_flight_is_on_device(const kvs_flight *flight)
{
    return flight->stage == KVS_ENCODING || flight->stage == KVS_MOVING;
}

/* For a device's route, all of these need the device entered. */

/* Chooses the route of a flight whose batch is planned. False without memory. */
bool kvs_flight_prepare(const kvs_route *route, kvs_flight *flight);

/* Borrows what the route needs, all or nothing. `wait` is as for kvs_lease_take. */
bool kvs_flight_borrow(kvs_route *route, kvs_flight *flight, bool wait);

kvstow_status kvs_flight_launch(kvs_route *route, kvs_flight *flight);

/* Moves on to the next stage, if this one is over or after waiting for it. */
kvstow_status kvs_flight_advance(kvs_route *route, kvs_flight *flight, bool wait);

/* Ends a flight at any stage, after the lane was `drained` or could not be. */
void kvs_flight_abandon(kvs_route *route, kvs_flight *flight, bool drained);

/* Makes later work on stream `to` wait for what stream `from` holds. */
kvstow_status kvs_route_hand_over(kvs_route *route, void *from, void *to);

#endif
