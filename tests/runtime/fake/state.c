/* What every runtime call goes through: the thread's state, injected faults and violations. */
#include "sim.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define AUDIT_FAILED 70

sim_state sim;

void *sim_allocate_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

/* No handle comes twice, so a stale one is always recognized. */
void *sim_new_handle(void)
{
    static uintptr_t last = 0x1000;
    last += 16;
    return (void *)last;
}

int sim_violation(const char *format, ...)
{
    char later[sizeof sim.ledger.first_violation];
    char *text = sim.ledger.violations++ ? later : sim.ledger.first_violation;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof later, format, arguments);
    va_end(arguments);
    if (!sim.settings.quiet && sim.ledger.violations <= 10)
        fprintf(stderr, "fake GPU: %s\n", text);
    return FAKE_INVALID_HANDLE;
}

bool sim_is_device(int device)
{
    return device >= 0 && (uint32_t)device < sim.settings.devices;
}

int sim_current_device(void)
{
    const sim_thread *thread = host_thread();
    if (thread->depth)
        return thread->stack[thread->depth - 1];
    return sim_runtime.hip ? 0 : -1;
}

/* HIP 7 has one error flag for all devices. */
int sim_lost(int device)
{
    bool any = sim_runtime.hip && sim_runtime.version >= 7;
    for (int other = 0; other < FAKE_MOST_DEVICES; other++)
        if ((any || other == device) && sim.devices[other].fatal_error)
            return sim.devices[other].fatal_error;
    return 0;
}

static bool is_fatal(int error)
{
    return error == FAKE_ILLEGAL_ADDRESS || error == FAKE_MISALIGNED_ADDRESS ||
           error == FAKE_LAUNCH_FAILED;
}

int sim_injected(fake_call call, int device)
{
    sim.ledger.calls[call]++;
    fake_fault *fault = &sim.faults[call];
    if (!fault->times || (fault->devices && (device < 0 || !(fault->devices >> device & 1))))
        return 0;
    if (fault->nth > 1) {
        fault->nth--;
        return 0;
    }
    if (fault->times != FAKE_FOR_GOOD)
        fault->times--;
    sim.ledger.faults_injected++;
    int error = call == FAKE_RUN && !is_fatal(fault->error) ? FAKE_LAUNCH_FAILED : fault->error;
    if (is_fatal(error) && device >= 0)
        sim.devices[device].fatal_error = error;
    return error;
}

static int check_device(fake_call call, unsigned flags, int device)
{
    if (device < 0) {
        sim_violation("a call that needs a context was made without one");
        return FAKE_INVALID_CONTEXT;
    }
    if (!sim_runtime.hip && !sim.devices[device].references && !sim.devices[device].engine) {
        sim_violation("the context of device %d was used after its last release", device);
        return FAKE_INVALID_CONTEXT;
    }
    int error = flags & SIM_RELEASES ? 0 : sim_lost(device);
    if (error && (call == FAKE_COPY || call == FAKE_LAUNCH))
        sim.ledger.calls_after_fatal++;
    return error;
}

int sim_begin(fake_call call, unsigned flags)
{
    if (host_forked()) {
        /* The lock may have been held at the fork, and a real runtime would hang on its own. */
        fputs("fake GPU: a forked child called the runtime\n", stderr);
        _Exit(AUDIT_FAILED);
    }
    const sim_thread *thread = host_thread();
    host_lock();
    if (sim.exiting)
        return FAKE_DEINITIALIZED;
    if (sim_runtime.hip && thread->ended)
        return sim_violation("HIP was called after its thread-local state was destroyed");
    if (!sim_runtime.hip && !sim.initialized)
        return FAKE_NOT_INITIALIZED;
    int device = sim_current_device();
    int error = flags & SIM_ON_DEVICE ? check_device(call, flags, device) : 0;
    if (!error && flags & SIM_UNSAFE)
        error = sim_break_captures();
    return error ? error : sim_injected(call, device);
}

static bool a_lost_device_is_running(void)
{
    for (const sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->running && sim_lost(stream->device))
            return true;
    return false;
}

int sim_end(int error)
{
    /* A device that reports a fatal error has stopped. */
    while (is_fatal(error) && a_lost_device_is_running())
        host_wait(HOST_PROGRESS, 0);
    host_unlock();
    return error;
}

