/* The calls that park, and the copying of each part. */
#include "store/park/part.h"

#include "os/memory.h"
#include "os/sized.h"
#include "store/park/bypass.h"
#include "store/park/encoding.h"
#include "store/park/sharing.h"

/* With the lock. A part that is stopped because its park has failed reports that failure. */
static kvstow_status check_part(const kvs_part *part)
{
    kvstow_status status = kvs_failure_raise(&part->park->operation.failure);
    return status ? status : kvs_operation_check(&part->operation);
}

kvstow_status kvs_part_plan(kvs_part *part, bool may_wait, kvs_spans *spans)
{
    kvstow_store *store = part->operation.store;
    kvs_slices slices = {0};
    if (!kvs_grow(&slices.items, &slices.capacity, part->park->ram_objects.count,
                  sizeof(kvs_slice)))
        return KVSTOW_NO_MEMORY;
    kvs_lock(&store->lock);
    kvstow_status status = check_part(part);
    if (!status)
        status = !may_wait && kvs_sharing_must_wait(part) ? KVSTOW_PENDING
                                                          : kvs_sharing_choose(part, &slices);
    kvs_unlock(&store->lock);
    if (!status && !kvs_spans_add_part(spans, &part->operation, &slices, &part->moved))
        status = KVSTOW_NO_MEMORY;
    kvs_free(slices.items);
    return status;
}

static kvstow_status copy_into_ram(kvs_part *part)
{
    kvs_spans spans = {0};
    kvstow_status status = kvs_part_plan(part, true, &spans);
    kvs_transfer transfer = {
        .direction = KVSTOW_TO_HOST, .spans = spans.items, .span_count = spans.count};
    if (!status)
        status = kvs_operation_transfer(&part->operation, &transfer, true);
    kvs_free(spans.items);
    return status;
}

static kvstow_status copy_part(kvs_part *part)
{
    kvstow_store *store = part->operation.store;
    kvs_lock(&store->lock);
    while (part->park->route == KVS_BYPASS_BEGINNING &&
           !kvs_operation_sleep(&part->operation, &store->changed))
        continue;
    bool bypasses = part->park->route != KVS_INTO_RAM;
    kvstow_status status = check_part(part);
    kvs_unlock(&store->lock);
    return status ? status : bypasses ? kvs_bypass_ram(part, &part->moved) : copy_into_ram(part);
}

void kvs_part_end(kvs_part *part, kvstow_status status)
{
    kvstow_operation *operation = &part->operation;
    kvstow_store *store = operation->store;
    kvs_park *park = part->park;
    if (status) {
        kvs_lock(&store->lock);
        kvs_failure_keep(&operation->failure,
                         status == KVSTOW_CANCELLED ? check_part(part) : status);
        kvs_unlock(&store->lock);
    }
    kvs_operation_close_selection(operation);
    if (operation->failure.status)
        kvs_park_fail(park, kvs_failure_raise(&operation->failure));

    kvs_lock(&store->lock);
    if (!operation->failure.status) {
        operation->result = part->moved;
        park->operation.result.row_bytes += part->moved.row_bytes;
        park->operation.result.checkpoint_bytes += part->moved.checkpoint_bytes;
    }
    /* The park goes first, so that whoever has waited for its last part may release it. */
    kvs_list_remove(&part->link);
    kvs_park_advance(park);
    kvs_operation_end(operation);
    kvs_unlock(&store->lock);
    kvs_operation_put(&park->operation);
    kvs_operation_put(operation);
}

static void run_part(kvs_task *task)
{
    kvs_part *part = KVS_OWNER(task, kvs_part, operation.task);
    kvs_part_end(part, copy_part(part));
}

static kvstow_status create_part(kvs_park *park, const kvstow_placement *source,
                                 kvs_selection_use use, kvs_part **part)
{
    kvstow_store *store = park->operation.store;
    *part = kvs_operation_allocate(store, sizeof **part);
    if (!*part)
        return KVSTOW_NO_MEMORY;
    return kvs_selection_open(&(*part)->operation.selection, store->copier, source, &park->state,
                              use);
}

void kvs_part_discard(kvs_part *part)
{
    if (part) {
        kvs_selection_close(&part->operation.selection);
        kvs_operation_put(&part->operation);
    }
}

