/* Starts the server's process, with the variables and the key that it is to have. */
#ifndef KVS_SERVE_LAUNCH_H
#define KVS_SERVE_LAUNCH_H

#include "os/program/child.h"
#include "serve/child/flags.h"

#define KVS_PRIVATE_KEY_BYTES 49

/* By the names that the server's program has on Windows. */
bool kvs_is_wrapped(const kvs_flags *flags);

/* Whether a wrapper or a config.ini may give the server API keys that kvstow does not see. */
bool kvs_may_have_hidden_keys(const kvs_flags *flags);

/* For a server on a port, which others can reach: a random key that stands in for the user's. The
 * server adds it to any hidden keys, so it would let clients past those. */
void kvs_make_private_key(char key[KVS_PRIVATE_KEY_BYTES]);

/* The key, which may be empty, goes in a variable, since anyone can read a command line. The rest
 * is as for kvs_child_start, but a failure is logged. */
bool kvs_launch(kvs_child *child, const char *const *command, const char *private_key,
                const char *output_path);

#endif
