/* Where a bucket is: what the URL and the variables for endpoint, region and authorities say. */
#ifndef KVS_S3_ADDRESS_H
#define KVS_S3_ADDRESS_H

#include "s3/text.h"

#include <kvstow/status.h>

typedef struct kvs_s3_address {
    kvs_s3_text url; /* "s3://bucket/prefix" */
    kvs_s3_text bucket;
    kvs_s3_text prefix; /* Empty, or ending in a slash. Not encoded. */
    kvs_s3_text region;
    kvs_s3_text host;   /* With its port, unless that is the usual one. */
    kvs_s3_text origin; /* "https://host" */
    kvs_s3_text root;   /* The bucket's path at the origin, encoded, with no slash at its end. */
    kvs_s3_text authorities;
} kvs_s3_address;

/* `address` starts as {0}, and is to be freed after a failure too. */
kvstow_status kvs_s3_address_read(kvs_s3_address *address, const char *url);

void kvs_s3_address_free(kvs_s3_address *address);

#endif
