/* A claim is how a hit, a park or a queued job tells the store which prefix it rests on. It can
 * keep what RAM has of that prefix from eviction, and learns of any purge that cuts it. */
#ifndef KVS_STORE_CLAIM_H
#define KVS_STORE_CLAIM_H

#include "store/store.h"

typedef struct kvs_claim {
    kvs_link link;
    kvstow_layout *layout; /* NULL until it is staked, and after it is dropped. */
    kvs_prompt *prompt;
    uint64_t tokens; /* A purge lowers it to what is left. */
    bool purged;
    kvs_hold hold;
} kvs_claim;

/* ---- With the store's lock ------------------------------------------------------------------ */

/* It holds nothing yet. */
void kvs_claim_stake(kvstow_store *store, kvs_claim *claim, const kvstow_layout *layout,
                     const kvs_prompt *prompt, uint64_t tokens);

/* Holds what RAM now has of the claim, and the checkpoint at its end if that is wanted. */
void kvs_claim_hold(kvstow_store *store, kvs_claim *claim, bool checkpoint);

/* Accepts a claim that was never staked. */
void kvs_claim_drop(kvstow_store *store, kvs_claim *claim);

/* KVSTOW_PURGED, with its message, if a purge has cut it. */
kvstow_status kvs_claim_check(const kvs_claim *claim);

/* Whether `other` has the claim's first `tokens`, which are not 0. */
bool kvs_claim_shares(const kvs_claim *other, const kvs_claim *claim, uint64_t tokens);

/* ---- Without it ----------------------------------------------------------------------------- */

/* Drops what was purged from RAM, and cuts the claims on it. */
void kvs_store_purge_ram(kvstow_store *store, const kvs_purge *purge);

/* Does the same for what other processes have purged from the disk, and gives the disk's mark. */
kvstow_status kvs_store_follow_purges(kvstow_store *store, uint64_t *mark);

#endif
