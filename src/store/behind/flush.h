/* Waits for the queue. A waiter covers the jobs that were queued before it began, so later parks
 * cannot starve it, and it learns of every failure among them, however many others wait too. */
#ifndef KVS_STORE_FLUSH_H
#define KVS_STORE_FLUSH_H

#include "store/behind/job.h"

/* As kvstow_store_flush_cancellable. Unless the store is closing, it leaves out the disk's uses
 * that follow the last queued park. */
kvstow_status kvs_flush(kvs_queue *queue, uint64_t timeout_ms, int (*cancelled)(void *context),
                        void *context);

/* Waits for one tier's jobs of the kinds up to `last_kind`, and leaves their failures to a flush.
 * KVSTOW_PENDING if parks are left at the deadline, and KVSTOW_UNAVAILABLE as soon as the tier has
 * failed to answer. */
kvstow_status kvs_await_jobs(kvs_queue *queue, kvs_level level, kvs_job_kind last_kind,
                             uint64_t timeout_ms);

/* With the lock. These take the thread's message for the cause. */
void kvs_waiters_note_failure(kvs_queue *queue, const kvs_job *job, kvstow_status status);
void kvs_waiters_note_silence(kvs_queue *queue, kvs_level level);

/* With the lock. Wakes those that have no job left to wait for. */
void kvs_waiters_wake(kvs_queue *queue);

#endif
