/* Random trials on the GPU. */
#include "copy/trial.h"
#include "gpu/driver.h"

int main(void)
{
    if (!driver_open())
        return EXIT_SKIPPED;
    int failed = trials_run_all_routes();
    rig_close();
    return failed;
}
