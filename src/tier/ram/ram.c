/* Opens and closes the RAM tier, and reports on it. */
#include "tier/ram/state.h"

kvstow_status kvs_ram_open(kvstow_copier *copier, const kvs_ram_options *options, kvs_ram **ram)
{
    kvs_ram *made = kvs_allocate(1, sizeof *made);
    kvstow_status status =
        made ? kvs_arena_open(copier, options->budget_bytes, options->floor_bytes, &made->arena)
             : KVSTOW_NO_MEMORY;
    if (status) {
        kvs_free(made);
        return status;
    }
    made->options = *options;
    kvs_tree_init(&made->tree);
    kvs_list_init(&made->held);
    *ram = made;
    return KVSTOW_OK;
}

void kvs_ram_close(kvs_ram *ram)
{
    if (!ram)
        return;
    kvs_ram_purge(ram, &(kvs_purge){0});
    kvs_tree_free(&ram->tree);
    kvs_free(ram->heap.nodes);
    kvs_arena_close(ram->arena);
    kvs_free(ram);
}

kvs_arena *kvs_ram_arena(const kvs_ram *ram)
{
    return ram->arena;
}

void kvs_ram_add_stats(kvs_ram *ram, kvstow_store_stats *stats)
{
    kvs_cost held = kvs_ram_protected(ram);
    kvs_cost_add(&held, ram->used);
    kvs_cost_subtract(&held, ram->in_tree);
    stats->ram_budget_bytes = ram->options.budget_bytes;
    stats->ram_used_bytes = ram->used.state_bytes + ram->used.index_bytes;
    stats->ram_held_bytes = held.state_bytes + held.index_bytes;
    stats->ram_resident_bytes = kvs_arena_resident_bytes(ram->arena) + ram->used.index_bytes;
    stats->ram_segments = ram->segments;
    stats->ram_checkpoints = ram->checkpoints;
    stats->ram_pins = ram->pins;
    stats->ram_evicted_bytes = ram->evicted_bytes;
}
