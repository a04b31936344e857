/* What the entries of the SYCL table share: their context, and errors instead of exceptions. */
#ifndef KVS_BACKEND_SYCL_RUNTIME_H
#define KVS_BACKEND_SYCL_RUNTIME_H

#include <kvstow/backend.h>

#include <sycl/queue.hpp>

#include <atomic>
#include <cstdio>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace kvs_sycl
{

enum error : int {
    NOT_READY = 1,
    INVALID,
    NO_MEMORY,
    REFUSED,
    WORK_FAILED
};

struct batches;

struct runtime {
    kvstow_backend table;
    sycl::context context;
    std::vector<sycl::device> devices;
    std::mutex lock; /* Guards the next two. */
    std::list<sycl::queue> streams;
    /* By the handle of a stream, its last copy; by that of an event, the last before it. */
    std::unordered_map<const void *, sycl::event> last_copies = {};
    /* SYCL does not say which command failed, so after one failure no copy is trusted. Queues share
     * the flag, since the runtime may keep their handlers for longer than this struct lives. */
    std::shared_ptr<std::atomic<bool>> failed = std::make_shared<std::atomic<bool>>(false);
    std::shared_ptr<batches> batch_state = nullptr; /* If the table has copy_batch. */
};

inline thread_local char message[256];

template <typename Code> Code fail(Code code, const char *text)
{
    std::snprintf(message, sizeof message, "%s", text);
    return code;
}

/* No exception may reach C. `work` returns an error code. */
template <typename Work> int guarded(Work work) noexcept
{
    try {
        return work();
    } catch (const sycl::exception &thrown) {
        if (thrown.code() == sycl::errc::memory_allocation)
            return fail(NO_MEMORY, thrown.what());
        return fail(thrown.code() == sycl::errc::invalid ? INVALID : REFUSED, thrown.what());
    } catch (const std::bad_alloc &thrown) {
        return fail(NO_MEMORY, thrown.what());
    } catch (const std::exception &thrown) {
        return fail(REFUSED, thrown.what());
    }
}

inline runtime &runtime_of(void *context)
{
    return *static_cast<runtime *>(context);
}

inline sycl::queue &queue_of(void *stream)
{
    if (!stream)
        throw sycl::exception(sycl::errc::invalid, "SYCL has no stream 0: name a sycl::queue");
    return *static_cast<sycl::queue *>(stream);
}

inline void note_last_copy(runtime &self, const void *handle, const sycl::event &copy)
{
    std::lock_guard<std::mutex> held(self.lock);
    self.last_copies.insert_or_assign(handle, copy);
}

inline bool is_complete(const sycl::event &event)
{
    return event.get_info<sycl::info::event::command_execution_status>() ==
           sycl::info::event_command_status::complete;
}

} // namespace kvs_sycl

#endif
