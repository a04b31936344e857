/* kvstow purge: drops poisoned state with all that descends from it. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"

#define UNSET UINT64_MAX

static kvstow_status purge_all(kvstow_store *store)
{
    kvstow_listing *listing = NULL;
    kvstow_status status = kvstow_folder_list(store, &listing);
    for (size_t i = 0; status == KVSTOW_OK && i < kvstow_listing_layout_count(listing); i++) {
        kvstow_listed_layout layout = {.size = sizeof layout};
        status = kvstow_listing_get_layout(listing, i, &layout);
        if (status == KVSTOW_OK)
            status = kvstow_folder_purge_layout(store, layout.id);
        if (status == KVSTOW_MISS) /* Another process was first. */
            status = KVSTOW_OK;
    }
    kvstow_listing_release(listing);
    return status;
}

static int run(int argc, char **argv)
{
    const kvs_command *command = &kvs_command_purge;
    kvs_session session = KVS_NEW_SESSION;
    uint64_t position = UNSET;
    const char *layout = NULL;
    bool all = false;
    const kvs_option options[] = {
        KVS_SESSION_OPTIONS(session),
        {"from", KVS_OPTION_NUMBER, &position, "TOKEN", "with an ID: the first token to drop"},
        {"layout", KVS_OPTION_TEXT, (void *)&layout, "ID", "drop all of one model's layout"},
        {"all", KVS_OPTION_FLAG, &all, NULL, "drop everything in the folder"},
        {0},
    };
    kvs_operands id;
    int code;
    if (!kvs_parse_options(command, options, argc, argv, &id, &code))
        return code;
    /* --from has no default: 0 would take every conversation with the same system prompt. */
    if (id.count + (layout != NULL) + all != 1 || id.count != (position != UNSET))
        return kvs_usage_error(command, "purge needs one of: ID --from TOKEN, --layout ID, --all");
    code = kvs_session_open(&session, KVS_ABSENT_FAILS);
    if (session.store && all)
        code = kvs_exit_code(purge_all(session.store));
    else if (session.store && layout)
        code = kvs_exit_code(kvstow_folder_purge_layout(session.store, layout));
    else if (session.store)
        code = kvs_exit_code(kvstow_folder_purge(session.store, id.words[0], position));
    return kvs_session_close(&session, code);
}

const kvs_command kvs_command_purge = {
    .name = "purge",
    .summary = "drop bad state, with all that was computed from it",
    .operands = "[ID]",
    .description = "Drops a conversation's state from a token on, counted from 0, with every\n"
                   "conversation that branches off later, pinned or not. Engines that use the\n"
                   "folder drop their copies in RAM at their next find.",
    .example = "kvstow purge 3fa9c2d1 --from 12000",
    .most_operands = 1,
    .run = run,
};
