/* Credits the segment and the checkpoint at which a hit ends. */
#include "tier/disk/uses.h"

#include "tier/disk/index/search.h"
#include "tier/disk/upkeep/run.h"

static void credit(kvs_transaction *transaction, int64_t id, uint32_t count)
{
    kvs_execute(transaction,
                "UPDATE objects SET clock = (SELECT clock FROM retention), used = ?,"
                " uses = min(uses + ?, 1000000) WHERE id = ?",
                KVS_WITH(KVS_NUMBER(kvs_wall_clock_ns()), KVS_NUMBER(count), KVS_NUMBER(id)));
}

static void count_use(kvs_transaction *transaction, const kvs_disk_use *use,
                      kvs_token_string *string)
{
    const kvs_path *path = use->path;
    uint64_t position = use->position;
    if (!position || position > path->prompt->token_count)
        return;
    uint64_t chunk = (position - 1) / path->layout->spec.chunk_tokens;
    kvs_record record;
    if (kvs_token_string_of_path(transaction, string, path, chunk, position) &&
        kvs_find_cover(transaction, string, position, NULL, &record))
        credit(transaction, record.id, use->count);
    if (!kvs_needs_checkpoint(path->layout, position))
        return;
    kvs_object_name checkpoint = {kvs_path_key(path, position), position, KVS_HEAD_CHECKPOINT};
    credit(transaction, kvs_record_id(&checkpoint), use->count);
}

void kvs_note_repeated_park(kvs_transaction *transaction, const kvs_path *path, uint64_t tokens)
{
    kvs_token_string string = {0};
    count_use(transaction, &(kvs_disk_use){path, tokens, 0}, &string);
    kvs_free(string.bytes);
}

void kvs_count_uses(kvs_transaction *transaction, kvs_disk_uses uses)
{
    kvs_token_string string = {0};
    for (size_t i = 0; i < uses.count; i++)
        count_use(transaction, &uses.items[i], &string);
    kvs_free(string.bytes);
}

static void count_all(kvs_transaction *transaction, void *uses)
{
    kvs_count_uses(transaction, *(const kvs_disk_uses *)uses);
}

void kvs_disk_count_uses(kvs_disk_tier *tier, kvs_disk_uses uses)
{
    kvs_transaction_run(kvs_disk_of(tier), KVS_HURRIED, count_all, &uses);
}