void sim_thread_ends(sim_thread *thread)
{
    host_lock();
    thread->ended = true;
    if (thread->engine) {
        bool keeps_errors = sim_runtime.hip && sim_runtime.version >= 7;
        if (thread->depth != 1 || thread->stack[0] != thread->engine_device)
            sim_violation("a thread of device %d exited with device %d current, at depth %d",
                          thread->engine_device, sim_current_device(), thread->depth);
        if (thread->capture_mode != FAKE_CAPTURE_GLOBAL)
            sim_violation("a thread exited in capture mode %d", thread->capture_mode);
        if (thread->last_error != thread->engine_error && (thread->last_error || keeps_errors))
            sim_violation("a thread exited with last error %d, where the engine left %d",
                          thread->last_error, thread->engine_error);
    }
    host_unlock();
}

void sim_configure(const fake_settings *settings)
{
    sim.settings = *settings;
    if (!sim.settings.devices || sim.settings.devices > FAKE_MOST_DEVICES)
        sim.settings.devices = 4;
    if (!sim.settings.pinned_bytes)
        sim.settings.pinned_bytes = UINT64_MAX;
    if (!sim.settings.largest_pitch)
        sim.settings.largest_pitch = INT32_MAX;
}

static uint64_t environment_number(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

void sim_process_begins(void)
{
    fake_settings settings = {.devices = (uint32_t)environment_number("FAKE_GPU_DEVICES"),
                              .pinned_bytes = environment_number("FAKE_GPU_PINNED_MIB") << 20,
                              .wddm = environment_number("FAKE_GPU_WDDM") != 0};
    if (!settings.pinned_bytes && getenv("FAKE_GPU_PINNED_MIB"))
        settings.pinned_bytes = FAKE_NO_PINNING;
    sim_configure(&settings);
}

void sim_process_ends(void)
{
    host_lock();
    sim.exiting = true;
    fake_ledger ledger = sim.ledger;
    host_unlock();
    uint64_t objects = ledger.streams + ledger.events + ledger.allocations + ledger.pinned_ranges +
                       ledger.modules + ledger.context_references;
    if (!environment_number("FAKE_GPU_AUDIT") || (!objects && !ledger.violations))
        return;
    fprintf(stderr,
            "fake GPU: %" PRIu64 " violations; left at exit: %" PRIu64 " streams, %" PRIu64
            " events, %" PRIu64 " allocations, %" PRIu64 " pinned ranges, %" PRIu64
            " modules, %" PRIu64 " context references\n",
            ledger.violations, ledger.streams, ledger.events, ledger.allocations,
            ledger.pinned_ranges, ledger.modules, ledger.context_references);
    _Exit(AUDIT_FAILED);
}

const char *sim_error_name(int error)
{
    static const struct {
        int error;
        const char *name;
    } names[] = {
        {0, "no error"},
        {FAKE_INVALID_VALUE, "invalid argument"},
        {FAKE_OUT_OF_MEMORY, "out of memory"},
        {FAKE_NOT_INITIALIZED, "not initialized"},
        {FAKE_DEINITIALIZED, "shutting down"},
        {FAKE_INVALID_DEVICE, "invalid device"},
        {FAKE_INVALID_IMAGE, "invalid kernel image"},
        {FAKE_INVALID_CONTEXT, "invalid context"},
        {FAKE_INVALID_HANDLE, "invalid handle"},
        {FAKE_NOT_FOUND, "not found"},
        {FAKE_NOT_READY, "not ready"},
        {FAKE_ILLEGAL_ADDRESS, "illegal address"},
        {FAKE_ALREADY_REGISTERED, "already registered"},
        {FAKE_NOT_REGISTERED, "not registered"},
        {FAKE_MISALIGNED_ADDRESS, "misaligned address"},
        {FAKE_LAUNCH_FAILED, "launch failed"},
        {FAKE_NOT_SUPPORTED, "not supported"},
        {FAKE_CAPTURE_UNSUPPORTED, "not permitted during a capture"},
        {FAKE_CAPTURE_INVALIDATED, "capture invalidated"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].error == error)
            return names[i].name;
    return "unknown error";
}
