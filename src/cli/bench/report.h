/* The benchmark's rows, printed as they are measured, so that a run that is cut short keeps them.
 */
#ifndef KVS_CLI_BENCH_REPORT_H
#define KVS_CLI_BENCH_REPORT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct kvs_figure {
    const char *name;
    double value;
} kvs_figure;

typedef struct kvs_bench_row {
    const char *geometry;
    const char *name;
    const char *step; /* Follows the name, as in "ram-park"; or NULL. */
    uint64_t bytes;   /* Moved in `seconds`; 0 if the row has no rate. */
    double seconds;
    double link_gb_per_s; /* 0 if there is no link to compare with. */
    bool verified;
    kvs_figure figures[6]; /* As many as have names. */
} kvs_bench_row;

typedef struct kvs_report {
    bool json;
    uint64_t rows;
    uint64_t unverified_rows;
} kvs_report;

void kvs_report_row(kvs_report *report, const kvs_bench_row *row);
void kvs_report_end(const kvs_report *report);

static inline double kvs_gb_per_s(uint64_t bytes, double seconds)
{
    return (double)bytes / seconds / 1e9;
}

#endif
