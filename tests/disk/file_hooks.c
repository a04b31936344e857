/* Wraps every entry of the file table. */
#include "disk/file_hooks.h"

#include "disk/folders.h"
#include "support/children.h"

#include "os/thread.h"

#include <stdio.h>
#include <string.h>

#define MOST_FILES 16384

static kvs_mutex mutex = KVS_MUTEX_INITIALIZER;
static kvs_condition changed;
static kvs_file_table real;
static test_fault fault;
static test_observer observe;
static uint64_t calls, moved_bytes, capacity_bytes;
static bool struck;
static test_quota quota;
static struct {
    char path[512];
    bool direct;
} files[MOST_FILES];

typedef struct call {
    test_call kind;
    const char *path;
    bool fits, keeps_mutex;
    int error;
} call;

static call enter(test_call kind, const char *path, kvs_file file)
{
    kvs_lock(&mutex);
    call made = {.kind = kind, .path = path ? path : files[file].path};
    made.fits = (fault.calls & kind) && (!fault.path_part || strstr(made.path, fault.path_part)) &&
                (!fault.direct_only || (!path && files[file].direct));
    calls += made.fits;
    if (made.fits && fault.nth && (calls == fault.nth || (fault.for_good && calls > fault.nth))) {
        struck = true;
        made.error = fault.error;
        kvs_wake_all(&changed);
    }
    if (made.error == TEST_KILL)
        test_kill_self();
    while (made.error == TEST_STALL && fault.error == TEST_STALL)
        kvs_wait(&changed, &mutex);
    if (made.error == TEST_STALL ||
        (made.error == TEST_SHORT && !(kind & (TEST_READ | TEST_WRITE))))
        made.error = 0;
    made.keeps_mutex = observe;
    if (!made.keeps_mutex)
        kvs_unlock(&mutex);
    return made;
}

static int leave(const call *made, int error, const char *to)
{
    if (made->keeps_mutex) {
        if (!error)
            observe(made->kind, made->path, to);
        kvs_unlock(&mutex);
    }
    return error;
}

static void add_up(void *context, const char *path, const kvs_file_facts *facts)
{
    (void)path;
    test_quota *used = context;
    used->files += facts->is_regular;
    used->bytes += facts->is_regular ? facts->bytes : 0;
}

/* EDQUOT if the file cannot be made, or cannot grow to that length. */
static int check_quota(const char *path, uint64_t length)
{
    kvs_lock(&mutex);
    test_quota most = quota;
    kvs_unlock(&mutex);
    if (!most.dir)
        return 0;
    kvs_file_facts facts = {0};
    bool is_new = real.look_up(path, &facts) == ENOENT;
    bool by_files = is_new && most.files != UINT64_MAX;
    bool by_bytes = length > facts.bytes && most.bytes != UINT64_MAX;
    /* Under Wine a walk takes a good part of a second. */
    test_quota used = {0};
    if (by_files || by_bytes)
        test_walk(most.dir, add_up, &used);
    bool fits = (!by_files || used.files < most.files) &&
                (!by_bytes || used.bytes + length - facts.bytes <= most.bytes);
    return fits ? 0 : EDQUOT;
}

static int open_file(const char *path, unsigned flags, kvs_file *file)
{
    int refusal = flags & KVS_FILE_CREATE ? check_quota(path, 0) : 0;
    if (refusal)
        return refusal;
    call made = enter(TEST_OPEN, path, 0);
    int error = leave(&made, made.error ? made.error : real.open(path, flags, file), NULL);
    kvs_lock(&mutex);
    if (!error) {
        snprintf(files[*file].path, sizeof files[*file].path, "%s", path);
        files[*file].direct = flags & KVS_FILE_DIRECT;
    }
    kvs_unlock(&mutex);
    return error;
}

static int close_file(kvs_file file)
{
    call made = enter(TEST_CLOSE, NULL, file);
    int error = leave(&made, made.error, NULL), close_error = real.close(file);
    return error ? error : close_error;
}

static int move(test_call kind, kvs_file file, uint64_t offset, const kvs_file_span *spans,
                size_t count, uint64_t *moved)
{
    call made = enter(kind, NULL, file);
    kvs_file_span half = {spans->memory, (spans->bytes + 1) / 2};
    bool is_short = made.error == TEST_SHORT;
    *moved = 0;
    int error = made.error > 0
                    ? made.error
                    : (kind == TEST_READ ? real.read : real.write)(
                          file, offset, is_short ? &half : spans, is_short ? 1 : count, moved);
    leave(&made, error, NULL);
    kvs_lock(&mutex);
    moved_bytes += made.fits ? *moved : 0;
    kvs_unlock(&mutex);
    return error;
}

static int read_file(kvs_file file, uint64_t offset, const kvs_file_span *spans, size_t count,
                     uint64_t *moved)
{
    return move(TEST_READ, file, offset, spans, count, moved);
}

static int write_file(kvs_file file, uint64_t offset, const kvs_file_span *spans, size_t count,
                      uint64_t *moved)
{
    uint64_t end = offset;
    for (size_t i = 0; i < count; i++)
        end += spans[i].bytes;
    int refusal = offset == KVS_FILE_NEXT ? 0 : check_quota(files[file].path, end);
    return refusal ? refusal : move(TEST_WRITE, file, offset, spans, count, moved);
}

