/* kvstow pin and kvstow unpin: keep a prefix from eviction, and let it go again. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"

typedef kvstow_status change_fn(kvstow_store *store, const char *id, uint64_t tokens);

static int change_pin(const kvs_command *command, change_fn *change, int argc, char **argv)
{
    const uint64_t whole = UINT64_MAX;
    kvs_cli_session session = KVS_NEW_SESSION;
    uint64_t tokens = whole;
    const kvs_option options[] = {
        KVS_SESSION_OPTIONS(session),
        {"tokens", KVS_OPTION_NUMBER, &tokens, "N", "only the first N tokens (default: all)"},
        {0},
    };
    kvs_operands id;
    int code;
    if (!kvs_parse_options(command, options, argc, argv, &id, &code))
        return code;
    if (tokens == 0)
        return kvs_usage_error(command, "--tokens must be at least 1");
    code = kvs_cli_session_open(&session, KVS_ABSENT_FAILS);
    if (session.store)
        code = kvs_exit_code(change(session.store, id.words[0], tokens == whole ? 0 : tokens));
    return kvs_cli_session_close(&session, code);
}

static int run_pin(int argc, char **argv)
{
    return change_pin(&kvs_command_pin, kvstow_folder_pin, argc, argv);
}

static int run_unpin(int argc, char **argv)
{
    return change_pin(&kvs_command_unpin, kvstow_folder_unpin, argc, argv);
}

const kvs_command kvs_command_pin = {
    .name = "pin",
    .summary = "keep a conversation, or its beginning, from eviction",
    .operands = "ID",
    .description =
        "Keeps a conversation, or a prefix such as its system prompt, from eviction and\n"
        "from 'kvstow rm'. A pinned prefix is listed with an ID of its own. With a\n"
        "hybrid or recurrent model, the prefix must end at a checkpoint.",
    .example = "kvstow pin 3fa9c2d1 --tokens 8000",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_pin,
};

const kvs_command kvs_command_unpin = {
    .name = "unpin",
    .summary = "let a pinned prefix be evicted again",
    .operands = "ID",
    .description = "Takes a pin away. The state stays until it is evicted or removed.",
    .example = "kvstow unpin 3fa9c2d1",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_unpin,
};
