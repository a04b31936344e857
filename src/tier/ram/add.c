/* Reserves RAM objects, and publishes them in the tree. */
#include "os/report.h"
#include "tier/ram/state.h"

/* The arena is warmed this far ahead at least, and further once parks have been larger. */
#define WARM_AHEAD_BYTES (64 * KVS_MIB)

/* The most that publishing a slice adds in nodes, and in a list of tiles. */
static uint64_t bytes_of_publishing(const kvstow_layout *layout, const kvs_prompt *prompt,
                                    const kvs_slice *slice)
{
    uint64_t tiles = slice->object.payload_bytes / KVS_TILE_BYTES + layout->spec.region_count;
    uint64_t tile_bytes =
        layout->spec.element_types ? sizeof(kvs_tiles) + tiles * sizeof(kvs_tile_place) : 0;
    size_t media =
        kvs_prompt_first_medium(prompt, slice->to) - kvs_prompt_first_medium(prompt, slice->from);
    return kvs_node_bytes(slice->to - slice->from) + media * kvs_node_bytes(0) + tile_bytes;
}

/* A root, or the front of the node that the new ones branch from. */
static uint64_t bytes_of_joint(const kvstow_layout *layout, const kvs_prompt *prompt)
{
    uint64_t tokens = kvs_min(layout->spec.chunk_tokens, prompt->token_count);
    return kvs_node_bytes(kvs_max(tokens, sizeof prompt->salt / sizeof *prompt->tokens));
}

size_t kvs_ram_count_fitting(const kvs_ram *ram, const kvstow_layout *layout,
                             const kvs_prompt *prompt, const kvs_slices *slices, uint64_t own_bytes,
                             kvs_pressure pressure, bool evicts)
{
    kvs_cost need = {0, own_bytes + bytes_of_joint(layout, prompt)};
    for (size_t i = 0; i < slices->count; i++) {
        if (!slices->items[i].ram_object)
            kvs_cost_add(&need, kvs_slice_cost(layout, &slices->items[i]));
        need.index_bytes += bytes_of_publishing(layout, prompt, &slices->items[i]);
        if (!(evicts ? kvs_ram_could_fit : kvs_ram_fits)(ram, need, pressure))
            return i;
    }
    return slices->count;
}

static kvstow_status make_ram_objects(kvs_ram *ram, const kvstow_layout *layout, kvs_slices *slices)
{
    kvstow_status status = KVSTOW_OK;
    for (size_t i = 0; !status && i < slices->count; i++) {
        if (!slices->items[i].ram_object)
            status = kvs_ram_object_make(ram, layout, &slices->items[i]);
    }
    for (size_t i = 0; status && i < slices->count; i++) {
        kvs_ram_object_release(ram, slices->items[i].ram_object);
        slices->items[i].ram_object = NULL;
    }
    return status;
}

static double rank_of_newcomer(const kvs_ram *ram, const kvstow_layout *layout,
                               const kvs_slices *slices)
{
    kvs_use_history usage = {.clock = ram->clock};
    const kvs_slice *checkpoint = kvs_slices_checkpoint(slices);
    return checkpoint ? kvs_rank_checkpoint(layout, usage, checkpoint->to,
                                            checkpoint->object.payload_bytes, false, 0)
                      : kvs_rank_leaf(layout, usage);
}

kvstow_status kvs_ram_reserve(kvs_ram *ram, const kvstow_layout *layout, const kvs_prompt *prompt,
                              kvs_slices *slices, uint64_t own_bytes, kvs_pressure pressure,
                              kvs_reservation *reservation)
{
    kvs_cost need = {0};
    uint64_t later_bytes = own_bytes + (slices->count ? bytes_of_joint(layout, prompt) : 0);
    for (size_t i = 0; i < slices->count; i++) {
        if (!slices->items[i].ram_object)
            kvs_cost_add(&need, kvs_slice_cost(layout, &slices->items[i]));
        later_bytes += bytes_of_publishing(layout, prompt, &slices->items[i]);
    }
    need.index_bytes += later_bytes;
    if (!need.index_bytes)
        return KVSTOW_OK;
    kvstow_status status =
        kvs_ram_make_room(ram, rank_of_newcomer(ram, layout, slices), need, pressure);
    uint64_t resident_bytes = kvs_max(ram->used.state_bytes, pressure.resident_bytes);
    if (!status)
        status = make_ram_objects(ram, layout, slices);
    if (status)
        return status;
    reservation->index_bytes = later_bytes;
    reservation->fresh_bytes =
        ram->used.state_bytes - kvs_min(ram->used.state_bytes, resident_bytes);
    ram->used.index_bytes += reservation->index_bytes;
    ram->fresh_bytes += reservation->fresh_bytes;
    ram->largest_reservation_bytes = kvs_max(ram->largest_reservation_bytes, need.state_bytes);
    uint64_t reach_bytes = kvs_max(ram->used.state_bytes, kvs_arena_reach_bytes(ram->arena));
    reservation->warm_bytes =
        kvs_min(reach_bytes + kvs_max(ram->largest_reservation_bytes, WARM_AHEAD_BYTES),
                kvs_max(reach_bytes, ram->options.budget_bytes - ram->used.index_bytes));
    return KVSTOW_OK;
}

