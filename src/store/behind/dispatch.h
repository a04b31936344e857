/* The threads that serve the queue: one for each of the disk's groups, and one for the remote tier.
 * During an outage, that one probes the tier instead. */
#ifndef KVS_STORE_DISPATCH_H
#define KVS_STORE_DISPATCH_H

#include "store/behind/queue.h"

kvstow_status kvs_dispatch_start(kvs_queue *queue, kvs_level level, const kvs_job_calls *calls);

/* For kvs_remote_options, with the queue as its context. */
void kvs_dispatch_note_outage(void *context);

/* Closing takes these in order. Each accepts NULL. */

/* With the lock, once the store is closed: tells the threads, and whoever waits for a park. */
void kvs_dispatch_stop(kvs_queue *queue);
void kvs_dispatch_join(kvs_queue *queue, kvs_level level);

/* Runs the releases that are left, on the caller's thread. */
void kvs_dispatch_releases(kvs_queue *queue);

#endif
