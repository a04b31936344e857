/* The codec's kernels, launched through the table itself, against the CPU's coders. */
#include "codec/shape.h"
#include "codec/tile.h"
#include "conformance/suite.h"
#include "support/floats.h"

#include <string.h>

#define TILES 300
#define SLOT_BYTES (KVS_TILE_BYTES + 64) /* Room for a tile at any alignment, with guards. */
#define MOST_PIECES 40

typedef struct tables {
    kvstow_piece pieces[TILES * MOST_PIECES];
    kvstow_tile tiles[TILES];
    uint32_t scratch[TILES + 1];
} tables;

typedef struct launch {
    test_random random;
    void *kernel;
    device_buffer *raw, *stored, *tables, *results;
    uint64_t offsets[TILES]; /* In `raw`. */
} launch;

static void unload(void *kernel)
{
    assert_on_device(0, kernel_unload, kernel);
}

static launch *make_launch(void)
{
    launch *made = test_allocate(1, sizeof *made);
    made->random.state = test_setting("KVSTOW_TEST_SEED", 1);
    assert_on_device(0, kernel_load, 0, &made->kernel);
    test_own(made->kernel, unload);
    made->raw = buffer_make(0, TILES * SLOT_BYTES, 1);
    made->stored = buffer_make(0, TILES * KVS_TILE_BYTES, 2);
    made->tables = buffer_make(0, sizeof(tables), 3);
    made->results = buffer_make(0, TILES * sizeof(uint32_t), 4);
    return made;
}

static tables *tables_of(const launch *run)
{
    return (void *)run->tables->pinned;
}

/* Cuts the tile into pieces of one alignment, some of them of several runs, or leaves it whole. */
static void draw_pieces(launch *run, size_t index, uint32_t unit)
{
    kvstow_tile *tile = &tables_of(run)->tiles[index];
    kvstow_piece *piece = &tables_of(run)->pieces[tile->first_piece];
    uint32_t most = tile->raw_bytes >> test_random_between(&run->random, 0, 5);
    uint32_t most_pieces = test_random_chance(&run->random, 25) ? 1 : MOST_PIECES;
    for (uint32_t done = 0; done < tile->raw_bytes; done += piece->bytes * piece->count, piece++) {
        uint32_t left = tile->raw_bytes - done, count = 1;
        uint32_t bytes = (uint32_t)test_random_between(&run->random, 1, most / unit + 1) * unit;
        if (++tile->piece_count == most_pieces || bytes > left)
            bytes = left;
        else
            count = (uint32_t)test_random_between(&run->random, 1, kvs_min(left / bytes, 3));
        *piece = (kvstow_piece){(uintptr_t)run->raw->handle + run->offsets[index] + done,
                                bytes,
                                done,
                                bytes,
                                bytes,
                                count};
    }
}

/* Every type, length and alignment, and from pure floats to pure noise. */
static void draw_tiles(launch *run)
{
    test_random *random = &run->random;
    memset(tables_of(run), 0, sizeof(tables));
    for (size_t i = 0; i < TILES; i++) {
        uint32_t unit = 1u << test_random_between(random, 0, 2) * 2, bytes = KVS_TILE_BYTES;
        if (test_random_chance(random, 30))
            bytes -= (uint32_t)test_random_between(random, 0, 600);
        else if (test_random_chance(random, 50))
            bytes = (uint32_t)test_random_between(random, 1, bytes >> i % 7);
        kvstow_tile *tile = &tables_of(run)->tiles[i];
        *tile = (kvstow_tile){.first_piece = (uint32_t)i * MOST_PIECES,
                              .raw_bytes = bytes,
                              .element_type = (uint32_t)(i % (KVSTOW_ELEMENT_FLOAT8_E5M2 + 1))};
        run->offsets[i] = i * SLOT_BYTES + unit;
        unsigned char *raw = run->raw->pinned + run->offsets[i];
        test_random_floats(random, tile->element_type, raw, bytes);
        if (test_random_chance(random, 5))
            memset(raw, i % 2 ? 0 : 0xff, bytes);
        for (uint64_t noise = (2 * bytes) >> test_random_between(random, 0, 16); noise; noise--)
            raw[test_random_between(random, 0, bytes - 1)] =
                (unsigned char)test_random_next(random);
        draw_pieces(run, i, unit);
    }
}

