/* Finds the folder that a subcommand works on. */
#include "cli/folder.h"
#include "cli/output.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

kvs_option kvs_dir_option(const char **dir)
{
    return (kvs_option){"dir", KVS_OPTION_TEXT, (void *)dir, "DIR",
                        "the folder (default: $KVSTOW_DIR, or ~/.cache/kvstow)"};
}

/* Services often run without HOME. */
static const char *home_folder(void)
{
    const char *home = getenv("HOME");
    if (home && *home)
        return home;
    const struct passwd *user = getpwuid(getuid());
    return user ? user->pw_dir : NULL;
}

/* Shells leave the tilde in --dir=~/x, and a folder named "~" is dangerous to remove. */
static const char *expand_home(const char *given, char path[PATH_MAX])
{
    if (given[0] != '~' || (given[1] && given[1] != '/'))
        return given;
    const char *home = home_folder();
    if (home && snprintf(path, PATH_MAX, "%s%s", home, given + 1) < PATH_MAX)
        return path;
    kvs_say("HOME names no usable folder for %s; give the whole path", given);
    return NULL;
}

const char *kvs_resolve_dir(const char *given)
{
    static char path[PATH_MAX];
    if (!given)
        given = getenv("KVSTOW_DIR");
    if (given && *given)
        return expand_home(given, path);
    const char *cache = getenv("XDG_CACHE_HOME");
    bool has_cache = cache && *cache == '/'; /* XDG declares a relative path invalid. */
    const char *base = has_cache ? cache : home_folder();
    if (base &&
        snprintf(path, sizeof path, "%s%s/kvstow", base, has_cache ? "" : "/.cache") < PATH_MAX)
        return path;
    kvs_say("neither XDG_CACHE_HOME nor HOME names a usable folder; give --dir");
    return NULL;
}
