/* The bucket that --shared names. */
#ifndef KVS_CLI_SHARED_H
#define KVS_CLI_SHARED_H

#include "cli/command.h"

#include <kvstow/remote.h>

typedef struct kvs_shared {
    const char *url;
    uint64_t timeout_ms;
    kvstow_remote remote;
} kvs_shared;

#define KVS_NEW_SHARED ((kvs_shared){.timeout_ms = 2000})

/* For a subcommand's table. `help` says what --shared does there. */
#define KVS_SHARED_OPTIONS(shared, help)                                                           \
    kvs_shared_option(&(shared), help), kvs_remote_timeout_option(&(shared))

kvs_option kvs_shared_option(kvs_shared *shared, const char *help);
kvs_option kvs_remote_timeout_option(kvs_shared *shared);

/* Returns an exit code. With a URL it sets the options' `shared`, which kvstow_store_open then
 * takes over. */
int kvs_shared_open(kvs_shared *shared, kvstow_store_options *options);

#endif
