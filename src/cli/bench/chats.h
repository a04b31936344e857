/* Many conversations of one rows region in host memory, for the cases that need no device. */
#ifndef KVS_CLI_BENCH_CHATS_H
#define KVS_CLI_BENCH_CHATS_H

#include "cli/bench/bench.h"

/* The name of their geometry in the report. */
#define KVS_CHATS_GEOMETRY "one-region"

typedef struct kvs_chats {
    /* The caller sets these. */
    uint64_t tokens;
    uint64_t shared_tokens; /* Leading tokens, and their rows, that all chats have in common. */
    uint64_t row_bytes;     /* A multiple of 8. */
    uint64_t chunk_tokens;

    kvstow_layout *layout;
    uint32_t *token_ids;
    uint64_t *rows, *resumed_rows;
    kvstow_prompt prompt; /* Of the selected chat. The caller may shorten it. */
} kvs_chats;

/* Close it after a failure too. */
bool kvs_chats_open(kvs_chats *chats);
void kvs_chats_close(kvs_chats *chats);

/* Makes the tokens and rows those of a chat, which follow from its number alone. */
void kvs_chats_select(kvs_chats *chats, uint64_t number);

bool kvs_chats_park(const kvs_chats *chats, kvstow_store *store);

/* Finds the selected chat, adding the time to `times` unless that is NULL, and resumes it. */
bool kvs_chats_check(kvs_chats *chats, kvstow_store *store, kvs_samples *times, bool *verified);

/* A store on the host back end. `dir` may be NULL. */
bool kvs_open_host_store(uint64_t ram_bytes, const char *dir, kvstow_store **store);

#endif