kvstow_status kvs_part_submit(kvs_park *park, kvs_part *part, bool *is_left_to_maker)
{
    kvstow_store *store = park->operation.store;
    kvs_lock(&store->lock);
    kvstow_status status = kvs_failure_raise(&park->operation.failure);
    if (!status)
        status = kvs_claim_check(&park->claim);
    if (!status)
        status = kvs_coverage_check(&park->coverage, &part->operation.selection);
    part->park = park;
    kvs_level level = park->route == KVS_INTO_RAM ? KVS_RAM : KVS_DISK;
    if (!status)
        status =
            kvs_operation_submit(&part->operation, level, KVS_PARTS, run_part, is_left_to_maker);
    if (!status) {
        kvs_operation_retain(&park->operation);
        kvs_list_append(&park->parts, &part->link);
        /* Parts that wait for this park must not keep the new part from a thread. */
        if (!park->coverage.missing)
            kvs_wake_all(&store->changed);
        kvs_coverage_add(&park->coverage, &part->operation.selection);
    }
    kvs_unlock(&store->lock);
    return status;
}

kvstow_status kvs_park_leave(kvs_park *park, kvstow_status status, bool fails_park)
{
    kvstow_store *store = park->operation.store;
    kvs_failure failure = {0};
    kvs_failure_keep(&failure, status);
    if (status && fails_park)
        kvs_park_fail(park, status);
    kvs_lock(&store->lock);
    park->callers--;
    kvs_park_advance(park);
    kvs_unlock(&store->lock);
    return kvs_failure_raise(&failure);
}

/* ---- Beginning a park ---------------------------------------------------------------------- */

/* Unless it is `whole`, parts follow. A source is checked first, so that a bad one evicts nothing.
 * `is_left_to_maker` is as for kvs_operation_submit, but only for a source in host memory: a device
 * would need a lane for each caller's thread. */
static kvstow_status start_park(kvs_park *park, const kvstow_placement *source, bool whole,
                                bool *is_left_to_maker, kvstow_operation **operation)
{
    kvs_part *part = NULL;
    kvstow_status status = whole ? create_part(park, source, KVS_WHOLE_SOURCE, &part) : KVSTOW_OK;
    if (!status) {
        kvs_ram *ram = park->operation.store->ram;
        kvs_pressure pressure = kvs_ram_read_pressure(ram);
        status = kvs_park_reserve(park, pressure);
        kvs_ram_settle(ram, pressure);
    }
    if (!status && whole)
        status = kvs_part_submit(
            park, part, part->operation.selection.fence->device_bits ? NULL : is_left_to_maker);
    if (kvs_park_leave(park, status, true)) {
        kvs_part_discard(part);
        kvstow_operation_cancel(&park->operation);
        return kvs_operation_finish(&park->operation, KVSTOW_STAGE_DONE, NULL);
    }
    park->operation.only_part = whole ? &part->operation : NULL;
    *operation = &park->operation;
    return KVSTOW_OK;
}

kvstow_status kvs_store_park_begin(kvstow_store *store, const kvstow_layout *layout,
                                   const kvs_prompt *prompt, const uint64_t *running_bytes,
                                   kvstow_operation **park)
{
    kvs_park *made = NULL;
    kvstow_status status = kvs_park_create(store, layout, prompt, running_bytes, &made);
    if (!status)
        status = start_park(made, NULL, false, NULL, park);
    kvs_lock(&store->lock);
    while (!status && made->route == KVS_BYPASS_BEGINNING)
        kvs_wait(&store->changed, &store->lock);
    kvs_unlock(&store->lock);
    return status;
}

static kvstow_status read_request(kvstow_park_request *request, const kvstow_park_request *theirs,
                                  bool whole)
{
    kvstow_status status = kvs_sized_read(request, sizeof *request, theirs, "the park request");
    if (status)
        return status;
    if (!request->layout)
        return KVS_FAIL(KVSTOW_INVALID, "the park request's layout is NULL");
    if (request->flags & ~(uint64_t)KVSTOW_PARK_WHAT_FITS)
        return KVS_FAIL(KVSTOW_UNSUPPORTED, "the park request has unknown flags: %#" PRIx64,
                        request->flags);
    if (request->flags && !whole)
        return KVS_FAIL(KVSTOW_INVALID, "a park in parts cannot have KVSTOW_PARK_WHAT_FITS");
    return KVSTOW_OK;
}

