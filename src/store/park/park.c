/* Reserves room for a park, and publishes or abandons it. */
#include "store/park/park.h"

#include "os/memory.h"
#include "store/behind/flush.h"
#include "store/park/sharing.h"

/* What a park keeps on the heap until it is durable. */
static uint64_t own_bytes(const kvs_park *park)
{
    const kvs_prompt *prompt = park->claim.prompt;
    return sizeof *park + prompt->token_count * sizeof(uint32_t) +
           prompt->medium_count * sizeof(kvs_medium);
}

/* ---- Concluding, with the lock --------------------------------------------------------------- */

static void note_failure(kvs_park *park, kvstow_status status)
{
    if (status && park->operation.state == KVS_OPEN) {
        kvs_failure_keep(&park->operation.failure, status);
        kvs_operation_move(&park->operation, KVS_STOPPING);
    }
}

/* A flush that covers the write covers this too. */
static void queue_upload(kvs_park *park)
{
    kvstow_store *store = park->operation.store;
    park->upload.number = park->write.number;
    if (store->remote)
        kvs_queue_park(store->queue, &park->upload, KVS_REMOTE, &park->operation, &park->claim);
}

static kvstow_status publish(kvs_park *park)
{
    kvstow_store *store = park->operation.store;
    const kvs_claim *claim = &park->claim;
    kvstow_status status = kvs_ram_publish(store->ram, claim->layout, claim->prompt,
                                           &park->ram_objects, park->state.tokens);
    if (status)
        return status;
    if (store->disk) {
        kvs_queue_park(store->queue, &park->write, KVS_DISK, &park->operation, claim);
        kvs_claim_hold(store, &park->write.claim, true);
        kvs_ram_unreserve(store->ram, &park->reservation, own_bytes(park));
        park->write.reservation = park->reservation;
        park->reservation = (kvs_reservation){0};
    }
    queue_upload(park);
    return KVSTOW_OK;
}

static void give_back(kvs_park *park)
{
    kvstow_store *store = park->operation.store;
    kvs_ram_put_slices(store->ram, &park->ram_objects);
    kvs_ram_unreserve(store->ram, &park->reservation, 0);
    kvs_claim_drop(store, &park->claim);
    kvs_coverage_free(&park->coverage);
}

static void end(kvs_park *park)
{
    kvstow_operation *operation = &park->operation;
    kvstow_store_stats *stats = &operation->store->stats;
    kvstow_status status = operation->failure.status;
    stats->parks += !status;
    stats->parks_failed += status && status != KVSTOW_INVALID;
    if (!status) {
        operation->result.tokens = park->state.tokens;
        stats->parked_bytes += operation->result.row_bytes + operation->result.checkpoint_bytes;
    }
    kvs_operation_end(operation);
}

static void conclude_in_ram(kvs_park *park)
{
    kvs_arena_warm(kvs_ram_arena(park->operation.store->ram), park->reservation.warm_bytes);
    if (park->operation.state == KVS_OPEN)
        note_failure(park, publish(park));
    kvs_sharing_leave(park);
    give_back(park);
    end(park);
}

/* A task: commits the batch if the park is copied, and otherwise aborts it. */
static void end_batch(kvs_task *task)
{
    kvs_park *park = KVS_OWNER(task, kvs_park, operation.task);
    kvstow_operation *operation = &park->operation;
    kvstow_store *store = operation->store;
    kvs_lock(&store->lock);
    bool commits = operation->state == KVS_COPIED;
    kvs_unlock(&store->lock);
    kvstow_status status =
        kvs_outgoing_end(&park->outgoing, commits ? KVSTOW_OK : KVSTOW_CANCELLED, park->purge_mark);
    kvs_path_free(&park->path);
    kvs_lock(&store->lock);
    if (commits || park->release)
        kvs_queue_end(store->queue, commits ? &park->write : park->release, status);
    if (!operation->failure.status)
        queue_upload(park);
    give_back(park);
    if (operation->state != KVS_FAILED)
        end(park);
    kvs_unlock(&store->lock);
    kvs_operation_put(operation);
}

