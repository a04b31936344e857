/* A reference model of a store. */
#include "store/model.h"

void model_init(reference_model *model, const kvstow_layout *layout, bool evicts)
{
    *model = (reference_model){.spec = test_layout_spec(layout), .evicts = evicts};
    for (size_t i = 0; i < model->spec.region_count; i++) {
        model->has_running |= model->spec.regions[i].kind == KVSTOW_REGION_RUNNING;
        model->lookahead = kvs_max(model->lookahead, model->spec.regions[i].lookahead);
    }
}

void model_park(reference_model *model, const kvstow_prompt *prompt, unsigned run)
{
    assert_true(model->entry_count < MODEL_MOST_ENTRIES);
    uint64_t tokens = prompt->token_count;
    model->entries[model->entry_count++] =
        (model_entry){prompt, {model->evicts ? 0 : tokens, tokens}, run};
}

static bool starts_with(const kvstow_prompt *prompt, const kvstow_prompt *prefix)
{
    return test_common_tokens(prompt, prefix) == prefix->token_count;
}

bool model_unpin(reference_model *model, const kvstow_prompt *prompt)
{
    for (size_t i = 0; i < model->pin_count; i++) {
        if (starts_with(prompt, model->pins[i]) && starts_with(model->pins[i], prompt)) {
            model->pins[i] = model->pins[--model->pin_count];
            return true;
        }
    }
    return false;
}

void model_pin(reference_model *model, const kvstow_prompt *prompt)
{
    model_unpin(model, prompt);
    model->pins[model->pin_count++] = prompt;
}

static uint64_t shared(const model_entry *entry, model_bound bound, const kvstow_prompt *prompt)
{
    return kvs_min(entry->tokens[bound], test_common_tokens(entry->prompt, prompt));
}

static uint64_t pinned_tokens(const reference_model *model, const kvstow_prompt *prompt)
{
    uint64_t tokens = 0;
    for (size_t i = 0; i < model->pin_count; i++)
        tokens = kvs_max(tokens, test_common_tokens(model->pins[i], prompt));
    return tokens;
}

static void remove_turns(reference_model *model, model_bound bound, const kvstow_prompt *prompt,
                         uint64_t kept)
{
    for (size_t i = 0; i < model->entry_count; i++) {
        uint64_t tokens = shared(&model->entries[i], bound, prompt);
        if (tokens < model->entries[i].tokens[bound])
            kept = kvs_max(kept, tokens);
    }
    for (size_t i = 0; i < model->entry_count; i++) {
        model_entry *entry = &model->entries[i];
        if (shared(entry, bound, prompt) == entry->tokens[bound])
            entry->tokens[bound] = kvs_min(entry->tokens[bound], kept);
    }
}

void model_remove(reference_model *model, const kvstow_prompt *prompt, uint64_t held_tokens)
{
    uint64_t pinned = pinned_tokens(model, prompt);
    remove_turns(model, MODEL_MUST, prompt, pinned);
    remove_turns(model, MODEL_MAY, prompt, kvs_max(pinned, held_tokens));
}

bool model_purge_reaches(const kvstow_prompt *prompt, uint64_t position, const kvstow_prompt *other,
                         uint64_t tokens)
{
    if (!prompt)
        return true;
    return tokens > position &&
           test_common_tokens(prompt, other) >= kvs_min(position + 1, prompt->token_count);
}

void model_purge(reference_model *model, const kvstow_prompt *prompt, uint64_t position)
{
    for (size_t i = 0; i < model->entry_count; i++) {
        model_entry *entry = &model->entries[i];
        if (model_purge_reaches(prompt, position, entry->prompt, entry->tokens[MODEL_MAY])) {
            entry->tokens[MODEL_MUST] = kvs_min(entry->tokens[MODEL_MUST], position);
            entry->tokens[MODEL_MAY] = position;
        }
    }
    for (size_t i = model->pin_count; i-- > 0;) {
        if (model_purge_reaches(prompt, position, model->pins[i], model->pins[i]->token_count))
            model->pins[i] = model->pins[--model->pin_count];
    }
}

uint64_t model_common(const reference_model *model, model_bound bound, const kvstow_prompt *prompt)
{
    uint64_t common = pinned_tokens(model, prompt);
    for (size_t i = 0; i < model->entry_count; i++)
        common = kvs_max(common, shared(&model->entries[i], bound, prompt));
    return common;
}

static uint64_t last_checkpoint(const reference_model *model, model_bound bound,
                                const kvstow_prompt *prompt, uint64_t limit)
{
    uint64_t last = 0;
    for (size_t i = 0; i < model->entry_count; i++) {
        uint64_t end = model->entries[i].prompt->token_count;
        if (end <= limit && shared(&model->entries[i], bound, prompt) == end)
            last = kvs_max(last, end);
    }
    for (size_t i = 0; model->has_running && i < model->pin_count; i++) {
        if (model->pins[i]->token_count <= limit && starts_with(prompt, model->pins[i]))
            last = kvs_max(last, model->pins[i]->token_count);
    }
    return last;
}

static bool needs_only_finished_rows(const reference_model *model, uint64_t tokens, uint64_t stored)
{
    for (size_t i = 0; i < model->spec.region_count; i++) {
        const kvstow_region *region = &model->spec.regions[i];
        if (region->kind == KVSTOW_REGION_RUNNING || tokens % region->tokens_per_row ||
            test_all_rows(region, tokens) > test_finished_rows(region, stored))
            return false;
    }
    return true;
}

uint64_t model_find(const reference_model *model, model_bound bound, const kvstow_prompt *prompt,
                    uint64_t limit)
{
    uint64_t stored = model_common(model, bound, prompt), tokens = kvs_min(stored, limit);
    while (tokens && !needs_only_finished_rows(model, tokens, stored))
        tokens--;
    return kvs_max(tokens, last_checkpoint(model, bound, prompt, limit));
}

bool model_can_pin(const reference_model *model, model_bound bound, const kvstow_prompt *prompt)
{
    uint64_t tokens = prompt->token_count;
    return model_common(model, bound, prompt) == tokens &&
           (!model->has_running || last_checkpoint(model, bound, prompt, tokens) == tokens);
}

uint64_t model_runs(const reference_model *model, const kvstow_prompt *prompt, uint64_t first_token)
{
    uint64_t runs = 0;
    for (size_t i = 0; i < model->entry_count; i++) {
        if (shared(&model->entries[i], MODEL_MAY, prompt) > first_token)
            runs |= (uint64_t)1 << model->entries[i].run;
    }
    return runs;
}
