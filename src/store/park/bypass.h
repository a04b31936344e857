/* Copies a part of a park straight to the disk, when RAM has no room for the park. The part's own
 * thread copies window after window into bypass buffers, while other threads code and write them.
 */
#ifndef KVS_STORE_BYPASS_H
#define KVS_STORE_BYPASS_H

#include "store/park/park.h"

/* Adds the bytes moved to `result`. If the part is cancelled, writes may still be under way. */
kvstow_status kvs_bypass_ram(kvs_part *part, kvstow_result *result);

#endif
