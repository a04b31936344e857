/* Readers of matched objects.
 *
 * A hit may end inside a segment, and a purge beyond the hit's end then replaces that segment with
 * a shorter one. The hit is still good, so a reader that comes later reads the shorter segment in
 * the shape of the first, and one that is at work reads on from the file that it has open. */
#include "tier/disk/reader.h"

#include "object/recut.h"
#include "tier/disk/folder/object_file.h"
#include "tier/disk/index/search.h"
#include "tier/disk/match.h"
#include "tier/disk/upkeep/run.h"

#define RECUT_WINDOW_BYTES (4 * KVS_BLOCK_BYTES)

struct kvs_reader {
    kvs_disk *disk;
    const kvs_path *path;
    kvs_object object;    /* As it was matched. */
    kvs_object_name name; /* Of that, or of what has replaced it. */
    bool is_replaced;
    kvs_file opened;
    kvs_head head;
    kvs_file_facts facts;
    /* The first read that finds damage drops the file, which the others may then miss. */
    kvs_mutex lock;
    kvs_failure first_damage;
};

void kvs_damage_confirm(kvs_transaction *transaction, void *context)
{
    kvs_damage *damage = context;
    kvs_name name;
    kvs_file_facts facts = {0};
    kvs_record record;
    int error = kvs_files.look_up(kvs_name_object(&name, transaction->disk, &damage->name), &facts);
    damage->confirmed = kvs_transaction_check_file(transaction, error == ENOENT ? 0 : error,
                                                   "examine", name.path) &&
                        kvs_record_find(transaction, &damage->name, &record) &&
                        (error || facts.identity == damage->identity);
    if (damage->confirmed && damage->drops)
        (damage->is_newer ? kvs_record_forget : kvs_record_drop)(transaction, &record);
}

/* Whatever deleted one file may have deleted many, and each would fail a resume of its own. */
static void confirm_and_look_around(kvs_transaction *transaction, void *context)
{
    const kvs_damage *damage = context;
    kvs_damage_confirm(transaction, context);
    kvs_name name;
    kvs_file_facts facts;
    if (damage->confirmed &&
        kvs_files.look_up(kvs_name_object(&name, transaction->disk, &damage->name), &facts) ==
            ENOENT)
        kvs_transaction_leave_dirty(transaction);
}

static kvstow_status judge(kvs_reader *reader, kvstow_status status)
{
    kvs_disk *disk = reader->disk;
    kvs_report_fallback(disk);
    if (status != KVSTOW_DAMAGED && status != KVSTOW_UNSUPPORTED)
        return status;
    kvs_name name;
    kvs_lock(&reader->lock);
    bool is_first = !reader->first_damage.status;
    kvs_failure_keep(&reader->first_damage, status);
    kvs_unlock(&reader->lock);
    const char *fault = reader->first_damage.message;
    kvs_name_object(&name, disk, &reader->name);
    kvs_damage damage = {reader->name, reader->facts.identity, status == KVSTOW_UNSUPPORTED,
                         .drops = true};
    if (is_first && (kvs_transaction_run(disk, KVS_HURRIED, confirm_and_look_around, &damage) ||
                     damage.confirmed)) {
        disk->damaged_objects++;
        kvs_log(disk->logger, KVSTOW_LOG_WARNING, "%s, so it is dropped: %s", fault, name.path);
    }
    return KVS_FAIL(KVSTOW_DAMAGED, "%s; find again for a shorter hit, and park to mend it: %s",
                    fault, name.path);
}

static void find_replacement(kvs_transaction *transaction, void *context)
{
    kvs_reader *reader = context;
    uint64_t matched = reader->object.matched;
    uint64_t chunk = (matched - 1) / reader->path->layout->spec.chunk_tokens;
    kvs_token_string string = {0};
    kvs_record record;
    if (!kvs_record_find(transaction, &reader->name, NULL) &&
        kvs_token_string_of_path(transaction, &string, reader->path, chunk, matched) &&
        kvs_find_cover(transaction, &string, matched, NULL, &record) &&
        record.name.start <= reader->object.start) {
        reader->name = record.name;
        reader->is_replaced = true;
    }
    kvs_free(string.bytes);
}

