/* Each thread's stack of things to release. */
#include "support/owned.h"

#include <stdlib.h>

typedef struct owned {
    void *thing;
    void (*release)(void *);
} owned;

static _Thread_local owned *stack;
static _Thread_local size_t depth, capacity;

void *test_own(void *thing, void (*release)(void *))
{
    if (depth == capacity) {
        capacity = 2 * capacity + 64;
        owned *grown = realloc(stack, capacity * sizeof *stack);
        if (!grown)
            abort();
        stack = grown;
    }
    stack[depth++] = (owned){thing, release};
    return thing;
}

void *test_allocate(size_t count, size_t each_bytes)
{
    void *memory = calloc(count ? count : 1, each_bytes ? each_bytes : 1);
    if (!memory)
        abort();
    return test_own(memory, free);
}

void test_disown(const void *thing)
{
    for (size_t i = depth; i-- > 0;) {
        if (stack[i].thing == thing) {
            stack[i].thing = NULL;
            return;
        }
    }
}

size_t test_mark(void)
{
    return depth;
}

void test_release_to(size_t mark)
{
    while (depth > mark) {
        owned top = stack[--depth];
        if (top.thing)
            top.release(top.thing);
    }
    if (depth == 0) {
        free(stack);
        stack = NULL;
        capacity = 0;
    }
}
