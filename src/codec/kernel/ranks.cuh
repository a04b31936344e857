/* How a block ranks the exponents of its tile, and turns them into rank planes and unary ranks.
 *
 * The engine's kernels wait while it runs, so it spends as few instructions on an element as it
 * can: one store to note that its exponent occurs, and one load of all that the exponent adds to
 * the code. */
#ifndef KVS_CODEC_KERNEL_RANKS_CUH
#define KVS_CODEC_KERNEL_RANKS_CUH

#include "codec/kernel/block.cuh"

namespace codec
{

/* Exponents are plain numbers here, and a thread stands for that of its own number. */
static_assert(threads == 256, "there is a thread for each exponent");

struct encoder {
    unsigned entries[threads]; /* By exponent: see entry_of_rank. At first, whether it occurs. */
    unsigned sampled[threads]; /* By exponent. */
    alignas(16) unsigned keys[threads]; /* Of those that get a rank, in no order. Then zeros. */
    raw_tile raw;
    alignas(16) unsigned ending[ending_words]; /* The coded tile from its tail on. */
    unsigned sums[warps];
    unsigned header, key_count, bytes_before;
    /* Registers are too scarce for these. */
    unsigned number, raw_bytes;
    kvs_tile_shape shape;
};

/* ---- Exponents ----------------------------------------------------------------------------- */

/* Where an exponent lies in an element's highest two bytes, or in its only one. */
template <unsigned Bytes> struct exponent_field {
    unsigned shift, greatest;

    __device__ explicit exponent_field(const kvs_tile_shape &shape)
    {
        const unsigned lowest = __ffs(shape.exponent_mask) - 1;
        shift = lowest + (Bytes == 1 ? 0 : exponent_shift(shape));
        greatest = shape.exponent_mask >> lowest;
    }

    __device__ unsigned at(raw_tile &raw, unsigned element) const
    {
        if constexpr (Bytes == 1)
            return raw.at<unsigned char>(element) >> shift & greatest;
        return raw.at<unsigned short>(element * Bytes + Bytes - 2) >> shift & greatest;
    }

    /* Those of four elements, a byte each. */
    __device__ unsigned of_four(const unsigned *words) const
    {
        unsigned four = words[0] >> shift;
        if constexpr (Bytes == 2)
            four = permute(four, words[1] >> shift, 0x6420);
        if constexpr (Bytes == 4)
            four = permute(permute(words[0], words[1], 0x7632) >> shift,
                           permute(words[2], words[3], 0x7632) >> shift, 0x6420);
        return four & greatest * every_byte;
    }
};

template <unsigned Bytes> constexpr unsigned thread_elements = thread_bytes / Bytes;

/* The exponents of the thread's elements from `first` on. */
template <unsigned Bytes, unsigned Fours>
__device__ void read_exponents(encoder &shared, exponent_field<Bytes> field, unsigned first,
                               unsigned (&fours)[Fours])
{
    constexpr unsigned words = Fours * Bytes, step = words < 4 ? words : 4;
    const unsigned start = threadIdx.x * thread_bytes + first * Bytes;
#pragma unroll
    for (unsigned word = 0; word < words; word += step) {
        const auto part = shared.raw.at<word_group<step>>(start + 4 * word);
#pragma unroll
        for (unsigned i = 0; i < step; i += Bytes)
            fours[(word + i) / Bytes] = field.of_four(part.words + i);
    }
}

template <unsigned Fours> __device__ void note_occurring(encoder &shared, unsigned (&fours)[Fours])
{
#pragma unroll
    for (unsigned &four : fours) {
#pragma unroll
        for (unsigned byte = 0; byte < 4; byte++)
            word_by_byte(shared.entries, four, byte) = 1;
        settle(four);
    }
}

template <unsigned Bytes> __device__ void sample(encoder &shared, exponent_field<Bytes> field)
{
    const unsigned step = kvs_sample_step(&shared.shape), elements = shared.shape.elements;
#pragma unroll 1
    for (unsigned i = threadIdx.x * step; i < elements; i += threads * step)
        atomicAdd(&shared.sampled[field.at(shared.raw, i)], 1);
}

/* ---- Ranks --------------------------------------------------------------------------------- */

constexpr unsigned entry_one = 1u << 31, entry_length = 0xffff;

/* What an element adds to the code. A common one has the inverse of its rank's two bits, in bits 16
 * and 24. A rare one has the length of its unary rank, and from bit 31 down that rank backwards. */
__device__ inline unsigned entry_of_rank(unsigned rank)
{
    return rank < KVS_COMMON_RANKS ? (~rank & 1) << 16 | (~rank & 2) << 23
                                   : entry_one | (rank - KVS_COMMON_RANKS + 1);
}

/* If the sample has too few exponents, the greatest of the others are common, occurring or not. */
__device__ inline bool fills_common(const encoder &shared, unsigned greatest, unsigned ahead)
{
#pragma unroll 1
    for (unsigned other = greatest; other > threadIdx.x && ahead < KVS_COMMON_RANKS; other--)
        ahead += !shared.sampled[other];
    return threadIdx.x <= greatest && ahead < KVS_COMMON_RANKS;
}

/* Makes the entries, the header and the table of rare exponents. */
__device__ inline void rank_exponents(encoder &shared, unsigned greatest)
{
    const unsigned count = shared.sampled[threadIdx.x], key = kvs_rank_key(threadIdx.x, count);
    const bool ranked =
        fills_common(shared, greatest, __syncthreads_count(count)) || shared.entries[threadIdx.x];
    if (ranked)
        shared.keys[atomicAdd(&shared.key_count, 1)] = key;
    __syncthreads();
    if (ranked) {
        unsigned rank = 0;
#pragma unroll 2
        for (unsigned i = 0; i < shared.key_count; i += 4) {
            const uint4 keys = *reinterpret_cast<uint4 *>(shared.keys + i);
            rank += (keys.x > key) + (keys.y > key) + (keys.z > key) + (keys.w > key);
        }
        shared.entries[threadIdx.x] = entry_of_rank(rank);
        auto *common = reinterpret_cast<unsigned char *>(&shared.header) + KVS_TILE_COMMON_AT;
        auto *rare = reinterpret_cast<unsigned char *>(shared.ending) + shared.shape.tail_bytes;
        (rank < KVS_COMMON_RANKS ? common[rank] : rare[rank - KVS_COMMON_RANKS]) =
            threadIdx.x << (__ffs(shared.shape.exponent_mask) - 1);
    }
    __syncthreads();
}

/* The ranks of a thread's elements. */
template <unsigned Bytes> struct ranks {
    static constexpr unsigned eights = thread_elements<Bytes> / 8;
    /* Longer unary ranks would reach down to the length in their entry. */
    static constexpr unsigned most_bits = 27;

    unsigned low[thread_words<Bytes>], high[thread_words<Bytes>];
    /* The unary ranks of eight elements each. They are right only up to most_bits. */
    unsigned codes[eights];
    unsigned lengths[eights / 2]; /* Two in each, to save registers. */

    __device__ unsigned length(unsigned eight) const
    {
        return eight % 2 ? lengths[eight / 2] >> 16 : lengths[eight / 2] & 0xffff;
    }

    /* Those of so many eights. */
    __device__ unsigned unary_bits(unsigned count = eights) const
    {
        unsigned sums = 0;
#pragma unroll
        for (unsigned eight = 0; eight < eights; eight += 2)
            sums += lengths[eight / 2] & (eight + 1 < count ? ~0u : eight < count ? 0xffff : 0);
        return (sums >> 16) + (sums & 0xffff);
    }

    /* Returns the eight's inverted rank bits, in the two highest bytes. The last element comes
     * first, so that the others push its bits up. An entry is its own shift: only the five lowest
     * bits count. */
    __device__ unsigned add_eight(encoder &shared, unsigned eight, const unsigned *fours)
    {
        unsigned code = 0, sum = 0, bits = 0, entry = 0;
#pragma unroll
        for (unsigned i = 8; i-- > 0;) {
            entry = word_by_byte(shared.entries, fours[i / 4], i % 4);
            code = __funnelshift_l(entry, code, entry);
            bits = 2 * bits + entry;
            sum += entry;
        }
        codes[eight] = code;
        lengths[eight / 2] = eight % 2 ? permute(lengths[eight / 2], sum, 0x5410) : sum;
        settle(codes[eight]);
        settle(lengths[eight / 2]);
        return bits ^ (entry & entry_one);
    }

    __device__ void look_up(encoder &shared, const unsigned *fours)
    {
#pragma unroll
        for (unsigned word = 0; word < thread_words<Bytes>; word++) {
            unsigned bits[4];
#pragma unroll
            for (unsigned i = 0; i < 4; i++)
                bits[i] = add_eight(shared, 4 * word + i, fours + 8 * word + 2 * i);
            const unsigned first = permute(bits[0], bits[1], 0x7362);
            const unsigned second = permute(bits[2], bits[3], 0x7362);
            low[word] = ~permute(first, second, 0x5410);
            high[word] = ~permute(first, second, 0x7632);
            settle(low[word]);
            settle(high[word]);
        }
    }

    /* For eight elements whose ranks are too long for one code. */
    __device__ static void write_singly(encoder &shared, unsigned eight, unsigned bit)
    {
        unsigned fours[2], entries[8];
        read_exponents(shared, exponent_field<Bytes>(shared.shape), 8 * eight, fours);
#pragma unroll
        for (unsigned i = 0; i < 8; i++)
            entries[i] = word_by_byte(shared.entries, fours[i / 4], i % 4);
        unsigned last = bit - 1;
#pragma unroll
        for (unsigned entry : entries) {
            last += entry & entry_length;
            if (entry & entry_one)
                atomicOr(&shared.ending[last / 32], 1u << last % 32);
        }
    }

    /* Into `ending`. */
    __device__ void write_unary(encoder &shared, unsigned first_bit) const
    {
        unsigned bit = first_bit, pending = 0; /* For the word in which `bit` lies. */
        unsigned too_long = 0;
#pragma unroll
        for (unsigned eight = 0; eight < eights; eight++) {
            const bool fits = length(eight) <= most_bits;
            const unsigned code = fits ? codes[eight] : 0, end = bit + length(eight);
            too_long |= fits ? 0 : 1 << eight;
            pending |= __funnelshift_l(0, code, bit);
            if ((end ^ bit) >= 32) {
                atomicOr(&shared.ending[bit / 32], pending);
                pending = __funnelshift_l(code, 0, bit);
            }
            bit = end;
        }
        if (pending)
            atomicOr(&shared.ending[bit / 32], pending);
#pragma unroll 1
        for (; too_long; too_long &= too_long - 1) {
            const unsigned eight = __ffs(too_long) - 1;
            write_singly(shared, eight, first_bit + unary_bits(eight));
        }
    }
};

} // namespace codec

#endif
