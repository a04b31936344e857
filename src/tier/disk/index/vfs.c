/* An SQLite VFS over the file table. */
#include "tier/disk/index/vfs.h"

#include "tier/disk/folder/names.h"

#include <sodium/randombytes.h>
#include <stdio.h>
#include <time.h>

#define SMALLEST_PAGE_BYTES 512

typedef struct opened {
    sqlite3_file base;
    kvs_file file;
    kvs_vfs *vfs;
    bool is_journal;
    /* In the journal, SQLite follows each page with a sum of some of its clear bytes. That is
     * masked with random bytes, which the encrypted page holds. These are of the last page. */
    uint64_t masked_offset;
    unsigned char mask[4];
} opened;

static _Thread_local int last_error;

static int outcome(int error, int code)
{
    if (!error)
        return SQLITE_OK;
    last_error = error;
    return code;
}

static kvs_file file_of(sqlite3_file *base)
{
    return ((opened *)base)->file;
}

/* After a failure the journal lacks those pages, but the index has not been given them either. */
static int catch_up(sqlite3_file *base)
{
    kvs_vfs *vfs = ((opened *)base)->vfs;
    size_t length = vfs->unwritten.length;
    vfs->unwritten.length = 0;
    return kvs_file_write(vfs->unwritten.file, vfs->unwritten.offset, vfs->unwritten.bytes, length);
}

/* A write at the journal's start begins or ends a transaction, and is never put off. */
static int write_in_order(opened *self, uint64_t offset, const void *memory, size_t length)
{
    kvs_vfs *vfs = self->vfs;
    bool waits = self->is_journal && offset;
    bool follows = waits && offset == vfs->unwritten.offset + vfs->unwritten.length &&
                   length <= sizeof vfs->unwritten.bytes - vfs->unwritten.length;
    int error = follows ? 0 : catch_up(&self->base);
    if (error || !waits)
        return error ? error : kvs_file_write(self->file, offset, memory, length);
    vfs->unwritten.file = self->file;
    vfs->unwritten.offset = offset - vfs->unwritten.length;
    memcpy(vfs->unwritten.bytes + vfs->unwritten.length, memory, length);
    vfs->unwritten.length += length;
    return 0;
}

static int close_file(sqlite3_file *base)
{
    int error = catch_up(base), close_error = kvs_files.close(file_of(base));
    return outcome(error ? error : close_error, SQLITE_IOERR_CLOSE);
}

/* A journal's headers start at sectors, and its records are a number of 4 bytes, a page, and the
 * sum. Only a cipher has anything to do there. */
static bool is_in_page(const opened *self, size_t bytes, uint64_t offset)
{
    return !self->is_journal ||
           (self->vfs->cipher && bytes == KVS_INDEX_PAGE_BYTES && offset % 8 == 4);
}

static void keep_mask(opened *self, const kvs_index_page *page, uint64_t offset)
{
    self->masked_offset = offset + sizeof *page;
    memcpy(self->mask, page->encrypted.mask, sizeof self->mask);
}

static void apply_mask(opened *self, unsigned char *memory, size_t bytes, uint64_t offset)
{
    if (self->masked_offset && offset == self->masked_offset && bytes == sizeof self->mask)
        for (size_t i = 0; i < bytes; i++)
            memory[i] ^= self->mask[i];
    self->masked_offset = 0;
}

static bool is_beyond_end(const opened *self, uint64_t offset)
{
    kvs_file_facts facts;
    return !kvs_files.describe(self->file, &facts) && offset >= facts.bytes;
}

/* SQLite takes a short read for the end of a journal, or for a header or a page that is not there
 * yet: a new table may take the place of a page that has never been written. An index that has lost
 * whole pages is shorter than its header says, which SQLite sees by itself. */
