/* The front's log, and the clock that times what it logs. */
#include "serve/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static kvstow_log_fn sink;

void kvs_tell_to(kvstow_log_fn log)
{
    sink = log;
}

void kvs_tell(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (sink)
        sink(NULL, KVSTOW_LOG_INFO, line);
}

double kvs_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void kvs_sleep_ms(int duration_ms)
{
    poll(NULL, 0, duration_ms);
}
