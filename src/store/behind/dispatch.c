/* Runs jobs, in groups or side by side, and tries again what may pass. */
#include "store/behind/dispatch.h"

#include "store/behind/flush.h"
#include "store/behind/grouping.h"

/* After an attempt that got no answer. It doubles with each. */
#define FIRST_PAUSE_MS 250

/* Uploads under way keep their conversations from eviction. Beyond the first of them, they may hold
 * this part of the RAM budget. */
#define HELD_PART 4

/* ---- A tier's threads: these have the lock, and may give it up meanwhile -------------------- */

/* When the tier must next be probed, or 0 if it has no outage. */
static uint64_t probe_due_ns(const kvs_tier_queue *tier)
{
    const kvs_queue *queue = tier->queue;
    return tier == &queue->tiers[KVS_REMOTE] ? kvs_remote_probe_due_ns(queue->store->remote) : 0;
}

/* Parks that wait to be durable are told now, and their jobs stay queued. Uses are left to a later
 * hit. It takes the thread's message for the cause. */
static void note_silence(kvs_tier_queue *tier)
{
    kvs_queue *queue = tier->queue;
    kvs_waiters_note_silence(queue, (kvs_level)(tier - queue->tiers));
    kvs_set_message("the park is not in the %s tier yet: %s", tier->calls->tier_name,
                    kvstow_message());
    const kvs_jobs *parks = &tier->jobs[KVS_JOB_PARK];
    for (kvs_job *job = kvs_first_job(parks); job; job = kvs_job_after(parks, &job->link))
        kvs_queue_tell_park(job, KVSTOW_UNAVAILABLE);
    const kvs_jobs *uses = &tier->jobs[KVS_JOB_USE];
    for (kvs_job *use = kvs_first_job(uses), *next = NULL; use; use = next) {
        next = kvs_job_after(uses, &use->link);
        if (!use->is_running)
            kvs_queue_end(queue, use, KVSTOW_UNAVAILABLE);
    }
}

static void probe(kvs_tier_queue *tier)
{
    kvstow_store *store = tier->queue->store;
    kvs_unlock(&store->lock);
    kvstow_status status = kvs_remote_probe(store->remote, &tier->queue->stop);
    kvs_lock(&store->lock);
    if (status && !tier->queue->stop.given_up)
        note_silence(tier);
}

/* Ends the job or leaves it queued. True if it has failed for good. */
static bool conclude(kvs_tier_queue *tier, kvs_job *job, const kvs_failure *failure)
{
    kvstow_status status = kvs_failure_raise(failure);
    bool is_down = probe_due_ns(tier),
         is_silent = status && (status == KVSTOW_UNAVAILABLE || is_down);
    bool may_pass =
        is_silent || status == KVSTOW_PURGED || status == KVSTOW_MISS || status == KVSTOW_DAMAGED;
    job->is_running = false;
    if (status == KVSTOW_PENDING || (status && tier->queue->stop.given_up))
        return false;
    bool stays = job->park && may_pass && ++job->attempts < tier->calls->most_attempts;
    bool fails = job->park && status && !stays;
    if (!stays)
        kvs_queue_end(tier->queue, job,
                      status == KVSTOW_MISS || status == KVSTOW_PURGED ? KVSTOW_IO_ERROR : status);
    if (stays && is_silent) {
        job->due_ns =
            is_down ? 0 : kvs_deadline_ns((uint64_t)FIRST_PAUSE_MS << (job->attempts - 1));
        /* One request without an answer is no news yet. */
        if (is_down || job->attempts > 1)
            note_silence(tier);
    }
    return fails;
}

static void run_taken(kvs_tier_queue *tier, kvs_job_kind kind, kvs_group *group)
{
    kvstow_store *store = group->store;
    kvs_unlock(&store->lock);
    tier->calls->run[kind](group);
    kvs_lock(&store->lock);
    kvs_failure loss = {0};
    for (size_t i = 0; i < group->count; i++) {
        if (group->failures[i].status == KVSTOW_NO_ROOM &&
            kvs_may_find_room_later(group, group->jobs[i])) {
            group->jobs[i]->waits_for_room = true;
            group->failures[i].status = KVSTOW_PENDING;
        }
        if (conclude(tier, group->jobs[i], &group->failures[i]))
            kvs_failure_keep(&loss, group->failures[i].status);
    }
    if (!loss.status)
        return;
    kvs_unlock(&store->lock);
    kvs_log(&store->logger, KVSTOW_LOG_WARNING, "%s", loss.message);
    kvs_lock(&store->lock);
}

