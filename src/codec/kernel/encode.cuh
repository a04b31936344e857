/* The kernel that gathers and codes. A block takes one tile at a time, and writes the bytes that
 * the CPU's coders would, right after those of the tile before.
 *
 * The engine's kernels wait while it runs, so it spends as few instructions on an element as it
 * can: one store to note that its exponent occurs, and one load of all that the exponent adds to
 * the code. */
#ifndef KVS_CODEC_KERNEL_ENCODE_CUH
#define KVS_CODEC_KERNEL_ENCODE_CUH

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
    unsigned sums[2][warps];
    unsigned number, header, key_count;
    /* Registers are too scarce for these. */
    kvstow_tile tile;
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

/* Reads the exponents of the thread's elements, and notes that they occur. */
template <unsigned Bytes>
__device__ void read_exponents(encoder &shared, exponent_field<Bytes> field,
                               unsigned (&fours)[thread_elements<Bytes> / 4])
{
#pragma unroll
    for (unsigned at = 0; at < thread_bytes; at += sizeof(uint4)) {
        const uint4 vector = shared.raw.at<uint4>(threadIdx.x * thread_bytes + at);
        const unsigned words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
        for (unsigned word = 0; word < 4; word += Bytes)
            fours[(at / 4 + word) / Bytes] = field.of_four(words + word);
    }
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

    /* Returns the eight's inverted rank bits, in the two highest bytes. */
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
        const exponent_field<Bytes> field(shared.shape);
        unsigned each[8];
#pragma unroll
        for (unsigned i = 0; i < 8; i++)
            each[i] = shared.entries[field.at(shared.raw, (threadIdx.x * eights + eight) * 8 + i)];
#pragma unroll
        for (unsigned entry : each) {
            bit += entry & entry_length;
            if (entry & entry_one)
                atomicOr(&shared.ending[(bit - 1) / 32], 1u << (bit - 1) % 32);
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
        atomicOr(&shared.ending[bit / 32], pending);
#pragma unroll 1
        for (; too_long; too_long &= too_long - 1) {
            const unsigned eight = __ffs(too_long) - 1;
            write_singly(shared, eight, first_bit + unary_bits(eight));
        }
    }
};

/* ---- Writing ------------------------------------------------------------------------------- */

/* Tells the later tiles, and the host, how long this one is. */
__device__ inline void announce(const kvstow_codec_work &work, unsigned number, unsigned bytes)
{
    if (threadIdx.x == 0) {
        const unsigned padded = kvs_tile_align(bytes);
        store_shared_by_blocks(&work.scratch[1 + number], padded);
        work.results[number] = bytes;
    }
}

/* Waits until the earlier tiles know their lengths. Their blocks are running or done, since tiles
 * are taken in order. */
__device__ inline unsigned char *find_place(encoder &shared, const kvstow_codec_work &work)
{
    const uint32_t *lengths = work.scratch + 1;
    unsigned bytes = 0, before;
#pragma unroll 1
    for (int i = shared.number - 1 - threadIdx.x; i >= 0; i -= 2 * threads) {
        unsigned near, far;
        do {
            near = load_shared_by_blocks(&lengths[i]);
            far = i >= int(threads) ? load_shared_by_blocks(&lengths[i - threads]) : 1;
        } while (!near || !far);
        bytes += near + (far & ~1u);
    }
    sum_before(bytes, shared.sums[1], before);
    return work.stored + before;
}

/* The byte planes and the bit planes. Neighbouring threads write neighbouring bytes. */
template <unsigned Bytes, bool Wide>
__device__ void write_planes(encoder &shared, unsigned char *stored)
{
    const kvs_tile_shape shape = shared.shape;
#pragma unroll 1
    for (unsigned first = threadIdx.x * 16; first < shape.elements; first += threads * 16) {
        sixteen<Bytes> sorted;
        sorted.load(shared.raw, first * Bytes, Wide);
        const auto &words = sorted.words;
#pragma unroll
        for (unsigned byte = 0; byte + 1 < Bytes; byte++)
            *reinterpret_cast<uint4 *>(stored + KVS_TILE_HEADER_BYTES + byte * shape.elements +
                                       first) = {words[0][byte], words[1][byte], words[2][byte],
                                                 words[3][byte]};
#pragma unroll 1
        for (unsigned plane = 0; !Wide && plane < bit_plane_count(shape); plane++) {
            unsigned bits = 0;
#pragma unroll
            for (unsigned four = 0; four < 4; four++)
                bits += collect_bits(sorted.top(four) << (7 - bit_of_plane(shape, plane)))
                        << 4 * four;
            *reinterpret_cast<unsigned short *>(stored + shape.bit_planes_at +
                                                plane * shape.plane_bytes + first / 8) = bits;
        }
    }
}

