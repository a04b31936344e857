/* Repairs the folder after a crash, a failure or the loss of the index. */
#include "tier/disk/repair.h"

#include "tier/disk/marker.h"
#include "tier/disk/object_reader.h"
#include "tier/disk/purge.h"
#include "tier/disk/rows.h"
#include "tier/disk/work.h"

#include <stdio.h>

typedef struct scan {
    kvs_turn *turn;
    kvs_ids indexed, present;
} scan;

typedef struct tally {
    kvs_turn *turn;
    uint64_t foreign_files;
} tally;

static void check_structure(kvs_turn *turn)
{
    sqlite3_stmt *query = kvs_query(turn, "PRAGMA integrity_check(1)", NULL);
    const unsigned char *verdict = kvs_step(turn, query) ? sqlite3_column_text(query, 0) : NULL;
    if (!verdict || strcmp((const char *)verdict, "ok") != 0)
        kvs_database_condemn(turn, "its structure is unsound");
    if (kvs_query_number(turn,
                         "SELECT count(*) <> (SELECT count(*) FROM objects WHERE kind <> 4) OR"
                         " count(*) <> count(o.id) FROM spellings LEFT JOIN objects o USING(id)",
                         NULL))
        kvs_database_condemn(turn, "its tables disagree");
}

static void adopt(kvs_turn *turn, const kvs_object_name *name, const char *text)
{
    kvs_name file;
    kvs_file_facts facts = {0};
    int error = kvs_files.look_up(kvs_name_object(&file, turn->disk, name), &facts);
    if (!kvs_turn_check_file(turn, error == ENOENT ? 0 : error, "examine", file.path))
        return;
    kvs_head head = {0};
    kvstow_status status =
        facts.is_regular ? kvs_object_load(turn->disk, name, &head, NULL) : KVSTOW_UNSUPPORTED;
    if (status == KVSTOW_DAMAGED) {
        snprintf(turn->warning, sizeof turn->warning, "dropped objects/%.100s: %.300s", text,
                 kvstow_message());
        turn->damaged_objects++;
        turn->disk->damaged_objects++;
        kvs_file_drop(turn, name);
    } else if (status != KVSTOW_UNSUPPORTED && kvs_turn_check(turn, status) &&
               kvs_head_has_true_key(&head, turn->disk->secret)) {
        kvs_row_insert(turn, &head, facts.modified);
    }
    kvs_head_free(&head);
}

static int visit(void *context, const char *text)
{
    scan *found = context;
    kvs_object_name name;
    if (!kvs_parse_object_name(text, &name))
        return 0;
    if (kvs_ids_have(&found->indexed, kvs_row_id(&name)))
        kvs_ids_add(found->turn, &found->present, kvs_row_id(&name));
    else
        adopt(found->turn, &name, text);
    return kvs_turn_ok(found->turn) ? 0 : ECANCELED;
}

static void compare_with_files(kvs_turn *turn)
{
    scan found = {.turn = turn};
    kvs_name name;
    kvs_name_in(&name, turn->disk, "objects");
    kvs_query_ids(turn, &found.indexed, "SELECT id FROM objects ORDER BY id", NULL);
    if (kvs_turn_ok(turn))
        kvs_turn_check_file(turn, kvs_files.list(name.path, visit, &found), "list", name.path);
    kvs_ids_sort(&found.present);
    for (size_t i = 0; i < found.indexed.count; i++) {
        kvs_row row;
        int64_t id = found.indexed.items[i];
        if (!kvs_ids_have(&found.present, id) && kvs_row_get(turn, id, &row))
            kvs_row_forget(turn, &row);
    }
    kvs_free(found.indexed.items);
    kvs_free(found.present.items);
}

static void derive(kvs_turn *turn)
{
    kvs_execute(turn, "UPDATE objects SET settled = 1 WHERE NOT settled", NULL);
    kvs_execute(turn,
                "UPDATE objects SET rank = -1.0 WHERE rank IS NULL AND (kind = 2 OR (kind = 1 AND"
                " NOT EXISTS(SELECT 1 FROM objects c WHERE c.kind = 1 AND c.base = objects.tip)))",
                NULL);
    kvs_execute(
        turn,
        "UPDATE layouts SET (objects, pins, bytes, charge) = (SELECT"
        " coalesce(sum(kind <= 2), 0), coalesce(sum(kind = 3), 0), coalesce(sum(o.bytes), 0),"
        " coalesce(sum(o.charge), 0) FROM objects o WHERE layout = layouts.id)",
        NULL);
    if (kvs_query_number(
            turn, "SELECT total(charge) <> (SELECT total(charge) FROM objects) FROM layouts", NULL))
        kvs_database_condemn(turn, "its totals disagree");
}

void kvs_repair(kvs_turn *turn, bool doubts_index)
{
    kvs_turn_make_dirty(turn);
    kvs_folder_prepare(turn, 0);
    if (doubts_index)
        check_structure(turn);
    kvs_work_survey(turn);
    if (kvs_turn_ok(turn))
        kvs_turn_check(turn, kvs_disk_sync_room(turn->disk, "objects"));
    compare_with_files(turn);
    derive(turn);
    kvs_purge_finish_pending(turn);
    kvs_rows_drop_unused_layouts(turn);
}

static int tally_top(void *context, const char *text)
{
    static const char *const ours[] = {KVS_MARKER_NAME,  KVS_LOCK_NAME, KVS_INDEX_NAME,
                                       KVS_JOURNAL_NAME, "objects",     "work",
                                       "purges"};
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++)
        if (strcmp(text, ours[i]) == 0)
            return 0;
    ((tally *)context)->foreign_files++;
    return 0;
}

static int tally_object(void *context, const char *text)
{
    tally *found = context;
    kvs_object_name name;
    found->foreign_files +=
        !kvs_parse_object_name(text, &name) || !kvs_row_find(found->turn, &name, NULL);
    return 0;
}

static int tally_purge(void *context, const char *text)
{
    uint64_t number = 0;
    ((tally *)context)->foreign_files += !kvs_parse_purge_name(text, &number);
    return 0;
}

uint64_t kvs_count_foreign_files(kvs_turn *turn)
{
    tally found = {turn, kvs_work_survey(turn).foreign_files};
    kvs_name name;
    int error = kvs_files.list(turn->disk->dir, tally_top, &found);
    if (!error)
        error = kvs_files.list(kvs_name_in(&name, turn->disk, "objects"), tally_object, &found);
    if (!error)
        error = kvs_files.list(kvs_name_in(&name, turn->disk, "purges"), tally_purge, &found);
    kvs_turn_check_file(turn, error, "list", turn->disk->dir);
    return found.foreign_files;
}
