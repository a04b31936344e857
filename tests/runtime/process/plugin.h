/* An engine's plug-in that uses kvstow, for a process that loads and unloads it. */
#ifndef TESTS_RUNTIME_PLUGIN_H
#define TESTS_RUNTIME_PLUGIN_H

#include "runtime/fake/fake_gpu.h"

#include <kvstow/status.h>

/* It has one copier and one store, and its work goes after `stream` on device 0. */
typedef struct plugin {
    kvstow_status (*open)(const fake_gpu *gpu);
    void (*close)(void);
    kvstow_status (*copy)(void *stream);
    kvstow_status (*park)(void *stream);
    /* Queues a copy and starts a park, and waits for neither. */
    kvstow_status (*start)(void *stream);
} plugin;

/* The symbol "plugin_get". */
typedef const plugin *(*plugin_get_fn)(void);

#endif
