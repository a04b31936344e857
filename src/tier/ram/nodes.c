/* Changes the RAM tier's nodes, and keeps their bytes counted and their ranks current. */
#include "tier/ram/state.h"

void kvs_piece_release(kvs_ram *ram, kvs_piece *piece)
{
    if (!piece || --piece->references)
        return;
    kvs_cost_subtract(&ram->used, kvs_piece_cost(piece));
    kvs_arena_give(ram->arena, &piece->blob);
    kvs_free(piece);
}

static uint64_t *count_of_kind(kvs_ram *ram, const kvs_piece *piece)
{
    return piece->object.kind == KVS_SEGMENT ? &ram->segments : &ram->checkpoints;
}

void kvs_node_attach(kvs_ram *ram, kvs_piece **slot, kvs_piece *piece)
{
    *slot = piece;
    piece->references++;
    if (piece->nodes++)
        return;
    kvs_cost_add(&ram->in_tree, kvs_piece_cost(piece));
    ++*count_of_kind(ram, piece);
}

static void detach(kvs_ram *ram, kvs_piece **slot)
{
    kvs_piece *piece = *slot;
    *slot = NULL;
    if (piece && !--piece->nodes) {
        kvs_cost_subtract(&ram->in_tree, kvs_piece_cost(piece));
        --*count_of_kind(ram, piece);
    }
    kvs_piece_release(ram, piece);
}

bool kvs_node_prepare(kvs_ram *ram)
{
    return kvs_heap_reserve(&ram->heap, ram->tree.node_count + 1);
}

kvs_node *kvs_node_adopt(kvs_ram *ram, kvs_node *node, kvs_piece *segment)
{
    if (!node)
        return NULL;
    kvs_list_init(&node->contents.held);
    node->contents.usage.clock = ram->clock;
    node->contents.last_use = ram->uses;
    if (segment)
        kvs_node_attach(ram, &node->contents.segment, segment);
    ram->used.index_bytes += kvs_node_bytes(node->token_capacity);
    ram->in_tree.index_bytes += kvs_node_bytes(node->token_capacity);
    return node;
}

kvs_node *kvs_node_ending_at(kvs_ram *ram, kvs_cursor cursor)
{
    kvs_node *node = cursor.node;
    if (cursor.tokens == node->end)
        return node;
    if (!kvs_node_prepare(ram))
        return NULL;
    kvs_node *front = kvs_node_adopt(ram, kvs_tree_split(&ram->tree, node, cursor.tokens),
                                     node->contents.segment);
    if (!front)
        return NULL;
    /* Hits that ended inside the node were most likely for the part that is now shared. */
    front->contents.usage = node->contents.usage;
    front->contents.resumes = node->contents.resumes;
    front->contents.last_use = node->contents.last_use;
    kvs_contents *unused = !node->contents.checkpoint  ? &node->contents
                           : node->layout->has_running ? &front->contents
                                                       : NULL;
    if (unused)
        unused->resumes = unused->usage.uses = 0;
    kvs_node_rerank(ram, node);
    return front;
}

kvs_node *kvs_node_with_checkpoint(kvs_node *node, uint64_t position)
{
    while (node && (node->end > position || !node->contents.checkpoint))
        node = node->parent;
    return node;
}

static bool superseded(const kvs_node *node)
{
    while (!kvs_forks(node) && (node = kvs_first_child(node))) {
        if (node->contents.checkpoint)
            return true;
    }
    return false;
}

double kvs_node_rank(const kvs_node *node)
{
    const kvs_contents *contents = &node->contents;
    if (!contents->checkpoint)
        return kvs_rank_leaf(node->layout, contents->usage);
    bool is_superseded = superseded(node);
    const kvs_node *previous =
        is_superseded ? kvs_node_with_checkpoint(node->parent, node->start) : NULL;
    return kvs_rank_checkpoint(node->layout, contents->usage, node->end,
                               contents->checkpoint->blob.bytes, is_superseded,
                               previous ? previous->end : 0);
}

void kvs_node_rerank(kvs_ram *ram, kvs_node *node)
{
    const kvs_contents *contents = &node->contents;
    bool evictable = contents->checkpoint
                         ? !contents->checkpoint_holds
                         : node->parent && !contents->holds && !kvs_first_child(node);
    if (evictable) {
        node->contents.rank = kvs_node_rank(node);
        kvs_heap_place(&ram->heap, node);
    } else {
        kvs_heap_remove(&ram->heap, node);
    }
}

void kvs_node_refresh(kvs_ram *ram, kvs_node *node)
{
    node->contents.usage.clock = ram->clock;
    node->contents.last_use = ++ram->uses;
    kvs_node_rerank(ram, node);
}

void kvs_node_count_hold(kvs_ram *ram, kvs_node *node, bool checkpoint, int change)
{
    kvs_contents *contents = &node->contents;
    contents->holds += change;
    contents->checkpoint_holds += checkpoint ? change : 0;
    kvs_list_remove(&contents->held);
    if (contents->holds)
        kvs_list_append(&ram->held, &contents->held);
    kvs_node_rerank(ram, node);
}

void kvs_node_set_pin(kvs_ram *ram, kvs_node *node, bool pinned)
{
    if (node->contents.pinned == pinned)
        return;
    node->contents.pinned = pinned;
    ram->pins += pinned ? 1 : -1;
    kvs_node_count_hold(ram, node, true, pinned ? 1 : -1);
}

void kvs_node_drop_checkpoint(kvs_ram *ram, kvs_node *node)
{
    detach(ram, &node->contents.checkpoint);
    kvs_node_rerank(ram, node);
}

static void free_leaf(kvs_ram *ram, kvs_node *leaf)
{
    kvs_heap_remove(&ram->heap, leaf);
    detach(ram, &leaf->contents.checkpoint);
    detach(ram, &leaf->contents.segment);
    ram->used.index_bytes -= kvs_node_bytes(leaf->token_capacity);
    ram->in_tree.index_bytes -= kvs_node_bytes(leaf->token_capacity);
    kvs_tree_drop(&ram->tree, leaf);
}

kvs_node *kvs_node_drop(kvs_ram *ram, kvs_node *leaf)
{
    kvs_node *parent = leaf->parent;
    if (parent && leaf->contents.last_use > parent->contents.last_use) {
        parent->contents.usage.clock = leaf->contents.usage.clock;
        parent->contents.last_use = leaf->contents.last_use;
    }
    free_leaf(ram, leaf);
    if (parent && !parent->parent && !kvs_first_child(parent)) {
        free_leaf(ram, parent);
        return NULL;
    }
    if (parent)
        kvs_node_rerank(ram, parent);
    return parent;
}
