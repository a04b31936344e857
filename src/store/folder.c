/* kvstow/folder.h. A listed conversation becomes a layout and a prompt, and then takes the same way
 * through the tiers as any other. A build without the disk tier has none of these calls. */
#include "store/store.h"

#ifdef KVSTOW_DISK

#include "os/memory.h"
#include "os/sized.h"
#include "tier/disk/catalog.h"

typedef enum action {
    PIN,
    UNPIN,
    REMOVE,
    PURGE
} action;

typedef kvstow_status (*upkeep_fn)(kvs_tier *tier, const kvstow_upkeep_options *options,
                                   kvstow_upkeep_report *report);

/* If it succeeds, kvs_store_leave must follow. */
static kvstow_status enter(kvstow_store *store, kvs_tier **disk)
{
    kvstow_status status = kvs_store_enter(store);
    if (status)
        return status;
    *disk = kvs_store_tier(store, KVSTOW_TIER_DISK);
    if (*disk)
        return KVSTOW_OK;
    kvs_store_leave(store);
    return KVS_FAIL(KVSTOW_UNAVAILABLE, "the store has no folder; open it with dir");
}

kvstow_status kvstow_folder_list(kvstow_store *store, kvstow_listing **listing)
{
    if (!listing)
        return KVS_FAIL(KVSTOW_INVALID, "the pointer for the listing is NULL");
    *listing = NULL;
    kvs_tier *disk = NULL;
    kvstow_status status = enter(store, &disk);
    if (status)
        return status;
    kvstow_listing *made = kvs_allocate(1, sizeof *made);
    status = made ? kvs_disk_list(disk, made) : KVSTOW_NO_MEMORY;
    kvs_store_leave(store);
    if (status)
        kvstow_listing_release(made);
    else
        *listing = made;
    return status;
}

size_t kvstow_listing_conversation_count(const kvstow_listing *listing)
{
    return listing ? listing->conversation_count : 0;
}

size_t kvstow_listing_layout_count(const kvstow_listing *listing)
{
    return listing ? listing->layout_count : 0;
}

static kvstow_status check_entry(size_t index, size_t count, const void *theirs)
{
    if (index >= count)
        return KVS_FAIL(KVSTOW_INVALID, "index %zu is outside the listing's %zu entries", index,
                        count);
    return theirs ? kvs_sized_check(theirs, "the entry to fill")
                  : KVS_FAIL(KVSTOW_INVALID, "the entry to fill is NULL");
}

kvstow_status kvstow_listing_get_conversation(const kvstow_listing *listing, size_t index,
                                              kvstow_listed_conversation *conversation)
{
    kvstow_status status =
        check_entry(index, kvstow_listing_conversation_count(listing), conversation);
    if (status)
        return status;
    kvstow_listed_conversation ours = listing->conversations[index].facts;
    ours.id = listing->conversations[index].id;
    kvs_sized_write(conversation, &ours, sizeof ours);
    return KVSTOW_OK;
}

kvstow_status kvstow_listing_get_layout(const kvstow_listing *listing, size_t index,
                                        kvstow_listed_layout *layout)
{
    kvstow_status status = check_entry(index, kvstow_listing_layout_count(listing), layout);
    if (status)
        return status;
    kvstow_listed_layout ours = listing->layouts[index].facts;
    ours.id = listing->layouts[index].id;
    kvs_sized_write(layout, &ours, sizeof ours);
    return KVSTOW_OK;
}

void kvstow_listing_release(kvstow_listing *listing)
{
    if (listing)
        kvs_listing_empty(listing);
    kvs_free(listing);
}

kvstow_status kvstow_folder_find(kvstow_store *store, const char *id, kvstow_hit **hit,
                                 kvstow_match *match)
{
    if (!hit)
        return KVS_FAIL(KVSTOW_INVALID, "the pointer for the hit is NULL");
    *hit = NULL;
    kvs_tier *disk = NULL;
    kvstow_status status = kvs_sized_check(match, "the match");
    if (!status)
        status = enter(store, &disk);
    if (status)
        return status;
    kvstow_layout *layout = NULL;
    kvs_prompt *prompt = NULL;
    kvstow_match ours = {0};
    status = kvs_disk_recall(disk, id, 0, &layout, &prompt);
    if (!status)
        status = kvs_store_find(store, layout, prompt, prompt->token_count, hit, &ours);
    kvs_sized_write(match, &ours, sizeof ours);
    kvs_prompt_release(prompt);
    kvstow_layout_release(layout);
    kvs_store_leave(store);
    return status;
}

