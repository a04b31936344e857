/* Loads a fake runtime privately, as an engine may load the real one. */
#ifndef TESTS_RUNTIME_LOAD_H
#define TESTS_RUNTIME_LOAD_H

#include "runtime/fake/fake_gpu.h"

/* Ends the program if the library does not load. */
const fake_gpu *load_fake(const char *path);

#endif
