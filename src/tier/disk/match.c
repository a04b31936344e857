/* Matches a prompt against the index, leases what it finds, and counts uses. */
#include "tier/disk/match.h"

#include "tier/disk/folder/work.h"
#include "tier/disk/index/search.h"
#include "tier/disk/upkeep/run.h"

typedef struct walk {
    kvs_transaction *transaction;
    kvs_holding *holding;
    size_t capacity;
    kvs_token_string string;
} walk;

typedef struct request {
    const kvs_path *path;
    kvs_holding *holding;
    kvs_hold_file *lease;
} request;

static kvs_object object_of(const kvs_record *record, uint64_t matched)
{
    return (kvs_object){.kind =
                            record->name.kind == KVS_HEAD_SEGMENT ? KVS_SEGMENT : KVS_CHECKPOINT,
                        .start = record->name.start,
                        .end = record->end,
                        .matched = matched,
                        .payload_bytes = record->payload_bytes,
                        .key = record->name.key};
}

kvs_object_name kvs_name_of_object(const kvs_object *object)
{
    return (kvs_object_name){object->key, object->start,
                             object->kind == KVS_SEGMENT ? KVS_HEAD_SEGMENT : KVS_HEAD_CHECKPOINT};
}

static void insert(walk *at, size_t index, const kvs_record *record, uint64_t matched)
{
    kvs_holding *holding = at->holding;
    if (!kvs_grow(&holding->segments, &at->capacity, holding->segment_count + 1,
                  sizeof(kvs_object))) {
        kvs_transaction_check(at->transaction, KVSTOW_NO_MEMORY);
        return;
    }
    memmove(holding->segments + index + 1, holding->segments + index,
            (holding->segment_count++ - index) * sizeof(kvs_object));
    holding->segments[index] = object_of(record, matched);
}

/* Inserts the segment and those that it rests on, and returns where the first of them starts. */
static uint64_t insert_with_bases(walk *at, size_t index, kvs_record *record, uint64_t matched)
{
    do {
        insert(at, index, record, matched);
        matched = record->name.start;
    } while (matched > at->string.start && kvs_find_base(at->transaction, record));
    return matched;
}

/* From the chunk's end backwards, each time the segment that has the last token still missing. */
static void match_inside_chunk(walk *at)
{
    size_t first = at->holding->segment_count;
    const kvs_token_string *string = &at->string;
    kvs_record record;
    uint64_t position = kvs_find_continued(at->transaction, string, &record)
                            ? insert_with_bases(at, first, &record, record.end)
                            : string->end;
    while (position > string->start && kvs_transaction_ok(at->transaction))
        position = kvs_find_cover(at->transaction, string, position, NULL, &record)
                       ? insert_with_bases(at, first, &record, position)
                       : kvs_last_parting(at->transaction, string, position);
}

void kvs_match_segments(kvs_transaction *transaction, const kvs_path *path, uint64_t end,
                        kvs_holding *holding)
{
    walk at = {transaction, holding, holding->segment_count, {0}};
    holding->segment_count = 0;
    uint64_t chunk_tokens = path->layout->spec.chunk_tokens;
    for (uint64_t chunk = 0; chunk * chunk_tokens < end && kvs_transaction_ok(transaction);
         chunk++) {
        uint64_t start = chunk * chunk_tokens;
        kvs_record record;
        if (start + chunk_tokens <= end &&
            kvs_record_find(transaction,
                            &(kvs_object_name){path->chain[chunk + 1], start, KVS_HEAD_SEGMENT},
                            &record) &&
            record.settled)
            insert(&at, holding->segment_count, &record, record.end);
        else if (kvs_has_children(transaction,
                                  &(kvs_record){.tip = kvs_short_key(&path->chain[chunk])}) &&
                 kvs_token_string_of_path(transaction, &at.string, path, chunk, end))
            match_inside_chunk(&at);
    }
    kvs_free(at.string.bytes);
}

static void match_checkpoints(kvs_transaction *transaction, const kvs_path *path,
                              kvs_holding *holding)
{
    kvs_records records = {0};
    kvs_find_checkpoints(transaction, path, path->prompt->token_count, &records);
    kvs_free(holding->checkpoints);
    holding->checkpoints = records.count ? kvs_allocate(records.count, sizeof(kvs_object)) : NULL;
    holding->checkpoint_count = holding->checkpoints ? records.count : 0;
    if (holding->checkpoint_count != records.count)
        kvs_transaction_check(transaction, KVSTOW_NO_MEMORY);
    for (size_t i = 0; i < holding->checkpoint_count; i++)
        holding->checkpoints[i] = object_of(&records.items[i], records.items[i].end);
    kvs_free(records.items);
}

static void add_ids(kvs_transaction *transaction, kvs_ids *ids, const kvs_object *objects,
                    size_t count)
{
    for (size_t i = 0; i < count; i++) {
        kvs_object_name name = kvs_name_of_object(&objects[i]);
        kvs_ids_add(transaction, ids, kvs_record_id(&name));
    }
}

static void write_lease(kvs_transaction *transaction, const kvs_holding *holding,
                        kvs_hold_file *lease)
{
    kvs_ids ids = {0};
    add_ids(transaction, &ids, holding->segments, holding->segment_count);
    add_ids(transaction, &ids, holding->checkpoints, holding->checkpoint_count);
    if (ids.count && kvs_transaction_ok(transaction)) {
        if (!lease->name.serial)
            kvs_hold_file_begin(transaction->disk, lease, KVS_WORK_LEASE, 0);
        int error = kvs_hold_file_write(transaction, lease, &ids);
        /* A full disk must still be read. An eviction then costs this hit, and nothing else. */
        if (error != ENOSPC && error != EDQUOT)
            kvs_transaction_check_file(transaction, error, "write a lease in",
                                       transaction->disk->dir);
    }
    kvs_free(ids.items);
}

static void match(kvs_transaction *transaction, void *context)
{
    const request *asked = context;
    kvs_match_segments(transaction, asked->path, asked->path->prompt->token_count, asked->holding);
    match_checkpoints(transaction, asked->path, asked->holding);
    if (asked->lease)
        write_lease(transaction, asked->holding, asked->lease);
}

kvstow_status kvs_disk_match(kvs_disk_tier *tier, const kvs_path *path, bool lease,
                             kvs_holding *holding)
{
    *holding = (kvs_holding){0};
    request asked = {path, holding, lease ? kvs_allocate(1, sizeof(kvs_hold_file)) : NULL};
    if (lease && !asked.lease)
        return KVSTOW_NO_MEMORY;
    kvstow_status status = kvs_transaction_run(kvs_disk_of(tier), KVS_HURRIED, match, &asked);
    holding->lease = asked.lease;
    if (status) {
        kvs_disk_release(tier, asked.lease);
        kvs_holding_free(holding);
    }
    return status;
}

void kvs_disk_release(kvs_disk_tier *tier, void *lease)
{
    kvs_disk *disk = kvs_disk_of(tier);
    if (lease && disk->process_id == kvs_process_id())
        kvs_hold_file_end(disk, lease);
    kvs_free(lease);
}
