/* The two changes that the index and the names in objects/ make together. */
#ifndef KVS_TIER_DISK_INDEX_SAVE_H
#define KVS_TIER_DISK_INDEX_SAVE_H

#include "tier/disk/folder/part_file.h"
#include "tier/disk/index/records.h"

/* Give a synced object its name and then, in the same transaction, an unsettled record. */
void kvs_part_file_name(kvs_part_file *part, kvs_transaction *transaction);
void kvs_part_file_record(const kvs_part_file *part, kvs_transaction *transaction);

/* Commits what has been done so far, and removes the dropped objects' files. */
bool kvs_transaction_save(kvs_transaction *transaction);

#endif
