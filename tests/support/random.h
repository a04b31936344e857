/* A seeded generator that gives the same numbers on every platform. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Any value is a seed: `test_random random = {7};`. */
typedef struct test_random {
    uint64_t state;
} test_random;

uint64_t test_random_next(test_random *random);

/* Both ends are included. */
uint64_t test_random_between(test_random *random, uint64_t low, uint64_t high);

bool test_random_chance(test_random *random, unsigned percent);
void test_random_fill(test_random *random, void *memory, size_t bytes);

/* Fills `numbers` with 0 to count - 1, shuffled. */
void test_random_order(test_random *random, uint32_t *numbers, size_t count);

/* Folds a value, or bytes with their length, into a hash. */
uint64_t test_hash(uint64_t hash, uint64_t value);
uint64_t test_hash_bytes(uint64_t hash, const void *memory, size_t bytes);

/* The number in an environment variable, such as KVSTOW_TEST_SEED, or else `fallback`. */
uint64_t test_setting(const char *name, uint64_t fallback);

/* TSan makes a test ten times slower, and finds its races in the first rounds. qemu is as slow,
 * and so is Wine at files. Under each, a long series is this many times shorter. */
#if defined(__SANITIZE_THREAD__) || defined(TEST_EMULATED)
#define TEST_THINNING 5
#else
#define TEST_THINNING 1
#endif

#endif
