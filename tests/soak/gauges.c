/* Reads the gauges from /proc, the fake runtime's ledger and the folder. */
#include "soak/gauges.h"

#include "disk/folders.h"
#include "runtime/rig/rig.h"

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_BOUNCE_BYTES (512 * KVS_MIB) /* Two copiers on two devices. */

static const struct {
    const char *name;
    uint64_t noise;
} gauges[GAUGES] = {
    [GAUGE_RSS_KIB] = {"RSS KiB", 4096},       [GAUGE_HEAP_KIB] = {"heap KiB", 512},
    [GAUGE_DESCRIPTORS] = {"descriptors", 2},  [GAUGE_THREADS] = {"threads", 2},
    [GAUGE_GPU_HANDLES] = {"GPU handles", 16}, [GAUGE_FOLDER_KIB] = {"folder KiB", 1024},
    [GAUGE_FOLDER_FILES] = {"files", 200},
};

static uint64_t count_entries(const char *path)
{
    DIR *folder = opendir(path);
    assert_non_null(folder);
    uint64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static uint64_t resident_bytes(void)
{
    char line[128], *second_field = NULL;
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    assert_true(strtoull(line, &second_field, 10) > 0);
    return strtoull(second_field, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

reading gauges_read(const char *dir, uint64_t bounce_bytes)
{
    assert_true(bounce_bytes <= MOST_BOUNCE_BYTES);
    size_t mark = test_mark();
    struct mallinfo2 heap = mallinfo2();
    reading now = {{[GAUGE_RSS_KIB] = (resident_bytes() - bounce_bytes) / KVS_KIB,
                    [GAUGE_HEAP_KIB] = (heap.uordblks + heap.hblkhd) / KVS_KIB,
                    [GAUGE_DESCRIPTORS] = count_entries("/proc/self/fd"),
                    [GAUGE_THREADS] = count_entries("/proc/self/task"),
                    [GAUGE_GPU_HANDLES] = rig_live_handles(),
                    [GAUGE_FOLDER_KIB] = test_folder_bytes(dir) / KVS_KIB,
                    [GAUGE_FOLDER_FILES] = test_files_in(dir, "").count}};
    test_release_to(mark);
    return now;
}

void gauges_print(const reading *now)
{
    for (size_t i = 0; i < GAUGES; i++)
        printf(", %" PRIu64 " %s", now->values[i], gauges[i].name);
}

bool gauges_stayed_flat(const reading *readings, size_t count)
{
    bool flat = true;
    for (size_t i = 0; i < GAUGES; i++) {
        uint64_t early = 0, late = UINT64_MAX;
        for (size_t step = 0; step < count / 4; step++) {
            early = kvs_max(early, readings[count / 4 + step].values[i]);
            late = kvs_min(late, readings[count - 1 - step].values[i]);
        }
        if (late > early + gauges[i].noise) {
            print_error("%s grew from %" PRIu64 " to %" PRIu64 "\n", gauges[i].name, early, late);
            flat = false;
        }
    }
    return flat;
}
