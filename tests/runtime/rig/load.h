/* Loads libraries privately, as an engine may. Each of these ends the program if it fails. */
#ifndef TESTS_RUNTIME_LOAD_H
#define TESTS_RUNTIME_LOAD_H

#include "runtime/fake/fake_gpu.h"

typedef void (*loaded_function)(void);

void *load_library(const char *path);
loaded_function load_function(void *library, const char *name);
void unload_library(void *library);

const fake_gpu *load_fake(const char *path);

#endif
