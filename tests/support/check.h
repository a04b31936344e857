/* cmocka, and assertions on statuses that show kvstow's message when they fail. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <kvstow/status.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define assert_ok(call) test_check_status(KVSTOW_OK, (call), "", __FILE__, __LINE__)
#define assert_status(status, call) test_check_status((status), (call), "", __FILE__, __LINE__)

/* The call gives the status, and a message of one line that contains `words`. */
#define assert_fails(status, words, call)                                                          \
    test_check_status((status), (call), (words), __FILE__, __LINE__)

void test_check_status(kvstow_status expected, kvstow_status actual, const char *words,
                       const char *file, int line);

bool test_is_one_line(const char *text);

#endif
