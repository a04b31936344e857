/* Matrix products through cuBLAS, which is loaded at run time. They run on stream 0, at the normal
 * priority, as an engine's would. */
#ifndef KVS_CLI_BENCH_CUBLAS_H
#define KVS_CLI_BENCH_CUBLAS_H

#include "cli/bench/device.h"

typedef struct kvs_products {
    const kvs_bench_device *device;
    void *handle;
    int order;      /* Of the square, half-precision matrices. */
    char *matrices; /* On the device: the two factors and the product. */
} kvs_products;

/* Says nothing. */
bool kvs_load_cublas(void);

/* `scratch` holds at least one matrix. Close it after a failure too. */
bool kvs_products_open(kvs_products *products, const kvs_bench_device *device, int order,
                       const kvs_pinned *scratch);
void kvs_products_close(kvs_products *products);

bool kvs_products_queue(const kvs_products *products, int count);

#endif
