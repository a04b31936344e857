/* Chooses the longest prefix that the tiers can resume between them, and holds it. */
#include "store/source.h"

#include "os/memory.h"

/* Purges and damage that meet a find make it look again, but not for ever. */
#define MOST_ATTEMPTS 8

typedef struct search {
    kvs_source *source;
    uint64_t limit_tokens;
    bool holding; /* False for a probe. */
    bool leased;
    kvs_holding holdings[KVS_MOST_TIERS];
} search;

/* Leaves only the claim and the path. */
static void empty_source(kvs_source *source)
{
    kvstow_store *store = source->store;
    const kvs_slice *checkpoint = kvs_slices_checkpoint(&source->slices);
    if (checkpoint && source->checkpoint_reader)
        checkpoint->tier->calls->close_reader(source->checkpoint_reader);
    source->checkpoint_reader = NULL;
    for (size_t i = 0; i < store->tier_count; i++) {
        if (source->leases[i])
            store->tiers[i]->calls->release(store->tiers[i], source->leases[i]);
        source->leases[i] = NULL;
    }
    kvs_lock(&store->lock);
    kvs_ram_put_slices(store->ram, &source->slices);
    kvs_unlock(&store->lock);
    kvs_free(source->region_bytes);
    source->region_bytes = NULL;
}

static void free_source(kvs_source *source)
{
    kvstow_store *store = source->store;
    empty_source(source);
    kvs_lock(&store->lock);
    kvs_claim_drop(store, &source->claim);
    kvs_list_remove(&source->link);
    kvs_unlock(&store->lock);
    kvs_path_free(&source->path);
    kvs_free(source);
}

void kvs_source_release(kvs_source *source)
{
    if (source && atomic_fetch_sub(&source->references, 1) == 1)
        free_source(source);
}

void kvs_sources_free_all(kvstow_store *store)
{
    for (kvs_link *link = store->sources.next, *next = NULL; link != &store->sources; link = next) {
        next = link->next;
        free_source(KVS_OWNER(link, kvs_source, link));
    }
}

/* A tier that fails has nothing. */
static void ask_tiers(search *each)
{
    kvs_source *source = each->source;
    kvstow_store *store = source->store;
    for (size_t i = 0; i < store->tier_count; i++) {
        kvs_tier *tier = store->tiers[i];
        kvs_holding *holding = &each->holdings[i];
        *holding = (kvs_holding){0};
        kvstow_status status = tier->calls->match(tier, &source->path, each->leased, holding);
        if (status)
            *holding = (kvs_holding){0};
        if (status && status != KVSTOW_MISS)
            kvs_log(&store->logger, KVSTOW_LOG_WARNING, "a find goes without the %s tier: %s",
                    tier->name, kvstow_message());
        source->leases[i] = holding->lease;
    }
}

/* The segment that carries on from `covered` the furthest, in the nearest tier that has one. */
static bool next_segment(const search *each, size_t cursors[KVS_MOST_TIERS], uint64_t covered,
                         kvs_slice *slice)
{
    const kvstow_store *store = each->source->store;
    for (size_t i = 0; i < store->tier_count; i++) {
        const kvs_holding *holding = &each->holdings[i];
        while (cursors[i] < holding->segment_count &&
               holding->segments[cursors[i]].start <= covered)
            cursors[i]++;
        const kvs_object *object = cursors[i] ? &holding->segments[cursors[i] - 1] : NULL;
        if (object && object->matched > covered) {
            *slice = (kvs_slice){
                .object = *object, .from = covered, .to = object->matched, .tier = store->tiers[i]};
            return true;
        }
    }
    return false;
}

/* Makes `best` the last checkpoint within the limit, if a lower tier has a later one. */
static void choose_checkpoint(const search *each, uint64_t limit, kvs_slice *best)
{
    const kvstow_store *store = each->source->store;
    for (size_t i = 0; i < store->tier_count; i++) {
        for (size_t k = 0; k < each->holdings[i].checkpoint_count; k++) {
            const kvs_object *object = &each->holdings[i].checkpoints[k];
            if (object->end > best->to && object->end <= limit)
                *best = (kvs_slice){.object = *object,
                                    .from = object->end,
                                    .to = object->end,
                                    .tier = store->tiers[i]};
        }
    }
}

