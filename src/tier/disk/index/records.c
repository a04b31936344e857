/* Reads, inserts and drops the index's records. */
#include "tier/disk/index/records.h"

#include "object/checksum.h"
#include "tier/disk/folder/work.h"

/* About what the index takes for a record, a token and a medium: it has each token string twice. */
#define RECORD_CHARGE_BYTES 384
#define TOKEN_CHARGE_BYTES 8
#define MEDIUM_CHARGE_BYTES (2 * KVS_DIGEST_BYTES)

int64_t kvs_record_id(const kvs_object_name *name)
{
    return (int64_t)kvs_checksum(name->start * 8 + name->kind, &name->key, sizeof name->key);
}

int64_t kvs_layout_record_id(const kvs_disk *disk, const kvs_digest *layout)
{
    return kvs_record_id(
        &(kvs_object_name){kvs_layout_key(disk->secret, layout), 0, KVS_HEAD_LAYOUT});
}

uint64_t kvs_head_charge(const kvs_head *head)
{
    uint64_t charge = head->object_bytes + RECORD_CHARGE_BYTES;
    if (head->stretch)
        charge += head->stretch->token_count * TOKEN_CHARGE_BYTES +
                  head->stretch->medium_count * MEDIUM_CHARGE_BYTES;
    return charge;
}

bool kvs_record_next(kvs_transaction *transaction, sqlite3_stmt *query, kvs_record *record)
{
    if (!kvs_step(transaction, query))
        return false;
    int column = 0;
    record->id = sqlite3_column_int64(query, column++);
    record->name.kind = (kvs_head_kind)sqlite3_column_int(query, column++);
    kvs_column_digest(query, column++, &record->name.key);
    record->layout = sqlite3_column_int64(query, column++);
    record->chunk = sqlite3_column_int64(query, column++);
    record->base = sqlite3_column_int64(query, column++);
    record->tip = sqlite3_column_int64(query, column++);
    record->chunk_start = (uint64_t)sqlite3_column_int64(query, column++);
    record->name.start = (uint64_t)sqlite3_column_int64(query, column++);
    record->end = (uint64_t)sqlite3_column_int64(query, column++);
    record->payload_bytes = (uint64_t)sqlite3_column_int64(query, column++);
    record->bytes = (uint64_t)sqlite3_column_int64(query, column++);
    record->charge = (uint64_t)sqlite3_column_int64(query, column++);
    record->settled = sqlite3_column_int(query, column++);
    record->usage = (kvs_use_history){.clock = sqlite3_column_double(query, column++)};
    record->usage.uses = (uint32_t)sqlite3_column_int64(query, column++);
    record->used = (uint64_t)sqlite3_column_int64(query, column++);
    record->previous = sqlite3_column_int64(query, column++);
    record->rank = sqlite3_column_double(query, column);
    if (record->name.kind < KVS_HEAD_SEGMENT || record->name.kind > KVS_HEAD_LAYOUT)
        kvs_database_condemn(transaction, "a record is of no known kind");
    return kvs_transaction_ok(transaction);
}

bool kvs_record_get(kvs_transaction *transaction, int64_t id, kvs_record *record)
{
    kvs_record unused;
    sqlite3_stmt *query =
        kvs_query(transaction, "SELECT " KVS_RECORD_COLUMNS " FROM objects o WHERE id = ?",
                  KVS_WITH(KVS_NUMBER(id)));
    return kvs_record_next(transaction, query, record ? record : &unused);
}

bool kvs_record_find(kvs_transaction *transaction, const kvs_object_name *name, kvs_record *record)
{
    kvs_record unused;
    record = record ? record : &unused;
    return kvs_record_get(transaction, kvs_record_id(name), record) &&
           kvs_digest_equal(&record->name.key, &name->key);
}

bool kvs_record_string(kvs_transaction *transaction, const kvs_record *record,
                       kvs_token_string *string, kvs_digest *salt)
{
    sqlite3_stmt *query = kvs_query(transaction, "SELECT text, salt FROM spellings WHERE id = ?",
                                    KVS_WITH(KVS_NUMBER(record->id)));
    const void *text = kvs_step(transaction, query) ? sqlite3_column_blob(query, 0) : NULL;
    if (!text) {
        kvs_database_condemn(transaction, "a record has no token string");
        return false;
    }
    string->chunk = record->chunk;
    string->start = record->chunk_start;
    string->end = record->end;
    string->length = (size_t)sqlite3_column_bytes(query, 0);
    if (!kvs_grow(&string->bytes, &string->capacity, string->length, 1))
        return kvs_transaction_check(transaction, KVSTOW_NO_MEMORY);
    memcpy(string->bytes, text, string->length);
    if (salt)
        kvs_column_digest(query, 1, salt);
    return true;
}

