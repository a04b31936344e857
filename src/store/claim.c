/* Keeps the store's claims, and carries purges to them and to RAM. */
#include "store/claim.h"

#include "os/memory.h"

void kvs_claim_stake(kvstow_store *store, kvs_claim *claim, const kvstow_layout *layout,
                     const kvs_prompt *prompt, uint64_t tokens)
{
    *claim = (kvs_claim){
        .layout = kvs_layout_retain(layout), .prompt = kvs_prompt_retain(prompt), .tokens = tokens};
    kvs_list_append(&store->claims, &claim->link);
}

void kvs_claim_hold(kvstow_store *store, kvs_claim *claim, bool checkpoint)
{
    kvs_ram_hold(store->ram, &claim->hold, claim->layout, claim->prompt, claim->tokens, checkpoint);
}

void kvs_claim_drop(kvstow_store *store, kvs_claim *claim)
{
    if (!claim->layout)
        return;
    kvs_ram_let_go(store->ram, &claim->hold);
    kvs_list_remove(&claim->link);
    kvstow_layout_release(claim->layout);
    kvs_prompt_release(claim->prompt);
    claim->layout = NULL;
}

kvstow_status kvs_claim_check(const kvs_claim *claim)
{
    if (!claim->purged)
        return KVSTOW_OK;
    return KVS_FAIL(KVSTOW_PURGED, "the state was purged from token %" PRIu64 " on; find again",
                    claim->tokens);
}

static bool same_root(const kvs_claim *claim, const kvs_purge *purge)
{
    return !purge->layout ||
           (kvs_digest_equal(&claim->layout->digest, purge->layout) &&
            (!purge->prompt || kvs_digest_equal(&claim->prompt->salt, &purge->prompt->salt)));
}

static void cut(kvs_claim *claim, const kvs_purge *purge)
{
    const kvs_prompt *prompt = purge->layout ? purge->prompt : NULL;
    uint64_t position = prompt ? purge->position : 0;
    if (claim->tokens <= position || (prompt && kvs_prompt_common(claim->prompt, prompt) <
                                                    kvs_min(position + 1, prompt->token_count)))
        return;
    claim->tokens = position;
    claim->purged = true;
}

void kvs_store_purge_ram(kvstow_store *store, const kvs_purge *purge)
{
    kvs_lock(&store->lock);
    /* A split can leave a hold on a node beyond its tokens, so all of them step aside. */
    for (kvs_link *link = store->claims.next; link != &store->claims; link = link->next) {
        kvs_claim *claim = KVS_OWNER(link, kvs_claim, link);
        if (!same_root(claim, purge))
            continue;
        cut(claim, purge);
        kvs_hold former = claim->hold;
        kvs_ram_let_go(store->ram, &claim->hold);
        claim->hold.tokens = kvs_min(former.tokens, claim->tokens);
        claim->hold.checkpoint = former.checkpoint && !claim->purged;
    }
    kvs_ram_purge(store->ram, purge);
    store->purge_passes++;
    for (kvs_link *link = store->claims.next; link != &store->claims; link = link->next) {
        kvs_claim *claim = KVS_OWNER(link, kvs_claim, link);
        if (same_root(claim, purge))
            kvs_ram_hold(store->ram, &claim->hold, claim->layout, claim->prompt, claim->hold.tokens,
                         claim->hold.checkpoint);
    }
    kvs_unlock(&store->lock);
}

static void apply_purge(void *store, const kvs_purge *purge)
{
    kvs_store_purge_ram(store, purge);
}

kvstow_status kvs_store_follow_purges(kvstow_store *store, uint64_t *mark)
{
    kvs_disk_tier *disk = store->disk;
    kvs_lock(&store->follow_lock);
    *mark = store->purge_mark;
    kvstow_status status = disk->calls->follow_purges(disk, mark, apply_purge, store);
    store->purge_mark = *mark;
    kvs_unlock(&store->follow_lock);
    return status;
}

bool kvs_claim_shares(const kvs_claim *other, const kvs_claim *claim, uint64_t tokens)
{
    /* Many prompts begin alike, so the last token tells them apart soonest. */
    return other->tokens >= tokens &&
           other->prompt->tokens[tokens - 1] == claim->prompt->tokens[tokens - 1] &&
           kvs_digest_equal(&other->layout->digest, &claim->layout->digest) &&
           kvs_digest_equal(&other->prompt->salt, &claim->prompt->salt) &&
           kvs_prompt_common(other->prompt, claim->prompt) >= tokens;
}