static const uint32_t *run_kernel(const launch *run, kvstow_direction direction)
{
    tables *on_device = run->tables->handle;
    kvstow_codec_work work = {sizeof work,
                              on_device->tiles,
                              TILES,
                              on_device->pieces,
                              on_device->scratch,
                              run->stored->handle,
                              (void *)run->results->pinned};
    memset(work.results, 0, run->results->bytes);
    buffer_copy(run->tables, KVSTOW_TO_DEVICE);
    buffer_copy(run->raw, KVSTOW_TO_DEVICE);
    buffer_copy(run->stored, KVSTOW_TO_DEVICE);
    device_stream *stream = stream_make(0);
    assert_on_device(0, codec_launch, run->kernel, stream->handle, direction, &work);
    stream_synchronize(stream);
    return work.results;
}

static void the_kernel_writes_the_bytes_that_the_cpu_writes(void **state)
{
    (void)state;
    launch *run = make_launch();
    unsigned char *expected = test_allocate(KVS_TILE_BYTES, 1);
    size_t coded = 0;
    for (uint64_t round = test_setting("KVSTOW_TEST_ROUNDS", 1); round > 0; round--) {
        draw_tiles(run);
        const uint32_t *lengths = run_kernel(run, KVSTOW_TO_HOST);
        const unsigned char *stored = buffer_copy(run->stored, KVSTOW_TO_HOST);
        for (size_t i = 0; i < TILES; stored += kvs_tile_align(lengths[i++])) {
            const kvstow_tile *tile = &tables_of(run)->tiles[i];
            assert_int_equal(lengths[i],
                             kvs_tile_encode(tile->element_type, run->raw->pinned + run->offsets[i],
                                             tile->raw_bytes, expected));
            assert_memory_equal(stored, expected, lengths[i]);
            coded += lengths[i] < tile->raw_bytes;
        }
    }
    assert_true(coded > TILES / 3);
}

/* Stores the tile as the CPU codes it, and perhaps damages it or cuts it short. */
static void store_tile(launch *run, size_t index)
{
    test_random *random = &run->random;
    kvstow_tile *tile = &tables_of(run)->tiles[index];
    tile->stored_offset = (uint32_t)index * KVS_TILE_BYTES;
    unsigned char *stored = run->stored->pinned + tile->stored_offset;
    uint64_t bytes = kvs_tile_encode(tile->element_type, run->raw->pinned + run->offsets[index],
                                     tile->raw_bytes, stored);
    if (test_random_chance(random, 15))
        bytes = kvs_min(kvs_tile_align((uint32_t)test_random_between(random, 1, bytes)), bytes);
    uint64_t at = test_random_between(random, 0, bytes - 1);
    if (test_random_chance(random, 45))
        stored[index % 5 ? bytes - 1 - at / 8 : at % 5] ^= (unsigned char)(1 << at % 8);
    if (test_random_chance(random, 5) && bytes > 8)
        test_random_fill(random, stored + 1, bytes - 1);
    tile->stored_bytes = (uint32_t)bytes;
}

/* Decodes the stored tiles, and returns how many the kernel and the CPU both refuse. */
static size_t decode_as_the_cpu_does(launch *run, unsigned char *expected)
{
    unsigned char tile_bytes[KVS_TILE_BYTES];
    size_t refused = 0;
    memset(run->raw->pinned, 0xa5, run->raw->bytes);
    memset(expected, 0xa5, run->raw->bytes);
    const uint32_t *damaged = run_kernel(run, KVSTOW_TO_DEVICE);
    for (size_t i = 0; i < TILES; i++) {
        const kvstow_tile *tile = &tables_of(run)->tiles[i];
        assert_int_equal(damaged[i],
                         !kvs_tile_decode(run->stored->pinned + tile->stored_offset,
                                          tile->stored_bytes, tile_bytes, tile->raw_bytes));
        if (!damaged[i])
            memcpy(expected + run->offsets[i], tile_bytes, tile->raw_bytes);
        refused += damaged[i];
    }
    assert_true(memcmp(buffer_copy(run->raw, KVSTOW_TO_HOST), expected, run->raw->bytes) == 0);
    return refused;
}

