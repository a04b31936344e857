/* Opens the bucket that --shared names. */
#include "cli/shared.h"
#include "cli/output.h"

#include <kvstow/s3.h>

kvs_option kvs_shared_option(kvs_shared *shared, const char *help)
{
    return (kvs_option){"shared", KVS_OPTION_TEXT, (void *)&shared->url, "URL", help};
}

kvs_option kvs_remote_timeout_option(kvs_shared *shared)
{
    return (kvs_option){"remote-timeout", KVS_OPTION_NUMBER, &shared->timeout_ms, "MS",
                        "how long to wait for the bucket (default: 2000)"};
}

int kvs_shared_open(kvs_shared *shared, kvstow_store_options *options)
{
    if (!shared->url)
        return KVS_EXIT_OK;
    if (shared->timeout_ms == 0) {
        kvs_say("--remote-timeout must be more than 0 milliseconds");
        return KVS_EXIT_USAGE;
    }
    kvstow_s3_options s3 = {.size = sizeof s3, .url = shared->url};
    shared->remote = (kvstow_remote){.size = sizeof shared->remote};
    kvstow_status status = kvstow_s3_open(&s3, &shared->remote);
    if (status != KVSTOW_OK) {
        kvs_say("--shared: %s", kvstow_s3_message());
        return status == KVSTOW_INVALID ? KVS_EXIT_USAGE : KVS_EXIT_FAILURE;
    }
    options->shared = &shared->remote;
    options->remote_timeout_ms = shared->timeout_ms;
    return KVS_EXIT_OK;
}
