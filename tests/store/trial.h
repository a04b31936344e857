/* Random calls on a store, each checked against the reference model.
 *
 * KVSTOW_TEST_SEED sets the first seed, KVSTOW_TEST_TRIALS their number, and KVSTOW_TEST_TRACE=1
 * prints every step. */
#ifndef TESTS_STORE_TRIAL_H
#define TESTS_STORE_TRIAL_H

#include "store/model.h"

#include <inttypes.h>

#define TRIAL_STEPS 150
#define TRIAL_MOST_TOKENS 100
#define TRIAL_RUNS 8

typedef struct trial_settings {
    kvstow_store_options options; /* With a folder, the store is reopened now and then. */
    bool evicts;                  /* Whether the options let the store drop things. */
} trial_settings;

/* Runs `trials` seeds, unless the environment says otherwise. */
void trials_run(uint64_t trials, trial_settings (*settings_for)(test_random *random));

/* As TEST, and it names the seed of a trial that failed. */
#define TRIAL_TEST(name) cmocka_unit_test_setup_teardown(name, test_setup, trials_teardown)
int trials_teardown(void **state);

/* ---- Shared by the trial's files ----------------------------------------------------------- */

typedef enum trial_fate {
    TRIAL_INTACT,
    TRIAL_PERHAPS_PURGED,
    TRIAL_PURGED
} trial_fate;

typedef struct trial_hit {
    kvstow_hit *hit;
    const kvstow_prompt *prompt;
    uint64_t tokens;
    trial_fate fate;
} trial_hit;

typedef struct trial_park {
    kvstow_operation *operation;
    const test_engine *engine;
    unsigned run;
    uint64_t stored_tokens;
    test_part parts[6];
    size_t parts_left;
    trial_fate fate;
} trial_park;

typedef struct trial_state {
    test_random random;
    trial_settings settings;
    const kvstow_layout *layout;
    kvstow_store *store;
    reference_model model;
    const kvstow_prompt *history[TRIAL_STEPS + 1];
    size_t history_count;
    trial_hit hits[3];
    trial_park parks[2];
} trial_state;

uint64_t trial_between(trial_state *trial, uint64_t low, uint64_t high);

/* An earlier prompt, or one that continues it, cuts it short or branches from it. */
const kvstow_prompt *trial_prompt(trial_state *trial);

test_engine *trial_engine(trial_state *trial, const kvstow_prompt *prompt);

/* A bit for some regions, at least one. */
uint64_t trial_regions(trial_state *trial);

void trial_trace(const char *step, const kvstow_prompt *prompt, uint64_t number);

/* Asserts that a call's status agrees with the fate. False if it was purged. */
bool trial_survived(trial_fate fate, kvstow_status status);

void trial_park_whole(trial_state *trial);
void trial_park_in_parts(trial_state *trial);
void trial_find(trial_state *trial);
void trial_use_hit(trial_state *trial);
void trial_check_probe(trial_state *trial, const kvstow_prompt *prompt);

#endif
