/* Random trials on a fake runtime, which also sees every call. */
#include "copy/trial.h"
#include "os/library.h"
#include "runtime/fake/fake_gpu.h"

int main(void)
{
    kvs_library *library = kvs_library_load(FAKE_PATH);
    assert_non_null(library);
    const fake_gpu *gpu = ((fake_gpu_get_fn)kvs_library_function(library, "fake_gpu_get"))();
    gpu->reset(NULL);
    if (!rig_open(gpu->backend_name))
        return 1;
    int failed = trials_run_all_routes();
    rig_close();
    fake_ledger ledger;
    gpu->read_ledger(&ledger);
    assert_int_equal(ledger.violations + ledger.default_stream_work + ledger.undrained_streams, 0);
    assert_int_equal(ledger.streams + ledger.events + ledger.allocations + ledger.pinned_ranges +
                         ledger.modules + ledger.context_references,
                     0);
    return failed;
}
