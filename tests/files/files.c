/* Temporary files for the tests of conversation files. */
#include "files/files.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void remove_with_folder(void *path)
{
    unlink(path);
    *strrchr(path, '/') = '\0';
    rmdir(path);
}

const char *test_new_path(void)
{
    char folder[256], *path = test_allocate(PATH_MAX, 1);
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/kvstow-test-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(folder));
    snprintf(path, PATH_MAX, "%s/a chat.kvstow", folder);
    return test_own(path, remove_with_folder);
}

size_t test_count_beside(const char *path)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%.*s/*", (int)(strrchr(path, '/') - path), path);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

test_content test_read(const char *path)
{
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    test_content content = {test_allocate((size_t)facts.st_size + 1, 1), (size_t)facts.st_size};
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(content.bytes, 1, content.length, file), content.length);
    fclose(file);
    return content;
}

void test_write(const char *path, test_content content)
{
    unlink(path); /* Some file systems flush a file that is truncated and written again. */
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(content.bytes, 1, content.length, file), content.length);
    assert_int_equal(fclose(file), 0);
}

kvstow_store *test_new_store(void)
{
    return test_store((kvstow_store_options){.ram_bytes = 128 * KVS_MIB});
}

const char *test_export(const kvstow_layout *layout, const kvstow_prompt *prompt)
{
    const char *path = test_new_path();
    size_t mark = test_mark();
    kvstow_store *store = test_new_store();
    assert_ok(test_park(store, layout, prompt, NULL));
    assert_ok(kvstow_export(test_find(store, layout, prompt), path, NULL, NULL));
    test_release_to(mark);
    return path;
}

const kvstow_layout *test_golden_layout(void)
{
    kvstow_region regions[] = {test_rows_region(2, 8, 1, 0), test_rows_region(2, 6, 4, 1),
                               test_running_region(40), test_window_region(64)};
    return test_layout((kvstow_layout_spec){.identity = "golden",
                                            .identity_bytes = strlen("golden"),
                                            .name = "golden",
                                            .regions = regions,
                                            .region_count = COUNT_OF(regions),
                                            .chunk_tokens = 16});
}

const kvstow_prompt *test_golden_prompt(void)
{
    return test_salted(test_with_medium(test_with_medium(test_prompt(1, 26), 3, 7), 16, 8), "salt");
}
