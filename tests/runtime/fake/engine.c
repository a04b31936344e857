/* The table of fake_gpu.h: a test's way to play the engine and to steer the simulator. */
#include "sim.h"

#include <stdlib.h>

static void reset(const fake_settings *settings)
{
    sim_thread *thread = host_thread();
    host_lock();
    sim_forget_streams();
    sim_forget_events();
    sim_forget_modules();
    sim_forget_memory();
    sim = (sim_state){.initialized = sim.initialized};
    sim_configure(settings ? settings : &(fake_settings){0});
    *thread = (sim_thread){0};
    host_unlock();
}

static void read_ledger(fake_ledger *ledger)
{
    host_lock();
    *ledger = sim.ledger;
    host_unlock();
}

static void inject(const fake_fault *fault)
{
    host_lock();
    for (int call = 0; call < FAKE_CALL_KINDS && !fault; call++)
        sim.faults[call].times = 0;
    if (fault) {
        fake_fault *kept = &sim.faults[fault->call];
        *kept = *fault;
        kept->times = fault->times ? fault->times : 1;
        kept->error = fault->error ? fault->error : FAKE_OUT_OF_MEMORY;
    }
    host_unlock();
}

static void lock_device(int device)
{
    host_lock();
    if (!sim_is_device(device))
        abort();
    sim.initialized = true;
    sim.devices[device].engine = true;
}

static void select_device(int device)
{
    sim_thread *thread = host_thread();
    lock_device(device);
    host_unlock();
    thread->engine = true;
    thread->stack[0] = thread->engine_device = device;
    thread->depth = 1;
}

static void set_last_error(int error)
{
    host_thread()->last_error = host_thread()->engine_error = error;
}

static fake_thread_state thread_state(void)
{
    const sim_thread *thread = host_thread();
    return (fake_thread_state){sim_current_device(), sim_runtime.hip ? 1 : thread->depth,
                               thread->capture_mode, thread->last_error};
}

/* ---- Memory -------------------------------------------------------------------------------- */

static void *unlock_with_range(const sim_range *range)
{
    if (!range)
        abort();
    host_unlock();
    return (void *)range->address;
}

static void *allocate(int device, uint64_t bytes)
{
    lock_device(device);
    return unlock_with_range(sim_range_create(SIM_DEVICE, NULL, bytes, device, true));
}

static void *allocate_pinned(uint64_t bytes)
{
    host_lock();
    return unlock_with_range(sim_range_create(SIM_PINNED, NULL, bytes, 0, true));
}

static sim_range *range_of(const void *address, uint64_t bytes)
{
    sim_range *range = sim_range_holding((uintptr_t)address, bytes);
    if (!range)
        abort();
    return range;
}

static void free_memory(void *memory)
{
    host_lock();
    sim_range *range = range_of(memory, 1);
    if (sim_in_flight(range))
        sim_violation("a copy was still in flight when the engine freed its buffer");
    else
        sim_range_destroy(range);
    host_unlock();
}

static unsigned char *bytes_at(const void *address, uint64_t bytes)
{
    return sim_contents(range_of(address, bytes), (uintptr_t)address);
}

static unsigned char *contents(const void *address)
{
    host_lock();
    unsigned char *bytes = bytes_at(address, 1);
    host_unlock();
    return bytes;
}

/* ---- Streams ------------------------------------------------------------------------------- */

static sim_stream *lock_stream(int device, void *handle)
{
    sim_stream *stream;
    lock_device(device);
    if (sim_find_stream(handle, device, &stream))
        abort();
    return stream;
}

static void *create_stream(int device)
{
    lock_device(device);
    void *handle = sim_stream_add(device, true)->handle;
    host_unlock();
    return handle;
}

static void *record(int device, void *handle)
{
    void *event = sim_record_for_engine(lock_stream(device, handle));
    host_unlock();
    return event;
}

static void queue_and_unlock(sim_stream *stream, sim_work work)
{
    work.engine = true;
    work.height = 1;
    sim_queue(stream, &work);
    host_unlock();
}

static void queue_fill(int device, void *handle, void *address, int value, uint64_t bytes)
{
    sim_stream *stream = lock_stream(device, handle);
    sim_work work = {.kind = SIM_FILL, .to = bytes_at(address, bytes), .width = bytes};
    work.value = value;
    queue_and_unlock(stream, work);
}

static void queue_upload(int device, void *handle, void *address, const void *host, uint64_t bytes)
{
    sim_stream *stream = lock_stream(device, handle);
    sim_work work = {
        .kind = SIM_COPY, .to = bytes_at(address, bytes), .from = host, .width = bytes};
    work.upload = true;
    queue_and_unlock(stream, work);
}

static void queue_download(int device, void *handle, void *host, const void *address,
                           uint64_t bytes)
{
    sim_stream *stream = lock_stream(device, handle);
    sim_work work = {
        .kind = SIM_COPY, .to = host, .from = bytes_at(address, bytes), .width = bytes};
    queue_and_unlock(stream, work);
}

static void hold(int device, void *handle)
{
    queue_and_unlock(lock_stream(device, handle), (sim_work){.kind = SIM_HOLD});
}

static void release(int device, void *handle)
{
    lock_stream(device, handle)->holds_released++;
    host_wake(HOST_PROGRESS);
    host_unlock();
}

static int synchronize(int device, void *handle)
{
    sim_reach(sim_tail(lock_stream(device, handle)));
    return sim_end(sim_lost(device));
}

static sim_stream *lock_created_stream(void *handle)
{
    sim_stream *stream;
    host_lock();
    if (!handle || sim_find_stream(handle, 0, &stream))
        abort();
    return stream;
}

static void begin_capture(void *handle, int mode)
{
    const sim_thread *thread = host_thread();
    sim_stream *stream = lock_created_stream(handle);
    stream->capturing = true;
    stream->capture_broken = false;
    stream->capture_mode = mode;
    stream->capturer = thread;
    host_unlock();
}

static bool end_capture(void *handle)
{
    sim_stream *stream = lock_created_stream(handle);
    stream->capturing = false;
    bool whole = !stream->capture_broken;
    host_unlock();
    return whole;
}

static fake_gpu table = {
    .reset = reset,
    .read_ledger = read_ledger,
    .inject = inject,
    .select = select_device,
    .set_last_error = set_last_error,
    .thread_state = thread_state,
    .allocate = allocate,
    .allocate_pinned = allocate_pinned,
    .free = free_memory,
    .contents = contents,
    .create_stream = create_stream,
    .record = record,
    .queue_fill = queue_fill,
    .queue_upload = queue_upload,
    .queue_download = queue_download,
    .hold = hold,
    .release = release,
    .synchronize = synchronize,
    .begin_capture = begin_capture,
    .end_capture = end_capture,
};

FAKE_EXPORT const fake_gpu *fake_gpu_get(void);

const fake_gpu *fake_gpu_get(void)
{
    table.backend_name = sim_runtime.hip ? "hip" : "cuda";
    table.version = sim_runtime.version;
    return &table;
}
