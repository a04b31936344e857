/* Writes that are on their way to the disk at the same time. */
#include "disk/stores.h"

#include "store/store.h"
#include "tier/disk/folder/transaction.h"

#define ROW_BYTES 4096

typedef struct scene {
    const char *dir;
    const kvstow_layout *layout;
    kvstow_store *store;
} scene;

static kvstow_operation *park(const scene *self, const kvstow_prompt *prompt)
{
    kvstow_operation *operation =
        test_park_start(self->store, test_engine_after(self->layout, prompt));
    assert_ok(kvstow_operation_wait(operation, KVSTOW_STAGE_DONE, KVSTOW_FOREVER, NULL));
    return operation;
}

static kvstow_status wait_until_durable(kvstow_operation *operation, uint64_t timeout_ms)
{
    return kvstow_operation_wait(operation, KVSTOW_STAGE_DURABLE, timeout_ms, NULL);
}

/* A lone park waits for this transaction, and so the two after it become one group. */
static void queue_a_pair(kvs_transaction *transaction, void *context)
{
    kvs_disk *disk = transaction->disk;
    park(context, test_prompt(100, 1));
    for (bool is_waiting = false; !is_waiting; test_sleep_ms(1)) {
        kvs_lock(&disk->mutex);
        is_waiting = disk->waiting[KVS_PATIENT];
        kvs_unlock(&disk->mutex);
    }
    park(context, test_prompt(1, 100));
    park(context, test_prompt(2, 100));
    test_files_fail((test_fault){TEST_SYNC_FOLDER, "objects", .nth = 2, .error = TEST_STALL});
}

/* Chats 1 and 2 are stalled in their last sync. */
static scene stall_a_pair(uint64_t quota_bytes)
{
    scene made = {test_folder(), test_plain_layout(ROW_BYTES, 256), NULL};
    made.store = test_open_with((kvstow_store_options){
        .dir = made.dir, .ram_bytes = 32 * KVS_MIB, .disk_bytes = quota_bytes});
    assert_ok(
        kvs_transaction_run_bare(kvs_disk_of(made.store->disk), KVS_PATIENT, queue_a_pair, &made));
    test_files_wait_for_stall();
    return made;
}

static void assert_waits_for_the_stall(const scene *self, const kvstow_prompt *prompt)
{
    kvstow_operation *operation = park(self, prompt);
    assert_status(KVSTOW_PENDING, wait_until_durable(operation, 100));
    test_files_recover();
    assert_ok(kvstow_store_flush(self->store, KVSTOW_FOREVER));
    assert_int_equal(test_resume_from(self->dir, self->layout, prompt), prompt->token_count);
    test_assert_sound(self->store, self->dir);
}

static void a_small_park_passes_a_group_that_is_syncing(void **state)
{
    (void)state;
    scene self = stall_a_pair(0);
    assert_ok(wait_until_durable(park(&self, test_prompt(3, 100)), KVSTOW_FOREVER));
    assert_int_equal(test_resume_from(self.dir, self.layout, test_prompt(3, 100)), 100);
    assert_int_equal(test_resume_from(self.dir, self.layout, test_prompt(1, 100)), 0);
    assert_status(KVSTOW_PENDING, kvstow_store_flush(self.store, 0));
    test_files_recover();
    assert_ok(kvstow_store_flush(self.store, KVSTOW_FOREVER));
    assert_int_equal(test_resume_from(self.dir, self.layout, test_prompt(1, 100)), 100);
}

static void a_next_turn_waits_and_writes_only_its_own_rows(void **state)
{
    (void)state;
    scene self = stall_a_pair(0);
    uint64_t before = test_stats(self.store).disk_written_bytes;
    assert_waits_for_the_stall(&self, test_prompt(2, 110));
    assert_true(test_stats(self.store).disk_written_bytes - before < 20 * ROW_BYTES);
}

static void a_large_park_waits(void **state)
{
    (void)state;
    scene self = stall_a_pair(0);
    assert_waits_for_the_stall(&self, test_prompt(3, 1100));
}

static void a_park_is_not_refused_for_room_that_the_other_group_holds(void **state)
{
    (void)state;
    scene self = stall_a_pair(KVS_MIB);
    assert_waits_for_the_stall(&self, test_prompt(3, 100));
}

