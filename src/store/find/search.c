/* Chooses the longest prefix that the tiers can resume between them, and holds it. */
#include "store/find/search.h"

#include "os/memory.h"

#include <stdlib.h>

/* Purges and damage that meet a find make it look again, but not for ever. */
#define MOST_ATTEMPTS 8

typedef struct search {
    kvs_found_state *found;
    uint64_t limit_tokens;
    bool holding; /* False for a probe. */
    bool needs_all;
    bool leased;
    kvs_tier *tiers[KVS_LEVELS]; /* NULL for one that is not asked. */
    kvs_holding holdings[KVS_LEVELS];
    kvs_ram_match ram;
    bool knows_ram; /* That match is from since the lock was last taken. */
    /* The remote tier's answer serves later attempts too, unless a purge has come between. */
    kvs_remote_query query;
    bool asked_remote;
    uint64_t purge_passes;
} search;

static void lock_store(search *each)
{
    kvs_lock(&each->found->store->lock);
    each->knows_ram = false;
}

/* A tier that fails has nothing. */
static void ask_disk(search *each)
{
    kvs_found_state *found = each->found;
    kvs_disk_tier *disk = found->store->disk;
    kvs_holding *holding = &each->holdings[KVS_DISK];
    kvstow_status status = disk->calls->match(disk, &found->path, each->leased, holding);
    if (status)
        *holding = (kvs_holding){0};
    if (status && status != KVSTOW_MISS)
        kvs_log(&found->store->logger, KVSTOW_LOG_WARNING, "a find goes without the disk tier: %s",
                kvstow_message());
    found->lease = holding->lease;
}

static void go_without_remote(search *each)
{
    kvs_holding_free(&each->holdings[KVS_REMOTE]);
    each->tiers[KVS_REMOTE] = NULL;
}

/* The tier itself logs an outage, once. */
static void ask_remote(search *each, uint64_t local_tokens)
{
    kvs_found_state *found = each->found;
    kvstow_store *store = found->store;
    each->query.path = &found->path;
    each->query.first_token = local_tokens;
    each->query.limit_tokens = each->limit_tokens;
    if (!each->query.deadline_ns)
        each->query.deadline_ns = kvs_deadline_ns(store->remote_timeout_ms);
    if (!kvs_remote_match(store->remote, &each->query, &each->holdings[KVS_REMOTE]))
        return;
    if (!kvs_remote_probe_due_ns(store->remote))
        kvs_log(&store->logger, KVSTOW_LOG_WARNING, "a find goes without the remote tier: %s",
                kvstow_message());
    go_without_remote(each);
}

/* The segment that carries on from `covered` the furthest, in the nearest tier that has one. */
static bool next_segment(const search *each, size_t cursors[KVS_LEVELS], uint64_t covered,
                         kvs_slice *slice)
{
    for (size_t i = KVS_DISK; i < KVS_LEVELS; i++) {
        const kvs_holding *holding = &each->holdings[i];
        while (cursors[i] < holding->segment_count &&
               holding->segments[cursors[i]].start <= covered)
            cursors[i]++;
        const kvs_object *object = cursors[i] ? &holding->segments[cursors[i] - 1] : NULL;
        if (object && object->matched > covered) {
            *slice = (kvs_slice){
                .object = *object, .from = covered, .to = object->matched, .tier = each->tiers[i]};
            return true;
        }
    }
    return false;
}

/* Makes `best` the last checkpoint within the limit, if a lower tier has a later one. */
static void choose_checkpoint(const search *each, uint64_t limit, kvs_slice *best)
{
    for (size_t i = KVS_DISK; i < KVS_LEVELS; i++) {
        for (size_t k = 0; k < each->holdings[i].checkpoint_count; k++) {
            const kvs_object *object = &each->holdings[i].checkpoints[k];
            if (object->end > best->to && object->end <= limit)
                *best = (kvs_slice){.object = *object,
                                    .from = object->end,
                                    .to = object->end,
                                    .tier = each->tiers[i]};
        }
    }
}

