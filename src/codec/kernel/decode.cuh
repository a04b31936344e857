/* The kernel that decodes and scatters. A block takes one tile. It trusts nothing in it, refuses
 * what the CPU's coders refuse, and then writes nothing to the engine's pages.
 *
 * First the block turns the unary ranks into a list of exponents. Then a thread needs no branch for
 * its elements: one instruction picks four exponents from that list and the common ones. */
#ifndef KVS_CODEC_KERNEL_DECODE_CUH
#define KVS_CODEC_KERNEL_DECODE_CUH

#include "codec/kernel/block.cuh"

namespace codec
{

struct decoder {
    union {
        /* The exponents of the rare elements, a byte each, until the raw tile takes their place.
         * Readers look up to three words ahead. */
        unsigned rare[KVS_TILE_BYTES / 4 + 4];
        raw_tile raw;
    };
    unsigned choices[threads];    /* See choice_of_ranks. */
    unsigned char table[threads]; /* The rare exponents, from the last place to the first. */
    unsigned sums[warps];
};

/* ---- Unary ranks --------------------------------------------------------------------------- */

/* A tile's unary ranks as aligned words, and this thread's share of those. */
struct unary_words {
    const unsigned *words;
    unsigned skipped_bits; /* Of the first word, which belong to what lies before. */
    unsigned first, end;

    __device__ unary_words(const unsigned char *stored, unsigned at, unsigned stored_bytes)
        : words(reinterpret_cast<const unsigned *>(stored) + at / 4), skipped_bits(at % 4 * 8)
    {
        const unsigned count = stored_bytes / 4 - at / 4, share = (count + threads - 1) / threads;
        first = threadIdx.x * share;
        end = min(first + share, count);
    }

    __device__ unsigned operator[](unsigned i) const
    {
        return __ldg(words + i) & ~0u << (i ? 0 : skipped_bits);
    }

    /* Two words at a time, so that a usual share needs one trip to memory. */
    __device__ unsigned count_ones() const
    {
        unsigned ones = 0;
#pragma unroll 1
        for (unsigned i = first; i < end; i += 2)
            ones += __popc((*this)[i]) + (i + 1 < end ? __popc((*this)[i + 1]) : 0);
        return ones;
    }

