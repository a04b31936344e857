/* Folders for tests, on POSIX. */
#include "support/folder.h"

#include "support/check.h"
#include "support/owned.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_tree(void *root)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *test_folder(void)
{
    static const char pattern[] = "test-folder-XXXXXX";
    char *path = memcpy(test_allocate(sizeof pattern, 1), pattern, sizeof pattern);
    assert_non_null(mkdtemp(path));
    return test_own(path, remove_tree);
}
