/* The llama-server front: runs the server as a child and gives it a prompt cache that lasts. */
#ifndef KVS_SERVE_SERVE_H
#define KVS_SERVE_SERVE_H

#include <kvstow/status.h>

typedef struct kvs_serve_options {
    char *const *command; /* The server and its arguments, ended by NULL. */
    const char *dir;
    const char *scratch; /* Default: /dev/shm. */
    uint64_t ram_bytes;  /* The store and scratch files together. Zero: the store's default. */
    uint64_t disk_bytes;
    kvstow_log_fn log;
} kvs_serve_options;

/* Serves until SIGTERM, SIGINT or SIGHUP. KVSTOW_INVALID means that the command was refused. Every
 * failure has been logged. */
kvstow_status kvs_serve(const kvs_serve_options *options);

#endif
