/* Loads a fake runtime without kvstow's help, so that kvstow has to find it by itself. */
#include "runtime/rig/load.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

const fake_gpu *load_fake(const char *path)
{
#ifdef _WIN32
    HMODULE library = LoadLibraryA(path);
    FARPROC symbol = library ? GetProcAddress(library, "fake_gpu_get") : NULL;
#else
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "fake_gpu_get") : NULL;
#endif
    if (!symbol) {
        fprintf(stderr, "%s is not a fake runtime\n", path);
        exit(EXIT_FAILURE);
    }
    fake_gpu_get_fn get;
    memcpy(&get, &symbol, sizeof get);
    return get();
}
