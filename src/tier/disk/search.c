/* Searches the spellings under one chunk. */
#include "tier/disk/search.h"

#define JOINED "SELECT " KVS_ROW_COLUMNS " FROM spellings s CROSS JOIN objects o ON o.id = s.id "
#define TEXTS "SELECT text FROM spellings WHERE kind = ? AND chunk = ? AND "

static kvs_value prefix(const kvs_spelling *spelling, uint64_t position)
{
    return KVS_BYTES(spelling->bytes, kvs_spelling_length(spelling, position));
}

static kvs_value ceiling(const kvs_spelling *spelling, uint64_t position)
{
    return KVS_CEILING(spelling->bytes, kvs_spelling_length(spelling, position));
}

/* How far a query's text agrees, and whether that is all of it. */
static uint64_t agreement(const kvs_spelling *spelling, sqlite3_stmt *query, bool *is_prefix)
{
    const unsigned char *text = sqlite3_column_blob(query, 0);
    size_t length = (size_t)sqlite3_column_bytes(query, 0);
    uint64_t position = kvs_spelling_common(spelling, text, length);
    *is_prefix = kvs_spelling_length(spelling, position) == length;
    return position;
}

bool kvs_find_cover(kvs_turn *turn, const kvs_spelling *spelling, uint64_t position,
                    const kvs_row *except, kvs_row *cover)
{
    sqlite3_stmt *query =
        kvs_query(turn,
                  JOINED "WHERE s.kind = 1 AND s.chunk = ? AND text >= ? AND text < ? AND start < ?"
                         " AND settled AND s.id <> ? ORDER BY text",
                  KVS_WITH(KVS_NUMBER(spelling->chunk), prefix(spelling, position),
                           ceiling(spelling, position), KVS_NUMBER(position),
                           KVS_NUMBER(except ? except->id : 0)));
    kvs_row unused;
    return kvs_row_next(turn, query, cover ? cover : &unused);
}

uint64_t kvs_last_parting(kvs_turn *turn, const kvs_spelling *spelling, uint64_t position)
{
    kvs_value kind = KVS_NUMBER(KVS_HEAD_SEGMENT), chunk = KVS_NUMBER(spelling->chunk);
    uint64_t last = spelling->start;
    bool is_prefix = false;
    sqlite3_stmt *query = kvs_query(turn, TEXTS "text < ? ORDER BY text DESC",
                                    KVS_WITH(kind, chunk, prefix(spelling, position)));
    if (kvs_step(turn, query))
        last = agreement(spelling, query, &is_prefix);
    query = kvs_query(turn, TEXTS "text >= ? ORDER BY text",
                      KVS_WITH(kind, chunk, ceiling(spelling, position)));
    if (kvs_step(turn, query))
        last = kvs_max(last, agreement(spelling, query, &is_prefix));
    return kvs_min(last, position - 1);
}

static void add_equals(kvs_turn *turn, const kvs_spelling *spelling, kvs_head_kind kind,
                       uint64_t position, kvs_rows *rows)
{
    sqlite3_stmt *query = kvs_query(
        turn, JOINED "WHERE s.kind = ? AND s.chunk = ? AND text = ? AND settled",
        KVS_WITH(KVS_NUMBER(kind), KVS_NUMBER(spelling->chunk), prefix(spelling, position)));
    for (kvs_row row; kvs_row_next(turn, query, &row);)
        kvs_rows_add(turn, rows, &row);
}

void kvs_find_prefixes(kvs_turn *turn, const kvs_spelling *spelling, kvs_head_kind kind,
                       uint64_t after, kvs_rows *rows)
{
    after = kvs_max(after, spelling->start);
    for (uint64_t position = spelling->end; position > after;) {
        sqlite3_stmt *query = kvs_query(
            turn, TEXTS "text <= ? ORDER BY text DESC",
            KVS_WITH(KVS_NUMBER(kind), KVS_NUMBER(spelling->chunk), prefix(spelling, position)));
        if (!kvs_step(turn, query))
            return;
        bool is_prefix = false;
        uint64_t agreed = agreement(spelling, query, &is_prefix);
        if (is_prefix && agreed > after)
            add_equals(turn, spelling, kind, agreed, rows);
        position = kvs_min(agreed - (is_prefix && agreed), position - 1);
    }
}