static kvstow_status read_and_start(kvstow_store *store, const kvstow_park_request *theirs,
                                    const kvstow_placement *source, bool whole,
                                    bool *is_left_to_maker, kvstow_operation **operation)
{
    if (!operation)
        return KVS_FAIL(KVSTOW_INVALID, "the pointer for the operation is NULL");
    *operation = NULL;
    kvstow_park_request request;
    kvstow_status status = read_request(&request, theirs, whole);
    if (!status)
        status = kvs_store_enter(store);
    if (status)
        return status;
    kvs_prompt *prompt = NULL;
    kvs_park *park = NULL;
    status = kvs_prompt_read(request.prompt, &prompt);
    if (!status)
        status = kvs_park_create(store, request.layout, prompt, request.running_bytes, &park);
    if (!status) {
        park->overflow = request.flags ? KVS_CUT_SHORT : KVS_GO_TO_DISK;
        status = start_park(park, source, whole, is_left_to_maker, operation);
    }
    kvs_prompt_release(prompt);
    kvs_store_leave(store);
    return status;
}

kvstow_status kvstow_park_begin(kvstow_store *store, const kvstow_park_request *request,
                                kvstow_operation **park)
{
    return read_and_start(store, request, NULL, false, NULL, park);
}

kvstow_status kvstow_park_start(kvstow_store *store, const kvstow_park_request *request,
                                const kvstow_placement *source, kvstow_operation **operation)
{
    return read_and_start(store, request, source, true, NULL, operation);
}

kvstow_status kvstow_park(kvstow_store *store, const kvstow_park_request *request,
                          const kvstow_placement *source, kvstow_result *result)
{
    kvstow_operation *operation = NULL;
    kvstow_status status = kvs_result_prepare(result);
    /* The caller would only wait, and a small copy takes less time than waking two threads. */
    bool is_left = false;
    if (!status)
        status = read_and_start(store, request, source, true, &is_left, &operation);
    if (operation && is_left)
        run_part(&operation->only_part->task);
    return status ? status : kvs_operation_finish(operation, KVSTOW_STAGE_DONE, result);
}

/* ---- Handing in a part --------------------------------------------------------------------- */

/* A park that has all it needs takes further parts without looking at them: whether a stage's part
 * was needed depends on what was stored, which the stage does not know. */
static kvstow_status make_needless_part(kvstow_store *store, kvs_part **part)
{
    *part = kvs_operation_allocate(store, sizeof **part);
    if (!*part)
        return KVSTOW_NO_MEMORY;
    kvs_lock(&store->lock);
    kvs_operation_end(&(*part)->operation);
    kvs_unlock(&store->lock);
    return KVSTOW_OK;
}

static kvstow_status hand_in(kvs_park *park, const kvstow_placement *source, kvs_part **part)
{
    kvstow_store *store = park->operation.store;
    kvs_lock(&store->lock);
    kvs_operation_state state = park->operation.state;
    kvstow_status status = state == KVS_STOPPING || state == KVS_FAILED || state == KVS_UNPUBLISHED
                               ? kvs_failure_raise(&park->operation.failure)
                               : KVSTOW_OK;
    bool open = state == KVS_OPEN;
    park->callers += open;
    kvs_unlock(&store->lock);
    if (!open)
        return status ? status : make_needless_part(store, part);
    status = create_part(park, source, KVS_PART_SOURCE, part);
    if (!status)
        status = kvs_part_submit(park, *part, NULL);
    return kvs_park_leave(park, status, status != KVSTOW_INVALID && status != KVSTOW_UNSUPPORTED);
}

kvstow_status kvstow_park_part_start(kvstow_operation *park, const kvstow_placement *source,
                                     kvstow_operation **part)
{
    if (!park || !part)
        return KVS_FAIL(KVSTOW_INVALID, "the park or the pointer for the part is NULL");
    *part = NULL;
    if (!park->after_cancel || park->only_part)
        return KVS_FAIL(KVSTOW_INVALID, "only a park from kvstow_park_begin takes parts");
    kvstow_status status = kvs_store_enter(park->store);
    if (status)
        return status;
    kvs_part *made = NULL;
    status = hand_in(KVS_OWNER(park, kvs_park, operation), source, &made);
    if (status)
        kvs_part_discard(made);
    else
        *part = &made->operation;
    kvs_store_leave(park->store);
    return status;
}

kvstow_status kvstow_park_part(kvstow_operation *park, const kvstow_placement *source)
{
    kvstow_operation *part = NULL;
    kvstow_status status = kvstow_park_part_start(park, source, &part);
    return status ? status : kvs_operation_finish(part, KVSTOW_STAGE_COPIED, NULL);
}
