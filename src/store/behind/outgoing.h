/* One conversation that goes to the disk by itself, as a group of one. */
#ifndef KVS_STORE_BEHIND_OUTGOING_H
#define KVS_STORE_BEHIND_OUTGOING_H

#include "store/selection.h"
#include "tier/disk.h"

/* Reserves room on the disk for what it lacks of the state. The state's `region_bytes` and the path
 * are borrowed. End it even if this fails. */
kvstow_status kvs_outgoing_begin(kvs_outgoing *outgoing, kvs_disk_tier *disk, const kvs_path *path,
                                 const kvs_state *state, bool may_compress);

/* Commits it if `status` is KVSTOW_OK, and otherwise gives it up and returns `status`. It may be
 * all zeros, as it is afterwards. */
kvstow_status kvs_outgoing_end(kvs_outgoing *outgoing, kvstow_status status, uint64_t purge_mark);

#endif
