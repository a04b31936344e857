/* kvstow serve: runs llama-server behind a prompt cache that survives restarts. */
#include "serve/serve.h"
#include "cli/commands.h"
#include "cli/folder.h"
#include "cli/output.h"

#include <limits.h>

static int run(int argc, char **argv)
{
    kvs_serve_options serve = {.log = kvs_say_log};
    const kvs_option options[] = {
        kvs_dir_option(&serve.dir),
        {"ram", KVS_OPTION_BYTES, &serve.ram_bytes, "SIZE",
         "RAM for state and scratch files (default: a quarter of memory)"},
        {"disk", KVS_OPTION_BYTES, &serve.disk_bytes, "SIZE",
         "the folder's quota (default: the last one, or 64G)"},
        {"scratch", KVS_OPTION_TEXT, &serve.scratch, "DIR",
         "where state passes through (default: /dev/shm)"},
        {0}};
    kvs_operands operands;
    int code;
    if (!kvs_parse_options(&kvs_command_serve, options, argc, argv, &operands, &code))
        return code;
    serve.command = operands.words;
    serve.dir = kvs_resolve_dir(serve.dir);
    if (!serve.dir)
        return KVS_EXIT_USAGE;
    kvstow_status status = kvs_serve(&serve);
    if (status == KVSTOW_OK)
        return KVS_EXIT_OK;
    return status == KVSTOW_INVALID ? KVS_EXIT_USAGE : KVS_EXIT_FAILURE;
}

const kvs_command kvs_command_serve = {
    .name = "serve",
    .summary = "run llama-server with a prompt cache that survives restarts",
    .operands = "-- llama-server [ARGUMENTS]",
    .description =
        "Runs llama-server as a child, listens on its --host and --port, and passes every\n"
        "route through. Conversations are parked in RAM and on disk, and resumed when a\n"
        "prompt begins as one of them does. SIGTERM or Ctrl-C parks what is live and stops.",
    .example = "kvstow serve --disk 100G -- llama-server -m model.gguf --port 8080",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
