/* Decides whether something fits in RAM, and evicts the least that makes it fit. */
#include "os/report.h"
#include "os/system.h"
#include "tier/ram/state.h"

/* The arena does not shrink to make way for the index. So once the arena has grown, the index has
 * only what is left of the budget, and this much and a twenty-fifth of the budget more. */
#define INDEX_SLACK_BYTES (16 * KVS_MIB)

kvs_pressure kvs_ram_read_pressure(const kvs_ram *ram)
{
    kvs_pressure pressure = {kvs_arena_resident_bytes(ram->arena), UINT64_MAX};
    kvs_memory_figures figures;
    uint64_t reachable = 0;
    if (ram->options.floor_bytes && kvs_system.read_memory(&figures) &&
        kvs_add(pressure.resident_bytes, figures.available_bytes, &reachable))
        pressure.allowed_bytes = reachable - kvs_min(reachable, ram->options.floor_bytes);
    return pressure;
}

void kvs_ram_settle(const kvs_ram *ram, kvs_pressure pressure)
{
    if (pressure.allowed_bytes < pressure.resident_bytes)
        kvs_arena_trim(ram->arena, pressure.allowed_bytes);
}

static bool within_budget(const kvs_ram *ram, kvs_cost total, kvs_pressure pressure)
{
    uint64_t budget = ram->options.budget_bytes;
    return total.state_bytes + total.index_bytes <= budget &&
           pressure.resident_bytes + total.index_bytes <= budget + budget / 25 + INDEX_SLACK_BYTES;
}

static bool within_limits(const kvs_ram *ram, kvs_cost total, kvs_pressure pressure)
{
    return within_budget(ram, total, pressure) &&
           total.state_bytes + ram->fresh_bytes <= pressure.allowed_bytes;
}

bool kvs_ram_fits(const kvs_ram *ram, kvs_cost need, kvs_pressure pressure)
{
    kvs_cost_add(&need, ram->used);
    return within_limits(ram, need, pressure);
}

static void visit_piece(const kvs_ram *ram, kvs_piece *piece, kvs_cost *sum)
{
    if (piece && piece->visit != ram->visits) {
        piece->visit = ram->visits;
        kvs_cost_add(sum, kvs_piece_cost(piece));
    }
}

/* Adds what this visit has not yet counted of the way from the root to the node. */
static void visit_prefix(const kvs_ram *ram, kvs_node *node, bool checkpoint, kvs_cost *sum)
{
    if (checkpoint)
        visit_piece(ram, node->contents.checkpoint, sum);
    for (; node && node->contents.visit != ram->visits; node = node->parent) {
        node->contents.visit = ram->visits;
        sum->index_bytes += kvs_node_bytes(node->token_capacity);
        visit_piece(ram, node->contents.segment, sum);
    }
}

kvs_cost kvs_ram_protected(kvs_ram *ram)
{
    kvs_cost sum = {0};
    ram->visits++;
    for (kvs_link *link = ram->held.next; link != &ram->held; link = link->next) {
        kvs_node *node = KVS_OWNER(link, kvs_node, contents.held);
        visit_prefix(ram, node, node->contents.checkpoint_holds > 0, &sum);
    }
    return sum;
}

/* Continues the visit with the hot prefixes that outrank a newcomer. */
static kvs_cost visit_hot(const kvs_ram *ram, double newcomer_rank)
{
    kvs_cost sum = {0};
    for (size_t i = 0; i < ram->tree.bucket_count; i++) {
        for (kvs_node *node = ram->tree.buckets[i]; node; node = node->next_in_bucket) {
            if (node->contents.resumes >= KVS_HOT_USES && kvs_node_rank(node) > newcomer_rank)
                visit_prefix(ram, node, true, &sum);
        }
    }
    return sum;
}

/* Eviction takes hot prefixes last, which is enough unless a newcomer wants most of the budget.
 * Such a one is turned away if hot prefixes in the smaller half stand in its way. That ages them as
 * admitting it would have aged the tier, so they cannot stand there for ever. */
static bool would_flush_hot_prefixes(kvs_ram *ram, double rank, kvs_cost need, kvs_cost least,
                                     kvs_pressure pressure)
{
    uint64_t half = ram->options.budget_bytes / 2;
    if (need.state_bytes <= half)
        return false;
    kvs_cost hot = visit_hot(ram, rank);
    kvs_cost_add(&least, hot);
    if (hot.state_bytes > half || within_limits(ram, least, pressure))
        return false;
    ram->clock = rank;
    return true;
}

static bool evict_one(kvs_ram *ram)
{
    kvs_node *node = kvs_heap_lowest(&ram->heap);
    if (!node)
        return false;
    /* A checkpoint's worth rises when its neighbours go; that is noticed here. */
    double rank = node->contents.rank;
    if (kvs_node_rank(node) > rank) {
        kvs_node_rerank(ram, node);
        return true;
    }
    if (rank > ram->clock)
        ram->clock = rank;
    uint64_t before = ram->in_tree.state_bytes;
    if (node->contents.checkpoint)
        kvs_node_drop_checkpoint(ram, node);
    else
        kvs_node_drop(ram, node);
    ram->evicted_bytes += before - ram->in_tree.state_bytes;
    return true;
}

static kvstow_status refuse(const kvs_ram *ram, kvs_cost need, kvs_cost least,
                            kvs_pressure pressure)
{
    uint64_t bytes = need.state_bytes + need.index_bytes;
    if (within_budget(ram, least, pressure))
        return KVS_FAIL(KVSTOW_NO_ROOM,
                        "%" PRIu64 " more bytes would take free system memory below the floor of "
                        "%" PRIu64 "; free memory or lower memory_floor_bytes",
                        bytes, ram->options.floor_bytes);
    return KVS_FAIL(KVSTOW_NO_ROOM,
                    "%" PRIu64 " bytes do not fit in the RAM budget of %" PRIu64
                    ", of which pins, hits and operations hold %" PRIu64 "; raise ram_bytes",
                    bytes, ram->options.budget_bytes,
                    least.state_bytes + least.index_bytes - bytes);
}

static kvstow_status admit(kvs_ram *ram, double rank, kvs_cost need, kvs_pressure pressure)
{
    if (kvs_ram_fits(ram, need, pressure))
        return KVSTOW_OK;
    kvs_cost least = kvs_ram_protected(ram);
    kvs_cost_add(&least, need);
    kvs_cost_add(&least, ram->used);
    kvs_cost_subtract(&least, ram->in_tree);
    if (!within_limits(ram, least, pressure))
        return refuse(ram, need, least, pressure);
    if (would_flush_hot_prefixes(ram, rank, need, least, pressure))
        return KVS_FAIL(KVSTOW_NO_ROOM,
                        "%" PRIu64 " bytes would push prefixes that are in steady use out of the "
                        "RAM budget of %" PRIu64 "; raise ram_bytes",
                        need.state_bytes, ram->options.budget_bytes);
    while (!kvs_ram_fits(ram, need, pressure)) {
        if (!evict_one(ram))
            return refuse(ram, need, least, pressure);
    }
    return KVSTOW_OK;
}

kvstow_status kvs_ram_make_room(kvs_ram *ram, double rank, kvs_cost need, kvs_pressure pressure)
{
    kvstow_status status = admit(ram, rank, need, pressure);
    /* Below the floor the system gets its memory back, whether or not the newcomer gets any. */
    while (status &&
           pressure.allowed_bytes < kvs_min(pressure.resident_bytes, ram->used.state_bytes) &&
           evict_one(ram))
        continue;
    return status;
}
