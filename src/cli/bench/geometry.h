/* The shapes of real models' state. A geometry's regions lie back to back in the device's buffer,
 * rows first, so that one range covers a conversation exactly. */
#ifndef KVS_CLI_BENCH_GEOMETRY_H
#define KVS_CLI_BENCH_GEOMETRY_H

#include "cli/bench/device.h"

#include <kvstow/kvstow.h>

#define KVS_GEOMETRY_COUNT 4
#define KVS_GEOMETRY_REGIONS 128

typedef struct kvs_geometry {
    const char *name;
    uint64_t tokens;
    uint64_t bytes;
    uint64_t running_bytes; /* The last of `bytes`. */
    uint32_t page_rows;     /* 0 if it is not paged. */
    size_t region_count;
    kvstow_region regions[KVS_GEOMETRY_REGIONS];
    /* From kvs_geometry_prepare. */
    kvstow_layout *layout;
    uint32_t *token_ids;
    uint32_t *pages;
    /* The link's rates, once they are measured. */
    double to_host_gb_per_s, to_device_gb_per_s;
} kvs_geometry;

/* "hybrid", "paged", "small-pages", "heads", and then NULL. */
const char *kvs_geometry_name(size_t index);

/* Works out the sizes, with tokens and running state divided by a power of two up to 128. */
void kvs_geometry_describe(kvs_geometry *geometry, size_t index, uint64_t divisor);

/* Every region is declared to be of that type. Release it after a failure too. */
bool kvs_geometry_prepare(kvs_geometry *geometry, kvstow_element_type type);
void kvs_geometry_release(kvs_geometry *geometry);

/* For a copy of a prepared geometry: gives it a layout of its own, which the caller releases. */
bool kvs_geometry_create_layout(kvs_geometry *geometry, kvstow_element_type type);

uint64_t kvs_region_bytes(const kvs_geometry *geometry, size_t region);

/* One conversation of a geometry, at a fixed place on the device. It points into itself. */
typedef struct kvs_bench_slot {
    const kvs_geometry *geometry;
    uint64_t offset;
    kvstow_order order;
    kvstow_place places[KVS_GEOMETRY_REGIONS];
    kvstow_placement placement;
} kvs_bench_slot;

/* Slots 0 and 1 do not overlap. They are ordered after stream 0, as PyTorch's tensors are. */
void kvs_bench_slot_init(kvs_bench_slot *slot, const kvs_geometry *geometry,
                         const kvs_bench_device *device, unsigned index);

/* The bytes of a buffer with so many slots. */
uint64_t kvs_bench_slots_bytes(const kvs_geometry *geometry, unsigned count);

#endif
