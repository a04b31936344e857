/* The table of kvstow/backend.h on SYCL. It has no device code in C++, so any C++17 compiler builds
 * it. That rules out copy_2d, for which SYCL's headers fall back on such code. */
#include <kvstow/sycl.h>

#include "backend/sycl/kernels.h"

#include <sycl/properties/queue_properties.hpp>
#include <sycl/usm.hpp>

#include <algorithm>

namespace
{

using namespace kvs_sycl;

sycl::event &event_of(void *event)
{
    if (!event)
        throw sycl::exception(sycl::errc::invalid, "the sycl::event is NULL");
    return *static_cast<sycl::event *>(event);
}

/* ---- Errors -------------------------------------------------------------------------------- */

kvstow_error_kind classify(void *, int code)
{
    switch (code) {
    case NOT_READY:
        return KVSTOW_ERROR_NOT_READY;
    case INVALID:
        return KVSTOW_ERROR_INVALID_ARGUMENT;
    case WORK_FAILED:
        return KVSTOW_ERROR_FATAL;
    default:
        return KVSTOW_ERROR_RECOVERABLE;
    }
}

const char *error_name(void *, int code)
{
    static const char *const names[] = {"not ready", "invalid argument", "out of memory",
                                        "refused by the runtime", "queued work failed"};
    return code >= NOT_READY && code <= WORK_FAILED ? names[code - NOT_READY] : nullptr;
}

/* Runs a wait or a query, and then collects the failures of kvstow's own queues. Intel's runtime
 * calls the engine's handlers then too, but SYCL has no other way to learn that a copy failed. */
template <typename Wait> int completed(void *context, Wait wait) noexcept
{
    runtime &self = runtime_of(context);
    int code = guarded([&] {
        int outcome = wait();
        std::lock_guard<std::mutex> held(self.lock);
        for (sycl::queue &stream : self.streams)
            stream.throw_asynchronous();
        return outcome;
    });
    if (code == REFUSED)
        *self.failed = true;
    return *self.failed ? WORK_FAILED : code;
}

/* ---- Devices ------------------------------------------------------------------------------- */

int device_count(void *context, uint32_t *count)
{
    *count = static_cast<uint32_t>(runtime_of(context).devices.size());
    return 0;
}

/* The engine has a queue on each. */
int device_in_use(void *context, uint32_t device)
{
    return device < runtime_of(context).devices.size();
}

int device_describe(void *context, uint32_t device, kvstow_device_info *info)
{
    return guarded([&] {
        const sycl::device &described = runtime_of(context).devices.at(device);
        std::string name = described.get_info<sycl::info::device::name>();
        std::snprintf(info->name, sizeof info->name, "%s", name.c_str());
        info->memory_bytes = described.get_info<sycl::info::device::global_mem_size>();
        return 0;
    });
}

/* ---- Streams and events -------------------------------------------------------------------- */

int stream_create(void *context, uint32_t device, void **stream)
{
    runtime &self = runtime_of(context);
    return guarded([&] {
        auto note = [failed = self.failed](const sycl::exception_list &thrown) {
            if (thrown.size())
                *failed = true;
        };
        sycl::queue made(self.context, self.devices.at(device), note,
                         {sycl::property::queue::in_order(),
                          sycl::ext::oneapi::property::queue::priority_high()});
        std::lock_guard<std::mutex> held(self.lock);
        *stream = &self.streams.emplace_back(std::move(made));
        return 0;
    });
}

int stream_destroy(void *context, void *stream)
{
    runtime &self = runtime_of(context);
    return guarded([&] {
        /* Destroying a queue may wait for the device, so that happens after the lock is gone. */
        sycl::queue last = queue_of(stream);
        std::lock_guard<std::mutex> held(self.lock);
        self.streams.remove_if([&](const sycl::queue &each) { return &each == stream; });
        self.last_copies.erase(stream);
        last.throw_asynchronous();
        return 0;
    });
}

int stream_synchronize(void *context, void *stream)
{
    return completed(context, [&] {
        queue_of(stream).wait();
        return 0;
    });
}

int stream_wait_event(void *, void *stream, void *event)
{
    return guarded([&] {
        queue_of(stream).submit([&](sycl::handler &commands) {
            /* A barrier's own wait list would pass over an event of a host task. */
            commands.depends_on(event_of(event));
            commands.ext_oneapi_barrier();
        });
        return 0;
    });
}

/* If there is none, an event that is complete. */
sycl::event last_copy_of(runtime &self, const void *handle)
{
    std::lock_guard<std::mutex> held(self.lock);
    auto found = self.last_copies.find(handle);
    return found == self.last_copies.end() ? sycl::event() : found->second;
}

/* A barrier covers all earlier work even if the engine's queue is out of order. */
int event_record(void *context, void *stream, void **event)
{
    runtime &self = runtime_of(context);
    return guarded([&] {
        sycl::event last_copy = last_copy_of(self, stream);
        sycl::event mark = queue_of(stream).ext_oneapi_submit_barrier();
        queue_of(stream).ext_oneapi_prod();
        if (*event)
            event_of(*event) = mark;
        else
            *event = new sycl::event(mark);
        note_last_copy(self, *event, last_copy);
        return 0;
    });
}

int event_query(void *context, void *event)
{
    return completed(context, [&] { return is_complete(event_of(event)) ? 0 : NOT_READY; });
}

int event_synchronize(void *context, void *event)
{
    return completed(context, [&] {
        /* On a CPU device, a thread that waits for a copy helps with it. One that waits for a
         * barrier leaves its core idle. */
        last_copy_of(runtime_of(context), event).wait();
        event_of(event).wait();
        return 0;
    });
}

int event_destroy(void *context, void *event)
{
    runtime &self = runtime_of(context);
    std::unique_ptr<sycl::event> doomed(static_cast<sycl::event *>(event));
    std::lock_guard<std::mutex> held(self.lock);
    self.last_copies.erase(event);
    return 0;
}

/* ---- Memory and copies --------------------------------------------------------------------- */

int allocated(const void *memory)
{
    return memory ? 0 : fail(NO_MEMORY, "the SYCL runtime has no memory for the allocation");
}

int pinned_allocate(void *context, uint64_t bytes, void **memory, void **)
{
    return guarded(
        [&] { return allocated(*memory = sycl::malloc_host(bytes, runtime_of(context).context)); });
}

int device_allocate(void *context, uint32_t device, uint64_t bytes, void **buffer)
{
    runtime &self = runtime_of(context);
    return guarded([&] {
        *buffer = sycl::malloc_device(bytes, self.devices.at(device), self.context);
        return allocated(*buffer);
    });
}

int device_free(void *context, void *buffer)
{
    return guarded([&] {
        sycl::free(buffer, runtime_of(context).context);
        return 0;
    });
}

int pinned_free(void *context, void *memory, void *)
{
    return device_free(context, memory);
}

/* A CPU reads ordinary memory as fast as any, and its runtime refuses to pin. */
bool needs_pinning(const runtime &self)
{
    return !std::all_of(self.devices.begin(), self.devices.end(),
                        [](const sycl::device &device) { return device.is_cpu(); });
}

/* Only Level Zero can do this. Elsewhere it fails, and kvstow stages its copies. */
int host_register(void *context, void *memory, uint64_t bytes)
{
    runtime &self = runtime_of(context);
    return guarded([&] {
        if (needs_pinning(self))
            sycl::ext::oneapi::experimental::prepare_for_device_copy(memory, bytes, self.context);
        return 0;
    });
}

int host_unregister(void *context, void *memory)
{
    runtime &self = runtime_of(context);
    return guarded([&] {
        if (needs_pinning(self))
            sycl::ext::oneapi::experimental::release_from_device_copy(memory, self.context);
        return 0;
    });
}

int copy(void *context, void *stream, kvstow_direction direction, const kvstow_run *run)
{
    return guarded([&] {
        void *to = run->host, *from = static_cast<char *>(run->buffer) + run->offset;
        if (direction == KVSTOW_TO_DEVICE)
            std::swap(to, from);
        note_last_copy(runtime_of(context), stream, queue_of(stream).memcpy(to, from, run->bytes));
        return 0;
    });
}

/* ---- Opening ------------------------------------------------------------------------------- */

void fill_table(kvstow_backend &table, runtime *context)
{
    table.size = sizeof table;
    table.name = "sycl";
    table.context = context;
    table.flags = KVSTOW_BACKEND_POINTERS | KVSTOW_BACKEND_UNPINNED_SAFE;
    table.classify = classify;
    table.error_name = error_name;
    table.device_count = device_count;
    table.device_in_use = device_in_use;
    table.device_describe = device_describe;
    table.stream_create = stream_create;
    table.stream_destroy = stream_destroy;
    table.stream_synchronize = stream_synchronize;
    table.stream_wait_event = stream_wait_event;
    table.event_record = event_record;
    table.event_query = event_query;
    table.event_synchronize = event_synchronize;
    table.event_destroy = event_destroy;
    table.pinned_allocate = pinned_allocate;
    table.pinned_free = pinned_free;
    table.host_register = host_register;
    table.host_unregister = host_unregister;
    table.copy = copy;
    table.device_allocate = device_allocate;
    table.device_free = device_free;
}

int open_on(const std::vector<sycl::queue> &queues, kvstow_backend **backend)
{
    auto self = std::unique_ptr<runtime>(new runtime{{}, queues.front().get_context(), {}, {}, {}});
    for (const sycl::queue &queue : queues) {
        /* Pinned memory belongs to one context, and every device must be able to use it. */
        if (queue.get_context() != self->context)
            return fail(INVALID, "the SYCL queues have different contexts; open a back end and a "
                                 "store for each context");
        self->devices.push_back(queue.get_device());
    }
    fill_table(self->table, self.get());
#ifdef KVS_SYCL_KERNEL
    if (!offer_batch_kernel(*self))
        offer_pack_kernel(self->table);
#endif
    *backend = &self.release()->table;
    return 0;
}

} // namespace

