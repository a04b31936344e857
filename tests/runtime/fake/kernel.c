/* Modules and launches. Any image loads, and holds an emulation of the pack and unpack kernels. */
#include "sim.h"

#include "backend/cuda_driver.h"

#include <kvstow/backend.h>

#include <stdlib.h>
#include <string.h>

#define MOST_BLOCK_THREADS 1024

typedef struct sim_module {
    struct sim_module *next;
    void *handle, *pack, *unpack;
    int device;
} sim_module;

typedef struct launch {
    uintptr_t pieces, bounce;
    uint32_t count;
    bool packs;
} launch;

static sim_module *modules;

static sim_module **find_module(const void *handle)
{
    sim_module **link = &modules;
    while (*link && handle != (*link)->handle && handle != (*link)->pack &&
           handle != (*link)->unpack)
        link = &(*link)->next;
    return link;
}

static int check_module(const sim_module *module)
{
    if (!module) {
        sim_violation("a module was used after it was unloaded, or never existed");
        return FAKE_INVALID_HANDLE;
    }
    if (module->device != sim_current_device())
        return sim_violation("a module of device %d was used on device %d", module->device,
                             sim_current_device());
    return 0;
}

static void remove_module(sim_module **link)
{
    sim_module *module = *link;
    *link = module->next;
    free(module);
    sim.ledger.modules--;
}

void sim_forget_modules(void)
{
    while (modules)
        remove_module(&modules);
}

int sim_module_load(void **handle, const void *image)
{
    int error = sim_begin(FAKE_LOAD_MODULE, SIM_ON_DEVICE | SIM_UNSAFE);
    if (error || !image)
        return sim_end(error ? error : FAKE_INVALID_VALUE);
    sim_module *module = sim_allocate_zeroed(sizeof *module);
    *module = (sim_module){modules, sim_new_handle(), sim_new_handle(), sim_new_handle(),
                           sim_current_device()};
    modules = module;
    sim.ledger.modules++;
    *handle = module->handle;
    return sim_end(0);
}

int sim_module_unload(void *handle)
{
    int error = sim_begin(FAKE_OTHER, SIM_ON_DEVICE | SIM_UNSAFE | SIM_RELEASES);
    if (!error)
        error = check_module(*find_module(handle));
    if (!error)
        remove_module(find_module(handle));
    return sim_end(error);
}

int sim_module_function(void **function, void *handle, const char *name)
{
    int error = sim_begin(FAKE_OTHER, SIM_ON_DEVICE);
    const sim_module *module = *find_module(handle);
    if (!error)
        error = check_module(module);
    if (error)
        return sim_end(error);
    *function = !strcmp(name, KVS_CUDA_PACK_NAME)     ? module->pack
                : !strcmp(name, KVS_CUDA_UNPACK_NAME) ? module->unpack
                                                      : NULL;
    return sim_end(*function ? 0 : FAKE_NOT_FOUND);
}

/* A kernel reaches its own device's memory and pinned memory, and nothing else. */
static unsigned char *reach(int device, uintptr_t address, uint64_t bytes, const char *what)
{
    const sim_range *range = sim_range_holding(address, bytes);
    if (range && (range->memory != SIM_DEVICE || range->device == device))
        return sim_contents(range, address);
    sim_violation("a kernel on device %d cannot reach %s", device, what);
    return NULL;
}

static int run_piece(int device, const launch *kernel, const kvstow_piece *piece)
{
    if (!piece->count || !piece->bytes)
        return 0;
    uint64_t last = piece->count - 1;
    unsigned char *loose =
        reach(device, piece->address, last * piece->stride + piece->bytes, "a piece");
    unsigned char *packed = reach(device, kernel->bounce + piece->packed_offset,
                                  last * piece->packed_stride + piece->bytes, "its bounce buffer");
    if (!loose || !packed)
        return FAKE_ILLEGAL_ADDRESS;
    for (uint64_t i = 0; i <= last; i++, loose += piece->stride, packed += piece->packed_stride)
        memcpy(kernel->packs ? packed : loose, kernel->packs ? loose : packed, piece->bytes);
    return 0;
}

static int run_kernel(int device, const void *arguments)
{
    launch kernel;
    memcpy(&kernel, arguments, sizeof kernel);
    if (kernel.pieces % _Alignof(kvstow_piece)) {
        sim_violation("a kernel's pieces are misaligned");
        return FAKE_MISALIGNED_ADDRESS;
    }
    const kvstow_piece *pieces = (const kvstow_piece *)reach(
        device, kernel.pieces, kernel.count * sizeof *pieces, "its list of pieces");
    int error = pieces ? 0 : FAKE_ILLEGAL_ADDRESS;
    for (uint32_t i = kernel.count; i > 0 && !error; i--)
        error = run_piece(device, &kernel, &pieces[i - 1]);
    return error;
}

int sim_launch(void *function, uint64_t blocks, uint64_t threads, void *handle, void **arguments)
{
    sim_stream *stream;
    int error = sim_begin(FAKE_LAUNCH, SIM_ON_DEVICE);
    const sim_module *module = *find_module(function);
    if (!error)
        error = check_module(module);
    if (!error)
        error = sim_find_working_stream(handle, &stream);
    if (!error && (!blocks || blocks > INT32_MAX || !threads || threads > MOST_BLOCK_THREADS))
        error = FAKE_INVALID_VALUE;
    if (error)
        return sim_end(error);
    launch kernel = {.packs = function == module->pack};
    memcpy(&kernel.pieces, arguments[0], sizeof kernel.pieces);
    memcpy(&kernel.count, arguments[1], sizeof kernel.count);
    memcpy(&kernel.bounce, arguments[2], sizeof kernel.bounce);
    /* `from` and `to` only keep the two buffers from being freed under the kernel. */
    const sim_range *bounce = sim_range_holding(kernel.bounce, 1);
    sim_work work = {.kind = SIM_KERNEL,
                     .kernel = run_kernel,
                     .from = (const unsigned char *)kernel.pieces,
                     .to = bounce ? bounce->contents : NULL};
    _Static_assert(sizeof kernel <= sizeof work.arguments, "the arguments must fit");
    memcpy(work.arguments, &kernel, sizeof kernel);
    sim_queue(stream, &work);
    return sim_end(0);
}
