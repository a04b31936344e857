/* The suite on the CUDA or the HIP back end, over the fake runtime at FAKE_PATH. */
#include "conformance/subject.h"
#include "os/library.h"
#include "runtime/fake/fake_gpu.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>

static const fake_gpu *fake;

static void *hold(uint32_t device, void *stream)
{
    fake->hold((int)device, stream);
    return NULL;
}

static void release(uint32_t device, void *stream, void *held)
{
    (void)held;
    fake->release((int)device, stream);
}

static bool is_clean(void)
{
    fake_ledger now;
    fake->read_ledger(&now);
    uint64_t leaks = now.streams + now.events + now.allocations + now.pinned_ranges + now.modules +
                     now.context_references;
    uint64_t rudeness = now.default_stream_work + now.blocking_streams + now.undrained_streams +
                        now.undirected_copies;
    if (leaks || rudeness || now.violations)
        print_error("%u leaks, %u acts of a bad guest, %u violations %s\n", (unsigned)leaks,
                    (unsigned)rudeness, (unsigned)now.violations, now.first_violation);
    return !leaks && !rudeness && !now.violations;
}

int main(void)
{
    conformance_subject subject = {.hold = hold, .release = release, .is_clean = is_clean};
    kvs_library *library = kvs_library_load(FAKE_PATH);
    if (library) {
        fake = ((fake_gpu_get_fn)kvs_library_function(library, "fake_gpu_get"))();
        fake->reset(NULL);
        if (kvstow_backend_find(fake->backend_name, &subject.backend, NULL) == KVSTOW_OK)
            return conformance_run(&subject);
    }
    puts(kvstow_message());
    return EXIT_FAILURE;
}
