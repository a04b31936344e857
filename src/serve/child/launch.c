/* Starts the server's process, with the variables and the key that it is to have. */
#include "serve/child/launch.h"

#include "os/program/places.h"
#include "os/program/start.h"
#include "os/program/text.h"
#include "serve/log.h"

#include <sodium/randombytes.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <strings.h>

bool kvs_is_wrapped(const kvs_flags *flags)
{
    kvs_buffer path = {0};
    bool found = kvs_find_program(flags->command[0], &path);
    const char *name = kvs_file_name(kvs_buffer_text(&path));
    bool bare = strcasecmp(name, "llama-server.exe") == 0 || strcasecmp(name, "llama.exe") == 0;
    kvs_buffer_free(&path);
    return found && !bare;
}

static bool is_configured_with_key(bool of_machine)
{
    kvs_buffer path = {0}, content = {0};
    kvs_add_configuration_path(&path, of_machine);
    kvs_buffer_add_file(&content, kvs_buffer_text(&path));
    const char *text = kvs_buffer_text(&content);
    bool has_key = kvs_has_in_any_case(text, "api-key") || kvs_has_in_any_case(text, "api_key");
    kvs_buffer_free(&path);
    kvs_buffer_free(&content);
    return has_key;
}

bool kvs_may_have_hidden_keys(const kvs_flags *flags)
{
    return kvs_is_wrapped(flags) || is_configured_with_key(true) || is_configured_with_key(false);
}

void kvs_make_private_key(char key[KVS_PRIVATE_KEY_BYTES])
{
    unsigned char random[KVS_PRIVATE_KEY_BYTES / 2];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(key, KVS_PRIVATE_KEY_BYTES, random, sizeof random);
}

bool kvs_launch(kvs_child *child, const char *const *command, const char *private_key,
                const char *output_path)
{
    /* kvstow ends TLS itself. */
    static const char *const taken_over[] = {"LLAMA_ARG_SSL_*_FILE=*", "LLAMA_ARG_PORT=*", NULL};
    static const char *const keys[] = {"LLAMA_API_KEY=*", "LLAMA_ARG_API_KEY_FILE=*", NULL};
    char *const *own = kvs_program_variables();
    size_t count = 0;
    while (own[count])
        count++;
    const char **variables = kvs_allocate(count + 2, sizeof *variables), **next = variables;
    for (; variables && *own; own++)
        if (!kvs_flags_match(*own, taken_over) && !(*private_key && kvs_flags_match(*own, keys)))
            *next++ = *own;
    char key[sizeof "LLAMA_API_KEY=" + KVS_PRIVATE_KEY_BYTES];
    snprintf(key, sizeof key, "LLAMA_API_KEY=%s", private_key);
    if (variables && *private_key)
        *next = key;
    bool started = variables && kvs_child_start(child, command, variables, output_path);
    if (!started)
        kvs_tell("cannot start the server: %s", kvs_message());
    kvs_free(variables);
    return started;
}