static kvstow_status load_head(kvs_reader *reader)
{
    kvs_disk *disk = reader->disk;
    kvs_name name;
    bool may_be_cut =
        reader->object.kind == KVS_SEGMENT && reader->object.matched < reader->object.end;
    if (may_be_cut &&
        kvs_files.open(kvs_name_object(&name, disk, &reader->name), KVS_FILE_READ, &reader->opened))
        reader->opened = KVS_NO_FILE;
    kvs_failure failure = {0};
    kvs_failure_keep(&failure, kvs_object_load(disk, &reader->name, &reader->head, &reader->facts));
    if (may_be_cut && failure.status == KVSTOW_DAMAGED && !reader->facts.identity)
        kvs_transaction_run(disk, KVS_HURRIED, find_replacement, reader);
    return reader->is_replaced ? kvs_object_load(disk, &reader->name, &reader->head, &reader->facts)
                               : kvs_failure_raise(&failure);
}

kvstow_status kvs_disk_open_reader(kvs_tier *tier, const kvs_path *path, const kvs_object *object,
                                   uint64_t *region_bytes, kvs_reader **reader)
{
    kvs_reader *made = *reader = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    *made = (kvs_reader){kvs_disk_of(KVS_OWNER(tier, kvs_disk_tier, tier)), path, *object,
                         kvs_name_of_object(object), .opened = KVS_NO_FILE};
    kvs_mutex_init(&made->lock);
    kvstow_status status = load_head(made);
    if (!status)
        status = kvs_head_check_fit(&made->head, path,
                                    object->kind == KVS_SEGMENT ? object->matched : object->end,
                                    region_bytes);
    if (!status && made->is_replaced)
        kvs_segment_bytes(path->layout, object->start, object->end, region_bytes);
    else if (!status &&
             (made->head.end != object->end || made->head.payload_bytes != object->payload_bytes))
        status = KVS_FAIL(KVSTOW_DAMAGED, "the object is not the one that was found");
    status = judge(made, status);
    if (status) {
        kvs_disk_close_reader(made);
        *reader = NULL;
    }
    return status;
}

static kvstow_status load_window(void *context, uint64_t offset, uint64_t bytes,
                                 unsigned char *into)
{
    const kvs_reader *reader = context;
    return kvs_object_file_read(reader->disk, &reader->head, KVS_NO_FILE, offset,
                                &(kvs_extent){into, bytes}, 1);
}

/* The tokens beyond the match, which no one uses, come out as zeros. */
static kvstow_status read_replacement(kvs_reader *reader, uint64_t offset,
                                      const kvs_extent *extents, size_t count)
{
    kvs_aligned_buffer window;
    kvstow_status status = kvs_aligned_buffer_allocate(&window, RECUT_WINDOW_BYTES);
    kvs_window_cache cache = {load_window,
                              reader,
                              {window.bytes, RECUT_WINDOW_BYTES},
                              .payload_bytes = reader->head.payload_bytes};
    kvs_object stored = {.start = reader->head.start, .end = reader->head.end};
    kvs_recut_input input = {&stored, reader->object.start, reader->object.matched,
                             kvs_window_cache_copy, &cache};
    for (size_t i = 0; !status && i < count; offset += extents[i++].bytes) {
        memset(extents[i].memory, 0, extents[i].bytes);
        status = kvs_recut(reader->path->layout, &input, &reader->object, offset, extents[i]);
    }
    kvs_free(window.block);
    return status;
}

kvstow_status kvs_disk_read(kvs_reader *reader, uint64_t offset, const kvs_extent *extents,
                            size_t extent_count, const kvs_stop *stop)
{
    (void)stop;
    return judge(reader, reader->is_replaced
                             ? read_replacement(reader, offset, extents, extent_count)
                             : kvs_object_file_read(reader->disk, &reader->head, reader->opened,
                                                    offset, extents, extent_count));
}

const kvs_head *kvs_disk_tiled_head(const kvs_reader *reader)
{
    return reader->head.is_tiled && !reader->is_replaced ? &reader->head : NULL;
}

kvstow_status kvs_disk_read_tiles(kvs_reader *reader, const kvs_tile_range *range,
                                  const kvs_extent *extents, size_t extent_count,
                                  const kvs_stop *stop)
{
    (void)stop;
    return judge(reader, kvs_object_file_read_tiles(reader->disk, &reader->head, reader->opened,
                                                    range, extents, extent_count));
}

void kvs_disk_close_reader(kvs_reader *reader)
{
    if (!reader)
        return;
    if (reader->opened != KVS_NO_FILE)
        kvs_files.close(reader->opened);
    kvs_head_free(&reader->head);
    kvs_mutex_destroy(&reader->lock);
    kvs_free(reader);
}
