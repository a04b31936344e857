/* Hands out the arena's granules, and warms and trims its slabs. */
#include "copy/arena.h"

#include "copy/pin.h"
#include "os/bits.h"
#include "os/report.h"
#include "os/thread.h"

#include <stdatomic.h>

/* Registering this much holds the engine's launches up for under 2 ms. */
#define SLAB_BYTES (32 * KVS_MIB)
#define SLAB_GRANULES (SLAB_BYTES / KVS_GRANULE_BYTES)

/* Shorter holes make slow copies, so they are used last, and the shortest of them last of all. They
 * then lie at the end of a blob, which compression gives back unused. */
#define GOOD_RUN_GRANULES 64

/* A cut heals only while both its sides are free, so a full arena would be cut ever finer. With
 * this share of spare memory, short holes can stay free until their neighbours join them. */
#define SPARE_DIVISOR 50
#define SPARE_UNIT_GRANULES (2 * KVS_MIB / KVS_GRANULE_BYTES) /* A huge page. */

typedef struct granule_map {
    uint64_t taken[SLAB_GRANULES / 64];
    uint64_t resident[SLAB_GRANULES / 64];
} granule_map;

typedef struct slab {
    granule_map *map; /* NULL until the slab is committed. */
    uint32_t granules, free_granules;
    uint32_t longest_run; /* No run of free granules is longer. */
    atomic_bool touched;
    bool unpinning; /* Outside the lock. It counts as unpinned already, but must keep its pages. */
    atomic_bool pinned;
} slab;

struct kvs_arena {
    kvstow_copier *copier;
    unsigned char *memory;
    uint64_t bytes, floor_bytes;
    slab *slabs;
    size_t slab_count;
    size_t budget_slabs; /* The rest are spare. The last of either kind may be short. */

    kvs_mutex lock;
    kvs_condition changed;
    size_t slabs_under_ceiling;
    size_t first_open; /* Every slab before it is full. */
    uint64_t free_granules, resident_granules;
    uint64_t reach_bytes;

    kvs_thread warmer;
    size_t slabs_to_warm;
    size_t warm_slabs;   /* So many leading ones need nothing more. */
    const slab *warming; /* In the warmer's hands, outside the lock. */
    bool warmer_started, asked, warmer_busy, pinning_ended, closing;
};

static unsigned char *slab_memory(const kvs_arena *arena, const slab *each)
{
    return arena->memory + (size_t)(each - arena->slabs) * SLAB_BYTES;
}

static size_t slab_bytes(const slab *each)
{
    return each->granules * KVS_GRANULE_BYTES;
}

static bool commit(kvs_arena *arena, slab *each)
{
    if (each->map)
        return true;
    if (!kvs_system.commit(slab_memory(arena, each), slab_bytes(each))) {
        kvs_set_message("the system refused %zu more bytes of memory; lower the RAM budget",
                        slab_bytes(each));
        return false;
    }
    each->map = kvs_allocate(1, sizeof *each->map);
    return each->map != NULL;
}

/* ---- Warming ------------------------------------------------------------------------------- */

static bool floor_allows(const kvs_arena *arena, uint64_t bytes)
{
    kvs_memory_figures figures;
    return !arena->floor_bytes || !kvs_system.read_memory(&figures) ||
           figures.available_bytes - kvs_min(figures.available_bytes, bytes) >= arena->floor_bytes;
}

/* Called without the lock. False if warming must stop here. */
static bool touch(kvs_arena *arena, slab *each)
{
    kvs_lock(&arena->lock);
    bool whole =
        each->map && kvs_bits_find(each->map->resident, 0, each->granules, false) == each->granules;
    kvs_unlock(&arena->lock);
    if (!whole && !floor_allows(arena, slab_bytes(each)))
        return false;
    kvs_lock(&arena->lock);
    bool committed = commit(arena, each);
    each->touched = committed;
    if (committed)
        arena->resident_granules += kvs_bits_set(each->map->resident, 0, each->granules, true);
    kvs_unlock(&arena->lock);
    if (committed)
        kvs_pages_touch(slab_memory(arena, each), slab_bytes(each));
    return committed;
}