static kvstow_status act(kvstow_store *store, action what, const char *id, uint64_t number)
{
    kvs_tier *disk = NULL;
    kvstow_status status = enter(store, &disk);
    if (status)
        return status;
    kvstow_layout *layout = NULL;
    kvs_prompt *prompt = NULL;
    status = kvs_disk_recall(disk, id, what == PURGE ? 0 : number, &layout, &prompt);
    if (!status)
        status = what == PURGE    ? kvs_store_purge(store, layout, prompt, number)
                 : what == REMOVE ? kvs_store_remove(store, layout, prompt)
                                  : kvs_store_set_pin(store, layout, prompt, what == PIN);
    kvs_prompt_release(prompt);
    kvstow_layout_release(layout);
    kvs_store_leave(store);
    return status;
}

kvstow_status kvstow_folder_pin(kvstow_store *store, const char *id, uint64_t tokens)
{
    return act(store, PIN, id, tokens);
}

kvstow_status kvstow_folder_unpin(kvstow_store *store, const char *id, uint64_t tokens)
{
    return act(store, UNPIN, id, tokens);
}

kvstow_status kvstow_folder_remove(kvstow_store *store, const char *id)
{
    return act(store, REMOVE, id, 0);
}

kvstow_status kvstow_folder_purge(kvstow_store *store, const char *id, uint64_t position)
{
    return act(store, PURGE, id, position);
}

static kvstow_status purge_digest(kvstow_store *store, kvs_tier *disk, const kvs_digest *layout)
{
    kvs_store_purge_ram(store, &(kvs_purge){.layout = layout});
    kvstow_status status = kvs_disk_purge_digest(disk, layout);
    /* Meanwhile a find may have fetched some of it. */
    kvs_store_purge_ram(store, &(kvs_purge){.layout = layout});
    return status;
}

kvstow_status kvstow_folder_purge_layout(kvstow_store *store, const char *layout_id)
{
    kvs_tier *disk = NULL;
    kvstow_status status = enter(store, &disk);
    if (status)
        return status;
    kvstow_layout *layout = NULL;
    kvs_digest digest;
    status = kvs_disk_recall_layout(disk, layout_id, &layout, &digest);
    if (!status)
        status =
            layout ? kvs_store_purge(store, layout, NULL, 0) : purge_digest(store, disk, &digest);
    kvstow_layout_release(layout);
    kvs_store_leave(store);
    return status;
}

static kvstow_status keep_up(kvstow_store *store, upkeep_fn work, uint64_t known_flags,
                             const kvstow_upkeep_options *theirs, kvstow_upkeep_report *report)
{
    kvstow_upkeep_options options = {0};
    kvs_tier *disk = NULL;
    kvstow_status status = kvs_sized_check(report, "the report");
    if (!status && theirs)
        status = kvs_sized_read(&options, sizeof options, theirs, "the upkeep options");
    if (!status && options.flags & ~known_flags)
        status = KVS_FAIL(KVSTOW_UNSUPPORTED, "this call does not know the flags 0x%" PRIx64,
                          options.flags & ~known_flags);
    if (!status)
        status = enter(store, &disk);
    if (status)
        return status;
    kvstow_upkeep_report ours = {0};
    status = work(disk, &options, &ours);
    kvs_sized_write(report, &ours, sizeof ours);
    kvs_store_leave(store);
    return status;
}

kvstow_status kvstow_folder_verify(kvstow_store *store, const kvstow_upkeep_options *options,
                                   kvstow_upkeep_report *report)
{
    return keep_up(store, kvs_disk_verify, KVSTOW_UPKEEP_REPAIR, options, report);
}

kvstow_status kvstow_folder_gc(kvstow_store *store, const kvstow_upkeep_options *options,
                               kvstow_upkeep_report *report)
{
    return keep_up(store, kvs_disk_gc, 0, options, report);
}

#endif
