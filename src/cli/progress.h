/* A progress bar on standard error, drawn only on a terminal. */
#ifndef KVS_CLI_PROGRESS_H
#define KVS_CLI_PROGRESS_H

#include <stdint.h>

/* Names the work, and lets Ctrl-C cancel it. There is one bar at a time. */
void kvs_progress_begin(const char *label);

/* A kvstow_progress_fn. It ignores `context`. */
int kvs_progress_update(void *context, uint64_t done_bytes, uint64_t total_bytes);

/* Erases the bar, at the end or before other output. The next update draws it again. */
void kvs_progress_clear(void);

#endif
