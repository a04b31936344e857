/* Looks prompts up in RAM, and holds or pins what it finds. */
#include "tier/ram/state.h"

/* A hold that ends at least this far before its node does is worth a node of its own. */
#define SPLIT_BYTES KVS_MIB

#define NO_PRESSURE ((kvs_pressure){.allowed_bytes = UINT64_MAX})

kvs_ram_match kvs_ram_look_up(const kvs_ram *ram, const kvstow_layout *layout,
                              const kvs_prompt *prompt, uint64_t limit)
{
    kvs_cursor cursor = kvs_tree_match(&ram->tree, layout, prompt, UINT64_MAX);
    const kvs_node *node = kvs_node_with_checkpoint(cursor.node, kvs_min(cursor.tokens, limit));
    return (kvs_ram_match){cursor.tokens, node ? node->end : 0, cursor.node};
}

static bool has_checkpoint_at(kvs_cursor cursor, uint64_t tokens)
{
    return cursor.tokens == tokens && cursor.node->end == tokens &&
           cursor.node->contents.checkpoint;
}

static kvs_cost cost_of_split(kvs_cursor cursor)
{
    return (kvs_cost){0, kvs_node_bytes(cursor.tokens - cursor.node->start)};
}

/* The rest of a large node is split off, so that it can be evicted while the hold lasts. */
static kvs_node *node_to_hold(kvs_ram *ram, kvs_cursor cursor)
{
    kvs_node *node = cursor.node, *front = NULL;
    if ((double)(node->end - cursor.tokens) * node->layout->token_bytes >= SPLIT_BYTES &&
        kvs_ram_fits(ram, cost_of_split(cursor), NO_PRESSURE))
        front = kvs_node_split(ram, node, cursor.tokens);
    return front ? front : node;
}

void kvs_ram_hold_match(kvs_ram *ram, kvs_hold *hold, const kvs_ram_match *match, uint64_t tokens,
                        bool checkpoint)
{
    kvs_ram_let_go(ram, hold);
    kvs_cursor cursor = {match->node, kvs_min(match->common_tokens, tokens)};
    if (!cursor.tokens)
        return;
    while (cursor.node->start >= cursor.tokens)
        cursor.node = cursor.node->parent;
    checkpoint = checkpoint && has_checkpoint_at(cursor, tokens);
    *hold = (kvs_hold){node_to_hold(ram, cursor), cursor.tokens, checkpoint};
    kvs_node_count_hold(ram, hold->node, hold->checkpoint, 1);
}

void kvs_ram_hold(kvs_ram *ram, kvs_hold *hold, const kvstow_layout *layout,
                  const kvs_prompt *prompt, uint64_t tokens, bool checkpoint)
{
    kvs_cursor cursor = kvs_tree_match(&ram->tree, layout, prompt, tokens);
    kvs_ram_match match = {cursor.tokens, .node = cursor.node};
    kvs_ram_hold_match(ram, hold, &match, tokens, checkpoint);
}

void kvs_ram_let_go(kvs_ram *ram, kvs_hold *hold)
{
    if (hold->node)
        kvs_node_count_hold(ram, hold->node, hold->checkpoint, -1);
    *hold = (kvs_hold){0};
}

size_t kvs_ram_list_checkpoints(const kvs_hold *hold, uint64_t *positions)
{
    size_t count = 0;
    for (kvs_node *node = hold->node; (node = kvs_node_with_checkpoint(node, hold->tokens));
         node = node->parent) {
        if (positions)
            positions[count] = node->end;
        count++;
    }
    return count;
}

static bool add_slice(kvs_slices *slices, kvs_ram_object *ram_object, uint64_t from, uint64_t to)
{
    kvs_slice *later = slices->count ? &slices->items[slices->count - 1] : NULL;
    if (later && later->ram_object == ram_object) {
        later->from = from;
        return true;
    }
    kvs_slice slice = {
        .object = ram_object->object, .from = from, .to = to, .ram_object = ram_object};
    if (ram_object->object.kind == KVS_CHECKPOINT)
        slice.region_bytes = ram_object->region_bytes;
    if (!kvs_slices_add(slices, &slice))
        return false;
    ram_object->references++;
    return true;
}

bool kvs_ram_get_slices(const kvs_hold *hold, kvs_slices *slices)
{
    const kvs_node *node = hold->node;
    bool added = !hold->checkpoint ||
                 add_slice(slices, node->contents.checkpoint, hold->tokens, hold->tokens);
    for (; added && node && node->parent; node = node->parent) {
        if (node->start < hold->tokens)
            added = add_slice(slices, node->contents.segment, node->start,
                              kvs_min(node->end, hold->tokens));
    }
    for (size_t i = 0; i < slices->count / 2; i++) {
        kvs_slice swapped = slices->items[i];
        slices->items[i] = slices->items[slices->count - 1 - i];
        slices->items[slices->count - 1 - i] = swapped;
    }
    return added;
}

void kvs_ram_put_slices_from(kvs_ram *ram, kvs_slices *slices, size_t count)
{
    for (size_t i = count; i < slices->count; i++)
        kvs_ram_object_release(ram, slices->items[i].ram_object);
    slices->count = count;
}

void kvs_ram_put_slices(kvs_ram *ram, kvs_slices *slices)
{
    kvs_ram_put_slices_from(ram, slices, 0);
    kvs_free(slices->items);
    *slices = (kvs_slices){0};
}

/* A split takes a node, which counts against the budget like any other. */
static kvstow_status make_room_to_split(kvs_ram *ram, kvs_cursor cursor)
{
    if (cursor.tokens == cursor.node->end)
        return KVSTOW_OK;
    kvs_node_count_hold(ram, cursor.node, false, 1);
    kvstow_status status = kvs_ram_make_room(ram, ram->clock, cost_of_split(cursor), NO_PRESSURE);
    kvs_node_count_hold(ram, cursor.node, false, -1);
    return status;
}

kvstow_status kvs_ram_set_pin(kvs_ram *ram, const kvstow_layout *layout, const kvs_prompt *prompt,
                              bool pinned)
{
    uint64_t tokens = prompt->token_count;
    kvs_cursor cursor = kvs_tree_match(&ram->tree, layout, prompt, tokens);
    if (!tokens || cursor.tokens < tokens)
        return KVSTOW_MISS;
    if (pinned ? layout->has_running && !has_checkpoint_at(cursor, tokens)
               : cursor.node->end != tokens || !cursor.node->contents.pinned)
        return KVSTOW_MISS;
    kvstow_status status = make_room_to_split(ram, cursor);
    if (status)
        return status;
    kvs_node *node = kvs_node_ending_at(ram, cursor);
    if (!node)
        return KVSTOW_NO_MEMORY;
    kvs_node_set_pin(ram, node, pinned);
    return KVSTOW_OK;
}