bool kvs_records_add(kvs_transaction *transaction, kvs_records *records, const kvs_record *record)
{
    if (!kvs_grow(&records->items, &records->capacity, records->count + 1, sizeof *record))
        return kvs_transaction_check(transaction, KVSTOW_NO_MEMORY);
    records->items[records->count++] = *record;
    return true;
}

static void count(kvs_transaction *transaction, int64_t layout, kvs_head_kind kind, int64_t sign,
                  uint64_t bytes, uint64_t charge)
{
    kvs_execute(transaction,
                "UPDATE layouts SET objects = objects + ?1 * ?2, pins = pins + ?1 * ?3,"
                " bytes = bytes + ?1 * ?4, charge = charge + ?1 * ?5 WHERE id = ?6",
                KVS_WITH(KVS_NUMBER(sign), KVS_NUMBER(kind <= KVS_HEAD_CHECKPOINT),
                         KVS_NUMBER(kind == KVS_HEAD_PIN), KVS_NUMBER(bytes), KVS_NUMBER(charge),
                         KVS_NUMBER(layout)));
}

static void insert_string(kvs_transaction *transaction, const kvs_head *head, int64_t id)
{
    kvs_token_string string = {0};
    if (kvs_token_string_of_head(transaction, &string, head))
        kvs_execute(transaction, "INSERT INTO spellings VALUES(?, ?, ?, ?, ?)",
                    KVS_WITH(KVS_NUMBER(id), KVS_NUMBER(head->kind), KVS_NUMBER(string.chunk),
                             KVS_BYTES(&head->stretch->salt, KVS_DIGEST_BYTES),
                             KVS_BYTES(string.bytes, string.length)));
    kvs_free(string.bytes);
}

void kvs_record_insert(kvs_transaction *transaction, const kvs_head *head, uint64_t used)
{
    const kvs_digest *secret = transaction->disk->secret;
    kvs_object_name name = kvs_name_of_head(head);
    int64_t id = kvs_record_id(&name), layout = kvs_short_key(&head->layout);
    kvs_digest root = {{0}}, base = {{0}};
    if (head->kind != KVS_HEAD_LAYOUT) {
        root = kvs_key_root(secret, &head->layout, &head->stretch->salt);
        base = kvs_head_key_at(head, secret, head->start);
        insert_string(transaction, head, id);
    }
    /* A failure undoes the whole transaction, so SQLite need not copy pages to undo this alone. */
    kvs_execute(transaction,
                "INSERT OR FAIL INTO objects VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0,"
                " (SELECT clock FROM retention), 0, ?, -1, NULL)",
                KVS_WITH(KVS_NUMBER(id), KVS_NUMBER(head->kind),
                         KVS_BYTES(&head->key, KVS_DIGEST_BYTES), KVS_NUMBER(layout),
                         KVS_NUMBER(kvs_short_key(&root)), KVS_NUMBER(kvs_short_key(&head->parent)),
                         KVS_NUMBER(kvs_short_key(&base)), KVS_NUMBER(kvs_short_key(&head->key)),
                         KVS_NUMBER(head->chunk_start), KVS_NUMBER(head->start),
                         KVS_NUMBER(head->end), KVS_NUMBER(head->payload_bytes),
                         KVS_NUMBER(head->object_bytes), KVS_NUMBER(kvs_head_charge(head)),
                         KVS_NUMBER(used)));
    kvs_execute(transaction, "INSERT OR IGNORE INTO layouts VALUES(?, ?, 0, 0, 0, 0)",
                KVS_WITH(KVS_NUMBER(layout), KVS_BYTES(&head->layout, KVS_DIGEST_BYTES)));
    if (head->is_tiled)
        kvs_execute(transaction, "INSERT INTO tiled VALUES(?)", KVS_WITH(KVS_NUMBER(id)));
    count(transaction, layout, head->kind, 1, head->object_bytes, kvs_head_charge(head));
}

/* With a function that can fail, such as max, SQLite would copy pages to undo this alone. */
#define WAKE                                                                                       \
    "UPDATE objects SET rank = coalesce(rank, -1.0), clock = iif(clock < ?1, ?1, clock),"          \
    " used = iif(used < ?2, ?2, used) WHERE "

