/* What a park or a resume costs an engine that keeps the GPU busy with matrix products, and the
 * reverse. The GPU's clock wanders under such a load, so compressed and raw moves take turns. */
#include "cli/bench/cublas.h"
#include "cli/bench/stores.h"
#include "cli/output.h"
#include "os/thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define BATCH_PRODUCTS 4
#define KEPT_BATCHES (1 << 20)

/* A thread that always has a second batch queued, so that the GPU never waits for it. */
typedef struct engine {
    const kvs_products *products;
    atomic_bool stop, ended;
    atomic_size_t batches;
    double *finish_times; /* A ring, of the last batches. */
} engine;

static double *finish_time(const engine *self, size_t batch)
{
    return &self->finish_times[batch % KEPT_BATCHES];
}

static bool run_batches(engine *self, void *events[2])
{
    const kvs_bench_device *device = self->products->device;
    const kvstow_backend *backend = device->backend;
    for (size_t batch = 0; !self->stop; batch++) {
        if (!kvs_products_queue(self->products, BATCH_PRODUCTS))
            return false;
        int code = backend->event_record(backend->context, NULL, &events[batch % 2]);
        if (code == 0 && batch > 0) {
            code = backend->event_synchronize(backend->context, events[(batch - 1) % 2]);
            *finish_time(self, batch - 1) = kvs_now_seconds();
            self->batches = batch;
        }
        if (!kvs_bench_device_check(device, code, "wait for matrix products"))
            return false;
    }
    return true;
}

static void run_engine(void *argument)
{
    engine *self = argument;
    const kvs_bench_device *device = self->products->device;
    const kvstow_backend *backend = device->backend;
    kvstow_scope scope = {0};
    if (kvs_bench_device_check(device, backend->enter(backend->context, device->ordinal, &scope),
                               "select the device")) {
        void *events[2] = {NULL, NULL};
        run_batches(self, events);
        backend->stream_synchronize(backend->context, NULL);
        for (int i = 0; i < 2; i++)
            if (events[i])
                backend->event_destroy(backend->context, events[i]);
        backend->leave(backend->context, &scope);
    }
    self->ended = true;
}

/* Waits until a batch has finished after `time`. False if the engine ended first. */
static bool run_past(const engine *self, double time)
{
    while (!self->batches || *finish_time(self, self->batches - 1) <= time) {
        if (self->ended)
            return false;
        kvs_pause_ns(2 * KVS_NS_PER_MS);
    }
    return true;
}

/* The products finished by a time that lies between two batches' ends. */
static double products_by(const engine *self, double time)
{
    size_t next = self->batches - 1;
    while (*finish_time(self, next - 1) > time)
        next--;
    double start = *finish_time(self, next - 1), end = *finish_time(self, next);
    return BATCH_PRODUCTS * ((double)next + (time - start) / (end - start));
}

typedef struct timings {
    kvs_samples moves, alone, slowdowns, lost;
} timings;

/* One way to hold the geometry's state. */
typedef struct entrant {
    kvs_bench_slot slot;
    kvs_conversation conversation;
    timings parks, resumes;
} entrant;

typedef struct contest {
    kvs_bench *bench;
    kvs_products products;
    engine busy;
    entrant typed, raw;
} contest;

/* Resumes the hit if there is one, and otherwise parks. Clocks drift under load, so the rate alone
 * is taken on both sides of the move. */
static bool move_beside(contest *run, entrant *mover, kvstow_hit *hit)
{
    const engine *busy = &run->busy;
    double window = run->bench->quick ? 0.005 : 0.04;
    if (!run_past(busy, kvs_now_seconds() + window))
        return false;
    double start = kvs_now_seconds();
    if (hit ? !kvs_resume_whole(hit, &mover->slot)
            : !kvs_park_whole(run->bench->store, &mover->conversation, &mover->slot))
        return false;
    double end = kvs_now_seconds();
    if (!run_past(busy, end + window))
        return false;
    double during = products_by(busy, end) - products_by(busy, start);
    double around = products_by(busy, end + window) - products_by(busy, start - window) - during;
    double alone_seconds = 2 * window / around;
    timings *times = hit ? &mover->resumes : &mover->parks;
    kvs_add_sample(&times->moves, end - start);
    kvs_add_sample(&times->alone, alone_seconds);
    kvs_add_sample(&times->slowdowns, (end - start) / during / alone_seconds);
    kvs_add_sample(&times->lost, end - start - during * alone_seconds);
    return true;
}

static bool make_round(contest *run, entrant *mover)
{
    kvs_bench *bench = run->bench;
    kvstow_hit *hit = NULL;
    bool made = move_beside(run, mover, NULL) &&
                kvs_poison(&bench->patterns, kvs_bench_slot_range(&mover->slot)) &&
                kvs_find_whole(bench->store, &mover->conversation, &hit) &&
                move_beside(run, mover, hit);
    kvstow_hit_release(hit);
    return made && kvs_forget(bench->store, &mover->conversation);
}

