/* Random trials on the host back end. */
#include "copy/trial.h"

int main(void)
{
    if (!rig_open("host"))
        return 1;
    int failed = trials_run_all_routes();
    rig_close();
    return failed;
}
