/* Evicts leaves and checkpoints in the order of their rank. */
#include "tier/disk/upkeep/evict.h"

#include "tier/disk/folder/marker.h"
#include "tier/disk/folder/trash.h"
#include "tier/disk/folder/work.h"
#include "tier/disk/index/layouts.h"
#include "tier/disk/index/search.h"

typedef struct shortage {
    uint64_t quota_bytes, used_bytes, free_bytes;
    uint64_t over_quota, under_floor; /* The bytes still to be freed for each. */
    uint64_t files;                   /* The objects still to be dropped. */
} shortage;

static uint64_t excess(uint64_t bytes, uint64_t limit)
{
    return bytes > limit ? bytes - limit : 0;
}

static void set_rank(kvs_transaction *transaction, int64_t id, double rank)
{
    kvs_execute(transaction, "UPDATE objects SET rank = ? WHERE id = ?",
                KVS_WITH(KVS_REAL(rank), KVS_NUMBER(id)));
}

static void clear_rank(kvs_transaction *transaction, int64_t id)
{
    kvs_execute(transaction, "UPDATE objects SET rank = NULL WHERE id = ?",
                KVS_WITH(KVS_NUMBER(id)));
}

static double rank_of(kvs_transaction *transaction, const kvs_record *record)
{
    const kvstow_layout *layout = kvs_layout_known(transaction, record->layout);
    if (!layout)
        return record->usage.clock;
    kvs_use_history usage = record->usage;
    usage.saved =
        (float)excess(record->payload_bytes, record->bytes) / (float)(record->payload_bytes + 1);
    if (record->name.kind == KVS_HEAD_SEGMENT)
        return kvs_rank_leaf(layout, usage);
    bool superseded = record->previous != KVS_NOT_SUPERSEDED;
    return kvs_rank_checkpoint(layout, usage, record->end, record->payload_bytes, superseded,
                               superseded ? (uint64_t)record->previous : 0);
}

void kvs_settle(kvs_transaction *transaction, const kvs_record *record)
{
    if (record->name.kind == KVS_HEAD_CHECKPOINT ||
        (record->name.kind == KVS_HEAD_SEGMENT && !kvs_has_children(transaction, record)))
        kvs_execute(transaction, "UPDATE objects SET settled = 1, rank = ? WHERE id = ?",
                    KVS_WITH(KVS_REAL(rank_of(transaction, record)), KVS_NUMBER(record->id)));
    else
        kvs_execute(transaction, "UPDATE objects SET settled = 1 WHERE id = ?",
                    KVS_WITH(KVS_NUMBER(record->id)));
}

bool kvs_is_leaf(kvs_transaction *transaction, const kvs_record *segment, kvs_token_string *string)
{
    return !kvs_has_children(transaction, segment) &&
           kvs_record_string(transaction, segment, string, NULL) &&
           !kvs_fills_gap(transaction, segment, string) &&
           !kvs_carries_mark(transaction, segment, string, KVS_HEAD_PIN) &&
           !kvs_carries_mark(transaction, segment, string, KVS_HEAD_CHECKPOINT);
}

/* Makes ranks exact from the lowest up, until one stays the lowest. Held records step aside. */
static bool choose(kvs_transaction *transaction, kvs_record *record, kvs_records *held,
                   kvs_token_string *string)
{
    while (kvs_record_next(transaction,
                           kvs_query(transaction,
                                     "SELECT " KVS_RECORD_COLUMNS " FROM objects o"
                                     " WHERE rank IS NOT NULL ORDER BY rank, used LIMIT 1",
                                     NULL),
                           record)) {
        bool is_segment = record->name.kind == KVS_HEAD_SEGMENT;
        if (is_segment ? !kvs_is_leaf(transaction, record, string)
                       : kvs_is_pinned(transaction, record)) {
            clear_rank(transaction, record->id);
        } else if (kvs_is_held(transaction, record->id)) {
            kvs_records_add(transaction, held, record);
            clear_rank(transaction, record->id);
        } else if (is_segment && kvs_is_outgrown(transaction, record, string)) {
            record->rank = 0;
            return true;
        } else {
            double rank = rank_of(transaction, record);
            if (rank <= record->rank)
                return true;
            set_rank(transaction, record->id, rank);
        }
    }
    return false;
}

static uint64_t evict(kvs_transaction *transaction, shortage *lack)
{
    kvs_records held = {0};
    kvs_token_string string = {0};
    uint64_t bytes = 0;
    kvs_record record;
    while ((lack->over_quota || lack->under_floor || lack->files) &&
           choose(transaction, &record, &held, &string)) {
        kvs_record_drop(transaction, &record);
        kvs_execute(transaction, "UPDATE retention SET clock = ?1 WHERE clock < ?1",
                    KVS_WITH(KVS_REAL(record.rank)));
        lack->over_quota = excess(lack->over_quota, record.charge);
        lack->under_floor = excess(lack->under_floor, record.bytes);
        lack->files = excess(lack->files, 1);
        bytes += record.bytes;
    }
    for (size_t i = 0; i < held.count; i++)
        set_rank(transaction, held.items[i].id, held.items[i].rank);
    kvs_free(held.items);
    kvs_free(string.bytes);
    return bytes;
}

