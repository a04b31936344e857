/* Stores on folders, and child processes. */
#include "disk/stores.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHARED_BYTES 65536
#define GATE_TIMEOUT_MS 120000

kvstow_store *test_open_with(kvstow_store_options options)
{
    if (!options.disk_floor_bytes)
        options.disk_floor_bytes = KVSTOW_NONE;
    if (!options.ram_bytes)
        options.ram_bytes = 8 * KVS_MIB;
    return test_store(options);
}

kvstow_store *test_open(const char *dir)
{
    return test_open_with((kvstow_store_options){.dir = dir});
}

kvstow_store *test_restart(kvstow_store *store, const char *dir)
{
    assert_ok(test_close(store));
    return test_open(dir);
}

kvstow_status test_try_save(kvstow_store *store, const kvstow_layout *layout,
                            const kvstow_prompt *prompt)
{
    kvstow_status status = test_park(store, layout, prompt, NULL);
    return status ? status : kvstow_store_flush(store, KVSTOW_FOREVER);
}

uint64_t test_resume_from(const char *dir, const kvstow_layout *layout, const kvstow_prompt *prompt)
{
    kvstow_store *store = test_open(dir);
    uint64_t tokens = test_resume(store, layout, prompt);
    assert_ok(test_close(store));
    return tokens;
}

kvstow_status test_try_resume(kvstow_store *store, const kvstow_layout *layout,
                              const kvstow_prompt *prompt, uint64_t *tokens)
{
    kvstow_hit *hit = NULL;
    *tokens = 0;
    kvstow_status status = kvstow_find(store, layout, prompt, prompt->token_count, &hit, NULL);
    if (status)
        return status;
    size_t mark = test_mark();
    test_engine *engine = test_engine_make(layout, prompt->token_count, TEST_MIXED, 1);
    kvstow_result result = {.size = sizeof result};
    status = kvstow_resume(hit, &engine->placement, &result);
    assert_true(!status || test_is_one_line(kvstow_message()));
    kvstow_hit_release(hit);
    if (status == KVSTOW_OK)
        assert_true(test_engine_holds(engine, prompt, result.tokens));
    else if (status == KVSTOW_INCOMPLETE)
        assert_true(test_engine_holds_at_least(engine, prompt, result.tokens, 1));
    else
        assert_true(test_engine_is_poisoned(engine));
    *tokens = result.tokens;
    test_release_to(mark);
    return status;
}

void test_assert_sound(kvstow_store *store, const char *dir)
{
    kvstow_upkeep_report report = {.size = sizeof report};
    assert_ok(kvstow_folder_verify(store, NULL, &report));
    assert_int_equal(report.foreign_files, 0);
    assert_int_equal(report.objects, test_files_in(dir, "objects/").count);
    assert_int_equal(test_files_in(dir, "work/").count, 1);
}

uint64_t test_stride(uint64_t usual)
{
#if defined(__SANITIZE_THREAD__)
    usual *= 13;
#elif defined(__SANITIZE_ADDRESS__)
    usual *= 5;
#endif
    return test_setting("KVSTOW_TEST_STRIDE", usual);
}

void test_log_line(void *context, kvstow_log_level level, const char *line)
{
    (void)level;
    test_log *log = context;
    log->lines += strstr(line, log->words) != NULL;
}

pid_t test_fork(void)
{
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGSEGV, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    return child;
}

int test_join(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void unmap(void *memory)
{
    munmap(memory, SHARED_BYTES);
}

void *test_shared(size_t bytes)
{
    void *memory =
        mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(bytes <= SHARED_BYTES && memory != MAP_FAILED);
    return test_own(memory, unmap);
}

static void close_gate(void *thing)
{
    const test_gate *gate = thing;
    close(gate->ends[0]);
    close(gate->ends[1]);
}

test_gate *test_gate_make(void)
{
    test_gate *gate = test_allocate(1, sizeof *gate);
    assert_int_equal(pipe(gate->ends), 0);
    return test_own(gate, close_gate);
}

void test_gate_open(const test_gate *gate)
{
    assert_int_equal(write(gate->ends[1], "", 1), 1);
}

void test_gate_wait(const test_gate *gate)
{
    char byte = 0;
    assert_int_equal(poll(&(struct pollfd){gate->ends[0], POLLIN, 0}, 1, GATE_TIMEOUT_MS), 1);
    assert_int_equal(read(gate->ends[0], &byte, 1), 1);
}