/* ---- Groups, with the lock ------------------------------------------------------------------ */

static size_t take_waiting(const kvs_jobs *jobs, kvs_job *taken[KVS_LARGEST_GROUP])
{
    size_t count = 0;
    for (kvs_job *job = kvs_waiting_after(jobs, &jobs->list); job && count < KVS_LARGEST_GROUP;
         job = kvs_waiting_after(jobs, &job->link)) {
        job->is_running = true;
        taken[count++] = job;
    }
    return count;
}

/* Of releases or of uses. False if none are waiting. */
static bool run_group(kvs_tier_queue *tier, kvs_job_kind kind)
{
    const kvs_jobs *jobs = &tier->jobs[kind];
    if (!kvs_waiting_after(jobs, &jobs->list))
        return false;
    kvs_group group = {.store = tier->queue->store, .stop = &tier->queue->stop};
    group.count = take_waiting(jobs, group.jobs);
    tier->holds_parks_up = true;
    run_taken(tier, kind, &group);
    tier->holds_parks_up = false;
    kvs_wake_all(&tier->changed);
    return true;
}

static void run_parks(kvs_tier_queue *tier)
{
    kvs_group group = {.store = tier->queue->store, .stop = &tier->queue->stop};
    kvs_take_parks(tier, &group);
    group.use_count = take_waiting(&tier->jobs[KVS_JOB_USE], group.uses);
    tier->runs_alone = !group.overlaps;
    tier->running++;
    run_taken(tier, KVS_JOB_PARK, &group);
    tier->running--;
    tier->runs_alone = false;
    kvs_expect_parks(tier, &group);
    kvs_wake_all(&tier->changed);
}

/* Runs what is due. Returns when there is more to do. While there are parks, uses go only
 * with their groups, so that flushes cannot have a transaction each. */
static uint64_t run_groups(kvs_tier_queue *tier)
{
    if (tier->holds_parks_up)
        return UINT64_MAX;
    bool has_released = run_group(tier, KVS_JOB_RELEASE);
    const kvs_jobs *uses = &tier->jobs[KVS_JOB_USE];
    const kvs_job *use = kvs_waiting_after(uses, &uses->list);
    uint64_t parks_ns = kvs_next_parks_ns(tier), now_ns = kvs_now_ns();
    uint64_t next_ns = use && !tier->running && parks_ns == UINT64_MAX ? use->due_ns : parks_ns;
    if (parks_ns <= now_ns)
        run_parks(tier);
    else if (next_ns <= now_ns)
        run_group(tier, KVS_JOB_USE);
    else if (!has_released)
        return next_ns;
    return 0;
}

/* ---- Jobs side by side, with the lock ------------------------------------------------------- */

static void run_started(kvs_job *job)
{
    kvs_tier_queue *tier = job->tier;
    uint64_t held_bytes = job->held_bytes;
    run_taken(tier, job->kind,
              &(kvs_group){tier->queue->store, &tier->queue->stop, {job}, .count = 1});
    tier->running--;
    tier->held_bytes -= held_bytes;
    kvs_wake_all(&tier->changed);
}

/* A thread of the pool begins here, without the lock. */
static void run_task(kvs_task *task)
{
    kvs_job *job = KVS_OWNER(task, kvs_job, task);
    kvs_mutex *lock = &job->tier->queue->store->lock;
    kvs_lock(lock);
    run_started(job);
    kvs_unlock(lock);
}

static bool has_room_for(const kvs_tier_queue *tier, kvs_job *job)
{
    if (tier->running == tier->calls->most_running)
        return false;
    kvstow_store_stats stats = {0};
    kvs_ram_add_stats(tier->queue->store->ram, &stats);
    job->held_bytes = !job->park
                          ? 0
                          : kvs_segment_bytes(job->claim.layout, 0, job->claim.tokens, NULL) +
                                job->park->result.checkpoint_bytes;
    return !tier->held_bytes || !job->held_bytes ||
           tier->held_bytes + job->held_bytes <= stats.ram_budget_bytes / HELD_PART;
}

