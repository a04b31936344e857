/* A claim is how a hit, a park or a queued write tells the store which prefix it rests on. It keeps
 * what RAM has of that prefix from eviction, and learns of any purge that cuts it. Every call here
 * needs the store's lock. */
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

/* It holds nothing yet. */
void kvs_claim_stake(kvstow_store *store, kvs_claim *claim, const kvstow_layout *layout,
                     const kvs_prompt *prompt, uint64_t tokens);

/* Holds what RAM now has of the claim, and the checkpoint at its end if that is wanted. */
void kvs_claim_hold(kvstow_store *store, kvs_claim *claim, bool checkpoint);

/* Accepts a claim that was never staked. */
void kvs_claim_drop(kvstow_store *store, kvs_claim *claim);

/* KVSTOW_PURGED, with its message, if a purge has cut it. */
kvstow_status kvs_claim_check(const kvs_claim *claim);

#endif
