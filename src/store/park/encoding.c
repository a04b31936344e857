/* Gives a RAM object its tiles, and raw tiles their places. */
#include "store/park/encoding.h"

#include "copy/route.h"
#include "object/recut.h"
#include "os/memory.h"

typedef struct planner {
    kvstow_store *store;
    const kvstow_layout *layout;
    uint64_t asked_devices, encoding_devices; /* A bit for each. */
    kvs_stretches stretches;
} planner;

static bool kernel_can_take(planner *self, const kvs_stretch *stretch)
{
    const kvs_view *view = stretch->span.view;
    if (view->memory != KVSTOW_MEMORY_DEVICE || stretch->span.bytes != stretch->region_bytes)
        return false;
    uint64_t bit = (uint64_t)1 << view->device;
    if (!(self->asked_devices & bit) && kvs_copier_can_encode(self->store->copier, view))
        self->encoding_devices |= bit;
    self->asked_devices |= bit;
    return self->encoding_devices & bit;
}

static uint64_t count_tiles(const kvstow_layout *layout, const kvs_slice *slice)
{
    uint64_t count = 0;
    for (size_t i = 0; i < layout->spec.region_count; i++) {
        uint64_t running_bytes = slice->region_bytes ? slice->region_bytes[i] : 0;
        count += kvs_tile_count(
            kvs_share_of(&layout->spec.regions[i], &slice->object, running_bytes).bytes);
    }
    return count;
}

static bool decide_form(planner *self, const kvs_slice *slice)
{
    bool wants_tiles = false;
    for (size_t i = 0; !wants_tiles && i < self->stretches.count; i++) {
        const kvs_stretch *stretch = &self->stretches.items[i];
        wants_tiles = stretch->span.element_type && kernel_can_take(self, stretch);
    }
    kvs_ram_object *ram_object = slice->ram_object;
    kvs_tiles *tiles = wants_tiles
                           ? kvs_tiles_make(count_tiles(self->layout, slice), &ram_object->blob,
                                            kvs_ram_arena(self->store->ram))
                           : NULL;
    if (wants_tiles && !tiles)
        return false;
    kvs_lock(&self->store->lock);
    bool is_first = !ram_object->is_begun;
    if (is_first)
        ram_object->tiles = tiles;
    ram_object->is_begun = true;
    kvs_unlock(&self->store->lock);
    if (!is_first)
        kvs_free(tiles);
    return true;
}

/* Gives all the tiles of the stretch's region raw places, unless an earlier part has, and returns
 * where the stretch then lies. */
static uint64_t place_raw(kvstow_store *store, kvs_tiles *tiles, const kvs_stretch *stretch)
{
    uint64_t bytes = stretch->region_bytes, start = stretch->span.region_end - bytes;
    kvs_tile_place *places = &tiles->places[start / KVS_TILE_BYTES];
    kvs_lock(&store->lock);
    if (!places->stored_bytes) {
        uint64_t offset = atomic_fetch_add(&tiles->used_bytes, bytes);
        for (uint64_t i = 0; i < kvs_tile_count(bytes); i++)
            places[i] = (kvs_tile_place){offset + i * KVS_TILE_BYTES, kvs_tile_raw_bytes(bytes, i)};
    }
    kvs_unlock(&store->lock);
    return places->offset + stretch->span.tiled_offset - start;
}

static bool add_slice(planner *self, kvs_spans *spans, const kvs_slice *slice)
{
    const kvs_ram_object *ram_object = slice->ram_object;
    kvs_window window = {0, ram_object->blob.extents, ram_object->blob.extent_count,
                         kvs_ram_arena(self->store->ram)};
    if (!ram_object->tiles)
        return kvs_spans_add(spans, &self->stretches, &window);
    bool added = true;
    size_t encoded = 0;
    for (size_t i = 0; added && i < self->stretches.count; i++) {
        kvs_stretch stretch = self->stretches.items[i];
        if (kernel_can_take(self, &stretch)) {
            self->stretches.items[encoded++] = stretch;
            continue;
        }
        stretch.offset = place_raw(self->store, ram_object->tiles, &stretch);
        added = kvs_spans_add(spans, &(kvs_stretches){&stretch, 1, 1}, &window);
    }
    self->stretches.count = encoded;
    return added && kvs_spans_add_tiles(spans, &self->stretches, ram_object->tiles, 0,
                                        ram_object->object.payload_bytes);
}

bool kvs_spans_add_part(kvs_spans *spans, const kvstow_operation *part, const kvs_slices *slices,
                        kvstow_result *result)
{
    planner self = {part->store, part->selection.layout, .stretches = {0}};
    bool compresses = kvs_store_compresses(self.store, self.layout);
    bool added = kvs_spans_expect(spans, &part->selection, slices);
    for (size_t i = 0; added && i < slices->count; i++) {
        const kvs_slice *slice = &slices->items[i];
        added = kvs_stretches_find(&self.stretches, &part->selection, slice, result);
        if (added && self.stretches.count)
            added = (!compresses || decide_form(&self, slice)) && add_slice(&self, spans, slice);
    }
    kvs_free(self.stretches.items);
    return added;
}
