/* Waits for jobs, and tells what became of them. */
#include "store/behind/flush.h"

#include "os/memory.h"

#define CANCEL_CHECK_MS 50

typedef struct waiter {
    kvs_link link;
    kvs_condition may_end;
    uint64_t last_number, timeout_ms;
    /* Unless it is 0, the disk's uses after this job are left out. They go with the next group,
     * which may be waiting for this very caller's next turn. */
    uint64_t last_disk_park;
    kvs_level first_level, last_level;
    kvs_job_kind last_kind;
    int (*cancelled)(void *context);
    void *context;
    struct {
        kvs_failures covered, later;
        kvs_failure silence; /* The tier has failed to answer since the wait began. */
    } tiers[KVS_LEVELS];
} waiter;

static void count_failure(kvs_failures *failures, kvstow_status status)
{
    kvs_failure_keep(&failures->first, status);
    failures->count++;
}

void kvs_waiters_note_failure(kvs_queue *queue, const kvs_job *job, kvstow_status status)
{
    count_failure(&queue->tiers[job->level].unreported, status);
    for (kvs_link *link = queue->waiters.next; link != &queue->waiters; link = link->next) {
        waiter *each = KVS_OWNER(link, waiter, link);
        count_failure(job->number <= each->last_number ? &each->tiers[job->level].covered
                                                       : &each->tiers[job->level].later,
                      status);
    }
}

void kvs_waiters_note_silence(kvs_queue *queue, kvs_level level)
{
    for (kvs_link *link = queue->waiters.next; link != &queue->waiters; link = link->next)
        kvs_failure_keep(&KVS_OWNER(link, waiter, link)->tiers[level].silence, KVSTOW_UNAVAILABLE);
    kvs_waiters_wake(queue);
}

/* ---- Waiting, with the lock ----------------------------------------------------------------- */

static bool covers(const waiter *self, const kvs_job *job)
{
    return job && job->number <= self->last_number &&
           !(self->last_disk_park && job->number > self->last_disk_park &&
             job->kind == KVS_JOB_USE && job->level == KVS_DISK);
}

static bool has_jobs_left(const waiter *self, const kvs_queue *queue)
{
    for (kvs_level level = self->first_level; level <= self->last_level; level++) {
        for (kvs_job_kind kind = 0; kind <= self->last_kind; kind++) {
            if (!self->tiers[level].silence.status &&
                covers(self, kvs_first_job(&queue->tiers[level].jobs[kind])))
                return true;
        }
    }
    return false;
}

void kvs_waiters_wake(kvs_queue *queue)
{
    for (kvs_link *link = queue->waiters.next; link != &queue->waiters; link = link->next) {
        waiter *each = KVS_OWNER(link, waiter, link);
        if (!has_jobs_left(each, queue))
            kvs_wake_one(&each->may_end);
    }
}

/* Cuts short the pauses after failed attempts, and the time in which uses gather. */
static void hurry(const waiter *self, kvs_tier_queue *tier)
{
    for (kvs_job_kind kind = 0; kind <= self->last_kind; kind++) {
        const kvs_jobs *jobs = &tier->jobs[kind];
        bool is_news = jobs->count && tier == &tier->queue->tiers[KVS_REMOTE];
        tier->probes_now |= is_news;
        for (kvs_job *job = kvs_first_job(jobs); job; job = kvs_job_after(jobs, &job->link)) {
            is_news |= job->due_ns != 0;
            job->due_ns = 0;
        }
        if (is_news)
            kvs_wake_all(&tier->changed);
    }
}

static kvstow_status ask_caller(const waiter *self, kvstow_store *store)
{
    kvs_unlock(&store->lock);
    int cancelled = self->cancelled(self->context);
    kvs_lock(&store->lock);
    return cancelled ? KVS_FAIL(KVSTOW_CANCELLED, "the flush was cancelled") : KVSTOW_OK;
}

