/* Gathers what a leg's spans need from their device and the shelves, and falls back where it must.
 */
#include "copy/route.h"

#include "copy/proof.h"
#include "copy/touch.h"
#include "copy/tuning.h"
#include "os/assert.h"

/* More than the kernel's tables of a leg's flights usually take. */
#define TABLE_DEMAND_BYTES (2 * KVS_MIB)

static void warn_once(kvstow_copier *copier, atomic_bool *warned, const char *consequence)
{
    if (!atomic_exchange(warned, true))
        kvs_log(&copier->logger, KVSTOW_LOG_WARNING, "%s; %s", kvstow_message(), consequence);
}

static kvstow_status join_staging(kvs_route *route, uint64_t bytes)
{
    kvs_shelf_leave(&route->staging);
    return kvs_shelf_join(route->copier, &route->copier->staging, route->lane->device, bytes,
                          &route->staging);
}

static kvstow_status set_up_staging(kvs_route *route, kvs_plan *plan, uint64_t bytes)
{
    kvstow_copier *copier = route->copier;
    kvstow_status status = join_staging(route, bytes);
    plan->stage_unpinned = status == KVSTOW_OK;
    if (status != KVSTOW_NO_ROOM)
        return status;
    if (!(copier->backend.flags & KVSTOW_BACKEND_UNPINNED_SAFE))
        return KVS_FAIL(KVSTOW_UNAVAILABLE,
                        "nothing can be pinned (%s), and %s cannot safely copy unpinned memory "
                        "here; allow 16 MiB of pinned memory",
                        kvstow_message(), copier->backend.name);
    warn_once(copier, &copier->warned_unpinned,
              "nothing is pinned, so copies are direct and slow; allow 16 MiB of pinned memory");
    return KVSTOW_OK;
}

/* The kernel is never required: whatever is missing, the route does without it. */
static void set_up_kernel(kvs_route *route, uint64_t bytes)
{
    kvstow_copier *copier = route->copier;
    uint32_t device = route->lane->device;
    if (!kvs_device_has_kernel(copier, device) ||
        (!route->staging.shelf && join_staging(route, TABLE_DEMAND_BYTES)))
        return;
    if (kvs_shelf_join(copier, &copier->devices[device].bounce, device, bytes, &route->bounce))
        warn_once(copier, &copier->warned_bounce,
                  "small pages copy slowly until 32 MiB of device memory are free");
    else if (!kvs_route_prove_kernel(route))
        kvs_shelf_leave(&route->bounce);
}

static bool has_codec(const kvs_route *route)
{
    return route->copier->backend.codec_launch && route->bounce.shelf &&
           kvs_min(route->bounce.block_bytes, route->staging.block_bytes) >= KVS_CODEC_BLOCK_BYTES;
}

bool kvs_copier_can_encode(kvstow_copier *copier, const kvs_view *view)
{
    kvstow_scope scope;
    kvs_route route = {.copier = copier};
    if (view->memory != KVSTOW_MEMORY_DEVICE || kvs_copier_is_cpu(copier))
        return false;
    if (copier->devices[view->device].encodes)
        return true;
    if (!copier->backend.codec_launch || kvs_lane_get(copier, view->device, &route.lane) ||
        kvs_enter(copier, view->device, &scope))
        return false;
    set_up_kernel(&route, 1);
    bool can = has_codec(&route);
    if (can)
        copier->devices[view->device].encodes = true;
    kvs_route_close(&route);
    kvs_leave(copier, &scope);
    return can;
}

void kvs_copier_prepare_kernel(kvstow_copier *copier, uint32_t device)
{
    kvs_route routes[KVS_BOUNCE_MOST_BYTES / KVS_LEG_BYTES];
    kvs_lane *lane = NULL;
    kvstow_scope scope;
    if (kvs_copier_is_cpu(copier) || kvs_lane_get(copier, device, &lane) ||
        kvs_enter(copier, device, &scope))
        return;
    for (size_t i = 0; i < KVS_COUNT_OF(routes); i++) {
        routes[i] = (kvs_route){.copier = copier, .lane = lane};
        set_up_kernel(&routes[i], KVS_LEG_BYTES);
    }
    for (size_t i = 0; i < KVS_COUNT_OF(routes); i++)
        kvs_route_close(&routes[i]);
    kvs_leave(copier, &scope);
}

static bool may_pick(const kvs_route *route, const kvs_plan_totals *survey)
{
    const kvstow_backend *backend = &route->copier->backend;
    return route->has_codec && survey->bytes <= KVS_PICK_MOST_BYTES &&
           backend->kernel_reads_registered && backend->kernel_reads_registered(backend->context);
}

