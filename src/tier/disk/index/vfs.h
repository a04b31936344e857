/* SQLite's way to its files: through the file table, with every page checksummed or encrypted, and
 * without locks, since only one transaction runs at a time. */
#ifndef KVS_TIER_DISK_INDEX_VFS_H
#define KVS_TIER_DISK_INDEX_VFS_H

#include "os/file.h"
#include "tier/disk/index/page.h"

#include <sqlite3.h>

typedef struct kvs_vfs {
    sqlite3_vfs table;
    char name[32];
    const kvs_cipher *cipher;
    /* The journal's newest bytes. SQLite makes three writes for each page, and these become one
     * before the index is changed or the journal is read. */
    struct {
        kvs_file file;
        uint64_t offset;
        size_t length;
        unsigned char bytes[16 * KVS_INDEX_PAGE_BYTES];
    } unwritten;
} kvs_vfs;

/* Registers it, not as the default, and returns SQLite's code. `cipher` is borrowed, and may be
 * NULL. Unregister the table once its connection is closed. */
int kvs_vfs_register(kvs_vfs *vfs, const kvs_cipher *cipher);

/* The errno value behind this thread's last failed call, which it then forgets. */
int kvs_vfs_take_error(void);

/* The file that a connection has open. */
kvs_file kvs_vfs_file(sqlite3 *connection);

#endif
