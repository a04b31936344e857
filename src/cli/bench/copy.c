/* The copy layer on its own, with heap memory. */
#include "cli/bench/round_trip.h"
#include "cli/bench/stores.h"

typedef struct heap_trip {
    kvs_trip trip;
    kvstow_copier *copier;
    kvs_bench_slot slot;
    kvstow_copy_item items[KVS_GEOMETRY_REGIONS];
} heap_trip;

static void list_items(heap_trip *method, char *heap)
{
    const kvs_geometry *geometry = method->slot.geometry;
    for (size_t i = 0; i < geometry->region_count; i++) {
        const kvstow_region *region = &geometry->regions[i];
        bool running = region->kind == KVSTOW_REGION_RUNNING;
        method->items[i] = (kvstow_copy_item){
            .size = sizeof(kvstow_copy_item),
            .place = &method->slot.places[i],
            .row_bytes = running ? region->largest_bytes : region->row_bytes,
            .row_count = running ? 1 : geometry->tokens / region->tokens_per_row,
            .planes = region->planes,
            .host = heap,
        };
        heap += kvs_region_bytes(geometry, i);
    }
}

static bool move(kvs_trip *trip, kvstow_direction direction)
{
    const heap_trip *method = (heap_trip *)trip;
    const kvstow_placement *placement = &method->slot.placement;
    kvstow_copy_request request = {
        .size = sizeof request,
        .direction = direction,
        .items = method->items,
        .item_count = placement->place_count,
        .orders = placement->orders,
        .order_count = placement->order_count,
    };
    return kvs_succeeded(kvstow_copy(method->copier, &request), "copy");
}

bool kvs_case_copy(kvs_bench *bench, const kvs_case *self, kvs_geometry *geometry)
{
    kvs_drop_store(bench);
    heap_trip method = {
        .trip = {bench, {0, geometry->bytes}, move, .warm_up = true, .beside_link = true}};
    kvstow_copier_options options = kvs_copier_options(bench, KVS_STORE_PLAIN);
    char *heap = kvs_map_heap(geometry->bytes, true);
    if (!heap)
        return false;
    kvs_bench_slot_init(&method.slot, geometry, &bench->device, 0);
    list_items(&method, heap);
    bool measured = kvs_succeeded(kvstow_copier_open(&options, &method.copier), "open a copier") &&
                    kvs_run_trips(&method.trip);
    if (measured)
        kvs_report_trip(&method.trip, geometry, self->name);
    kvstow_copier_close(method.copier);
    kvs_unmap_heap(heap, geometry->bytes);
    return measured;
}