static bool add_lower_slices(search *each, uint64_t covered, const kvs_slice *checkpoint)
{
    kvs_source *source = each->source;
    size_t cursors[KVS_MOST_TIERS] = {0};
    kvs_slice slice;
    while (covered < source->claim.tokens && next_segment(each, cursors, covered, &slice)) {
        covered = slice.to = kvs_min(slice.to, source->claim.tokens);
        if (!kvs_slices_add(&source->slices, &slice))
            return false;
    }
    return !checkpoint || !checkpoint->tier || kvs_slices_add(&source->slices, checkpoint);
}

/* With the lock. */
static kvstow_status choose(search *each)
{
    kvs_source *source = each->source;
    kvs_claim *claim = &source->claim;
    const kvstow_layout *layout = claim->layout;
    kvs_ram_match ram =
        kvs_ram_look_up(source->store->ram, layout, claim->prompt, each->limit_tokens);
    uint64_t covered = ram.common_tokens;
    size_t cursors[KVS_MOST_TIERS] = {0};
    for (kvs_slice slice; next_segment(each, cursors, covered, &slice);)
        covered = slice.to;
    kvs_slice checkpoint = {.to = ram.checkpoint};
    choose_checkpoint(each, kvs_min(covered, each->limit_tokens), &checkpoint);
    uint64_t from_rows = kvs_resumable_tokens(layout, covered, each->limit_tokens);
    bool at_checkpoint = checkpoint.to > from_rows;
    source->match = (kvstow_match){.size = sizeof source->match,
                                   .tokens = kvs_max(checkpoint.to, from_rows),
                                   .common_tokens = covered};
    if (!source->match.tokens)
        return KVSTOW_MISS;
    claim->tokens = at_checkpoint ? checkpoint.to : from_rows + layout->lookahead;
    kvs_claim_hold(source->store, claim, at_checkpoint && !checkpoint.tier);
    return kvs_ram_get_slices(&claim->hold, &source->slices) &&
                   add_lower_slices(each, claim->hold.tokens, at_checkpoint ? &checkpoint : NULL)
               ? KVSTOW_OK
               : KVSTOW_NO_MEMORY;
}

static void measure(kvs_source *source)
{
    const kvstow_layout *layout = source->claim.layout;
    const kvs_slice *checkpoint = kvs_slices_checkpoint(&source->slices);
    kvstow_match *match = &source->match;
    match->bytes = kvs_segment_bytes(layout, 0, match->tokens, NULL) +
                   (checkpoint ? checkpoint->object.payload_bytes
                               : kvs_checkpoint_bytes(layout, match->tokens, NULL, NULL));
    for (size_t i = 0; i < source->slices.count; i++) {
        const kvs_slice *slice = &source->slices.items[i];
        if (slice->object.payload_bytes || slice == checkpoint)
            match->tiers |= slice->tier ? slice->tier->bit : KVSTOW_TIER_RAM;
    }
}

static kvstow_status open_checkpoint(kvs_source *source)
{
    kvs_slice *slice = kvs_slices_checkpoint(&source->slices);
    if (!slice || !slice->tier)
        return KVSTOW_OK;
    source->region_bytes = kvs_allocate(source->claim.layout->spec.region_count, sizeof(uint64_t));
    if (!source->region_bytes)
        return KVSTOW_NO_MEMORY;
    slice->region_bytes = source->region_bytes;
    kvs_reader *reader = NULL;
    kvstow_status status = slice->tier->calls->open(slice->tier, &source->path, &slice->object,
                                                    source->region_bytes, &reader);
    if (status)
        return status;
    source->checkpoint_reader = reader;
    slice->object.payload_bytes =
        kvs_checkpoint_bytes(source->claim.layout, slice->to, source->region_bytes, NULL);
    measure(source);
    return KVSTOW_OK;
}

