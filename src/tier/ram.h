/* The RAM tier: a prefix tree whose nodes refer to RAM objects in the arena.
 *
 * 1. Every node has its rows, so what the tier has of a prompt is always a prefix.
 * 2. Only leaves and checkpoints are evicted, so a hold on a node protects all the way to the root.
 * 3. Whoever reads a RAM object in the tree holds the tokens that it reads. The rows of a segment
 *    that no node has any more are given back, even while its first rows are held.
 * 4. RAM objects and nodes count against the budget from their reservation until they are freed.
 *
 * It has no lock: but for kvs_ram_read_pressure and kvs_ram_settle, calls need the store's. */
#ifndef KVS_TIER_RAM_H
#define KVS_TIER_RAM_H

#include "index/tree.h"
#include "tier/slice.h"

typedef struct kvs_ram kvs_ram;

typedef struct kvs_ram_options {
    uint64_t budget_bytes, floor_bytes, kept_checkpoints;
} kvs_ram_options;

kvstow_status kvs_ram_open(kvstow_copier *copier, const kvs_ram_options *options, kvs_ram **ram);

/* Holds, reservations and slices have been given back. */
void kvs_ram_close(kvs_ram *ram);

kvs_arena *kvs_ram_arena(const kvs_ram *ram);
void kvs_ram_add_stats(kvs_ram *ram, kvstow_store_stats *stats);

/* ---- Watching ------------------------------------------------------------------------------ */

/* The tier has gained, or is about to lose, the tokens from `first_token` to the node's end, or the
 * checkpoint there. */
typedef struct kvs_ram_change {
    const kvs_node *node;
    uint64_t first_token;
    bool is_loss, is_checkpoint;
} kvs_ram_change;

/* From now on `changed` is told of each change. NULL ends that. */
void kvs_ram_watch(kvs_ram *ram, void (*changed)(void *context, const kvs_ram_change *change),
                   void *context);

/* ---- Looking up and holding ---------------------------------------------------------------- */

typedef struct kvs_ram_match {
    uint64_t common_tokens;
    uint64_t checkpoint; /* The position of the last one within the limit, or 0. */
    kvs_node *node;      /* Where the common tokens end, until the tier next changes. */
} kvs_ram_match;

kvs_ram_match kvs_ram_look_up(const kvs_ram *ram, const kvstow_layout *layout,
                              const kvs_prompt *prompt, uint64_t limit);

/* Keeps a prefix from eviction. Zero holds nothing. */
typedef struct kvs_hold {
    kvs_node *node;
    uint64_t tokens;
    bool checkpoint; /* The checkpoint at `tokens` too. */
} kvs_hold;

/* Moves the hold to as much of the first `tokens` as the tier has, and to the checkpoint there if
 * that is wanted and stored. */
void kvs_ram_hold(kvs_ram *ram, kvs_hold *hold, const kvstow_layout *layout,
                  const kvs_prompt *prompt, uint64_t tokens, bool checkpoint);
/* The same for a prompt that has just been looked up, without comparing its tokens again. */
void kvs_ram_hold_match(kvs_ram *ram, kvs_hold *hold, const kvs_ram_match *match, uint64_t tokens,
                        bool checkpoint);
void kvs_ram_let_go(kvs_ram *ram, kvs_hold *hold);

/* Writes the positions of the checkpoints within the hold, falling, unless `positions` is NULL, and
 * counts them. */
size_t kvs_ram_list_checkpoints(const kvs_hold *hold, uint64_t *positions);

/* Fills an empty list with what the hold covers. False without memory. */
bool kvs_ram_get_slices(const kvs_hold *hold, kvs_slices *slices);

/* Gives back the slices' RAM objects, and empties the list. */
void kvs_ram_put_slices(kvs_ram *ram, kvs_slices *slices);

/* The same for all but the first `count`. */
void kvs_ram_put_slices_from(kvs_ram *ram, kvs_slices *slices, size_t count);

/* A hit ended at the hold. */
void kvs_ram_use(kvs_ram *ram, const kvs_hold *hold);

/* That hit has been resumed. */
void kvs_ram_count_resume(const kvs_hold *hold);

/* ---- Adding -------------------------------------------------------------------------------- */

/* What the memory floor leaves, read just before a reservation. */
typedef struct kvs_pressure {
    uint64_t resident_bytes; /* What the arena has. */
    uint64_t allowed_bytes;  /* What it may have; UINT64_MAX if nothing is known against it. */
} kvs_pressure;

kvs_pressure kvs_ram_read_pressure(kvs_ram *ram);

/* Zero is an empty reservation. */
typedef struct kvs_reservation {
    uint64_t index_bytes; /* For the nodes to come, and for the owner's own records. */
    uint64_t fresh_bytes; /* Counted as resident, but not yet taken from the system. */
    uint64_t warm_bytes;  /* How much of the arena ought to be warm for the next one. */
} kvs_reservation;

/* Gives each slice that has no RAM object one to fill, evicting as little as it can.
 * KVSTOW_NO_ROOM, with nothing evicted, if they cannot all fit. `own_bytes` are counted until the
 * reservation is given back. */
kvstow_status kvs_ram_reserve(kvs_ram *ram, const kvstow_layout *layout, const kvs_prompt *prompt,
                              kvs_slices *slices, uint64_t own_bytes, kvs_pressure pressure,
                              kvs_reservation *reservation);

/* How many leading slices fit without any eviction, or with it if that `evicts`. */
size_t kvs_ram_count_fitting(const kvs_ram *ram, const kvstow_layout *layout,
                             const kvs_prompt *prompt, const kvs_slices *slices, uint64_t own_bytes,
                             kvs_pressure pressure, bool evicts);

/* Gives back all of the reservation but `kept_bytes` of the owner's own. */
void kvs_ram_unreserve(kvs_ram *ram, kvs_reservation *reservation, uint64_t kept_bytes);

/* After a reservation, granted or not: gives the system back what the floor demands. */
void kvs_ram_settle(const kvs_ram *ram, kvs_pressure pressure);

/* Enters filled RAM objects into the tree, all or none, as far as `tokens`. The tier must have the
 * prefix before them. What others have published meanwhile stays, and that part of the slices is
 * unused. */
kvstow_status kvs_ram_publish(kvs_ram *ram, const kvstow_layout *layout, const kvs_prompt *prompt,
                              const kvs_slices *slices, uint64_t tokens);

/* ---- Dropping and pinning ------------------------------------------------------------------ */

/* Nothing that it drops may be held. */
void kvs_ram_purge(kvs_ram *ram, const kvs_purge *purge);

/* These are as the public calls, without messages for KVSTOW_MISS. */
kvstow_status kvs_ram_remove(kvs_ram *ram, const kvstow_layout *layout, const kvs_prompt *prompt);
kvstow_status kvs_ram_set_pin(kvs_ram *ram, const kvstow_layout *layout, const kvs_prompt *prompt,
                              bool pinned);

#endif
