/* Pins, removes and purges, in every tier. */
#include "store/store.h"
#include "store/writer.h"

typedef enum action {
    PIN,
    UNPIN,
    REMOVE,
    PURGE
} action;

static kvstow_status act_in_tier(kvs_tier *tier, action what, const kvs_path *path,
                                 uint64_t position)
{
    kvstow_status status = what == PURGE    ? tier->calls->purge(tier, path, position)
                           : what == REMOVE ? tier->calls->remove(tier, path)
                                            : tier->calls->set_pin(tier, path, what == PIN);
    /* A pin that a purge has overtaken has nothing left to keep. */
    if (status == KVSTOW_PURGED && what == PIN)
        return KVSTOW_MISS;
    if (status && status != KVSTOW_MISS)
        return KVS_FAIL(status, "the %s tier was missed: %s", tier->name, kvstow_message());
    return status;
}

/* Tries every tier, whatever the others said. KVSTOW_MISS only if all did, RAM included. */
static kvstow_status act_below(kvstow_store *store, action what, const kvstow_layout *layout,
                               const kvs_prompt *prompt, uint64_t position, kvstow_status in_ram)
{
    if (!store->tier_count || (in_ram && in_ram != KVSTOW_MISS))
        return in_ram;
    kvs_path path = {.layout = layout, .secret = store->secret};
    if (prompt && kvs_path_init(&path, layout, prompt, store->secret))
        return KVS_FAIL(KVSTOW_NO_MEMORY, "the %s tier was missed: %s", store->tiers[0]->name,
                        kvstow_message());
    kvs_failure failure = {0};
    bool found = !in_ram;
    for (size_t i = 0; i < store->tier_count; i++) {
        kvstow_status status = act_in_tier(store->tiers[i], what, &path, position);
        found |= !status;
        if (status != KVSTOW_MISS)
            kvs_failure_keep(&failure, status);
    }
    kvs_path_free(&path);
    return failure.status || found ? kvs_failure_raise(&failure) : KVSTOW_MISS;
}

/* A queued write would escape a pin, and bring back what was removed. */
static kvstow_status await_writes(kvstow_store *store)
{
    if (!store->writer || kvs_writer_await(store->writer, store->write_timeout_ms))
        return KVSTOW_OK;
    return KVS_FAIL(KVSTOW_IO_ERROR,
                    "nothing was changed, because queued writes did not end within %" PRIu64
                    " ms; check the disk, or raise write_timeout_ms",
                    store->write_timeout_ms);
}

kvstow_status kvs_store_set_pin(kvstow_store *store, const kvstow_layout *layout,
                                const kvs_prompt *prompt, bool pinned)
{
    kvstow_status status = pinned ? await_writes(store) : KVSTOW_OK;
    if (status)
        return status;
    kvs_lock(&store->lock);
    status = kvs_ram_set_pin(store->ram, layout, prompt, pinned);
    kvs_unlock(&store->lock);
    status = act_below(store, pinned ? PIN : UNPIN, layout, prompt, 0, status);
    if (status != KVSTOW_MISS)
        return status;
    return KVS_FAIL(status, "this prefix of %" PRIu64 " tokens is not %s", prompt->token_count,
                    pinned ? "stored, or has no checkpoint at its end; park it first" : "pinned");
}

kvstow_status kvs_store_remove(kvstow_store *store, const kvstow_layout *layout,
                               const kvs_prompt *prompt)
{
    kvstow_status status = await_writes(store);
    if (status)
        return status;
    kvs_lock(&store->lock);
    status = kvs_ram_remove(store->ram, layout, prompt);
    kvs_unlock(&store->lock);
    status = act_below(store, REMOVE, layout, prompt, 0, status);
    if (status != KVSTOW_MISS)
        return status;
    return KVS_FAIL(status, "nothing to remove: the conversation is not stored, or a longer one, a "
                            "pin or a hit needs all of it");
}

kvstow_status kvs_store_purge(kvstow_store *store, const kvstow_layout *layout,
                              const kvs_prompt *prompt, uint64_t position)
{
    if (position > (prompt ? prompt->token_count : 0))
        return KVS_FAIL(KVSTOW_INVALID,
                        "the position %" PRIu64 " is outside the prompt's %" PRIu64 " tokens",
                        position, prompt ? prompt->token_count : 0);
    kvs_purge purge = {&layout->digest, prompt, position};
    kvs_lock(&store->lock);
    store->purging++;
    kvs_unlock(&store->lock);
    kvs_store_purge_ram(store, &purge);
    kvstow_status status = act_below(store, PURGE, layout, prompt, position, KVSTOW_OK);
    /* Meanwhile a find may have fetched the poison from below. */
    if (store->tier_count)
        kvs_store_purge_ram(store, &purge);
    kvs_lock(&store->lock);
    store->purging--;
    store->stats.purges++;
    kvs_wake_all(&store->changed);
    kvs_unlock(&store->lock);
    kvs_log(&store->logger, KVSTOW_LOG_INFO, "purged %s of layout \"%s\" from token %" PRIu64,
            prompt ? "a conversation" : "all", layout->spec.name, position);
    return status;
}

static kvstow_status act(kvstow_store *store, action what, const kvstow_layout *layout,
                         const kvstow_prompt *theirs, uint64_t position)
{
    kvstow_status status = kvs_store_enter(store);
    if (status)
        return status;
    kvs_prompt *prompt = NULL;
    if (!layout)
        status = KVS_FAIL(KVSTOW_INVALID, "the layout is NULL");
    else if (theirs || what != PURGE)
        status = kvs_prompt_read(theirs, &prompt);
    if (!status)
        status = what == PURGE    ? kvs_store_purge(store, layout, prompt, position)
                 : what == REMOVE ? kvs_store_remove(store, layout, prompt)
                                  : kvs_store_set_pin(store, layout, prompt, what == PIN);
    kvs_prompt_release(prompt);
    kvs_store_leave(store);
    return status;
}

kvstow_status kvstow_pin(kvstow_store *store, const kvstow_layout *layout,
                         const kvstow_prompt *prompt)
{
    return act(store, PIN, layout, prompt, 0);
}

kvstow_status kvstow_unpin(kvstow_store *store, const kvstow_layout *layout,
                           const kvstow_prompt *prompt)
{
    return act(store, UNPIN, layout, prompt, 0);
}

kvstow_status kvstow_remove(kvstow_store *store, const kvstow_layout *layout,
                            const kvstow_prompt *prompt)
{
    return act(store, REMOVE, layout, prompt, 0);
}

kvstow_status kvstow_purge(kvstow_store *store, const kvstow_layout *layout,
                           const kvstow_prompt *prompt, uint64_t position)
{
    return act(store, PURGE, layout, prompt, position);
}
