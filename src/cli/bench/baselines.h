/* The baseline that other cases compare themselves with. */
#ifndef KVS_CLI_BENCH_BASELINES_H
#define KVS_CLI_BENCH_BASELINES_H

#include "cli/bench/bench.h"

/* Measures and reports a direct copy into heap memory that has never been touched. */
bool kvs_measure_fresh_heap(kvs_bench *bench, const kvs_geometry *geometry, double *gb_per_s);

#endif
