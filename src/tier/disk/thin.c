/* Thins the checkpoints along a conversation, and notes which are superseded. */
#include "tier/disk/evict.h"

#include "tier/disk/search.h"
#include "tier/disk/work.h"

static bool branches(kvs_turn *turn, const kvs_path *path, uint64_t from, uint64_t to)
{
    uint64_t chunk_tokens = path->layout->spec.chunk_tokens;
    kvs_spelling spelling = {0};
    bool found = false;
    for (uint64_t chunk = from / chunk_tokens;
         !found && chunk * chunk_tokens < to && kvs_spell_path(turn, &spelling, path, chunk, to);
         chunk++)
        found = kvs_has_branch(turn, &spelling, kvs_max(from, spelling.start), spelling.end);
    kvs_free(spelling.bytes);
    return found;
}

/* A checkpoint that a branch starts from is not superseded, however many follow it. */
static void note_succession(kvs_turn *turn, const kvs_rows *rows)
{
    for (size_t i = 0; i + 1 < rows->count; i++) {
        int64_t previous = rows->items[i].previous;
        if (previous != KVS_NOT_SUPERSEDED)
            previous = i ? (int64_t)rows->items[i - 1].end : 0;
        kvs_execute(
            turn, "UPDATE objects SET previous = ?1, rank = -1.0 WHERE id = ?2 AND previous <> ?1",
            KVS_WITH(KVS_NUMBER(previous), KVS_NUMBER(rows->items[i].id)));
    }
}

static void thin(kvs_turn *turn, kvs_rows *rows, kvs_thinning *candidates)
{
    uint64_t kept = turn->disk->kept_checkpoints;
    for (size_t i = 0; rows->count > kept && i + 1 < rows->count; i++)
        candidates[i].stays |=
            kvs_is_pinned(turn, &rows->items[i]) || kvs_is_held(turn, rows->items[i].id);
    for (size_t i; (i = kvs_thin_checkpoints(candidates, rows->count, kept)) < rows->count;) {
        kvs_row_drop(turn, &rows->items[i]);
        size_t later = --rows->count - i;
        memmove(&rows->items[i], &rows->items[i + 1], later * sizeof *rows->items);
        memmove(&candidates[i], &candidates[i + 1], later * sizeof *candidates);
    }
}

void kvs_thin_path(kvs_turn *turn, const kvs_path *path, uint64_t end)
{
    kvs_rows rows = {0};
    kvs_find_checkpoints(turn, path, end, &rows);
    kvs_thinning *candidates = kvs_allocate(rows.count, sizeof *candidates);
    if (candidates) {
        for (size_t i = 0; i < rows.count; i++) {
            kvs_row *row = &rows.items[i];
            bool stays = i + 1 < rows.count && branches(turn, path, row->end, row[1].end);
            candidates[i] = (kvs_thinning){row->end, stays};
            row->previous = stays ? KVS_NOT_SUPERSEDED : 0;
        }
        thin(turn, &rows, candidates);
        note_succession(turn, &rows);
    } else {
        kvs_turn_check(turn, KVSTOW_NO_MEMORY);
    }
    kvs_free(candidates);
    kvs_free(rows.items);
}