uint64_t kvs_evict(kvs_transaction *transaction, uint64_t bytes, uint64_t files)
{
    return evict(transaction, &(shortage){.under_floor = bytes, .files = files});
}

static shortage measure(kvs_transaction *transaction, uint64_t *reserved_bytes)
{
    kvs_disk *disk = transaction->disk;
    shortage lack = {.quota_bytes = kvs_folder_quota(disk)};
    *reserved_bytes = kvs_work_census(transaction).reserved_bytes;
    lack.used_bytes =
        (uint64_t)kvs_query_number(transaction, "SELECT sum(charge) FROM layouts", NULL);
    lack.over_quota = excess(lack.used_bytes + *reserved_bytes, lack.quota_bytes);
    if (kvs_transaction_ok(transaction) &&
        kvs_transaction_check_file(transaction, kvs_files.free_bytes(disk->dir, &lack.free_bytes),
                                   "measure the free space of", disk->dir))
        lack.under_floor = excess(*reserved_bytes + disk->floor_bytes, lack.free_bytes);
    return lack;
}

static kvstow_status no_room(const kvs_disk *disk, const shortage *lack, uint64_t needed_bytes)
{
    if (lack->under_floor && needed_bytes <= lack->quota_bytes)
        return KVS_FAIL(KVSTOW_NO_ROOM,
                        "writing %" PRIu64 " bytes, with %" PRIu64 " free, would go below the disk "
                        "floor of %" PRIu64 "; free some space or lower the floor of %s",
                        needed_bytes, lack->free_bytes, disk->floor_bytes, disk->dir);
    return KVS_FAIL(KVSTOW_NO_ROOM,
                    "%" PRIu64 " bytes do not fit the disk quota of %" PRIu64 " beside what is "
                    "pinned, held or being written; raise the quota of %s",
                    needed_bytes, lack->quota_bytes, disk->dir);
}

uint64_t kvs_make_room(kvs_transaction *transaction, uint64_t needed_bytes)
{
    uint64_t reserved_bytes = 0;
    uint64_t trash_bytes = transaction->disk->trash.bytes;
    shortage lack = measure(transaction, &reserved_bytes);
    /* Nothing is evicted for space that the trash has, and nothing is written into that space. */
    if (trash_bytes && lack.under_floor) {
        kvs_trash_empty(transaction->disk);
        lack = measure(transaction, &reserved_bytes);
    }
    transaction->has_trash |=
        trash_bytes > excess(lack.quota_bytes, lack.used_bytes + reserved_bytes);
    bool is_hopeless = kvs_max(lack.over_quota, lack.under_floor) > lack.used_bytes;
    uint64_t bytes = needed_bytes && is_hopeless ? 0 : evict(transaction, &lack);
    if (needed_bytes && (lack.over_quota || lack.under_floor) && kvs_transaction_ok(transaction))
        kvs_transaction_check(transaction, no_room(transaction->disk, &lack, needed_bytes));
    return bytes;
}

void kvs_replace_covered(kvs_transaction *transaction, const kvs_head *segment)
{
    kvs_object_name name = kvs_name_of_head(segment);
    int64_t id = kvs_record_id(&name);
    kvs_token_string string = {0};
    kvs_records records = {0};
    if (kvs_token_string_of_head(transaction, &string, segment))
        kvs_find_prefixes(transaction, &string, KVS_HEAD_SEGMENT, segment->start, &records);
    for (size_t i = 0; i < records.count; i++) {
        const kvs_record *record = &records.items[i];
        if (record->id == id || record->name.start < segment->start)
            continue;
        if (kvs_has_children(transaction, record) || kvs_is_held(transaction, record->id))
            set_rank(transaction, record->id, KVS_COVERED_RANK);
        else if (segment->start == segment->chunk_start && i + 1 < records.count &&
                 record[1].tip == record->base)
            kvs_record_drop_without_waking(transaction, record); /* Its bases come next. */
        else
            kvs_record_drop(transaction, record);
        if (record->usage.uses)
            kvs_execute(transaction, "UPDATE objects SET uses = max(uses, ?) WHERE id = ?",
                        KVS_WITH(KVS_NUMBER(record->usage.uses), KVS_NUMBER(id)));
    }
    kvs_free(records.items);
    kvs_free(string.bytes);
}

void kvs_drop_covered(kvs_transaction *transaction)
{
    kvs_ids ids = {0};
    kvs_token_string string = {0};
    kvs_query_ids(transaction, &ids, "SELECT id FROM objects WHERE rank = ? ORDER BY stop DESC",
                  KVS_WITH(KVS_REAL(KVS_COVERED_RANK)));
    for (size_t i = 0; i < ids.count; i++) {
        kvs_record record;
        if (kvs_is_held(transaction, ids.items[i]) ||
            !kvs_record_get(transaction, ids.items[i], &record))
            continue;
        if (kvs_is_needless(transaction, &record, &string))
            kvs_record_drop(transaction, &record);
        else
            set_rank(transaction, record.id, KVS_UNKNOWN_RANK);
    }
    kvs_free(ids.items);
    kvs_free(string.bytes);
}