static void conclude_bypass(kvs_park *park)
{
    kvstow_operation *operation = &park->operation;
    kvstow_store *store = operation->store;
    if (operation->state == KVS_OPEN) {
        /* The caller may let go of the park from here on, so a flush must know of it. */
        kvs_queue_park(store->queue, &park->write, KVS_DISK, operation, &park->claim);
        park->write.is_running = true;
        kvs_operation_move(operation, KVS_COPIED);
    }
    if (park->route == KVS_BYPASS_WRITING && !park->disk_calls) {
        park->route = KVS_BYPASS_ENDING;
        park->release =
            operation->state == KVS_COPIED ? NULL : kvs_queue_release(store->queue, NULL, NULL);
        if (park->release)
            park->release->is_running = true;
        kvs_operation_retain(operation)->task.run = end_batch;
        /* It cannot fail: the pool has had a thread since the batch was begun. It goes first,
         * because batches that are being begun wait for its room, and could take every thread. */
        kvs_pool_submit_first(store->pools[KVS_DISK][KVS_WRITES], &operation->task);
    }
    if (operation->state == KVS_STOPPING && atomic_load(&operation->cancelled))
        end(park);
}

static void advance(kvs_park *park)
{
    kvs_operation_state state = park->operation.state;
    if (park->callers || !kvs_list_empty(&park->parts) ||
        (state == KVS_OPEN && (park->coverage.missing || park->route == KVS_BYPASS_BEGINNING)))
        return;
    kvstow_status status = KVSTOW_OK;
    if (state == KVS_OPEN)
        status = kvs_claim_check(&park->claim);
    if (state == KVS_OPEN && !status)
        status = kvs_sharing_check(park);
    if (status == KVSTOW_PENDING)
        return;
    note_failure(park, status);
    if (park->route != KVS_INTO_RAM)
        conclude_bypass(park);
    else if (state == KVS_OPEN || state == KVS_STOPPING)
        conclude_in_ram(park);
}

void kvs_park_advance(kvs_park *park)
{
    kvstow_store *store = park->operation.store;
    advance(park);
    if (park->operation.state == KVS_OPEN)
        return;
    while ((park = kvs_sharing_find_released(store)))
        advance(park);
}

/* ---- Failing -------------------------------------------------------------------------------- */

/* A reference to a part that has not been told to stop, or NULL. With the lock. */
static kvstow_operation *find_running_part(const kvs_park *park)
{
    for (kvs_link *link = park->parts.next; link != &park->parts; link = link->next) {
        kvstow_operation *part = &KVS_OWNER(link, kvs_part, link)->operation;
        if (!atomic_load(&part->cancelled))
            return kvs_operation_retain(part);
    }
    return NULL;
}

void kvs_park_fail(kvs_park *park, kvstow_status status)
{
    kvstow_store *store = park->operation.store;
    kvs_lock(&store->lock);
    note_failure(park, status);
    for (kvstow_operation *part = NULL; (part = find_running_part(park));) {
        kvs_unlock(&store->lock);
        kvstow_operation_cancel(part);
        kvs_operation_put(part);
        kvs_lock(&store->lock);
    }
    kvs_park_advance(park);
    kvs_unlock(&store->lock);
}

static void abandon(kvstow_operation *operation)
{
    kvs_lock(&operation->store->lock);
    kvstow_status status = kvs_operation_check(operation);
    kvs_unlock(&operation->store->lock);
    kvs_park_fail(KVS_OWNER(operation, kvs_park, operation), status);
}

/* ---- Beginning ----------------------------------------------------------------------------- */

static kvstow_status check_request(const kvstow_store *store, const kvstow_layout *layout,
                                   const kvs_prompt *prompt, const uint64_t *running_bytes)
{
    for (size_t i = 0; running_bytes && i < layout->spec.region_count; i++) {
        const kvstow_region *region = &layout->spec.regions[i];
        if (region->kind == KVSTOW_REGION_RUNNING && running_bytes[i] > region->largest_bytes)
            return KVS_FAIL(KVSTOW_INVALID,
                            "region %zu has running_bytes of %" PRIu64
                            ", over its largest_bytes of %" PRIu64,
                            i, running_bytes[i], region->largest_bytes);
    }
    if (prompt->token_count < store->minimum_tokens)
        return KVS_FAIL(KVSTOW_TOO_SHORT,
                        "the prompt has %" PRIu64 " tokens, below the minimum_tokens of %" PRIu64,
                        prompt->token_count, store->minimum_tokens);
    return KVSTOW_OK;
}

