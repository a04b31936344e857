/* Removes what only one conversation uses, as far as the names show. */
#include "tier/remote/scan.h"

/* The last position that another conversation may share with this one. */
static uint64_t last_shared(const kvs_scan *scan)
{
    uint64_t stride = kvs_stride_tokens(scan->path->layout), shared = 0;
    for (size_t number = 0; number < scan->end_group; number++) {
        const kvs_group *group = &scan->groups[number];
        for (size_t i = 0; i < group->count; i++) {
            const kvs_sighting *each = &group->sightings[i];
            if (!each->on_path)
                shared = kvs_max(shared, kvs_min(each->common + stride - 1, each->entry.end));
        }
    }
    return shared;
}

static bool list_own(const kvs_scan *scan, uint64_t kept_tokens, kvs_entries *own)
{
    for (size_t number = 0; number < scan->end_group; number++) {
        const kvs_group *group = &scan->groups[number];
        for (size_t i = 0; i < group->count; i++) {
            const kvs_entry *entry = &group->sightings[i].entry;
            if (group->sightings[i].on_path && entry->start >= kept_tokens &&
                entry->end > kept_tokens && !kvs_entries_add(own, entry))
                return false;
        }
    }
    return true;
}

kvstow_status kvs_remote_remove(kvs_remote *remote, const kvs_path *path, uint64_t kept_tokens)
{
    uint64_t tokens = path->prompt->token_count;
    kvs_scan scan = {.errand = kvs_insistent_errand(remote),
                     .path = path,
                     .tokens = tokens,
                     .end_chunk = tokens / path->layout->spec.chunk_tokens + 1};
    kvs_entries own = {0};
    kvstow_status status = kvs_scan_begin(&scan);
    if (!status)
        status = kvs_scan_list(&scan, 0, scan.end_group);
    if (!status) {
        kept_tokens = kvs_max(kept_tokens, last_shared(&scan));
        status = list_own(&scan, kept_tokens, &own) ? KVSTOW_OK : KVSTOW_NO_MEMORY;
    }
    if (!status)
        status = own.count ? kvs_request_removal(&scan.errand, own.items, own.count) : KVSTOW_MISS;
    kvs_free(own.items);
    kvs_scan_end(&scan);
    return status;
}
