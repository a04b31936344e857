/* What the files of the RAM tier share. */
#ifndef KVS_TIER_RAM_STATE_H
#define KVS_TIER_RAM_STATE_H

#include "index/heap.h"
#include "os/memory.h"
#include "tier/ram.h"

/* Granules in the arena, and the heap memory that describes them. */
typedef struct kvs_cost {
    uint64_t state_bytes, index_bytes;
} kvs_cost;

struct kvs_ram {
    kvs_ram_options options;
    kvs_arena *arena;
    kvs_tree tree;
    kvs_heap heap;
    kvs_link held; /* The nodes with holds. A pin is one. */
    kvs_cost used, in_tree;
    uint64_t fresh_bytes, largest_reservation_bytes;
    double clock;
    uint64_t uses, visits;
    uint64_t segments, checkpoints, pins, evicted_bytes;
};

/* Allocator overhead, and a node's share of the hash table and of the heap. */
#define KVS_OVERHEAD_BYTES 64

static inline uint64_t kvs_node_bytes(uint64_t tokens)
{
    return sizeof(kvs_node) + KVS_OVERHEAD_BYTES + tokens * sizeof(uint32_t);
}

static inline void kvs_cost_add(kvs_cost *sum, kvs_cost cost)
{
    sum->state_bytes += cost.state_bytes;
    sum->index_bytes += cost.index_bytes;
}

static inline void kvs_cost_subtract(kvs_cost *sum, kvs_cost cost)
{
    sum->state_bytes -= cost.state_bytes;
    sum->index_bytes -= cost.index_bytes;
}

static inline kvs_cost kvs_piece_cost(const kvs_piece *piece)
{
    return (kvs_cost){kvs_round_up(piece->blob.bytes, KVS_GRANULE_BYTES), piece->index_bytes};
}

/* nodes.c: every change to a node goes through these, which keep the counts and the heap right. */

void kvs_piece_release(kvs_ram *ram, kvs_piece *piece);
void kvs_node_attach(kvs_ram *ram, kvs_piece **slot, kvs_piece *piece);

/* Before making a node; false without memory. */
bool kvs_node_prepare(kvs_ram *ram);

/* Counts a node that the tree has just made. NULL passes through. */
kvs_node *kvs_node_adopt(kvs_ram *ram, kvs_node *node, kvs_piece *segment);

/* The node that ends at the cursor, split off if need be; NULL without memory. */
kvs_node *kvs_node_ending_at(kvs_ram *ram, kvs_cursor cursor);

/* The nearest node with a checkpoint at or before `position`, from `node` up, or NULL. */
kvs_node *kvs_node_with_checkpoint(kvs_node *node, uint64_t position);

double kvs_node_rank(const kvs_node *node);
void kvs_node_rerank(kvs_ram *ram, kvs_node *node);
void kvs_node_refresh(kvs_ram *ram, kvs_node *node);
void kvs_node_count_hold(kvs_ram *ram, kvs_node *node, bool checkpoint, int change);
void kvs_node_set_pin(kvs_ram *ram, kvs_node *node, bool pinned);
void kvs_node_drop_checkpoint(kvs_ram *ram, kvs_node *node);

/* Drops a leaf without holds, and a root that this leaves empty. Returns the parent if it stays. */
kvs_node *kvs_node_drop(kvs_ram *ram, kvs_node *leaf);

/* room.c */

/* What evicting everything possible would leave of the tree. */
kvs_cost kvs_ram_protected(kvs_ram *ram);

/* `rank` is the one that the newcomer will have. */
kvstow_status kvs_ram_make_room(kvs_ram *ram, double rank, kvs_cost need, kvs_pressure pressure);
bool kvs_ram_fits(const kvs_ram *ram, kvs_cost need, kvs_pressure pressure);

#endif