static void warm_slabs(kvs_arena *arena)
{
    bool pinning = !arena->pinning_ended, going = true;
    for (size_t i = 0;
         going && i < kvs_min(arena->slabs_to_warm, arena->slabs_under_ceiling) && !arena->closing;
         i++) {
        slab *each = &arena->slabs[i];
        if (each->unpinning || (each->touched && (!pinning || atomic_load(&each->pinned))))
            continue;
        arena->warming = each;
        kvs_unlock(&arena->lock);
        going = each->touched || touch(arena, each);
        kvstow_status status = KVSTOW_PENDING;
        if (going && pinning)
            status = kvs_copier_pin(arena->copier, slab_memory(arena, each), slab_bytes(each));
        kvs_lock(&arena->lock);
        pinning = status == KVSTOW_OK;
        atomic_store(&each->pinned, pinning);
        /* Asking again after a refusal can spoil the engine's own pinning. */
        arena->pinning_ended |= status == KVSTOW_NO_ROOM || status == KVSTOW_UNAVAILABLE;
        arena->warming = NULL;
        kvs_wake_all(&arena->changed);
    }
}

static void run_warmer(void *argument)
{
    kvs_arena *arena = argument;
    kvs_lock(&arena->lock);
    while (!arena->closing) {
        if (!arena->asked) {
            kvs_wait(&arena->changed, &arena->lock);
            continue;
        }
        arena->asked = false;
        arena->warmer_busy = true;
        warm_slabs(arena);
        arena->warmer_busy = false;
        kvs_wake_all(&arena->changed);
    }
    kvs_unlock(&arena->lock);
}

static bool has_slabs_to_warm(kvs_arena *arena)
{
    for (; arena->warm_slabs < arena->slabs_to_warm; arena->warm_slabs++) {
        const slab *each = &arena->slabs[arena->warm_slabs];
        if (each == arena->warming || !each->touched ||
            !(arena->pinning_ended || atomic_load(&each->pinned)))
            return true;
    }
    return false;
}

void kvs_arena_warm(kvs_arena *arena, uint64_t bytes)
{
    kvs_lock(&arena->lock);
    size_t most = kvs_max(arena->budget_slabs, kvs_divide_up(arena->reach_bytes, SLAB_BYTES));
    size_t slabs = kvs_min(kvs_divide_up(bytes, SLAB_BYTES), most);
    arena->slabs_to_warm = kvs_max(arena->slabs_to_warm, slabs);
    /* Without the thread all still works, through staging. */
    if (!arena->warmer_started)
        arena->warmer_started = kvs_system.start_thread(&arena->warmer, run_warmer, arena);
    /* Every park comes here, and waking a thread would be a large part of a small one's time. */
    if (!arena->asked && has_slabs_to_warm(arena)) {
        arena->asked = arena->warmer_started;
        kvs_wake_all(&arena->changed);
    }
    kvs_unlock(&arena->lock);
}

bool kvs_arena_await_warm(kvs_arena *arena, uint64_t deadline_ns)
{
    kvs_lock(&arena->lock);
    bool in_time = true;
    while (in_time && (arena->asked || arena->warmer_busy))
        in_time = kvs_wait_until(&arena->changed, &arena->lock, deadline_ns);
    kvs_unlock(&arena->lock);
    return in_time;
}

/* ---- Taking and giving --------------------------------------------------------------------- */

typedef struct request {
    kvs_blob *blob;
    size_t capacity;
    uint64_t missing_bytes;
} request;

static bool take_from(kvs_arena *arena, slab *each, request *wanted, uint64_t shortest_run)
{
    if (!commit(arena, each))
        return false;
    kvs_blob *blob = wanted->blob;
    uint64_t longest_left = 0;
    for (uint64_t start = 0, end = 0; wanted->missing_bytes && end < each->granules;) {
        uint64_t missing = kvs_divide_up(wanted->missing_bytes, KVS_GRANULE_BYTES);
        start = kvs_bits_find(each->map->taken, end, each->granules, false);
        end =
            kvs_bits_find(each->map->taken, start, kvs_min(each->granules, start + missing), true);
        if (end - start < kvs_min(shortest_run, missing)) {
            longest_left = kvs_max(longest_left, end - start);
            continue;
        }
        if (!kvs_grow(&blob->extents, &wanted->capacity, blob->extent_count + 1,
                      sizeof *blob->extents))
            return false;
        uint64_t bytes = kvs_min((end - start) * KVS_GRANULE_BYTES, wanted->missing_bytes);
        blob->extents[blob->extent_count++] =
            (kvs_extent){slab_memory(arena, each) + start * KVS_GRANULE_BYTES, bytes};
        wanted->missing_bytes -= bytes;
        arena->reach_bytes =
            kvs_max(arena->reach_bytes,
                    (uint64_t)(each - arena->slabs) * SLAB_BYTES + end * KVS_GRANULE_BYTES);
        each->free_granules -= kvs_bits_set(each->map->taken, start, end, true);
        arena->free_granules -= end - start;
        arena->resident_granules += kvs_bits_set(each->map->resident, start, end, true);
    }
    if (wanted->missing_bytes)
        each->longest_run = (uint32_t)longest_left;
    return true;
}

