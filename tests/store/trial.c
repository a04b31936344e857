/* Runs trials: their prompts, the choice of steps, and the steps that drop or keep state. */
#include "store/trial.h"

static uint64_t running_seed;
static bool running, tracing;

uint64_t trial_between(trial_state *trial, uint64_t low, uint64_t high)
{
    return test_random_between(&trial->random, low, high);
}

static const kvstow_prompt *earlier_prompt(trial_state *trial)
{
    size_t count = trial->history_count;
    size_t oldest = count > 4 && test_random_chance(&trial->random, 50) ? count - 4 : 0;
    return trial->history[trial_between(trial, oldest, count - 1)];
}

const kvstow_prompt *trial_prompt(trial_state *trial)
{
    const kvstow_prompt *prompt = earlier_prompt(trial);
    uint64_t kind = trial_between(trial, 0, 99), kept = prompt->token_count;
    if (kind < 25)
        return prompt;
    if (kind < 28)
        return test_salted(prompt, kind == 25 ? "" : "tenant");
    if (kind < 33)
        return test_with_medium(prompt, trial_between(trial, 0, kept - 1), kind % 2);
    if (kind < 65)
        kept = trial_between(trial, 0, kept);
    uint64_t added = kind < 43 ? 0 : trial_between(trial, 1, kind % 2 ? 4 : 30);
    added = kvs_min(kvs_max(added, kept == 0), TRIAL_MOST_TOKENS - kept);
    /* Few seeds, so that prompts meet again. */
    return test_branch(prompt, kept, trial_between(trial, 1, 3), added);
}

test_engine *trial_engine(trial_state *trial, const kvstow_prompt *prompt)
{
    uint64_t capacity = prompt->token_count + trial_between(trial, 0, 1) * 9;
    uint64_t arrangement = trial_between(trial, 0, TEST_ARRANGEMENTS - 1);
    return test_engine_make(trial->layout, capacity, (test_arrangement)arrangement,
                            test_random_next(&trial->random));
}

uint64_t trial_regions(trial_state *trial)
{
    return trial_between(trial, 1, ((uint64_t)1 << trial->model.spec.region_count) - 1);
}

void trial_trace(const char *step, const kvstow_prompt *prompt, uint64_t number)
{
    if (!tracing)
        return;
    print_error("%-9s %3" PRIu64, step, number);
    if (prompt) {
        print_error(" [%3" PRIu64 "]%s ", prompt->token_count, prompt->salt_bytes ? " salted" : "");
        for (uint64_t i = 0; i < prompt->token_count; i++)
            print_error("%c", (char)('a' + prompt->tokens[i] % 26));
        for (size_t i = 0; i < prompt->medium_count; i++)
            print_error(" medium %d at %" PRIu64, *(const char *)prompt->media[i].digest,
                        prompt->media[i].position);
    }
    print_error("\n");
}

bool trial_survived(trial_fate fate, kvstow_status status)
{
    if (fate != TRIAL_PERHAPS_PURGED || status != KVSTOW_PURGED)
        assert_status(fate == TRIAL_PURGED ? KVSTOW_PURGED : KVSTOW_OK, status);
    return status == KVSTOW_OK;
}

static void step_pin(trial_state *trial)
{
    const kvstow_prompt *prompt = trial_prompt(trial);
    kvstow_status status = kvstow_pin(trial->store, trial->layout, prompt);
    trial_trace("pin", prompt, status);
    if (status == KVSTOW_OK) {
        assert_true(model_can_pin(&trial->model, MODEL_MAY, prompt));
        model_pin(&trial->model, prompt);
    } else if (status != KVSTOW_NO_ROOM || !trial->settings.evicts) {
        assert_status(KVSTOW_MISS, status);
        assert_false(model_can_pin(&trial->model, MODEL_MUST, prompt));
    }
}

