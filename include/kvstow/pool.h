/* For serving engines, which keep all conversations in one pool of pages and move hundreds of them
 * a second, from a thread that cannot wait.
 *
 * Describe the pool once. Then, in each step of the engine:
 *
 *     kvstow_pool_submit(pool, requests, count, orders, order_count);   finds, parks and resumes
 *     kvstow_pool_poll(pool, completions, capacity, 0, &count);         those that have ended
 *
 * A request names only page numbers, and the requests of a step share kernel launches and copies.
 * The state is the store's like any other: the calls of kvstow/kvstow.h find, pin and purge it too.
 */
#ifndef KVSTOW_POOL_H
#define KVSTOW_POOL_H

#include <kvstow/kvstow.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Describing the pool ------------------------------------------------------------------- */

typedef struct kvstow_pool kvstow_pool;

/* Regions that share one page table: either running regions, or rows regions whose pages hold the
 * same number of tokens. Groups may lie in the same memory, if the engine gives each its own pages.
 */
typedef struct kvstow_page_group {
    size_t size;
    /* Each has `page_rows`, and neither a page table nor a `first_row`. The buffers are borrowed
     * until the pool is closed. */
    const kvstow_place *places;
    size_t place_count;
    /* Rows: attention looks back only so many tokens. All rows are parked, so that a hit can end
     * anywhere, but only the pages of the window are resumed. Default: no window. */
    uint64_t window_tokens;
} kvstow_page_group;

/* Keep events for kvstow_pool_take_event. */
#define KVSTOW_POOL_EVENTS 1u

typedef struct kvstow_pool_spec {
    size_t size;
    const kvstow_layout *layout;
    const kvstow_page_group *groups; /* Every region is in exactly one. */
    size_t group_count;
    /* The number that stands in a page table for a page which the engine has freed or never had.
     * Default: there is none. */
    const uint32_t *null_page;
    uint64_t flags;
} kvstow_pool_spec;

/* It loads the kernels and takes their buffers on the pool's devices, so that no step has to.
 * Several pools may share a store, and may describe the same memory. */
KVSTOW_API kvstow_status kvstow_pool_open(kvstow_store *store, const kvstow_pool_spec *spec,
                                          kvstow_pool **pool);

/* Cancels all requests, waits until none touches the engine's memory, and frees the pool with the
 * completions that were not polled. No other call on the pool may run or follow. It may come after
 * the store's close, which ends all requests and leaves their completions to be polled. */
KVSTOW_API void kvstow_pool_close(kvstow_pool *pool);

/* ---- Requests ------------------------------------------------------------------------------ */

/* A conversation's pages in one group. For rows, pages[0] holds its first token, and entries that
 * the request does not need are not read. Running regions fill the pages one after another, and a
 * park takes all of those, up to each region's largest size. */
typedef struct kvstow_page_table {
    size_t size;
    const uint32_t *pages;
    uint64_t page_count;
} kvstow_page_table;

typedef enum kvstow_request_kind {
    /* As kvstow_find. If RAM has the answer, the completion is ready when the submit returns. */
    KVSTOW_REQUEST_FIND = 1,
    /* As kvstow_park. It ends with KVSTOW_MISS if RAM lacks rows whose pages are null, so park a
     * window's pages before the engine frees them. Parks that were submitted earlier count. */
    KVSTOW_REQUEST_PARK = 2,
    /* As kvstow_resume. In a group with a window it begins after the last null page. */
    KVSTOW_REQUEST_RESUME = 3
} kvstow_request_kind;

/* A find ends only when it has brought its hit into RAM, as far as there is room. */
#define KVSTOW_REQUEST_PREFETCH 1u
/* A find holds nothing and gives no hit, as kvstow_probe. */
#define KVSTOW_REQUEST_PROBE 2u
/* A park has the flag KVSTOW_PARK_WHAT_FITS. */
#define KVSTOW_REQUEST_WHAT_FITS 4u

typedef struct kvstow_request {
    size_t size;
    uint64_t kind;               /* A kvstow_request_kind. */
    uint64_t tag;                /* The caller's own. It comes back in the completion. */
    const kvstow_prompt *prompt; /* Find and park. */
    kvstow_hit *hit;             /* Resume. The pool takes it over, and releases it. */
    /* Park and resume: one for each group. The pages are borrowed until the completion. */
    const kvstow_page_table *tables;
    uint64_t first_token; /* Resume: what the pages hold already. */
    /* Find: the limit. Park: how many of the prompt's tokens the state has read. Resume: one of the
     * hit's ends. Default: all of the prompt or the hit. KVSTOW_NONE is 0. */
    uint64_t end_token;
    uint64_t flags;
} kvstow_request;

