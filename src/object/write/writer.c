/* Writes a payload that needs no coding, in any order, and then its head. */
#include "object/write/writer.h"

#include "object/blocks.h"
#include "object/checksum.h"
#include "os/memory.h"
#include "os/report.h"

static kvstow_status emit(const kvs_object_writer *writer, unsigned char *head_bytes,
                          uint64_t offset, const kvs_extent *extents, size_t count)
{
    kvs_frame frame;
    kvstow_status status =
        kvs_frame_range(&frame, &writer->head, head_bytes, offset, extents, count);
    if (!status) {
        memmove(frame.tail, frame.loose.memory, frame.loose.bytes);
        status = writer->sink.write(writer->sink.context, frame.offset, frame.extents, frame.count);
    }
    kvs_free(frame.extents);
    return status;
}

static kvstow_status protect_written(kvs_object_writer *writer, size_t index, unsigned char *buffer)
{
    kvs_head *head = &writer->head;
    const kvs_block *block = &head->blocks[index];
    kvs_extent stored = {buffer, block->bytes};
    kvstow_status status =
        writer->sink.read_back(writer->sink.context, kvs_head_locate(head, block->offset), stored);
    if (!status)
        status = kvs_fragments_decrypt(&writer->fragments, head, block, buffer);
    if (status)
        return status;
    kvs_block_protect(head, index, buffer);
    return head->cipher ? emit(writer, NULL, block->offset, &stored, 1) : KVSTOW_OK;
}

/* Blocks that came in parts have no checksum or tag yet. */
static kvstow_status protect_the_rest(kvs_object_writer *writer)
{
    kvs_aligned_buffer buffer = {0};
    kvstow_status status = KVSTOW_OK;
    for (size_t i = 0; i < writer->head.block_count && !status; i++) {
        if (writer->head.blocks[i].is_protected)
            continue;
        if (!buffer.block)
            status = kvs_aligned_buffer_allocate(&buffer, KVS_BLOCK_BYTES);
        if (!status)
            status = protect_written(writer, i, buffer.bytes);
    }
    kvs_free(buffer.block);
    return status;
}

/* Writes the head, and after it the extents: the whole payload, or nothing. */
static kvstow_status seal(kvs_object_writer *writer, const kvs_extent *extents, size_t count)
{
    kvs_aligned_buffer buffer = {0};
    kvstow_status status = protect_the_rest(writer);
    if (!status)
        status = kvs_aligned_buffer_allocate(&buffer, writer->head.head_bytes);
    if (!status) {
        kvs_head_encode(&writer->head, buffer.bytes);
        status = emit(writer, buffer.bytes, 0, extents, count);
    }
    kvs_free(buffer.block);
    writer->is_whole = !status;
    return status;
}

kvstow_status kvs_object_write(kvs_object_writer *writer, uint64_t offset,
                               const kvs_extent *extents, size_t count)
{
    kvs_head *head = &writer->head;
    uint64_t bytes = kvs_extents_bytes(extents, count);
    if (!bytes)
        return KVSTOW_OK;
    kvs_blocks_protect(head, offset, extents, count);
    if (!offset && bytes == head->stored_payload_bytes)
        return seal(writer, extents, count);
    kvstow_status status = head->cipher
                               ? kvs_fragments_encrypt(&writer->fragments, head, offset, *extents)
                               : KVSTOW_OK;
    if (!status)
        status = emit(writer, NULL, offset, extents, count);
    if (status || atomic_fetch_add(&writer->given_bytes, bytes) + bytes < head->payload_bytes)
        return status;
    return seal(writer, NULL, 0);
}

kvstow_status kvs_object_finish(kvs_object_writer *writer)
{
    if (writer->is_whole)
        return KVSTOW_OK;
    if (writer->head.payload_bytes)
        return KVS_FAIL(KVSTOW_IO_ERROR, "an object was not wholly written");
    return seal(writer, NULL, 0);
}