    /* The zeros that come right before the share. */
    __device__ unsigned zeros_before() const
    {
#pragma unroll 1
        for (unsigned i = first; i > 0; i--) {
            if (const unsigned word = (*this)[i - 1])
                return 32 * (first - i) + __clz(word);
        }
        return 32 * first - skipped_bits;
    }
};

/* Writes, backwards from `end`, an exponent for each of the word's ones but the lowest. The zeros
 * below a one give its exponent's place in the table. Returns the highest place. */
__device__ inline unsigned expand_word(const decoder &shared, unsigned word, unsigned char *end)
{
    constexpr int step = 4;
    const unsigned char *table = shared.table + threads - 32;
    unsigned lowest = 31;
    /* Each one is shifted out at the top, so that its zeros lead. */
    word = __funnelshift_r(0, word, highest_bit(word));
#pragma unroll 1
    for (; word; end -= step) {
        unsigned char exponents[step];
        bool found[step];
#pragma unroll
        for (int i = 0; i < step; i++) {
            const int bit = highest_bit(word);
            found[i] = word != 0;
            exponents[i] = table[bit]; /* A bit of -1 is still inside. */
            lowest = min(lowest, unsigned(bit));
            word = __funnelshift_r(0, word, bit);
        }
#pragma unroll
        for (int i = 0; i < step; i++) {
            if (found[i])
                end[-1 - i] = exponents[i];
        }
    }
    return 31 - lowest;
}

/* Writes an exponent for each one of the share, from `rare[at]` on. Returns the highest place. */
__device__ inline unsigned expand_share(decoder &shared, const unary_words &unary, unsigned at)
{
    auto *rare = reinterpret_cast<unsigned char *>(shared.rare);
    unsigned zeros = unary.zeros_before(), highest = 0;
#pragma unroll 1
    for (unsigned i = unary.first; i < unary.end; i++) {
        const unsigned word = unary[i];
        if (word) {
            const unsigned place = zeros + __ffs(word) - 1;
            rare[at] = shared.table[~place % threads];
            at += __popc(word);
            highest = max(max(highest, place), expand_word(shared, word, rare + at));
        }
        zeros = __clz(word) + (word ? 0 : zeros);
    }
    return highest;
}

/* ---- Rank planes --------------------------------------------------------------------------- */

/* `bits` has four elements' low rank bits, and above those their high ones. Returns the selector
 * that picks their exponents from the common ones and the next four rare ones. Its top byte says by
 * how many bits they move on in the list. */
__device__ inline unsigned choice_of_ranks(unsigned bits)
{
    const unsigned low = spread_bits(bits), high = spread_bits(bits >> 4);
    const unsigned rare = low & high, rare_so_far = rare * every_byte;
    const unsigned picks = low + 2 * high + (rare_so_far & rare * 0xff);
    return permute(picks | picks >> 4, 8 * rare_so_far, 0x7420);
}

/* ---- The tile ------------------------------------------------------------------------------ */

template <unsigned Type> constexpr unsigned type_bytes = kvs_shape_of_tile(Type, 0).element_bytes;

template <unsigned Value> struct constant {
    static constexpr unsigned value = Value;
};

/* Calls `work` with the type as a constant, and so has it compiled for each. False if that is not
 * coded. */
template <unsigned Type = KVSTOW_ELEMENT_BFLOAT16, typename Work>
__device__ bool with_type(unsigned type, Work work)
{
    if constexpr (type_bytes<Type> == 0)
        return false;
    else
        return type == Type ? work(constant<Type>()) : with_type<Type + 1>(type, work);
}

/* Four exponents as sixteen::store takes them. */
__device__ inline unsigned turn_exponents(const kvs_tile_shape &shape, unsigned fours)
{
    return shape.exponent_mask == 0xff ? blend(fours >> 1, fours << 7, 0x80 * every_byte)
                                       : fours & shape.exponent_mask * every_byte;
}

/* A thread's elements. */
template <unsigned Bytes> struct elements {
    static constexpr unsigned words = thread_words<Bytes>;
    sixteen<Bytes> parts[2 * words];

    __device__ unsigned &top(unsigned four)
    {
        return parts[four / 4].top(four % 4);
    }

    __device__ void read_byte_planes(const kvs_tile_shape &shape, const unsigned char *stored)
    {
#pragma unroll
        for (unsigned byte = 0; byte + 1 < Bytes; byte++) {
            const uint4 *plane = reinterpret_cast<const uint4 *>(stored + KVS_TILE_HEADER_BYTES +
                                                                 byte * shape.elements) +
                                 threadIdx.x * 2 * words;
#pragma unroll
            for (unsigned part = 0; part < 2 * words; part++) {
                const uint4 rest = __ldg(plane + part);
                auto &fours = parts[part].words;
                fours[0][byte] = rest.x, fours[1][byte] = rest.y;
                fours[2][byte] = rest.z, fours[3][byte] = rest.w;
            }
        }
    }

    /* The exponents of 32 elements. `bit` is where their rare ones start, and moves on. */
    __device__ void pick_exponents(decoder &shared, unsigned common, unsigned word, unsigned low,
                                   unsigned high, unsigned &bit)
    {
        constexpr unsigned nibbles = 0x0f * every_byte;
        const unsigned even = blend(high << 4, low, nibbles), odd = blend(high, low >> 4, nibbles);
#pragma unroll
        for (unsigned eight = 0; eight < 4; eight++) {
            const unsigned first = word_by_byte(shared.choices, even, eight);
            const unsigned second = word_by_byte(shared.choices, odd, eight);
            const unsigned *rare = shared.rare + bit / 32;
            const unsigned near = __funnelshift_r(rare[0], rare[1], bit);
            const unsigned far = __funnelshift_r(rare[1], rare[2], bit);
            top(8 * word + 2 * eight) = permute(common, near, first);
            top(8 * word + 2 * eight + 1) =
                permute(common, __funnelshift_rc(near, far, first >> 24), second);
            bit += (first >> 24) + (second >> 24);
        }
    }

    __device__ void add_bit_planes(const kvs_tile_shape &shape, const unsigned char *stored)
    {
#pragma unroll 1
        for (unsigned plane = 0; plane < bit_plane_count(shape); plane++) {
            unsigned bits[words];
            read_plane(stored + shape.bit_planes_at + plane * shape.plane_bytes, bits);
#pragma unroll
            for (unsigned four = 0; four < 8 * words; four++)
                top(four) += spread_bits(bits[four / 8] >> four % 8 * 4)
                             << bit_of_plane(shape, plane);
        }
    }

    __device__ void store(raw_tile &raw, bool wide)
    {
#pragma unroll
        for (unsigned part = 0; part < 2 * words; part++)
            parts[part].store(raw, threadIdx.x * thread_bytes, part * 16 * Bytes, wide);
    }
};

/* One sum counts both the unary ranks' ones, in so many bits, and above them the rare elements. */
constexpr unsigned ones_bits = 17;
static_assert(32 * ending_words < 1 << ones_bits && KVS_TILE_BYTES <= 1 << (32 - ones_bits),
              "only the sum over all threads can overflow, and only its rare elements");

/* Whether this thread found the tile sound. */
template <unsigned Type>
__device__ bool decode_coded(decoder &shared, const kvstow_tile &tile, const unsigned char *stored,
                             uint2 header)
{
    constexpr unsigned Bytes = type_bytes<Type>, words = thread_words<Bytes>;
    const kvs_tile_shape shape = kvs_shape_of_tile(Type, tile.raw_bytes);
    const unsigned table_count = header.y & 0xff, unary_at = shape.rare_at + table_count;
    if (!shape.elements || unary_at > tile.stored_bytes)
        return false;
    const bool has_elements = threadIdx.x * thread_bytes < shape.elements * Bytes;
    unsigned low[words] = {}, high[words] = {}, rare = 0;
    if (has_elements) {
        read_plane(stored + shape.rank_planes_at, low);
        read_plane(stored + shape.rank_planes_at + shape.plane_bytes, high);
    }
    const unsigned exponent =
        threadIdx.x < table_count ? __ldg(stored + shape.rare_at + threadIdx.x) : 0;
    const unary_words unary(stored, unary_at, tile.stored_bytes);
    const unsigned ones = unary.count_ones();
    shared.table[threads - 1 - threadIdx.x] = turn_exponents(shape, exponent);
#pragma unroll
    for (unsigned word = 0; word < words; word++)
        rare += __popc(low[word] & high[word]);

    unsigned all;
    const unsigned before = sum_before(rare << ones_bits | ones, shared.sums, all);
    const unsigned all_ones = all % (1 << ones_bits), rare_before = before >> ones_bits;
    if (all_ones > shape.elements)
        return false;
    /* The last thread alone knows how many elements are rare. */
    bool sound = threadIdx.x < threads - 1 || rare_before + rare == all_ones;
    if (ones)
        sound &= expand_share(shared, unary, before % (1 << ones_bits)) < table_count;
    __syncthreads();

    elements<Bytes> mine;
    if (has_elements) {
        const unsigned common = turn_exponents(shape, header.x >> 8);
        unsigned bit = 8 * rare_before;
#pragma unroll
        for (unsigned word = 0; word < words; word++)
            mine.pick_exponents(shared, common, word, low[word], high[word], bit);
        mine.read_byte_planes(shape, stored);
        mine.add_bit_planes(shape, stored);
    }
    __syncthreads();
    if (has_elements)
        mine.store(shared.raw, shape.exponent_mask == 0xff);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < shape.tail_bytes; i += threads)
        shared.raw.at<unsigned char>(shape.elements * Bytes + i) = stored[shape.tail_at + i];
    return sound;
}

