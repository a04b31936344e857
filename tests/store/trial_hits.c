/* A trial's probes, finds and resumes, and the hits that it holds while other steps are taken. */
#include "store/trial.h"

static void check_match(const trial_state *trial, const kvstow_prompt *prompt, uint64_t limit,
                        const kvstow_match *match)
{
    const reference_model *model = &trial->model;
    assert_in_range(match->tokens, model_find(model, MODEL_MUST, prompt, limit),
                    model_find(model, MODEL_MAY, prompt, limit));
    assert_in_range(match->common_tokens,
                    kvs_max(match->tokens, model_common(model, MODEL_MUST, prompt)),
                    model_common(model, MODEL_MAY, prompt));
    assert_int_equal(match->tiers != 0, match->tokens != 0);
}

void trial_check_probe(trial_state *trial, const kvstow_prompt *prompt)
{
    kvstow_match match = test_probe(trial->store, trial->layout, prompt);
    trial_trace("probe", prompt, match.tokens);
    check_match(trial, prompt, prompt->token_count, &match);
}

static void check_bytes(const trial_state *trial, const trial_hit *hit, const kvstow_match *match)
{
    uint64_t bytes[TEST_MOST_REGIONS], total = 0;
    size_t count = trial->model.spec.region_count;
    assert_ok(kvstow_hit_get_region_bytes(hit->hit, bytes, count));
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(bytes[i], test_region_bytes(trial->layout, i, hit->prompt, hit->tokens));
        total += bytes[i];
    }
    assert_int_equal(match->bytes, total);
}

static kvstow_status resume_as_operation(kvstow_hit *hit, const kvstow_placement *destination,
                                         kvstow_result *result)
{
    kvstow_operation *resume = NULL;
    kvstow_status status = kvstow_resume_start(hit, destination, &resume);
    if (!status)
        status = kvstow_operation_wait(resume, KVSTOW_STAGE_DONE, KVSTOW_FOREVER, result);
    kvstow_operation_release(resume);
    return status;
}

static test_part random_part(trial_state *trial, uint64_t tokens)
{
    test_part part = {0};
    if (test_random_chance(&trial->random, 20))
        part.regions = trial_regions(trial);
    if (test_random_chance(&trial->random, 40))
        part.first_token = trial_between(trial, 0, tokens - 1);
    if (test_random_chance(&trial->random, 20))
        part.end_token = trial_between(trial, part.first_token + 1, tokens);
    return part;
}

static void resume(trial_state *trial, const trial_hit *hit)
{
    size_t mark = test_mark();
    test_engine *engine = trial_engine(trial, test_prefix(hit->prompt, hit->tokens));
    test_part part = random_part(trial, hit->tokens);
    kvstow_placement *destination = test_engine_part(engine, part);
    kvstow_result result = {.size = sizeof result};
    trial_trace("resume", hit->prompt, hit->tokens);
    kvstow_status status = test_random_chance(&trial->random, 15)
                               ? resume_as_operation(hit->hit, destination, &result)
                               : kvstow_resume(hit->hit, destination, &result);
    if (trial_survived(hit->fate, status)) {
        uint64_t runs = model_runs(&trial->model, hit->prompt, part.first_token);
        assert_true(test_engine_holds_part(engine, hit->prompt, hit->tokens, part, runs));
        if (!part.end_token)
            assert_int_equal(result.tokens, hit->tokens);
    } else {
        assert_true(test_engine_is_poisoned(engine));
    }
    test_release_to(mark);
}

void trial_find(trial_state *trial)
{
    const kvstow_prompt *prompt = trial_prompt(trial);
    uint64_t limit = prompt->token_count - trial_between(trial, 0, 1);
    if (test_random_chance(&trial->random, 30))
        limit = trial_between(trial, 0, limit + 5);
    trial_hit *hit = &trial->hits[trial_between(trial, 0, COUNT_OF(trial->hits) - 1)];
    kvstow_hit_release(hit->hit);
    *hit = (trial_hit){.prompt = prompt};

    kvstow_match probed = {.size = sizeof probed}, match = {.size = sizeof match};
    kvstow_status status = kvstow_probe(trial->store, trial->layout, prompt, limit, &probed);
    assert_status(probed.tokens ? KVSTOW_OK : KVSTOW_MISS, status);
    assert_status(status,
                  kvstow_find(trial->store, trial->layout, prompt, limit, &hit->hit, &match));
    trial_trace("limit", NULL, limit);
    trial_trace("find", prompt, match.tokens);
    assert_int_equal(match.tokens, probed.tokens);
    assert_int_equal(hit->hit != NULL, status == KVSTOW_OK);
    check_match(trial, prompt, limit, &match);
    hit->tokens = match.tokens;
    if (hit->hit) {
        check_bytes(trial, hit, &match);
        resume(trial, hit);
    }
}

static void shorten(trial_state *trial, trial_hit *hit)
{
    uint64_t limit = trial_between(trial, 0, hit->tokens + 2);
    kvstow_match match = {.size = sizeof match};
    kvstow_status status = kvstow_hit_shorten(hit->hit, limit, &match);
    trial_trace("shorten", hit->prompt, limit);
    if (limit >= hit->tokens) {
        assert_ok(status);
        assert_int_equal(match.tokens, hit->tokens);
        return;
    }
    /* What was parked after the find need not be part of the hit. */
    uint64_t must = kvs_min(
        model_find(&trial->model, MODEL_MUST, hit->prompt, limit),
        model_find(&trial->model, MODEL_MUST, test_prefix(hit->prompt, hit->tokens), limit));
    if (status == KVSTOW_MISS && !must)
        return;
    assert_ok(status);
    assert_in_range(match.tokens, kvs_max(must, 1),
                    model_find(&trial->model, MODEL_MAY, hit->prompt, limit));
    hit->tokens = match.tokens;
    check_bytes(trial, hit, &match);
}

void trial_use_hit(trial_state *trial)
{
    trial_hit *hit = &trial->hits[trial_between(trial, 0, COUNT_OF(trial->hits) - 1)];
    if (!hit->hit)
        return;
    if (hit->fate == TRIAL_INTACT && test_random_chance(&trial->random, 40))
        shorten(trial, hit);
    resume(trial, hit);
    if (test_random_chance(&trial->random, 60)) {
        trial_trace("let go", hit->prompt, hit->tokens);
        kvstow_hit_release(hit->hit);
        hit->hit = NULL;
    }
}
