/* The little that the simulator needs of the system: one lock, a clock, pages and thread state. */
#ifndef FAKE_HOST_H
#define FAKE_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define FAKE_EXPORT __declspec(dllexport)
#else
#define FAKE_EXPORT __attribute__((visibility("default")))
#endif

typedef enum host_signal {
    HOST_PROGRESS, /* Some work has run, or may run now. */
    HOST_WORK,     /* The device thread has something to look at. */
    HOST_SIGNALS
} host_signal;

void host_lock(void);
void host_unlock(void);
void host_wake(host_signal signal);

/* With the lock held. A timeout of 0 is none. */
void host_wait(host_signal signal, uint32_t timeout_ms);

uint64_t host_now_ms(void);
void host_start_thread(void (*run)(void));

/* Zeroed pages, or with `usable` false only their addresses. NULL on failure. */
void *host_map(size_t bytes, bool usable);
void host_unmap(void *memory, size_t bytes);

/* True in a child that was forked after the library was loaded. */
bool host_forked(void);

/* This thread's sim_thread, zeroed at first. sim_thread_ends is called with it where a C++
 * thread_local would be destroyed, and it can still be read afterwards. */
struct sim_thread *host_thread(void);

#endif
