/* Shares chores among short-lived threads. */
#include "tier/disk/crowd.h"

#define CHORES_PER_HELPER 4

kvstow_status kvs_crowd_run(kvs_step_fn chore, void *context, size_t count)
{
    kvs_pool *pool = NULL;
    kvstow_status status = kvs_pool_open(KVS_WIDEST_SPREAD, &pool);
    if (!status)
        status = kvs_spread(pool, 1 + count / CHORES_PER_HELPER, count, chore, context);
    kvs_pool_close(pool);
    return status;
}
