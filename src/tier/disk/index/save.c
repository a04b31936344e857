/* Adds objects to the folder, and commits the index before it takes any away. */
#include "tier/disk/index/save.h"

#include "tier/disk/folder/object_file.h"

static bool rename_part(kvs_part_file *part, kvs_transaction *transaction, const char *path)
{
    kvs_name source;
    kvs_name_work(&source, part->disk, &part->name);
    if (kvs_transaction_make_dirty(transaction) &&
        kvs_transaction_check_file(transaction, kvs_files.rename(source.path, path), "create",
                                   path))
        part->has_file = false;
    return kvs_transaction_ok(transaction);
}

static void spare_newer_format(kvs_transaction *transaction, const char *path)
{
    kvs_file_facts facts;
    kvs_head head = {0};
    int error = kvs_files.look_up(path, &facts);
    kvstow_status status = error ? KVSTOW_OK : kvs_head_load(transaction->disk, path, &head, NULL);
    kvs_head_free(&head);
    if (status != KVSTOW_DAMAGED)
        kvs_transaction_check(transaction, status);
    kvs_transaction_check_file(transaction, error == ENOENT ? 0 : error, "examine", path);
}

void kvs_part_file_name(kvs_part_file *part, kvs_transaction *transaction)
{
    kvs_object_name object = kvs_name_of_head(&part->writer.head);
    kvs_name name;
    /* The first of two equal objects stays, since a reader may be at it. */
    part->needs_record = !kvs_record_find(transaction, &object, NULL) ||
                         (object.kind == KVS_HEAD_LAYOUT && part->has_file);
    if (!part->needs_record)
        return;
    spare_newer_format(transaction, kvs_name_object(&name, part->disk, &object));
    rename_part(part, transaction, name.path);
}

void kvs_part_file_record(const kvs_part_file *part, kvs_transaction *transaction)
{
    if (!part->needs_record)
        return;
    kvs_object_name object = kvs_name_of_head(&part->writer.head);
    kvs_record former;
    if (object.kind == KVS_HEAD_LAYOUT && kvs_record_find(transaction, &object, &former))
        kvs_record_forget(transaction, &former);
    kvs_record_insert(transaction, &part->writer.head, kvs_wall_clock_ns());
}

bool kvs_transaction_save(kvs_transaction *transaction)
{
    if (transaction->dropped_count) {
        kvs_records_drop_unused_layouts(transaction);
        kvs_transaction_make_dirty(transaction);
    }
    if (kvs_database_commit(transaction))
        for (size_t i = 0; i < transaction->dropped_count; i++)
            kvs_transaction_discard(transaction, &transaction->dropped[i]);
    transaction->dropped_count = 0;
    return kvs_transaction_ok(transaction);
}
