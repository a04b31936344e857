/* The suite on libkvstow-sycl with the default device, and what is particular to that back end. */
#include <kvstow/sycl.h>

#include "backend/sycl/kernels.h"

#include <sycl/ext/oneapi/weak_object.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/queue.hpp>

#include <algorithm>
#include <chrono>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include <csetjmp>
#include <cstdarg>

extern "C" {
#include "conformance/subject.h"

#include <cmocka.h>
}

namespace
{

using gate = std::promise<void>;

void *hold(uint32_t, void *stream)
{
    auto *closed = new gate;
    static_cast<sycl::queue *>(stream)->submit([&](sycl::handler &commands) {
        commands.host_task([opened = closed->get_future().share()] { opened.wait(); });
    });
    return closed;
}

void release(uint32_t, void *, void *held)
{
    static_cast<gate *>(held)->set_value();
    delete static_cast<gate *>(held);
}

/* ---- Leaks: every queue that the table makes is watched, without keeping it alive ----------- */

decltype(kvstow_backend::stream_create) real_stream_create;
std::mutex watch_lock;
std::vector<sycl::ext::oneapi::weak_object<sycl::queue>> watched;

int watched_stream_create(void *context, uint32_t device, void **stream)
{
    int code = real_stream_create(context, device, stream);
    std::lock_guard<std::mutex> held(watch_lock);
    if (code == 0)
        watched.emplace_back(*static_cast<sycl::queue *>(*stream));
    return code;
}

unsigned living_queues()
{
    std::lock_guard<std::mutex> held(watch_lock);
    return std::count_if(watched.begin(), watched.end(),
                         [](const auto &queue) { return !queue.expired(); });
}

/* The runtime's own threads let go of a queue a little after its host task has run. */
bool is_clean()
{
    for (int waits = 0; waits < 3000 && living_queues(); waits++)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    unsigned leaked = living_queues();
    if (leaked)
        print_error("%u SYCL queues leaked\n", leaked);
    watched.clear();
    return !leaked;
}

/* ---- Beyond the suite ---------------------------------------------------------------------- */

int open_backend(void **state)
{
    return kvstow_sycl_open(nullptr, 0, reinterpret_cast<kvstow_backend **>(state));
}

int close_backend(void **state)
{
    kvstow_sycl_close(static_cast<kvstow_backend *>(*state));
    return 0;
}

void queue_a_failure(sycl::queue &queue)
{
    queue.submit([](sycl::handler &commands) {
        commands.host_task([] { throw sycl::exception(sycl::errc::runtime, "a late failure"); });
    });
}

void work_that_fails_later_fails_every_wait(void **state)
{
    const auto *table = static_cast<kvstow_backend *>(*state);
    void *stream = nullptr, *event = nullptr;
    assert_int_equal(table->stream_create(table->context, 0, &stream), 0);
    queue_a_failure(*static_cast<sycl::queue *>(stream));
    assert_int_equal(table->event_record(table->context, stream, &event), 0);
    for (int code : {table->event_synchronize(table->context, event),
                     table->event_query(table->context, event),
                     table->stream_synchronize(table->context, stream)})
        assert_true(code && table->classify(table->context, code) == KVSTOW_ERROR_FATAL);
    assert_int_equal(table->event_destroy(table->context, event), 0);
    assert_int_equal(table->stream_destroy(table->context, stream), 0);
}

void the_engines_failures_go_to_its_own_handler(void **state)
{
    const auto *table = static_cast<kvstow_backend *>(*state);
    size_t reported = 0;
    sycl::queue engine([&](const sycl::exception_list &thrown) { reported += thrown.size(); },
                       sycl::property::queue::in_order());
    void *stream = nullptr, *event = nullptr;
    assert_int_equal(table->stream_create(table->context, 0, &stream), 0);
    queue_a_failure(engine);
    assert_int_equal(table->event_record(table->context, &engine, &event), 0);
    assert_int_equal(table->event_synchronize(table->context, event), 0);
    engine.wait_and_throw();
    assert_int_equal(reported, 1);
    table->event_destroy(table->context, event);
    table->stream_destroy(table->context, stream);
}

/* SYCL's queues are out of order unless they say otherwise, and engines hand in any event. */
void a_stream_waits_for_an_unordered_queue_and_for_a_host_task(void **state)
{
    const auto *table = static_cast<kvstow_backend *>(*state);
    for (bool by_event : {false, true}) {
        sycl::queue engine;
        std::atomic<bool> done{false};
        sycl::event task = engine.submit([&](sycl::handler &commands) {
            commands.host_task([&] {
                std::this_thread::sleep_for(std::chrono::milliseconds(100));
                done = true;
            });
        });
        void *stream = nullptr, *event = nullptr;
        assert_int_equal(table->stream_create(table->context, 0, &stream), 0);
        assert_int_equal(table->event_record(table->context, &engine, &event), 0);
        assert_int_equal(table->stream_wait_event(table->context, stream, by_event ? &task : event),
                         0);
        assert_int_equal(table->stream_synchronize(table->context, stream), 0);
        bool waited = done;
        engine.wait();
        assert_true(waited);
        table->event_destroy(table->context, event);
        table->stream_destroy(table->context, stream);
    }
}

void bad_queues_are_refused_by_name(void **state)
{
    const auto *table = static_cast<kvstow_backend *>(*state);
    void *event = nullptr;
    int code = table->event_record(table->context, nullptr, &event);
    assert_int_equal(table->classify(table->context, code), KVSTOW_ERROR_INVALID_ARGUMENT);
    assert_non_null(strstr(kvstow_sycl_message(), "no stream 0"));

    sycl::queue first, second(sycl::context(first.get_device()), first.get_device());
    void *queues[] = {&first, &second, nullptr};
    kvstow_backend *backend = nullptr;
    assert_int_equal(kvstow_sycl_open(queues, 2, &backend), KVSTOW_INVALID);
    assert_non_null(strstr(kvstow_sycl_message(), "different contexts"));
    assert_int_equal(kvstow_sycl_open(queues, 3, &backend), KVSTOW_INVALID);
    assert_non_null(strstr(kvstow_sycl_message(), "NULL"));
    assert_null(backend);
}

#ifdef KVS_SYCL_KERNEL

/* Lengths around those at which the kernel streams its stores and cuts a run. */
void a_batch_moves_runs_of_any_length_and_alignment(void **state)
{
    const auto *table = static_cast<kvstow_backend *>(*state);
    if (!sycl::device().is_cpu())
        skip();
    assert_non_null(table->copy_batch);
    std::vector<unsigned char> source(4 << 20), landed(source.size()), expected(source.size());
    for (size_t i = 0; i < source.size(); i++)
        source[i] = 1 + i % 251;
    std::vector<kvstow_run> runs;
    size_t from = 0, to = 0;
    for (int round = 0; round < 8; round++) {
        for (size_t bytes : {1, 15, 16, 1023, 1024, 1087, 65536, 65537, 200000}) {
            runs.push_back({source.data(), from, &landed[to], bytes});
            std::copy_n(&source[from], bytes, &expected[to]);
            from += bytes;
            to += bytes + 3;
        }
    }
    sycl::queue queue;
    assert_int_equal(
        table->copy_batch(table->context, &queue, KVSTOW_TO_HOST, runs.data(), runs.size()), 0);
    queue.wait();
    assert_true(landed == expected);
}

/* The suite would pass without the kernel too. */
void the_pack_kernel_passes_its_proof_and_is_kept_from_plain_memory(void **state)
{
    kvstow_backend table = *static_cast<kvstow_backend *>(*state);
    kvs_sycl::offer_pack_kernel(table);
    kvstow_device_info info = {sizeof info, "", 0, ""};
    assert_int_equal(kvstow_backend_describe(&table, 0, &info), KVSTOW_OK);
    assert_string_equal(info.kernel_problem, "");

    void *buffer = nullptr;
    assert_int_equal(table.device_allocate(table.context, 0, 64, &buffer), 0);
    assert_false(table.buffer_is_foreign(table.context, 0, static_cast<char *>(buffer) + 1));
    assert_true(table.buffer_is_foreign(table.context, 0, &info));
    table.device_free(table.context, buffer);
}

#endif

int run_suite(void (*adapt)(kvstow_backend &table))
{
    /* Two queues make two devices of one, so that a placement spans several. */
    sycl::queue first, second;
    void *queues[] = {&first, &second};
    kvstow_backend *backend = nullptr;
    if (kvstow_sycl_open(queues, 2, &backend))
        return EXIT_FAILURE;
    kvstow_backend table = *backend;
    adapt(table);
    real_stream_create = std::exchange(table.stream_create, watched_stream_create);
    conformance_subject subject = {&table, hold, release, is_clean};
    int status = conformance_run(&subject);
    kvstow_sycl_close(backend);
    return status;
}

} // namespace

int main() /* NOLINT(bugprone-exception-escape): an exception fails the test, as it should. */
{
#define SYCL_TEST(name) cmocka_unit_test_setup_teardown(name, open_backend, close_backend)
    const CMUnitTest tests[] = {
        SYCL_TEST(work_that_fails_later_fails_every_wait),
        SYCL_TEST(the_engines_failures_go_to_its_own_handler),
        SYCL_TEST(a_stream_waits_for_an_unordered_queue_and_for_a_host_task),
        SYCL_TEST(bad_queues_are_refused_by_name),
#ifdef KVS_SYCL_KERNEL
        SYCL_TEST(a_batch_moves_runs_of_any_length_and_alignment),
        SYCL_TEST(the_pack_kernel_passes_its_proof_and_is_kept_from_plain_memory),
#endif
    };
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    failures |= run_suite([](kvstow_backend &) {});
#ifdef KVS_SYCL_KERNEL
    /* Once more with the entries that a GPU gets. */
    failures |= run_suite([](kvstow_backend &table) {
        table.copy_batch = nullptr;
        kvs_sycl::offer_pack_kernel(table);
    });
#endif
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