static bool take_runs(kvs_arena *arena, request *wanted, size_t slabs, uint64_t shortest_run)
{
    for (size_t i = arena->first_open; wanted->missing_bytes && i < slabs; i++) {
        slab *each = &arena->slabs[i];
        uint64_t missing = kvs_divide_up(wanted->missing_bytes, KVS_GRANULE_BYTES);
        if (kvs_min(each->free_granules, each->longest_run) >= kvs_min(shortest_run, missing) &&
            !take_from(arena, each, wanted, shortest_run))
            return false;
        if (i == arena->first_open && !each->free_granules)
            arena->first_open++;
    }
    return true;
}

static bool take_longest_first(kvs_arena *arena, request *wanted)
{
    bool taken = true;
    for (uint64_t run = GOOD_RUN_GRANULES; taken && run > 1; run /= 2)
        taken = take_runs(arena, wanted, arena->slabs_under_ceiling, run);
    return taken && take_runs(arena, wanted, arena->slab_count, 1);
}

kvstow_status kvs_arena_take(kvs_arena *arena, uint64_t bytes, kvs_blob *blob)
{
    /* Most blobs are one extent, and there may be millions. */
    *blob = (kvs_blob){.extents = kvs_allocate(1, sizeof *blob->extents),
                       .bytes = bytes,
                       .taken_bytes = kvs_round_up(bytes, KVS_GRANULE_BYTES)};
    if (!blob->extents)
        return KVSTOW_NO_MEMORY;
    request wanted = {.blob = blob, .capacity = 1, .missing_bytes = bytes};
    kvstow_status status = KVSTOW_OK;
    kvs_lock(&arena->lock);
    if (kvs_divide_up(bytes, KVS_GRANULE_BYTES) > arena->free_granules)
        status = KVS_FAIL(KVSTOW_NO_ROOM, "the arena has no %" PRIu64 " free bytes", bytes);
    else if (!take_longest_first(arena, &wanted))
        status = KVSTOW_NO_MEMORY;
    kvs_unlock(&arena->lock);
    if (status)
        kvs_arena_give(arena, blob);
    return status;
}

static void free_run(kvs_arena *arena, const unsigned char *memory, uint64_t count)
{
    uint64_t offset = (uint64_t)(memory - arena->memory);
    uint64_t start = offset % SLAB_BYTES / KVS_GRANULE_BYTES;
    slab *each = &arena->slabs[offset / SLAB_BYTES];
    each->free_granules += kvs_bits_set(each->map->taken, start, start + count, false);
    each->longest_run = each->granules;
    arena->free_granules += count;
    arena->first_open = kvs_min(arena->first_open, offset / SLAB_BYTES);
}

/* Frees those of the blob's granules [first, end) that it still has. */
static void free_granules(kvs_arena *arena, const kvs_blob *blob, uint64_t first, uint64_t end)
{
    kvs_lock(&arena->lock);
    uint64_t start = 0;
    for (size_t i = 0; i < blob->extent_count && start < end; i++) {
        const kvs_extent *extent = &blob->extents[i];
        uint64_t stop = kvs_min(end, start + kvs_divide_up(extent->bytes, KVS_GRANULE_BYTES));
        for (uint64_t from = kvs_max(first, start), to = stop; from < stop; from = to) {
            if (blob->given) {
                from = kvs_bits_find(blob->given, from, stop, false);
                to = kvs_bits_find(blob->given, from, stop, true);
            }
            if (from < to)
                free_run(arena, extent->memory + (from - start) * KVS_GRANULE_BYTES, to - from);
        }
        start = stop;
    }
    kvs_unlock(&arena->lock);
}

void kvs_arena_give(kvs_arena *arena, kvs_blob *blob)
{
    free_granules(arena, blob, 0, UINT64_MAX);
    kvs_free(blob->extents);
    kvs_free(blob->given);
    *blob = (kvs_blob){0};
}

