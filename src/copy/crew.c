/* Shares copies in host memory between threads, a slice at a time and the oldest job first. */
#include "copy/crew.h"

#include "copy/tuning.h"
#include "os/thread.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define LINE_BYTES 64
#define STREAMED_RUN_BYTES 1024

/* Waking a thread takes longer than copying this. */
#define SMALL_JOB_BYTES (256 * KVS_KIB)

struct kvs_crew {
    kvs_mutex lock;
    kvs_condition work, done;
    kvs_link jobs; /* Those with slices left. */
    uint32_t started, most_threads;
    bool closing;
    kvs_thread threads[];
};

static void copy_run(unsigned char *to, const unsigned char *from, size_t bytes, bool streaming)
{
#ifdef __SSE2__
    /* These stores do not fetch the line first, which saves a third of the memory traffic. */
    if (streaming && bytes >= STREAMED_RUN_BYTES) {
        size_t at = -(uintptr_t)to % LINE_BYTES;
        memcpy(to, from, at);
        for (; bytes - at >= LINE_BYTES; at += LINE_BYTES) {
            const __m128i *line = (const __m128i *)(from + at);
            __m128i a = _mm_loadu_si128(line), b = _mm_loadu_si128(line + 1);
            __m128i c = _mm_loadu_si128(line + 2), d = _mm_loadu_si128(line + 3);
            __m128i *target = (__m128i *)(to + at);
            _mm_stream_si128(target, a);
            _mm_stream_si128(target + 1, b);
            _mm_stream_si128(target + 2, c);
            _mm_stream_si128(target + 3, d);
        }
        memcpy(to + at, from + at, bytes - at);
        return;
    }
#endif
    (void)streaming;
    memcpy(to, from, bytes);
}

/* Copies `bytes` of the job, from `done` bytes into `strip` on. */
static void copy_slice(const kvs_job *job, const kvs_strip *strip, uint64_t done, uint64_t bytes)
{
    uint64_t run = done / strip->bytes, within = done % strip->bytes;
    while (bytes > 0) {
        unsigned char *buffer = job->staging ? job->staging : strip->buffer;
        unsigned char *row = buffer + strip->offset + run * strip->stride + within;
        unsigned char *host = strip->host + run * strip->host_stride + within;
        uint64_t length = kvs_min(bytes, strip->bytes - within);
        if (job->direction == KVSTOW_TO_HOST)
            copy_run(host, row, length, job->streaming);
        else
            copy_run(row, host, length, job->streaming);
        bytes -= length;
        within = 0;
        if (++run == strip->count) {
            run = 0;
            strip++;
        }
    }
#ifdef __SSE2__
    _mm_sfence();
#endif
}

static bool has_slices(const kvs_job *job)
{
    return job->next_strip < job->list->count;
}

/* Takes the job's next slice and copies it, without the lock meanwhile. */
static void work_on(kvs_crew *crew, kvs_job *job)
{
    const kvs_strip *first = &job->list->strips[job->next_strip];
    uint64_t done = job->next_done_bytes, bytes = 0;
    while (has_slices(job) && bytes < KVS_SLICE_BYTES) {
        const kvs_strip *strip = &job->list->strips[job->next_strip];
        uint64_t left = (uint64_t)strip->bytes * strip->count - job->next_done_bytes;
        uint64_t taken = kvs_min(left, KVS_SLICE_BYTES - bytes);
        bytes += taken;
        job->next_done_bytes = taken == left ? 0 : job->next_done_bytes + taken;
        job->next_strip += taken == left;
    }
    if (!has_slices(job))
        kvs_list_remove(&job->link);
    if (!kvs_list_empty(&crew->jobs))
        kvs_wake_one(&crew->work);
    job->workers++;
    kvs_unlock(&crew->lock);
    copy_slice(job, first, done, bytes);
    kvs_lock(&crew->lock);
    if (--job->workers == 0 && !has_slices(job)) {
        atomic_store(&job->done, true);
        kvs_wake_all(&crew->done);
    }
}

static void serve(void *argument)
{
    kvs_crew *crew = argument;
    kvs_lock(&crew->lock);
    while (!crew->closing) {
        if (kvs_list_empty(&crew->jobs))
            kvs_wait(&crew->work, &crew->lock);
        else
            work_on(crew, KVS_OWNER(crew->jobs.next, kvs_job, link));
    }
    kvs_unlock(&crew->lock);
}

kvs_crew *kvs_crew_open(uint32_t most_threads)
{
    kvs_crew *crew = kvs_allocate(1, sizeof *crew + most_threads * sizeof(kvs_thread));
    if (!crew)
        return NULL;
    kvs_mutex_init(&crew->lock);
    kvs_condition_init(&crew->work);
    kvs_condition_init(&crew->done);
    kvs_list_init(&crew->jobs);
    crew->most_threads = most_threads;
    return crew;
}

void kvs_crew_close(kvs_crew *crew)
{
    if (!crew)
        return;
    kvs_lock(&crew->lock);
    crew->closing = true;
    kvs_wake_all(&crew->work);
    kvs_unlock(&crew->lock);
    for (uint32_t i = 0; i < crew->started; i++)
        kvs_thread_join(&crew->threads[i]);
    kvs_condition_destroy(&crew->done);
    kvs_condition_destroy(&crew->work);
    kvs_mutex_destroy(&crew->lock);
    kvs_free(crew);
}

void kvs_crew_start(kvs_crew *crew, kvs_job *job)
{
    if (job->bytes <= SMALL_JOB_BYTES || crew->most_threads == 1) {
        copy_slice(job, job->list->strips, 0, job->bytes);
        atomic_store(&job->done, true);
        return;
    }
    job->next_strip = job->next_done_bytes = job->workers = 0;
    atomic_store(&job->done, false);
    kvs_lock(&crew->lock);
    while (crew->started < crew->most_threads &&
           kvs_system.start_thread(&crew->threads[crew->started], serve, crew))
        crew->started++;
    kvs_list_append(&crew->jobs, &job->link);
    kvs_unlock(&crew->lock);
    kvs_wake_one(&crew->work);
}

void kvs_crew_finish(kvs_crew *crew, kvs_job *job)
{
    kvs_lock(&crew->lock);
    while (!kvs_job_is_done(job)) {
        if (has_slices(job))
            work_on(crew, job);
        else
            kvs_wait(&crew->done, &crew->lock);
    }
    kvs_unlock(&crew->lock);
}
