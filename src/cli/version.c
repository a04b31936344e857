/* kvstow version: names the library that the program runs with. */
#include "cli/commands.h"

#include <stdio.h>

static int run(int argc, char **argv)
{
    const kvs_option options[] = {{0}};
    int code;
    if (kvs_parse_options(&kvs_command_version, options, argc, argv, NULL, &code))
        printf("kvstow %s\n", kvstow_version());
    return code;
}

const kvs_command kvs_command_version = {
    .name = "version",
    .summary = "show the version",
    .description = "Shows the version of the library that the program runs with.",
    .example = "kvstow version",
    .run = run,
};