/* False, with nothing written, if the code would save nothing. */
template <unsigned Bytes> __device__ bool code_tile(encoder &shared, const kvstow_codec_work &work)
{
    const kvs_tile_shape &shape = shared.shape;
    const exponent_field<Bytes> field(shape);
    const bool has_elements = threadIdx.x * thread_elements<Bytes> < shape.elements;
    unsigned fours[thread_elements<Bytes> / 4];
    sample(shared, field);
    if (has_elements)
        read_exponents(shared, field, fours);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < shape.tail_bytes; i += threads)
        reinterpret_cast<unsigned char *>(shared.ending)[i] =
            shared.raw.at<unsigned char>(shape.elements * Bytes + i);
    __syncthreads();
    rank_exponents(shared, field.greatest);

    ranks<Bytes> mine;
    if (has_elements)
        mine.look_up(shared, fours);
    else
        mine = {};
    unsigned all_bits;
    const unsigned bits_before = sum_before(mine.unary_bits(), shared.sums[0], all_bits);
    const unsigned rare_count = shared.key_count - KVS_COMMON_RANKS;
    const unsigned bytes = kvs_coded_bytes(&shape, rare_count, all_bits);
    if (bytes >= shared.tile.raw_bytes)
        return false;
    announce(work, shared.number, bytes);
    mine.write_unary(shared, 8 * (shape.tail_bytes + rare_count) + bits_before);

    unsigned char *stored = find_place(shared, work);
    if (threadIdx.x == 0)
        *reinterpret_cast<uint4 *>(stored) = {shared.header, rare_count, 0, 0};
    if (Bytes == 2 && shape.exponent_mask == 0xff)
        write_planes<Bytes, true>(shared, stored);
    else
        write_planes<Bytes, Bytes == 4>(shared, stored);
    if (has_elements) {
        write_plane(stored + shape.rank_planes_at, mine.low);
        write_plane(stored + shape.rank_planes_at + shape.plane_bytes, mine.high);
    }
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < (bytes - shape.tail_at) / sizeof(uint4); i += threads)
        reinterpret_cast<uint4 *>(stored + shape.tail_at)[i] =
            reinterpret_cast<uint4 *>(shared.ending)[i];
    return true;
}

__device__ inline void encode_tile(encoder &shared, const kvstow_codec_work &work)
{
    const kvstow_tile &tile = shared.tile;
    move_pieces<true>(work.pieces + tile.first_piece, tile.piece_count, shared.raw);
    __syncthreads();
    const unsigned element_bytes = shared.shape.element_bytes;
    if (shared.shape.elements && (element_bytes == 2   ? code_tile<2>(shared, work)
                                  : element_bytes == 1 ? code_tile<1>(shared, work)
                                                       : code_tile<4>(shared, work)))
        return;
    announce(work, shared.number, tile.raw_bytes);
    unsigned char *stored = find_place(shared, work);
#pragma unroll 1
    for (unsigned at = threadIdx.x * sizeof(uint4); at < tile.raw_bytes;
         at += threads * sizeof(uint4))
        *reinterpret_cast<uint4 *>(stored + at) = shared.raw.at<uint4>(at);
}

/* False if none is left. */
__device__ inline bool take_tile(encoder &shared, const kvstow_codec_work &work)
{
    if (threadIdx.x == 0) {
        shared.number = atomicAdd(work.scratch, 1);
        shared.key_count = 0;
        shared.tile = work.tiles[min(shared.number, unsigned(work.tile_count - 1))];
        shared.header = shared.tile.element_type;
        shared.shape = kvs_shape_of_tile(shared.tile.element_type, shared.tile.raw_bytes);
    }
    shared.entries[threadIdx.x] = shared.sampled[threadIdx.x] = shared.keys[threadIdx.x] = 0;
#pragma unroll
    for (unsigned first = 0; first < ending_words / 4; first += threads) {
        if (first + threadIdx.x < ending_words / 4)
            reinterpret_cast<uint4 *>(shared.ending)[first + threadIdx.x] = {};
    }
    __syncthreads();
    return shared.number < work.tile_count;
}

} // namespace codec

extern "C" __global__ void KVS_LAUNCH_BOUNDS(KVS_CODEC_BLOCK_THREADS, 4)
    kvstow_encode(const kvstow_codec_work work)
{
    __shared__ codec::encoder shared;
    codec::take_tile(shared, work);
    codec::encode_tile(shared, work);
}

#endif
