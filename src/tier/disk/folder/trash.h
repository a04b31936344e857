/* The trash: files that have left objects/ and are still to be removed. A removal can take longer
 * than a write and its sync, as when the file system discards the blocks at once. So none is made
 * in a transaction, and several are made at a time. */
#ifndef KVS_TIER_DISK_FOLDER_TRASH_H
#define KVS_TIER_DISK_FOLDER_TRASH_H

#include "tier/disk/folder/state.h"

/* In a transaction. Returns 0 or an errno value. */
int kvs_trash_put(kvs_disk *disk, const char *path);

/* Returns when all that was put in before the call is gone. */
void kvs_trash_empty(kvs_disk *disk);

/* Leaves that to another thread, unless it has too much to do. The files that the caller has put in
 * have `bytes`. */
void kvs_trash_empty_later(kvs_disk *disk, uint64_t bytes);

#endif
