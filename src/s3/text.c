/* Growing strings, and the small conversions that requests and answers need. */
#include "s3/text.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool make_room(kvs_s3_text *text, size_t more)
{
    if (text->failed || more > SIZE_MAX / 4 - text->length) {
        text->failed = true;
        return false;
    }
    if (text->length + more < text->capacity)
        return true;
    size_t capacity = 2 * (text->length + more) + 256;
    char *bytes = realloc(text->bytes, capacity);
    text->failed = !bytes;
    if (bytes) {
        text->bytes = bytes;
        text->capacity = capacity;
    }
    return !text->failed;
}

void kvs_s3_add_bytes(kvs_s3_text *text, const char *bytes, size_t length)
{
    if (!make_room(text, length))
        return;
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void kvs_s3_add(kvs_s3_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!make_room(text, length))
        return;
    va_start(arguments, format);
    vsnprintf(text->bytes + text->length, length + 1, format, arguments);
    va_end(arguments);
    text->length += length;
}

static bool is_plain(char c, const char *others)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           strchr(others, c);
}

static void add_encoded(kvs_s3_text *text, const char *raw, const char *kept)
{
    static const char digits[] = "0123456789ABCDEF";
    for (; *raw; raw++) {
        unsigned char byte = (unsigned char)*raw;
        if (is_plain(*raw, kept))
            kvs_s3_add_bytes(text, raw, 1);
        else
            kvs_s3_add_bytes(text, (char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3);
    }
}

void kvs_s3_add_path(kvs_s3_text *text, const char *raw)
{
    add_encoded(text, raw, "-._~/");
}

void kvs_s3_add_value(kvs_s3_text *text, const char *raw)
{
    add_encoded(text, raw, "-._~");
}

const char *kvs_s3_string(const kvs_s3_text *text)
{
    return text->length ? text->bytes : "";
}

void kvs_s3_text_clear(kvs_s3_text *text)
{
    text->length = 0;
}

void kvs_s3_text_free(kvs_s3_text *text)
{
    free(text->bytes);
    *text = (kvs_s3_text){0};
}

const char *kvs_s3_read_number(const char *digits, uint64_t *number)
{
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > 18)
        return NULL;
    *number = strtoull(digits, NULL, 10);
    return digits + count;
}

bool kvs_s3_is_made_of(const char *text, const char *others)
{
    while (*text && is_plain(*text, others))
        text++;
    return !*text;
}

const char *kvs_s3_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void kvs_s3_add_absolute(kvs_s3_text *text, const char *path)
{
    char directory[PATH_MAX];
    const char *home = kvs_s3_variable("HOME");
    if (home && !strncmp(path, "~/", 2))
        kvs_s3_add(text, "%s%s", home, path + 1);
    else if (path[0] != '/' && getcwd(directory, sizeof directory))
        kvs_s3_add(text, "%s/%s", directory, path);
    else
        kvs_s3_add(text, "%s", path);
}
