/* Sends made-up pages through all four kernels, and compares each step with the CPU's:
 *
 *     pages -pack-> packed -unpack-> unpacked        pages -encode-> encoded -decode-> decoded
 */
#include "backend/proof.h"

#include "codec/shape.h"
#include "codec/tile.h"
#include "os/memory.h"

#include <string.h>

/* Every element type and width of access, a full tile of one run, pages, tails, and a tile that
 * would grow. */
static const struct sample {
    kvstow_element_type type;
    uint32_t pieces, runs, run_bytes;
    bool is_noise;
} samples[] = {
    {KVSTOW_ELEMENT_BFLOAT16, 1, 1, 32768, false},   {KVSTOW_ELEMENT_BFLOAT16, 9, 1, 2048, false},
    {KVSTOW_ELEMENT_FLOAT16, 3, 12, 272, false},     {KVSTOW_ELEMENT_FLOAT32, 5, 7, 264, false},
    {KVSTOW_ELEMENT_FLOAT8_E4M3, 17, 2, 260, false}, {KVSTOW_ELEMENT_FLOAT8_E5M2, 1, 9, 258, false},
    {KVSTOW_ELEMENT_BFLOAT16, 1, 3, 333, true},
};

enum {
    TILES = KVS_COUNT_OF(samples),
    MOST_PIECES = 40,
    AREA_BYTES = 84 << 10,
    GAP_BYTES = 16, /* After each run in the pages. No kernel may write there. */
    FILLER = 0xa5
};

/* Lies on the device, and in pinned memory on its way there and back. */
typedef struct scene {
    _Alignas(16) unsigned char pages[AREA_BYTES];
    unsigned char packed[AREA_BYTES], unpacked[AREA_BYTES];
    unsigned char encoded[AREA_BYTES], decoded[AREA_BYTES];
    kvstow_piece gathered[MOST_PIECES], scattered[MOST_PIECES];
    kvstow_tile tiles[TILES + 1]; /* The last is damaged, and only the decoder gets it. */
    uint32_t encoder_scratch[TILES + 1], decoder_scratch[TILES + 2];
} scene;

typedef struct host_side {
    scene scene;
    kvstow_piece packing[MOST_PIECES], unpacking[MOST_PIECES];
    uint32_t lengths[TILES], refusals[TILES + 1];
    /* The CPU's results, and how much of each area is filled. */
    unsigned char pages[AREA_BYTES], packed[AREA_BYTES], encoded[AREA_BYTES];
    kvstow_tile tiles[TILES];
    uint32_t piece_count, pages_bytes, packed_bytes, encoded_bytes;
} host_side;

_Static_assert(sizeof(host_side) <= KVS_PROOF_BYTES, "the proof must fit in its memory");

/* Random bytes, in which each exponent is half as common as the next greater one. */
static void make_up(const struct sample *sample, unsigned char *raw, uint32_t bytes)
{
    kvs_tile_shape shape = kvs_shape_of_tile(sample->type, bytes);
    unsigned mask = shape.exponent_mask & 0x7f, step = mask & -mask;
    uint64_t random = bytes;
    for (uint32_t i = 0; i < bytes; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        unsigned byte = (unsigned)(random >> 56);
        unsigned rank = (unsigned)__builtin_ctz((unsigned)(random >> 40) | 0x1000);
        bool is_top = !sample->is_noise && ((i + 1) & (shape.element_bytes - 1)) == 0;
        raw[i] = (unsigned char)(is_top ? (byte & ~mask) | (mask - rank * step) : byte);
    }
}

/* `tile_offset` is the piece's place in the tile, which starts at `packed_bytes`. */
static void add_piece(host_side *host, const scene *device, const struct sample *sample,
                      uint32_t tile_offset)
{
    uint32_t at = host->pages_bytes, index = host->piece_count++;
    uint32_t bytes = sample->run_bytes, packed_at = host->packed_bytes + tile_offset;
    for (size_t run = 0; run < sample->runs; run++, host->pages_bytes += bytes + GAP_BYTES)
        memcpy(host->pages + host->pages_bytes, host->packed + packed_at + run * bytes, bytes);

    kvstow_piece piece = {
        (uintptr_t)device->pages + at, bytes + GAP_BYTES, tile_offset, bytes, bytes, sample->runs};
    host->scene.gathered[index] = host->scene.scattered[index] = piece;
    host->scene.scattered[index].address = (uintptr_t)device->decoded + at;
    piece.packed_offset = packed_at;
    host->packing[index] = host->unpacking[index] = piece;
    host->unpacking[index].address = (uintptr_t)device->unpacked + at;
}

