/* The index's records, one for each object.
 *
 * No record points at another, so that a lost object leaves a gap that a park can fill. A segment
 * rests on the segments whose tip is its base. A checkpoint or a pin, both "marks", rests on any
 * segment that covers its last token. */
#ifndef KVS_TIER_DISK_INDEX_RECORDS_H
#define KVS_TIER_DISK_INDEX_RECORDS_H

#include "index/retention.h"
#include "tier/disk/index/database.h"
#include "tier/disk/index/token_string.h"

/* A rank is a lower bound, which eviction makes exact when it gets there. It is NULL while
 * something rests on the object, and this when that may have changed. */
#define KVS_UNKNOWN_RANK (-1.0)

/* A segment that a longer one covers: it goes as soon as nothing holds it. */
#define KVS_COVERED_RANK (-2.0)

#define KVS_NOT_SUPERSEDED (-1)

typedef struct kvs_record {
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
} kvs_record;

typedef struct kvs_records {
    kvs_record *items;
    size_t count, capacity;
} kvs_records;

#define KVS_RECORD_COLUMNS                                                                         \
    "o.id, o.kind, key, layout, o.chunk, base, tip, chunk_start, start, stop, payload_bytes, "     \
    "bytes, charge, settled, clock, uses, used, previous, rank"

int64_t kvs_record_id(const kvs_object_name *name);
int64_t kvs_layout_record_id(const kvs_disk *disk, const kvs_digest *layout);
uint64_t kvs_head_charge(const kvs_head *head);

/* The next record of a query for KVS_RECORD_COLUMNS. */
bool kvs_record_next(kvs_transaction *transaction, sqlite3_stmt *query, kvs_record *record);

/* `record` may be NULL. */
bool kvs_record_get(kvs_transaction *transaction, int64_t id, kvs_record *record);
bool kvs_record_find(kvs_transaction *transaction, const kvs_object_name *name, kvs_record *record);

/* `salt` may be NULL. */
bool kvs_record_string(kvs_transaction *transaction, const kvs_record *record,
                       kvs_token_string *string, kvs_digest *salt);

bool kvs_records_add(kvs_transaction *transaction, kvs_records *records, const kvs_record *record);

/* It starts unsettled. */
void kvs_record_insert(kvs_transaction *transaction, const kvs_head *head, uint64_t used);

/* Drops the record and, when the transaction is saved, the file. What it rested on may then be
 * evicted. */
void kvs_record_drop(kvs_transaction *transaction, const kvs_record *record);

/* The same, for a caller that sees to the ranks of what it rested on. */
void kvs_record_drop_without_waking(kvs_transaction *transaction, const kvs_record *record);

/* Drops the record alone. */
void kvs_record_forget(kvs_transaction *transaction, const kvs_record *record);

/* Has the transaction remove a file that has no record. */
void kvs_file_drop(kvs_transaction *transaction, const kvs_object_name *name);

/* Drops records and all in later chunks that descends from them, and uses up `ids`. */
void kvs_records_drop_with_descendants(kvs_transaction *transaction, kvs_ids *ids);

void kvs_records_drop_unused_layouts(kvs_transaction *transaction);

#endif
