/* Decides which park fills each RAM object of a shared prefix. */
#include "store/park/sharing.h"

#include "os/assert.h"
#include "os/memory.h"

/* The open park into RAM that follows `park`, or the first for NULL. */
static kvs_park *next_park(kvstow_store *store, const kvs_park *park)
{
    kvs_link *link = park ? park->operation.link.next : store->operations.next;
    for (; link != &store->operations; link = link->next) {
        kvstow_operation *operation = KVS_OWNER(link, kvstow_operation, link);
        if (operation->state == KVS_OPEN &&
            KVS_OWNER(operation, kvs_park, operation)->route == KVS_INTO_RAM)
            return KVS_OWNER(operation, kvs_park, operation);
    }
    return NULL;
}

/* Whether it will end with no help from its caller, from a free thread or from another park. */
static bool is_only_being_copied(const kvs_park *park)
{
    for (kvs_link *link = park->parts.next; link != &park->parts; link = link->next) {
        if (!KVS_OWNER(link, kvs_part, link)->has_chosen)
            return false;
    }
    return park->operation.state == KVS_STOPPING || (!park->coverage.missing && !park->relied_on);
}

/* ---- Reserving ----------------------------------------------------------------------------- */

/* How many tokens the parks have in common, or 0 if they part at `position` or before. */
static uint64_t common_tokens(const kvs_claim *ours, const kvs_claim *theirs, uint64_t position)
{
    if (theirs->purged || position >= kvs_min(ours->tokens, theirs->tokens) ||
        ours->prompt->tokens[position] != theirs->prompt->tokens[position] ||
        !kvs_digest_equal(&ours->layout->digest, &theirs->layout->digest) ||
        !kvs_digest_equal(&ours->prompt->salt, &theirs->prompt->salt))
        return 0;
    return kvs_prompt_common(ours->prompt, theirs->prompt);
}

bool kvs_sharing_join(kvs_park *park)
{
    kvstow_store *store = park->operation.store;
    uint64_t position = park->claim.hold.tokens;
    for (kvs_park *other = NULL; (other = next_park(store, other));) {
        uint64_t common = other == park ? 0 : common_tokens(&park->claim, &other->claim, position);
        for (size_t i = 0; i < other->ram_objects.count && other->ram_objects.items[i].to <= common;
             i++) {
            const kvs_slice *slice = &other->ram_objects.items[i];
            if (slice->from != position || slice->object.kind != KVS_SEGMENT)
                continue;
            /* If it then found no room for a RAM object of its own, it could not go to the disk. */
            if (store->disk && slice->ram_object->filler &&
                !is_only_being_copied(slice->ram_object->filler))
                return true;
            if (!kvs_slices_add(&park->ram_objects, slice))
                return false;
            slice->ram_object->references++;
            position = slice->to;
        }
    }
    return true;
}

/* ---- Filling ------------------------------------------------------------------------------- */

static bool must_fill(const kvs_part *part, const kvs_slice *slice)
{
    const kvs_park *park = part->park;
    const kvs_selection *selection = &part->operation.selection;
    if (slice->object.kind == KVS_CHECKPOINT)
        return true;
    return slice->to > park->claim.hold.tokens && (!park->relied_on || slice > park->relied_on) &&
           slice->to > selection->first_token && slice->from < selection->end_token;
}

static bool is_taken(const kvs_part *part, const kvs_slice *slice)
{
    return must_fill(part, slice) && slice->ram_object->filler &&
           slice->ram_object->filler != part->park;
}

/* The last of the part's slices that another park fills, or NULL. */
static const kvs_slice *last_taken(const kvs_part *part)
{
    const kvs_slices *all = &part->park->ram_objects;
    for (size_t i = all->count; i-- > 0;) {
        if (is_taken(part, &all->items[i]))
            return &all->items[i];
    }
    return NULL;
}

/* Replaces the RAM objects that others fill, all of them or none. */
static kvstow_status take_own_ram_objects(kvs_part *part, kvs_pressure pressure)
{
    kvs_park *park = part->park;
    kvs_ram *ram = park->operation.store->ram;
    kvs_slices own = {0};
    kvstow_status status = KVSTOW_OK;
    for (size_t i = 0; !status && i < park->ram_objects.count; i++) {
        kvs_slice slice = park->ram_objects.items[i];
        slice.ram_object = NULL;
        if (is_taken(part, &park->ram_objects.items[i]) && !kvs_slices_add(&own, &slice))
            status = KVSTOW_NO_MEMORY;
    }
    kvs_reservation reservation = {0};
    if (!status)
        status = kvs_ram_reserve(ram, park->claim.layout, park->claim.prompt, &own, 0, pressure,
                                 &reservation);
    /* The park has had room for their nodes all along. */
    kvs_ram_unreserve(ram, &reservation, 0);
    for (size_t i = 0, next = 0; !status && next < own.count; i++) {
        kvs_slice *slice = &park->ram_objects.items[i];
        if (slice->from == own.items[next].from) {
            kvs_ram_object *shared = slice->ram_object;
            slice->ram_object = own.items[next].ram_object;
            own.items[next++].ram_object = shared;
        }
    }
    kvs_ram_put_slices(ram, &own);
    return status;
}

