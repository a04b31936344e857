/* The store that a subcommand opens on a folder, and the options that name it. */
#ifndef KVS_CLI_SESSION_H
#define KVS_CLI_SESSION_H

#include "cli/folder.h"

#include <kvstow/folder.h>

typedef struct kvs_session {
    const char *dir;
    const char *secret_file;
    uint64_t disk_bytes; /* KVSTOW_NONE: the folder's own quota. */
    kvstow_store *store;
} kvs_session;

#define KVS_NEW_SESSION ((kvs_session){.disk_bytes = KVSTOW_NONE})

/* For the table of every subcommand that opens a store. */
#define KVS_SESSION_OPTIONS(session) kvs_dir_option(&(session).dir), kvs_secret_option(&(session))

kvs_option kvs_secret_option(kvs_session *session);
kvs_option kvs_quota_option(kvs_session *session);

/* What to do when no store is there yet. */
typedef enum kvs_absence {
    KVS_ABSENT_FAILS,
    KVS_ABSENT_IS_EMPTY, /* An empty folder, or a default one not yet made, leaves `store` NULL. */
    KVS_ABSENT_CREATES
} kvs_absence;

/* Returns an exit code. `dir` is then the folder in use. */
int kvs_session_open(kvs_session *session, kvs_absence absence);

/* Flushes and closes the store. Returns `code`, or the flush's failure if `code` is success. */
int kvs_session_close(kvs_session *session, int code);

#endif
