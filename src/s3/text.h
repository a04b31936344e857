/* Growing strings, and the small conversions that requests and answers need. */
#ifndef KVS_S3_TEXT_H
#define KVS_S3_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. After a lack of memory `failed` stays set and additions do nothing. */
typedef struct kvs_s3_text {
    char *bytes;
    size_t length;
    size_t capacity;
    bool failed;
} kvs_s3_text;

void kvs_s3_add_bytes(kvs_s3_text *text, const char *bytes, size_t length);
void kvs_s3_add(kvs_s3_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Percent-encodes in the one form that signatures allow: a path keeps its slashes, a value not. */
void kvs_s3_add_path(kvs_s3_text *text, const char *raw);
void kvs_s3_add_value(kvs_s3_text *text, const char *raw);

/* Never NULL. */
const char *kvs_s3_string(const kvs_s3_text *text);

void kvs_s3_text_clear(kvs_s3_text *text);
void kvs_s3_text_free(kvs_s3_text *text);

/* Reads decimal digits and returns what follows them; NULL if there are none or too many. */
const char *kvs_s3_read_number(const char *digits, uint64_t *number);

/* Whether `text` has only ASCII letters, digits and the characters of `others`. */
bool kvs_s3_is_made_of(const char *text, const char *others);

/* The value of an environment variable; NULL if it is unset or empty. */
const char *kvs_s3_variable(const char *name);

/* Adds a path that still names the same file after the host has changed its directory. */
void kvs_s3_add_absolute(kvs_s3_text *text, const char *path);

#endif
