/* Spreads a loop over a pool's threads. */
#ifndef KVS_OS_SPREAD_H
#define KVS_OS_SPREAD_H

#include "os/pool.h"

#define KVS_WIDEST_SPREAD 16

/* `worker` is below the width, and no two steps with the same one run at once. */
typedef kvstow_status (*kvs_step_fn)(void *context, size_t index, size_t worker);

/* Runs the steps from 0 up to `count`, begun in that order, on up to `width` threads. The caller's
 * is one of them, so a busy pool only slows it. No step begins after one has failed, and the first
 * failure is returned with its message. */
kvstow_status kvs_spread(kvs_pool *pool, size_t width, size_t count, kvs_step_fn step,
                         void *context);

#endif
