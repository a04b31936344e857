/* A fixed set of buffers through which payloads pass between a device and a lower tier when they
 * have no place in RAM. It lies outside the budget, so it works however full RAM is. */
#ifndef KVS_STORE_TRANSIT_H
#define KVS_STORE_TRANSIT_H

#include "copy/arena.h"
#include "tier/tier.h"

#define KVS_TRANSIT_SLOT_BYTES (8 * KVS_BLOCK_BYTES)
#define KVS_TRANSIT_SLOTS 16

typedef struct kvs_transit kvs_transit;

kvstow_status kvs_transit_open(kvstow_copier *copier, kvs_transit **transit);
void kvs_transit_close(kvs_transit *transit);
kvs_arena *kvs_transit_arena(const kvs_transit *transit);

/* A buffer for one window, or NULL if none is free. Wait only if every buffer that you have will be
 * given back without your doing. */
unsigned char *kvs_transit_take(kvs_transit *transit, bool wait);

/* Accepts NULL. */
void kvs_transit_give(kvs_transit *transit, unsigned char *slot);

#endif