bool kvs_has_branch(kvs_turn *turn, const kvs_spelling *spelling, uint64_t from, uint64_t to)
{
    static const char between[] = TEXTS "text >= ? AND text < ?";
    kvs_value kind = KVS_NUMBER(KVS_HEAD_SEGMENT), chunk = KVS_NUMBER(spelling->chunk);
    bool is_prefix = true;
    sqlite3_stmt *query = kvs_query(
        turn, between, KVS_WITH(kind, chunk, prefix(spelling, from), prefix(spelling, to)));
    while (is_prefix && kvs_step(turn, query))
        agreement(spelling, query, &is_prefix);
    return !is_prefix || kvs_step(turn, kvs_query(turn, between,
                                                  KVS_WITH(kind, chunk, ceiling(spelling, to),
                                                           ceiling(spelling, from))));
}

bool kvs_has_children(kvs_turn *turn, const kvs_row *segment)
{
    return kvs_query_number(turn, "SELECT 1 FROM objects WHERE kind = 1 AND base = ?",
                            KVS_WITH(KVS_NUMBER(segment->tip)));
}

bool kvs_carries_mark(kvs_turn *turn, const kvs_row *segment, const kvs_spelling *spelling,
                      kvs_head_kind kind)
{
    kvs_rows marks = {0};
    kvs_find_prefixes(turn, spelling, kind, segment->name.start, &marks);
    bool carries = false;
    for (size_t i = 0; i < marks.count && !carries; i++)
        carries = !kvs_find_cover(turn, spelling, marks.items[i].end, segment, NULL);
    kvs_free(marks.items);
    return carries;
}

bool kvs_is_outgrown(kvs_turn *turn, const kvs_row *segment, const kvs_spelling *spelling)
{
    return kvs_step(turn,
                    kvs_query(turn,
                              JOINED "WHERE s.kind = 1 AND s.chunk = ?1 AND text >= ?2 AND"
                                     " text < ?3 AND settled AND start < ?5"
                                     " AND (text > ?2 OR start < ?4)",
                              KVS_WITH(KVS_NUMBER(spelling->chunk), prefix(spelling, segment->end),
                                       ceiling(spelling, segment->end),
                                       KVS_NUMBER(segment->name.start), KVS_NUMBER(segment->end))));
}

bool kvs_fills_gap(kvs_turn *turn, const kvs_row *segment, const kvs_spelling *spelling)
{
    if (!kvs_is_outgrown(turn, segment, spelling))
        return false;
    kvs_row cover;
    for (uint64_t position = segment->end; position > segment->name.start;
         position = cover.name.start)
        if (!kvs_find_cover(turn, spelling, position, segment, &cover))
            return true;
    return false;
}

bool kvs_ends_conversation(kvs_turn *turn, const kvs_row *segment, kvs_spelling *spelling)
{
    return !kvs_has_children(turn, segment) && kvs_row_spelling(turn, segment, spelling, NULL) &&
           !kvs_is_outgrown(turn, segment, spelling);
}

bool kvs_is_pinned(kvs_turn *turn, const kvs_row *row)
{
    return kvs_row_find(turn, &(kvs_object_name){row->name.key, row->end, KVS_HEAD_PIN}, NULL);
}

static void reverse(kvs_rows *rows, size_t first)
{
    for (size_t end = rows->count; first + 1 < end; first++, end--) {
        kvs_row row = rows->items[first];
        rows->items[first] = rows->items[end - 1];
        rows->items[end - 1] = row;
    }
}

void kvs_find_checkpoints(kvs_turn *turn, const kvs_path *path, uint64_t end, kvs_rows *rows)
{
    if (!kvs_needs_checkpoint(path->layout, 1))
        return;
    kvs_spelling spelling = {0};
    uint64_t chunks = kvs_divide_up(end, path->layout->spec.chunk_tokens);
    for (uint64_t chunk = 0; chunk < chunks && kvs_turn_ok(turn); chunk++) {
        size_t first = rows->count;
        if (kvs_query_number(turn, "SELECT 1 FROM spellings WHERE kind = 2 AND chunk = ?",
                             KVS_WITH(KVS_NUMBER(kvs_short_key(&path->chain[chunk])))) &&
            kvs_spell_path(turn, &spelling, path, chunk, end))
            kvs_find_prefixes(turn, &spelling, KVS_HEAD_CHECKPOINT, 0, rows);
        reverse(rows, first);
    }
    kvs_free(spelling.bytes);
}
