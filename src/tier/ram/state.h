/* What the files of the RAM tier share. */
#ifndef KVS_TIER_RAM_STATE_H
#define KVS_TIER_RAM_STATE_H

#include "index/heap.h"
#include "os/assert.h"
#include "os/memory.h"
#include "tier/ram.h"

/* Granules in the arena, and the records that describe them. */
typedef struct kvs_cost {
    uint64_t state_bytes, index_bytes;
} kvs_cost;

struct kvs_ram {
    kvs_ram_options options;
    kvs_arena *arena;
    kvs_cells cells; /* For nodes and RAM objects. */
    kvs_tree tree;
    kvs_heap heap;
    /* All that is counted; of that, what is in the tree; and of that, what eviction would leave. */
    kvs_cost used, in_tree, held;
    uint64_t fresh_bytes, largest_reservation_bytes;
    bool keeps_rows; /* Dropping a node does not trim its segment. */
    double clock;
    kvs_outcomes outcomes;
    uint64_t uses, visits;
    uint64_t segments, checkpoints, pins, evicted_bytes;
    uint64_t saved_bytes; /* By the RAM objects in the tree. */
    /* What the memory floor last left the arena, and until when that holds. These need no lock. */
    atomic_uint_fast64_t allowed_bytes, allowed_until_ns;
    void (*changed)(void *context, const kvs_ram_change *change);
    void *watcher;
};

static inline void kvs_ram_tell(const kvs_ram *ram, kvs_ram_change change)
{
    if (ram->changed)
        ram->changed(ram->watcher, &change);
}

/* The rounding of a cell, and a node's share of the hash table and of the heap. */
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

/* ram_object.c */

static inline kvs_cost kvs_ram_object_cost(const kvs_ram_object *ram_object)
{
    return (kvs_cost){ram_object->blob.taken_bytes, ram_object->index_bytes};
}

/* What a new RAM object for the slice will cost. */
kvs_cost kvs_slice_cost(const kvstow_layout *layout, const kvs_slice *slice);

/* Gives the slice a new RAM object, for which room has been made. */
kvstow_status kvs_ram_object_make(kvs_ram *ram, const kvstow_layout *layout, kvs_slice *slice);
void kvs_ram_object_release(kvs_ram *ram, kvs_ram_object *ram_object);

/* For a RAM object that has entered the tree for good and is not held yet: gives back the room that
 * its tiles do not need. */
void kvs_ram_object_shrink(kvs_ram *ram, kvs_ram_object *ram_object);

/* Gives the arena back the rows of a segment in the tree that lie beyond its `tree_end`. One with
 * tiles has been shrunk. */
void kvs_ram_object_trim(kvs_ram *ram, const kvstow_layout *layout, kvs_ram_object *ram_object);

/* What would be left of the node's segment if all after the node were evicted. */
uint64_t kvs_ram_object_bytes_up_to(const kvs_node *node);

/* held.c: a node is held if it has a hold, or a child that is held. A pin is a hold. */

/* Adds a hold to the node, or with a `change` of -1 takes one away. */
void kvs_node_count_hold(kvs_ram *ram, kvs_node *node, bool checkpoint, int change);
void kvs_node_set_pin(kvs_ram *ram, kvs_node *node, bool pinned);

/* Counts so many of the RAM object's bytes as held, and its record unless it `is_held` no longer.
 */
void kvs_ram_object_set_held(kvs_ram *ram, kvs_ram_object *ram_object, bool is_held,
                             uint64_t state_bytes);

/* nodes.c: every change to a node goes through these, which keep the counts and the heap right. */

void kvs_node_set_checkpoint(kvs_ram *ram, kvs_node *node, kvs_ram_object *checkpoint);

/* Before making a node; false without memory. */
bool kvs_node_prepare(kvs_ram *ram);

/* Counts a node that the tree has just made. NULL passes through. */
kvs_node *kvs_node_adopt(kvs_ram *ram, kvs_node *node, kvs_ram_object *segment);

/* Gives the node's tokens before `position` a node of their own; NULL without memory. */
kvs_node *kvs_node_split(kvs_ram *ram, kvs_node *node, uint64_t position);

/* The node that ends at the cursor, split off if need be; NULL without memory. */
kvs_node *kvs_node_ending_at(kvs_ram *ram, kvs_cursor cursor);

/* The nearest node with a checkpoint at or before `position`, from `node` up, or NULL. */
kvs_node *kvs_node_with_checkpoint(kvs_node *node, uint64_t position);

void kvs_node_drop_checkpoint(kvs_ram *ram, kvs_node *node);

/* Drops a leaf without holds, and a root that this leaves empty. Returns the parent if it stays. */
kvs_node *kvs_node_drop(kvs_ram *ram, kvs_node *leaf);

/* rank.c */

double kvs_node_rank(const kvs_node *node);
void kvs_node_rerank(kvs_ram *ram, kvs_node *node);

/* The same with the bonus that it had, so that a hold alone, as of a probe, changes no rank. */
void kvs_node_update_heap(kvs_ram *ram, kvs_node *node);

/* The node has just been parked or hit. */
void kvs_node_refresh(kvs_ram *ram, kvs_node *node);

/* A park ends at the node, and found `stored_tokens` stored. */
void kvs_node_note_park(kvs_ram *ram, kvs_node *end, uint64_t stored_tokens);

/* Counts what became of the node's latest park, unless that has been counted. */
void kvs_node_note_outcome(kvs_ram *ram, kvs_node *node, bool hit);

/* thin.c */

/* Drops the checkpoints before `newest` that are too many. Without memory they just stay. */
void kvs_ram_thin(kvs_ram *ram, kvs_node *newest);

/* room.c */

/* `rank` is the one that the newcomer will have. */
kvstow_status kvs_ram_make_room(kvs_ram *ram, double rank, kvs_cost need, kvs_pressure pressure);
bool kvs_ram_fits(const kvs_ram *ram, kvs_cost need, kvs_pressure pressure);

/* The same, if all were evicted that can be. */
bool kvs_ram_could_fit(const kvs_ram *ram, kvs_cost need, kvs_pressure pressure);

/* What the index has taken from the system. */
uint64_t kvs_ram_index_resident_bytes(const kvs_ram *ram);

/* check.c */

/* Whether the invariants of tier/ram.h hold, and the counts are right. For KVS_ASSERT. */
bool kvs_ram_is_sound(const kvs_ram *ram);

#endif
