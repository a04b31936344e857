/* A conversation's state on the fake GPUs: a source to park, and a poisoned destination that is
 * arranged differently. */
#ifndef TESTS_RUNTIME_CHAT_H
#define TESTS_RUNTIME_CHAT_H

#include "runtime/fake/fake_gpu.h"
#include "support/engine.h"

/* Sites are the devices by ordinal, and then these. */
enum {
    SITE_HEAP = FAKE_MOST_DEVICES,
    SITE_PINNED,
    SITES
};

#define ON(site) (1u << (site))
#define ON_FOUR_DEVICES 0xfu

/* A simulated engine whose regions are dealt out over some sites. Every site has a buffer of the
 * engine's whole size, and every device an order, at first after a stream of its own. */
typedef struct chat_side {
    test_engine *engine;
    unsigned char *buffers[SITES];
    kvstow_order orders[FAKE_MOST_DEVICES];
    void *streams[FAKE_MOST_DEVICES]; /* By device. */
} chat_side;

typedef struct chat_spec {
    uint64_t seed;
    const kvstow_prompt *prompt; /* Default: `tokens` tokens from the seed. */
    uint64_t tokens;             /* Default: 100. */
    uint64_t capacity_tokens;    /* Default: the prompt's length. */
    const kvstow_layout *layout; /* Default: the hybrid one. */
    unsigned sites;              /* A mask. Default: device 0. */
    unsigned destination_sites;  /* Default: the same. */
    test_arrangement arrangement, destination_arrangement;
    bool pinned; /* A copier parks into pinned memory, and not into the heap. */
    /* Each call is ordered after a new event. A store copies on threads of its own, and this is
     * what makes it give its caller a lane too. */
    bool after_events;
} chat_spec;

typedef struct chat {
    const kvstow_layout *layout;
    const kvstow_prompt *prompt;
    chat_side source, destination;
    /* Where a copier parks it. */
    unsigned char *packed;
    uint64_t packed_bytes;
    bool pinned, after_events;
} chat;

/* Owned by the test. The source is filled. */
chat *chat_make(chat_spec spec);

/* Fills the source with another prompt, which must not be longer than the first. */
void chat_read(chat *talk, const kvstow_prompt *prompt);

void chat_poison(chat_side *side);
void chat_order_after_new_events(chat_side *side);

/* These look at the destination as it is now, without waiting for any stream. */
bool chat_is_exact(chat *talk);
bool chat_is_untouched(chat *talk);
bool chat_holds_at_least(chat *talk, uint64_t tokens);

kvstow_order *chat_order(chat_side *side, uint32_t device);

#endif