static kvstow_status wait_for_jobs(waiter *self, kvs_queue *queue)
{
    uint64_t deadline_ns = kvs_deadline_ns(self->timeout_ms);
    self->last_number = queue->last_number;
    for (kvs_level level = self->first_level; level <= self->last_level; level++) {
        self->tiers[level].covered = queue->tiers[level].unreported;
        if (self->timeout_ms)
            hurry(self, &queue->tiers[level]);
    }
    kvs_condition_init(&self->may_end);
    kvs_list_append(&queue->waiters, &self->link);
    kvstow_status status = KVSTOW_OK;
    while (!status && has_jobs_left(self, queue) && kvs_now_ns() < deadline_ns) {
        uint64_t check_ns = self->cancelled ? kvs_deadline_ns(CANCEL_CHECK_MS) : UINT64_MAX;
        kvs_wait_until(&self->may_end, &queue->store->lock, kvs_min(deadline_ns, check_ns));
        if (self->cancelled)
            status = ask_caller(self, queue->store);
    }
    kvs_list_remove(&self->link);
    kvs_condition_destroy(&self->may_end);
    return status;
}

/* ---- Reporting, with the lock --------------------------------------------------------------- */

static kvstow_status report_parks_left(const waiter *self, const kvs_queue *queue, kvs_level level)
{
    const kvs_tier_queue *tier = &queue->tiers[level];
    const kvs_jobs *parks = &tier->jobs[KVS_JOB_PARK];
    const kvs_job *oldest = kvs_first_job(parks);
    if (self->last_kind != KVS_JOB_PARK || !covers(self, oldest))
        return KVSTOW_OK;
    uint64_t left = 0;
    for (const kvs_job *job = oldest; covers(self, job); job = kvs_job_after(parks, &job->link))
        left++;
    const kvs_failure *silence = &self->tiers[level].silence;
    kvs_set_message("parks not durable in the %s tier yet: %" PRIu64 "; the oldest has %" PRIu64
                    " tokens of \"%.80s\"",
                    tier->calls->tier_name, left, oldest->claim.prompt->token_count,
                    oldest->claim.layout->spec.name);
    if (silence->status)
        return KVS_FAIL(KVSTOW_UNAVAILABLE, "%s; %s", kvstow_message(), silence->message);
    return KVS_FAIL(KVSTOW_PENDING, "%s; %" PRIu64 " failed, and the flush waited %" PRIu64 " ms",
                    kvstow_message(), self->tiers[level].covered.count, self->timeout_ms);
}

/* Flushes that begin from now on are not told of these failures again. */
static kvstow_status report_failures(const waiter *self, kvs_queue *queue, kvs_level level)
{
    kvs_tier_queue *tier = &queue->tiers[level];
    const kvs_failures *covered = &self->tiers[level].covered;
    if (!covered->count)
        return KVSTOW_OK;
    if (self->last_number >= tier->reported_number) {
        tier->reported_number = self->last_number;
        tier->unreported = self->tiers[level].later;
    }
    return KVS_FAIL(covered->first.status, "parks not durable: %" PRIu64 "; the first: %s",
                    covered->count, covered->first.message);
}

kvstow_status kvs_flush(kvs_queue *queue, uint64_t timeout_ms, int (*cancelled)(void *context),
                        void *context)
{
    waiter self = {.timeout_ms = timeout_ms,
                   .first_level = KVS_DISK,
                   .last_level = KVS_REMOTE,
                   .last_kind = KVS_JOB_PARK,
                   .cancelled = cancelled,
                   .context = context};
    kvs_lock(&queue->store->lock);
    const kvs_jobs *parks = &queue->tiers[KVS_DISK].jobs[KVS_JOB_PARK];
    if (parks->count && !queue->store->closing)
        self.last_disk_park = KVS_OWNER(parks->list.previous, kvs_job, link)->number;
    kvstow_status status = wait_for_jobs(&self, queue);
    /* Failures that this flush does not get to name are kept for the next. */
    for (kvs_level level = KVS_DISK; !status && level < KVS_LEVELS; level++) {
        status = report_parks_left(&self, queue, level);
        if (!status)
            status = report_failures(&self, queue, level);
    }
    kvs_unlock(&queue->store->lock);
    return status;
}

kvstow_status kvs_await_jobs(kvs_queue *queue, kvs_level level, kvs_job_kind last_kind,
                             uint64_t timeout_ms)
{
    waiter self = {.timeout_ms = timeout_ms,
                   .first_level = level,
                   .last_level = level,
                   .last_kind = last_kind};
    kvs_lock(&queue->store->lock);
    wait_for_jobs(&self, queue);
    kvstow_status status = report_parks_left(&self, queue, level);
    kvs_unlock(&queue->store->lock);
    return status;
}
