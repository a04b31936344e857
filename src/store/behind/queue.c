/* Adds jobs to the queue, and ends them. */
#include "store/behind/queue.h"

#include "os/assert.h"
#include "os/memory.h"
#include "store/behind/flush.h"

/* Beyond this the least valuable uploads are given up. */
#define MOST_UPLOAD_BYTES (16 * KVS_MIB)

/* While a tier has nothing else to do, uses gather for this long. With the bounds, that keeps
 * steady finds from taking more than a sliver of its time. */
#define USE_DELAY_MS 250
#define MOST_USES 256
#define MOST_USE_BYTES (4 * KVS_MIB)

static kvs_jobs *jobs_like(kvs_queue *queue, const kvs_job *job)
{
    return &queue->tiers[job->level].jobs[job->kind];
}

static uint64_t bytes_of_prompt(const kvs_prompt *prompt)
{
    return 4 * KVS_KIB + prompt->token_count * sizeof(uint32_t) +
           prompt->medium_count * sizeof(kvs_medium);
}

/* ---- The turns of one conversation, among the uploads ---------------------------------------- */

static void wait_for(kvs_job *job, kvs_job *other, bool is_superseded)
{
    if (job->waits_for)
        job->waits_for->followers--;
    job->waits_for = other;
    job->is_superseded = is_superseded;
    if (other)
        other->followers++;
}

/* A later turn has all the rows of an earlier one, but not its checkpoint. */
static void relate_turns(const kvs_jobs *uploads, kvs_job *newest)
{
    for (kvs_job *job = kvs_first_job(uploads); job; job = kvs_job_after(uploads, &job->link)) {
        if (job == newest || !job->claim.tokens ||
            (job->is_superseded && job->waits_for->is_running) ||
            !kvs_claim_shares(&newest->claim, &job->claim, job->claim.tokens))
            continue;
        if (job->is_running || job->claim.layout->has_running)
            wait_for(newest, job, false);
        else
            wait_for(job, newest, true);
    }
}

/* Moves to `superseded` those that have no more to do, if the job has succeeded. */
static void release_followers(const kvs_jobs *uploads, kvs_job *ended, kvs_link *superseded)
{
    for (kvs_job *job = kvs_first_job(uploads), *next = NULL; job && ended->followers; job = next) {
        next = kvs_job_after(uploads, &job->link);
        if (job->waits_for != ended)
            continue;
        if (superseded && job->is_superseded) {
            kvs_list_remove(&job->link);
            kvs_list_append(superseded, &job->link);
        }
        wait_for(job, NULL, false);
    }
}

/* The tokens that a machine would have to compute again without this upload. A checkpoint that one
 * turn follows saves next to none, unlike that of a system prompt, which several follow. */
static uint64_t value_of(const kvs_job *job)
{
    bool is_passed = job->claim.layout->has_running && job->followers == 1;
    return job->is_superseded || is_passed ? 0 : job->claim.tokens;
}

/* ---- Adding and ending, with the lock -------------------------------------------------------- */

static void add(kvs_queue *queue, kvs_job *job)
{
    kvs_jobs *jobs = jobs_like(queue, job);
    if (!job->number)
        job->number = ++queue->last_number;
    kvs_link *next = &jobs->list;
    while (next->previous != &jobs->list &&
           KVS_OWNER(next->previous, kvs_job, link)->number > job->number)
        next = next->previous;
    kvs_list_append(next, &job->link);
    jobs->bytes += job->bytes;
    jobs->count++;
    kvs_tier_queue *tier = &queue->tiers[job->level];
    if (job->kind == KVS_JOB_PARK && tier->quiet_parks)
        tier->quiet_parks--;
    /* A use behind one that waits changes nothing for the threads. */
    else if (jobs->count == 1 || job->kind != KVS_JOB_USE ||
             KVS_OWNER(job->link.previous, kvs_job, link)->is_running)
        kvs_wake_all(&tier->changed);
}

void kvs_queue_tell_park(kvs_job *job, kvstow_status status)
{
    if (!job->has_told_park)
        kvs_operation_end_job(job->park, status);
    job->has_told_park = true;
}

static void name_the_park(const kvs_queue *queue, const kvs_job *job)
{
    kvs_set_message("%" PRIu64 " tokens of \"%.80s\" are not in the %s tier: %s",
                    job->claim.prompt->token_count, job->claim.layout->spec.name,
                    queue->tiers[job->level].calls->tier_name, kvstow_message());
}

static void end_park(kvs_queue *queue, kvs_job *job, kvstow_status status)
{
    kvstow_store *store = queue->store;
    /* What a purge has taken is no longer owed to a flush. */
    if (status && status != KVSTOW_PURGED) {
        name_the_park(queue, job);
        kvs_waiters_note_failure(queue, job, status);
        store->stats.writes_failed += job->level == KVS_DISK;
        store->stats.uploads_failed += job->level == KVS_REMOTE;
    }
    kvs_queue_tell_park(job, status ? status : kvs_claim_check(&job->claim));
    kvs_ram_unreserve(store->ram, &job->reservation, 0);
}

static void end_job(kvs_queue *queue, kvs_job *job, kvstow_status status)
{
    kvs_jobs *jobs = jobs_like(queue, job);
    kvs_list_remove(&job->link);
    jobs->count--;
    jobs->bytes -= job->bytes;
    KVS_ASSERT(!job->followers && !job->waits_for);
    KVS_ASSERT(jobs->count || (!jobs->bytes && kvs_list_empty(&jobs->list)));
    if (job->park)
        end_park(queue, job, status);
    kvs_claim_drop(queue->store, &job->claim);
    kvs_waiters_wake(queue);
    /* A park may be waiting for its room. */
    if (job->kind == KVS_JOB_RELEASE)
        kvs_wake_all(&queue->tiers[job->level].changed);
    if (job->park)
        kvs_operation_put(job->park);
    else
        kvs_free(job);
}

