/* The folder that a subcommand works on. */
#ifndef KVS_CLI_FOLDER_H
#define KVS_CLI_FOLDER_H

#include "cli/command.h"

/* The --dir option, for a subcommand's table. */
kvs_option kvs_dir_option(const char **dir);

/* `given` unless it is NULL; else $KVSTOW_DIR; else kvstow in the XDG cache folder. It lasts until
 * the next call. NULL, after saying why, if there is none. */
const char *kvs_resolve_dir(const char *given);

#endif
