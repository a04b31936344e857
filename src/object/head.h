/* An object's head, which says whose state it holds and how the payload is cut into blocks.
 *
 * An object is its head (header, block table, description, zeros), its payload and zeros; the head
 * and the whole are multiples of KVS_GRANULE_BYTES. docs/format.md has the bytes. Nothing here does
 * I/O: plan a head and give it to write/writer.h, or get one from reader.h and check that it fits.
 */
#ifndef KVS_OBJECT_HEAD_H
#define KVS_OBJECT_HEAD_H

#include "object/fields.h"

#define KVS_FORMAT_VERSION 1
#define KVS_HEADER_BYTES 256
#define KVS_ENTRY_BYTES 32

/* Every function that fills a head leaves it fit for kvs_head_free, whatever it returns. */
void kvs_head_free(kvs_head *head);

/* A segment, a checkpoint or a pin on a path. Only a checkpoint needs `region_bytes`. */
kvstow_status kvs_head_plan(kvs_head *head, kvs_head_kind kind, const kvs_path *path,
                            uint64_t start, uint64_t end, const uint64_t *region_bytes);

/* An object without payload that holds the whole spec, name and recompute cost too. */
kvstow_status kvs_head_plan_layout(kvs_head *head, const kvstow_layout *layout,
                                   const kvs_digest *secret);
kvs_digest kvs_layout_key(const kvs_digest *secret, const kvs_digest *layout);

/* The record of a purge. Its stretch is the prompt up to and with the token at `start`, the purge's
 * position; it is empty for a whole layout. The caller may set `parent`. */
kvstow_status kvs_head_plan_purge(kvs_head *head, const kvs_purge *purge);
kvs_purge kvs_head_purge(const kvs_head *head);

/* Cuts a planned payload into tiles. Until they are written, the stored sizes are upper bounds. */
kvstow_status kvs_head_use_tiles(kvs_head *head);

/* The most by which that can lengthen the object. */
uint64_t kvs_head_tiling_bytes(const kvs_head *head);

/* Has a planned object encrypted, which changes none of its sizes. Accepts NULL. */
void kvs_head_use_cipher(kvs_head *head, const kvs_cipher *cipher);

/* Sets the object's sizes for a payload that takes so many bytes. */
void kvs_head_set_stored_bytes(kvs_head *head, uint64_t stored_payload_bytes);

/* The first block that starts at or after a raw offset, or the count. */
size_t kvs_head_first_block(const kvs_head *head, uint64_t offset);

/* Where the byte at a raw offset of the payload, or the payload's end, lies in the object. In a
 * tiled payload only the start of a tile has a place. */
uint64_t kvs_head_locate(const kvs_head *head, uint64_t offset);

/* Writes all `head_bytes`, once every block is protected (blocks.h). */
void kvs_head_encode(const kvs_head *head, unsigned char *bytes);

/* Checks the first KVS_HEADER_BYTES of an object that has `most_bytes` at most, and tells how long
 * its head is. KVSTOW_DAMAGED, or KVSTOW_UNSUPPORTED for a sound header of a newer format. */
kvstow_status kvs_head_measure(const unsigned char *bytes, uint64_t most_bytes,
                               uint64_t *head_bytes);

/* Checks and reads a head from the first `byte_count` bytes of an object. It allocates no more than
 * a small multiple of them. The statuses are those of kvs_head_measure. With a `cipher`, all that
 * it cannot authenticate is KVSTOW_DAMAGED, a newer header too; without one, an encrypted object is
 * KVSTOW_UNSUPPORTED. */
kvstow_status kvs_head_decode(kvs_head *head, const kvs_cipher *cipher, const unsigned char *bytes,
                              uint64_t byte_count);

/* Whether the key is that of the description, under this secret. */
bool kvs_head_has_true_key(const kvs_head *head, const kvs_digest *secret);

/* The key of the first `position` tokens, from `chunk_start` to `end`. */
kvs_digest kvs_head_key_at(const kvs_head *head, const kvs_digest *secret, uint64_t position);

/* The position up to which a head agrees with the path; 0 if it is under another parent. */
uint64_t kvs_head_common(const kvs_head *head, const kvs_path *path);

/* KVSTOW_DAMAGED unless a segment's or checkpoint's payload has the shape that the layout gives it.
 * `region_bytes` is NULL, or gets each region's share. */
kvstow_status kvs_head_check_shape(const kvs_head *head, const kvstow_layout *layout,
                                   uint64_t *region_bytes);

/* The same, and it must belong to the path and agree with its prompt up to `matched`. */
kvstow_status kvs_head_check_fit(const kvs_head *head, const kvs_path *path, uint64_t matched,
                                 uint64_t *region_bytes);

#endif
