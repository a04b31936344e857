/* The Windows API, and the entries of the system table that have a file of their own. */
#ifndef KVS_OS_WINDOWS_WIN32_H
#define KVS_OS_WINDOWS_WIN32_H

#include "os/system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

bool kvs_windows_start_thread(kvs_thread *thread, void (*run)(void *), void *argument);

/* Keeps the module that holds `address` loaded for good. NULL if no module holds it. */
HMODULE kvs_windows_pin_module(const void *address);

#endif
