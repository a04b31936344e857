/* Searches the token strings under one chunk. */
#include "tier/disk/index/search.h"

#define JOIN "FROM spellings s CROSS JOIN objects o ON o.id = s.id "
#define JOINED "SELECT " KVS_RECORD_COLUMNS " " JOIN
#define TEXTS "SELECT text FROM spellings WHERE kind = ? AND chunk = ? AND "

static kvs_value prefix(const kvs_token_string *string, uint64_t position)
{
    return KVS_BYTES(string->bytes, kvs_token_string_length(string, position));
}

static kvs_value ceiling(const kvs_token_string *string, uint64_t position)
{
    return KVS_CEILING(string->bytes, kvs_token_string_length(string, position));
}

/* How far the text in a query's last column agrees, and whether that is all of it. */
static uint64_t agreement(const kvs_token_string *string, sqlite3_stmt *query, bool *is_prefix)
{
    int column = sqlite3_column_count(query) - 1;
    const unsigned char *text = sqlite3_column_blob(query, column);
    size_t length = (size_t)sqlite3_column_bytes(query, column);
    uint64_t position = kvs_token_string_common(string, text, length);
    *is_prefix = kvs_token_string_length(string, position) == length;
    return position;
}

bool kvs_find_cover(kvs_transaction *transaction, const kvs_token_string *string, uint64_t position,
                    const kvs_record *except, kvs_record *cover)
{
    sqlite3_stmt *query = kvs_query(
        transaction,
        JOINED "WHERE s.kind = 1 AND s.chunk = ? AND text >= ? AND text < ? AND start < ?"
               " AND settled AND s.id <> ? ORDER BY text",
        KVS_WITH(KVS_NUMBER(string->chunk), prefix(string, position), ceiling(string, position),
                 KVS_NUMBER(position), KVS_NUMBER(except ? except->id : 0)));
    kvs_record unused;
    return kvs_record_next(transaction, query, cover ? cover : &unused);
}

uint64_t kvs_last_parting(kvs_transaction *transaction, const kvs_token_string *string,
                          uint64_t position)
{
    kvs_value kind = KVS_NUMBER(KVS_HEAD_SEGMENT), chunk = KVS_NUMBER(string->chunk);
    uint64_t last = string->start;
    bool is_prefix = false;
    sqlite3_stmt *query = kvs_query(transaction, TEXTS "text < ? ORDER BY text DESC",
                                    KVS_WITH(kind, chunk, prefix(string, position)));
    if (kvs_step(transaction, query))
        last = agreement(string, query, &is_prefix);
    query = kvs_query(transaction, TEXTS "text >= ? ORDER BY text",
                      KVS_WITH(kind, chunk, ceiling(string, position)));
    if (kvs_step(transaction, query))
        last = kvs_max(last, agreement(string, query, &is_prefix));
    return kvs_min(last, position - 1);
}

bool kvs_find_continued(kvs_transaction *transaction, const kvs_token_string *string,
                        kvs_record *segment)
{
    kvs_value chunk = KVS_NUMBER(string->chunk), beyond = ceiling(string, string->end);
    sqlite3_stmt *query =
        kvs_query(transaction,
                  "SELECT " KVS_RECORD_COLUMNS ", text " JOIN
                  "WHERE s.kind = 1 AND s.chunk = ? AND text < ? ORDER BY text DESC",
                  KVS_WITH(chunk, beyond));
    bool is_prefix = false;
    if (kvs_record_next(transaction, query, segment) && segment->settled)
        agreement(string, query, &is_prefix);
    if (!is_prefix)
        return false;
    query = kvs_query(transaction, TEXTS "text >= ? ORDER BY text",
                      KVS_WITH(KVS_NUMBER(KVS_HEAD_SEGMENT), chunk, beyond));
    return !kvs_step(transaction, query) || agreement(string, query, &is_prefix) <= segment->end;
}

/* A conversation's own strings mostly follow each other, so it seeks anew only after a stranger. */
void kvs_find_prefixes(kvs_transaction *transaction, const kvs_token_string *string,
                       kvs_head_kind kind, uint64_t after, kvs_records *records)
{
    after = kvs_max(after, string->start);
    for (uint64_t position = string->end; position > after;) {
        sqlite3_stmt *query = kvs_query(
            transaction,
            "SELECT " KVS_RECORD_COLUMNS ", text " JOIN
            "WHERE s.kind = ? AND s.chunk = ? AND text <= ? AND text > ? ORDER BY text DESC",
            KVS_WITH(KVS_NUMBER(kind), KVS_NUMBER(string->chunk), prefix(string, position),
                     prefix(string, after)));
        uint64_t agreed = position;
        for (bool is_prefix = true; is_prefix;) {
            kvs_record record;
            if (!kvs_record_next(transaction, query, &record))
                return;
            agreed = agreement(string, query, &is_prefix);
            if (agreed <= after)
                return;
            if (is_prefix && record.settled)
                kvs_records_add(transaction, records, &record);
        }
        position = kvs_min(agreed, position - 1);
    }
}

bool kvs_has_branch(kvs_transaction *transaction, const kvs_token_string *string, uint64_t from,
                    uint64_t to)
{
    static const char between[] = TEXTS "text >= ? AND text < ?";
    kvs_value kind = KVS_NUMBER(KVS_HEAD_SEGMENT), chunk = KVS_NUMBER(string->chunk);
    bool is_prefix = true;
    sqlite3_stmt *query = kvs_query(
        transaction, between, KVS_WITH(kind, chunk, prefix(string, from), prefix(string, to)));
    while (is_prefix && kvs_step(transaction, query))
        agreement(string, query, &is_prefix);
    return !is_prefix ||
           kvs_step(transaction,
                    kvs_query(transaction, between,
                              KVS_WITH(kind, chunk, ceiling(string, to), ceiling(string, from))));
}

