/* The thread's message. */
#ifndef KVS_S3_MESSAGE_H
#define KVS_S3_MESSAGE_H

#include <kvstow/s3.h>

#define KVS_S3_MESSAGE_BYTES 512

/* Sets what kvstow_s3_message() gives this thread. An argument may be that message itself. */
void kvs_s3_set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define KVS_S3_FAIL(status, ...) (kvs_s3_set_message(__VA_ARGS__), (status))
#define KVS_S3_NO_MEMORY() KVS_S3_FAIL(KVSTOW_NO_MEMORY, "there is no memory for the S3 client")

#endif