/* The first round only warms up, and lets the GPU's clock settle under the load. */
static bool make_rounds(contest *run)
{
    bool made =
        run_past(&run->busy, 0) && make_round(run, &run->typed) && make_round(run, &run->raw);
    run->typed.parks = run->typed.resumes = run->raw.parks = run->raw.resumes = (timings){0};
    for (uint64_t round = 0; made && round < run->bench->repeats; round++)
        made = make_round(run, &run->typed) && make_round(run, &run->raw);
    return made;
}

/* Each round parks what the last one resumed, so one comparison verifies them all. */
static bool measure(contest *run, bool *verified)
{
    kvs_patterns *patterns = &run->bench->patterns;
    kvs_range range = kvs_bench_slot_range(&run->typed.slot);
    uint64_t seed = kvs_new_seed(patterns);
    if (!kvs_fill(patterns, range, seed))
        return false;
    kvs_thread thread;
    if (!kvs_system.start_thread(&thread, run_engine, &run->busy)) {
        kvs_say("the system refused a thread");
        return false;
    }
    bool made = make_rounds(run);
    run->busy.stop = true;
    kvs_thread_join(&thread);
    return made && kvs_compare(patterns, range, seed, verified);
}

static void report(contest *run, kvs_bench_row *row, timings *typed, timings *raw)
{
    double ms_per_gb = 1e12 / (double)row->bytes;
    row->seconds = kvs_median(&typed->moves);
    row->figures[0] = (kvs_figure){"product_time_ratio", kvs_median(&typed->slowdowns)};
    row->figures[1] = (kvs_figure){"lost_ms_per_gb", kvs_median(&typed->lost) * ms_per_gb};
    row->figures[2] = (kvs_figure){"raw_lost_ms_per_gb", kvs_median(&raw->lost) * ms_per_gb};
    row->figures[3] =
        (kvs_figure){"raw_gb_per_s", kvs_gb_per_s(row->bytes, kvs_median(&raw->moves))};
    row->figures[4] = (kvs_figure){"product_alone_ms", kvs_median(&typed->alone) * 1e3};
    row->figures[5] = (kvs_figure){"matrix_order", run->products.order};
    kvs_report_row(&run->bench->report, row);
}

static void enter(entrant *mover, const kvs_bench *bench, const kvs_geometry *geometry)
{
    kvs_bench_slot_init(&mover->slot, geometry, &bench->device, 0);
    mover->slot.order.after = KVSTOW_AFTER_IDLE; /* The products are another conversation's work. */
    kvs_conversation_init(&mover->conversation, geometry, 0);
}

/* State of no known type is not compressed. */
static bool hold_contest(contest *run, const kvs_geometry *geometry, bool *verified)
{
    kvs_bench *bench = run->bench;
    kvs_geometry untyped = *geometry;
    if (!kvs_geometry_create_layout(&untyped, KVSTOW_ELEMENT_UNKNOWN))
        return false;
    enter(&run->typed, bench, geometry);
    enter(&run->raw, bench, &untyped);
    const kvs_pinned *scratch = &bench->patterns.scratch;
    int order = scratch->bytes >= 32 * KVS_MIB ? 4096 : 1024;
    run->busy.products = &run->products;
    run->busy.finish_times = kvs_bench_allocate(KEPT_BATCHES, sizeof(double));
    bool measured = kvs_products_open(&run->products, &bench->device, order, scratch) &&
                    run->busy.finish_times && kvs_use_store(bench, KVS_STORE_PLAIN) &&
                    kvs_warm(bench, geometry->bytes) && measure(run, verified);
    kvs_products_close(&run->products);
    free(run->busy.finish_times);
    kvstow_layout_release(untyped.layout);
    return measured;
}

bool kvs_case_products(kvs_bench *bench, const kvs_case *self, kvs_geometry *geometry)
{
    bool cuda = strcmp(bench->device.backend->name, "cuda") == 0;
    if (!cuda || !kvs_load_cublas()) {
        kvs_say("skipping %s for %s: %s", self->name, geometry->name,
                cuda ? "libcublas was not found; add its folder to LD_LIBRARY_PATH"
                     : "it needs the cuda back end");
        return true;
    }
    contest run = {.bench = bench};
    kvs_bench_row row = {geometry->name,
                         self->name,
                         "park",
                         geometry->bytes,
                         .link_gb_per_s = geometry->to_host_gb_per_s,
                         .verified = true};
    if (!hold_contest(&run, geometry, &row.verified))
        return false;
    report(&run, &row, &run.typed.parks, &run.raw.parks);
    row.step = "resume";
    row.link_gb_per_s = geometry->to_device_gb_per_s;
    report(&run, &row, &run.typed.resumes, &run.raw.resumes);
    return true;
}