static int sync_file(kvs_file file)
{
    call made = enter(TEST_SYNC, NULL, file);
    return leave(&made, made.error, NULL);
}

static int sync_folder(const char *path)
{
    call made = enter(TEST_SYNC_FOLDER, path, 0);
    kvs_file_facts facts;
    return leave(&made, made.error ? made.error : real.look_up(path, &facts), NULL);
}

static int resize(kvs_file file, uint64_t bytes)
{
    call made = enter(TEST_RESIZE, NULL, file);
    return leave(&made, made.error ? made.error : real.resize(file, bytes), NULL);
}

static int allocate(kvs_file file, uint64_t bytes)
{
    if (check_quota(files[file].path, bytes))
        return EDQUOT;
    call made = enter(TEST_RESIZE, NULL, file);
    return leave(&made, made.error ? made.error : real.allocate(file, bytes), NULL);
}

static int describe(kvs_file file, kvs_file_facts *facts)
{
    call made = enter(TEST_OTHER_CALL, NULL, file);
    return leave(&made, made.error ? made.error : real.describe(file, facts), NULL);
}

static int look_up(const char *path, kvs_file_facts *facts)
{
    call made = enter(TEST_OTHER_CALL, path, 0);
    return leave(&made, made.error ? made.error : real.look_up(path, facts), NULL);
}

static int rename_file(const char *from, const char *to)
{
    call made = enter(TEST_RENAME, from, 0);
    return leave(&made, made.error ? made.error : real.rename(from, to), to);
}

static int remove_file(const char *path)
{
    call made = enter(TEST_REMOVE, path, 0);
    return leave(&made, made.error ? made.error : real.remove(path), NULL);
}

static int make_folder(const char *path)
{
    call made = enter(TEST_OTHER_CALL, path, 0);
    return leave(&made, made.error ? made.error : real.make_folder(path), NULL);
}

/* The visitor may make calls of its own. */
static int list(const char *path, kvs_name_fn visit, void *context)
{
    call made = enter(TEST_OTHER_CALL, path, 0);
    return leave(&made, made.error, NULL) ? made.error : real.list(path, visit, context);
}

static int free_bytes(const char *path, uint64_t *bytes)
{
    kvs_lock(&mutex);
    uint64_t capacity = capacity_bytes;
    kvs_unlock(&mutex);
    call made = enter(TEST_OTHER_CALL, path, 0);
    int error = leave(&made, made.error ? made.error : real.free_bytes(path, bytes), NULL);
    if (capacity)
        *bytes = capacity - kvs_min(capacity, test_folder_bytes(path));
    return error;
}

static int try_lock(kvs_file file)
{
    call made = enter(TEST_OTHER_CALL, NULL, file);
    return leave(&made, made.error ? made.error : real.try_lock(file), NULL);
}

static int claim_file(const char *path, kvs_life_sign *claim)
{
    if (check_quota(path, 0))
        return EDQUOT;
    call made = enter(TEST_CLAIM, path, 0);
    return leave(&made, made.error ? made.error : real.claim(path, claim), NULL);
}

void test_files_reset(void)
{
    if (!real.open) {
        kvs_condition_init(&changed);
        real = kvs_files;
        kvs_files = (kvs_file_table){open_file,   close_file,  read_file,   write_file, sync_file,
                                     resize,      allocate,    describe,    look_up,    rename_file,
                                     remove_file, make_folder, sync_folder, list,       free_bytes,
                                     try_lock,    claim_file};
    }
    test_files_fail((test_fault){0});
    test_files_observe(NULL);
    test_files_set_capacity(0);
    test_files_set_quota((test_quota){0});
}

void test_files_fail(test_fault next)
{
    kvs_lock(&mutex);
    fault = next;
    calls = moved_bytes = 0;
    struck = false;
    kvs_wake_all(&changed);
    kvs_unlock(&mutex);
}

bool test_files_recover(void)
{
    kvs_lock(&mutex);
    bool result = struck;
    fault = (test_fault){0};
    kvs_wake_all(&changed);
    kvs_unlock(&mutex);
    return result;
}

static uint64_t read_counter(const uint64_t *counter)
{
    kvs_lock(&mutex);
    uint64_t value = *counter;
    kvs_unlock(&mutex);
    return value;
}

uint64_t test_files_calls(void)
{
    return read_counter(&calls);
}

uint64_t test_files_bytes(void)
{
    return read_counter(&moved_bytes);
}

void test_files_wait_for_stall(void)
{
    kvs_lock(&mutex);
    while (!struck)
        kvs_wait(&changed, &mutex);
    kvs_unlock(&mutex);
}

void test_files_set_capacity(uint64_t bytes)
{
    kvs_lock(&mutex);
    capacity_bytes = bytes;
    kvs_unlock(&mutex);
}

void test_files_set_quota(test_quota next)
{
    kvs_lock(&mutex);
    quota = next;
    kvs_unlock(&mutex);
}

void test_files_observe(test_observer observer)
{
    kvs_lock(&mutex);
    observe = observer;
    kvs_unlock(&mutex);
}
