/* The store: what its files share.
 *
 * Locks are taken in this order, and any of them may be left out:
 *
 *     follow_lock  ->  lock  ->  the lock inside a pool of either kind, an arena or a lower tier
 *
 * `lock` guards the store, its RAM tier, claims, operations and queue. It is never held across a
 * copy, a call that reaches a disk or a network, or a line of the log, so the engine's thread may
 * always take it. `follow_lock` is held while purges are read from the disk. `log_lock` is held
 * only around the host's callback. */
#ifndef KVS_STORE_STORE_H
#define KVS_STORE_STORE_H

#include "os/pool.h"
#include "os/report.h"
#include "os/thread.h"
#include "tier/disk.h"
#include "tier/ram.h"
#include "tier/remote.h"

/* The tiers, nearest first. */
typedef enum kvs_level {
    KVS_RAM,
    KVS_DISK,
    KVS_REMOTE,
    KVS_LEVELS
} kvs_level;

/* Each tier has its own threads, so that a slow tier holds up no work on a nearer one. */
typedef enum kvs_pool_kind {
    KVS_PARTS,   /* Copy parts of parks into the tier. */
    KVS_RESUMES, /* Run resumes that need the tier, and none beyond it. */
    KVS_READS,
    KVS_WRITES,
    KVS_FINDS,
    KVS_POOL_KINDS
} kvs_pool_kind;

struct kvstow_store {
    atomic_size_t references; /* The caller's, and one for each hit and operation. */
    uint64_t process_id;
    uint64_t minimum_tokens, write_timeout_ms, remote_timeout_ms;
    bool compresses;          /* The regions that declare their element type. */
    const kvs_digest *secret; /* NULL, `secret_digest`, or the cipher's naming secret. */
    kvs_digest secret_digest;
    const kvs_cipher *cipher; /* NULL, or `own_cipher`. */
    kvs_cipher own_cipher;

    kvs_logger logger; /* It calls `host_logger` until the store is closed. */
    kvs_logger host_logger;
    kvs_mutex log_lock;

    kvstow_copier *copier;
    kvs_ram *ram;
    kvs_pool *pools[KVS_LEVELS][KVS_POOL_KINDS];
    struct kvs_queue *queue;

    /* The tiers below RAM, each of which may be NULL, and what only they need. */
    kvs_disk_tier *disk;
    kvs_remote *remote;
    bool has_lower_tier;
    struct kvs_bypass_buffers *bypass_buffers;
    kvs_mutex follow_lock; /* Guards changes to the mark. */
    _Atomic uint64_t purge_mark;
    atomic_size_t late_finds; /* Given up at their deadline, and still under way. */
    kvs_thread closer;

    kvs_mutex lock;
    kvs_condition changed;
    bool closing, closed, freed;
    size_t calls;   /* Between kvs_store_enter and kvs_store_leave. */
    size_t purging; /* Purges between their first and their last pass over RAM. */
    uint64_t purge_passes;
    size_t putting;         /* Puts to the remote store that are under way. */
    uint64_t putting_bytes; /* Their buffers. */
    kvs_link operations;    /* Those that may still touch the caller's buffers. */
    kvs_link claims, found_states;
    kvs_link event_logs;
    kvstow_store_stats stats;
};

/* Every call that uses the store's insides runs between these two, and close waits for it.
 * KVSTOW_CLOSED once closing has begun or in a forked child; KVSTOW_INVALID for NULL. */
kvstow_status kvs_store_enter(kvstow_store *store);
void kvs_store_leave(kvstow_store *store);

/* In a forked child the lock may be held for ever, and the threads are gone. */
kvstow_status kvs_store_check_process(const kvstow_store *store);

kvstow_store *kvs_store_retain(kvstow_store *store);
void kvs_store_release(kvstow_store *store);

/* Whether its parks of this layout are compressed. */
static inline bool kvs_store_compresses(const kvstow_store *store, const kvstow_layout *layout)
{
    return store->compresses && layout->spec.element_types;
}

/* The level of a slice's `tier`, which is NULL for RAM. */
static inline kvs_level kvs_level_of(const kvs_tier *tier)
{
    return !tier ? KVS_RAM : tier->bit == KVSTOW_TIER_DISK ? KVS_DISK : KVS_REMOTE;
}

#endif