static void the_kernel_decodes_and_refuses_what_the_cpu_does(void **state)
{
    (void)state;
    launch *run = make_launch();
    unsigned char *expected = test_allocate(run->raw->bytes, 1);
    size_t refused = 0;
    for (uint64_t round = test_setting("KVSTOW_TEST_ROUNDS", 1); round > 0; round--) {
        draw_tiles(run);
        for (size_t i = 0; i < TILES; i++)
            store_tile(run, i);
        refused += decode_as_the_cpu_does(run, expected);
    }
    assert_true(refused > TILES / 10);
}

/* Full tiles that no encoder writes. Their unary ranks are so many zeros, and then so many ones. */
static const struct extreme {
    bool all_rare, is_sound; /* Otherwise no element is rare. */
    uint32_t zeros, ones_per_element;
    int more_ones;
} extremes[] = {
    {true, true, 0, 1, 0},    {true, true, 254, 1, 0}, {true, false, 255, 1, 0},
    {true, false, 256, 1, 0}, {true, false, 0, 1, -1}, {true, false, 0, 1, 1},
    {true, false, 0, 0, 0},   {true, false, 0, 5, 0},  {false, true, 0, 0, 0},
    {false, false, 0, 1, 0},  {false, false, 0, 4, 0}, {false, false, 999, 0, 1},
};

static void store_extreme(launch *run, size_t index, const struct extreme *extreme)
{
    uint32_t type = KVSTOW_ELEMENT_BFLOAT16 + index % KVSTOW_ELEMENT_FLOAT8_E5M2;
    kvs_tile_shape shape = kvs_shape_of_tile(type, KVS_TILE_BYTES);
    kvstow_tile *tile = &tables_of(run)->tiles[index];
    *tile = (kvstow_tile){.first_piece = (uint32_t)index * MOST_PIECES,
                          .raw_bytes = KVS_TILE_BYTES,
                          .stored_offset = (uint32_t)index * KVS_TILE_BYTES,
                          .stored_bytes = KVS_TILE_BYTES - KVS_TILE_ALIGNMENT};
    run->offsets[index] = index * SLOT_BYTES;
    draw_pieces(run, index, KVS_TILE_ALIGNMENT);

    unsigned char *stored = run->stored->pinned + tile->stored_offset;
    uint32_t unary_at = shape.rare_at + UINT8_MAX;
    test_random_fill(&run->random, stored, unary_at);
    stored[KVS_TILE_TYPE_AT] = (unsigned char)type;
    stored[KVS_TILE_RARE_COUNT_AT] = UINT8_MAX;
    memset(stored + shape.rank_planes_at, extreme->all_rare ? 0xff : 0,
           2 * (size_t)shape.plane_bytes);
    memset(stored + unary_at, 0, KVS_TILE_BYTES - unary_at);
    uint32_t ones = extreme->ones_per_element * shape.elements + (uint32_t)extreme->more_ones;
    uint64_t end = kvs_min(8 * unary_at + extreme->zeros + ones, 8 * (uint64_t)tile->stored_bytes);
    for (uint32_t bit = 8 * unary_at + extreme->zeros; bit < end; bit++)
        stored[bit / 8] |= (unsigned char)(1 << bit % 8);
}

static void the_kernel_counts_rare_elements_up_to_a_whole_tile_and_beyond(void **state)
{
    (void)state;
    launch *run = make_launch();
    size_t damaged = 0;
    memset(tables_of(run), 0, sizeof(tables));
    for (size_t i = 0; i < TILES; i++) {
        const struct extreme *extreme = &extremes[i % COUNT_OF(extremes)];
        store_extreme(run, i, extreme);
        damaged += !extreme->is_sound;
    }
    assert_int_equal(decode_as_the_cpu_does(run, test_allocate(run->raw->bytes, 1)), damaged);
}

int run_codec_tests(void)
{
    const struct CMUnitTest tests[] = {
        CONFORMANCE_TEST(the_kernel_writes_the_bytes_that_the_cpu_writes),
        CONFORMANCE_TEST(the_kernel_decodes_and_refuses_what_the_cpu_does),
        CONFORMANCE_TEST(the_kernel_counts_rare_elements_up_to_a_whole_tile_and_beyond),
    };
    return subject.backend->codec_launch ? cmocka_run_group_tests(tests, NULL, NULL) : 0;
}
