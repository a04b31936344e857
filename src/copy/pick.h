/* Picking: the pack kernel reads stored tiles from pinned memory, in place of the DMA engine.
 *
 * It takes no time to start a run, so it can take just those parts of each tile that a few rows
 * need. But it occupies the device while they cross the link, so it is only for short resumes. */
#ifndef KVS_COPY_PICK_H
#define KVS_COPY_PICK_H

#include "copy/batch.h"

/* Lists in `picked` what a pinned batch of tiles needs for decoding, if that is much faster than
 * copying its host side. The list's first strip is left for the tables. False without memory. */
bool kvs_batch_plan_pick(kvs_batch *batch);

/* One run of pinned memory, for the pack kernel to put at an offset of the bounce buffer. */
kvs_strip kvs_picked_run(unsigned char *host, uint64_t bytes, uint64_t packed_offset);

#endif
