/* State on its way between the devices and a folder. */
#include "runtime/rig/rig.h"
#include "support/folder.h"

static void release_door(void *way)
{
    door_close(way);
}

static door *open_on(const char *dir, uint64_t ram_bytes)
{
    door *way = test_allocate(1, sizeof *way);
    kvstow_store_options options = {.size = sizeof options,
                                    .ram_bytes = ram_bytes,
                                    .dir = dir,
                                    .disk_floor_bytes = KVSTOW_NONE};
    assert_ok(kvstow_store_open(&options, &way->store));
    assert_ok(kvstow_store_warm(way->store, ram_bytes, KVSTOW_FOREVER));
    return test_own(way, release_door);
}

static void park_and_reopen(uint64_t parking_ram_bytes, uint64_t resuming_ram_bytes)
{
    const char *dir = test_folder();
    /* Both a chunk and the checkpoint are longer than a window of the disk tier. */
    chat *talk = chat_make((chat_spec){.layout = test_recurrent_layout(10000, 3 * KVS_MIB, 0),
                                       .tokens = 600,
                                       .sites = ON(0) | ON(1) | ON(SITE_HEAP),
                                       .arrangement = TEST_PAGED,
                                       .destination_arrangement = TEST_MIXED});
    door *way = open_on(dir, parking_ram_bytes);
    assert_ok(door_park(way, talk));
    assert_ok(kvstow_store_flush(way->store, KVSTOW_FOREVER));
    door_close(way);
    way = open_on(dir, resuming_ram_bytes);
    assert_true(door_resumes_exactly(way, talk));
    assert_true(test_stats(way->store).disk_read_bytes > 0);
    assert_true(door_resumes_exactly(way, talk));
}

static void a_park_larger_than_ram_goes_to_disk_and_is_promoted_in_part(void **state)
{
    (void)state;
    park_and_reopen(KVS_MIB, 4 * KVS_MIB);
}

static void a_park_written_behind_is_promoted_whole(void **state)
{
    (void)state;
    park_and_reopen(16 * KVS_MIB, 16 * KVS_MIB);
}

int main(int argument_count, char **arguments)
{
    rig_load(argument_count, arguments);
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_park_larger_than_ram_goes_to_disk_and_is_promoted_in_part),
        STORE_TEST(a_park_written_behind_is_promoted_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
