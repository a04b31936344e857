/* Stores on folders. */
#ifndef TESTS_DISK_STORES_H
#define TESTS_DISK_STORES_H

#include "disk/file_hooks.h"
#include "disk/folders.h"

#include <kvstow/folder.h>

#include <string.h>

/* As test_store, without a floor of free space unless one is given. */
kvstow_store *test_open_with(kvstow_store_options options);
kvstow_store *test_open(const char *dir);

/* Closes the store and opens one with nothing in RAM. */
kvstow_store *test_restart(kvstow_store *store, const char *dir);

/* Parks and flushes. */
kvstow_status test_try_save(kvstow_store *store, const kvstow_layout *layout,
                            const kvstow_prompt *prompt);
#define test_save(store, layout, prompt) assert_ok(test_try_save(store, layout, prompt))

/* As test_resume, in a store of its own. */
uint64_t test_resume_from(const char *dir, const kvstow_layout *layout,
                          const kvstow_prompt *prompt);

/* Finds and resumes, and asserts that whatever is said to be valid is exact. */
kvstow_status test_try_resume(kvstow_store *store, const kvstow_layout *layout,
                              const kvstow_prompt *prompt, uint64_t *tokens);

/* Every object verifies, and work/ has nothing but this store's own file. */
void test_assert_sound(kvstow_store *store, const char *dir);

/* How many of a long series of cases make one that is tried: `usual`, or a multiple under a
 * sanitizer, Wine or qemu, unless KVSTOW_TEST_STRIDE is set. */
uint64_t test_stride(uint64_t usual);

/* Counts the lines that contain `words`. Use it as a store's `log` and `log_context`. */
typedef struct test_log {
    const char *words;
    _Atomic unsigned lines;
} test_log;
void test_log_line(void *context, kvstow_log_level level, const char *line);

#endif
