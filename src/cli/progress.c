/* Draws the progress bar, at most ten times a second. */
#include "cli/progress.h"
#include "cli/interrupt.h"
#include "cli/output.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define BAR_CELLS 24

static struct {
    const char *label; /* NULL without a terminal. */
    double start_seconds, drawn_seconds;
    atomic_bool visible; /* The library's threads log, and so clear the bar. */
} bar;

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void kvs_progress_begin(const char *label)
{
    const char *terminal = getenv("TERM");
    bool capable = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    bar.label = capable ? label : NULL;
    bar.start_seconds = now_seconds();
    kvs_catch_interrupts();
}

/* A line that wrapped could not be drawn over. */
static int usable_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : 79;
}

static void draw(uint64_t done_bytes, uint64_t total_bytes, double seconds)
{
    double share = done_bytes < total_bytes ? (double)done_bytes / (double)total_bytes : 1;
    char cells[BAR_CELLS + 1] = {0}, rate[64] = "", line[256];
    memset(cells, '.', BAR_CELLS);
    memset(cells, '#', (size_t)(share * BAR_CELLS));
    if (seconds >= 0.5)
        snprintf(rate, sizeof rate, ", %s/s",
                 kvs_format_bytes((uint64_t)((double)done_bytes / seconds)).text);
    snprintf(line, sizeof line, "%s [%s] %3d%%  %s of %s%s", bar.label, cells, (int)(share * 100),
             kvs_format_bytes(done_bytes).text, kvs_format_bytes(total_bytes).text, rate);
    fprintf(stderr, "\r%.*s\033[K", usable_columns(), line);
    bar.visible = true;
}

int kvs_progress_update(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)context;
    double now = now_seconds();
    if (bar.label &&
        (!bar.visible || now - bar.drawn_seconds >= 0.1 || done_bytes == total_bytes)) {
        draw(done_bytes, total_bytes, now - bar.start_seconds);
        bar.drawn_seconds = now;
    }
    return kvs_interrupted();
}

void kvs_progress_clear(void)
{
    if (atomic_exchange(&bar.visible, false))
        fputs("\r\033[K", stderr);
}
