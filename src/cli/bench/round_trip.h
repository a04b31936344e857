/* Times any way of moving state to the host and back, and checks every byte of every trip. */
#ifndef KVS_CLI_BENCH_ROUND_TRIP_H
#define KVS_CLI_BENCH_ROUND_TRIP_H

#include "cli/bench/bench.h"

typedef struct kvs_trip kvs_trip;

/* The first member of a method's own struct. */
struct kvs_trip {
    kvs_bench *bench;
    kvs_range range;
    bool (*move)(kvs_trip *trip, kvstow_direction direction); /* Timed. */
    /* Optional and untimed: before a move in that direction. */
    bool (*prepare)(kvs_trip *trip, kvstow_direction direction);
    bool warm_up;  /* Make one trip more, whose times do not count. */
    bool counting; /* False during that trip. */
    /* Time the link again in each trip, since on a shared machine it drifts. That overwrites the
     * scratch memory, so it is only for methods that keep nothing there. */
    bool beside_link;
    /* The results. */
    double park_seconds, resume_seconds;
    double to_host_gb_per_s, to_device_gb_per_s; /* The link's, with `beside_link`. */
    bool verified;
};

/* Each trip has new data, so that nothing left from the last can pass for it. */
bool kvs_run_trips(kvs_trip *trip);

/* The rows NAME-park and NAME-resume, to which the caller may add figures. */
kvs_bench_row kvs_trip_row(const kvs_trip *trip, const kvs_geometry *geometry, const char *name,
                           kvstow_direction direction);
void kvs_report_trip(const kvs_trip *trip, const kvs_geometry *geometry, const char *name);

#endif
