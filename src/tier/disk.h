/* The disk tier: objects in a folder that several processes may share. Its calls are in a table so
 * that the store also builds without it. */
#ifndef KVS_TIER_DISK_H
#define KVS_TIER_DISK_H

#include "object/write/writer.h"
#include "os/report.h"
#include "tier/slice.h"

/* Payloads in RAM are read and written in windows of this size, by so many threads at once. */
#define KVS_DISK_WINDOW_BYTES (16 * KVS_BLOCK_BYTES)
#define KVS_DISK_THREADS 16

typedef struct kvs_disk_options {
    const char *dir;
    uint64_t quota_bytes; /* 0: the folder's own. */
    uint64_t floor_bytes;
    uint64_t kept_checkpoints;
    const kvs_digest *secret; /* NULL without one. Borrowed, like the logger. */
    const kvs_cipher *cipher; /* Likewise. */
    const kvs_logger *logger;
} kvs_disk_options;

typedef struct kvs_disk_tier kvs_disk_tier;

/* One conversation on its way to the disk. */
typedef struct kvs_outgoing {
    /* Its user sets these, and lends them until the end. */
    const kvs_path *path;
    uint64_t tokens;
    const uint64_t *region_bytes; /* Of the checkpoint at `tokens`; NULL without one. */
    bool compresses;              /* Its payloads are tiled, by write_tiles or adopt_tiles. */
    /* Instead: only those that use_tiles is called for. Their heads' sizes are then not known when
     * room is reserved, so it may evict for up to a granule more of each than it needs. */
    bool may_compress;

    kvs_slices slices;   /* The objects that the disk lacks. */
    kvs_failure failure; /* A conversation that has one is left out from then on. */
    struct kvs_group_member *member;
    kvs_disk_tier *disk;
} kvs_outgoing;

/* So many hits ended at this position, in whatever tier. */
typedef struct kvs_disk_use {
    const kvs_path *path;
    uint64_t position;
    uint32_t count;
} kvs_disk_use;

typedef struct kvs_disk_uses {
    const kvs_disk_use *items;
    size_t count;
} kvs_disk_uses;

typedef struct kvs_disk_calls {
    /* Frees the tier. Its leases, readers and writes have ended. */
    void (*close)(kvs_disk_tier *disk);

    /* KVSTOW_PENDING if the tier is too busy to answer as soon as a find needs. */
    kvstow_status (*match)(kvs_disk_tier *disk, const kvs_path *path, bool lease,
                           kvs_holding *holding);
    void (*release)(kvs_disk_tier *disk, void *lease);

    /* Counts uses, not durably. */
    void (*use)(kvs_disk_tier *disk, kvs_disk_uses uses);

    /* Writing. Conversations that begin together share their locks and syncs, and stay in place
     * until they end together. `begin` lists what each lacks and reserves room for it, evicting
     * what it must but nothing that they rest on. One that gets KVSTOW_NO_ROOM has evicted nothing.
     * One that gets KVSTOW_PENDING must wait for an earlier one: begin it again after the end.
     * `uses` are counted before anything is evicted. */
    void (*begin)(kvs_disk_tier *disk, kvs_outgoing *group, size_t count, kvs_disk_uses uses);
    /* These do for slice `index` what their namesakes in object/write/writer.h do. */
    kvstow_status (*use_tiles)(const kvs_outgoing *outgoing, size_t index);
    kvstow_status (*write)(const kvs_outgoing *outgoing, size_t index, uint64_t offset,
                           const kvs_extent *extents, size_t extent_count);
    kvstow_status (*write_tiles)(const kvs_outgoing *outgoing, size_t index,
                                 const kvs_object_supply *supply, uint64_t offset, uint64_t bytes,
                                 unsigned char *buffer);
    uint64_t (*adopt_tiles)(const kvs_outgoing *outgoing, size_t index, const kvs_tiles *tiles);
    /* Makes the objects of those without a failure durable and visible, drops segments that they
     * cover, thins checkpoints, and frees the slices. One gets KVSTOW_PURGED, with nothing
     * published, if a purge after `purge_mark` cuts it. */
    void (*end)(kvs_outgoing *group, size_t count, uint64_t purge_mark);

    /* False only if follow_purges has nothing to do. It takes no lock, and never waits. */
    bool (*has_purges)(kvs_disk_tier *disk, uint64_t purge_mark);
    /* Calls `apply`, without locks, for each purge by another store after *purge_mark, and then
     * moves the mark past them and past this store's own. Cheap when there is none. With a NULL
     * `apply` it only moves the mark. */
    kvstow_status (*follow_purges)(kvs_disk_tier *disk, uint64_t *purge_mark,
                                   void (*apply)(void *context, const kvs_purge *purge),
                                   void *context);

    /* As the public calls, KVSTOW_MISS included. A purge's path has no prompt and no chain if it is
     * of the whole layout. */
    kvstow_status (*purge)(kvs_disk_tier *disk, const kvs_path *path, uint64_t position);
    kvstow_status (*remove)(kvs_disk_tier *disk, const kvs_path *path);
    kvstow_status (*set_pin)(kvs_disk_tier *disk, const kvs_path *path, bool pinned);

    /* Adds its figures: the last that it saw, if the folder is busy or stalled. */
    void (*add_stats)(kvs_disk_tier *disk, kvstow_store_stats *stats);
} kvs_disk_calls;

struct kvs_disk_tier {
    kvs_tier tier;
    const kvs_disk_calls *calls;
    const kvs_cipher *cipher; /* With one, `write` encrypts its one extent in place. */
};

kvstow_status kvs_disk_open(const kvs_disk_options *options, kvs_disk_tier **tier);

#endif
