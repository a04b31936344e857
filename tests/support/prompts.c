/* Immutable prompts for tests. A derived prompt borrows from its base. */
#include "support/prompts.h"

#include "support/check.h"
#include "support/owned.h"
#include "support/random.h"

#include <string.h>

static kvstow_prompt *copy_of(const kvstow_prompt *base, uint64_t tokens)
{
    assert_true(tokens <= base->token_count);
    kvstow_prompt *prompt = test_allocate(1, sizeof *prompt);
    *prompt = *base;
    prompt->token_count = tokens;
    while (prompt->medium_count && prompt->media[prompt->medium_count - 1].position >= tokens)
        prompt->medium_count--;
    return prompt;
}

const kvstow_prompt *test_prompt(uint64_t seed, uint64_t tokens)
{
    static const kvstow_prompt empty = {.size = sizeof empty};
    return test_branch(&empty, 0, seed, tokens);
}

const kvstow_prompt *test_branch(const kvstow_prompt *base, uint64_t kept, uint64_t seed,
                                 uint64_t added)
{
    kvstow_prompt *prompt = copy_of(base, kept);
    uint32_t *tokens = test_allocate(kept + added, sizeof *tokens);
    if (kept)
        memcpy(tokens, base->tokens, kept * sizeof *tokens);
    test_random random = {seed};
    for (uint64_t i = 0; i < added; i++)
        tokens[kept + i] = (uint32_t)(i ? test_random_next(&random) : seed);
    prompt->tokens = tokens;
    prompt->token_count = kept + added;
    return prompt;
}

const kvstow_prompt *test_prefix(const kvstow_prompt *base, uint64_t tokens)
{
    return copy_of(base, tokens);
}

const kvstow_prompt *test_salted(const kvstow_prompt *base, const char *salt)
{
    kvstow_prompt *prompt = copy_of(base, base->token_count);
    prompt->salt = salt;
    prompt->salt_bytes = strlen(salt);
    return prompt;
}

const kvstow_prompt *test_with_medium(const kvstow_prompt *base, uint64_t position, uint64_t digest)
{
    kvstow_prompt *prompt = copy_of(base, base->token_count);
    kvstow_medium *media = test_allocate(base->medium_count + 1, sizeof *media);
    uint64_t *kept_digest = test_allocate(1, sizeof digest);
    *kept_digest = digest;
    size_t count = 0;
    for (size_t i = 0; i < base->medium_count && base->media[i].position < position; i++)
        media[count++] = base->media[i];
    media[count++] = (kvstow_medium){sizeof *media, position, kept_digest, sizeof digest};
    for (size_t i = 0; i < base->medium_count; i++) {
        if (base->media[i].position > position)
            media[count++] = base->media[i];
    }
    prompt->media = media;
    prompt->medium_count = count;
    return prompt;
}

static bool same_bytes(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return a_bytes == b_bytes && (a_bytes == 0 || memcmp(a, b, a_bytes) == 0);
}

/* The position of the first medium that only one of the two has. */
static uint64_t first_other_medium(const kvstow_prompt *a, const kvstow_prompt *b)
{
    for (size_t i = 0;; i++) {
        uint64_t in_a = i < a->medium_count ? a->media[i].position : UINT64_MAX;
        uint64_t in_b = i < b->medium_count ? b->media[i].position : UINT64_MAX;
        if (in_a != in_b || in_a == UINT64_MAX)
            return in_a < in_b ? in_a : in_b;
        if (!same_bytes(a->media[i].digest, a->media[i].digest_bytes, b->media[i].digest,
                        b->media[i].digest_bytes))
            return in_a;
    }
}

uint64_t test_common_tokens(const kvstow_prompt *a, const kvstow_prompt *b)
{
    if (!same_bytes(a->salt, a->salt_bytes, b->salt, b->salt_bytes))
        return 0;
    uint64_t limit = first_other_medium(a, b), common = 0;
    while (common < limit && common < a->token_count && common < b->token_count &&
           a->tokens[common] == b->tokens[common])
        common++;
    return common;
}