static int read_from_page(opened *self, void *memory, size_t bytes, uint64_t offset)
{
    kvs_index_page page;
    uint64_t skip = self->is_journal ? 0 : offset % sizeof page;
    int error = kvs_file_read(self->file, offset - skip, &page, sizeof page);
    if (error && error != ENODATA)
        return outcome(error, SQLITE_IOERR_READ);
    if (skip + bytes > sizeof page)
        return SQLITE_CORRUPT;
    if (error || !kvs_index_page_open(&page, self->vfs->cipher, offset - skip))
        return self->is_journal || bytes < SMALLEST_PAGE_BYTES || is_beyond_end(self, offset)
                   ? SQLITE_IOERR_SHORT_READ
                   : SQLITE_CORRUPT;
    keep_mask(self, &page, offset);
    memcpy(memory, page.bytes + skip, bytes);
    return SQLITE_OK;
}

static int read_file(sqlite3_file *base, void *memory, int bytes, sqlite3_int64 offset)
{
    opened *self = (opened *)base;
    memset(memory, 0, (size_t)bytes);
    int error = self->is_journal ? catch_up(base) : 0;
    if (error)
        return outcome(error, SQLITE_IOERR_READ);
    if (is_in_page(self, (size_t)bytes, (uint64_t)offset))
        return read_from_page(self, memory, (size_t)bytes, (uint64_t)offset);
    error = kvs_file_read(self->file, (uint64_t)offset, memory, (size_t)bytes);
    apply_mask(self, memory, (size_t)bytes, (uint64_t)offset);
    return error == ENODATA ? SQLITE_IOERR_SHORT_READ : outcome(error, SQLITE_IOERR_READ);
}

static int write_file(sqlite3_file *base, const void *memory, int bytes, sqlite3_int64 offset)
{
    opened *self = (opened *)base;
    kvs_index_page copy;
    size_t length = (size_t)bytes;
    bool is_page = is_in_page(self, length, (uint64_t)offset);
    if (is_page ? length != sizeof copy : length > sizeof copy)
        return SQLITE_CORRUPT;
    if (self->is_journal && !self->vfs->cipher)
        return outcome(write_in_order(self, (uint64_t)offset, memory, length), SQLITE_IOERR_WRITE);
    memcpy(&copy, memory, length);
    if (is_page && self->is_journal) {
        randombytes_buf(copy.encrypted.mask, sizeof copy.encrypted.mask);
        keep_mask(self, &copy, (uint64_t)offset);
    }
    if (is_page)
        kvs_index_page_protect(&copy, self->vfs->cipher, (uint64_t)offset);
    else
        apply_mask(self, copy.bytes, length, (uint64_t)offset);
    return outcome(write_in_order(self, (uint64_t)offset, &copy, length), SQLITE_IOERR_WRITE);
}

static int truncate_file(sqlite3_file *base, sqlite3_int64 bytes)
{
    int error = catch_up(base);
    return outcome(error ? error : kvs_files.resize(file_of(base), (uint64_t)bytes),
                   SQLITE_IOERR_TRUNCATE);
}

static int sync_file(sqlite3_file *base, int flags)
{
    (void)flags;
    int error = catch_up(base);
    return outcome(error ? error : kvs_files.sync(file_of(base)), SQLITE_IOERR_FSYNC);
}

static int measure_file(sqlite3_file *base, sqlite3_int64 *bytes)
{
    kvs_file_facts facts = {0};
    int error = catch_up(base);
    if (!error)
        error = kvs_files.describe(file_of(base), &facts);
    *bytes = (sqlite3_int64)facts.bytes;
    return outcome(error, SQLITE_IOERR_FSTAT);
}

static int change_lock(sqlite3_file *base, int level)
{
    (void)base, (void)level;
    return SQLITE_OK;
}

static int check_reserved(sqlite3_file *base, int *reserved)
{
    (void)base;
    *reserved = 0;
    return SQLITE_OK;
}

