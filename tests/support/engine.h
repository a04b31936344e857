/* A simulated engine in host memory, whose state can be checked byte for byte.
 *
 * A row's bytes are a function of the layout, region, plane, salt, and the tokens and media up to
 * where the row is finished. Unfinished rows and running regions are a function of the whole
 * prompt. All depend on a run number too, since a real engine's recomputed rows differ. */
#ifndef TESTS_SUPPORT_ENGINE_H
#define TESTS_SUPPORT_ENGINE_H

#include "support/layouts.h"

typedef enum test_arrangement {
    TEST_CONTIGUOUS,  /* Plane after plane, without padding. */
    TEST_STRIDED,     /* Padded rows, with the planes either outermost or innermost. */
    TEST_PAGED,       /* Shuffled pages, some of them unused. */
    TEST_INTERLEAVED, /* Shuffled pages that all rows regions share. */
    TEST_MIXED,       /* One of the first three for each region. */
    TEST_ARRANGEMENTS
} test_arrangement;

typedef struct test_engine {
    kvstow_layout_spec spec;
    kvstow_placement placement;  /* Of all regions and tokens. */
    kvstow_park_request request; /* For the latest fill. */
    /* Every place's buffer. Guard bytes lie around each region. */
    unsigned char *memory;
    size_t memory_bytes;
    uint64_t capacity_tokens;
    kvstow_place places[TEST_MOST_REGIONS]; /* By region. */
    uint64_t running_bytes[TEST_MOST_REGIONS];
} test_engine;

/* Some of the state, as in a placement. Zero is all of it. */
typedef struct test_part {
    uint64_t regions; /* A bit for each. */
    uint64_t first_token, end_token;
} test_part;

/* It starts poisoned, and is released with the thread's stack of owned things. */
test_engine *test_engine_make(const kvstow_layout *layout, uint64_t capacity_tokens,
                              test_arrangement arrangement, uint64_t seed);

/* A placement of that part, with its places in reverse order. It is owned like the engine. */
kvstow_placement *test_engine_part(const test_engine *engine, test_part part);

void test_engine_poison(test_engine *engine);
bool test_engine_is_poisoned(const test_engine *engine);

/* Poisons it, then reads the prompt. `run` is below 64. */
void test_engine_fill(test_engine *engine, const kvstow_prompt *prompt, unsigned run);

/* Whether it holds run 0's state after the prompt's first `tokens`, and poison everywhere else.
 * Rows unfinished there may also be finished by the prompt's own later tokens. It prints what
 * differs. */
bool test_engine_holds(const test_engine *engine, const kvstow_prompt *prompt, uint64_t tokens);

/* The same for a part. `runs` has a bit for each run that may have parked it: each row, and the
 * checkpoint, must be of one run. */
bool test_engine_holds_part(const test_engine *engine, const kvstow_prompt *prompt, uint64_t tokens,
                            test_part part, uint64_t runs);

/* The same after KVSTOW_INCOMPLETE, when the bytes beyond `tokens` may be anything. */
bool test_engine_holds_at_least(const test_engine *engine, const kvstow_prompt *prompt,
                                uint64_t tokens, uint64_t runs);

/* What a region holds after the prompt's first `tokens`. */
uint64_t test_region_bytes(const kvstow_layout *layout, size_t region, const kvstow_prompt *prompt,
                           uint64_t tokens);

uint64_t test_finished_rows(const kvstow_region *region, uint64_t tokens);
uint64_t test_all_rows(const kvstow_region *region, uint64_t tokens);

#endif
