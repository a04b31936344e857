/* The objects that this store has lately failed to read. Finds shun them for a while, so that a hit
 * gets shorter instead of failing again, and the next upload writes over them. */
#ifndef KVS_TIER_REMOTE_SUSPECTS_H
#define KVS_TIER_REMOTE_SUSPECTS_H

#include "os/thread.h"
#include "tier/remote/names.h"

#define KVS_MOST_SUSPECTS 512

typedef struct kvs_suspect {
    kvs_half_key key;
    uint64_t start, end;
    uint64_t failed_ns;
    uint32_t strikes; /* 0 in a free place. */
    kvstow_status status;
} kvs_suspect;

/* The oldest makes way for a new one. */
typedef struct kvs_suspects {
    kvs_mutex lock;
    kvs_suspect ring[KVS_MOST_SUSPECTS];
    size_t added;
} kvs_suspects;

typedef enum kvs_verdict {
    KVS_TRUSTED,
    KVS_DOUBTED, /* A find may try it again, and an upload replaces it. */
    KVS_SHUNNED, /* A find goes without it, and an upload replaces it. */
    KVS_NEWER    /* Of a newer format: a find goes without it, and an upload leaves it. */
} kvs_verdict;

/* Records how a read of the object has ended. */
void kvs_suspects_note(kvs_suspects *suspects, const kvs_entry *entry, kvstow_status status);

/* An object that is younger than its last failure has been replaced, and is trusted again. */
kvs_verdict kvs_suspects_judge(kvs_suspects *suspects, const kvs_entry *entry);

#endif
