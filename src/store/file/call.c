/* Checks the arguments of an export or an import, and reports its progress and its end. */
#include "store/file/call.h"

#include "os/sized.h"

kvstow_status kvs_file_call_begin(kvs_file_call *call, const char *verb, const char *path,
                                  const kvstow_file_options *options,
                                  const kvstow_file_summary *summary)
{
    *call = (kvs_file_call){.verb = verb, .path = path};
    if (!path || !*path)
        return KVS_FAIL(KVSTOW_INVALID, "the path of the file to %s is NULL or empty", verb);
    kvstow_status status = kvs_sized_check(summary, "the summary");
    if (!status && options)
        status = kvs_sized_read(&call->options, sizeof call->options, options, "the file options");
    return status;
}

kvstow_status kvs_file_call_advance(kvs_file_call *call, uint64_t bytes)
{
    const kvstow_file_options *options = &call->options;
    call->done_bytes += bytes;
    if (options->progress &&
        options->progress(options->context, call->done_bytes, call->header.file_bytes) != 0)
        return KVS_FAIL(KVSTOW_CANCELLED, "it was cancelled");
    return KVSTOW_OK;
}

kvstow_status kvs_file_call_end(const kvs_file_call *call, const kvs_failure *failure,
                                kvstow_file_summary *summary)
{
    /* The failures of files name their path already. */
    if (failure->status && strncmp(failure->message, "cannot ", strlen("cannot ")) == 0)
        return kvs_failure_raise(failure);
    if (failure->status)
        return KVS_FAIL(failure->status, "cannot %s %s: %s", call->verb, call->path,
                        failure->message);
    kvstow_file_summary ours = {sizeof ours, call->header.tokens, call->header.file_bytes};
    kvs_sized_write(summary, &ours, sizeof ours);
    return KVSTOW_OK;
}
