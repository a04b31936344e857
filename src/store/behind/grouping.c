/* Forms groups of parks, in the order of the queue. */
#include "store/behind/grouping.h"

#include "store/behind/queue.h"

/* A group of parks ends together, and holds its RAM until then. Beyond this size, sharing the syncs
 * gains nothing. */
#define LARGEST_GROUP_BYTES (32 * KVS_MIB)

/* A larger group keeps the disk busy by itself. */
#define SMALL_GROUP_BYTES (4 * KVS_MIB)

/* Callers that wait for each turn to be durable often come straight back with the next. */
#define GATHER_MS 2

static uint64_t bytes_of(const kvs_job *job)
{
    return job->park->result.row_bytes + job->park->result.checkpoint_bytes;
}

/* Whether `other` has the job's first new token, or all of it if none is new. */
static bool builds_on(const kvs_job *other, const kvs_job *job)
{
    uint64_t tokens = kvs_min(job->park->result.stored_tokens + 1, job->claim.tokens);
    return tokens && kvs_claim_shares(&other->claim, &job->claim, tokens);
}

/* Beside an earlier park that shares its new tokens, it would write them a second time. */
static bool may_overlap(const kvs_jobs *parks, const kvs_job *job, uint64_t group_bytes)
{
    if (job->waits_for_room || group_bytes > SMALL_GROUP_BYTES)
        return false;
    for (kvs_job *each = kvs_first_job(parks); each != job;
         each = kvs_job_after(parks, &each->link)) {
        if (each->is_running && (builds_on(each, job) || builds_on(job, each)))
            return false;
    }
    return true;
}

static uint64_t oldest_release(const kvs_tier_queue *tier)
{
    const kvs_job *release = kvs_first_job(&tier->jobs[KVS_JOB_RELEASE]);
    return release ? release->number : 0;
}

static bool comes_after(const kvs_job *job, uint64_t release)
{
    return release && release < job->number;
}

uint64_t kvs_next_parks_ns(kvs_tier_queue *tier)
{
    const kvs_jobs *parks = &tier->jobs[KVS_JOB_PARK];
    const kvs_job *first = kvs_waiting_after(parks, &parks->list);
    tier->quiet_parks = 0;
    if (!first || tier->runs_alone ||
        (first->waits_for_room && comes_after(first, oldest_release(tier))) ||
        (tier->running && !may_overlap(parks, first, bytes_of(first))))
        return UINT64_MAX;
    uint64_t waiting = 0;
    for (const kvs_job *job = first; job && waiting < tier->expected_parks;
         job = kvs_waiting_after(parks, &job->link))
        waiting++;
    if (waiting >= tier->expected_parks || kvs_now_ns() >= tier->expected_until_ns)
        return first->due_ns;
    tier->quiet_parks = tier->expected_parks - waiting - 1;
    return kvs_max(first->due_ns, tier->expected_until_ns);
}

void kvs_take_parks(const kvs_tier_queue *tier, kvs_group *group)
{
    const kvs_jobs *parks = &tier->jobs[KVS_JOB_PARK];
    uint64_t bytes = 0;
    bool all_may_overlap = true;
    for (kvs_job *job = kvs_waiting_after(parks, &parks->list);
         job && group->count < KVS_LARGEST_GROUP; job = kvs_waiting_after(parks, &job->link)) {
        bytes += bytes_of(job);
        bool may = all_may_overlap && may_overlap(parks, job, bytes);
        if (group->count && (tier->running ? !may : bytes > LARGEST_GROUP_BYTES))
            break;
        all_may_overlap = may;
        group->jobs[group->count++] = job;
    }
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->is_running = true;
    /* A lone park runs alone, and so may have the large buffers: the disk may lack far more of it
     * than RAM did. */
    group->overlaps = all_may_overlap && (tier->running || group->count > 1);
    group->oldest_release = oldest_release(tier);
}

bool kvs_may_find_room_later(const kvs_group *group, const kvs_job *job)
{
    return group->overlaps || comes_after(job, group->oldest_release);
}

void kvs_expect_parks(kvs_tier_queue *tier, const kvs_group *ended)
{
    uint64_t callers = tier->jobs[KVS_JOB_PARK].count + ended->count;
    /* If the other group has just ended too, its callers are missing from that count. */
    uint64_t least = kvs_now_ns() < tier->expected_until_ns ? tier->expected_parks : 0;
    tier->expected_parks = kvs_max(least, kvs_min(callers / KVS_MOST_GROUPS, KVS_LARGEST_GROUP));
    tier->expected_until_ns = kvs_deadline_ns(GATHER_MS);
}