bool kvs_sharing_must_wait(const kvs_part *part)
{
    const kvs_slice *taken = last_taken(part);
    return taken && is_only_being_copied(taken->ram_object->filler);
}

static kvstow_status get_round_other_fillers(kvs_part *part)
{
    kvstow_store *store = part->operation.store;
    kvstow_status status = KVSTOW_OK;
    while (!status && kvs_sharing_must_wait(part))
        status = kvs_operation_sleep(&part->operation, &store->changed);
    if (status || !last_taken(part))
        return status;
    kvs_unlock(&store->lock);
    kvs_pressure pressure = kvs_ram_read_pressure(store->ram);
    kvs_lock(&store->lock);
    status = take_own_ram_objects(part, pressure);
    if (status != KVSTOW_NO_ROOM)
        return status;
    part->park->relied_on = last_taken(part);
    return KVSTOW_OK;
}

/* Forgets what a park that failed has left in the RAM object. */
static void take_over(kvs_ram_object *ram_object, kvs_park *park)
{
    kvs_free(ram_object->tiles);
    ram_object->tiles = NULL;
    ram_object->is_begun = false;
    ram_object->filler = park;
}

kvstow_status kvs_sharing_choose(kvs_part *part, kvs_slices *slices)
{
    kvs_park *park = part->park;
    kvstow_status status = get_round_other_fillers(part);
    /* The park's hold says which of its RAM objects are published. But it is no longer kept up once
     * the park has failed, and a purge takes it away. Either may have come without the lock. */
    if (!status)
        status = kvs_failure_raise(&park->operation.failure);
    if (!status)
        status = kvs_claim_check(&park->claim);
    for (size_t i = 0; !status && i < park->ram_objects.count; i++) {
        const kvs_slice *slice = &park->ram_objects.items[i];
        if (!must_fill(part, slice))
            continue;
        KVS_ASSERT(!slice->ram_object->nodes && !is_taken(part, slice));
        if (slice->ram_object->filler != park)
            take_over(slice->ram_object, park);
        if (!kvs_slices_add(slices, slice))
            status = KVSTOW_NO_MEMORY;
    }
    part->has_chosen = true;
    return status;
}

/* ---- Ending -------------------------------------------------------------------------------- */

kvstow_status kvs_sharing_check(const kvs_park *park)
{
    const kvs_slice *slice = park->relied_on;
    if (!slice || park->claim.hold.tokens >= slice->to)
        return KVSTOW_OK;
    /* Each park in a chain relies on less than the one before it, so none waits in a circle. */
    const kvs_park *filler = slice->ram_object->filler;
    if (filler && !filler->coverage.missing &&
        (!filler->relied_on || filler->relied_on->to < slice->to))
        return KVSTOW_PENDING;
    return KVS_FAIL(KVSTOW_NO_ROOM,
                    "RAM had no room for a second copy of the first %" PRIu64 " tokens, and the "
                    "park that began on them first has not finished; raise ram_bytes",
                    slice->to);
}

static bool has_unheld_ram_object_in_tree(const kvs_park *park)
{
    for (size_t i = 0; i < park->ram_objects.count; i++) {
        const kvs_slice *slice = &park->ram_objects.items[i];
        if (slice->ram_object->nodes && slice->to > park->claim.hold.tokens)
            return true;
    }
    return false;
}

void kvs_sharing_leave(kvs_park *park)
{
    kvstow_store *store = park->operation.store;
    bool has_shared = false;
    for (size_t i = 0; i < park->ram_objects.count; i++) {
        kvs_ram_object *ram_object = park->ram_objects.items[i].ram_object;
        if (ram_object && ram_object->filler == park)
            ram_object->filler = NULL;
        /* One in which no row finishes is published without having been filled. */
        has_shared |= ram_object && ram_object->references > ram_object->nodes + 1;
    }
    if (!has_shared)
        return;
    for (kvs_park *other = NULL; (other = next_park(store, other));) {
        bool relies = other->relied_on && other->relied_on->to > other->claim.hold.tokens;
        if (other != park && (relies || has_unheld_ram_object_in_tree(other)))
            kvs_claim_hold(store, &other->claim, true);
    }
    kvs_wake_all(&store->changed);
}

kvs_park *kvs_sharing_find_released(kvstow_store *store)
{
    kvs_park *park = next_park(store, NULL);
    while (park && (!park->relied_on || park->callers || park->coverage.missing ||
                    !kvs_list_empty(&park->parts) || kvs_sharing_check(park) == KVSTOW_PENDING))
        park = next_park(store, park);
    return park;
}
