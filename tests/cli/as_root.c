/* Preloaded into the program, it makes it seem to run as root. */
#include <unistd.h>

__attribute__((visibility("default"))) uid_t geteuid(void)
{
    return 0;
}