void kvs_arena_shrink(kvs_arena *arena, kvs_blob *blob, uint64_t bytes)
{
    free_granules(arena, blob, kvs_divide_up(bytes, KVS_GRANULE_BYTES), UINT64_MAX);
    blob->bytes = bytes;
    blob->taken_bytes = kvs_round_up(bytes, KVS_GRANULE_BYTES);
    for (blob->extent_count = 0; bytes > 0; blob->extent_count++) {
        kvs_extent *extent = &blob->extents[blob->extent_count];
        extent->bytes = kvs_min(extent->bytes, bytes);
        bytes -= extent->bytes;
    }
}

void kvs_arena_give_granules(kvs_arena *arena, kvs_blob *blob, uint64_t first, uint64_t count)
{
    if (!blob->given)
        blob->given = kvs_allocate(blob->bytes / KVS_GRANULE_BYTES / 64 + 1, sizeof *blob->given);
    if (!blob->given)
        return;
    free_granules(arena, blob, first, first + count);
    blob->taken_bytes -= kvs_bits_set(blob->given, first, first + count, true) * KVS_GRANULE_BYTES;
}

void kvs_arena_set_ceiling(kvs_arena *arena, uint64_t bytes)
{
    /* The addresses between a short slab and the spare ones have no memory behind them. */
    const slab *last = &arena->slabs[arena->budget_slabs - 1];
    uint64_t gap_bytes = SLAB_BYTES - slab_bytes(last), end = kvs_min(bytes, arena->bytes);
    if (end + gap_bytes >= arena->budget_slabs * SLAB_BYTES)
        end += gap_bytes;
    kvs_lock(&arena->lock);
    arena->slabs_under_ceiling = end >= arena->bytes ? arena->slab_count : end / SLAB_BYTES;
    kvs_unlock(&arena->lock);
}

uint32_t kvs_arena_pinning(const kvs_arena *arena, const unsigned char *memory)
{
    size_t index = (size_t)(memory - arena->memory) / SLAB_BYTES;
    return atomic_load(&arena->slabs[index].pinned) ? (uint32_t)index + 1 : 0;
}

bool kvs_arena_is_touched(const kvs_arena *arena, const unsigned char *memory)
{
    return arena->slabs[(size_t)(memory - arena->memory) / SLAB_BYTES].touched;
}

/* ---- Trimming ------------------------------------------------------------------------------ */

/* With the lock, which it gives up meanwhile: the runtime may wait for the device to fall idle.
 * Whatever is taken from the slab in that time goes through staging. */
static void unpin(kvs_arena *arena, slab *each)
{
    if (!atomic_exchange(&each->pinned, false))
        return;
    each->unpinning = true;
    kvs_unlock(&arena->lock);
    bool unpinned = kvs_copier_unpin(arena->copier, slab_memory(arena, each), slab_bytes(each));
    kvs_lock(&arena->lock);
    each->unpinning = false;
    atomic_store(&each->pinned, !unpinned);
}

/* A page may be several granules, and stays while any of them is taken. */
static void discard_free_runs(kvs_arena *arena, slab *each)
{
    uint64_t page_granules = kvs_divide_up(kvs_page_bytes(), KVS_GRANULE_BYTES);
    for (uint64_t start = 0, end = 0; end < each->granules;) {
        start = kvs_bits_find(each->map->taken, end, each->granules, false);
        end = kvs_bits_find(each->map->taken, start, each->granules, true);
        uint64_t first = kvs_round_up(start, page_granules), stop = end - end % page_granules;
        uint64_t discarded =
            first < stop ? kvs_bits_set(each->map->resident, first, stop, false) : 0;
        if (!discarded)
            continue;
        kvs_pages_discard(slab_memory(arena, each) + first * KVS_GRANULE_BYTES,
                          (stop - first) * KVS_GRANULE_BYTES);
        arena->resident_granules -= discarded;
        each->touched = false;
    }
}

