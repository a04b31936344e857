/* A remote table for S3 and the stores that speak its protocol. Link libkvstow-s3.
 *
 *     kvstow_s3_options options = {.size = sizeof options, .url = "s3://bucket/prefix"};
 *     kvstow_remote remote = {.size = sizeof remote};
 *     if (kvstow_s3_open(&options, &remote))
 *         complain(kvstow_s3_message());
 *
 * Its settings come from these variables, which are read during the call, and from nowhere else:
 *
 *     AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL   for any store but Amazon's
 *     AWS_REGION or AWS_DEFAULT_REGION          by default us-east-1
 *     AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, for a temporary key, AWS_SESSION_TOKEN
 *     AWS_SHARED_CREDENTIALS_FILE, AWS_PROFILE  without those: by default ~/.aws/credentials and
 *                                               "default". The file is read again when it changes.
 *     AWS_CA_BUNDLE                             authorities to trust in place of the system's
 */
#ifndef KVSTOW_S3_H
#define KVSTOW_S3_H

#include <kvstow/remote.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kvstow_s3_options {
    size_t size;
    const char *url; /* "s3://bucket" or "s3://bucket/prefix". The prefix is taken as typed. */
    /* A longer object goes in parts. From 5 MiB to the default, which is S3's limit of 5 GiB. */
    uint64_t largest_put_bytes;
} kvstow_s3_options;

/* Fills `remote`, whose `size` must be set; remote->close(remote->context) frees it. Nothing is
 * sent yet, so a wrong key, bucket or endpoint shows in the table's calls. KVSTOW_INVALID means a
 * bad URL, a bad variable or no credentials. The table is of no use in a forked child. */
KVSTOW_API kvstow_status kvstow_s3_open(const kvstow_s3_options *options, kvstow_remote *remote);

/* As kvstow_message, for this thread's last failure in kvstow_s3_open or in a call of the table. */
KVSTOW_API const char *kvstow_s3_message(void);

#ifdef __cplusplus
}
#endif
#endif
