/* Writes a tiled payload window after window, in whole granules, and then its head. */
#include "object/write/writer.h"

#include "object/blocks.h"
#include "os/assert.h"
#include "os/report.h"
#include "os/thread.h"

/* Raw state is fetched into the buffer's end in steps that stay in the processor's cache. */
#define RAW_STEP_BYTES ((uint64_t)4 * KVS_TILE_BYTES)

typedef struct kvs_tile_order {
    kvs_mutex lock;
    kvs_condition changed;
    size_t placed_tiles, written_tiles;
    uint64_t placed_bytes;
    kvs_failure failure;
    /* The placed bytes after the last whole granule, which the next window writes. */
    unsigned char remainder[KVS_GRANULE_BYTES];
} kvs_tile_order;

typedef struct window {
    size_t first, end;
    unsigned char *tiles;
    uint64_t bytes;
} window;

kvstow_status kvs_object_use_tiles(kvs_object_writer *writer)
{
    if (!writer->head.payload_bytes)
        return KVSTOW_OK;
    writer->order = kvs_allocate(1, sizeof *writer->order);
    if (!writer->order)
        return KVSTOW_NO_MEMORY;
    kvs_mutex_init(&writer->order->lock);
    kvs_condition_init(&writer->order->changed);
    return kvs_head_use_tiles(&writer->head);
}

void kvs_object_writer_free(kvs_object_writer *writer)
{
    if (writer->order) {
        kvs_condition_destroy(&writer->order->changed);
        kvs_mutex_destroy(&writer->order->lock);
    }
    kvs_free(writer->order);
    writer->order = NULL;
    kvs_fragments_free(&writer->fragments);
    kvs_head_free(&writer->head);
}

static void copy_tiles(kvs_head *head, const kvs_tiles *tiles, window *made)
{
    for (size_t i = made->first; i < made->end; i++) {
        kvs_tile_place place = tiles->places[i];
        kvs_extents_gather(tiles->extents, place.offset - tiles->first_offset, place.stored_bytes,
                           made->tiles + made->bytes);
        made->bytes += head->blocks[i].stored_bytes = place.stored_bytes;
    }
}

static kvstow_status code_tiles(kvs_head *head, const kvs_object_supply *supply, window *made,
                                unsigned char *raw)
{
    const kvs_block *last = &head->blocks[made->end - 1];
    uint64_t raw_offset = 0, raw_end = 0;
    for (size_t i = made->first; i < made->end; i++) {
        kvs_block *block = &head->blocks[i];
        if (block->offset + block->bytes > raw_end) {
            raw_offset = block->offset;
            raw_end = kvs_min(raw_offset + RAW_STEP_BYTES, last->offset + last->bytes);
            kvstow_status status =
                supply->copy(supply->context, raw_offset, raw_end - raw_offset, raw);
            if (status)
                return status;
        }
        block->stored_bytes = (uint32_t)kvs_tile_encode(supply->element_types[block->region],
                                                        raw + (block->offset - raw_offset),
                                                        block->bytes, made->tiles + made->bytes);
        made->bytes += block->stored_bytes;
    }
    return KVSTOW_OK;
}

/* The tiles begin `skip` bytes into the buffer. */
static kvstow_status make_window(kvs_head *head, const kvs_object_supply *supply, uint64_t offset,
                                 uint64_t bytes, unsigned char *buffer, uint64_t skip, window *made)
{
    *made = (window){kvs_head_first_block(head, offset), kvs_head_first_block(head, offset + bytes),
                     buffer + skip, 0};
    if (!supply->tiles)
        return code_tiles(head, supply, made,
                          buffer + KVS_BUFFER_BYTES_FOR(bytes) - RAW_STEP_BYTES);
    copy_tiles(head, supply->tiles, made);
    return KVSTOW_OK;
}

kvstow_status kvs_object_remake_tiles(kvs_head *head, const kvs_object_supply *supply,
                                      uint64_t offset, unsigned char *buffer, uint64_t *bytes)
{
    window made;
    kvstow_status status =
        make_window(head, supply, offset, KVS_TILE_WINDOW_BYTES, buffer, 0, &made);
    *bytes = made.bytes;
    return status;
}

/* Waits for the windows before this one, gives it its offset in the payload, and puts their
 * remainder at the buffer's start. A failure is passed on to the windows after it. */
