/* Trials: rows in a random arrangement, copied one way and compared with a row-by-row reference. */
#ifndef TESTS_COPY_TRIAL_H
#define TESTS_COPY_TRIAL_H

#include "copy/rig.h"

/* Runs `count` trials of up to `most_bytes` each, and every 32nd of up to `large_bytes`. */
void trials_run(kvstow_copier *copier, uint64_t seed, unsigned count, uint64_t most_bytes,
                uint64_t large_bytes);

/* The tests of every route, on the rig's back end. Returns the number that failed. */
int trials_run_all_routes(void);

#endif
