/* Collects garbage: what no prompt can reach, what is too old, and what is over the quota. */
#include "tier/disk/catalog.h"

#include "tier/disk/folder/work.h"
#include "tier/disk/index/search.h"
#include "tier/disk/upkeep/evict.h"
#include "tier/disk/upkeep/repair.h"
#include "tier/disk/upkeep/run.h"
#include "tier/progress.h"

typedef struct request {
    uint64_t oldest_ns; /* The earliest last use that stays; 0 keeps all. */
    kvstow_upkeep_report *report;
} request;

static bool is_stranded(kvs_transaction *transaction, const kvs_record *record,
                        kvs_token_string *string)
{
    if (record->chunk_start &&
        !kvs_query_number(transaction, "SELECT 1 FROM objects WHERE tip = ? AND kind = 1",
                          KVS_WITH(KVS_NUMBER(record->chunk))))
        return true;
    return record->name.start > record->chunk_start &&
           kvs_record_string(transaction, record, string, NULL) &&
           !kvs_find_cover(transaction, string, record->name.start, NULL, NULL);
}

/* In the order of their starts, so that each is judged after all that it may rest on. */
static void drop_stranded(kvs_transaction *transaction, kvs_ids *ids, kvs_token_string *string)
{
    kvs_query_ids(transaction, ids, "SELECT id FROM objects WHERE start > 0 ORDER BY start", NULL);
    for (size_t i = 0; i < ids->count; i++) {
        kvs_record record;
        if (kvs_record_get(transaction, ids->items[i], &record) &&
            is_stranded(transaction, &record, string) && !kvs_is_held(transaction, record.id))
            kvs_record_drop(transaction, &record);
    }
}

static void drop_outgrown(kvs_transaction *transaction, kvs_ids *ids, kvs_token_string *string)
{
    kvs_query_ids(transaction, ids, "SELECT id FROM objects WHERE kind = 1 ORDER BY stop DESC",
                  NULL);
    for (size_t i = 0; i < ids->count; i++) {
        kvs_record record;
        if (kvs_record_get(transaction, ids->items[i], &record) &&
            kvs_is_needless(transaction, &record, string) && !kvs_is_held(transaction, record.id))
            kvs_record_drop(transaction, &record);
    }
}

static bool has_expired(kvs_transaction *transaction, const kvs_record *record, uint64_t oldest_ns)
{
    return record->used < oldest_ns && !kvs_is_held(transaction, record->id);
}

/* Drops a segment with the checkpoints that it alone carries, unless one of those must stay. */
static void drop_with_checkpoints(kvs_transaction *transaction, const kvs_record *segment,
                                  const kvs_token_string *string, uint64_t oldest_ns)
{
    kvs_records found = {0};
    kvs_find_prefixes(transaction, string, KVS_HEAD_CHECKPOINT, segment->name.start, &found);
    size_t carried = 0;
    bool may_go = true;
    for (size_t i = 0; i < found.count && may_go; i++) {
        if (kvs_find_cover(transaction, string, found.items[i].end, segment, NULL))
            continue;
        may_go = has_expired(transaction, &found.items[i], oldest_ns);
        found.items[carried++] = found.items[i];
    }
    for (size_t i = 0; i < carried && may_go; i++)
        kvs_record_drop(transaction, &found.items[i]);
    if (may_go)
        kvs_record_drop(transaction, segment);
    kvs_free(found.items);
}

/* From the last start back, so that each is judged after all that may rest on it. */
static void drop_expired(kvs_transaction *transaction, kvs_ids *ids, kvs_token_string *string,
                         uint64_t oldest_ns)
{
    kvs_query_ids(transaction, ids,
                  "SELECT id FROM objects WHERE kind = 1 AND used < ? ORDER BY start DESC",
                  KVS_WITH(KVS_NUMBER(oldest_ns)));
    for (size_t i = 0; i < ids->count; i++) {
        kvs_record record;
        if (kvs_record_get(transaction, ids->items[i], &record) &&
            has_expired(transaction, &record, oldest_ns) &&
            !kvs_has_children(transaction, &record) &&
            kvs_record_string(transaction, &record, string, NULL) &&
            !kvs_fills_gap(transaction, &record, string) &&
            !kvs_carries_mark(transaction, &record, string, KVS_HEAD_PIN))
            drop_with_checkpoints(transaction, &record, string, oldest_ns);
    }
}

static void collect(kvs_transaction *transaction, void *context)
{
    const request *asked = context;
    kvstow_upkeep_report *report = asked->report;
    kvs_repair(transaction, true);
    kvs_ids ids = {0};
    kvs_token_string string = {0};
    drop_stranded(transaction, &ids, &string);
    ids.count = 0;
    drop_outgrown(transaction, &ids, &string);
    ids.count = 0;
    drop_expired(transaction, &ids, &string, asked->oldest_ns);
    kvs_free(ids.items);
    kvs_free(string.bytes);
    kvs_records_drop_unused_layouts(transaction);
    report->removed_objects = transaction->dropped_count;
    report->removed_bytes = transaction->dropped_bytes;
    report->damaged_objects = transaction->damaged_objects;
}

/* In a transaction of its own, since the floor is measured once the garbage has left the disk. */
static void shrink(kvs_transaction *transaction, void *context)
{
    kvstow_upkeep_report *report = ((const request *)context)->report;
    uint64_t evicted_bytes = kvs_make_room(transaction, 0);
    kvs_records_drop_unused_layouts(transaction);
    kvs_execute(transaction, "PRAGMA incremental_vacuum", NULL);
    uint64_t objects = transaction->dropped_count, bytes = transaction->dropped_bytes;
    if (!kvs_transaction_save(transaction))
        return;
    transaction->disk->evicted_bytes += evicted_bytes;
    report->removed_objects += objects;
    report->removed_bytes += bytes;
    report->objects = (uint64_t)kvs_query_number(transaction, "SELECT count(*) FROM objects", NULL);
    report->bytes = (uint64_t)kvs_query_number(transaction, "SELECT sum(bytes) FROM layouts", NULL);
    report->foreign_files = kvs_count_foreign_files(transaction);
}

static void measure(kvs_transaction *transaction, void *context)
{
    *(uint64_t *)context =
        (uint64_t)kvs_query_number(transaction, "SELECT sum(bytes) FROM layouts", NULL);
}

kvstow_status kvs_disk_gc(kvs_disk_tier *tier, const kvstow_upkeep_options *options,
                          kvstow_upkeep_report *report)
{
    static const kvs_work_fn steps[] = {collect, shrink};
    const uint64_t count = sizeof steps / sizeof *steps;
    kvs_disk *disk = kvs_disk_of(tier);
    request asked = {.report = report};
    uint64_t now_ns = kvs_wall_clock_ns(), age_seconds = options->older_than_seconds;
    if (age_seconds && age_seconds < now_ns / KVS_NS_PER_SECOND)
        asked.oldest_ns = now_ns - age_seconds * KVS_NS_PER_SECOND;
    uint64_t bytes = 0;
    kvstow_status status = kvs_transaction_run(disk, KVS_PATIENT, measure, &bytes);
    for (uint64_t done = 0; !status && done <= count; done++) {
        status = kvs_report_progress(options, bytes * done / count, bytes);
        if (!status && done < count)
            status = kvs_transaction_run(disk, KVS_PATIENT, steps[done], &asked);
    }
    return status;
}
