/* The queue behind the engine, as data: queue.c adds and ends its jobs, dispatch.c runs them, and
 * flush.c waits for them. All of it is under the store's lock. */
#ifndef KVS_STORE_JOB_H
#define KVS_STORE_JOB_H

#include "store/claim.h"
#include "store/operation.h"

#define KVS_LARGEST_GROUP 64
#define KVS_MOST_GROUPS 2 /* Of parks, at once. */

/* A tier's threads take them in this order, since the first two decide what a park evicts. */
typedef enum kvs_job_kind {
    KVS_JOB_RELEASE, /* Gives back what a hit or an abandoned park had on the disk. */
    KVS_JOB_USE,     /* Tells the tier of hits: the disk counts them, and a bucket is refreshed. */
    KVS_JOB_PARK,    /* Brings a park into the tier: a write or an upload. */
    KVS_JOB_KINDS
} kvs_job_kind;

typedef struct kvs_job {
    kvs_link link;
    kvs_job_kind kind;
    kvs_level level;
    uint64_t number; /* A flush covers the numbers that were given out before it began. */
    uint64_t due_ns; /* It waits until then, and on the disk so do those behind it. */
    uint64_t bytes;  /* What it keeps on the heap outside the RAM budget. */
    unsigned attempts;
    bool is_running;
    kvs_claim claim; /* The prefix of a park or a use. */

    kvstow_operation *park; /* A reference. The job lives in the park's memory. */
    bool has_told_park;
    /* It was refused room that another group, or an earlier release, may have had. So it waits for
     * those before it tries again. */
    bool waits_for_room;
    kvs_reservation reservation;

    /* An upload that is superseded ends with the later one that it waits for. Any other waits for
     * an earlier turn of its conversation, so as to put only what that one has not. */
    struct kvs_job *waits_for;
    bool is_superseded;
    size_t followers; /* The jobs that wait for it. */
    /* While a job of the remote tier runs. */
    kvs_task task;
    struct kvs_tier_queue *tier;
    uint64_t held_bytes; /* The most that it may keep from eviction. */

    uint32_t hits;      /* A use: how many ended at its prefix. */
    bool wants_refresh; /* A use: the find saw objects that are due for one. */

    void *lease; /* A release. Either may be NULL. */
    kvs_reader *reader;
} kvs_job;

/* Jobs of one kind that run together, and so share the tier's locks and syncs. */
typedef struct kvs_group {
    kvstow_store *store;
    const kvs_stop *stop;
    kvs_job *jobs[KVS_LARGEST_GROUP];
    size_t count;
    kvs_job *uses[KVS_LARGEST_GROUP]; /* Parks on the disk take these along, and end them. */
    size_t use_count;
    bool overlaps;           /* Another may run beside it. */
    uint64_t oldest_release; /* The number of the first that had not ended when it began, or 0. */
    /* KVSTOW_PENDING puts a job in the next group. KVSTOW_PURGED, KVSTOW_MISS and KVSTOW_DAMAGED
     * ask for another attempt, and KVSTOW_UNAVAILABLE for one when the tier answers again. */
    kvs_failure failures[KVS_LARGEST_GROUP];
} kvs_group;

/* How one tier's jobs are done. */
typedef struct kvs_job_calls {
    const char *tier_name;
    unsigned most_attempts;
    /* So many jobs run side by side, each on a thread of the tier's pool for writes. If it is 0,
     * they run in groups. */
    size_t most_running;
    void (*run[KVS_JOB_KINDS])(kvs_group *group); /* Without the lock. */
} kvs_job_calls;

typedef struct kvs_jobs {
    kvs_link list; /* Rising in number. They may end in any order. */
    uint64_t count, bytes;
} kvs_jobs;

/* Failed parks. */
typedef struct kvs_failures {
    uint64_t count;
    kvs_failure first;
} kvs_failures;

/* One tier's part of the queue. Each has its own threads, so that neither holds the other up. */
typedef struct kvs_tier_queue {
    struct kvs_queue *queue;
    const kvs_job_calls *calls;          /* NULL if the store lacks the tier. */
    kvs_thread threads[KVS_MOST_GROUPS]; /* One for each group, or one that starts jobs. */
    size_t thread_count;
    kvs_condition changed;
    kvs_jobs jobs[KVS_JOB_KINDS];
    uint64_t running, held_bytes; /* Of the jobs, or the groups, that run side by side. */
    bool holds_parks_up;          /* A group of releases or uses runs. */
    bool runs_alone;              /* The one group that runs does not overlap. */
    /* Until then, a group of parks waits to have so many. */
    uint64_t expected_parks, expected_until_ns;
    uint64_t quiet_parks;    /* So many more are not enough for it, and wake no thread. */
    bool probes_now;         /* A flush has begun, and does not wait out an outage's pause. */
    kvs_failures unreported; /* Since the last flush that named failures. */
    uint64_t reported_number;
} kvs_tier_queue;

typedef struct kvs_queue {
    kvstow_store *store;
    kvs_stop stop;
    kvs_tier_queue tiers[KVS_LEVELS];
    uint64_t last_number;
    kvs_link waiters;
} kvs_queue;

/* The job after `link`, which may be the list's own, or NULL. */
static inline kvs_job *kvs_job_after(const kvs_jobs *jobs, const kvs_link *link)
{
    return link->next == &jobs->list ? NULL : KVS_OWNER(link->next, kvs_job, link);
}

static inline kvs_job *kvs_first_job(const kvs_jobs *jobs)
{
    return kvs_job_after(jobs, &jobs->list);
}

/* The first job after `link` that no thread has taken, or NULL. */
static inline kvs_job *kvs_waiting_after(const kvs_jobs *jobs, const kvs_link *link)
{
    kvs_job *job = kvs_job_after(jobs, link);
    while (job && job->is_running)
        job = kvs_job_after(jobs, &job->link);
    return job;
}

#endif
