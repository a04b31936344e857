/* The queue of all that the lower tiers must do once the engine has gone on: writes, uploads, use
 * counts and releases. Each of the disk's threads takes what has gathered as a group, and the
 * remote tier's thread starts many jobs side by side.
 *
 * A queued write holds its state in RAM and copies nothing, so the RAM budget bounds the writes. A
 * queued upload is only a prompt, so a slow or dead remote store takes no RAM from the engine. */
#ifndef KVS_STORE_QUEUE_H
#define KVS_STORE_QUEUE_H

#include "store/behind/job.h"

kvstow_status kvs_queue_open(kvstow_store *store, kvs_queue **queue);

/* ---- With the store's lock ------------------------------------------------------------------ */

/* Queues the claim's tokens for the park, which counts the job. The job is zero but for its
 * `number`, which it may take over from an earlier job of the park. Before it unlocks, the caller
 * may give the job a hold and a reservation, or set `is_running` to do the work itself. */
void kvs_queue_park(kvs_queue *queue, kvs_job *job, kvs_level level, kvstow_operation *park,
                    const kvs_claim *claim);

/* Ends a job, with the thread's message. */
void kvs_queue_end(kvs_queue *queue, kvs_job *job, kvstow_status status);

/* Notes a hit on the claim's first `tokens`. Uses are hints: if too many wait, it is dropped. */
void kvs_queue_use(kvs_queue *queue, kvs_level level, const kvs_claim *claim, uint64_t tokens,
                   bool wants_refresh);

/* NULL without memory. The caller may set `is_running`, as for a park. */
kvs_job *kvs_queue_release(kvs_queue *queue, void *lease, kvs_reader *reader);

/* Whether a later park in the job's tier has all of its tokens. */
bool kvs_queue_is_continued(const kvs_queue *queue, const kvs_job *job);

void kvs_queue_add_stats(const kvs_queue *queue, kvstow_store_stats *stats);

/* It keeps the job queued, and tells its park now instead of at its end. */
void kvs_queue_tell_park(kvs_job *job, kvstow_status status);

/* Gives up the jobs that are left. It takes the lock itself, and accepts NULL. */
void kvs_queue_close(kvs_queue *queue);

#endif
