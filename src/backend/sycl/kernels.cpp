/* Builds the embedded SPIR-V for the devices, and launches it. A command costs SYCL as much time as
 * copying hundreds of KiB, so short runs must share one. */
#include "backend/sycl/kernels.h"

#include <sycl/kernel_bundle.hpp>
#include <sycl/usm.hpp>

#include <algorithm>

extern "C" const unsigned char kvs_sycl_image[];
extern "C" const unsigned kvs_sycl_image_bytes;

namespace kvs_sycl
{

/* A run, or a part of a long one. */
struct share {
    uint64_t to, from, bytes;
};

struct batches {
    struct launch {
        std::vector<share> shares; /* The kernel reads them until `end`. */
        sycl::event end;
    };
    sycl::kernel kernel;
    std::mutex lock; /* Guards `launches`. */
    std::list<launch> launches;
};

namespace
{

/* What one thread of a CPU copies at a time. */
constexpr uint64_t group_bytes = 64 << 10;
constexpr size_t pack_group_items = 64;

sycl::kernel build_kernel(const sycl::context &context, const std::vector<sycl::device> &devices,
                          const char *name)
{
    namespace compiler = sycl::ext::oneapi::experimental;
    const auto *image = reinterpret_cast<const std::byte *>(kvs_sycl_image);
    auto source = compiler::create_kernel_bundle_from_source(
        context, compiler::source_language::spirv,
        std::vector<std::byte>(image, image + kvs_sycl_image_bytes));
    return compiler::build(source, devices).ext_oneapi_get_kernel(name);
}

/* ---- The pack kernel ----------------------------------------------------------------------- */

int kernel_load(void *context, uint32_t device, void **kernel)
{
    runtime &self = runtime_of(context);
    return guarded([&] {
        *kernel =
            new sycl::kernel(build_kernel(self.context, {self.devices.at(device)}, "kvstow_pack"));
        return 0;
    });
}

int kernel_unload(void *, void *kernel)
{
    delete static_cast<sycl::kernel *>(kernel);
    return 0;
}

int kernel_launch(void *, void *kernel, void *stream, kvstow_direction direction,
                  const kvstow_piece *pieces, uint32_t count, void *bounce)
{
    return guarded([&] {
        queue_of(stream).submit([&](sycl::handler &commands) {
            commands.set_args(pieces, bounce, uint32_t{direction == KVSTOW_TO_HOST});
            commands.parallel_for(sycl::nd_range<1>(count * pack_group_items, pack_group_items),
                                  *static_cast<sycl::kernel *>(kernel));
        });
        return 0;
    });
}

/* SYCL's copies take any address, but a kernel reaches only its context's USM, and no other
 * device's. */
int buffer_is_foreign(void *context, uint32_t device, void *buffer)
{
    runtime &self = runtime_of(context);
    return guarded([&]() -> int {
        sycl::usm::alloc kind = sycl::get_pointer_type(buffer, self.context);
        return kind == sycl::usm::alloc::unknown ||
               (kind != sycl::usm::alloc::host &&
                sycl::get_pointer_device(buffer, self.context) != self.devices.at(device));
    });
}

/* ---- Batches ------------------------------------------------------------------------------- */

std::vector<share> cut(kvstow_direction direction, const kvstow_run *runs, size_t count)
{
    std::vector<share> shares;
    shares.reserve(count);
    for (const kvstow_run *run = runs; run < runs + count; run++) {
        uint64_t to = reinterpret_cast<uintptr_t>(run->host);
        uint64_t from = reinterpret_cast<uintptr_t>(run->buffer) + run->offset;
        if (direction == KVSTOW_TO_DEVICE)
            std::swap(to, from);
        for (uint64_t at = 0; at < run->bytes; at += group_bytes)
            shares.push_back({to + at, from + at, std::min(group_bytes, run->bytes - at)});
    }
    return shares;
}

sycl::event launch_batch(sycl::queue &queue, const sycl::kernel &kernel,
                         const std::vector<share> &shares)
{
    uint64_t bytes = 0;
    for (const share &each : shares)
        bytes += each.bytes;
    return queue.submit([&](sycl::handler &commands) {
        commands.set_args(shares.data(), uint64_t{shares.size()});
        commands.parallel_for(sycl::nd_range<1>(bytes / group_bytes + 1, 1), kernel);
    });
}

int copy_batch(void *context, void *stream, kvstow_direction direction, const kvstow_run *runs,
               size_t count)
{
    batches &state = *runtime_of(context).batch_state;
    return guarded([&] {
        /* Nothing may fail once the kernel is queued, so its place in the list is made first. */
        std::list<batches::launch> added;
        added.push_back({cut(direction, runs, count), {}});
        std::lock_guard<std::mutex> held(state.lock);
        state.launches.remove_if([](const auto &launch) { return is_complete(launch.end); });
        added.front().end = launch_batch(queue_of(stream), state.kernel, added.front().shares);
        state.launches.splice(state.launches.end(), added);
        note_last_copy(runtime_of(context), stream, state.launches.back().end);
        return 0;
    });
}

bool reaches_host_memory(const sycl::device &device)
{
    return device.is_cpu() && device.has(sycl::aspect::usm_system_allocations);
}

} // namespace

bool offer_batch_kernel(runtime &self)
{
    if (!std::all_of(self.devices.begin(), self.devices.end(), reaches_host_memory))
        return false;
    return 0 == guarded([&] {
               sycl::kernel kernel = build_kernel(self.context, self.devices, "kvstow_batch");
               self.batch_state.reset(new batches{std::move(kernel), {}, {}});
               self.table.copy_batch = copy_batch;
               return 0;
           });
}

void offer_pack_kernel(kvstow_backend &table)
{
    table.kernel_load = kernel_load;
    table.kernel_unload = kernel_unload;
    table.kernel_launch = kernel_launch;
    table.buffer_is_foreign = buffer_is_foreign;
}

} // namespace kvs_sycl
