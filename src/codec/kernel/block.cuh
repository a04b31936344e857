/* What a block of threads does with one tile in its shared memory, whether it codes or decodes:
 * moving it from or to the engine's pages, sorting its bytes into planes, and summing over it. */
#ifndef KVS_CODEC_KERNEL_BLOCK_CUH
#define KVS_CODEC_KERNEL_BLOCK_CUH

#include "codec/kernel/dialect.cuh"
#include "codec/shape.h"

#include <kvstow/backend.h>

namespace codec
{

using namespace gpu;

constexpr unsigned threads = KVS_CODEC_BLOCK_THREADS, warps = threads / warp_threads;

/* A thread has so many consecutive bytes of the tile. */
constexpr unsigned thread_bytes = KVS_TILE_BYTES / threads;

/* The longest that a coded tile can be from its tail on. */
constexpr unsigned ending_words = 12544 / 4;

constexpr unsigned every_byte = 0x01010101u;

/* The raw tile. Each thread's vectors are rotated differently, so that neighbours use other banks.
 */
struct raw_tile {
    uint4 vectors[KVS_TILE_BYTES / sizeof(uint4)];

    template <typename Word> __device__ Word &at(unsigned offset)
    {
        auto *bytes = reinterpret_cast<unsigned char *>(vectors);
        return *reinterpret_cast<Word *>(bytes + (offset ^ (offset >> 3 & 0x70)));
    }

