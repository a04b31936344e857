/* Stores on folders. */
#include "disk/stores.h"

#include "store/store.h"
#include "tier/disk/folder/trash.h"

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
    kvs_trash_empty(kvs_disk_of(store->disk));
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
#elif defined(TEST_EMULATED)
    usual *= 23;
#endif
    return test_setting("KVSTOW_TEST_STRIDE", usual);
}

void test_log_line(void *context, kvstow_log_level level, const char *line)
{
    (void)level;
    test_log *log = context;
    log->lines += strstr(line, log->words) != NULL;
}
