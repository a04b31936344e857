/* kvstow rm: removes conversations. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"

#include <limits.h>

static int run(int argc, char **argv)
{
    kvs_cli_session session = KVS_NEW_SESSION;
    const kvs_option options[] = {
        KVS_SESSION_OPTIONS(session),
        KVS_SHARED_OPTIONS(session.shared, "remove from the bucket s3://BUCKET/PREFIX too"),
        {0}};
    kvs_operands ids;
    int code;
    if (!kvs_parse_options(&kvs_command_rm, options, argc, argv, &ids, &code))
        return code;
    code = kvs_cli_session_open(&session, KVS_ABSENT_FAILS);
    for (int i = 0; session.store && i < ids.count; i++) {
        if (kvstow_folder_remove(session.store, ids.words[i]) != KVSTOW_OK) {
            kvs_say("cannot remove %s: %s", ids.words[i], kvstow_message());
            code = KVS_EXIT_FAILURE;
        }
    }
    return kvs_cli_session_close(&session, code);
}

const kvs_command kvs_command_rm = {
    .name = "rm",
    .summary = "remove conversations",
    .operands = "ID...",
    .description = "Removes what only these conversations use, their earlier turns included. What\n"
                   "another conversation, a pin or a running engine needs stays.",
    .example = "kvstow rm 3fa9c2d1 b07e",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
