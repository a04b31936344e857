/* Faults a large destination in before it is written. Otherwise the threads that fill one fresh
 * huge page would each have the system clear one, only to throw all but the first away. */
#ifndef KVS_COPY_TOUCH_H
#define KVS_COPY_TOUCH_H

#include "copy/batch.h"
#include "copy/crew.h"

typedef struct kvs_touch {
    kvs_strips pages;
    kvs_job job;
} kvs_touch;

/* Starts on the unpinned host memory of the plan's spans. It changes no byte, and cannot fail. */
void kvs_touch_start(kvs_crew *crew, const kvs_plan *plan, kvs_touch *touch);

/* Waits for it. Zero has not started, and needs no waiting. */
void kvs_touch_finish(kvs_crew *crew, kvs_touch *touch);

#endif
