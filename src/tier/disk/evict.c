/* Evicts leaves and checkpoints in the order of their rank. */
#include "tier/disk/evict.h"

#include "tier/disk/layouts.h"
#include "tier/disk/marker.h"
#include "tier/disk/search.h"
#include "tier/disk/work.h"

typedef struct shortage {
    uint64_t quota_bytes, used_bytes, free_bytes;
    uint64_t over_quota, under_floor; /* The bytes still to be freed for each. */
} shortage;

static uint64_t excess(uint64_t bytes, uint64_t limit)
{
    return bytes > limit ? bytes - limit : 0;
}

static void set_rank(kvs_turn *turn, int64_t id, double rank)
{
    kvs_execute(turn, "UPDATE objects SET rank = ? WHERE id = ?",
                KVS_WITH(KVS_REAL(rank), KVS_NUMBER(id)));
}

static void clear_rank(kvs_turn *turn, int64_t id)
{
    kvs_execute(turn, "UPDATE objects SET rank = NULL WHERE id = ?", KVS_WITH(KVS_NUMBER(id)));
}

static double rank_of(kvs_turn *turn, const kvs_row *row)
{
    const kvstow_layout *layout = kvs_layout_known(turn, row->layout);
    if (!layout)
        return row->usage.clock;
    if (row->name.kind == KVS_HEAD_SEGMENT)
        return kvs_rank_leaf(layout, row->usage);
    bool superseded = row->previous != KVS_NOT_SUPERSEDED;
    return kvs_rank_checkpoint(layout, row->usage, row->end, row->payload_bytes, superseded,
                               superseded ? (uint64_t)row->previous : 0);
}

void kvs_rank_new(kvs_turn *turn, const kvs_row *row)
{
    set_rank(turn, row->id, rank_of(turn, row));
}

bool kvs_is_leaf(kvs_turn *turn, const kvs_row *segment, kvs_spelling *spelling)
{
    return !kvs_has_children(turn, segment) && kvs_row_spelling(turn, segment, spelling, NULL) &&
           !kvs_fills_gap(turn, segment, spelling) &&
           !kvs_carries_mark(turn, segment, spelling, KVS_HEAD_PIN) &&
           !kvs_carries_mark(turn, segment, spelling, KVS_HEAD_CHECKPOINT);
}

/* Makes ranks exact from the lowest up, until one stays the lowest. Held rows step aside. */
static bool choose(kvs_turn *turn, kvs_row *row, kvs_rows *held, kvs_spelling *spelling)
{
    while (kvs_row_next(turn,
                        kvs_query(turn,
                                  "SELECT " KVS_ROW_COLUMNS " FROM objects o"
                                  " WHERE rank IS NOT NULL ORDER BY rank, used LIMIT 1",
                                  NULL),
                        row)) {
        bool is_segment = row->name.kind == KVS_HEAD_SEGMENT;
        if (is_segment ? !kvs_is_leaf(turn, row, spelling) : kvs_is_pinned(turn, row)) {
            clear_rank(turn, row->id);
        } else if (kvs_is_held(turn, row->id)) {
            kvs_rows_add(turn, held, row);
            clear_rank(turn, row->id);
        } else if (is_segment && kvs_is_outgrown(turn, row, spelling)) {
            row->rank = 0;
            return true;
        } else {
            double rank = rank_of(turn, row);
            if (rank <= row->rank)
                return true;
            set_rank(turn, row->id, rank);
        }
    }
    return false;
}

static uint64_t evict(kvs_turn *turn, shortage *lack)
{
    kvs_rows held = {0};
    kvs_spelling spelling = {0};
    uint64_t bytes = 0;
    kvs_row row;
    while ((lack->over_quota || lack->under_floor) && choose(turn, &row, &held, &spelling)) {
        kvs_row_drop(turn, &row);
        kvs_execute(turn, "UPDATE retention SET clock = ?1 WHERE clock < ?1",
                    KVS_WITH(KVS_REAL(row.rank)));
        lack->over_quota = excess(lack->over_quota, row.charge);
        lack->under_floor = excess(lack->under_floor, row.bytes);
        bytes += row.bytes;
    }
    for (size_t i = 0; i < held.count; i++)
        set_rank(turn, held.items[i].id, held.items[i].rank);
    kvs_free(held.items);
    kvs_free(spelling.bytes);
    return bytes;
}

static shortage measure(kvs_turn *turn, uint64_t *reserved_bytes)
{
    kvs_disk *disk = turn->disk;
    shortage lack = {.quota_bytes = kvs_folder_quota(disk)};
    *reserved_bytes = kvs_work_census(turn).reserved_bytes;
    lack.used_bytes = (uint64_t)kvs_query_number(turn, "SELECT sum(charge) FROM layouts", NULL);
    lack.over_quota = excess(lack.used_bytes + *reserved_bytes, lack.quota_bytes);
    if (disk->floor_bytes && kvs_turn_ok(turn) &&
        kvs_turn_check_file(turn, kvs_files.free_bytes(disk->dir, &lack.free_bytes),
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

uint64_t kvs_make_room(kvs_turn *turn, uint64_t needed_bytes)
{
    uint64_t reserved_bytes = 0;
    shortage lack = measure(turn, &reserved_bytes);
    bool is_hopeless = kvs_max(lack.over_quota, lack.under_floor) > lack.used_bytes;
    uint64_t bytes = needed_bytes && is_hopeless ? 0 : evict(turn, &lack);
    if (needed_bytes && (lack.over_quota || lack.under_floor) && kvs_turn_ok(turn))
        kvs_turn_check(turn, no_room(turn->disk, &lack, needed_bytes));
    return bytes;
}

void kvs_mark_covered(kvs_turn *turn, const kvs_head *segment)
{
    kvs_object_name name = kvs_name_of_head(segment);
    int64_t id = kvs_row_id(&name);
    kvs_spelling spelling = {0};
    kvs_rows rows = {0};
    if (kvs_spell_head(turn, &spelling, segment))
        kvs_find_prefixes(turn, &spelling, KVS_HEAD_SEGMENT, segment->start, &rows);
    for (size_t i = 0; i < rows.count; i++) {
        const kvs_row *row = &rows.items[i];
        if (row->id == id || row->name.start < segment->start)
            continue;
        set_rank(turn, row->id, KVS_COVERED_RANK);
        kvs_execute(turn, "UPDATE objects SET uses = max(uses, ?) WHERE id = ?",
                    KVS_WITH(KVS_NUMBER(row->usage.uses), KVS_NUMBER(id)));
    }
    kvs_free(rows.items);
    kvs_free(spelling.bytes);
}

void kvs_drop_covered(kvs_turn *turn)
{
    kvs_ids ids = {0};
    kvs_spelling spelling = {0};
    kvs_query_ids(turn, &ids, "SELECT id FROM objects WHERE rank = ? ORDER BY stop DESC",
                  KVS_WITH(KVS_REAL(KVS_COVERED_RANK)));
    for (size_t i = 0; i < ids.count; i++) {
        kvs_row row;
        if (kvs_is_held(turn, ids.items[i]) || !kvs_row_get(turn, ids.items[i], &row))
            continue;
        if (kvs_is_leaf(turn, &row, &spelling) && kvs_is_outgrown(turn, &row, &spelling))
            kvs_row_drop(turn, &row);
        else
            set_rank(turn, row.id, KVS_UNKNOWN_RANK);
    }
    kvs_free(ids.items);
    kvs_free(spelling.bytes);
}
