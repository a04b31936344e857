/* A seeded generator: SplitMix64. */
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

uint64_t test_random_next(test_random *random)
{
    random->state += 0x9e3779b97f4a7c15;
    uint64_t value = random->state;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t test_random_between(test_random *random, uint64_t low, uint64_t high)
{
    return low + test_random_next(random) % (high - low + 1);
}

bool test_random_chance(test_random *random, unsigned percent)
{
    return test_random_between(random, 0, 99) < percent;
}

void test_random_fill(test_random *random, void *memory, size_t bytes)
{
    test_random local = *random;
    unsigned char *at = memory;
    for (; bytes >= sizeof(uint64_t); bytes -= sizeof(uint64_t), at += sizeof(uint64_t)) {
        uint64_t word = test_random_next(&local);
        memcpy(at, &word, sizeof word);
    }
    uint64_t last = test_random_next(&local);
    memcpy(at, &last, bytes);
    *random = local;
}

void test_random_order(test_random *random, uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = test_random_between(random, 0, i);
        numbers[i] = other == i ? 0 : numbers[other];
        numbers[other] = (uint32_t)i;
    }
}

uint64_t test_hash(uint64_t hash, uint64_t value)
{
    test_random first = {hash};
    test_random second = {test_random_next(&first) ^ value};
    return test_random_next(&second);
}

uint64_t test_hash_bytes(uint64_t hash, const void *memory, size_t bytes)
{
    hash = test_hash(hash, bytes);
    for (size_t i = 0; i < bytes; i++)
        hash = test_hash(hash, ((const unsigned char *)memory)[i]);
    return hash;
}

uint64_t test_setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 10) : fallback;
}
