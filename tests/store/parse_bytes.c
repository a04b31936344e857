/* Sizes are read as people type them. */
#include "support/support.h"

#include <string.h>

static void assert_refused(const char *words, const char *text)
{
    uint64_t bytes = 7;
    assert_fails(KVSTOW_INVALID, words, kvstow_parse_bytes(text, &bytes));
    assert_int_equal(bytes, 7);
}

static void units_are_powers_of_1024_however_they_are_spelled(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"8G", 8 * KVS_GIB},
                 {"8gb", 8 * KVS_GIB},
                 {"8 GiB", 8 * KVS_GIB},
                 {" 8Gi\r\n", 8 * KVS_GIB},
                 {"8\xc2\xa0G", 8 * KVS_GIB},
                 {"0.5T", 512 * KVS_GIB},
                 {".25m", 256 * KVS_KIB},
                 {"1.1K", 1126},
                 {"010K", 10 * KVS_KIB},
                 {"4096B", 4096},
                 {"1048576", KVS_MIB},
                 {"0", 0},
                 {"9223372036854775807", INT64_MAX}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t bytes = 7;
        assert_ok(kvstow_parse_bytes(sizes[i].text, &bytes));
        assert_int_equal(bytes, sizes[i].bytes);
    }
}

static void a_small_bare_number_is_ambiguous(void **state)
{
    (void)state;
    assert_refused("ambiguous", "8");
    assert_refused("ambiguous", "0.5");
    assert_refused("ambiguous", "1048575");
}

static void anything_else_is_not_a_size(void **state)
{
    (void)state;
    static const char *const texts[] = {"",    " ",    "G",     ".G",   "-1G",  "1,5G", "1e9",
                                        "0x8", "8 GG", "8G 8G", "1.5B", "8 Xb", "inf",  "50%"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_refused("not a size", texts[i]);
    assert_refused("NULL", NULL);
}

static void sizes_that_overflow_are_too_large(void **state)
{
    (void)state;
    assert_refused("too large", "9223372036854775808");
    assert_refused("too large", "18446744073709551617B");
    assert_refused("too large", "16777216T");
}

static void the_users_text_stays_text_in_the_message(void **state)
{
    (void)state;
    assert_refused("%s?8G?[2J", "%s\n8G\x1b[2J");
    char *very_long = test_allocate(10001, 1);
    memset(very_long, 'x', 10000);
    assert_refused("not a size", very_long);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(units_are_powers_of_1024_however_they_are_spelled),
        TEST(a_small_bare_number_is_ambiguous),
        TEST(anything_else_is_not_a_size),
        TEST(sizes_that_overflow_are_too_large),
        TEST(the_users_text_stays_text_in_the_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
