/* Direct I/O and its fallback. */
#include "tier/disk/direct.h"

kvstow_status kvs_aligned_buffer_allocate(kvs_aligned_buffer *buffer, uint64_t bytes)
{
    size_t capacity = 0;
    *buffer = (kvs_aligned_buffer){0};
    if (!kvs_grow(&buffer->block, &capacity, bytes + KVS_GRANULE_BYTES, 1))
        return KVSTOW_NO_MEMORY;
    buffer->bytes = kvs_next_granule(buffer->block);
    return KVSTOW_OK;
}

static int use_once(const char *path, unsigned flags, kvs_file_fn use, void *context)
{
    kvs_file file = KVS_NO_FILE;
    int error = kvs_files.open(path, flags, &file);
    if (error)
        return error;
    error = use(file, context);
    int close_error = kvs_files.close(file);
    return error || !(flags & KVS_FILE_WRITE) ? error : close_error;
}

int kvs_with_file(kvs_disk *disk, const char *path, unsigned flags, kvs_file_fn use, void *context)
{
    if (flags & KVS_FILE_DIRECT && !disk->buffered) {
        int error = use_once(path, flags, use, context);
        /* EFAULT is for memory that a driver has mapped. */
        if (error != EINVAL && error != EFAULT)
            return error;
        disk->buffered = true;
    }
    return use_once(path, flags & ~(unsigned)KVS_FILE_DIRECT, use, context);
}

void kvs_report_fallback(kvs_disk *disk)
{
    if (disk->buffered && !disk->said_buffered && !atomic_exchange(&disk->said_buffered, true))
        kvs_log(disk->logger, KVSTOW_LOG_WARNING,
                "direct I/O is refused in %s, so reads and writes pass through the page cache; a "
                "folder on ext4 or XFS avoids that",
                disk->dir);
}

bool kvs_suits_direct(uint64_t offset, const kvs_extent *extents, size_t count)
{
    uint64_t bits = offset;
    for (size_t i = 0; i < count; i++)
        bits |= (uintptr_t)extents[i].memory | (i + 1 < count ? extents[i].bytes : 0);
    return bits % KVS_GRANULE_BYTES == 0;
}

int kvs_move_extents(kvs_file file, bool writing, uint64_t offset, const kvs_extent *extents,
                     size_t count, uint64_t last_bytes, kvs_extent tail)
{
    int error = 0;
    for (size_t next = 0; next <= count && !error;) {
        kvs_file_span spans[KVS_MOST_SPANS];
        size_t used = 0;
        uint64_t bytes = 0;
        for (; next <= count && used < KVS_MOST_SPANS; next++) {
            kvs_extent extent = next < count ? extents[next] : tail;
            if (next + 1 == count)
                extent.bytes = last_bytes;
            if (extent.bytes)
                spans[used++] = (kvs_file_span){extent.memory, extent.bytes};
            bytes += extent.bytes;
        }
        error = (writing ? kvs_file_write_spans : kvs_file_read_spans)(file, offset, spans, used);
        offset += bytes;
    }
    return error;
}