/* KVSTOW_PENDING asks for another attempt. */
static kvstow_status attempt(search *each)
{
    kvs_source *source = each->source;
    kvstow_store *store = source->store;
    kvs_lock(&store->lock);
    source->claim.tokens = source->claim.prompt->token_count;
    source->claim.purged = false;
    if (store->tier_count) {
        kvs_unlock(&store->lock);
        ask_tiers(each);
        kvs_lock(&store->lock);
    }
    kvstow_status status = source->claim.purged ? KVSTOW_PENDING : choose(each);
    if (!status)
        measure(source);
    if (!each->holding) {
        kvs_ram_put_slices(store->ram, &source->slices);
        kvs_ram_let_go(store->ram, &source->claim.hold);
    }
    kvs_unlock(&store->lock);
    for (size_t i = 0; i < store->tier_count; i++) {
        kvs_free(each->holdings[i].segments);
        kvs_free(each->holdings[i].checkpoints);
    }
    if (status || !each->holding || !source->slices.items[source->slices.count - 1].tier)
        return status;
    /* A lease costs a write, so it is taken only once RAM has turned out not to be enough. */
    if (!each->leased) {
        each->leased = true;
        return KVSTOW_PENDING;
    }
    status = open_checkpoint(source);
    if (!status || status == KVSTOW_NO_MEMORY)
        return status;
    kvs_log(&store->logger, KVSTOW_LOG_WARNING, "a find goes without a checkpoint: %s",
            kvstow_message());
    each->limit_tokens = source->match.tokens - 1;
    return KVSTOW_PENDING;
}

static kvstow_status prepare_tiers(kvs_source *source)
{
    kvstow_store *store = source->store;
    for (size_t i = 0; i < store->tier_count; i++) {
        uint64_t mark = 0;
        kvstow_status status = kvs_store_follow_purges(store, i, &mark);
        if (status == KVSTOW_NO_MEMORY)
            return status;
        if (status)
            kvs_log(&store->logger, KVSTOW_LOG_WARNING, "cannot read the %s tier's purges: %s",
                    store->tiers[i]->name, kvstow_message());
    }
    if (!store->tier_count)
        return KVSTOW_OK;
    return kvs_path_init(&source->path, source->claim.layout, source->claim.prompt, store->secret);
}

static kvstow_status run_search(search *each)
{
    kvstow_status status = prepare_tiers(each->source);
    for (int i = 0; !status && i < MOST_ATTEMPTS; i++) {
        status = attempt(each);
        if (status != KVSTOW_PENDING)
            return status;
        empty_source(each->source);
        status = KVSTOW_OK;
    }
    return status ? status : KVSTOW_MISS;
}

kvstow_status kvs_source_find(kvstow_store *store, const kvstow_layout *layout,
                              const kvs_prompt *prompt, uint64_t limit_tokens, kvs_source **source,
                              kvstow_match *match)
{
    *match = (kvstow_match){.size = sizeof *match};
    kvs_source *made = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    made->store = store;
    atomic_init(&made->references, 1);
    kvs_lock(&store->lock);
    kvs_list_append(&store->sources, &made->link);
    kvs_claim_stake(store, &made->claim, layout, prompt, 0);
    kvs_unlock(&store->lock);
    search each = {.source = made, .limit_tokens = limit_tokens, .holding = source != NULL};
    kvstow_status status = run_search(&each);
    match->common_tokens = made->match.common_tokens;
    if (!status)
        *match = made->match;
    if (!status && source)
        *source = made;
    else
        free_source(made);
    if (status != KVSTOW_MISS)
        return status;
    return KVS_FAIL(status,
                    "no prefix of at most %" PRIu64 " tokens can be resumed; the prompt shares "
                    "%" PRIu64 " with what is stored",
                    kvs_min(limit_tokens, prompt->token_count), match->common_tokens);
}