__device__ inline bool decode_tile(decoder &shared, const kvstow_tile &tile,
                                   const unsigned char *stored)
{
    if (tile.raw_bytes > KVS_TILE_BYTES || tile.stored_bytes > tile.raw_bytes)
        return false;
    if (tile.stored_bytes == tile.raw_bytes) {
#pragma unroll 4
        for (unsigned at = threadIdx.x * sizeof(uint4); at < tile.raw_bytes;
             at += threads * sizeof(uint4))
            shared.raw.at<uint4>(at) = __ldg(reinterpret_cast<const uint4 *>(stored + at));
        return true;
    }
    if (tile.stored_bytes < KVS_TILE_HEADER_BYTES || tile.stored_bytes % KVS_TILE_ALIGNMENT)
        return false;
    const uint2 header = __ldg(reinterpret_cast<const uint2 *>(stored));
    shared.choices[threadIdx.x] = choice_of_ranks(threadIdx.x);
    return with_type(header.x & 0xff, [&](auto type) {
        return decode_coded<type.value>(shared, tile, stored, header);
    });
}

} // namespace codec

extern "C" __global__ void KVS_LAUNCH_BOUNDS(KVS_CODEC_BLOCK_THREADS, 5)
    kvstow_decode(const kvstow_codec_work work)
{
    __shared__ codec::decoder shared;
    const kvstow_tile tile = work.tiles[blockIdx.x];
    if (__syncthreads_and(codec::decode_tile(shared, tile, work.stored + tile.stored_offset)))
        codec::move_pieces<false>(work.pieces + tile.first_piece, tile.piece_count, shared.raw);
    else if (threadIdx.x == 0)
        work.results[blockIdx.x] = 1;
}

#endif
