/* The built-in back ends. */
#ifndef KVS_BACKEND_BUILTIN_H
#define KVS_BACKEND_BUILTIN_H

#include <kvstow/backend.h>

#include <stdbool.h>

/* Each resolves its runtime's symbols once, but does not start the runtime. Without `load` it only
 * takes a library that the process has loaded. A failure is KVSTOW_UNAVAILABLE with the reason as
 * the message, and is not remembered: the engine may load its runtime later. Thread-safe. */
kvstow_status kvs_cuda_backend(bool load, const kvstow_backend **backend);
kvstow_status kvs_hip_backend(bool load, const kvstow_backend **backend);
kvstow_status kvs_host_backend(bool load, const kvstow_backend **backend);

#endif