kvstow_status kvs_park_create(kvstow_store *store, const kvstow_layout *layout,
                              const kvs_prompt *prompt, const uint64_t *running_bytes,
                              kvs_park **park)
{
    kvstow_status status = check_request(store, layout, prompt, running_bytes);
    if (status)
        return status;
    kvs_park *made =
        kvs_operation_allocate(store, sizeof *made + layout->spec.region_count * sizeof(uint64_t));
    if (!made)
        return KVSTOW_NO_MEMORY;
    made->operation.after_cancel = abandon;
    made->state = (kvs_state){layout, prompt->token_count, NULL};
    if (kvs_needs_checkpoint(layout, prompt->token_count)) {
        kvs_checkpoint_bytes(layout, prompt->token_count, running_bytes, made->region_bytes);
        made->state.region_bytes = made->region_bytes;
    }
    kvs_list_init(&made->parts);
    made->callers = 1;
    kvs_lock(&store->lock);
    kvs_claim_stake(store, &made->claim, layout, prompt, prompt->token_count);
    kvs_operation_move(&made->operation, KVS_OPEN);
    kvs_unlock(&store->lock);
    *park = made;
    return KVSTOW_OK;
}

/* With the lock. */
static bool list_new_ram_objects(kvs_park *park)
{
    const kvs_state *state = &park->state;
    uint64_t chunk_tokens = state->layout->spec.chunk_tokens;
    if (!kvs_sharing_join(park))
        return false;
    size_t shared = park->ram_objects.count;
    kvs_new_object segment = {.kind = KVS_SEGMENT,
                              .end = shared ? park->ram_objects.items[shared - 1].to
                                            : park->claim.hold.tokens};
    while (segment.end < state->tokens) {
        segment.start = segment.end;
        segment.end = kvs_min(kvs_round_up(segment.start + 1, chunk_tokens), state->tokens);
        if (!kvs_slices_add_new(&park->ram_objects, state->layout, &segment))
            return false;
    }
    kvs_new_object checkpoint = {KVS_CHECKPOINT, state->tokens, state->tokens, state->region_bytes};
    return !state->region_bytes || park->claim.hold.checkpoint ||
           kvs_slices_add_new(&park->ram_objects, state->layout, &checkpoint);
}

/* With the lock. */
static kvstow_status reserve_slices(kvs_park *park, kvs_pressure pressure)
{
    kvstow_store *store = park->operation.store;
    return kvs_ram_reserve(store->ram, park->claim.layout, park->claim.prompt, &park->ram_objects,
                           store->disk ? own_bytes(park) : 0, pressure, &park->reservation);
}

/* With the lock. Leaves the park only its first `count` segments. */
static bool cut_short(kvs_park *park, size_t count)
{
    kvs_claim *claim = &park->claim;
    kvs_prompt *prefix = kvs_prompt_prefix(claim->prompt, park->ram_objects.items[count - 1].to);
    if (!prefix)
        return false;
    kvs_prompt_release(claim->prompt);
    claim->prompt = prefix;
    claim->tokens = park->state.tokens = prefix->token_count;
    /* Unfinished rows are known only at the true end, so there is no checkpoint. */
    park->state.region_bytes = NULL;
    kvs_ram_put_slices_from(park->operation.store->ram, &park->ram_objects, count);
    return true;
}

/* With the lock, after a refusal. */
static kvstow_status reserve_what_fits(kvs_park *park, kvs_pressure pressure)
{
    const kvs_slices *slices = &park->ram_objects;
    const kvs_claim *claim = &park->claim;
    kvstow_store *store = park->operation.store;
    size_t count = kvs_ram_count_fitting(store->ram, claim->layout, claim->prompt, slices,
                                         store->disk ? own_bytes(park) : 0, pressure, true);
    if (count && count == slices->count)
        count--;
    kvstow_status status = KVSTOW_NO_ROOM;
    /* Prefixes in steady use may still stand in the way of a large one. */
    for (; status == KVSTOW_NO_ROOM && count; count /= 2)
        status = cut_short(park, count) ? reserve_slices(park, pressure) : KVSTOW_NO_MEMORY;
    return status;
}