static bool add_lower_slices(search *each, uint64_t covered, const kvs_slice *checkpoint)
{
    kvs_found_state *found = each->found;
    size_t cursors[KVS_LEVELS] = {0};
    kvs_slice slice;
    while (covered < found->claim.tokens && next_segment(each, cursors, covered, &slice)) {
        covered = slice.to = kvs_min(slice.to, found->claim.tokens);
        if (!kvs_slices_add(&found->slices, &slice))
            return false;
    }
    return !checkpoint || !checkpoint->tier || kvs_slices_add(&found->slices, checkpoint);
}

/* With the lock. Sets the match's tokens, and gives the last checkpoint within them. */
static kvs_slice reach(search *each)
{
    kvs_found_state *found = each->found;
    const kvs_claim *claim = &found->claim;
    if (!each->knows_ram)
        each->ram =
            kvs_ram_look_up(found->store->ram, claim->layout, claim->prompt, each->limit_tokens);
    each->knows_ram = true;
    uint64_t covered = each->ram.common_tokens;
    size_t cursors[KVS_LEVELS] = {0};
    for (kvs_slice slice; next_segment(each, cursors, covered, &slice);)
        covered = slice.to;
    kvs_slice checkpoint = {.to = each->ram.checkpoint};
    choose_checkpoint(each, kvs_min(covered, each->limit_tokens), &checkpoint);
    uint64_t from_rows = kvs_resumable_tokens(claim->layout, covered, each->limit_tokens);
    found->match = (kvstow_match){.size = sizeof found->match,
                                  .tokens = kvs_max(checkpoint.to, from_rows),
                                  .common_tokens = covered};
    return checkpoint;
}

/* With the lock. True if the tiers asked so far leave nothing to gain. */
static bool reaches_limit(search *each)
{
    const kvs_found_state *found = each->found;
    reach(each);
    return found->match.tokens &&
           found->match.tokens >= kvs_min(each->limit_tokens, found->claim.prompt->token_count);
}

/* With the lock, which it gives up meanwhile. A tier is asked only if the nearer ones fall short,
 * so a find that RAM answers hashes no keys and makes no call to a disk or a network. */
static kvstow_status ask_tiers(search *each)
{
    kvs_found_state *found = each->found;
    kvstow_store *store = found->store;
    if (each->purge_passes != store->purge_passes) {
        each->purge_passes = store->purge_passes;
        each->asked_remote = false;
        kvs_holding_free(&each->holdings[KVS_REMOTE]);
    }
    kvstow_status status = KVSTOW_OK;
    kvs_unlock(&store->lock);
    if (!found->path.chain)
        status =
            kvs_path_init(&found->path, found->claim.layout, found->claim.prompt, store->secret);
    if (!status && each->tiers[KVS_DISK])
        ask_disk(each);
    lock_store(each);
    if (status || !each->tiers[KVS_REMOTE] || each->asked_remote || reaches_limit(each) ||
        !kvs_min(each->limit_tokens, found->claim.prompt->token_count))
        return status;
    each->asked_remote = true;
    kvs_unlock(&store->lock);
    ask_remote(each, found->match.tokens);
    lock_store(each);
    return KVSTOW_OK;
}

