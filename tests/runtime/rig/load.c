/* Loads libraries without kvstow's help, so that kvstow has to find a fake by itself. */
#include "runtime/rig/load.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

static void require(bool succeeded, const char *name)
{
    if (succeeded)
        return;
#ifdef _WIN32
    fprintf(stderr, "%s: error %lu\n", name, GetLastError());
#else
    fprintf(stderr, "%s: %s\n", name, dlerror());
#endif
    exit(EXIT_FAILURE);
}

void *load_library(const char *path)
{
#ifdef _WIN32
    void *library = LoadLibraryA(path);
#else
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
#endif
    require(library != NULL, path);
    return library;
}

loaded_function load_function(void *library, const char *name)
{
#ifdef _WIN32
    loaded_function function = (loaded_function)GetProcAddress(library, name);
#else
    loaded_function function = (loaded_function)dlsym(library, name);
#endif
    require(function != NULL, name);
    return function;
}

void unload_library(void *library)
{
#ifdef _WIN32
    require(FreeLibrary(library), "FreeLibrary");
#else
    require(dlclose(library) == 0, "dlclose");
#endif
}

const fake_gpu *load_fake(const char *path)
{
    return ((fake_gpu_get_fn)load_function(load_library(path), "fake_gpu_get"))();
}
