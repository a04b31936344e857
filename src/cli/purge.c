/* kvstow purge: drops poisoned state with all that descends from it. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"

#include <string.h>
#include <strings.h>

#define UNSET UINT64_MAX

static kvstow_status purge_folder(kvstow_store *store)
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

static bool is_named(const kvstow_listed_layout *layout, const char *id)
{
    return !id || (strlen(id) >= 4 && strncasecmp(layout->id, id, strlen(id)) == 0);
}

static size_t count_named(const kvstow_listing *listing, const char *id)
{
    size_t count = 0;
    for (size_t i = 0; i < kvstow_listing_layout_count(listing); i++) {
        kvstow_listed_layout layout = {.size = sizeof layout};
        count +=
            kvstow_listing_get_layout(listing, i, &layout) == KVSTOW_OK && is_named(&layout, id);
    }
    return count;
}

static int purge_named(kvstow_store *store, const kvstow_listing *listing, const char *id)
{
    int code = KVS_EXIT_OK;
    for (size_t i = 0; i < kvstow_listing_layout_count(listing); i++) {
        kvstow_listed_layout layout = {.size = sizeof layout};
        if (kvstow_listing_get_layout(listing, i, &layout) != KVSTOW_OK || !is_named(&layout, id))
            continue;
        if (layout.layout && kvstow_purge(store, layout.layout, NULL, 0) == KVSTOW_OK)
            continue;
        kvs_say("cannot purge the layout %s: %s", layout.id,
                layout.layout ? kvstow_message()
                              : "the bucket lacks its description; use a folder that has it");
        code = KVS_EXIT_FAILURE;
    }
    return code;
}

/* The bucket has layouts that this machine has never used. A NULL `id` means all. */
static int purge_bucket(const kvs_cli_session *session, const char *id)
{
    kvstow_listing *listing = NULL;
    int code = kvs_exit_code(kvstow_remote_list(session->store, &listing));
    if (code == KVS_EXIT_OK && id && count_named(listing, id) != 1) {
        kvs_say("%s in %s fit the ID %s; give 4 or more digits that fit one",
                kvs_format_count(count_named(listing, id), "layout").text, session->shared.url, id);
        code = KVS_EXIT_FAILURE;
    }
    if (code == KVS_EXIT_OK)
        code = purge_named(session->store, listing, id);
    kvstow_listing_release(listing);
    return code;
}

static int purge_layouts(const kvs_cli_session *session, const char *id)
{
    kvstow_status status = KVSTOW_MISS;
    if (session->has_folder)
        status = id ? kvstow_folder_purge_layout(session->store, id) : purge_folder(session->store);
    if (session->shared.url && (status == KVSTOW_MISS || (status == KVSTOW_OK && !id)))
        return purge_bucket(session, id);
    return kvs_exit_code(status);
}

static int run(int argc, char **argv)
{
    const kvs_command *command = &kvs_command_purge;
    kvs_cli_session session = KVS_NEW_SESSION;
    uint64_t position = UNSET;
    const char *layout = NULL;
    bool all = false;
    const kvs_option options[] = {
        KVS_SESSION_OPTIONS(session),
        KVS_SHARED_OPTIONS(session.shared, "purge the bucket s3://BUCKET/PREFIX too"),
        {"from", KVS_OPTION_NUMBER, &position, "TOKEN", "with an ID: the first token to drop"},
        {"layout", KVS_OPTION_TEXT, (void *)&layout, "ID", "drop all of one model's layout"},
        {"all", KVS_OPTION_FLAG, &all, NULL, "drop everything"},
        {0},
    };
    kvs_operands id;
    int code;
    if (!kvs_parse_options(command, options, argc, argv, &id, &code))
        return code;
    /* --from has no default: 0 would take every conversation with the same system prompt. */
    if (id.count + (layout != NULL) + all != 1 || id.count != (position != UNSET))
        return kvs_usage_error(command, "purge needs one of: ID --from TOKEN, --layout ID, --all");
    code = kvs_cli_session_open(&session, session.shared.url && !id.count ? KVS_ABSENT_IS_EMPTY
                                                                          : KVS_ABSENT_FAILS);
    if (session.store && !id.count)
        code = purge_layouts(&session, layout);
    else if (session.store)
        code = kvs_exit_code(kvstow_folder_purge(session.store, id.words[0], position));
    return kvs_cli_session_close(&session, code);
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
