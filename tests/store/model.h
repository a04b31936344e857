/* A reference model of a store: a plain list of what was parked, without chunks or a tree.
 *
 * Where the store has a choice, as in eviction, the model keeps two bounds: what must be there and
 * what may be. Otherwise the two are equal, and its answers are exact. */
#ifndef TESTS_STORE_MODEL_H
#define TESTS_STORE_MODEL_H

#include "support/support.h"

#define MODEL_MOST_ENTRIES 256

typedef enum model_bound {
    MODEL_MUST,
    MODEL_MAY
} model_bound;

typedef struct model_entry {
    const kvstow_prompt *prompt;
    uint64_t tokens[2]; /* By bound. The checkpoint lasts as long as these are all the prompt's. */
    unsigned run;
} model_entry;

typedef struct reference_model {
    kvstow_layout_spec spec;
    bool evicts;
    bool has_running;
    uint64_t lookahead;
    model_entry entries[MODEL_MOST_ENTRIES];
    size_t entry_count;
    const kvstow_prompt *pins[MODEL_MOST_ENTRIES];
    size_t pin_count;
} reference_model;

void model_init(reference_model *model, const kvstow_layout *layout, bool evicts);

void model_park(reference_model *model, const kvstow_prompt *prompt, unsigned run);
void model_pin(reference_model *model, const kvstow_prompt *prompt);

/* False if it was not pinned. */
bool model_unpin(reference_model *model, const kvstow_prompt *prompt);

/* Hits and open parks may keep the prompt's first `held_tokens`. */
void model_remove(reference_model *model, const kvstow_prompt *prompt, uint64_t held_tokens);

void model_purge(reference_model *model, const kvstow_prompt *prompt, uint64_t position);

/* Whether that purge takes some of the first `tokens` of `other`. */
bool model_purge_reaches(const kvstow_prompt *prompt, uint64_t position, const kvstow_prompt *other,
                         uint64_t tokens);

uint64_t model_common(const reference_model *model, model_bound bound, const kvstow_prompt *prompt);
uint64_t model_find(const reference_model *model, model_bound bound, const kvstow_prompt *prompt,
                    uint64_t limit);
bool model_can_pin(const reference_model *model, model_bound bound, const kvstow_prompt *prompt);

/* A bit for each run that may have parked some of the prompt's state after `first_token`. */
uint64_t model_runs(const reference_model *model, const kvstow_prompt *prompt,
                    uint64_t first_token);

#endif
