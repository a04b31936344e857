/* Every coder of this processor against the scalar reference. It uses cmocka's macros nowhere, so
 * that it also builds for Arm with nothing but a cross compiler. */
#include "codec/coder.h"
#include "codec/tile.h"
#include "support/floats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_TYPE KVSTOW_ELEMENT_BFLOAT16
#define LAST_TYPE KVSTOW_ELEMENT_FLOAT8_E5M2

#define CHECK(condition) check((condition), #condition, __LINE__)

static char subject[80];

static void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s fails for %s\n", line, condition, subject);
    exit(1);
}

/* Each buffer is exactly as long as it may be, so that a sanitizer sees any access beyond it. */
static unsigned char *copy_of(const void *bytes, size_t count)
{
    unsigned char *copy = malloc(count);
    CHECK(copy != NULL);
    return memcpy(copy, bytes, count);
}

/* Returns the stored length. */
static size_t check_round_trip(kvstow_element_type type, const unsigned char *bytes, size_t count)
{
    unsigned char *raw = copy_of(bytes, count), *expected = copy_of(bytes, count);
    size_t length = kvs_encode_with(&kvs_scalar_coder, type, raw, count, expected);
    unsigned char *stored = copy_of(expected, length), *made = copy_of(bytes, count);
    for (size_t i = 0; kvs_coder_at(i); i++) {
        const kvs_coder *coder = kvs_coder_at(i);
        snprintf(subject, sizeof subject, "%s, type %d, %zu bytes", coder->name, type, count);
        memset(made, 0xa5, count);
        CHECK(kvs_encode_with(coder, type, raw, count, made) == length);
        CHECK(memcmp(made, expected, length) == 0);
        memset(made, 0x5a, count);
        CHECK(kvs_decode_with(coder, stored, length, made, count));
        CHECK(memcmp(made, raw, count) == 0);
    }
    CHECK(length <= count);
    CHECK(kvs_tile_type(stored, length, count) == (length < count ? type : 0));
    free(made);
    free(stored);
    free(expected);
    free(raw);
    return length;
}

static unsigned char tile[KVS_TILE_BYTES];
static test_random draw;

/* Infinities, NaNs of every payload, subnormals and both zeros, amid enough ordinary elements for
 * the tile to be coded. For float32 the patterns are its upper half. */
static void all_65536_patterns_come_back_from_coded_tiles(kvstow_element_type type)
{
    const size_t at_once = 256, step = KVS_TILE_BYTES / at_once;
    test_random_floats(&draw, type, tile, sizeof tile);
    for (uint32_t first = 0; first < 65536; first += at_once) {
        for (size_t i = 0; i < at_once; i++)
            memcpy(tile + i * step + 2, &(uint16_t){(uint16_t)((first + i) * 40503)}, 2);
        CHECK(check_round_trip(type, tile, sizeof tile) < sizeof tile);
    }
}

static void every_length_near_an_edge_comes_back(kvstow_element_type type)
{
    test_random_floats(&draw, type, tile, sizeof tile);
    for (size_t count = 1; count <= 1100; count++)
        check_round_trip(type, tile, count);
    for (size_t count = KVS_TILE_BYTES - 130; count <= KVS_TILE_BYTES; count++)
        CHECK(check_round_trip(type, tile, count) < count);
}

static void random_bits_stay_raw_and_constants_shrink(kvstow_element_type type)
{
    test_random_fill(&draw, tile, sizeof tile);
    CHECK(check_round_trip(type, tile, sizeof tile) == sizeof tile);
    for (int value = 0; value <= 0xff; value += 0xff) {
        memset(tile, value, sizeof tile);
        CHECK(check_round_trip(type, tile, sizeof tile) < sizeof tile);
        CHECK(check_round_trip(KVSTOW_ELEMENT_UNKNOWN, tile, sizeof tile) == sizeof tile);
    }
}

/* From pure floats to pure noise, so that some lie right where coding stops paying. */
static size_t draw_mixture(kvstow_element_type type)
{
    size_t count =
        test_random_between(&draw, 1, KVS_TILE_BYTES >> test_random_between(&draw, 0, 6));
    test_random_floats(&draw, type, tile, count);
    for (size_t noise = test_random_between(&draw, 0, count >> test_random_between(&draw, 0, 8));
         noise > 0; noise--)
        tile[test_random_between(&draw, 0, count - 1)] = (unsigned char)test_random_next(&draw);
    return count;
}

static void mixtures_come_back(kvstow_element_type type)
{
    for (int round = 0; round < 300; round++)
        check_round_trip(type, tile, draw_mixture(type));
}

static void all_coders_agree_on_damaged_tiles(kvstow_element_type type)
{
    static unsigned char whole[KVS_TILE_BYTES], expected[KVS_TILE_BYTES];
    size_t refused = 0;
    for (int round = 0; round < 300; round++) {
        size_t count = draw_mixture(type), length = kvs_tile_encode(type, tile, count, whole);
        if (round % 4 == 0)
            length = test_random_between(&draw, 1, length);
        unsigned char *stored = copy_of(whole, length), *raw = copy_of(tile, count);
        size_t at = test_random_between(&draw, 0, length - 1);
        stored[round % 4 == 1 ? at % 5 : at] ^= (unsigned char)test_random_between(&draw, 1, 255);
        bool sound = kvs_decode_with(&kvs_scalar_coder, stored, length, expected, count);
        refused += !sound;
        for (size_t i = 0; kvs_coder_at(i); i++) {
            snprintf(subject, sizeof subject, "%s, round %d", kvs_coder_at(i)->name, round);
            CHECK(kvs_decode_with(kvs_coder_at(i), stored, length, raw, count) == sound);
            CHECK(!sound || memcmp(raw, expected, count) == 0);
        }
        free(raw);
        free(stored);
    }
    CHECK(refused > 50);
}

/* It would take long over one thread's arithmetic, and find no race. */
#ifdef __SANITIZE_THREAD__
#define UNDER_TSAN true
#else
#define UNDER_TSAN false
#endif

int main(void)
{
    draw.state = test_setting("KVSTOW_TEST_SEED", 1);
    for (kvstow_element_type type = FIRST_TYPE; type <= LAST_TYPE; type++) {
        if (!UNDER_TSAN)
            all_65536_patterns_come_back_from_coded_tiles(type);
        every_length_near_an_edge_comes_back(type);
        random_bits_stay_raw_and_constants_shrink(type);
        mixtures_come_back(type);
        all_coders_agree_on_damaged_tiles(type);
    }
    for (size_t i = 0; kvs_coder_at(i); i++)
        printf("the %s coder agrees with the reference\n", kvs_coder_at(i)->name);
    return 0;
}
