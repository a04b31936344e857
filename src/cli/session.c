/* Opens a store for a subcommand, without ever making one where only a look was asked for. */
#include "cli/session.h"
#include "cli/output.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Subcommands only pass state through, and what exceeds this goes straight to disk. */
#define RAM_BYTES ((uint64_t)128 << 20)
#define MOST_SECRET_BYTES 4096

kvs_option kvs_secret_option(kvs_session *session)
{
    return (kvs_option){"secret-file", KVS_OPTION_TEXT, (void *)&session->secret_file, "FILE",
                        "a file whose bytes are the store's secret, if it has one"};
}

kvs_option kvs_quota_option(kvs_session *session)
{
    return (kvs_option){"disk", KVS_OPTION_BYTES, &session->disk_bytes, "SIZE",
                        "set the folder's quota, such as 64GiB"};
}

typedef enum folder_state {
    HOLDS_STORE,
    IS_EMPTY,
    HOLDS_OTHER_FILES,
    UNREADABLE /* errno says why. */
} folder_state;

static folder_state look_into(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return UNREADABLE;
    folder_state state = IS_EMPTY;
    for (const struct dirent *entry; state != HOLDS_STORE && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (strcmp(name, "kvstow-folder") == 0 || strcmp(name, "kvstow-index.sqlite") == 0)
            state = HOLDS_STORE;
        else if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            state = HOLDS_OTHER_FILES;
    }
    closedir(folder);
    return state;
}

static bool read_secret(const char *path, char secret[MOST_SECRET_BYTES + 1], size_t *bytes)
{
    FILE *file = fopen(path, "rbe");
    *bytes = file ? fread(secret, 1, MOST_SECRET_BYTES + 1, file) : 0;
    bool was_read = file && !ferror(file), fits = *bytes >= 1 && *bytes <= MOST_SECRET_BYTES;
    if (!was_read)
        kvs_say("cannot read the secret from %s: %s", path, strerror(errno));
    else if (!fits)
        kvs_say("the secret in %s must have from 1 to %d bytes", path, MOST_SECRET_BYTES);
    if (file)
        fclose(file);
    return was_read && fits;
}

/* Files are private, so what root wrote there would lock the store's own user out. */
static bool suits_this_user(const char *dir)
{
    char marker[PATH_MAX];
    struct stat facts;
    snprintf(marker, sizeof marker, "%s/kvstow-folder", dir);
    if (geteuid() != 0 || stat(marker, &facts) != 0 || facts.st_uid == 0)
        return true;
    kvs_say("the store in %s belongs to user %u, who could not read what root writes there; run "
            "this as that user: sudo -u '#%u' kvstow ...",
            dir, (unsigned)facts.st_uid, (unsigned)facts.st_uid);
    return false;
}

static int open_store(kvs_session *session)
{
    if (!suits_this_user(session->dir))
        return KVS_EXIT_FAILURE;
    char secret[MOST_SECRET_BYTES + 1];
    kvstow_copier_options copier = {.size = sizeof copier, .backend_name = "host"};
    kvstow_store_options options = {
        .size = sizeof options,
        .ram_bytes = RAM_BYTES,
        .copier = &copier,
        .log = kvs_say_log,
        .log_level = KVSTOW_LOG_WARNING,
        .dir = session->dir,
        .disk_bytes = session->disk_bytes == KVSTOW_NONE ? 0 : session->disk_bytes,
        .secret = session->secret_file ? secret : NULL,
    };
    if (session->secret_file && !read_secret(session->secret_file, secret, &options.secret_bytes))
        return KVS_EXIT_FAILURE;
    return kvs_exit_code(kvstow_store_open(&options, &session->store));
}

int kvs_session_open(kvs_session *session, kvs_absence absence)
{
    if (session->disk_bytes == 0) {
        kvs_say("--disk must be more than 0; 'kvstow purge --all' empties a folder");
        return KVS_EXIT_USAGE;
    }
    bool named = session->dir != NULL;
    session->dir = kvs_resolve_dir(session->dir);
    if (!session->dir)
        return KVS_EXIT_FAILURE;
    folder_state state = look_into(session->dir);
    bool missing = state == UNREADABLE && errno == ENOENT;
    if (state == HOLDS_STORE || absence == KVS_ABSENT_CREATES)
        return open_store(session);
    if (absence == KVS_ABSENT_IS_EMPTY && (state == IS_EMPTY || (missing && !named)))
        return KVS_EXIT_OK;
    if (state == UNREADABLE)
        kvs_say("cannot open the folder %s: %s", session->dir, strerror(errno));
    else
        kvs_say("there is no store in %s; name its folder with --dir", session->dir);
    return KVS_EXIT_FAILURE;
}

int kvs_session_close(kvs_session *session, int code)
{
    if (session->store && code == KVS_EXIT_OK)
        code = kvs_exit_code(kvstow_store_flush(session->store, KVSTOW_FOREVER));
    kvstow_store_close(session->store);
    session->store = NULL;
    return code;
}