/* With the lock. */
static kvstow_status reserve_in_ram(kvs_park *park, kvs_pressure pressure)
{
    kvstow_store *store = park->operation.store;
    kvstow_status status = kvs_claim_check(&park->claim);
    if (status)
        return status;
    kvs_claim_hold(store, &park->claim, true);
    status = list_new_ram_objects(park) ? reserve_slices(park, pressure) : KVSTOW_NO_MEMORY;
    if (status == KVSTOW_NO_ROOM && park->overflow == KVS_CUT_SHORT &&
        !park->state.layout->has_running)
        status = reserve_what_fits(park, pressure);
    if (status)
        kvs_ram_put_slices(store->ram, &park->ram_objects);
    return status;
}

/* With the lock. The slices are what the park's tier lacks. */
static void need_only(kvs_park *park, const kvs_slices *slices)
{
    uint64_t stored_tokens = slices->count ? slices->items[0].from : park->state.tokens;
    park->operation.result.stored_tokens = stored_tokens;
    kvs_coverage_need(&park->coverage, park->state.layout, stored_tokens, park->state.tokens,
                      kvs_slices_checkpoint(slices) != NULL);
}

static kvstow_status reserve_on_disk(kvs_park *park)
{
    kvstow_store *store = park->operation.store;
    /* A hit that has been released must not keep the park out. */
    kvs_await_jobs(store->queue, KVS_DISK, KVS_JOB_RELEASE, store->write_timeout_ms);
    kvstow_status status = kvs_store_follow_purges(store, &park->purge_mark);
    if (!status)
        status = kvs_path_init(&park->path, park->claim.layout, park->claim.prompt, store->secret);
    if (!status)
        status = kvs_outgoing_begin(&park->outgoing, store->disk, &park->path, &park->state,
                                    kvs_store_compresses(store, park->state.layout));
    if (!status)
        return KVSTOW_OK;
    return KVS_FAIL(status, "RAM has no room for the park, and the disk tier cannot take it: %s",
                    kvstow_message());
}

/* A task. */
static void begin_batch(kvs_task *task)
{
    kvs_park *park = KVS_OWNER(task, kvs_park, operation.task);
    kvstow_store *store = park->operation.store;
    kvstow_status status =
        atomic_load(&park->operation.cancelled) ? KVSTOW_OK : reserve_on_disk(park);
    kvs_lock(&store->lock);
    note_failure(park, status ? status : kvs_operation_check(&park->operation));
    if (park->operation.state == KVS_OPEN)
        need_only(park, &park->outgoing.slices);
    park->route = KVS_BYPASS_WRITING;
    kvs_wake_all(&store->changed);
    kvs_park_advance(park);
    kvs_unlock(&store->lock);
    kvs_operation_put(&park->operation);
}

/* With the lock. */
static kvstow_status begin_bypass(kvs_park *park)
{
    kvstow_operation *operation = &park->operation;
    kvstow_store *store = operation->store;
    kvs_ram_let_go(store->ram, &park->claim.hold);
    kvs_operation_retain(operation)->task.run = begin_batch;
    kvstow_status status = kvs_pool_submit(store->pools[KVS_DISK][KVS_WRITES], &operation->task);
    if (status)
        kvs_operation_put(operation);
    else
        park->route = KVS_BYPASS_BEGINNING;
    return status;
}

kvstow_status kvs_park_reserve(kvs_park *park, kvs_pressure pressure)
{
    kvstow_store *store = park->operation.store;
    kvstow_status status =
        kvs_coverage_init(&park->coverage, park->state.layout, park->state.tokens);
    kvs_lock(&store->lock);
    if (!status)
        status = reserve_in_ram(park, pressure);
    if (!status)
        need_only(park, &park->ram_objects);
    else if (status == KVSTOW_NO_ROOM && store->disk && park->overflow == KVS_GO_TO_DISK)
        status = begin_bypass(park);
    kvs_unlock(&store->lock);
    return status;
}
