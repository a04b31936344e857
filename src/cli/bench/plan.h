/* Which cases a run measures, on which geometries, and in what order. */
#ifndef KVS_CLI_BENCH_PLAN_H
#define KVS_CLI_BENCH_PLAN_H

#include "cli/bench/bench.h"

typedef struct kvs_bench_plan {
    const char *backend; /* NULL: the first that has a device. */
    uint32_t device;
    const char *cases;      /* Comma-separated; NULL for all. */
    const char *geometries; /* The same. */
} kvs_bench_plan;

/* The cases in the order of a run, and then NULL. */
const kvs_case *kvs_case_at(size_t index);

bool kvs_list_has(const char *list, const char *name);

/* The option without which the case cannot run, or NULL. */
const char *kvs_missing_option(const kvs_bench *bench, const kvs_case *one);

/* Measures all that it can, whatever fails. False if anything did. */
bool kvs_run_plan(kvs_bench *bench, const kvs_bench_plan *plan);

#endif
