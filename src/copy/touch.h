/* Faults a large destination in before it is written. Otherwise the threads that fill one fresh
 * huge page would each have the system clear one, only to throw all but the first away. */
#ifndef KVS_COPY_TOUCH_H
#define KVS_COPY_TOUCH_H

#include "copy/batch.h"
#include "copy/crew.h"

typedef struct kvs_touch {
    kvs_strips pages;
    kvs_strips parts[2]; /* Of those: the lead, and the rest. */
    kvs_job jobs[2];
} kvs_touch;

/* Starts on the unpinned host memory of the plan's spans. It changes no byte, and cannot fail. */
void kvs_touch_start(kvs_crew *crew, const kvs_plan *plan, kvs_touch *touch);

/* Zero has not started, and needs no waiting. */

/* Waits until it is so far ahead that a copy will not catch up with it. */
void kvs_touch_await_lead(kvs_crew *crew, kvs_touch *touch);

/* Waits for all of it, and frees it. */
void kvs_touch_finish(kvs_crew *crew, kvs_touch *touch);

#endif
