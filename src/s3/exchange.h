/* One signed request and its answer. */
#ifndef KVS_S3_EXCHANGE_H
#define KVS_S3_EXCHANGE_H

#include "s3/call.h"

/* KVSTOW_OK means that call->answer tells what happened, which may be a failure. Any other status
 * ends the call: its limits ran out, memory did, or the request's `fill` failed. */
kvstow_status kvs_s3_exchange(kvs_s3_call *call, const kvs_s3_request *request);

#endif
