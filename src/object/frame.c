/* Works out where a range of a payload lies in its object, and what goes with it. */
#include "object/frame.h"

#include "object/checksum.h"
#include "os/memory.h"
#include "os/report.h"

kvstow_status kvs_aligned_buffer_allocate(kvs_aligned_buffer *buffer, uint64_t bytes)
{
    size_t capacity = 0;
    *buffer = (kvs_aligned_buffer){0};
    if (!kvs_grow(&buffer->block, &capacity, bytes + KVS_GRANULE_BYTES, 1))
        return KVSTOW_NO_MEMORY;
    buffer->bytes = kvs_next_granule(buffer->block);
    return KVSTOW_OK;
}

static void add(kvs_frame *frame, kvs_extent extent)
{
    if (extent.bytes)
        frame->extents[frame->count++] = extent;
    frame->bytes += extent.bytes;
}

static void add_tail(kvs_frame *frame)
{
    kvs_extent *last = &frame->extents[frame->count - 1];
    frame->loose.bytes = kvs_min(KVS_GRANULE_BYTES - frame->padding_bytes, last->bytes);
    last->bytes -= frame->loose.bytes;
    frame->loose.memory = last->memory + last->bytes;
    frame->bytes -= frame->loose.bytes;
    frame->count -= !last->bytes;
    add(frame, (kvs_extent){frame->tail, frame->loose.bytes + frame->padding_bytes});
}

kvstow_status kvs_frame_range(kvs_frame *frame, const kvs_head *head, unsigned char *head_bytes,
                              uint64_t offset, const kvs_extent *extents, size_t count)
{
    *frame = (kvs_frame){.offset = head_bytes ? 0 : head->head_bytes + offset};
    frame->loose.memory = frame->tail = kvs_next_granule(frame->tail_room);
    uint64_t bytes = kvs_extents_bytes(extents, count);
    uint64_t end = head->stored_payload_bytes;
    if (offset > end || bytes > end - offset)
        return KVS_FAIL(KVSTOW_INVALID, "%" PRIu64 " bytes at %" PRIu64 " lie outside the payload",
                        bytes, offset);
    frame->extents = kvs_allocate(count + 2, sizeof *frame->extents);
    if (!frame->extents)
        return KVSTOW_NO_MEMORY;
    add(frame, (kvs_extent){head_bytes, head_bytes ? head->head_bytes : 0});
    for (size_t i = 0; i < count; i++)
        add(frame, extents[i]);
    if (bytes && offset + bytes == end)
        frame->padding_bytes = head->object_bytes - head->head_bytes - end;
    if (frame->padding_bytes)
        add_tail(frame);
    return KVSTOW_OK;
}