static kvstow_status place(kvs_tile_order *order, const window *made, kvstow_status status,
                           unsigned char *buffer, uint64_t *offset)
{
    kvs_lock(&order->lock);
    kvs_failure_keep(&order->failure, status);
    while (!order->failure.status && order->placed_tiles != made->first)
        kvs_wait(&order->changed, &order->lock);
    status = kvs_failure_raise(&order->failure);
    if (!status) {
        *offset = order->placed_bytes;
        order->placed_bytes += made->bytes;
        order->placed_tiles = made->end;
        uint64_t left = order->placed_bytes % KVS_GRANULE_BYTES, own = kvs_min(left, made->bytes);
        memcpy(buffer, order->remainder, *offset % KVS_GRANULE_BYTES);
        memcpy(order->remainder + (left - own), made->tiles + (made->bytes - own), own);
    }
    kvs_wake_all(&order->changed);
    kvs_unlock(&order->lock);
    return status;
}

/* Writes the head, and after it the extent: the whole payload, or nothing. */
static kvstow_status seal(kvs_object_writer *writer, kvs_extent payload)
{
    kvs_head *head = &writer->head;
    kvs_head_set_stored_bytes(head, writer->order->placed_bytes);
    kvs_aligned_buffer buffer;
    kvstow_status status = kvs_aligned_buffer_allocate(&buffer, head->head_bytes);
    if (!status) {
        kvs_head_encode(head, buffer.bytes);
        kvs_extent extents[] = {{buffer.bytes, head->head_bytes}, payload};
        status = writer->sink.write(writer->sink.context, 0, extents, payload.bytes ? 2 : 1);
    }
    kvs_free(buffer.block);
    writer->is_whole = !status;
    return status;
}

static kvstow_status write_window(kvs_object_writer *writer, const window *made, uint64_t offset,
                                  unsigned char *buffer)
{
    size_t count = writer->head.block_count;
    uint64_t lead = offset % KVS_GRANULE_BYTES, bytes = lead + made->bytes;
    memmove(buffer + lead, made->tiles, made->bytes);
    memset(buffer + bytes, 0, kvs_round_up(bytes, KVS_GRANULE_BYTES) - bytes);
    kvs_extent extent = {buffer, made->end == count ? kvs_round_up(bytes, KVS_GRANULE_BYTES)
                                                    : bytes - bytes % KVS_GRANULE_BYTES};
    if (made->end - made->first == count)
        return seal(writer, extent);
    kvstow_status status = writer->sink.write(writer->sink.context,
                                              writer->head.head_bytes + offset - lead, &extent, 1);
    kvs_lock(&writer->order->lock);
    writer->order->written_tiles += status ? 0 : made->end - made->first;
    bool is_last = !status && writer->order->written_tiles == count;
    kvs_unlock(&writer->order->lock);
    return is_last ? seal(writer, (kvs_extent){0}) : status;
}

/* With the object's true size, a sink need not set aside space that it must give back. */
static void expect_tiles(kvs_head *head, const kvs_tiles *tiles)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < head->block_count; i++)
        bytes += tiles->places[i].stored_bytes;
    kvs_head_set_stored_bytes(head, bytes);
}

uint64_t kvs_object_adopt_tiles(kvs_object_writer *writer, const kvs_tiles *tiles)
{
    kvs_head *head = &writer->head;
    KVS_ASSERT(!head->cipher && tiles->count == head->block_count && kvs_tiles_are_in_order(tiles));
    for (size_t i = 0; i < head->block_count; i++) {
        head->blocks[i].stored_offset = tiles->places[i].offset - tiles->first_offset;
        head->blocks[i].stored_bytes = tiles->places[i].stored_bytes;
    }
    expect_tiles(head, tiles);
    return head->stored_payload_bytes;
}

kvstow_status kvs_object_write_tiles(kvs_object_writer *writer, const kvs_object_supply *supply,
                                     uint64_t offset, uint64_t bytes, unsigned char *buffer)
{
    kvs_head *head = &writer->head;
    window made;
    kvstow_status status =
        make_window(head, supply, offset, bytes, buffer, KVS_GRANULE_BYTES, &made);
    if (made.first == made.end)
        return KVSTOW_OK;
    for (uint64_t i = made.first, at = 0; !status && i < made.end;
         at += head->blocks[i++].stored_bytes)
        kvs_block_protect(head, i, made.tiles + at);
    /* Nothing is written before the first window has its place. */
    if (!made.first && supply->tiles)
        expect_tiles(head, supply->tiles);
    uint64_t stored_offset = 0;
    status = place(writer->order, &made, status, buffer, &stored_offset);
    for (uint64_t i = made.first, at = stored_offset; i < made.end;
         at += head->blocks[i++].stored_bytes)
        head->blocks[i].stored_offset = at;
    return status ? status : write_window(writer, &made, stored_offset, buffer);
}