static int compare_positions(const void *left, const void *right)
{
    return kvs_order(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* With the lock, once the match is held. */
static bool list_checkpoints(const search *each)
{
    kvs_found_state *found = each->found;
    size_t most = kvs_ram_list_checkpoints(&found->claim.hold, NULL);
    for (size_t i = KVS_DISK; i < KVS_LEVELS; i++)
        most += each->holdings[i].checkpoint_count;
    uint64_t *all = found->checkpoints = most ? kvs_allocate(most, sizeof *all) : NULL;
    if (!all)
        return !most;
    size_t count = kvs_ram_list_checkpoints(&found->claim.hold, all);
    for (size_t i = KVS_DISK; i < KVS_LEVELS; i++) {
        for (size_t k = 0; k < each->holdings[i].checkpoint_count; k++)
            all[count++] = each->holdings[i].checkpoints[k].end;
    }
    qsort(all, count, sizeof *all, compare_positions);
    for (size_t i = 0; i < count && all[i] <= found->match.tokens; i++) {
        if (!found->checkpoint_count || all[i] != all[found->checkpoint_count - 1])
            all[found->checkpoint_count++] = all[i];
    }
    return true;
}

/* With the lock. */
static kvstow_status choose(search *each)
{
    kvs_found_state *found = each->found;
    kvs_claim *claim = &found->claim;
    const kvstow_layout *layout = claim->layout;
    kvs_slice checkpoint = reach(each);
    if (!found->match.tokens)
        return KVSTOW_MISS;
    uint64_t from_rows =
        kvs_resumable_tokens(layout, found->match.common_tokens, each->limit_tokens);
    bool at_checkpoint = checkpoint.to > from_rows;
    claim->tokens = at_checkpoint ? checkpoint.to : from_rows + layout->lookahead;
    kvs_ram_hold_match(found->store->ram, &claim->hold, &each->ram, claim->tokens,
                       at_checkpoint && !checkpoint.tier);
    return kvs_ram_get_slices(&claim->hold, &found->slices) &&
                   add_lower_slices(each, claim->hold.tokens, at_checkpoint ? &checkpoint : NULL) &&
                   list_checkpoints(each)
               ? KVSTOW_OK
               : KVSTOW_NO_MEMORY;
}

static void measure(kvs_found_state *found)
{
    const kvstow_layout *layout = found->claim.layout;
    const kvs_slice *checkpoint = kvs_slices_checkpoint(&found->slices);
    kvstow_match *match = &found->match;
    match->bytes = kvs_segment_bytes(layout, 0, match->tokens, NULL) +
                   (checkpoint ? checkpoint->object.payload_bytes
                               : kvs_checkpoint_bytes(layout, match->tokens, NULL, NULL));
    for (size_t i = 0; i < found->slices.count; i++) {
        const kvs_slice *slice = &found->slices.items[i];
        if (slice->object.payload_bytes || slice == checkpoint)
            match->tiers |= slice->tier ? slice->tier->bit : KVSTOW_TIER_RAM;
    }
}

static kvstow_status open_checkpoint(search *each)
{
    kvs_found_state *found = each->found;
    kvs_slice *slice = kvs_slices_checkpoint(&found->slices);
    if (!slice || !slice->tier)
        return KVSTOW_OK;
    found->region_bytes = kvs_allocate(found->claim.layout->spec.region_count, sizeof(uint64_t));
    if (!found->region_bytes)
        return KVSTOW_NO_MEMORY;
    slice->region_bytes = found->region_bytes;
    kvs_reader *reader = NULL;
    kvstow_status status =
        slice->tier == each->tiers[KVS_REMOTE]
            ? kvs_remote_open_reader(found->store->remote, &found->path, &slice->object,
                                     each->query.deadline_ns, found->region_bytes, &reader)
            : slice->tier->calls->open(slice->tier, &found->path, &slice->object,
                                       found->region_bytes, &reader);
    if (status)
        return status;
    found->checkpoint_reader = reader;
    found->checkpoint_tier = slice->tier;
    slice->object.payload_bytes =
        kvs_checkpoint_bytes(found->claim.layout, slice->to, found->region_bytes, NULL);
    measure(found);
    return KVSTOW_OK;
}

static bool uses(const kvs_slices *slices, const kvs_tier *tier)
{
    for (size_t i = 0; tier && i < slices->count; i++) {
        if (slices->items[i].tier == tier)
            return true;
    }
    return false;
}

/* Here and below, KVSTOW_PENDING asks for another attempt. */
static kvstow_status secure(search *each)
{
    kvs_found_state *found = each->found;
    /* A lease costs a write, so it is taken only once RAM has turned out not to be enough. */
    if (!each->leased && uses(&found->slices, each->tiers[KVS_DISK])) {
        each->leased = true;
        return KVSTOW_PENDING;
    }
    found->wants_refresh =
        each->query.wants_refresh && uses(&found->slices, each->tiers[KVS_REMOTE]);
    kvstow_status status = open_checkpoint(each);
    if (!status || status == KVSTOW_NO_MEMORY)
        return status;
    if (kvs_slices_checkpoint(&found->slices)->tier == each->tiers[KVS_REMOTE] &&
        status != KVSTOW_DAMAGED) {
        go_without_remote(each);
        return KVSTOW_PENDING;
    }
    kvs_log(&found->store->logger, KVSTOW_LOG_WARNING, "a find goes without a checkpoint: %s",
            kvstow_message());
    each->limit_tokens = found->match.tokens - 1;
    return KVSTOW_PENDING;
}

static kvstow_status attempt(search *each)
{
    kvs_found_state *found = each->found;
    kvstow_store *store = found->store;
    lock_store(each);
    found->claim.tokens = found->claim.prompt->token_count;
    found->claim.purged = false;
    bool may_ask = each->tiers[KVS_DISK] || each->tiers[KVS_REMOTE];
    bool has_asked = found->path.chain;
    kvstow_status status = KVSTOW_OK;
    if (has_asked || ((may_ask || each->needs_all) && !reaches_limit(each)))
        status = each->needs_all ? KVSTOW_MISS : ask_tiers(each);
    if (!status)
        status = found->claim.purged ? KVSTOW_PENDING : choose(each);
    if (!status)
        measure(found);
    if (!each->holding) {
        kvs_ram_put_slices(store->ram, &found->slices);
        kvs_ram_let_go(store->ram, &found->claim.hold);
    }
    kvs_unlock(&store->lock);
    kvs_holding_free(&each->holdings[KVS_DISK]);
    return status || !each->holding ? status : secure(each);
}

static kvstow_status obey_purges(const search *each)
{
    kvstow_store *store = each->found->store;
    if (!store->disk || !store->disk->calls->has_purges(store->disk, store->purge_mark))
        return KVSTOW_OK;
    if (!each->tiers[KVS_DISK])
        return KVSTOW_MISS;
    uint64_t mark = 0;
    kvstow_status status = kvs_store_follow_purges(store, &mark);
    if (status == KVSTOW_NO_MEMORY)
        return status;
    if (status)
        kvs_log(&store->logger, KVSTOW_LOG_WARNING, "cannot read the disk tier's purges: %s",
                kvstow_message());
    return KVSTOW_OK;
}

static kvstow_status run_search(search *each)
{
    kvstow_status status = obey_purges(each);
    for (int i = 0; !status && i < MOST_ATTEMPTS; i++) {
        /* Damage in the remote store must not cost what is nearby. */
        if (i == MOST_ATTEMPTS - 3)
            go_without_remote(each);
        status = attempt(each);
        if (status != KVSTOW_PENDING)
            return status;
        kvs_found_state_empty(each->found);
        status = KVSTOW_OK;
    }
    return status ? status : KVSTOW_MISS;
}

kvstow_status kvs_search(kvstow_store *store, const kvs_search_terms *terms,
                         kvs_found_state **found, kvstow_match *match)
{
    *match = (kvstow_match){.size = sizeof *match};
    kvs_found_state *made = kvs_found_state_make(store, terms->layout, terms->prompt);
    if (!made)
        return KVSTOW_NO_MEMORY;
    search each = {.found = made,
                   .limit_tokens = terms->limit_tokens,
                   .holding = found != NULL,
                   .needs_all = terms->needs_all};
    if (store->disk && terms->farthest >= KVS_DISK)
        each.tiers[KVS_DISK] = &store->disk->tier;
    if (store->remote && terms->farthest == KVS_REMOTE)
        each.tiers[KVS_REMOTE] = kvs_remote_tier(store->remote);
    kvstow_status status = run_search(&each);
    kvs_holding_free(&each.holdings[KVS_REMOTE]);
    match->common_tokens = made->match.common_tokens;
    if (!status)
        *match = made->match;
    if (!status && found)
        *found = made;
    else
        kvs_found_state_release(made);
    if (status != KVSTOW_MISS)
        return status;
    return KVS_FAIL(status,
                    "no prefix of at most %" PRIu64 " tokens can be resumed; the prompt shares "
                    "%" PRIu64 " with what is stored",
                    kvs_min(terms->limit_tokens, terms->prompt->token_count), match->common_tokens);
}