static kvstow_tile add_tile(host_side *host, const scene *device, const struct sample *sample)
{
    uint32_t piece_bytes = sample->runs * sample->run_bytes;
    kvstow_tile tile = {.first_piece = host->piece_count,
                        .piece_count = sample->pieces,
                        .raw_bytes = sample->pieces * piece_bytes,
                        .element_type = sample->type,
                        .stored_offset = host->encoded_bytes};
    unsigned char *raw = host->packed + host->packed_bytes;
    make_up(sample, raw, tile.raw_bytes);
    tile.stored_bytes = (uint32_t)kvs_tile_encode(sample->type, raw, tile.raw_bytes,
                                                  host->encoded + tile.stored_offset);
    for (uint32_t i = 0; i < sample->pieces; i++)
        add_piece(host, device, sample, i * piece_bytes);
    host->pages_bytes = kvs_tile_align(host->pages_bytes);
    host->packed_bytes += kvs_tile_align(tile.raw_bytes);
    host->encoded_bytes += kvs_tile_align(tile.stored_bytes);
    return tile;
}

static void set_scene(host_side *host, const scene *device)
{
    memset(host, 0, sizeof *host);
    memset(&host->scene, FILLER, offsetof(scene, gathered));
    memset(host->pages, FILLER, AREA_BYTES);
    memset(host->packed, FILLER, AREA_BYTES);
    for (size_t i = 0; i < TILES; i++)
        host->scene.tiles[i] = host->tiles[i] = add_tile(host, device, &samples[i]);
    host->scene.tiles[TILES] = host->tiles[0];
    host->scene.tiles[TILES].stored_bytes -= KVS_TILE_ALIGNMENT;
    memcpy(host->scene.pages, host->pages, AREA_BYTES);
}

static int queue_codec(const kvs_proof *proof, kvstow_direction direction)
{
    host_side *host = proof->pinned;
    scene *device = proof->on_device;
    bool encodes = direction == KVSTOW_TO_HOST;
    kvstow_codec_work work = {
        .size = sizeof work,
        .tiles = device->tiles,
        .tile_count = encodes ? TILES : TILES + 1,
        .pieces = encodes ? device->gathered : device->scattered,
        .scratch = encodes ? device->encoder_scratch : device->decoder_scratch,
        .stored = device->encoded,
        .results = encodes ? host->lengths : host->refusals,
    };
    return proof->backend->codec_launch(proof->backend->context, proof->kernel, proof->stream,
                                        direction, &work);
}

static int queue_kernels(const kvs_proof *proof, kvstow_direction direction)
{
    const kvstow_backend *backend = proof->backend;
    const host_side *host = proof->pinned;
    int code = backend->kernel_launch(backend->context, proof->kernel, proof->stream, direction,
                                      direction == KVSTOW_TO_HOST ? host->packing : host->unpacking,
                                      host->piece_count, ((scene *)proof->on_device)->packed);
    return code || !backend->codec_launch ? code : queue_codec(proof, direction);
}

int kvs_proof_queue(const kvs_proof *proof)
{
    const kvstow_backend *backend = proof->backend;
    host_side *host = proof->pinned;
    set_scene(host, proof->on_device);
    kvstow_run whole = {proof->on_device, 0, &host->scene, sizeof host->scene};
    int code = backend->copy(backend->context, proof->stream, KVSTOW_TO_DEVICE, &whole);
    if (code == 0)
        code = queue_kernels(proof, KVSTOW_TO_HOST);
    if (code == 0)
        code = queue_kernels(proof, KVSTOW_TO_DEVICE);
    return code ? code : backend->copy(backend->context, proof->stream, KVSTOW_TO_HOST, &whole);
}

static const char *find_codec_mistake(const host_side *host)
{
    bool refuses_rightly = host->refusals[TILES] == 1;
    for (size_t i = 0; i < TILES; i++) {
        uint32_t at = host->tiles[i].stored_offset, bytes = host->tiles[i].stored_bytes;
        if (host->lengths[i] != bytes ||
            memcmp(host->scene.encoded + at, host->encoded + at, bytes) != 0)
            return "encodes";
        refuses_rightly &= !host->refusals[i];
    }
    return refuses_rightly && memcmp(host->scene.decoded, host->pages, AREA_BYTES) == 0 ? NULL
                                                                                        : "decodes";
}

const char *kvs_proof_find_mistake(const kvs_proof *proof)
{
    const host_side *host = proof->pinned;
    if (memcmp(host->scene.packed, host->packed, AREA_BYTES) != 0 ||
        memcmp(host->scene.pages, host->pages, AREA_BYTES) != 0)
        return "packs";
    if (memcmp(host->scene.unpacked, host->pages, AREA_BYTES) != 0)
        return "unpacks";
    return proof->backend->codec_launch ? find_codec_mistake(host) : NULL;
}
