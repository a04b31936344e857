/* Modules and launches. Any image loads, and holds an emulation of each of the kernels. */
#include "sim.h"

#include "backend/modules.h"
#include "codec/shape.h"
#include "codec/tile.h"

#include <kvstow/backend.h>

#include <stdlib.h>
#include <string.h>

#define MOST_BLOCK_THREADS 1024

enum {
    PACK,
    UNPACK,
    ENCODE,
    DECODE,
    KERNELS
};

static const char *const names[KERNELS] = {KVS_PACK_NAME, KVS_UNPACK_NAME, KVS_ENCODE_NAME,
                                           KVS_DECODE_NAME};

typedef struct sim_module {
    struct sim_module *next;
    void *handle, *kernels[KERNELS];
    int device;
} sim_module;

typedef struct launch {
    uintptr_t pieces, bounce;
    uint32_t count;
    bool packs;
} launch;

static sim_module *modules;

/* KERNELS if it is none of them. */
static int kernel_of(const sim_module *module, const void *handle)
{
    int kernel = 0;
    while (kernel < KERNELS && module->kernels[kernel] != handle)
        kernel++;
    return kernel;
}

static sim_module **find_module(const void *handle)
{
    sim_module **link = &modules;
    while (*link && handle != (*link)->handle && kernel_of(*link, handle) == KERNELS)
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
    *module = (sim_module){modules, sim_new_handle(), .device = sim_current_device()};
    for (int kernel = 0; kernel < KERNELS; kernel++)
        module->kernels[kernel] = sim_new_handle();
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
    *function = NULL;
    for (int kernel = 0; kernel < KERNELS; kernel++)
        *function = strcmp(name, names[kernel]) ? *function : module->kernels[kernel];
    return sim_end(*function ? 0 : FAKE_NOT_FOUND);
}

/* A kernel reaches its own device's memory and pinned memory, and nothing else. Under WSL 2
 * registered memory has another address for it. */
static unsigned char *reach(int device, uintptr_t address, uint64_t bytes, const char *what)
{
    const sim_range *range = sim_range_holding(address, bytes);
    bool moved = range && range->memory == SIM_REGISTERED && sim.settings.wsl;
    if (range && !range->foreign && !moved &&
        (range->memory != SIM_DEVICE || range->device == device))
        return sim_contents(range, address);
    sim_violation("a kernel on device %d cannot reach %s", device, what);
    return NULL;
}

static bool errs(int device, fake_mistake mistake)
{
    return sim.settings.mistakes[device] == mistake;
}

static uint64_t packed_length(const kvstow_piece *piece)
{
    return (piece->count - 1) * (uint64_t)piece->packed_stride + piece->bytes;
}

/* `packed` is the place of the piece's first run. */
static int move_piece(int device, const kvstow_piece *piece, unsigned char *packed, bool packs)
{
    uint64_t last = piece->count - 1;
    unsigned char *loose =
        reach(device, piece->address, last * piece->stride + piece->bytes, "a piece");
    if (!loose || !packed)
        return FAKE_ILLEGAL_ADDRESS;
    for (uint64_t i = 0; i <= last; i++, loose += piece->stride, packed += piece->packed_stride)
        memcpy(packs ? packed : loose, packs ? loose : packed, piece->bytes);
    return 0;
}

static int run_piece(int device, const launch *kernel, const kvstow_piece *piece, bool is_last)
{
    if (!piece->count || !piece->bytes)
        return 0;
    unsigned char *packed = reach(device, kernel->bounce + piece->packed_offset,
                                  packed_length(piece), "its bounce buffer");
    if (packed && is_last && !kernel->packs)
        packed[0] ^= errs(device, FAKE_UNPACKS_WRONGLY);
    int error = move_piece(device, piece, packed, kernel->packs);
    /* The packed bytes stay spoilt after packing, and are mended after unpacking. */
    if (packed && is_last)
        packed[0] ^= errs(device, kernel->packs ? FAKE_PACKS_WRONGLY : FAKE_UNPACKS_WRONGLY);
    return error;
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
        error = run_piece(device, &kernel, &pieces[i - 1], i == kernel.count);
    return error;
}

static int move_tile(int device, const kvstow_codec_work *work, const kvstow_tile *tile,
                     unsigned char *raw, bool gathers)
{
    const kvstow_piece *pieces =
        (const void *)reach(device, (uintptr_t)(work->pieces + tile->first_piece),
                            tile->piece_count * sizeof *pieces, "a tile's pieces");
    int error = pieces ? 0 : FAKE_ILLEGAL_ADDRESS;
    for (uint32_t i = 0; !error && i < tile->piece_count; i++) {
        if (pieces[i].packed_offset + packed_length(&pieces[i]) > tile->raw_bytes) {
            sim_violation("a piece lies outside its tile");
            return FAKE_ILLEGAL_ADDRESS;
        }
        error = move_piece(device, &pieces[i], raw + pieces[i].packed_offset, gathers);
    }
    return error;
}

