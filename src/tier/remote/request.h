/* Calls to the caller's table, with their limits, behind the breaker. */
#ifndef KVS_TIER_REMOTE_REQUEST_H
#define KVS_TIER_REMOTE_REQUEST_H

#include "tier/remote/state.h"

#define KVS_LONGEST_PAGE 1000

/* On whose behalf requests are made. */
typedef struct kvs_errand {
    kvs_remote *remote;
    uint64_t deadline_ns; /* Or UINT64_MAX. */
    const kvs_stop *stop; /* May be NULL. */
    bool insists;         /* It tries during an outage too, and waits longer for an answer. */
} kvs_errand;

static inline kvs_errand kvs_insistent_errand(kvs_remote *remote)
{
    return (kvs_errand){remote, UINT64_MAX, NULL, true};
}

/* One page of a listing. Zero is a page to fill, and each request empties it first. */
typedef struct kvs_page {
    kvs_entries entries; /* Those whose names are ours. */
    uint64_t foreign_names;
    /* Of any names. One that is longer than ours can be is cut, and moved past all that begin so.
     */
    kvs_remote_name first, last;
    bool more;
} kvs_page;

/* The statuses are the table's. */
kvstow_status kvs_request_get(const kvs_errand *errand, const kvs_entry *entry, uint64_t offset,
                              const kvstow_remote_buffer *buffers, size_t count,
                              uint64_t *object_bytes);
kvstow_status kvs_request_put(const kvs_errand *errand, const kvs_entry *entry, bool replace,
                              kvstow_remote_fill_fn fill, void *context);
kvstow_status kvs_request_refresh(const kvs_errand *errand, const kvs_entry *entry);
kvstow_status kvs_request_page(const kvs_errand *errand, const char *prefix, const char *after,
                               size_t most, kvs_page *page);

/* Appends every entry under the prefix, rising. `foreign_names` may be NULL. */
kvstow_status kvs_request_all(const kvs_errand *errand, const char *prefix, kvs_entries *entries,
                              uint64_t *foreign_names);

/* Removes them, several at a time, from the last to the first. */
kvstow_status kvs_request_removal(const kvs_errand *errand, const kvs_entry *entries, size_t count);

/* A find has had all its answers in time, so the next outage starts with a short pause again. */
void kvs_note_health(kvs_remote *remote);

#endif
