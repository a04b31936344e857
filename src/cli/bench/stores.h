/* Opens the benchmark's stores, and parks and resumes slots through the public API. */
#ifndef KVS_CLI_BENCH_STORES_H
#define KVS_CLI_BENCH_STORES_H

#include "cli/bench/bench.h"

typedef enum kvs_store_kind {
    KVS_STORE_PLAIN,
    KVS_STORE_CAPPED, /* It may pin 64 MiB. */
    KVS_STORE_NO_KERNEL,
    KVS_STORE_DISK,  /* From kvs_open_disk_store. */
    KVS_STORE_SHARED /* From kvs_open_shared_store, which takes over the table. */
} kvs_store_kind;

kvstow_copier_options kvs_copier_options(const kvs_bench *bench, kvs_store_kind kind);

/* Makes bench->store an empty store of this kind, keeping the last one's arena if it can. */
bool kvs_use_store(kvs_bench *bench, kvs_store_kind kind);
bool kvs_open_disk_store(kvs_bench *bench, const char *dir);
bool kvs_open_shared_store(kvs_bench *bench, const struct kvstow_remote *remote);
void kvs_drop_store(kvs_bench *bench);

kvstow_store_stats kvs_stats_of(kvstow_store *store);
bool kvs_flush(kvstow_store *store);

/* Waits until the store has touched and pinned the memory for so much state. */
bool kvs_warm(const kvs_bench *bench, uint64_t state_bytes);

/* Conversations of different numbers share nothing. The prompt points into the struct. */
typedef struct kvs_conversation {
    uint64_t number;
    kvstow_prompt prompt;
    kvstow_park_request request;
} kvs_conversation;

void kvs_conversation_init(kvs_conversation *conversation, const kvs_geometry *geometry,
                           uint64_t number);

kvs_range kvs_bench_slot_range(const kvs_bench_slot *slot);

/* Fails unless all the slot's bytes moved, so that no timing is of something already stored. */
bool kvs_moved_whole(const kvs_bench_slot *slot, const kvstow_result *result);

bool kvs_park_whole(kvstow_store *store, const kvs_conversation *conversation,
                    const kvs_bench_slot *slot);
bool kvs_find_whole(kvstow_store *store, const kvs_conversation *conversation, kvstow_hit **hit);
bool kvs_resume_whole(kvstow_hit *hit, const kvs_bench_slot *slot);
bool kvs_forget(kvstow_store *store, const kvs_conversation *conversation);

/* Poisons the slot, resumes the conversation into it and compares it with the seed's pattern. */
bool kvs_check_parked(kvs_bench *bench, const kvs_conversation *conversation,
                      const kvs_bench_slot *slot, uint64_t seed, bool *verified);

#endif