/* False if the pool has no thread, so that this one has run the job, and given up the lock. */
static bool start(kvs_tier_queue *tier, kvs_job *job)
{
    job->is_running = true;
    job->tier = tier;
    job->task.run = run_task;
    tier->running++;
    tier->held_bytes += job->held_bytes;
    if (!kvs_pool_submit(tier->queue->store->pools[job->level][KVS_WRITES], &job->task))
        return true;
    run_started(job);
    return false;
}

/* Starts what is due, the oldest first, until one has no room. Returns when there is more to do.
 * A superseded job gives its place to the later one, so no stream of turns can put a flush off. */
static uint64_t start_jobs(kvs_tier_queue *tier)
{
    uint64_t next_ns = UINT64_MAX, now_ns = kvs_now_ns();
    for (const kvs_jobs *jobs = tier->jobs; jobs < tier->jobs + KVS_JOB_KINDS; jobs++) {
        for (kvs_job *each = kvs_first_job(jobs); each; each = kvs_job_after(jobs, &each->link)) {
            kvs_job *job = each->is_superseded ? each->waits_for : each;
            if (job->is_running || job->waits_for)
                continue;
            if (job->due_ns > now_ns)
                next_ns = kvs_min(next_ns, job->due_ns);
            else if (!has_room_for(tier, job))
                return next_ns;
            else if (!start(tier, job))
                return 0;
        }
    }
    return next_ns;
}

/* ---- Serving -------------------------------------------------------------------------------- */

static void serve(void *argument)
{
    kvs_tier_queue *tier = argument;
    kvs_mutex *lock = &tier->queue->store->lock;
    kvs_lock(lock);
    while (!tier->queue->stop.given_up) {
        uint64_t next_ns = probe_due_ns(tier);
        bool probes = next_ns && (tier->probes_now || next_ns <= kvs_now_ns());
        tier->probes_now = false;
        if (!next_ns)
            next_ns = tier->calls->most_running ? start_jobs(tier) : run_groups(tier);
        if (probes)
            probe(tier);
        else if (next_ns)
            kvs_wait_until(&tier->changed, lock, next_ns);
    }
    while (tier->running)
        kvs_wait(&tier->changed, lock);
    kvs_unlock(lock);
}

/* ---- Starting and stopping ------------------------------------------------------------------ */

kvstow_status kvs_dispatch_start(kvs_queue *queue, kvs_level level, const kvs_job_calls *calls)
{
    kvs_tier_queue *tier = &queue->tiers[level];
    tier->calls = calls;
    for (; tier->thread_count < (calls->most_running ? 1 : KVS_MOST_GROUPS); tier->thread_count++)
        if (!kvs_system.start_thread(&tier->threads[tier->thread_count], serve, tier))
            return KVS_FAIL(KVSTOW_NO_MEMORY, "cannot start a thread; raise the process's limits");
    return KVSTOW_OK;
}

void kvs_dispatch_note_outage(void *context)
{
    kvs_queue *queue = context;
    kvs_lock(&queue->store->lock);
    kvs_wake_all(&queue->tiers[KVS_REMOTE].changed);
    kvs_unlock(&queue->store->lock);
}

void kvs_dispatch_stop(kvs_queue *queue)
{
    if (!queue)
        return;
    queue->stop.given_up = true;
    for (kvs_tier_queue *tier = queue->tiers; tier < queue->tiers + KVS_LEVELS; tier++) {
        const kvs_jobs *parks = &tier->jobs[KVS_JOB_PARK];
        for (kvs_job *job = kvs_first_job(parks); job; job = kvs_job_after(parks, &job->link))
            kvs_wake_all(&job->park->changed);
        kvs_wake_all(&tier->changed);
    }
}

void kvs_dispatch_join(kvs_queue *queue, kvs_level level)
{
    for (size_t i = 0; queue && i < queue->tiers[level].thread_count; i++)
        kvs_thread_join(&queue->tiers[level].threads[i]);
}

void kvs_dispatch_releases(kvs_queue *queue)
{
    if (!queue)
        return;
    kvs_lock(&queue->store->lock);
    while (queue->tiers[KVS_DISK].jobs[KVS_JOB_RELEASE].count)
        run_group(&queue->tiers[KVS_DISK], KVS_JOB_RELEASE);
    kvs_unlock(&queue->store->lock);
}
