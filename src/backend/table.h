/* Finds and checks back-end tables. */
#ifndef KVS_BACKEND_TABLE_H
#define KVS_BACKEND_TABLE_H

#include <kvstow/backend.h>

#include <stdbool.h>

/* Copies a caller's table, and refuses one that lacks an entry. */
kvstow_status kvs_backend_read(kvstow_backend *ours, const kvstow_backend *theirs);

/* The GPU runtime that the process has loaded. It neither loads nor starts one. */
kvstow_status kvs_backend_find_loaded(const kvstow_backend **backend);

/* A device that the process is known to work with. It starts nothing. */
bool kvs_backend_find_used_device(const kvstow_backend *backend, uint32_t *device);

/* Starts the runtime, and refuses an ordinal that it does not have. */
kvstow_status kvs_backend_check_device(const kvstow_backend *backend, uint32_t device);

/* Never NULL. */
const char *kvs_backend_error_name(const kvstow_backend *backend, int code);

#endif