void kvs_find_branches(kvs_transaction *transaction, const kvs_token_string *string, uint64_t from,
                       uint64_t to, size_t most, kvs_records *records)
{
    /* They sort on either side of those that agree up to `to`. */
    kvs_value sides[2][2] = {{prefix(string, from), prefix(string, to)},
                             {ceiling(string, to), ceiling(string, from)}};
    for (size_t i = 0; i < 2; i++) {
        sqlite3_stmt *query = kvs_query(
            transaction,
            JOINED "WHERE s.kind = 1 AND s.chunk = ? AND text >= ? AND text < ?"
                   " AND text <> substr(?, 1, length(text))",
            KVS_WITH(KVS_NUMBER(string->chunk), sides[i][0], sides[i][1], prefix(string, to)));
        for (kvs_record record;
             records->count < most && kvs_record_next(transaction, query, &record);)
            kvs_records_add(transaction, records, &record);
    }
}

bool kvs_find_base(kvs_transaction *transaction, kvs_record *segment)
{
    sqlite3_stmt *query =
        kvs_query(transaction,
                  "SELECT " KVS_RECORD_COLUMNS
                  " FROM objects o WHERE tip = ? AND kind = 1 AND stop = ? AND settled",
                  KVS_WITH(KVS_NUMBER(segment->base), KVS_NUMBER(segment->name.start)));
    return kvs_record_next(transaction, query, segment);
}

bool kvs_has_children(kvs_transaction *transaction, const kvs_record *segment)
{
    return kvs_query_number(transaction, "SELECT 1 FROM objects WHERE kind = 1 AND base = ?",
                            KVS_WITH(KVS_NUMBER(segment->tip)));
}

bool kvs_carries_mark(kvs_transaction *transaction, const kvs_record *segment,
                      const kvs_token_string *string, kvs_head_kind kind)
{
    kvs_records marks = {0};
    kvs_find_prefixes(transaction, string, kind, segment->name.start, &marks);
    bool carries = false;
    for (size_t i = 0; i < marks.count && !carries; i++)
        carries = !kvs_find_cover(transaction, string, marks.items[i].end, segment, NULL);
    kvs_free(marks.items);
    return carries;
}

bool kvs_is_outgrown(kvs_transaction *transaction, const kvs_record *segment,
                     const kvs_token_string *string)
{
    return kvs_step(transaction,
                    kvs_query(transaction,
                              JOINED "WHERE s.kind = 1 AND s.chunk = ?1 AND text >= ?2 AND"
                                     " text < ?3 AND settled AND start < ?5"
                                     " AND (text > ?2 OR start < ?4)",
                              KVS_WITH(KVS_NUMBER(string->chunk), prefix(string, segment->end),
                                       ceiling(string, segment->end),
                                       KVS_NUMBER(segment->name.start), KVS_NUMBER(segment->end))));
}

static bool others_have_its_rows(kvs_transaction *transaction, const kvs_record *segment,
                                 const kvs_token_string *string)
{
    kvs_record cover;
    for (uint64_t position = segment->end; position > segment->name.start;
         position = cover.name.start)
        if (!kvs_find_cover(transaction, string, position, segment, &cover))
            return false;
    return true;
}

bool kvs_fills_gap(kvs_transaction *transaction, const kvs_record *segment,
                   const kvs_token_string *string)
{
    return kvs_is_outgrown(transaction, segment, string) &&
           !others_have_its_rows(transaction, segment, string);
}

bool kvs_is_needless(kvs_transaction *transaction, const kvs_record *segment,
                     kvs_token_string *string)
{
    return !kvs_has_children(transaction, segment) &&
           kvs_record_string(transaction, segment, string, NULL) &&
           kvs_is_outgrown(transaction, segment, string) &&
           others_have_its_rows(transaction, segment, string);
}

bool kvs_ends_conversation(kvs_transaction *transaction, const kvs_record *segment,
                           kvs_token_string *string)
{
    return !kvs_has_children(transaction, segment) &&
           kvs_record_string(transaction, segment, string, NULL) &&
           !kvs_is_outgrown(transaction, segment, string);
}

bool kvs_is_pinned(kvs_transaction *transaction, const kvs_record *record)
{
    return kvs_record_find(transaction,
                           &(kvs_object_name){record->name.key, record->end, KVS_HEAD_PIN}, NULL);
}

static void reverse(kvs_records *records, size_t first)
{
    for (size_t end = records->count; first + 1 < end; first++, end--) {
        kvs_record record = records->items[first];
        records->items[first] = records->items[end - 1];
        records->items[end - 1] = record;
    }
}

void kvs_find_checkpoints(kvs_transaction *transaction, const kvs_path *path, uint64_t end,
                          kvs_records *records)
{
    if (!kvs_needs_checkpoint(path->layout, 1))
        return;
    kvs_token_string string = {0};
    uint64_t chunks = kvs_divide_up(end, path->layout->spec.chunk_tokens);
    for (uint64_t chunk = 0; chunk < chunks && kvs_transaction_ok(transaction); chunk++) {
        size_t first = records->count;
        if (kvs_query_number(transaction, "SELECT 1 FROM spellings WHERE kind = 2 AND chunk = ?",
                             KVS_WITH(KVS_NUMBER(kvs_short_key(&path->chain[chunk])))) &&
            kvs_token_string_of_path(transaction, &string, path, chunk, end))
            kvs_find_prefixes(transaction, &string, KVS_HEAD_CHECKPOINT, 0, records);
        reverse(records, first);
    }
    kvs_free(string.bytes);
}