/* Without the kernel, the CPU decodes into staging. */
static kvstow_status set_up_tiles(kvs_route *route, kvs_plan *plan, const kvs_plan_totals *survey)
{
    route->has_codec = has_codec(route);
    if (route->direction == KVSTOW_TO_HOST) {
        plan->tile_route = KVS_TILES_ENCODED_BY_KERNEL;
        KVS_ASSERT(route->has_codec);
        return KVSTOW_OK;
    }
    route->may_pick = may_pick(route, survey);
    plan->tile_route =
        route->has_codec ? KVS_TILES_DECODED_BY_KERNEL : KVS_TILES_DECODED_INTO_STAGING;
    return route->has_codec || !route->copier->stage_first
               ? KVSTOW_OK
               : set_up_staging(route, plan, survey->bytes);
}

static void size_batches(const kvs_route *route, kvs_plan *plan)
{
    uint64_t block_bytes =
        route->staging.shelf ? route->staging.block_bytes : KVS_STAGING_BLOCK_BYTES;
    /* A sixteenth is left for the kernel's tables. */
    plan->staged_batch_bytes = block_bytes / 4 - block_bytes / KVS_BLOCK_UNITS;
    /* A batch to encode takes twice the calls of another, and sends only two thirds of its size. So
     * it is larger, if staging still holds enough of them to keep every stage busy. */
    if (plan->tile_route == KVS_TILES_ENCODED_BY_KERNEL &&
        kvs_shelf_bytes(route->staging.shelf) >= KVS_LEG_BYTES)
        plan->staged_batch_bytes *= 2;
    plan->batch_bytes = route->bounce.shelf ? route->bounce.block_bytes / 2 : KVS_BATCH_BYTES;
    plan->staged_batch_bytes = kvs_min(plan->staged_batch_bytes, plan->batch_bytes);
}

static kvstow_status set_up_streams(kvs_route *route, void *ready, bool overlap)
{
    kvs_lane *lane = route->lane;
    const kvstow_backend *backend = &route->copier->backend;
    int code = ready ? backend->stream_wait_event(backend->context, lane->stream, ready) : 0;
    kvstow_status status = kvs_check(route->copier, lane->device, code, "wait for the caller");
    if (!status && overlap && !lane->has_kernel_stream) {
        code = backend->stream_create(backend->context, lane->device, &lane->kernel_stream);
        status = kvs_check(route->copier, lane->device, code, "create a stream");
        lane->has_kernel_stream = status == KVSTOW_OK;
    }
    route->kernel_stream = overlap ? lane->kernel_stream : lane->stream;
    return status ? status : kvs_route_hand_over(route, lane->stream, route->kernel_stream);
}

static kvstow_status set_up_device(kvs_route *route, kvs_plan *plan, const kvs_plan_totals *survey,
                                   void *ready, bool may_mirror)
{
    bool stage_first = route->copier->stage_first;
    if (stage_first && survey->unpinned_bytes) {
        kvstow_status status = set_up_staging(route, plan, survey->unpinned_bytes);
        if (status)
            return status;
    }
    if (survey->scattered || (survey->has_tiles && route->copier->backend.codec_launch))
        set_up_kernel(route, survey->bytes);
    if (survey->has_tiles) {
        kvstow_status status = set_up_tiles(route, plan, survey);
        if (status)
            return status;
    }
    if (survey->scattered && !route->bounce.shelf) {
        uint64_t bytes = kvs_plan_regroup(plan);
        plan->mirror = bytes && stage_first && (may_mirror || survey->unpinned_bytes) &&
                       join_staging(route, bytes + survey->unpinned_bytes) == KVSTOW_OK;
    }
    size_batches(route, plan);
    uint64_t batch_bytes = plan->stage_unpinned ? plan->staged_batch_bytes : plan->batch_bytes;
    return set_up_streams(route, ready, route->bounce.shelf && survey->bytes > batch_bytes);
}

kvstow_status kvs_route_open(kvs_route *route, kvs_plan *plan, void *ready, bool may_mirror)
{
    kvs_plan_totals survey = kvs_plan_survey(plan);
    route->work = survey.bytes > KVS_BATCH_BYTES ? KVS_STREAM : KVS_COPY;
    plan->batch_bytes = KVS_BATCH_BYTES;
    kvs_touch touch = {0};
    if (route->direction == KVSTOW_TO_HOST && survey.unpinned_bytes > KVS_BATCH_BYTES &&
        route->copier->stage_first)
        kvs_touch_start(route->copier->crews[KVS_TOUCH_CREW], plan, &touch);
    kvstow_status status =
        route->lane ? set_up_device(route, plan, &survey, ready, may_mirror) : KVSTOW_OK;
    kvs_touch_finish(route->copier->crews[KVS_TOUCH_CREW], &touch);
    return status;
}

void kvs_route_close(kvs_route *route)
{
    kvs_shelf_leave(&route->bounce);
    kvs_shelf_leave(&route->staging);
}
