/* Decides whether something fits in RAM, and evicts the least that makes it fit. */
#include "os/report.h"
#include "os/system.h"
#include "tier/ram/state.h"

/* The arena does not shrink to make way for the index. So once the arena has grown, the index has
 * only what is left of the budget, and this much and a twenty-fifth of the budget more. */
#define INDEX_SLACK_BYTES (16 * KVS_MIB)

/* A reading that leaves less above the floor is used only once. */
#define AMPLE_BYTES KVS_GIB

/* What the arena takes, the system loses. So only others can outdate what a reading allows it. */
kvs_pressure kvs_ram_read_pressure(kvs_ram *ram)
{
    kvs_pressure pressure = {kvs_arena_resident_bytes(ram->arena), UINT64_MAX};
    uint64_t now_ns = kvs_now_ns();
    if (now_ns < ram->allowed_until_ns)
        return (kvs_pressure){pressure.resident_bytes, ram->allowed_bytes};
    kvs_memory_figures figures;
    uint64_t reachable = 0;
    if (ram->options.floor_bytes && kvs_system.read_memory(&figures) &&
        kvs_add(pressure.resident_bytes, figures.available_bytes, &reachable)) {
        pressure.allowed_bytes = reachable - kvs_min(reachable, ram->options.floor_bytes);
        ram->allowed_bytes = pressure.allowed_bytes;
        if (pressure.allowed_bytes >= pressure.resident_bytes + AMPLE_BYTES)
            ram->allowed_until_ns = now_ns + figures.lasting_ms * KVS_NS_PER_MS;
    }
    return pressure;
}

void kvs_ram_settle(const kvs_ram *ram, kvs_pressure pressure)
{
    if (pressure.allowed_bytes < pressure.resident_bytes)
        kvs_arena_trim(ram->arena, pressure.allowed_bytes);
}

static uint64_t most_resident_bytes(const kvs_ram *ram)
{
    return ram->options.budget_bytes + ram->options.budget_bytes / 25 + INDEX_SLACK_BYTES;
}

uint64_t kvs_ram_index_resident_bytes(const kvs_ram *ram)
{
    uint64_t tables = (ram->tree.bucket_count + ram->heap.capacity) * sizeof(kvs_node *);
    return kvs_max(ram->cells.resident_bytes + tables, ram->used.index_bytes);
}

/* How far the arena may grow. An index that has shrunk keeps every block that has a cell in use. */
static uint64_t arena_ceiling_bytes(const kvs_ram *ram)
{
    uint64_t most = most_resident_bytes(ram);
    return most - kvs_min(most, kvs_ram_index_resident_bytes(ram));
}

static bool within_budget(const kvs_ram *ram, kvs_cost total, kvs_pressure pressure)
{
    return total.state_bytes + total.index_bytes <= ram->options.budget_bytes &&
           pressure.resident_bytes + total.index_bytes <= most_resident_bytes(ram);
}

static bool within_limits(const kvs_ram *ram, kvs_cost total, kvs_pressure pressure)
{
    return within_budget(ram, total, pressure) &&
           total.state_bytes + ram->fresh_bytes <= pressure.allowed_bytes;
}

static bool limits_allow(const kvs_ram *ram, kvs_cost need, kvs_pressure pressure)
{
    kvs_cost_add(&need, ram->used);
    return within_limits(ram, need, pressure);
}

bool kvs_ram_fits(const kvs_ram *ram, kvs_cost need, kvs_pressure pressure)
{
    return limits_allow(ram, need, pressure) &&
           (!need.state_bytes || ram->used.state_bytes + need.state_bytes <=
                                     kvs_max(arena_ceiling_bytes(ram), pressure.resident_bytes));
}

static void visit_ram_object(const kvs_ram *ram, kvs_ram_object *ram_object, kvs_cost *sum)
{
    if (ram_object && ram_object->visit != ram->visits) {
        ram_object->visit = ram->visits;
        kvs_cost_add(sum, (kvs_cost){ram_object->blob.taken_bytes - ram_object->held_bytes,
                                     ram_object->is_held ? 0 : ram_object->index_bytes});
    }
}

/* What the hot prefixes that outrank a newcomer take, beyond what is held. */
static kvs_cost cost_of_hot_prefixes(kvs_ram *ram, double newcomer_rank)
{
    kvs_cost sum = {0};
    ram->visits++;
    for (kvs_node *hot = NULL; (hot = kvs_tree_next(&ram->tree, hot));) {
        if (hot->contents.resumes < KVS_HOT_USES || kvs_node_rank(hot) <= newcomer_rank)
            continue;
        visit_ram_object(ram, hot->contents.checkpoint, &sum);
        for (kvs_node *node = hot;
             node && !node->contents.holds && node->contents.visit != ram->visits;
             node = node->parent) {
            node->contents.visit = ram->visits;
            sum.index_bytes += kvs_node_bytes(node->token_capacity);
            visit_ram_object(ram, node->contents.segment, &sum);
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
    kvs_cost hot = cost_of_hot_prefixes(ram, rank);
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
    kvs_node_note_outcome(ram, node, false);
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

/* What would be counted with the newcomer, if all were evicted that can be. */
static kvs_cost least_cost(const kvs_ram *ram, kvs_cost need)
{
    kvs_cost_add(&need, ram->held);
    kvs_cost_add(&need, ram->used);
    kvs_cost_subtract(&need, ram->in_tree);
    return need;
}

bool kvs_ram_could_fit(const kvs_ram *ram, kvs_cost need, kvs_pressure pressure)
{
    return within_limits(ram, least_cost(ram, need), pressure);
}

static kvstow_status admit(kvs_ram *ram, double rank, kvs_cost need, kvs_pressure pressure)
{
    if (kvs_ram_fits(ram, need, pressure))
        return KVSTOW_OK;
    kvs_cost least = least_cost(ram, need);
    if (!within_limits(ram, least, pressure))
        return refuse(ram, need, least, pressure);
    if (would_flush_hot_prefixes(ram, rank, need, least, pressure))
        return KVS_FAIL(KVSTOW_NO_ROOM,
                        "%" PRIu64 " bytes would push prefixes that are in steady use out of the "
                        "RAM budget of %" PRIu64 "; raise ram_bytes",
                        need.state_bytes, ram->options.budget_bytes);
    while (!kvs_ram_fits(ram, need, pressure) && evict_one(ram))
        continue;
    /* Blocks of the index that only held nodes keep resident are no reason to refuse. */
    return limits_allow(ram, need, pressure) ? KVSTOW_OK : refuse(ram, need, least, pressure);
}

kvstow_status kvs_ram_make_room(kvs_ram *ram, double rank, kvs_cost need, kvs_pressure pressure)
{
    KVS_ASSERT(kvs_ram_is_sound(ram));
    kvstow_status status = admit(ram, rank, need, pressure);
    /* Below the floor the system gets its memory back, whether or not the newcomer gets any. */
    while (status &&
           pressure.allowed_bytes < kvs_min(pressure.resident_bytes, ram->used.state_bytes) &&
           evict_one(ram))
        continue;
    kvs_arena_set_ceiling(ram->arena, arena_ceiling_bytes(ram));
    return status;
}