/* Encoding moves `offset` past the tile. */
static int run_tile(int device, const kvstow_codec_work *work, const kvstow_tile *tile,
                    uint64_t *offset, uint32_t *result)
{
    unsigned char raw[KVS_TILE_BYTES], coded[KVS_TILE_BYTES] = {0};
    uint32_t bytes = tile->stored_bytes;
    if (offset) {
        int error = move_tile(device, work, tile, raw, true);
        if (error)
            return error;
        bytes = *result =
            (uint32_t)kvs_tile_encode(tile->element_type, raw, tile->raw_bytes, coded);
    }
    uintptr_t address = (uintptr_t)work->stored + (offset ? *offset : tile->stored_offset);
    unsigned char *stored = reach(device, address, kvs_tile_align(bytes), "a stored tile");
    if (!stored || address % KVS_TILE_ALIGNMENT)
        return stored ? FAKE_MISALIGNED_ADDRESS : FAKE_ILLEGAL_ADDRESS;
    if (offset) {
        coded[bytes / 2] ^= errs(device, FAKE_ENCODES_WRONGLY);
        memcpy(stored, coded, kvs_tile_align(bytes));
        *offset += kvs_tile_align(bytes);
        return 0;
    }
    *result = !kvs_tile_decode(stored, bytes, raw, tile->raw_bytes);
    raw[tile->raw_bytes / 2] ^= errs(device, FAKE_DECODES_WRONGLY);
    if (*result && errs(device, FAKE_HIDES_DAMAGE)) {
        *result = 0;
        return 0;
    }
    return *result ? 0 : move_tile(device, work, tile, raw, false);
}

static int run_codec(int device, const void *arguments, bool encodes)
{
    kvstow_codec_work work;
    memcpy(&work, arguments, sizeof work);
    uint64_t count = work.tile_count, offset = 0;
    const kvstow_tile *tiles =
        (const void *)reach(device, (uintptr_t)work.tiles, count * sizeof *tiles, "its tiles");
    uint32_t *scratch = (void *)reach(device, (uintptr_t)work.scratch, (count + 1) * 4, "scratch");
    uint32_t *results = (void *)reach(device, (uintptr_t)work.results, count * 4, "its results");
    int error = tiles && scratch && results ? 0 : FAKE_ILLEGAL_ADDRESS;
    for (uint64_t i = 0; !error && i < count; i++) {
        if (scratch[0] || scratch[i + 1] || results[i])
            sim_violation("the codec's scratch and results do not start as zeros");
        error = run_tile(device, &work, &tiles[i], encodes ? &offset : NULL, &results[i]);
    }
    return error;
}

static int run_encoder(int device, const void *arguments)
{
    return run_codec(device, arguments, true);
}

static int run_decoder(int device, const void *arguments)
{
    return run_codec(device, arguments, false);
}

/* `from` and `to` only keep the two buffers from being freed under the kernel. */
static sim_work describe_launch(int kernel, void **arguments)
{
    sim_work work = {.kind = SIM_KERNEL};
    uintptr_t bounce = 0;
    if (kernel == PACK || kernel == UNPACK) {
        launch packing = {.packs = kernel == PACK};
        memcpy(&packing.pieces, arguments[0], sizeof packing.pieces);
        memcpy(&packing.count, arguments[1], sizeof packing.count);
        memcpy(&packing.bounce, arguments[2], sizeof packing.bounce);
        memcpy(work.arguments, &packing, sizeof packing);
        work.kernel = run_kernel;
        work.from = (const unsigned char *)packing.pieces;
        bounce = packing.bounce;
    } else {
        const kvstow_codec_work *coding = arguments[0];
        _Static_assert(sizeof *coding <= sizeof work.arguments, "the arguments must fit");
        memcpy(work.arguments, coding, sizeof *coding);
        work.kernel = kernel == ENCODE ? run_encoder : run_decoder;
        work.from = (const unsigned char *)coding->results;
        bounce = (uintptr_t)coding->stored;
    }
    const sim_range *range = sim_range_holding(bounce, 1);
    work.to = range ? range->contents : NULL;
    return work;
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
    sim_work work = describe_launch(kernel_of(module, function), arguments);
    sim.ledger.worker_launches += host_thread()->engine;
    if (!errs(module->device, FAKE_DOES_NOTHING))
        sim_queue(stream, &work);
    return sim_end(0);
}