static int control(sqlite3_file *base, int operation, void *argument)
{
    (void)base, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int characteristics(sqlite3_file *base)
{
    (void)base;
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static int sector_bytes(sqlite3_file *base)
{
    (void)base;
    return KVS_INDEX_PAGE_BYTES;
}

static const sqlite3_io_methods methods = {
    .iVersion = 1,
    .xClose = close_file,
    .xRead = read_file,
    .xWrite = write_file,
    .xTruncate = truncate_file,
    .xSync = sync_file,
    .xFileSize = measure_file,
    .xLock = change_lock,
    .xUnlock = change_lock,
    .xCheckReservedLock = check_reserved,
    .xFileControl = control,
    .xSectorSize = sector_bytes,
    .xDeviceCharacteristics = characteristics,
};

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *base, int flags, int *given)
{
    opened *file = (opened *)base;
    *file = (opened){.vfs = vfs->pAppData, .is_journal = flags & SQLITE_OPEN_MAIN_JOURNAL};
    /* A garbled header may ask for a write-ahead log. Temporary tables stay in memory. */
    if (!path || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_MAIN_JOURNAL)))
        return SQLITE_CORRUPT;
    int error = kvs_files.open(
        path, KVS_FILE_WRITE | (flags & SQLITE_OPEN_CREATE ? KVS_FILE_CREATE : 0), &file->file);
    if (!error)
        base->pMethods = &methods;
    if (given)
        *given = flags;
    return outcome(error, SQLITE_IOERR);
}

static int delete_file(sqlite3_vfs *vfs, const char *path, int sync_folder)
{
    (void)vfs, (void)sync_folder;
    int error = kvs_files.remove(path);
    return outcome(error == ENOENT ? 0 : error, SQLITE_IOERR_DELETE);
}

static int access_file(sqlite3_vfs *vfs, const char *path, int flags, int *has_content)
{
    (void)vfs, (void)flags;
    kvs_file_facts facts = {0};
    int error = kvs_files.look_up(path, &facts);
    *has_content = !error && facts.bytes;
    return outcome(error == ENOENT ? 0 : error, SQLITE_IOERR_ACCESS);
}

static int full_path(sqlite3_vfs *vfs, const char *path, int bytes, char *full)
{
    (void)vfs;
    return snprintf(full, (size_t)bytes, "%s", path) < bytes ? SQLITE_OK : SQLITE_CANTOPEN;
}

static int randomness(sqlite3_vfs *vfs, int bytes, char *memory)
{
    (void)vfs;
    randombytes_buf(memory, (size_t)bytes);
    return bytes;
}

static int pause_for(sqlite3_vfs *vfs, int microseconds)
{
    (void)vfs;
    kvs_pause_ns((uint64_t)microseconds * 1000);
    return microseconds;
}

static int julian_day(sqlite3_vfs *vfs, double *day)
{
    (void)vfs;
    *day = 2440587.5 + (double)time(NULL) / 86400;
    return SQLITE_OK;
}

int kvs_vfs_register(kvs_vfs *vfs, const kvs_cipher *cipher)
{
    snprintf(vfs->name, sizeof vfs->name, "kvstow-%p", (void *)vfs);
    vfs->cipher = cipher;
    vfs->unwritten.length = 0;
    vfs->table = (sqlite3_vfs){
        .iVersion = 1,
        .szOsFile = sizeof(opened),
        .mxPathname = sizeof(kvs_name),
        .zName = vfs->name,
        .pAppData = vfs,
        .xOpen = open_file,
        .xDelete = delete_file,
        .xAccess = access_file,
        .xFullPathname = full_path,
        .xRandomness = randomness,
        .xSleep = pause_for,
        .xCurrentTime = julian_day,
    };
    return sqlite3_vfs_register(&vfs->table, 0);
}

int kvs_vfs_take_error(void)
{
    int error = last_error;
    last_error = 0;
    return error;
}

kvs_file kvs_vfs_file(sqlite3 *connection)
{
    sqlite3_file *base = NULL;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &base);
    return base && base->pMethods ? file_of(base) : KVS_NO_FILE;
}
