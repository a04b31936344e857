/* cmocka's header, plus what the static analyzer needs to know: a failed assertion ends a test. */
#ifndef KVS_TESTS_INCLUDE_CMOCKA_H
#define KVS_TESTS_INCLUDE_CMOCKA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include_next <cmocka.h>

#ifdef __clang_analyzer__
#undef assert_true
#undef assert_false
#undef assert_non_null
#undef assert_null
#undef assert_int_equal
#undef assert_int_not_equal
#undef fail
#undef skip
#define assert_true(value) ((value) ? (void)0 : __builtin_abort())
#define assert_false(value) assert_true(!(value))
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define assert_int_not_equal(a, b) assert_true((uintmax_t)(a) != (uintmax_t)(b))
#define fail() __builtin_abort()
#define skip() __builtin_abort()
#endif

#endif
