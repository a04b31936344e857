/* Each thread's stack of things to release, so that a test needs no cleanup of its own. */
#ifndef TESTS_SUPPORT_OWNED_H
#define TESTS_SUPPORT_OWNED_H

#include <stddef.h>

/* Pushes a thing, and returns it. */
void *test_own(void *thing, void (*release)(void *));

/* Zeroed memory on the stack. The system hooks neither count it nor fail it. */
void *test_allocate(size_t count, size_t each_bytes);

/* Takes a thing off the stack without releasing it. */
void test_disown(const void *thing);

/* For loops: releases, newest first, all that was pushed since the mark. Mark 0 is the bottom. */
size_t test_mark(void);
void test_release_to(size_t mark);

#endif