void kvs_arena_trim(kvs_arena *arena, uint64_t bytes)
{
    kvs_lock(&arena->lock);
    if (arena->resident_granules * KVS_GRANULE_BYTES > bytes)
        arena->reach_bytes = arena->slabs_to_warm = 0;
    for (size_t i = arena->slab_count;
         i-- > 0 && arena->resident_granules * KVS_GRANULE_BYTES > bytes;) {
        slab *each = &arena->slabs[i];
        while (arena->warming == each)
            kvs_wait(&arena->changed, &arena->lock);
        if (each->map && each->free_granules == each->granules)
            unpin(arena, each);
        if (each->map && !each->unpinning && !atomic_load(&each->pinned))
            discard_free_runs(arena, each);
        arena->warm_slabs = kvs_min(arena->warm_slabs, i);
    }
    kvs_unlock(&arena->lock);
}

uint64_t kvs_arena_resident_bytes(kvs_arena *arena)
{
    kvs_lock(&arena->lock);
    uint64_t granules = arena->resident_granules;
    kvs_unlock(&arena->lock);
    return granules * KVS_GRANULE_BYTES;
}

uint64_t kvs_arena_reach_bytes(kvs_arena *arena)
{
    kvs_lock(&arena->lock);
    uint64_t bytes = arena->reach_bytes;
    kvs_unlock(&arena->lock);
    return bytes;
}

/* ---- Opening and closing ------------------------------------------------------------------- */

kvstow_status kvs_arena_open(kvstow_copier *copier, uint64_t bytes, uint64_t floor_bytes,
                             kvs_arena **arena)
{
    kvs_arena *made = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    kvs_mutex_init(&made->lock);
    kvs_condition_init(&made->changed);
    made->copier = copier;
    made->floor_bytes = floor_bytes;
    uint64_t granules = kvs_max(bytes / KVS_GRANULE_BYTES, 1);
    uint64_t spare = granules / SPARE_DIVISOR / SPARE_UNIT_GRANULES * SPARE_UNIT_GRANULES;
    made->budget_slabs = kvs_divide_up(granules, SLAB_GRANULES);
    uint64_t end = spare ? made->budget_slabs * SLAB_GRANULES + spare : granules;
    size_t slab_count = kvs_divide_up(end, SLAB_GRANULES);
    made->free_granules = granules + spare;
    if (kvs_multiply(end, KVS_GRANULE_BYTES, &made->bytes))
        made->memory = kvs_system.map(made->bytes);
    if (made->memory)
        made->slabs = kvs_allocate(slab_count, sizeof *made->slabs);
    if (!made->slabs) {
        kvs_arena_close(made);
        return KVS_FAIL(KVSTOW_NO_MEMORY,
                        "cannot reserve memory for a budget of %" PRIu64 " bytes; lower it", bytes);
    }
    made->slab_count = made->slabs_under_ceiling = slab_count;
    for (size_t i = 0; i < slab_count; i++) {
        uint64_t left = (i < made->budget_slabs ? granules : end) - i * SLAB_GRANULES;
        made->slabs[i].granules = kvs_min(SLAB_GRANULES, left);
        made->slabs[i].free_granules = made->slabs[i].longest_run = made->slabs[i].granules;
    }
    *arena = made;
    return KVSTOW_OK;
}

void kvs_arena_detach(kvs_arena *arena)
{
    kvs_lock(&arena->lock);
    bool attached = !arena->closing;
    arena->closing = true;
    kvs_wake_all(&arena->changed);
    kvs_unlock(&arena->lock);
    if (attached && arena->warmer_started)
        kvs_thread_join(&arena->warmer);
    kvs_lock(&arena->lock);
    for (size_t i = 0; attached && i < arena->slab_count; i++)
        unpin(arena, &arena->slabs[i]);
    kvs_unlock(&arena->lock);
}

void kvs_arena_close(kvs_arena *arena)
{
    if (!arena)
        return;
    kvs_arena_detach(arena);
    bool unpinned = true;
    for (size_t i = 0; i < arena->slab_count; i++) {
        unpinned &= !atomic_load(&arena->slabs[i].pinned);
        kvs_free(arena->slabs[i].map);
    }
    /* The runtime would take whatever came to lie at a registered address for pinned memory. */
    for (size_t i = 0; !unpinned && i < arena->slab_count; i++) {
        if (!atomic_load(&arena->slabs[i].pinned))
            kvs_pages_discard(slab_memory(arena, &arena->slabs[i]), slab_bytes(&arena->slabs[i]));
    }
    if (arena->memory && unpinned)
        kvs_system.unmap(arena->memory, arena->bytes);
    kvs_free(arena->slabs);
    kvs_condition_destroy(&arena->changed);
    kvs_mutex_destroy(&arena->lock);
    kvs_free(arena);
}