static void unpin(trial_state *trial, const kvstow_prompt *prompt)
{
    trial_trace("unpin", prompt, 0);
    assert_status(model_unpin(&trial->model, prompt) ? KVSTOW_OK : KVSTOW_MISS,
                  kvstow_unpin(trial->store, trial->layout, prompt));
}

static void step_unpin(trial_state *trial)
{
    uint64_t which = trial_between(trial, 0, trial->model.pin_count);
    unpin(trial, which ? trial->model.pins[which - 1] : trial_prompt(trial));
}

static void step_remove(trial_state *trial)
{
    const kvstow_prompt *prompt = trial_prompt(trial);
    uint64_t held = 0;
    for (trial_hit *hit = trial->hits; hit < trial->hits + COUNT_OF(trial->hits); hit++)
        held = hit->hit ? kvs_max(held, test_common_tokens(prompt, hit->prompt)) : held;
    for (trial_park *park = trial->parks; park < trial->parks + COUNT_OF(trial->parks); park++) {
        if (park->operation)
            held = kvs_max(held, test_common_tokens(prompt, park->engine->request.prompt));
    }
    kvstow_status status = kvstow_remove(trial->store, trial->layout, prompt);
    trial_trace("remove", prompt, status);
    assert_status(status == KVSTOW_MISS ? KVSTOW_MISS : KVSTOW_OK, status);
    /* A hold may keep the rest of its chunk. */
    model_remove(&trial->model, prompt, kvs_round_up(held, trial->model.spec.chunk_tokens));
    trial_check_probe(trial, prompt);
}

/* Something rests on `least` tokens of `other` for certain, and perhaps on `most`. */
static void seal_fate(trial_fate *fate, const kvstow_prompt *prompt, uint64_t position,
                      const kvstow_prompt *other, uint64_t least, uint64_t most)
{
    if (model_purge_reaches(prompt, position, other, least))
        *fate = TRIAL_PURGED;
    else if (*fate == TRIAL_INTACT && model_purge_reaches(prompt, position, other, most))
        *fate = TRIAL_PERHAPS_PURGED;
}

static void step_purge(trial_state *trial)
{
    const kvstow_prompt *prompt =
        test_random_chance(&trial->random, 4) ? NULL : trial_prompt(trial);
    uint64_t position = prompt ? prompt->token_count : 0;
    if (test_random_chance(&trial->random, 80))
        position = trial_between(trial, 0, position);
    trial_trace("purge", prompt, position);
    assert_ok(kvstow_purge(trial->store, trial->layout, prompt, position));
    model_purge(&trial->model, prompt, position);
    for (trial_hit *hit = trial->hits; hit < trial->hits + COUNT_OF(trial->hits); hit++) {
        if (hit->hit)
            seal_fate(&hit->fate, prompt, position, hit->prompt, hit->tokens,
                      hit->tokens + trial->model.lookahead);
    }
    for (trial_park *park = trial->parks; park < trial->parks + COUNT_OF(trial->parks); park++) {
        const kvstow_prompt *parked = park->operation ? park->engine->request.prompt : NULL;
        if (parked)
            seal_fate(&park->fate, prompt, position, parked, park->stored_tokens,
                      parked->token_count);
    }
    if (prompt)
        trial_check_probe(trial, prompt);
}

static void let_go(trial_state *trial)
{
    for (size_t i = 0; i < COUNT_OF(trial->hits); i++) {
        kvstow_hit_release(trial->hits[i].hit);
        trial->hits[i].hit = NULL;
    }
    for (size_t i = 0; i < COUNT_OF(trial->parks); i++) {
        kvstow_operation_release(trial->parks[i].operation);
        trial->parks[i].operation = NULL;
    }
}

static void let_go_and_unpin(trial_state *trial)
{
    let_go(trial);
    while (trial->model.pin_count)
        unpin(trial, trial->model.pins[0]);
}

