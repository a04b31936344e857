/* The kernel that gathers and codes. A block takes one tile, and writes the bytes that
 * the CPU's coders would, right after those of the tile before. */
#ifndef KVS_CODEC_KERNEL_ENCODE_CUH
#define KVS_CODEC_KERNEL_ENCODE_CUH

#include "codec/kernel/ranks.cuh"

namespace codec
{

/* The last tile learns all lengths, and passes them on to the host. A write across the link for
 * each tile would have to wait among the copies there. */
__device__ inline bool tells_host(const encoder &shared, const kvstow_codec_work &work)
{
    return shared.number + 1 == work.tile_count;
}

/* Tells the later tiles how long this one is. */
__device__ inline void announce(const encoder &shared, const kvstow_codec_work &work,
                                unsigned bytes)
{
    if (threadIdx.x == 0) {
        store_shared_by_blocks(&work.scratch[1 + shared.number], bytes);
        if (tells_host(shared, work))
            work.results[shared.number] = bytes;
    }
}

/* Waits until the earlier tiles know their lengths. Their blocks are running or done, since they
 * started before this one. */
__device__ inline unsigned char *find_place(encoder &shared, const kvstow_codec_work &work)
{
    const uint32_t *lengths = work.scratch + 1;
    unsigned bytes = 0;
    /* Two at a time, so that a usual launch needs one trip to memory. */
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < shared.number; i += 2 * threads) {
        const unsigned other = i + threads < shared.number ? i + threads : i;
        unsigned first, second;
        do {
            first = load_shared_by_blocks(&lengths[i]);
            second = load_shared_by_blocks(&lengths[other]);
        } while (!first || !second);
        bytes += kvs_tile_align(first) + (other != i ? kvs_tile_align(second) : 0);
        if (tells_host(shared, work))
            work.results[i] = first, work.results[other] = second;
    }
    atomicAdd(&shared.bytes_before, bytes);
    __syncthreads();
    return work.stored + shared.bytes_before;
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

template <unsigned Bytes>
__device__ void write_coded(encoder &shared, const ranks<Bytes> &mine, unsigned char *stored,
                            unsigned bytes)
{
    const kvs_tile_shape &shape = shared.shape;
    if (threadIdx.x == 0)
        *reinterpret_cast<uint4 *>(stored) = {shared.header, shared.key_count - KVS_COMMON_RANKS, 0,
                                              0};
    if (threadIdx.x * thread_elements<Bytes> < shape.elements) {
        write_plane(stored + shape.rank_planes_at, mine.low);
        write_plane(stored + shape.rank_planes_at + shape.plane_bytes, mine.high);
    }
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < (bytes - shape.tail_at) / sizeof(uint4); i += threads)
        reinterpret_cast<uint4 *>(stored + shape.tail_at)[i] =
            reinterpret_cast<uint4 *>(shared.ending)[i];
    if (Bytes == 2 && shape.exponent_mask == 0xff)
        write_planes<Bytes, true>(shared, stored);
    else
        write_planes<Bytes, Bytes == 4>(shared, stored);
}

/* False, with nothing written, if the code would save nothing. */
template <unsigned Bytes> __device__ bool code_tile(encoder &shared, const kvstow_codec_work &work)
{
    const kvs_tile_shape &shape = shared.shape;
    const exponent_field<Bytes> field(shape);
    const bool has_elements = threadIdx.x * thread_elements<Bytes> < shape.elements;
    unsigned fours[thread_elements<Bytes> / 4];
    sample(shared, field);
    if (has_elements) {
        read_exponents(shared, field, 0, fours);
        note_occurring(shared, fours);
    }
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
    const unsigned bits_before = sum_before(mine.unary_bits(), shared.sums, all_bits);
    const unsigned rare_count = shared.key_count - KVS_COMMON_RANKS;
    const unsigned bytes = kvs_coded_bytes(&shape, rare_count, all_bits);
    if (bytes >= shared.raw_bytes)
        return false;
    announce(shared, work, bytes);
    mine.write_unary(shared, 8 * (shape.tail_bytes + rare_count) + bits_before);
    write_coded(shared, mine, find_place(shared, work), bytes);
    return true;
}

/* Beside a busy engine few blocks run at once, and each would wait for memory in its turn. So a
 * block has the cache fetch some later tiles, of which each thread takes a stretch. It is only a
 * hint, and misses parts of tiles whose pieces are uneven or have several runs. */
struct later_stretch {
    static constexpr unsigned tiles = 4, lanes = threads / tiles;
    static constexpr unsigned bytes = KVS_TILE_BYTES / lanes;

    kvstow_piece piece;

    __device__ later_stretch(const kvstow_codec_work &work, unsigned number)
    {
        const unsigned later = tiles * number + 1 + threadIdx.x / lanes;
        const kvstow_tile &tile = work.tiles[later < work.tile_count ? later : number];
        piece = work.pieces[tile.first_piece + threadIdx.x % lanes * tile.piece_count / lanes];
        piece.bytes = later < work.tile_count ? piece.bytes : 0;
    }

    __device__ void fetch() const
    {
#pragma unroll
        for (unsigned line = 0; line < bytes; line += prefetch_bytes) {
            const unsigned within = threadIdx.x % lanes * bytes + line - piece.packed_offset;
            if (within < piece.bytes)
                prefetch(piece.address + within);
        }
    }
};

/* Clears the tables while the tile's description is on its way. */
__device__ inline void gather_tile(encoder &shared, const kvstow_codec_work &work)
{
    const unsigned number = number_by_start(work.scratch, shared.number);
    const kvstow_tile tile = work.tiles[number];
    const later_stretch later(work, number);
    shared.entries[threadIdx.x] = shared.sampled[threadIdx.x] = shared.keys[threadIdx.x] = 0;
#pragma unroll
    for (unsigned first = 0; first < ending_words / 4; first += threads) {
        if (first + threadIdx.x < ending_words / 4)
            reinterpret_cast<uint4 *>(shared.ending)[first + threadIdx.x] = {};
    }
    if (threadIdx.x == 0) {
        shared.header = tile.element_type;
        shared.key_count = shared.bytes_before = 0;
        shared.raw_bytes = tile.raw_bytes;
        shared.shape = kvs_shape_of_tile(tile.element_type, tile.raw_bytes);
    }
    move_pieces<true>(work.pieces + tile.first_piece, tile.piece_count, shared.raw);
    later.fetch();
    __syncthreads();
}

__device__ inline void encode_tile(encoder &shared, const kvstow_codec_work &work)
{
    gather_tile(shared, work);
    const unsigned element_bytes = shared.shape.element_bytes;
    if (shared.shape.elements && (element_bytes == 2   ? code_tile<2>(shared, work)
                                  : element_bytes == 1 ? code_tile<1>(shared, work)
                                                       : code_tile<4>(shared, work)))
        return;
    announce(shared, work, shared.raw_bytes);
    unsigned char *stored = find_place(shared, work);
#pragma unroll 1
    for (unsigned at = threadIdx.x * sizeof(uint4); at < shared.raw_bytes;
         at += threads * sizeof(uint4))
        *reinterpret_cast<uint4 *>(stored + at) = shared.raw.at<uint4>(at);
}

} // namespace codec

/* With registers for four blocks, the last ones of a launch would crowd onto the multiprocessors
 * that the engine leaves first, and its next kernel would wait longer for those. */
extern "C" __global__ void KVS_LAUNCH_BOUNDS(KVS_CODEC_BLOCK_THREADS, 3)
    kvstow_encode(const kvstow_codec_work work)
{
    __shared__ codec::encoder shared;
    codec::encode_tile(shared, work);
}

#endif