static void wake_supports(kvs_transaction *transaction, const kvs_record *record)
{
    if (record->name.kind == KVS_HEAD_LAYOUT)
        return;
    kvs_value clock = KVS_REAL(record->usage.clock), used = KVS_NUMBER(record->used);
    if (record->name.kind == KVS_HEAD_SEGMENT) {
        kvs_execute(transaction, WAKE "tip = ?3 AND kind = 1",
                    KVS_WITH(clock, used, KVS_NUMBER(record->base)));
        /* Without its base, it may have rested on any segment that has its start. */
        if (record->name.start == record->chunk_start ||
            kvs_query_number(transaction, "SELECT 1 FROM objects WHERE tip = ? AND kind = 1",
                             KVS_WITH(KVS_NUMBER(record->base))))
            return;
    }
    if (record->name.kind == KVS_HEAD_PIN)
        kvs_execute(transaction, WAKE "tip = ?3 AND kind = 2",
                    KVS_WITH(clock, used, KVS_NUMBER(record->tip)));
    kvs_token_string string = {0};
    if (kvs_record_string(transaction, record, &string, NULL)) {
        size_t length = kvs_token_string_length(&string, record->name.start);
        kvs_execute(transaction,
                    WAKE "start < ?3 AND id IN (SELECT id FROM spellings"
                         " WHERE kind = 1 AND chunk = ?4 AND text >= ?5 AND text < ?6)",
                    KVS_WITH(clock, used, KVS_NUMBER(record->name.start), KVS_NUMBER(record->chunk),
                             KVS_BYTES(string.bytes, length), KVS_CEILING(string.bytes, length)));
    }
    kvs_free(string.bytes);
}

void kvs_file_drop(kvs_transaction *transaction, const kvs_object_name *name)
{
    if (kvs_grow(&transaction->dropped, &transaction->dropped_capacity,
                 transaction->dropped_count + 1, sizeof *name))
        transaction->dropped[transaction->dropped_count++] = *name;
    else
        kvs_transaction_check(transaction, KVSTOW_NO_MEMORY);
}

static void delete_record(kvs_transaction *transaction, const kvs_record *record)
{
    /* First, so that the trigger does not take this for an older kvstow's doing. */
    kvs_execute(transaction, "DELETE FROM tiled WHERE id = ?", KVS_WITH(KVS_NUMBER(record->id)));
    kvs_execute(transaction, "DELETE FROM objects WHERE id = ?", KVS_WITH(KVS_NUMBER(record->id)));
    kvs_execute(transaction, "DELETE FROM spellings WHERE id = ?",
                KVS_WITH(KVS_NUMBER(record->id)));
    count(transaction, record->layout, record->name.kind, -1, record->bytes, record->charge);
}

void kvs_record_forget(kvs_transaction *transaction, const kvs_record *record)
{
    wake_supports(transaction, record);
    delete_record(transaction, record);
}

void kvs_record_drop_without_waking(kvs_transaction *transaction, const kvs_record *record)
{
    delete_record(transaction, record);
    kvs_file_drop(transaction, &record->name);
    transaction->dropped_bytes += record->bytes;
}

void kvs_record_drop(kvs_transaction *transaction, const kvs_record *record)
{
    wake_supports(transaction, record);
    kvs_record_drop_without_waking(transaction, record);
}

void kvs_records_drop_with_descendants(kvs_transaction *transaction, kvs_ids *ids)
{
    while (ids->count && kvs_transaction_ok(transaction)) {
        kvs_record record;
        if (!kvs_record_get(transaction, ids->items[--ids->count], &record))
            continue;
        kvs_record_drop(transaction, &record);
        if (record.name.kind == KVS_HEAD_SEGMENT)
            kvs_query_ids(transaction, ids,
                          "SELECT id FROM spellings WHERE kind IN (1, 2, 3) AND chunk = ?1 AND NOT"
                          " EXISTS(SELECT 1 FROM objects WHERE tip = ?1 AND kind = 1)",
                          KVS_WITH(KVS_NUMBER(record.tip)));
    }
}

void kvs_records_drop_unused_layouts(kvs_transaction *transaction)
{
    kvs_ids ids = {0};
    sqlite3_stmt *query =
        kvs_query(transaction, "SELECT digest FROM layouts WHERE objects = 0 AND pins = 0", NULL);
    while (kvs_step(transaction, query)) {
        kvs_digest digest;
        kvs_column_digest(query, 0, &digest);
        kvs_ids_add(transaction, &ids, kvs_layout_record_id(transaction->disk, &digest));
    }
    for (size_t i = 0; i < ids.count; i++) {
        kvs_record record;
        if (kvs_record_get(transaction, ids.items[i], &record) &&
            !kvs_is_held(transaction, record.id))
            kvs_record_drop(transaction, &record);
    }
    if (ids.count)
        kvs_execute(transaction, "DELETE FROM layouts WHERE charge = 0", NULL);
    kvs_free(ids.items);
}
