/* Turns state into the bytes of an object: checksums or encryption, head and padding. It is the
 * only writer, for a folder, a bucket and a conversation file alike. */
#ifndef KVS_OBJECT_WRITE_WRITER_H
#define KVS_OBJECT_WRITE_WRITER_H

#include "copy/tiles.h"
#include "object/reader.h"
#include "object/recut.h"
#include "object/write/fragments.h"

/* Where an object's bytes go. The head comes with or after the last. Each byte comes once, but for
 * those of an encrypted block that the writer was given in parts. */
typedef struct kvs_object_sink {
    kvstow_status (*write)(void *context, uint64_t offset, const kvs_extent *extents, size_t count);
    /* Gives back written bytes. Only a writer that is given parts of blocks needs it. */
    kvstow_status (*read_back)(void *context, uint64_t offset, kvs_extent into);
    void *context;
} kvs_object_sink;

/* Starts zeroed. Its user plans the head, gives it any cipher, sets the sink, and calls
 * kvs_object_writer_free. */
typedef struct kvs_object_writer {
    kvs_head head;
    kvs_object_sink sink;
    atomic_uint_fast64_t given_bytes;
    bool is_whole;
    kvs_fragments fragments;
    struct kvs_tile_order *order; /* Of a tiled payload. */
} kvs_object_writer;

void kvs_object_writer_free(kvs_object_writer *writer);

/* Writes a range of a plain payload; several threads may at once, in any order, and each byte comes
 * once. Whole blocks are the fast case, and a whole payload takes one write of the sink. With a
 * cipher the range must be one extent, which is encrypted where it lies. */
kvstow_status kvs_object_write(kvs_object_writer *writer, uint64_t offset,
                               const kvs_extent *extents, size_t count);

/* ---- Tiled payloads ------------------------------------------------------------------------ */

/* A tiled payload is written in windows: the tiles that start in so many raw bytes, unless the
 * caller chooses more. */
#define KVS_TILE_WINDOW_BYTES KVS_MIB

/* The memory that one window is made in. It starts on a granule, and is whole granules. */
#define KVS_BUFFER_BYTES_FOR(window_bytes)                                                         \
    ((window_bytes) + 5 * KVS_TILE_BYTES + 2 * KVS_GRANULE_BYTES)
#define KVS_TILE_BUFFER_BYTES KVS_BUFFER_BYTES_FOR(KVS_TILE_WINDOW_BYTES)

/* Where the state of an object comes from. */
typedef struct kvs_object_supply {
    kvs_copy_fn copy; /* Gives raw state, which is then coded as `element_types` say. */
    void *context;
    const uint32_t *element_types; /* By region. NULL for a plain payload. */
    const kvs_tiles *tiles;        /* NULL, or the very tiles, which are then copied instead. */
} kvs_object_supply;

/* Makes a planned payload a tiled one. An empty one stays plain. */
kvstow_status kvs_object_use_tiles(kvs_object_writer *writer);

/* Writes the window of `bytes` at `offset`. Threads may code and write windows at once, but a
 * window's place is known only when those before it are coded: so begin them in order, and skip
 * none. The supply may keep the window's raw state in the buffer itself, from KVS_GRANULE_BYTES on:
 * tiles overwrite only what it will not be asked for again. */
kvstow_status kvs_object_write_tiles(kvs_object_writer *writer, const kvs_object_supply *supply,
                                     uint64_t offset, uint64_t bytes, unsigned char *buffer);

/* Instead of windows: takes tiles that lie in order for the payload, and returns their length. All
 * of them then go to one call of kvs_object_write. The object must have no cipher. */
uint64_t kvs_object_adopt_tiles(kvs_object_writer *writer, const kvs_tiles *tiles);

/* Makes the tiles of a window of KVS_TILE_WINDOW_BYTES once more, in clear, at the buffer's start.
 */
kvstow_status kvs_object_remake_tiles(kvs_head *head, const kvs_object_supply *supply,
                                      uint64_t offset, unsigned char *buffer, uint64_t *bytes);

/* ---- Either kind --------------------------------------------------------------------------- */

/* Writes all of a planned object on this thread, tiled if the supply has element types, and
 * finishes it. The supply is asked for rising ranges, but may be asked again for the start of a
 * tile. */
kvstow_status kvs_object_write_all(kvs_object_writer *writer, const kvs_object_supply *supply,
                                   unsigned char *buffer);

/* After the last write: writes an object that has no payload, and fails if bytes are missing. */
kvstow_status kvs_object_finish(kvs_object_writer *writer);

#endif
