/* Faults in files, memory, threads and the GPU runtime, and damage to a folder's objects. */
#ifndef TESTS_SOAK_FAULTS_H
#define TESTS_SOAK_FAULTS_H

#include "support/random.h"

/* Injects one after another until the deadline, and returns how many struck. */
uint64_t faults_inject_until(uint64_t until_ns, const char *dir, test_random *random);

#endif
