/* Begins and ends a group of one. */
#include "store/behind/outgoing.h"

kvstow_status kvs_outgoing_begin(kvs_outgoing *outgoing, kvs_disk_tier *disk, const kvs_path *path,
                                 const kvs_state *state, bool may_compress)
{
    *outgoing = (kvs_outgoing){path, state->tokens, .region_bytes = state->region_bytes,
                               .may_compress = may_compress};
    disk->calls->begin(disk, outgoing, 1, (kvs_disk_uses){0});
    return kvs_failure_raise(&outgoing->failure);
}

kvstow_status kvs_outgoing_end(kvs_outgoing *outgoing, kvstow_status status, uint64_t purge_mark)
{
    kvs_failure_keep(&outgoing->failure, status);
    if (outgoing->disk)
        outgoing->disk->calls->end(outgoing, 1, purge_mark);
    status = kvs_failure_raise(&outgoing->failure);
    *outgoing = (kvs_outgoing){0};
    return status;
}
