/* Each fault is armed for a moment, and then the store gets time to recover. */
#include "soak/faults.h"

#include "disk/file_hooks.h"
#include "disk/folders.h"
#include "runtime/rig/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ARMED_MS 30
#define CALM_MS 120

#define ANY_OF(array, random) ((array)[test_random_between((random), 0, COUNT_OF(array) - 1)])

static bool fail_files(test_random *random)
{
    static const int errors[] = {EIO, ENOSPC, EMFILE, TEST_SHORT, TEST_STALL};
    static const unsigned calls[] = {TEST_ANY_CALL, TEST_READ, TEST_WRITE, TEST_OPEN,
                                     TEST_RENAME | TEST_REMOVE | TEST_SYNC};
    test_files_fail((test_fault){.calls = ANY_OF(calls, random),
                                 .nth = test_random_between(random, 1, 10),
                                 .for_good = test_random_chance(random, 20),
                                 .error = ANY_OF(errors, random)});
    test_sleep_ms(ARMED_MS);
    return test_files_recover();
}

static bool fail_system(test_random *random)
{
    test_system_fail(TEST_ANY_REQUEST, test_random_between(random, 1, 50),
                     test_random_chance(random, 20));
    test_sleep_ms(ARMED_MS);
    return test_system_recover();
}

/* Below the memory floor, the store gives memory back. */
static bool squeeze_memory(void)
{
    test_system_set_memory(64 * KVS_GIB, KVS_MIB);
    test_sleep_ms(ARMED_MS);
    test_system_set_memory(64 * KVS_GIB, 48 * KVS_GIB);
    return true;
}

static bool fail_runtime(test_random *random)
{
    static const fake_call calls[] = {FAKE_CREATE_STREAM, FAKE_CREATE_EVENT, FAKE_RECORD,
                                      FAKE_WAIT_EVENT,    FAKE_PIN,          FAKE_ALLOCATE,
                                      FAKE_COPY,          FAKE_LAUNCH};
    uint64_t before = rig_ledger().faults_injected;
    gpu->inject(&(fake_fault){.call = ANY_OF(calls, random),
                              .nth = test_random_between(random, 1, 5),
                              .times = test_random_between(random, 1, 3)});
    test_sleep_ms(ARMED_MS);
    gpu->inject(NULL);
    return rig_ledger().faults_injected > before;
}

static bool spoil_a_byte(int file, test_random *random)
{
    off_t bytes = lseek(file, 0, SEEK_END);
    off_t offset = bytes > 0 ? (off_t)test_random_between(random, 0, (uint64_t)bytes - 1) : 0;
    unsigned char byte = 0;
    if (pread(file, &byte, 1, offset) != 1)
        return false;
    byte ^= 0x10;
    return pwrite(file, &byte, 1, offset) == 1;
}

/* The file may be evicted at any moment. */
static bool damage_an_object(const char *dir, test_random *random)
{
    test_paths paths = test_files_in(dir, "objects/");
    if (!paths.count)
        return false;
    const char *path = paths.items[test_random_between(random, 0, paths.count - 1)];
    if (test_random_chance(random, 30))
        return unlink(path) == 0;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return false;
    bool struck = spoil_a_byte(file, random);
    close(file);
    return struck;
}

uint64_t faults_inject_until(uint64_t until_ns, const char *dir, test_random *random)
{
    uint64_t struck = 0;
    while (kvs_now_ns() < until_ns) {
        size_t mark = test_mark();
        uint64_t kind = test_random_between(random, 0, 99);
        struck += kind < 35   ? fail_files(random)
                  : kind < 55 ? fail_system(random)
                  : kind < 58 ? squeeze_memory()
                  : kind < 85 ? fail_runtime(random)
                              : damage_an_object(dir, random);
        test_release_to(mark);
        test_sleep_ms(CALM_MS);
    }
    return struck;
}