void kvs_queue_end(kvs_queue *queue, kvs_job *job, kvstow_status status)
{
    kvs_link superseded;
    kvs_list_init(&superseded);
    wait_for(job, NULL, false);
    release_followers(jobs_like(queue, job), job, status ? NULL : &superseded);
    for (kvs_link *link = superseded.next, *next = NULL; link != &superseded; link = next) {
        next = link->next;
        kvs_queue_end(queue, KVS_OWNER(link, kvs_job, link), KVSTOW_OK);
    }
    end_job(queue, job, status);
}

/* Of equals the oldest goes. The newest always stays. */
static void shed_uploads(kvs_queue *queue, const kvs_job *newest)
{
    const kvs_jobs *jobs = jobs_like(queue, newest);
    while (jobs->bytes > MOST_UPLOAD_BYTES) {
        kvs_job *least = NULL;
        for (kvs_job *job = kvs_first_job(jobs); job; job = kvs_job_after(jobs, &job->link)) {
            if (job != newest && !job->is_running && (!least || value_of(job) < value_of(least)))
                least = job;
        }
        if (!least)
            return;
        kvs_queue_end(queue, least, KVS_FAIL(KVSTOW_NO_ROOM, "too many uploads were waiting"));
    }
}

void kvs_queue_park(kvs_queue *queue, kvs_job *job, kvs_level level, kvstow_operation *park,
                    const kvs_claim *claim)
{
    job->kind = KVS_JOB_PARK;
    job->level = level;
    job->park = kvs_operation_retain(park);
    job->bytes = level == KVS_REMOTE ? bytes_of_prompt(claim->prompt) : 0;
    park->jobs++;
    kvs_claim_stake(queue->store, &job->claim, claim->layout, claim->prompt, claim->tokens);
    add(queue, job);
    if (level != KVS_REMOTE)
        return;
    relate_turns(jobs_like(queue, job), job);
    shed_uploads(queue, job);
}

void kvs_queue_use(kvs_queue *queue, kvs_level level, const kvs_claim *claim, uint64_t tokens,
                   bool wants_refresh)
{
    const kvs_jobs *uses = &queue->tiers[level].jobs[KVS_JOB_USE];
    kvs_job *job = kvs_first_job(uses);
    while (job && (job->is_running || job->claim.tokens != tokens ||
                   !kvs_claim_shares(&job->claim, claim, tokens)))
        job = kvs_job_after(uses, &job->link);
    if (!job) {
        job = uses->count < MOST_USES && uses->bytes < MOST_USE_BYTES ? kvs_allocate(1, sizeof *job)
                                                                      : NULL;
        if (!job)
            return;
        *job = (kvs_job){.kind = KVS_JOB_USE,
                         .level = level,
                         .due_ns = kvs_deadline_ns(USE_DELAY_MS),
                         .bytes = bytes_of_prompt(claim->prompt)};
        kvs_claim_stake(queue->store, &job->claim, claim->layout, claim->prompt, tokens);
        add(queue, job);
    }
    job->hits += job->hits < UINT32_MAX;
    job->wants_refresh |= wants_refresh;
}

kvs_job *kvs_queue_release(kvs_queue *queue, void *lease, kvs_reader *reader)
{
    kvs_job *job = kvs_allocate(1, sizeof *job);
    if (job) {
        *job =
            (kvs_job){.kind = KVS_JOB_RELEASE, .level = KVS_DISK, .lease = lease, .reader = reader};
        add(queue, job);
    }
    return job;
}

bool kvs_queue_is_continued(const kvs_queue *queue, const kvs_job *job)
{
    const kvs_jobs *jobs = &queue->tiers[job->level].jobs[job->kind];
    for (const kvs_job *later = job; (later = kvs_job_after(jobs, &later->link));) {
        if (kvs_claim_shares(&later->claim, &job->claim, job->claim.tokens))
            return true;
    }
    return false;
}

void kvs_queue_add_stats(const kvs_queue *queue, kvstow_store_stats *stats)
{
    stats->queued_writes = queue->tiers[KVS_DISK].jobs[KVS_JOB_PARK].count;
    stats->queued_uploads = queue->tiers[KVS_REMOTE].jobs[KVS_JOB_PARK].count;
}

/* ---- Opening and closing -------------------------------------------------------------------- */

kvstow_status kvs_queue_open(kvstow_store *store, kvs_queue **queue)
{
    kvs_queue *made = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    made->store = store;
    kvs_list_init(&made->waiters);
    for (kvs_tier_queue *tier = made->tiers; tier < made->tiers + KVS_LEVELS; tier++) {
        tier->queue = made;
        kvs_condition_init(&tier->changed);
        for (size_t kind = 0; kind < KVS_JOB_KINDS; kind++)
            kvs_list_init(&tier->jobs[kind].list);
    }
    *queue = made;
    return KVSTOW_OK;
}

void kvs_queue_close(kvs_queue *queue)
{
    if (!queue)
        return;
    kvs_lock(&queue->store->lock);
    for (kvs_tier_queue *tier = queue->tiers; tier < queue->tiers + KVS_LEVELS; tier++) {
        for (size_t kind = 0; kind < KVS_JOB_KINDS; kind++) {
            for (kvs_job *job = NULL; (job = kvs_first_job(&tier->jobs[kind]));)
                kvs_queue_end(queue, job, KVS_FAIL(KVSTOW_CLOSED, "the store was closed"));
        }
        kvs_condition_destroy(&tier->changed);
    }
    kvs_unlock(&queue->store->lock);
    kvs_free(queue);
}
