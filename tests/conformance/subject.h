/* A back end under test. Each program fills one in, and runs the same suite on it. */
#ifndef TESTS_CONFORMANCE_SUBJECT_H
#define TESTS_CONFORMANCE_SUBJECT_H

#include <kvstow/backend.h>

#include <stdbool.h>

typedef struct conformance_subject {
    /* The suite plays the engine through this table, and needs device_allocate for that. */
    const kvstow_backend *backend;
    /* Optional, both or neither. `hold` stops a stream until `release` is called, from another
     * thread, with what it returned. Without them the suite keeps the stream busy with copies. */
    void *(*hold)(uint32_t device, void *stream);
    void (*release)(uint32_t device, void *stream, void *held);
    /* Optional. After each test: whether the runtime is left as it was. It prints what is not. */
    bool (*is_clean)(void);
} conformance_subject;

/* Returns the program's exit status. */
int conformance_run(const conformance_subject *chosen);

#endif
