/* Reads an object's file, and tells damage from a disk that fails. */
#include "tier/disk/folder/object_file.h"

#include "object/checksum.h"

/* A virtual disk may report no read as done until it has done all that it was given. If every
 * thread were reading, all would then verify at once and leave it idle. So some stand ready. */
#define LONG_READS_AT_ONCE 12
#define LONG_READ_BYTES KVS_MIB

typedef struct object_file {
    kvs_disk *disk;
    const char *path;
    kvs_file opened;
    kvs_file_facts facts; /* Set by a read from its start. */
    const kvs_head *head; /* NULL while that is read. */
    /* The read under way. */
    uint64_t offset;
    const kvs_extent *extents;
    size_t count;
} object_file;

static int read_in_turn(const object_file *self, kvs_file file)
{
    kvs_disk *disk = self->disk;
    for (size_t i = 0; i < self->count; i++)
        kvs_pages_touch(self->extents[i].memory, self->extents[i].bytes);
    kvs_turn_begin(&disk->long_reads, &disk->mutex, 1, LONG_READS_AT_ONCE);
    int error = kvs_move_extents(file, false, self->offset, self->extents, self->count);
    kvs_turn_end(&disk->long_reads, &disk->mutex, 1);
    return error;
}

static int read_range(kvs_file file, void *context)
{
    object_file *self = context;
    int error = self->offset ? 0 : kvs_files.describe(file, &self->facts);
    if (!error && !self->offset && self->facts.bytes < self->extents->bytes)
        return ENODATA;
    uint64_t bytes = kvs_extents_bytes(self->extents, self->count), end = self->offset + bytes;
    if (!error)
        error = bytes >= LONG_READ_BYTES
                    ? read_in_turn(self, file)
                    : kvs_move_extents(file, false, self->offset, self->extents, self->count);
    if (error || !self->head)
        return error;
    self->disk->read_bytes += kvs_min(end, kvs_head_locate(self->head, UINT64_MAX)) - self->offset;
    if (end == self->head->object_bytes && self->disk->buffered)
        kvs_file_drop_cache(file);
    return error;
}

static int read_a_byte(kvs_file file, void *context)
{
    return kvs_file_read(file, 0, context, 1);
}

static bool disk_works(kvs_disk *disk)
{
    kvs_name name;
    char byte = 0;
    return !kvs_with_file(disk, kvs_name_in(&name, disk, KVS_MARKER_NAME), KVS_FILE_READ,
                          read_a_byte, &byte);
}

/* A bad sector is damage, or the same hit would fail for ever. A failing disk is not. */
static kvstow_status read_file(void *context, uint64_t offset, const kvs_extent *extents,
                               size_t count, uint64_t *length)
{
    object_file *self = context;
    self->offset = offset;
    self->extents = extents;
    self->count = count;
    unsigned flags = kvs_suits_direct(offset, extents, count) ? KVS_FILE_DIRECT : KVS_FILE_READ;
    int error = kvs_with_file(self->disk, self->path, flags, read_range, self);
    if (error == EIO)
        error = kvs_with_file(self->disk, self->path, flags, read_range, self);
    if (error == ENOENT && self->opened != KVS_NO_FILE)
        error = read_range(self->opened, self);
    if (!offset)
        *length = self->facts.bytes;
    if (error == ENOENT)
        return KVS_FAIL(KVSTOW_DAMAGED, "the object's file is missing");
    if (error == ENODATA)
        return KVS_FAIL(KVSTOW_DAMAGED, "the object is truncated");
    if (error == EIO && disk_works(self->disk))
        return KVS_FAIL(KVSTOW_DAMAGED, "the disk cannot read the object's file");
    return error ? kvs_file_failure(error, "read", self->path) : KVSTOW_OK;
}

static kvs_object_source source_of(object_file *file)
{
    return (kvs_object_source){read_file, file, KVS_GRANULE_BYTES, false, file->disk->tier.cipher};
}

kvstow_status kvs_head_load(kvs_disk *disk, const char *path, kvs_head *head, kvs_file_facts *facts)
{
    object_file file = {.disk = disk, .path = path, .opened = KVS_NO_FILE};
    kvs_object_source source = source_of(&file);
    kvstow_status status = kvs_object_read_head(&source, head);
    if (facts)
        *facts = file.facts;
    return status;
}

kvstow_status kvs_object_load(kvs_disk *disk, const kvs_object_name *name, kvs_head *head,
                              kvs_file_facts *facts)
{
    kvs_name file;
    kvstow_status status = kvs_head_load(disk, kvs_name_object(&file, disk, name), head, facts);
    if (!status && (head->kind != name->kind || head->start != name->start ||
                    !kvs_digest_equal(&head->key, &name->key)))
        return KVS_FAIL(KVSTOW_DAMAGED, "the file holds another object than its name says");
    return status;
}

static object_file file_of(kvs_disk *disk, const kvs_head *head, kvs_file opened, kvs_name *name)
{
    kvs_object_name object = kvs_name_of_head(head);
    return (object_file){disk, kvs_name_object(name, disk, &object), opened, .head = head};
}

kvstow_status kvs_object_file_read(kvs_disk *disk, const kvs_head *head, kvs_file opened,
                                   uint64_t offset, const kvs_extent *extents, size_t count)
{
    kvs_name name;
    object_file file = file_of(disk, head, opened, &name);
    kvs_object_source source = source_of(&file);
    return kvs_object_read(&source, head, offset, extents, count);
}

kvstow_status kvs_object_file_read_tiles(kvs_disk *disk, const kvs_head *head, kvs_file opened,
                                         const kvs_tile_range *range, const kvs_extent *extents,
                                         size_t count)
{
    kvs_name name;
    object_file file = file_of(disk, head, opened, &name);
    kvs_object_source source = source_of(&file);
    return kvs_object_read_tiles(&source, head, range, extents, count);
}
