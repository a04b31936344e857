/* Random parks, branches, purges, removes and gcs on a bucket, each from a node with nothing of its
 * own. Every hit is exact, no shorter than the longest parked prefix, and free of what was purged.
 * KVSTOW_TEST_SEED sets the first seed, and KVSTOW_TEST_TRIALS their number. */
#include "remote/bucket.h"

#include <inttypes.h>

#define STEPS 40

typedef struct trial {
    test_random random;
    test_bucket *bucket;
    const kvstow_layout *layout;
    const kvstow_prompt *parked[STEPS];
    uint64_t most_tokens[STEPS]; /* What purges have left of each. */
    bool is_whole[STEPS];
    size_t count;
} trial;

static const kvstow_prompt *pick(trial *self)
{
    test_random *random = &self->random;
    uint64_t seed = test_random_between(random, 1, 3), added = test_random_between(random, 1, 60);
    if (!self->count || test_random_chance(random, 10))
        return test_salted(test_prompt(seed, added), test_random_chance(random, 80) ? "" : "b");
    const kvstow_prompt *base = self->parked[test_random_between(random, 0, self->count - 1)];
    uint64_t kept = test_random_chance(random, 50)
                        ? base->token_count
                        : test_random_between(random, 1, base->token_count);
    const kvstow_prompt *prompt =
        test_branch(base, kept, seed, test_random_chance(random, 25) ? 0 : added);
    return test_random_chance(random, 10)
               ? test_with_medium(prompt, test_random_between(random, 0, prompt->token_count - 1),
                                  1)
               : prompt;
}

static void check_hit(const trial *self, const kvstow_prompt *prompt)
{
    uint64_t least = 0, most = 0;
    for (size_t i = 0; i < self->count; i++) {
        uint64_t common = test_common_tokens(self->parked[i], prompt);
        if (self->is_whole[i] && common == self->parked[i]->token_count &&
            common == prompt->token_count)
            least = common;
        most = kvs_max(most, kvs_min(common, self->most_tokens[i]));
    }
    assert_in_range(test_resume_elsewhere(self->bucket, self->layout, prompt), least, most);
}

static void purge(trial *self, kvstow_store *node, const kvstow_prompt *prompt)
{
    uint64_t position = test_random_between(&self->random, 0, prompt->token_count);
    assert_ok(kvstow_purge(node, self->layout, prompt, position));
    for (size_t i = 0; i < self->count; i++) {
        uint64_t common = test_common_tokens(self->parked[i], prompt);
        if (common >= kvs_min(position + 1, prompt->token_count))
            self->most_tokens[i] = kvs_min(self->most_tokens[i], position);
        /* One that rested on a part of a purged segment may lose that part. */
        if (common > position - position % test_layout_spec(self->layout).chunk_tokens ||
            common >= kvs_min(position + 1, prompt->token_count))
            self->is_whole[i] = false;
    }
}

static void remove_one(trial *self, kvstow_store *node, const kvstow_prompt *prompt)
{
    kvstow_status status = kvstow_remove(node, self->layout, prompt);
    assert_true(status == KVSTOW_OK || status == KVSTOW_MISS);
    for (size_t i = 0; i < self->count; i++)
        self->is_whole[i] &=
            test_common_tokens(self->parked[i], prompt) < self->parked[i]->token_count;
}

static void step(trial *self)
{
    const kvstow_prompt *prompt = pick(self);
    size_t mark = test_mark();
    kvstow_store *node = test_node(self->bucket);
    uint64_t roll = test_random_between(&self->random, 0, 99);
    if (roll < 76) {
        test_share(node, self->layout, prompt);
        self->parked[self->count] = prompt;
        self->is_whole[self->count] = true;
        self->most_tokens[self->count++] = prompt->token_count;
    } else if (roll < 82) {
        purge(self, node, prompt);
    } else if (roll < 90) {
        remove_one(self, node, prompt);
    } else {
        test_bucket_age(self->bucket, 3600);
        assert_ok(kvstow_remote_gc(node, NULL, NULL));
    }
    test_release_to(mark);
    check_hit(self, pick(self));
}

static void hits_are_exact_and_as_long_as_promised(void **state)
{
    (void)state;
    uint64_t first = test_setting("KVSTOW_TEST_SEED", 1);
    uint64_t trials = test_setting("KVSTOW_TEST_TRIALS", TEST_THINNING == 1 ? 12 : 1);
    for (uint64_t seed = first; seed < first + trials; seed++) {
        size_t mark = test_mark();
        trial self = {.random = {seed}, .bucket = test_bucket_make()};
        kvstow_layout_spec spec = test_layout_spec(test_random_layout(&self.random));
        spec.chunk_tokens *= seed % 3 ? 1 : 7;
        self.layout = test_layout(spec);
        print_message("seed %" PRIu64 "\n", seed);
        for (int i = 0; i < STEPS; i++)
            step(&self);
        for (size_t i = 0; i < self.count; i++)
            check_hit(&self, self.parked[i]);
        assert_ok(kvstow_remote_verify(test_node(self.bucket), NULL, NULL));
        test_release_to(mark);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(hits_are_exact_and_as_long_as_promised)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
