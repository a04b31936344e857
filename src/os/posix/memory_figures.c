/* Reads how much memory is free on Linux, under the tightest limit of any enclosing cgroup. */
#include "os/memory.h"
#include "os/posix/posix.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT_BYTES 8192
#define PATH_BYTES 1024

/* A reading opens a dozen files, which takes longer than all else in the start of a small park. */
#define LASTING_MS 10

typedef struct cgroup_version {
    const char *controller; /* As /proc/self/cgroup lists it. */
    const char *mount;
    /* Beyond memory.max a process is killed, and beyond memory.high it is slowed to a crawl. */
    const char *limits[2];
    const char *usage, *inactive_files, *active_files;
} cgroup_version;

static const cgroup_version versions[] = {
    {"",
     "/sys/fs/cgroup",
     {"memory.max", "memory.high"},
     "memory.current",
     "\ninactive_file ",
     "\nactive_file "},
    {"memory",
     "/sys/fs/cgroup/memory",
     {"memory.limit_in_bytes"},
     "memory.usage_in_bytes",
     "\ntotal_inactive_file ",
     "\ntotal_active_file "},
};

static bool read_text(const char *folder, const char *name, char text[TEXT_BYTES])
{
    char path[PATH_BYTES];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_BYTES)
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, TEXT_BYTES - 1);
    close(file);
    if (length <= 0)
        return false;
    text[length] = '\0';
    return true;
}

static bool number_after(const char *text, const char *label, uint64_t *number)
{
    const char *at = strstr(text, label);
    if (!at)
        return false;
    at += strlen(label);
    char *end = NULL;
    *number = strtoull(at, &end, 10);
    return end != at;
}

static void apply_limit(const cgroup_version *version, const char *folder,
                        kvs_memory_figures *figures)
{
    char text[TEXT_BYTES];
    uint64_t limit = UINT64_MAX, usage = 0, inactive = 0, active = 0;
    for (size_t i = 0; i < KVS_COUNT_OF(version->limits) && version->limits[i]; i++) {
        uint64_t bytes = 0;
        if (read_text(folder, version->limits[i], text) && number_after(text, "", &bytes))
            limit = kvs_min(limit, bytes);
    }
    if (limit > (uint64_t)INT64_MAX / 2)
        return;
    figures->total_bytes = kvs_min(figures->total_bytes, limit);
    figures->available_bytes = kvs_min(figures->available_bytes, limit);
    if (!read_text(folder, version->usage, text) || !number_after(text, "", &usage) ||
        !read_text(folder, "memory.stat", text))
        return;
    /* The page cache is charged to the group, but gives way, as MemAvailable also assumes. */
    number_after(text, version->inactive_files, &inactive);
    number_after(text, version->active_files, &active);
    usage -= kvs_min(usage, inactive + active);
    figures->available_bytes = kvs_min(figures->available_bytes, limit - kvs_min(limit, usage));
}

/* The path in the line "ID:CONTROLLER,CONTROLLER:PATH" that has the controller, or NULL. */
static const char *find_group(const char *membership, const char *controller)
{
    for (const char *line = membership; *line; line += *line == '\n') {
        const char *name = line + strcspn(line, ":\n");
        bool found = false;
        for (char separator = ':'; *name == separator; separator = ',') {
            size_t length = strcspn(++name, ",:\n");
            found |= length == strlen(controller) && strncmp(name, controller, length) == 0;
            name += length;
        }
        if (found && *name == ':')
            return name + 1;
        line += strcspn(line, "\n");
    }
    return NULL;
}

static void apply_cgroups(const char *root, const cgroup_version *version, const char *membership,
                          kvs_memory_figures *figures)
{
    const char *group = find_group(membership, version->controller);
    if (!group)
        return;
    char folder[PATH_BYTES];
    if (snprintf(folder, sizeof folder, "%s%s%.*s", root, version->mount, (int)strcspn(group, "\n"),
                 group) >= PATH_BYTES)
        return;
    size_t mount_length = strlen(root) + strlen(version->mount);
    for (;;) {
        apply_limit(version, folder, figures);
        char *slash = strrchr(folder + mount_length, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
}

bool kvs_posix_read_memory(const char *root, kvs_memory_figures *figures)
{
    char text[TEXT_BYTES];
    uint64_t total_kib = 0, available_kib = 0;
    if (!read_text(root, "proc/meminfo", text) || !number_after(text, "MemTotal:", &total_kib) ||
        !number_after(text, "MemAvailable:", &available_kib))
        return false;
    figures->total_bytes = total_kib * KVS_KIB;
    figures->available_bytes = available_kib * KVS_KIB;
    figures->lasting_ms = LASTING_MS;
    if (read_text(root, "proc/self/cgroup", text)) {
        for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
            apply_cgroups(root, &versions[i], text, figures);
    }
    return true;
}
