/* Temporary folders and their files. */
#include "disk/folders.h"

#include "disk/file_hooks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

typedef void (*visitor)(void *context, const char *path, const struct stat *facts);

int test_disk_setup(void **state)
{
    test_files_reset();
    return test_setup(state);
}

int test_disk_teardown(void **state)
{
    test_files_reset();
    return test_teardown(state);
}

/* A folder comes after its files. Files may vanish meanwhile. */
static void walk(const char *path, visitor visit, void *context)
{
    struct stat facts;
    if (lstat(path, &facts))
        return;
    struct dirent **entries = NULL;
    int count = S_ISDIR(facts.st_mode) ? scandir(path, &entries, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        char inner[1024];
        snprintf(inner, sizeof inner, "%s/%s", path, entries[i]->d_name);
        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
            walk(inner, visit, context);
        free(entries[i]);
    }
    free(entries);
    visit(context, path, &facts);
}

static void remove_one(void *context, const char *path, const struct stat *facts)
{
    (void)context, (void)facts;
    remove(path);
}

void test_remove_folder(const char *dir)
{
    walk(dir, remove_one, NULL);
}

static void release_folder(void *dir)
{
    test_remove_folder(dir);
}

const char *test_path(const char *dir, const char *relative)
{
    size_t bytes = strlen(dir) + strlen(relative) + 2;
    char *path = test_allocate(bytes, 1);
    snprintf(path, bytes, "%s%s%s", dir, *relative ? "/" : "", relative);
    return path;
}

static const char *folder_in(const char *parent)
{
    char *dir = (char *)test_path(parent, "kvstow 会話?%s XXXXXX");
    assert_non_null(mkdtemp(dir));
    return test_own(dir, release_folder);
}

const char *test_folder_on_disk(void)
{
    const char *parent = getenv("TMPDIR");
    return folder_in(parent && *parent ? parent : "/tmp");
}

const char *test_folder(void)
{
    struct statvfs memory;
    bool has_room = !access("/dev/shm", W_OK) && !statvfs("/dev/shm", &memory) &&
                    memory.f_bavail * memory.f_frsize >= 2 * KVS_GIB;
    return has_room ? folder_in("/dev/shm") : test_folder_on_disk();
}

typedef struct selection {
    size_t skipped;
    const char *part;
    test_paths paths;
    size_t capacity;
} selection;

static void select_one(void *context, const char *path, const struct stat *facts)
{
    selection *chosen = context;
    if (!S_ISREG(facts->st_mode) || !strstr(path + chosen->skipped, chosen->part))
        return;
    test_paths *paths = &chosen->paths;
    if (paths->count == chosen->capacity) {
        chosen->capacity = 2 * chosen->capacity + 16;
        const char **items = test_allocate(chosen->capacity, sizeof *items);
        for (size_t i = 0; i < paths->count; i++)
            items[i] = paths->items[i];
        paths->items = items;
    }
    paths->items[paths->count++] = test_path(path, "");
}

test_paths test_files_in(const char *dir, const char *part)
{
    selection chosen = {.skipped = strlen(dir), .part = part};
    walk(dir, select_one, &chosen);
    return chosen.paths;
}

const char *test_file_in(const char *dir, const char *part)
{
    test_paths paths = test_files_in(dir, part);
    assert_int_equal(paths.count, 1);
    return paths.items[0];
}

static void add_bytes(void *context, const char *path, const struct stat *facts)
{
    (void)path;
    *(uint64_t *)context += S_ISREG(facts->st_mode) ? (uint64_t)facts->st_size : 0;
}

uint64_t test_folder_bytes(const char *dir)
{
    uint64_t bytes = 0;
    walk(dir, add_bytes, &bytes);
    return bytes;
}

test_content test_read_file(const char *path)
{
    int file = open(path, O_RDONLY);
    struct stat facts = {0};
    assert_true(file >= 0 && fstat(file, &facts) == 0);
    test_content content = {test_allocate((size_t)facts.st_size + 1, 1), (size_t)facts.st_size};
    assert_int_equal(read(file, content.bytes, content.length), content.length);
    close(file);
    return content;
}

void test_write_file(const char *path, const void *bytes, size_t length)
{
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    assert_true(file >= 0);
    assert_int_equal(length ? write(file, bytes, length) : 0, length);
    assert_int_equal(ftruncate(file, (off_t)length), 0);
    close(file);
}

void test_flip_bit(const char *path, size_t offset)
{
    test_content content = test_read_file(path);
    assert_true(offset < content.length);
    content.bytes[offset] ^= 4;
    test_write_file(path, content.bytes, content.length);
}

void test_copy_folder(const char *from, const char *to)
{
    size_t mark = test_mark();
    test_paths paths = test_files_in(from, "");
    for (size_t i = 0; i < paths.count; i++) {
        char *path = (char *)test_path(to, paths.items[i] + strlen(from) + 1);
        char *slash = strrchr(path, '/');
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
        test_content content = test_read_file(paths.items[i]);
        test_write_file(path, content.bytes, content.length);
    }
    test_release_to(mark);
}

uint64_t test_folder_hash(const char *dir)
{
    size_t mark = test_mark();
    test_paths paths = test_files_in(dir, "");
    uint64_t hash = 0;
    for (size_t i = 0; i < paths.count; i++) {
        const char *name = paths.items[i] + strlen(dir);
        test_content content = test_read_file(paths.items[i]);
        hash = test_hash_bytes(test_hash_bytes(hash, name, strlen(name)), content.bytes,
                               content.length);
    }
    test_release_to(mark);
    return hash;
}
