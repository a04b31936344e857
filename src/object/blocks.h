/* Protects the blocks of a payload, and checks them: with checksums, or with the head's cipher,
 * which encrypts and decrypts them where they lie. Either way a block is valid only at its own
 * place in its own object. Threads may work on different blocks at once. */
#ifndef KVS_OBJECT_BLOCKS_H
#define KVS_OBJECT_BLOCKS_H

#include "object/head.h"

/* The checksum of an entry of the block table. Entry 0 is the description. */
uint64_t kvs_entry_checksum(const kvs_head *head, uint64_t entry_index, const unsigned char *stored,
                            uint64_t bytes);

void kvs_block_protect(kvs_head *head, size_t index, unsigned char *stored);

/* The same for the blocks that lie wholly in a range of a plain payload, or for all of a tiled one.
 * With a cipher, the range is one extent. */
void kvs_blocks_protect(kvs_head *head, uint64_t offset, const kvs_extent *extents, size_t count);

/* Encrypts protected blocks once more: those that start in a raw range, which lie back to back at
 * `stored`. Fails if one has changed, since its nonce must never serve for other bytes. */
kvstow_status kvs_blocks_encrypt_again(const kvs_head *head, uint64_t offset, uint64_t bytes,
                                       unsigned char *stored);

/* KVSTOW_DAMAGED unless the blocks [first, end) are as they were written. The extents begin at
 * `stored_offset`. */
kvstow_status kvs_blocks_open(const kvs_head *head, size_t first, size_t end,
                              uint64_t stored_offset, const kvs_extent *extents);

/* The same for a window of a plain payload, which must be made of whole blocks. Windows that start
 * and end at multiples of KVS_BLOCK_BYTES, or with the payload, always are. */
kvstow_status kvs_blocks_open_window(const kvs_head *head, uint64_t offset,
                                     const kvs_extent *extents, size_t count);

#endif