void kvs_ram_unreserve(kvs_ram *ram, kvs_reservation *reservation, uint64_t kept_bytes)
{
    KVS_ASSERT(kept_bytes <= reservation->index_bytes);
    ram->used.index_bytes -= reservation->index_bytes - kept_bytes;
    ram->fresh_bytes -= reservation->fresh_bytes;
    *reservation = (kvs_reservation){.index_bytes = kept_bytes};
}

/* Returns the last node added, which falls short of `tokens` only without memory. */
static kvs_node *add_nodes(kvs_ram *ram, kvs_node *node, const kvs_prompt *prompt,
                           const kvs_slices *slices, uint64_t tokens)
{
    for (const kvs_slice *slice = slices->items; node->end < tokens;) {
        if (slice->to <= node->end) {
            slice++;
            continue;
        }
        kvs_node *child =
            kvs_node_prepare(ram) ? kvs_tree_add_child(&ram->tree, node, prompt, slice->to) : NULL;
        if (!child)
            break;
        node = kvs_node_adopt(ram, child, slice->ram_object);
    }
    return node;
}

static void give_back_spare_room(kvs_ram *ram, const kvstow_layout *layout, const kvs_slice *slice)
{
    if (!slice->ram_object->nodes)
        return;
    kvs_ram_object_shrink(ram, slice->ram_object);
    /* An object from a lower tier may go on beyond the hit that it was fetched for. */
    if (slice->to < slice->object.end)
        kvs_ram_object_trim(ram, layout, slice->ram_object);
}

kvstow_status kvs_ram_publish(kvs_ram *ram, const kvstow_layout *layout, const kvs_prompt *prompt,
                              const kvs_slices *slices, uint64_t tokens)
{
    const kvs_slice *checkpoint = kvs_slices_checkpoint(slices);
    kvs_cursor cursor = kvs_tree_match(&ram->tree, layout, prompt, tokens);
    kvs_node *joint = cursor.node;
    if (!joint && kvs_node_prepare(ram))
        joint = kvs_node_adopt(ram, kvs_tree_add_root(&ram->tree, layout, prompt), NULL);
    else if (joint && (checkpoint || cursor.tokens < tokens))
        joint = kvs_node_ending_at(ram, cursor);
    if (!joint)
        return KVSTOW_NO_MEMORY;
    kvs_node *tip = add_nodes(ram, joint, prompt, slices, tokens);
    if (tip != joint)
        kvs_ram_tell(ram, (kvs_ram_change){.node = tip, .first_token = joint->end});
    if (tip->end < tokens) {
        /* Another park may share the RAM objects, and fill them again. */
        ram->keeps_rows = true;
        while (tip && (tip != joint || !(tip->parent || kvs_first_child(tip))))
            tip = kvs_node_drop(ram, tip);
        ram->keeps_rows = false;
        return KVSTOW_NO_MEMORY;
    }
    for (size_t i = 0; i < slices->count; i++)
        give_back_spare_room(ram, layout, &slices->items[i]);
    bool new_checkpoint = checkpoint && !tip->contents.checkpoint;
    if (new_checkpoint)
        kvs_node_set_checkpoint(ram, tip, checkpoint->ram_object);
    if (!slices->count || !slices->items[0].tier)
        kvs_node_note_park(ram, tip, cursor.tokens);
    kvs_node_rerank(ram, joint);
    kvs_node_refresh(ram, tip);
    kvs_node *previous = new_checkpoint ? kvs_node_with_checkpoint(tip, tip->start) : NULL;
    if (previous)
        kvs_node_rerank(ram, previous);
    if (new_checkpoint)
        kvs_ram_thin(ram, tip);
    return KVSTOW_OK;
}
