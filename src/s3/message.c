/* The thread's message. */
#include "s3/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char thread_message[KVS_S3_MESSAGE_BYTES];

void kvs_s3_set_message(const char *format, ...)
{
    unsigned char line[KVS_S3_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf((char *)line, sizeof line, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof line) {
        size_t end = sizeof line - sizeof "...";
        while (end > 0 && (line[end] & 0xc0) == 0x80)
            end--;
        memcpy(line + end, "...", sizeof "...");
    }
    for (unsigned char *at = line; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            at[0] = at[1] = '?';
        else if (*at < 0x20 || *at == 0x7f)
            *at = '?';
    }
    memcpy(thread_message, line, strlen((char *)line) + 1);
}

const char *kvstow_s3_message(void)
{
    return thread_message;
}
