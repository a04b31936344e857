/* The fakes notice each mistake that the other tests rely on them to notice. These tests make the
 * mistakes through the back end's own table. */
#include "runtime/rig/rig.h"

#include <string.h>

#ifndef _WIN32
#include <pthread.h>
#endif

#define PAGE_BYTES 4096

/* Device 1, entered, with a stream. */
static struct {
    const kvstow_backend *table;
    void *context, *stream;
    kvstow_scope scope;
    kvstow_run run;
} bench;

static void enter(uint32_t device, kvstow_scope *scope)
{
    *scope = (kvstow_scope){0};
    if (bench.table->device_open)
        assert_int_equal(bench.table->device_open(bench.context, device), 0);
    assert_int_equal(bench.table->enter(bench.context, device, scope), 0);
}

static int set_up(void **state)
{
    int result = rig_setup_for_copier(state);
    gpu->reset(&(fake_settings){.on_demand = true, .quiet = true});
    bench.table = rig_backend();
    bench.context = bench.table->context;
    enter(1, &bench.scope);
    bench.run = (kvstow_run){gpu->allocate(1, 2 * PAGE_BYTES), 0, gpu->allocate_pinned(PAGE_BYTES),
                             PAGE_BYTES};
    return result ? result : bench.table->stream_create(bench.context, 1, &bench.stream);
}

static int tear_down(void **state)
{
    rig_forgive();
    return rig_teardown(state);
}

static int download(void *stream)
{
    return bench.table->copy(bench.context, stream, KVSTOW_TO_HOST, &bench.run);
}

static void assert_violation(const char *words)
{
    fake_ledger ledger = rig_ledger();
    assert_int_not_equal(ledger.violations, 0);
    assert_non_null(strstr(ledger.first_violation, words));
}

static void a_stream_counts_until_it_is_destroyed_once(void **state)
{
    (void)state;
    assert_int_equal(rig_ledger().streams, 1);
    assert_int_equal(bench.table->stream_destroy(bench.context, bench.stream), 0);
    assert_int_equal(rig_ledger().streams + rig_ledger().violations, 0);
    assert_int_not_equal(bench.table->stream_destroy(bench.context, bench.stream), 0);
    assert_violation("destroyed");
}

static void a_destroy_on_the_wrong_device_is_a_violation(void **state)
{
    (void)state;
    kvstow_scope other;
    enter(2, &other);
    assert_int_not_equal(bench.table->stream_destroy(bench.context, bench.stream), 0);
    assert_violation("device 1 was used on device 2");
}

static void a_copy_on_stream_0_or_with_heap_memory_is_counted(void **state)
{
    (void)state;
    assert_int_equal(download(NULL), 0);
    assert_int_equal(rig_ledger().default_stream_work, 1);
    bench.run.host = test_allocate(PAGE_BYTES, 1);
    assert_int_equal(download(bench.stream), 0);
    assert_int_equal(rig_ledger().pageable_copies, 1);
}

static void a_copy_lands_only_when_it_is_waited_for(void **state)
{
    (void)state;
    const unsigned char *host = bench.run.host;
    gpu->contents(bench.run.buffer)[0] = 7;
    assert_int_equal(download(bench.stream), 0);
    assert_int_equal(host[0], 0);
    assert_int_equal(bench.table->stream_synchronize(bench.context, bench.stream), 0);
    assert_int_equal(host[0], 7);
}

static void a_copy_across_two_registrations_is_refused(void **state)
{
    (void)state;
    unsigned char *host = test_allocate(2, PAGE_BYTES);
    assert_int_equal(bench.table->host_register(bench.context, host, PAGE_BYTES), 0);
    assert_int_equal(bench.table->host_register(bench.context, host + PAGE_BYTES, PAGE_BYTES), 0);
    bench.run.host = host + 1;
    assert_int_equal(download(bench.stream), FAKE_INVALID_VALUE);
    assert_violation("registration");
}

static void releasing_what_a_copy_still_uses_is_noticed(void **state)
{
    (void)state;
    assert_int_equal(download(bench.stream), 0);
    bench.table->stream_destroy(bench.context, bench.stream);
    assert_int_equal(rig_ledger().undrained_streams, 1);
    bench.table->pinned_free(bench.context, bench.run.host, NULL);
    assert_violation("in flight");
}

static void a_wait_outside_relaxed_mode_destroys_a_capture(void **state)
{
    (void)state;
    void *captured = gpu->create_stream(1);
    gpu->begin_capture(captured, FAKE_CAPTURE_GLOBAL);
    bench.table->leave(bench.context, &bench.scope);
    gpu->select(1);
    assert_int_equal(bench.table->stream_synchronize(bench.context, bench.stream),
                     FAKE_CAPTURE_UNSUPPORTED);
    assert_false(gpu->end_capture(captured));
}

static bool enter_and_stay(worker *self)
{
    (void)self;
    kvstow_scope scope = {0};
    return bench.table->enter(bench.context, 1, &scope) == 0;
}

static void a_thread_that_exits_on_another_device_is_a_violation(void **state)
{
    (void)state;
    assert_false(worker_run((worker){enter_and_stay, .device = 0}));
    assert_violation("exited with device 1");
}

#ifndef _WIN32
static void count_devices(void *unused)
{
    (void)unused;
    uint32_t count;
    bench.table->device_count(bench.context, &count);
}

static bool leave_it_to_a_key(worker *self)
{
    return pthread_setspecific(*(pthread_key_t *)self->context, self) == 0;
}

static void a_key_destructor_is_too_late_for_hip(void **state)
{
    (void)state;
    pthread_key_t key;
    assert_int_equal(pthread_key_create(&key, count_devices), 0);
    assert_true(worker_run((worker){leave_it_to_a_key, .context = &key}));
    pthread_key_delete(key);
    assert_int_equal(rig_ledger().violations > 0, rig_is_hip());
}
#endif

#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(a_stream_counts_until_it_is_destroyed_once),
        LEDGER_TEST(a_destroy_on_the_wrong_device_is_a_violation),
        LEDGER_TEST(a_copy_on_stream_0_or_with_heap_memory_is_counted),
        LEDGER_TEST(a_copy_lands_only_when_it_is_waited_for),
        LEDGER_TEST(a_copy_across_two_registrations_is_refused),
        LEDGER_TEST(releasing_what_a_copy_still_uses_is_noticed),
        LEDGER_TEST(a_wait_outside_relaxed_mode_destroys_a_capture),
        LEDGER_TEST(a_thread_that_exits_on_another_device_is_a_violation),
#ifndef _WIN32
        LEDGER_TEST(a_key_destructor_is_too_late_for_hip),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