static void step_reopen(trial_state *trial)
{
    if (!trial->settings.options.dir)
        return;
    trial_trace("reopen", NULL, 0);
    let_go_and_unpin(trial);
    assert_ok(test_close(trial->store));
    trial->store = test_store(trial->settings.options);
}

static void take_step(trial_state *trial)
{
    static const struct {
        void (*take)(trial_state *);
        uint64_t percent;
    } steps[] = {
        {trial_park_whole, 25}, {trial_park_in_parts, 20}, {trial_find, 22}, {trial_use_hit, 13},
        {step_pin, 5},          {step_unpin, 4},           {step_remove, 5}, {step_purge, 4},
        {step_reopen, 2}};
    uint64_t roll = trial_between(trial, 0, 99);
    size_t i = 0;
    for (; roll >= steps[i].percent; i++)
        roll -= steps[i].percent;
    steps[i].take(trial);
    kvstow_store_stats stats = test_stats(trial->store);
    assert_in_range(stats.ram_used_bytes, stats.ram_held_bytes, stats.ram_budget_bytes);
}

static void check_end(trial_state *trial)
{
    for (size_t i = 0; i < trial->history_count; i++)
        trial_check_probe(trial, trial->history[i]);
    let_go_and_unpin(trial);
    assert_ok(kvstow_store_flush(trial->store, KVSTOW_FOREVER));
    kvstow_store_stats stats = test_stats(trial->store);
    assert_int_equal(stats.ram_held_bytes, 0);
    assert_int_equal(stats.ram_pins + stats.open_hits, 0);
    assert_ok(kvstow_purge(trial->store, trial->layout, NULL, 0));
    stats = test_stats(trial->store);
    assert_int_equal(stats.ram_used_bytes, 0);
    assert_int_equal(stats.ram_segments + stats.ram_checkpoints, 0);
}

static void trace_layout(const kvstow_layout_spec *spec)
{
    trial_trace("chunks of", NULL, spec->chunk_tokens);
    for (size_t i = 0; tracing && i < spec->region_count; i++) {
        const kvstow_region *region = &spec->regions[i];
        print_error("region: %u planes of %" PRIu64 " bytes for %u tokens, lookahead %u, "
                    "running %" PRIu64 "\n",
                    region->planes, region->row_bytes, region->tokens_per_row, region->lookahead,
                    region->largest_bytes);
    }
}

static void release_trial(void *trial)
{
    let_go(trial);
}

static void run_trial(uint64_t seed, trial_settings (*settings_for)(test_random *random))
{
    size_t mark = test_mark();
    trial_state *trial = test_own(test_allocate(1, sizeof *trial), release_trial);
    trial->random.state = seed;
    trial->layout = test_random_layout(&trial->random);
    trial->settings = settings_for(&trial->random);
    trial->store = test_store(trial->settings.options);
    trial->history[trial->history_count++] = test_prompt(1, 20);
    model_init(&trial->model, trial->layout, trial->settings.evicts);
    trace_layout(&trial->model.spec);
    for (int step = 0; step < TRIAL_STEPS; step++)
        take_step(trial);
    check_end(trial);
    test_release_to(mark);
}

void trials_run(uint64_t trials, trial_settings (*settings_for)(test_random *random))
{
    uint64_t first = test_setting("KVSTOW_TEST_SEED", 1);
    trials = test_setting("KVSTOW_TEST_TRIALS", trials);
    tracing = test_setting("KVSTOW_TEST_TRACE", 0);
    running = true;
    for (running_seed = first; running_seed < first + trials; running_seed++)
        run_trial(running_seed, settings_for);
    running = false;
}

int trials_teardown(void **state)
{
    if (running)
        print_error("repeat it with KVSTOW_TEST_SEED=%" PRIu64
                    " KVSTOW_TEST_TRIALS=1 KVSTOW_TEST_TRACE=1\n",
                    running_seed);
    return test_teardown(state);
}
