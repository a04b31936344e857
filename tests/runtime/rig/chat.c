/* Spreads simulated engines over devices and host memory. */
#include "runtime/rig/rig.h"

#include <string.h>

static unsigned char *contents_of(const chat_side *side, int site)
{
    return site < SITE_HEAP ? gpu->contents(side->buffers[site]) : side->buffers[site];
}

static unsigned char *allocate_at(int site, uint64_t bytes)
{
    if (site == SITE_HEAP)
        return test_allocate(bytes, 1);
    return test_own(site == SITE_PINNED ? gpu->allocate_pinned(bytes) : gpu->allocate(site, bytes),
                    gpu->free);
}

static void use_site(chat_side *side, int site)
{
    kvstow_placement *placement = &side->engine->placement;
    side->buffers[site] = allocate_at(site, side->engine->memory_bytes);
    if (site < SITE_HEAP) {
        side->streams[site] = gpu->create_stream(site);
        side->orders[placement->order_count++] = (kvstow_order){
            sizeof(kvstow_order), (uint32_t)site, KVSTOW_AFTER_STREAM, side->streams[site]};
    }
    placement->orders = side->orders;
}

static void deal_out(chat_side *side, test_engine *engine, unsigned sites)
{
    side->engine = engine;
    int site = SITES - 1;
    for (size_t i = 0; i < engine->spec.region_count; i++) {
        do
            site = (site + 1) % SITES;
        while (!(sites & ON(site)));
        if (!side->buffers[site])
            use_site(side, site);
        kvstow_place *place = &engine->places[i];
        place->buffer = side->buffers[site];
        place->device = site < SITE_HEAP ? (uint32_t)site : 0;
        place->memory = site < SITE_HEAP    ? KVSTOW_MEMORY_DEVICE
                        : site == SITE_HEAP ? KVSTOW_MEMORY_HOST
                                            : KVSTOW_MEMORY_PINNED;
    }
}

static void spread(chat_side *side)
{
    for (int site = 0; site < SITES; site++)
        if (side->buffers[site])
            memcpy(contents_of(side, site), side->engine->memory, side->engine->memory_bytes);
}

/* Lays all that differs from poison, at any site, over the engine's own memory. */
static const test_engine *gather(chat_side *side)
{
    test_engine *engine = side->engine;
    test_engine_poison(engine);
    unsigned char poison[256];
    memset(poison, engine->memory[0], sizeof poison);
    for (int site = 0; site < SITES; site++) {
        const unsigned char *bytes = side->buffers[site] ? contents_of(side, site) : NULL;
        for (size_t start = 0; bytes && start < engine->memory_bytes; start += sizeof poison) {
            size_t count = kvs_min(sizeof poison, engine->memory_bytes - start);
            if (memcmp(bytes + start, poison, count) == 0)
                continue;
            if (memcmp(engine->memory + start, poison, count) == 0) {
                memcpy(engine->memory + start, bytes + start, count);
                continue;
            }
            for (size_t i = start; i < start + count; i++)
                engine->memory[i] ^= bytes[i] ^ poison[0];
        }
    }
    return engine;
}

void chat_poison(chat_side *side)
{
    test_engine_poison(side->engine);
    spread(side);
}

void chat_order_after_new_events(chat_side *side)
{
    for (size_t i = 0; i < side->engine->placement.order_count; i++) {
        kvstow_order *order = &side->orders[i];
        order->after = KVSTOW_AFTER_EVENT;
        order->handle = gpu->record((int)order->device, side->streams[order->device]);
    }
}

void chat_read(chat *talk, const kvstow_prompt *prompt)
{
    talk->prompt = prompt;
    test_engine_fill(talk->source.engine, prompt, 0);
    spread(&talk->source);
}

static uint64_t largest_state_bytes(const kvstow_layout_spec *spec, uint64_t tokens)
{
    uint64_t bytes = 0;
    for (const kvstow_region *region = spec->regions; region < spec->regions + spec->region_count;
         region++)
        bytes += region->kind == KVSTOW_REGION_RUNNING
                     ? region->largest_bytes
                     : test_all_rows(region, tokens) * region->planes * region->row_bytes;
    return bytes;
}

chat *chat_make(chat_spec spec)
{
    const kvstow_prompt *prompt =
        spec.prompt ? spec.prompt : test_prompt(spec.seed, spec.tokens ? spec.tokens : 100);
    uint64_t capacity = spec.capacity_tokens ? spec.capacity_tokens : prompt->token_count;
    unsigned sites = spec.sites ? spec.sites : ON(0);
    chat *talk = test_allocate(1, sizeof *talk);
    talk->layout = spec.layout ? spec.layout : test_hybrid_layout(32);
    deal_out(&talk->source, test_engine_make(talk->layout, capacity, spec.arrangement, spec.seed),
             sites);
    deal_out(&talk->destination,
             test_engine_make(talk->layout, capacity, spec.destination_arrangement, ~spec.seed),
             spec.destination_sites ? spec.destination_sites : sites);
    talk->pinned = spec.pinned;
    talk->after_events = spec.after_events;
    talk->packed_bytes = largest_state_bytes(&talk->source.engine->spec, prompt->token_count);
    talk->packed = allocate_at(spec.pinned ? SITE_PINNED : SITE_HEAP, talk->packed_bytes);
    chat_read(talk, prompt);
    spread(&talk->destination);
    return talk;
}

bool chat_is_exact(chat *talk)
{
    return test_engine_holds(gather(&talk->destination), talk->prompt, talk->prompt->token_count);
}

bool chat_is_untouched(chat *talk)
{
    return test_engine_is_poisoned(gather(&talk->destination));
}

bool chat_holds_at_least(chat *talk, uint64_t tokens)
{
    return test_engine_holds_at_least(gather(&talk->destination), talk->prompt, tokens, 1);
}

kvstow_order *chat_order(chat_side *side, uint32_t device)
{
    size_t i = 0;
    while (i < side->engine->placement.order_count && side->orders[i].device != device)
        i++;
    assert_true(i < side->engine->placement.order_count);
    return &side->orders[i];
}