    /* The vector at `offset + within + ahead`, with less arithmetic if the last two are constants.
     * `within` is below 128 and shares no bit with `offset`. `ahead` is a multiple of 1,024. */
    __device__ uint4 &vector(unsigned offset, unsigned within, unsigned ahead = 0)
    {
        auto *bytes = reinterpret_cast<unsigned char *>(vectors) + ahead;
        return *reinterpret_cast<uint4 *>(bytes + (offset ^ (offset >> 3 & 0x70) ^ within));
    }
};

/* ---- Gathering and scattering -------------------------------------------------------------- */

template <typename Word, bool Gathering, bool OneRun = false>
__device__ void move_words(const kvstow_piece &piece, raw_tile &tile, unsigned lane, unsigned lanes)
{
    constexpr unsigned in_flight = sizeof(Word) == sizeof(uint4) ? 4 : 2;
    const unsigned run_words = piece.bytes / sizeof(Word), words = run_words * piece.count;
#pragma unroll 1
    for (unsigned first = lane; first < words; first += in_flight * lanes) {
        Word values[in_flight] = {};
        unsigned offsets[in_flight];
#pragma unroll
        for (unsigned i = 0; i < in_flight; i++) {
            const unsigned word = first + i * lanes, run = OneRun ? 0 : word / run_words;
            const unsigned within = (word - run * run_words) * sizeof(Word);
            Word *theirs = reinterpret_cast<Word *>(piece.address + run * piece.stride + within);
            offsets[i] = piece.packed_offset + run * piece.packed_stride + within;
            if (word < words && Gathering)
                values[i] = load_once(theirs);
            else if (word < words)
                store_once(theirs, tile.at<Word>(offsets[i]));
        }
#pragma unroll
        for (unsigned i = 0; Gathering && i < in_flight; i++) {
            if (first + i * lanes < words)
                tile.at<Word>(offsets[i]) = values[i];
        }
    }
}

constexpr unsigned round_vectors = thread_bytes / sizeof(uint4);

/* `ours` gives the vector in the tile that lies so many bytes after the lane's first. */
template <bool Gathering, typename Ours>
__device__ void move_round(uint64_t address, unsigned lanes, Ours ours)
{
    uint4 *const theirs = reinterpret_cast<uint4 *>(address);
    uint4 values[round_vectors];
#pragma unroll
    for (unsigned i = 0; i < round_vectors; i++)
        values[i] = Gathering ? load_once(theirs + i * lanes) : *ours(i * lanes * sizeof(uint4));
#pragma unroll
    for (unsigned i = 0; i < round_vectors; i++) {
        if (Gathering)
            *ours(i * lanes * sizeof(uint4)) = values[i];
        else
            store_once(theirs + i * lanes, values[i]);
    }
}

/* For one run that the lanes divide evenly, as most pages are. A full tile is then a single round
 * of accesses, and memory's latency is paid once. */
template <bool Gathering>
__device__ void move_rounds(const kvstow_piece &piece, raw_tile &tile, unsigned lane,
                            unsigned lanes)
{
#pragma unroll 1
    for (unsigned at = lane * sizeof(uint4); at < piece.bytes; at += lanes * thread_bytes)
        move_round<Gathering>(piece.address + at, lanes, [&](unsigned ahead) {
            return &tile.at<uint4>(piece.packed_offset + at + ahead);
        });
}

/* The block splits into teams, and each takes one piece at a time. A tile that is one run needs
 * none of their arithmetic. */
template <bool Gathering>
__device__ void move_pieces(const kvstow_piece *pieces, unsigned count, raw_tile &tile)
{
    if (count == 1 && ((pieces->bytes ^ KVS_TILE_BYTES) | pieces->address % sizeof(uint4)) == 0) {
        const unsigned at = threadIdx.x * sizeof(uint4);
        return move_round<Gathering>(pieces->address + at, threads,
                                     [&](unsigned ahead) { return &tile.vector(at, 0, ahead); });
    }
    const unsigned team_bits = min(32 - __clz(count - 1), 4), lanes = threads >> team_bits;
    const unsigned lane = threadIdx.x & (lanes - 1);
    for (unsigned i = threadIdx.x >> (8 - team_bits); i < count; i += 1 << team_bits) {
        const kvstow_piece piece = pieces[i];
        const uint64_t bits = piece.address | piece.packed_offset | piece.bytes |
                              (piece.count > 1 ? piece.stride | piece.packed_stride : 0);
        if (bits % sizeof(uint4) == 0 && piece.count == 1 &&
            (piece.bytes & (lanes * thread_bytes - 1)) == 0)
            move_rounds<Gathering>(piece, tile, lane, lanes);
        else if (bits % sizeof(uint4) == 0 && piece.count == 1)
            move_words<uint4, Gathering, true>(piece, tile, lane, lanes);
        else if (bits % sizeof(uint4) == 0)
            move_words<uint4, Gathering>(piece, tile, lane, lanes);
        else if (bits % sizeof(unsigned) == 0)
            move_words<unsigned, Gathering>(piece, tile, lane, lanes);
        else
            move_words<unsigned char, Gathering>(piece, tile, lane, lanes);
    }
}
static_assert(threads == 1 << 8, "move_pieces numbers its teams by a shift");

/* ---- Sums ---------------------------------------------------------------------------------- */

/* Returns the sum over the threads before this one, and gives `total` that over all. It waits for
 * the whole block once, and `sums` must not serve again before another wait. */
__device__ inline unsigned sum_before(unsigned value, unsigned (&sums)[warps], unsigned &total)
{
    const unsigned lane = threadIdx.x % warp_threads, warp = threadIdx.x / warp_threads;
    unsigned sum = value;
#pragma unroll
    for (unsigned step = 1; step < warp_threads; step *= 2)
        sum = add_earlier(sum, step);
    if (lane == warp_threads - 1)
        sums[warp] = sum;
    __syncthreads();
    total = 0;
#pragma unroll
    for (unsigned i = 0; i < warps; i++) {
        sum += i < warp ? sums[i] : 0;
        total += sums[i];
    }
    return sum - value;
}

/* ---- Planes -------------------------------------------------------------------------------- */

/* Bit 7 of each of four bytes, as four bits; and four bits, as bit 0 of each byte. */
__device__ inline unsigned collect_bits(unsigned bytes)
{
    return (bytes & 0x80 * every_byte) * 0x00204081u >> 28;
}

__device__ inline unsigned spread_bits(unsigned bits)
{
    return (bits & 15) * 0x00204081u & every_byte;
}

/* Turns four elements of `Bytes` into a word for each of their bytes, or back. */
template <unsigned Bytes, bool Sorting> __device__ void transpose(const unsigned *in, unsigned *out)
{
    if constexpr (Bytes == 1) {
        out[0] = in[0];
    } else if constexpr (Bytes == 2) {
        out[0] = permute(in[0], in[1], Sorting ? 0x6420 : 0x5140);
        out[1] = permute(in[0], in[1], Sorting ? 0x7531 : 0x7362);
    } else {
        const unsigned a = permute(in[0], in[1], 0x5140), b = permute(in[2], in[3], 0x5140);
        const unsigned c = permute(in[0], in[1], 0x7362), d = permute(in[2], in[3], 0x7362);
        out[0] = permute(a, b, 0x5410);
        out[1] = permute(a, b, 0x7632);
        out[2] = permute(c, d, 0x5410);
        out[3] = permute(c, d, 0x7632);
    }
}

/* Sixteen elements, sorted: for each four, a word of each byte plane and then their top bytes. A
 * wide exponent is turned there: its lowest bit is the byte's highest. */
template <unsigned Bytes> struct sixteen {
    unsigned words[4][Bytes];

    __device__ unsigned &top(unsigned four)
    {
        return words[four][Bytes - 1];
    }

    /* Between a wide type's two highest bytes, the sign and the exponent's lowest bit trade places.
     */
    __device__ void trade(unsigned four)
    {
        if constexpr (Bytes > 1) {
            const unsigned rest = words[four][Bytes - 2];
            words[four][Bytes - 2] = blend(rest, top(four), 0x80 * every_byte);
            top(four) = blend(top(four), rest, 0x80 * every_byte);
        }
    }

    __device__ void load(raw_tile &tile, unsigned offset, bool wide)
    {
        uint4 vectors[Bytes];
#pragma unroll
        for (unsigned i = 0; i < Bytes; i++)
            vectors[i] = tile.vector(offset, i * sizeof(uint4));
#pragma unroll
        for (unsigned four = 0; four < 4; four++) {
            transpose<Bytes, true>(reinterpret_cast<unsigned *>(vectors) + four * Bytes,
                                   words[four]);
            if (wide)
                trade(four);
        }
    }

    /* The offsets are those of raw_tile::vector. */
    __device__ void store(raw_tile &tile, unsigned offset, unsigned within, bool wide)
    {
        uint4 vectors[Bytes];
#pragma unroll
        for (unsigned four = 0; four < 4; four++) {
            if (wide)
                trade(four);
            transpose<Bytes, false>(words[four],
                                    reinterpret_cast<unsigned *>(vectors) + four * Bytes);
        }
#pragma unroll
        for (unsigned i = 0; i < Bytes; i++)
            tile.vector(offset, within + i * sizeof(uint4)) = vectors[i];
    }
};

/* A thread's elements, in words of 32 with a bit for each. */
template <unsigned Bytes> constexpr unsigned thread_words = thread_bytes / Bytes / 32;

/* Words that a thread moves in one access. */
template <unsigned Words> struct alignas(4 * Words) word_group {
    unsigned words[Words];
};

template <unsigned Words>
__device__ void write_plane(unsigned char *plane, const unsigned (&words)[Words])
{
    word_group<Words> part;
#pragma unroll
    for (unsigned i = 0; i < Words; i++)
        part.words[i] = words[i];
    reinterpret_cast<word_group<Words> *>(plane)[threadIdx.x] = part;
}

template <unsigned Words>
__device__ void read_plane(const unsigned char *plane, unsigned (&words)[Words])
{
    const auto part = reinterpret_cast<const word_group<Words> *>(plane)[threadIdx.x];
#pragma unroll
    for (unsigned i = 0; i < Words; i++)
        words[i] = part.words[i];
}

/* The top byte's bits that are no exponent: the mantissa's, and then the sign. */
__device__ inline unsigned bit_of_plane(const kvs_tile_shape &shape, unsigned plane)
{
    return shape.exponent_mask >> plane & 1 ? 7 : plane;
}

__device__ inline unsigned bit_plane_count(const kvs_tile_shape &shape)
{
    return 8 - __popc(shape.exponent_mask);
}

/* How far an exponent, as it lies in a top byte, is shifted in the element's highest two bytes. */
__device__ inline unsigned exponent_shift(const kvs_tile_shape &shape)
{
    return shape.exponent_mask == 0xff ? 7 : 8;
}

} // namespace codec

#endif
