/* Growing arrays of bytes and of tokens. A zeroed one is empty. */
#ifndef KVS_SERVE_BUFFER_H
#define KVS_SERVE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KVS_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KVS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KVS_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Once memory is refused it stays `failed` and takes no more, so that callers check only once. */
typedef struct kvs_buffer {
    char *bytes; /* Followed by a NUL; NULL until something is added. */
    size_t length;
    size_t capacity;
    bool failed;
} kvs_buffer;

void kvs_buffer_add(kvs_buffer *buffer, const void *bytes, size_t length);
void kvs_buffer_print(kvs_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds the length and then the bytes, so that no two lists of fields look alike. */
void kvs_buffer_add_field(kvs_buffer *buffer, const void *bytes, size_t length);
bool kvs_buffer_add_file(kvs_buffer *buffer, const char *path);
void kvs_buffer_free(kvs_buffer *buffer);

typedef struct kvs_tokens {
    uint32_t *ids;
    size_t count;
} kvs_tokens;

/* `ids` may be unaligned. On failure the list is left empty. */
bool kvs_tokens_set(kvs_tokens *tokens, const void *ids, size_t count);
size_t kvs_tokens_shared(const kvs_tokens *a, const kvs_tokens *b);
void kvs_tokens_free(kvs_tokens *tokens);

#endif