kvstow_status kvstow_sycl_open(void *const *queues, size_t queue_count, kvstow_backend **backend)
{
    if (!backend)
        return fail(KVSTOW_INVALID, "the pointer that gets the back end is NULL");
    *backend = nullptr;
    if (queue_count > KVSTOW_MOST_DEVICES)
        return fail(KVSTOW_INVALID, "there are more SYCL queues than KVSTOW_MOST_DEVICES");
    if (queue_count && (!queues || std::count(queues, queues + queue_count, nullptr)))
        return fail(KVSTOW_INVALID, "a SYCL queue, or the array of them, is NULL");
    int code = guarded([&] {
        std::vector<sycl::queue> given;
        for (size_t i = 0; i < queue_count; i++)
            given.push_back(queue_of(queues[i]));
        if (given.empty())
            given.emplace_back();
        return open_on(given, backend);
    });
    if (code == REFUSED)
        return KVSTOW_UNAVAILABLE;
    return code == NO_MEMORY ? KVSTOW_NO_MEMORY : code ? KVSTOW_INVALID : KVSTOW_OK;
}

void kvstow_sycl_close(kvstow_backend *backend)
{
    if (backend)
        delete &runtime_of(backend->context);
}

const char *kvstow_sycl_message(void)
{
    return message;
}
