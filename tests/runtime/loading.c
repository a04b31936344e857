/* Which library a back end takes. The first argument is a fake that the test loads itself, or "-".
 * The second is one that only the system's search rules can find. */
#include "runtime/rig/rig.h"

#include "backend/builtin.h"

#include <string.h>

static const char *loaded, *findable;

static kvstow_status get_backend(bool load, const kvstow_backend **backend)
{
    return (strstr(findable, "amdhip64") ? kvs_hip_backend : kvs_cuda_backend)(load, backend);
}

/* A machine may have a real runtime, which is as good. */
static void a_runtime_is_loaded_by_its_usual_name_only_on_request(void **state)
{
    (void)state;
    const kvstow_backend *backend = NULL;
    assert_fails(KVSTOW_UNAVAILABLE, "not loaded", get_backend(false, &backend));
    assert_ok(get_backend(true, &backend));
    assert_non_null(strstr(backend->library, backend->name));
    assert_ok(get_backend(false, &backend));
}

static void the_copy_that_the_process_has_goes_before_a_newer_one(void **state)
{
    (void)state;
    assert_int_equal(load_fake(loaded)->version, 6);
    const kvstow_backend *backend = NULL;
    uint32_t devices = 0;
    assert_ok(kvstow_backend_find("hip", &backend, &devices));
    assert_string_equal(backend->version, "6.1");
    assert_int_equal(devices, 4);

    kvstow_device_info info = {.size = sizeof info};
    assert_ok(kvstow_backend_describe(backend, 3, &info));
    assert_string_equal(info.name, "Fake HIP GPU 3");
    assert_int_equal(info.memory_bytes, 16 * KVS_GIB);
}

int main(int argument_count, char **arguments)
{
    if (argument_count != 3)
        return 2;
    loaded = arguments[1];
    findable = arguments[2];
    const struct CMUnitTest without[] = {
        cmocka_unit_test(a_runtime_is_loaded_by_its_usual_name_only_on_request)};
    const struct CMUnitTest with[] = {
        cmocka_unit_test(the_copy_that_the_process_has_goes_before_a_newer_one)};
    return strcmp(loaded, "-") == 0 ? cmocka_run_group_tests(without, NULL, NULL)
                                    : cmocka_run_group_tests(with, NULL, NULL);
}
