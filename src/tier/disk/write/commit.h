/* The rest of a group's life: its files are written, synced, named and settled. */
#ifndef KVS_TIER_DISK_WRITE_COMMIT_H
#define KVS_TIER_DISK_WRITE_COMMIT_H

#include "tier/disk/folder/state.h"

/* The tier's calls. */
kvstow_status kvs_disk_use_tiles(const kvs_outgoing *outgoing, size_t index);
kvstow_status kvs_disk_write(const kvs_outgoing *outgoing, size_t index, uint64_t offset,
                             const kvs_extent *extents, size_t extent_count);
kvstow_status kvs_disk_write_tiles(const kvs_outgoing *outgoing, size_t index,
                                   const kvs_object_supply *supply, uint64_t offset, uint64_t bytes,
                                   unsigned char *buffer);
uint64_t kvs_disk_adopt_tiles(const kvs_outgoing *outgoing, size_t index, const kvs_tiles *tiles);
void kvs_disk_end(kvs_outgoing *outgoing, size_t count, uint64_t purge_mark);

/* A pin is a group of one object, which needs the whole prompt stored. */
kvstow_status kvs_disk_pin(kvs_disk *disk, const kvs_path *path);

#endif
