/* The index's rows, one for each object.
 *
 * No row points at another, so that a lost object leaves a gap that a park can fill. A segment
 * rests on the segments whose tip is its base. A checkpoint or a pin, both "marks", rests on any
 * segment that covers its last token. */
#ifndef KVS_TIER_DISK_ROWS_H
#define KVS_TIER_DISK_ROWS_H

#include "index/retention.h"
#include "tier/disk/database.h"
#include "tier/disk/spelling.h"

/* A rank is a lower bound, which eviction makes exact when it gets there. It is NULL while
 * something rests on the object, and this when that may have changed. */
#define KVS_UNKNOWN_RANK (-1.0)

/* A segment that a longer one covers: it goes as soon as nothing holds it. */
#define KVS_COVERED_RANK (-2.0)

#define KVS_NOT_SUPERSEDED (-1)

typedef struct kvs_row {
    int64_t id;
    kvs_object_name name;
    /* Short keys: of the layout, and of the tokens up to chunk_start, name.start and end. */
    int64_t layout, chunk, base, tip;
    uint64_t chunk_start, end;
    uint64_t payload_bytes, bytes;
    uint64_t charge; /* What counts against the quota: the file and its share of the index. */
    bool settled;
    kvs_use_history usage;
    uint64_t used;    /* In nanoseconds since 1970. It decides between equal ranks. */
    int64_t previous; /* Of a superseded checkpoint, as in kvs_rank_checkpoint. */
    double rank;
} kvs_row;

typedef struct kvs_rows {
    kvs_row *items;
    size_t count, capacity;
} kvs_rows;

#define KVS_ROW_COLUMNS                                                                            \
    "o.id, o.kind, key, layout, o.chunk, base, tip, chunk_start, start, stop, payload_bytes, "     \
    "bytes, charge, settled, clock, uses, used, previous, rank"

int64_t kvs_row_id(const kvs_object_name *name);
int64_t kvs_layout_row_id(const kvs_disk *disk, const kvs_digest *layout);
uint64_t kvs_head_charge(const kvs_head *head);

/* The next row of a query for KVS_ROW_COLUMNS. */
bool kvs_row_next(kvs_turn *turn, sqlite3_stmt *query, kvs_row *row);

/* `row` may be NULL. */
bool kvs_row_get(kvs_turn *turn, int64_t id, kvs_row *row);
bool kvs_row_find(kvs_turn *turn, const kvs_object_name *name, kvs_row *row);

/* `salt` may be NULL. */
bool kvs_row_spelling(kvs_turn *turn, const kvs_row *row, kvs_spelling *spelling, kvs_digest *salt);

bool kvs_rows_add(kvs_turn *turn, kvs_rows *rows, const kvs_row *row);

/* It starts unsettled. */
void kvs_row_insert(kvs_turn *turn, const kvs_head *head, uint64_t used);

/* Drops the row and, when the turn is saved, the file. What it rested on may then be evicted. */
void kvs_row_drop(kvs_turn *turn, const kvs_row *row);

/* Drops the row alone. */
void kvs_row_forget(kvs_turn *turn, const kvs_row *row);

/* Has the turn remove a file that has no row. */
void kvs_file_drop(kvs_turn *turn, const kvs_object_name *name);

/* Drops rows and all in later chunks that descends from them, and uses up `ids`. */
void kvs_rows_drop_with_descendants(kvs_turn *turn, kvs_ids *ids);

void kvs_rows_drop_unused_layouts(kvs_turn *turn);

#endif
