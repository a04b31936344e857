/* Growing arrays of bytes and of tokens. */
#include "serve/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(kvs_buffer *buffer, size_t more)
{
    if (buffer->failed || more > SIZE_MAX / 4 - buffer->length) {
        buffer->failed = true;
        return false;
    }
    size_t needed = buffer->length + more + 1;
    if (buffer->bytes && needed <= buffer->capacity)
        return true;
    size_t capacity = KVS_MAX(needed, buffer->capacity * 2);
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes) {
        buffer->failed = true;
        return false;
    }
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void kvs_buffer_add(kvs_buffer *buffer, const void *bytes, size_t length)
{
    if (!make_room(buffer, length))
        return;
    if (length > 0)
        memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
    buffer->bytes[buffer->length] = '\0';
}

void kvs_buffer_print(kvs_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !make_room(buffer, (size_t)length))
        return;
    va_start(arguments, format);
    vsnprintf(buffer->bytes + buffer->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->length += (size_t)length;
}

void kvs_buffer_add_field(kvs_buffer *buffer, const void *bytes, size_t length)
{
    kvs_buffer_print(buffer, "%zu:", length);
    kvs_buffer_add(buffer, bytes, length);
}

bool kvs_buffer_add_file(kvs_buffer *buffer, const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    char piece[4096];
    size_t length;
    do {
        length = fread(piece, 1, sizeof piece, file);
        kvs_buffer_add(buffer, piece, length);
    } while (length == sizeof piece && !buffer->failed);
    bool whole = !ferror(file) && !buffer->failed;
    fclose(file);
    return whole;
}

void kvs_buffer_free(kvs_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (kvs_buffer){0};
}

bool kvs_tokens_set(kvs_tokens *tokens, const void *ids, size_t count)
{
    uint32_t *copy = count > 0 ? malloc(count * sizeof *copy) : NULL;
    if (copy)
        memcpy(copy, ids, count * sizeof *copy);
    free(tokens->ids);
    *tokens = (kvs_tokens){.ids = copy, .count = copy ? count : 0};
    return tokens->count == count;
}

size_t kvs_tokens_shared(const kvs_tokens *a, const kvs_tokens *b)
{
    size_t common = 0;
    while (common < a->count && common < b->count && a->ids[common] == b->ids[common])
        common++;
    return common;
}

void kvs_tokens_free(kvs_tokens *tokens)
{
    free(tokens->ids);
    *tokens = (kvs_tokens){0};
}
