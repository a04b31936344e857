/* Statuses, messages, logging and the conventions that every kvstow header shares.
 *
 * - A struct that the caller fills starts with `size`: set it to sizeof the struct and leave the
 *   fields that you do not need zero, which means their default. That is how structs grow without
 *   breaking programs. In an array, every element carries the same size.
 * - A struct that kvstow fills also needs its `size` set by the caller.
 * - Arguments are copied during the call unless a comment says "borrowed".
 * - Calls are thread-safe. Functions that free, release or close accept NULL.
 * - kvstow never prints, exits, aborts or installs a signal handler.
 */
#ifndef KVSTOW_STATUS_H
#define KVSTOW_STATUS_H

#include <stddef.h>
#include <stdint.h>

#define KVSTOW_VERSION "0.2.0"

#if defined(_WIN32) && defined(KVSTOW_BUILDING_SHARED)
#define KVSTOW_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define KVSTOW_API __attribute__((visibility("default")))
#else
#define KVSTOW_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kvstow_status {
    KVSTOW_OK = 0,
    KVSTOW_MISS = 1,         /* Nothing usable is stored for the prompt. */
    KVSTOW_PENDING = 2,      /* The deadline came first; the work goes on. */
    KVSTOW_INVALID = 3,      /* A bad argument. Nothing has changed. */
    KVSTOW_NO_MEMORY = 4,    /* The system refused memory or a thread. */
    KVSTOW_NO_ROOM = 5,      /* A budget, a quota or a floor leaves no room. */
    KVSTOW_TOO_SHORT = 6,    /* The prompt is below the store's minimum length. */
    KVSTOW_UNAVAILABLE = 7,  /* A runtime, a device or a tier cannot be used here. */
    KVSTOW_DEVICE_ERROR = 8, /* The runtime refused a call; a later one may work. */
    KVSTOW_DEVICE_LOST = 9,  /* A fatal runtime error; the device is of no further use. */
    KVSTOW_INCOMPLETE = 10,  /* A resume stopped after it had begun to write the destination. */
    KVSTOW_CANCELLED = 11,   /* The caller cancelled or abandoned the operation. */
    KVSTOW_PURGED = 12,      /* A purge took the state that the hit or the park rested on. */
    KVSTOW_CLOSED = 13,      /* The store is closed, or was opened before this process forked. */
    KVSTOW_IO_ERROR = 14,    /* A file or a remote store could not be read or written. */
    KVSTOW_DAMAGED = 15,     /* Stored bytes failed verification. */
    KVSTOW_UNSUPPORTED = 16  /* A newer format, or a field that this version does not know. */
} kvstow_status;

/* For a timeout: no deadline. A timeout of 0 polls. */
#define KVSTOW_FOREVER UINT64_MAX

/* For an option whose zero means the default: really zero. */
#define KVSTOW_NONE UINT64_MAX

/* The version of the library that is running, such as "0.2.0". */
KVSTOW_API const char *kvstow_version(void);

/* A short constant name for a status, such as "no room". */
KVSTOW_API const char *kvstow_status_name(kvstow_status status);

/* The cause of, and the remedy for, the last status other than KVSTOW_OK that this thread got. One
 * line without control characters, valid until the thread's next kvstow call. Never NULL. */
KVSTOW_API const char *kvstow_message(void);

/* Reads a size as people type it: "8G", "8gb", "8 GiB", "0.5T", "4096B", "1073741824". K, M, G and
 * T are powers of 1024 however they are spelled. A bare number from 1 to 1048575 is refused as
 * ambiguous. */
KVSTOW_API kvstow_status kvstow_parse_bytes(const char *text, uint64_t *bytes);

typedef enum kvstow_log_level {
    KVSTOW_LOG_ERROR = 1,
    KVSTOW_LOG_WARNING = 2, /* A fallback or a fault that kvstow worked around. */
    KVSTOW_LOG_INFO = 3,
    KVSTOW_LOG_DEBUG = 4
} kvstow_log_level;

/* Gets one line without control characters. It is called from any thread, kvstow's own too, and
 * must not call kvstow. */
typedef void (*kvstow_log_fn)(void *context, kvstow_log_level level, const char *line);

#ifdef __cplusplus
}
#endif
#endif
