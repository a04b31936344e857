/* The checksums and the encryption of a payload's blocks. */
#include "object/blocks.h"

#include "object/checksum.h"
#include "os/assert.h"
#include "os/memory.h"
#include "os/report.h"

/* What a checksum is seeded with, and what the cipher authenticates with a block. */
typedef struct place {
    kvs_digest key;
    uint64_t kind, start, entry_index;
} place;

static place place_of(const kvs_head *head, uint64_t entry_index)
{
    return (place){head->key, head->kind, head->start, entry_index};
}

static uint64_t seed_of(const kvs_head *head, uint64_t entry_index)
{
    place where = place_of(head, entry_index);
    return kvs_checksum(0, &where, sizeof where);
}

/* The head has the object's nonce itself, as entry 0. */
static kvs_nonce nonce_of(const kvs_head *head, uint64_t entry_index)
{
    kvs_nonce nonce = head->nonce;
    for (size_t i = 0; i < sizeof entry_index; i++)
        nonce.bytes[sizeof nonce - sizeof entry_index + i] ^= (unsigned char)(entry_index >> 8 * i);
    return nonce;
}

uint64_t kvs_entry_checksum(const kvs_head *head, uint64_t entry_index, const unsigned char *stored,
                            uint64_t bytes)
{
    return kvs_checksum(seed_of(head, entry_index), stored, bytes);
}

static kvs_tag encrypt_block(const kvs_head *head, size_t index, unsigned char *stored)
{
    place where = place_of(head, index + 1);
    kvs_nonce nonce = nonce_of(head, index + 1);
    return kvs_encrypt(head->cipher, &nonce, &where, sizeof where,
                       (kvs_extent){stored, head->blocks[index].stored_bytes});
}

static bool decrypt_block(const kvs_head *head, size_t index, unsigned char *stored)
{
    place where = place_of(head, index + 1);
    kvs_nonce nonce = nonce_of(head, index + 1);
    const kvs_block *block = &head->blocks[index];
    return kvs_decrypt(head->cipher, &nonce, &where, sizeof where,
                       (kvs_extent){stored, block->stored_bytes}, &block->tag);
}

typedef struct window {
    const kvs_extent *extents;
    uint64_t offset; /* Of extents[0], in the stored payload. */
} window;

/* Moves on to the extent in which a block starts, and tells how far into it. */
static uint64_t reach(window *range, const kvs_block *block)
{
    for (; range->offset + range->extents->bytes <= block->stored_offset; range->extents++)
        range->offset += range->extents->bytes;
    return block->stored_offset - range->offset;
}

static uint64_t sum_block(window *range, const kvs_head *head, size_t index)
{
    uint64_t skip = reach(range, &head->blocks[index]);
    return kvs_checksum_extents(seed_of(head, index + 1), range->extents, skip,
                                head->blocks[index].stored_bytes);
}

static bool ends_by(const kvs_head *head, size_t index, uint64_t end)
{
    return index < head->block_count &&
           head->blocks[index].stored_offset + head->blocks[index].stored_bytes <= end;
}

void kvs_block_protect(kvs_head *head, size_t index, unsigned char *stored)
{
    kvs_block *block = &head->blocks[index];
    if (head->cipher)
        block->tag = encrypt_block(head, index, stored);
    else
        block->checksum = kvs_entry_checksum(head, index + 1, stored, block->stored_bytes);
    block->is_protected = true;
}

void kvs_blocks_protect(kvs_head *head, uint64_t offset, const kvs_extent *extents, size_t count)
{
    KVS_ASSERT(!head->cipher || count == 1);
    window range = {extents, offset};
    uint64_t end = offset + kvs_extents_bytes(extents, count);
    for (size_t i = kvs_head_first_block(head, offset); ends_by(head, i, end); i++) {
        kvs_block *block = &head->blocks[i];
        if (head->cipher)
            block->tag = encrypt_block(head, i, extents->memory + (block->offset - offset));
        else
            block->checksum = sum_block(&range, head, i);
        block->is_protected = true;
    }
}

kvstow_status kvs_blocks_encrypt_again(const kvs_head *head, uint64_t offset, uint64_t bytes,
                                       unsigned char *stored)
{
    size_t end = kvs_head_first_block(head, offset + bytes);
    for (size_t i = kvs_head_first_block(head, offset); i < end; i++) {
        kvs_tag tag = encrypt_block(head, i, stored);
        if (memcmp(&tag, &head->blocks[i].tag, sizeof tag) != 0)
            return KVS_FAIL(KVSTOW_DAMAGED, "the state changed while its object was written");
        stored += head->blocks[i].stored_bytes;
    }
    return KVSTOW_OK;
}

/* The cipher needs a block in one piece, so one that spans extents passes through other memory. */
static kvstow_status decrypt_in(window *range, const kvs_head *head, size_t index)
{
    uint64_t skip = reach(range, &head->blocks[index]), bytes = head->blocks[index].stored_bytes;
    if (bytes <= range->extents->bytes - skip)
        return decrypt_block(head, index, range->extents->memory + skip) ? KVSTOW_OK
                                                                         : KVSTOW_DAMAGED;
    unsigned char *joined = kvs_allocate(bytes, 1);
    if (!joined)
        return KVSTOW_NO_MEMORY;
    kvs_extents_gather(range->extents, skip, bytes, joined);
    bool is_sound = decrypt_block(head, index, joined);
    kvs_extents_scatter(range->extents, skip, bytes, joined);
    kvs_free(joined);
    return is_sound ? KVSTOW_OK : KVSTOW_DAMAGED;
}

static kvstow_status open_block(window *range, const kvs_head *head, size_t index)
{
    if (head->cipher)
        return decrypt_in(range, head, index);
    return sum_block(range, head, index) == head->blocks[index].checksum ? KVSTOW_OK
                                                                         : KVSTOW_DAMAGED;
}

kvstow_status kvs_blocks_open(const kvs_head *head, size_t first, size_t end,
                              uint64_t stored_offset, const kvs_extent *extents)
{
    window range = {extents, stored_offset};
    for (size_t i = first; i < end; i++) {
        kvstow_status status = open_block(&range, head, i);
        if (status == KVSTOW_DAMAGED)
            kvs_set_message("block %zu, of region %" PRIu32 ", %s", i + 1, head->blocks[i].region,
                            head->cipher ? "is damaged or forged" : "does not match its checksum");
        if (status)
            return status;
    }
    return KVSTOW_OK;
}

kvstow_status kvs_blocks_open_window(const kvs_head *head, uint64_t offset,
                                     const kvs_extent *extents, size_t count)
{
    uint64_t end_offset = offset + kvs_extents_bytes(extents, count), covered = offset;
    size_t first = kvs_head_first_block(head, offset), end = first;
    for (; ends_by(head, end, end_offset); end++)
        covered += head->blocks[end].bytes;
    if (covered != end_offset)
        return KVS_FAIL(KVSTOW_DAMAGED,
                        "bytes %" PRIu64 " to %" PRIu64 " of the payload are not whole blocks",
                        offset, end_offset);
    return kvs_blocks_open(head, first, end, offset, extents);
}