/* Starts a step's requests, and waits for no copy, disk or network. The copies wait for `orders`,
 * one for each of the pool's devices. Parks begin in the order of their submission, and so do
 * resumes.
 *
 * Each request gets exactly one completion, which also tells if the request was bad. The call
 * itself fails only if the array or the orders are bad, the store is closed or memory is out. It
 * has then started nothing, and taken over no hit. */
KVSTOW_API kvstow_status kvstow_pool_submit(kvstow_pool *pool, const kvstow_request *requests,
                                            size_t request_count, const kvstow_order *orders,
                                            size_t order_count);

/* Asks the requests with this tag to stop, and returns at once. Their completions tell how they
 * ended, and their pages stay borrowed until then. */
KVSTOW_API void kvstow_pool_cancel(kvstow_pool *pool, uint64_t tag);

/* ---- Completions --------------------------------------------------------------------------- */

typedef struct kvstow_completion {
    size_t size;
    uint64_t kind, tag;
    uint64_t status;     /* A kvstow_status. KVSTOW_MISS if a find has found nothing. */
    const char *message; /* Empty with KVSTOW_OK. */
    /* Find: the longest prefix that can be resumed. Otherwise as in kvstow_result. */
    uint64_t tokens;
    /* Find: the longest prefix that the prompt shares with anything stored. Park: the tokens that
     * were stored already. */
    uint64_t common_tokens;
    uint64_t bytes; /* What was moved, or what a resume of all the hit's rows would move. */

    /* The rest is for finds. */
    kvstow_hit *hit; /* The caller's, to resume or release. NULL for a probe and after a failure. */
    uint64_t tiers;  /* The kvstow_tier bits of where the find found it. */
    /* The hit's ends, which are all the positions that can be resumed, so that ranks can agree in
     * one round. They are the multiples of `row_tokens` up to `last_row_end`, and the checkpoints
     * in the tiers that were asked, which rise. A probe lists only the last checkpoint. Only the
     * last end is held against eviction, with the rows before it: a resume at an earlier checkpoint
     * may still end with KVSTOW_MISS. */
    uint64_t row_tokens, last_row_end;
    const uint64_t *checkpoints;
    uint64_t checkpoint_count;
} kvstow_completion;

/* Takes up to `capacity` completions, the oldest first, and sets `count`. It waits up to
 * `timeout_ms` for the first, and gives KVSTOW_PENDING if none came. Set `size` in completions[0].
 * Their messages and checkpoints are valid until the next poll, so only one thread may poll at a
 * time. */
KVSTOW_API kvstow_status kvstow_pool_poll(kvstow_pool *pool, kvstow_completion *completions,
                                          size_t capacity, uint64_t timeout_ms, size_t *count);

/* For an event loop: a file descriptor that is readable while completions wait, or on Windows an
 * event's HANDLE that is signalled then. It is the pool's own: wait for it, but never read or close
 * it. */
KVSTOW_API kvstow_status kvstow_pool_get_descriptor(kvstow_pool *pool, intptr_t *descriptor);

/* ---- Events: what RAM gains and loses, for routers ------------------------------------------ */

/* Later releases may add kinds: skip an event whose kind you do not know. */
typedef enum kvstow_event_kind {
    KVSTOW_EVENT_STORED = 1,  /* The rows of [first_token, end_token), by a park or a promotion. */
    KVSTOW_EVENT_EVICTED = 2, /* The same rows were evicted, removed or purged. */
    KVSTOW_EVENT_CHECKPOINT_STORED = 3, /* At `end_token`, which is also the `first_token`. */
    KVSTOW_EVENT_CHECKPOINT_EVICTED = 4,
    /* Events were not taken in time, and are lost: forget all that earlier ones have said. */
    KVSTOW_EVENT_LOST = 5
} kvstow_event_kind;

/* It never grows, and so has no size. */
typedef struct kvstow_event_medium {
    uint64_t position;
    /* A page key, padded with zeros; or for a medium, kvstow's own digest of its digest. */
    unsigned char digest[32];
} kvstow_event_medium;

typedef struct kvstow_event {
    size_t size;
    uint64_t kind; /* A kvstow_event_kind. */
    uint64_t first_token, end_token;
    /* The prompt from its very beginning up to `end_token`. */
    const uint32_t *tokens;
    const kvstow_event_medium *media;
    uint64_t medium_count;
    const unsigned char *salt_digest; /* 32 bytes, as kvstow_digest_salt gives them. */
} kvstow_event;

/* Takes the oldest event about the pool's layout, whoever caused it. KVSTOW_MISS if there is none.
 * Its pointers are valid until the next call, so only one thread may take events at a time. */
KVSTOW_API kvstow_status kvstow_pool_take_event(kvstow_pool *pool, kvstow_event *event);

#ifdef __cplusplus
}
#endif
#endif
