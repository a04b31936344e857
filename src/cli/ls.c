/* kvstow ls: the conversations in a folder or a bucket, by model. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define COLUMNS "  %-16s %9s %11s %11s  %s%s\n"

static kvs_short_text format_time(uint64_t seconds)
{
    kvs_short_text when = {"?"};
    struct tm local;
    if (localtime_r(&(time_t){(time_t)seconds}, &local))
        strftime(when.text, sizeof when.text, "%Y-%m-%d %H:%M", &local);
    return when;
}

static void print_layout(const kvstow_listed_layout *layout)
{
    char name[256];
    snprintf(name, sizeof name, "%s", *layout->name ? layout->name : "(unnamed)");
    printf("%s (layout %s", kvs_make_printable(name), layout->id);
    if (layout->shard_count > 1)
        printf(", shard %" PRIu64 " of %" PRIu64, layout->shard_index, layout->shard_count);
    if (layout->generation)
        printf(", generation %" PRIu64, layout->generation);
    printf("): %s in %s\n", kvs_format_bytes(layout->bytes).text,
           kvs_format_count(layout->conversations, "conversation").text);
    printf(COLUMNS, "ID", "TOKENS", "OWN", "SHARED", "LAST USE", "");
}

static void print_conversation(const kvstow_listed_conversation *conversation)
{
    char tokens[24];
    snprintf(tokens, sizeof tokens, "%" PRIu64, conversation->tokens);
    printf(COLUMNS, conversation->id, tokens, kvs_format_bytes(conversation->own_bytes).text,
           kvs_format_bytes(conversation->shared_bytes).text,
           format_time(conversation->last_use).text, conversation->pinned ? "  pinned" : "");
}

static json_t *describe(const kvstow_listed_conversation *conversation,
                        const kvstow_listed_layout *layout)
{
    json_t *object =
        json_pack("{ss so ss sb}", "id", conversation->id, "model", kvs_json_text(layout->name),
                  "layout", layout->id, "pinned", conversation->pinned != 0);
    const kvs_json_number numbers[] = {
        {"generation", layout->generation},           {"shard_index", layout->shard_index},
        {"shard_count", layout->shard_count},         {"tokens", conversation->tokens},
        {"checkpoints", conversation->checkpoints},   {"own_bytes", conversation->own_bytes},
        {"shared_bytes", conversation->shared_bytes}, {"last_use", conversation->last_use},
    };
    return kvs_json_add_numbers(object, numbers, KVS_COUNT_OF(numbers));
}

/* Adds to `array`, or prints if that is NULL. */
static kvstow_status list(const kvstow_listing *listing, json_t *array)
{
    uint64_t last_layout = UINT64_MAX;
    for (size_t i = 0; listing && i < kvstow_listing_conversation_count(listing); i++) {
        kvstow_listed_conversation conversation = {.size = sizeof conversation};
        kvstow_listed_layout layout = {.size = sizeof layout};
        kvstow_status status = kvstow_listing_get_conversation(listing, i, &conversation);
        if (status == KVSTOW_OK)
            status = kvstow_listing_get_layout(listing, conversation.layout_index, &layout);
        if (status != KVSTOW_OK)
            return status;
        if (array) {
            json_array_append_new(array, describe(&conversation, &layout));
            continue;
        }
        if (conversation.layout_index != last_layout) {
            fputs(i ? "\n" : "", stdout);
            print_layout(&layout);
        }
        last_layout = conversation.layout_index;
        print_conversation(&conversation);
    }
    return KVSTOW_OK;
}

static int show(const kvs_cli_session *session, bool json)
{
    kvstow_listing *listing = NULL;
    json_t *array = json ? json_array() : NULL;
    kvstow_status status = KVSTOW_OK;
    if (session->store)
        status = (session->shared.url ? kvstow_remote_list : kvstow_folder_list)(session->store,
                                                                                 &listing);
    int code = kvs_exit_code(status == KVSTOW_OK ? list(listing, array) : status);
    if (code == KVS_EXIT_OK && json)
        code = kvs_print_json(json_incref(array));
    else if (code == KVS_EXIT_OK && (!listing || !kvstow_listing_conversation_count(listing)))
        kvs_say("no conversations in %s", session->dir);
    json_decref(array);
    kvstow_listing_release(listing);
    return code;
}

static int run(int argc, char **argv)
{
    kvs_cli_session session = KVS_NEW_SESSION;
    bool json = false;
    const kvs_option options[] = {
        KVS_SESSION_OPTIONS(session),
        KVS_SHARED_OPTIONS(session.shared, "list the bucket s3://BUCKET/PREFIX, not the folder"),
        kvs_json_option(&json),
        {0}};
    int code;
    if (!kvs_parse_options(&kvs_command_ls, options, argc, argv, NULL, &code))
        return code;
    code = kvs_cli_session_open_either(&session, KVS_ABSENT_IS_EMPTY);
    return kvs_cli_session_close(&session, code == KVS_EXIT_OK ? show(&session, json) : code);
}

const kvs_command kvs_command_ls = {
    .name = "ls",
    .summary = "list the stored conversations, by model",
    .description =
        "Lists the stored conversations by model, the last used first. OWN is what only\n"
        "that conversation uses, and SHARED is the rest of what it rests on. Other\n"
        "commands take an ID, or its first 4 or more digits.",
    .example = "kvstow ls --dir /var/cache/kvstow",
    .run = run,
};
