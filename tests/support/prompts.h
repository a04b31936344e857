/* Immutable prompts for tests. They are released with the thread's stack of owned things. */
#ifndef TESTS_SUPPORT_PROMPTS_H
#define TESTS_SUPPORT_PROMPTS_H

#include <kvstow/kvstow.h>

/* Prompts of one seed are prefixes of one another. Seeds that differ in their low 32 bits give
 * different first tokens. */
const kvstow_prompt *test_prompt(uint64_t seed, uint64_t tokens);

/* The first `kept` tokens of `base` with their media and salt, then `added` tokens as above. */
const kvstow_prompt *test_branch(const kvstow_prompt *base, uint64_t kept, uint64_t seed,
                                 uint64_t added);

const kvstow_prompt *test_prefix(const kvstow_prompt *base, uint64_t tokens);

/* `salt` is borrowed. */
const kvstow_prompt *test_salted(const kvstow_prompt *base, const char *salt);

/* `base` with a medium at `position`, in place of any that was there. */
const kvstow_prompt *test_with_medium(const kvstow_prompt *base, uint64_t position,
                                      uint64_t digest);

/* The tokens for which two prompts agree in salt, ids and media. */
uint64_t test_common_tokens(const kvstow_prompt *a, const kvstow_prompt *b);

#endif