static void a_park_waits_for_a_release_that_the_other_thread_has(void **state)
{
    (void)state;
    scene self = {test_folder(), test_plain_layout(ROW_BYTES, 256), NULL};
    self.store = test_open(self.dir);
    test_save(self.store, self.layout, test_prompt(1, 100));
    self.store = test_restart(self.store, self.dir);
    kvstow_hit *hit = test_find(self.store, self.layout, test_prompt(1, 100));
    test_files_fail((test_fault){TEST_REMOVE, ".lease", .nth = 1, .error = TEST_STALL});
    test_release_hit(hit);
    test_files_wait_for_stall();
    assert_waits_for_the_stall(&self, test_prompt(2, 100));
}

static atomic_uint transactions, folder_syncs;

static void count_calls(test_call call, const char *path, const char *to)
{
    (void)to;
    transactions += call == TEST_OPEN && strstr(path, KVS_LOCK_NAME);
    folder_syncs += call == TEST_SYNC_FOLDER;
}

/* The first record is stalled until the names are synced. Their thread may be slow to say so. */
static void names_that_are_synced_in_time_spare_a_transaction(void **state)
{
    (void)state;
    scene self = {test_folder(), test_plain_layout(ROW_BYTES, 256), NULL};
    self.store = test_open(self.dir);
    test_files_observe(count_calls);
    uint64_t chat = 0;
    do {
        assert_true(++chat < 100);
        transactions = folder_syncs = 0;
        test_files_fail((test_fault){TEST_WRITE, KVS_JOURNAL_NAME, .nth = 1, .error = TEST_STALL});
        park(&self, test_prompt(chat, 10));
        while (!folder_syncs)
            test_sleep_ms(1);
        test_sleep_ms(chat);
        test_files_recover();
        assert_ok(kvstow_store_flush(self.store, KVSTOW_FOREVER));
    } while (transactions != 2);
    test_files_observe(NULL);
    assert_int_equal(test_resume_from(self.dir, self.layout, test_prompt(chat, 10)), 10);
    test_assert_sound(self.store, self.dir);
}

static void objects_that_are_written_whole_take_turns(void **state)
{
    (void)state;
    enum {
        CHUNKS = 16,
        CHUNK_MIB = 7,
        MOST_AT_ONCE = 96 / CHUNK_MIB + 1
    };
    const char *dir = test_folder();
    const uint64_t tokens = (uint64_t)CHUNKS * 16, row_bytes = CHUNK_MIB * KVS_MIB / 16;
    kvstow_region rows = test_rows_region(1, row_bytes, 1, 0);
    const kvstow_layout *layout =
        test_layout((kvstow_layout_spec){.regions = &rows, .region_count = 1, .chunk_tokens = 16});
    kvstow_store *store =
        test_open_with((kvstow_store_options){.dir = dir, .ram_bytes = 256 * KVS_MIB});
    kvstow_place place = {sizeof place, .buffer = test_allocate(tokens, row_bytes),
                          .buffer_bytes = tokens * row_bytes};
    kvstow_placement source = {sizeof source, layout, &place, .place_count = 1};
    kvstow_park_request request = {sizeof request, layout, test_prompt(1, tokens),
                                   .running_bytes = NULL};
    test_files_fail((test_fault){TEST_WRITE, ".part", .nth = 1, .for_good = true, TEST_STALL});
    assert_ok(kvstow_park(store, &request, &source, NULL));
    while (test_files_calls() < MOST_AT_ONCE)
        test_sleep_ms(1);
    test_sleep_ms(100);
    assert_int_equal(test_files_calls(), MOST_AT_ONCE);
    test_files_recover();
    assert_ok(kvstow_store_flush(store, KVSTOW_FOREVER));
    test_assert_sound(store, dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_small_park_passes_a_group_that_is_syncing),
        DISK_TEST(a_next_turn_waits_and_writes_only_its_own_rows),
        DISK_TEST(a_large_park_waits),
        DISK_TEST(a_park_is_not_refused_for_room_that_the_other_group_holds),
        DISK_TEST(a_park_waits_for_a_release_that_the_other_thread_has),
        DISK_TEST(names_that_are_synced_in_time_spare_a_transaction),
        DISK_TEST(objects_that_are_written_whole_take_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
