/* What the store asks of a tier below RAM. Every call may block, and is made without the store's
 * lock, from any thread. The disk has all of these calls. The remote tier has those for reading,
 * and tier/remote.h has the rest of it. */
#ifndef KVS_TIER_TIER_H
#define KVS_TIER_TIER_H

#include "copy/extent.h"
#include "index/path.h"
#include "os/memory.h"

/* Payloads are checksummed in blocks, cut at region ends and at multiples of this. */
#define KVS_BLOCK_BYTES ((uint64_t)256 * 1024)

typedef enum kvs_object_kind {
    KVS_SEGMENT,
    KVS_CHECKPOINT
} kvs_object_kind;

/* A segment holds the tokens [start, end) of one chunk; its payload is empty if the layout has no
 * rows. A checkpoint has start == end. index/layout.h describes the payloads. */
typedef struct kvs_object {
    kvs_object_kind kind;
    uint64_t start, end;
    uint64_t matched; /* A segment agrees with the prompt up to here: start < matched <= end. */
    uint64_t payload_bytes;
    kvs_digest key; /* The tier's own name for it. Only the tier reads it. */
} kvs_object;

/* What a tier has of one prompt. */
typedef struct kvs_holding {
    /* Rising in `start` and in `matched`. They may overlap, and damage may leave gaps. */
    kvs_object *segments;
    size_t segment_count;
    kvs_object *checkpoints; /* All that lie on the prompt, rising. */
    size_t checkpoint_count;
    void *lease; /* Keeps all of these from eviction, by any process. NULL if not asked for. */
} kvs_holding;

/* Frees its arrays, and leaves it empty. The lease is the caller's to release. */
static inline void kvs_holding_free(kvs_holding *holding)
{
    kvs_free(holding->segments);
    kvs_free(holding->checkpoints);
    *holding = (kvs_holding){0};
}

/* An object to write, with what each region has in its payload. */
typedef struct kvs_new_object {
    kvs_object_kind kind;
    uint64_t start, end;
    const uint64_t *region_bytes; /* Checkpoints only. */
} kvs_new_object;

/* A purge, as kvstow_purge describes it. */
typedef struct kvs_purge {
    const kvs_digest *layout; /* NULL: every layout, when the tier has lost track of purges. */
    const kvs_prompt *prompt; /* NULL: the whole layout. */
    uint64_t position;
} kvs_purge;

/* Tells slow calls that nobody waits for them any more. Either flag will do. */
typedef struct kvs_stop {
    const atomic_bool *asked; /* May be NULL. */
    atomic_bool given_up;
} kvs_stop;

typedef struct kvs_tier kvs_tier;
typedef struct kvs_reader kvs_reader;
typedef struct kvs_write_batch kvs_write_batch;

typedef struct kvs_tier_calls {
    /* Frees the tier. Its leases, readers and batches have ended. */
    void (*close)(kvs_tier *tier);

    /* KVSTOW_PENDING if the tier is too busy to answer as soon as a find needs. */
    kvstow_status (*match)(kvs_tier *tier, const kvs_path *path, bool lease, kvs_holding *holding);
    void (*release)(kvs_tier *tier, void *lease);

    /* A hit ended at `position`, in whatever tier: counts the use. It need not be durable. */
    void (*use)(kvs_tier *tier, const kvs_path *path, uint64_t position);

    /* Reading. An object that is missing or fails verification gives KVSTOW_DAMAGED: it is counted
     * and no later match has it. `region_bytes` gets each region's share of the payload. */
    kvstow_status (*open)(kvs_tier *tier, const kvs_path *path, const kvs_object *object,
                          uint64_t *region_bytes, kvs_reader **reader);
    /* Reads and verifies a window of the payload; several threads may at once. The window starts
     * at a multiple of KVS_BLOCK_BYTES and ends at one or with the payload. Extents start on a
     * granule, only the last may end inside one, and the rest of that granule may be written.
     * `stop` may be NULL. */
    kvstow_status (*read)(kvs_reader *reader, uint64_t offset, const kvs_extent *extents,
                          size_t extent_count, const kvs_stop *stop);
    void (*close_reader)(kvs_reader *reader);

    /* Writing. `begin` reserves room for objects of one path, evicting what it must but nothing
     * that they rest on, or fails with KVSTOW_NO_ROOM and evicts nothing. The path is borrowed
     * until the batch ends. The objects rise, and a checkpoint comes last. */
    kvstow_status (*begin)(kvs_tier *tier, const kvs_path *path, const kvs_new_object *objects,
                           size_t count, kvs_write_batch **batch);
    /* Writes part of object `index`'s payload; several threads may at once, in any order, and each
     * byte comes once. Windows such as `read` takes are the fast case; any other range works. */
    kvstow_status (*write)(kvs_write_batch *batch, size_t index, uint64_t offset,
                           const kvs_extent *extents, size_t extent_count);
    /* Makes all the objects durable and visible, drops segments that they cover, thins checkpoints
     * and ends the batch, whatever it returns. KVSTOW_PURGED, with nothing published, if a purge
     * after `purge_mark` cuts the path before the last object's end. */
    kvstow_status (*commit)(kvs_write_batch *batch, uint64_t purge_mark);
    void (*abort)(kvs_write_batch *batch);

    /* Calls `apply`, without locks, for each purge by another store after *purge_mark, and then
     * moves the mark past them and past this store's own. Cheap when there is none. With a NULL
     * `apply` it only moves the mark. */
    kvstow_status (*follow_purges)(kvs_tier *tier, uint64_t *purge_mark,
                                   void (*apply)(void *context, const kvs_purge *purge),
                                   void *context);

    /* As the public calls, KVSTOW_MISS included. A purge's path has no prompt and no chain if it is
     * of the whole layout. */
    kvstow_status (*purge)(kvs_tier *tier, const kvs_path *path, uint64_t position);
    kvstow_status (*remove)(kvs_tier *tier, const kvs_path *path);
    kvstow_status (*set_pin)(kvs_tier *tier, const kvs_path *path, bool pinned);

    /* Adds the tier's own figures. */
    void (*add_stats)(kvs_tier *tier, kvstow_store_stats *stats);
} kvs_tier_calls;

/* The first member of each tier's own struct. */
struct kvs_tier {
    const kvs_tier_calls *calls;
    kvstow_tier bit;
    uint64_t window_bytes; /* What one read should take where memory allows: whole blocks. */
};

#endif
