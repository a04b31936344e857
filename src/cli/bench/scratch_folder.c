/* Makes, chills and removes the benchmark's own folders. */
#include "cli/bench/scratch_folder.h"
#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define OPEN_FOLDERS 16

bool kvs_scratch_make(kvs_scratch_folder *folder, const char *parent, uint64_t bytes)
{
    errno = ENAMETOOLONG;
    if (snprintf(folder->path, PATH_MAX, "%s/kvstow-bench-XXXXXX", parent) >= PATH_MAX ||
        !mkdtemp(folder->path)) {
        kvs_say("cannot make a folder in %s: %s", parent, strerror(errno));
        folder->path[0] = '\0';
        return false;
    }
    struct statvfs space;
    if (statvfs(folder->path, &space) != 0 || space.f_bavail * space.f_frsize >= bytes)
        return true;
    kvs_say("%s has %s free, and this case needs %s; try --divide or --quick", parent,
            kvs_format_bytes(space.f_bavail * space.f_frsize).text, kvs_format_bytes(bytes).text);
    return false;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *where)
{
    (void)facts, (void)kind, (void)where;
    if (remove(path) != 0)
        kvs_say("cannot remove %s: %s", path, strerror(errno));
    return 0;
}

void kvs_scratch_remove(kvs_scratch_folder *folder)
{
    if (folder->path[0])
        nftw(folder->path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    folder->path[0] = '\0';
}

static int chill_entry(const char *path, const struct stat *facts, int kind, struct FTW *where)
{
    (void)facts, (void)where;
    int file = kind == FTW_F ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        fdatasync(file);
        posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
        close(file);
    }
    return 0;
}

void kvs_scratch_chill(const kvs_scratch_folder *folder)
{
    nftw(folder->path, chill_entry, OPEN_FOLDERS, FTW_PHYS);
}
