/* What CUDA and HIP spell differently. The kernels use nothing else that only one of them has.
 *
 * A warp here is 32 consecutive threads. That is a whole wave on NVIDIA's GPUs and AMD's RDNA, and
 * half of one on CDNA. The kernels are right for both, because threads share data only through a
 * barrier or through a shuffle that stays within those 32. */
#ifndef KVS_CODEC_KERNEL_DIALECT_CUH
#define KVS_CODEC_KERNEL_DIALECT_CUH

#include <stdint.h>

namespace gpu
{

constexpr unsigned warp_threads = 32, prefetch_bytes = 128;

#ifdef __CUDACC__

#define KVS_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)

/* For bytes that pass once, and should not push the engine's out of the cache. */
template <typename Word> __device__ Word load_once(const Word *word)
{
    return __ldcs(word);
}

template <typename Word> __device__ void store_once(Word *word, Word value)
{
    __stcs(word, value);
}

/* Starts to bring the prefetch_bytes around an address into the cache. */
__device__ inline void prefetch(uint64_t address)
{
    asm volatile("prefetch.L2 [%0];" : : "l"(address));
}

/* For a word through which one running block tells another something. */
__device__ inline uint32_t load_shared_by_blocks(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

__device__ inline void store_shared_by_blocks(uint32_t *word, uint32_t value)
{
    asm volatile("st.relaxed.gpu.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

/* Numbers the blocks so that none starts before an earlier one. NVIDIA's GPUs start them in order,
 * on which their own scans rely too. Elsewhere each draws from `counter`, which begins at zero.
 * `number` is in shared memory, and has the result too after the next barrier. */
__device__ inline unsigned number_by_start(uint32_t *, unsigned &number)
{
    if (threadIdx.x == 0)
        number = blockIdx.x;
    return blockIdx.x;
}

/* Adds the value of the thread that is `step` before this one in the warp, if there is one. All of
 * the warp must come here. */
__device__ inline unsigned add_earlier(unsigned value, unsigned step)
{
    asm volatile("{ .reg .u32 other; .reg .pred found;"
                 "shfl.sync.up.b32 other|found, %0, %1, 0, 0xffffffff;"
                 "@found add.u32 %0, %0, other; }"
                 : "+r"(value)
                 : "r"(step));
    return value;
}

/* Each of the selector's four lowest nibbles picks one of the eight bytes of `high` and `low`. */
__device__ inline unsigned permute(unsigned low, unsigned high, unsigned selector)
{
    unsigned picked; /* __byte_perm would spend an instruction on keeping the nibbles below 8. */
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
    return picked;
}

/* The bits of `other` where the mask has ones, and elsewhere those of `bits`. With a constant mask
 * the compiler would take two instructions. */
__device__ inline unsigned blend(unsigned bits, unsigned other, unsigned mask)
{
    asm("lop3.b32 %0, %0, %1, %2, 0xd8;" : "+r"(bits) : "r"(other), "r"(mask));
    return bits;
}

/* -1 if there is none. */
__device__ inline int highest_bit(unsigned word)
{
    int bit;
    asm("bfind.u32 %0, %1;" : "=r"(bit) : "r"(word));
    return bit;
}

/* The table's word that one of four bytes numbers. A dot product gives its address in one step. */
__device__ inline unsigned &word_by_byte(unsigned *table, unsigned bytes, unsigned byte)
{
    const unsigned start = __cvta_generic_to_shared(table);
    return *static_cast<unsigned *>(__cvta_shared_to_generic(__dp4a(bytes, 4u << 8 * byte, start)));
}

/* Has the value worked out here. The compiler would else put that off until its first use, and keep
 * all that it is made from in registers meanwhile. */
__device__ inline void settle(unsigned &value)
{
    asm volatile("" : "+r"(value));
}

#else

/* HIP's second bound counts waves, and shared memory already limits those. */
#define KVS_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)

template <typename Word> __device__ Word load_once(const Word *word)
{
    return *word;
}

template <typename Word> __device__ void store_once(Word *word, Word value)
{
    *word = value;
}

__device__ inline void prefetch(uint64_t)
{
}

/* Some GPUs are several dies, each with a cache of its own. */
__device__ inline uint32_t load_shared_by_blocks(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

__device__ inline void store_shared_by_blocks(uint32_t *word, uint32_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

__device__ inline unsigned number_by_start(uint32_t *counter, unsigned &number)
{
    if (threadIdx.x == 0)
        number = atomicAdd(counter, 1);
    __syncthreads();
    return number;
}

__device__ inline unsigned add_earlier(unsigned value, unsigned step)
{
    const unsigned other = __shfl_up(value, step, warp_threads);
    return threadIdx.x % warp_threads >= step ? value + other : value;
}

/* HIP's own __byte_perm goes through an array. The instruction takes a byte for each choice. */
__device__ inline unsigned permute(unsigned low, unsigned high, unsigned selector)
{
    const unsigned pairs = (selector & 0xff) | (selector & 0xff00) << 8;
    return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
}

__device__ inline unsigned blend(unsigned bits, unsigned other, unsigned mask)
{
    return (bits & ~mask) | (other & mask);
}

__device__ inline int highest_bit(unsigned word)
{
    return 31 - __clz(word);
}

__device__ inline unsigned &word_by_byte(unsigned *table, unsigned bytes, unsigned byte)
{
    return table[bytes >> 8 * byte & 0xff];
}

__device__ inline void settle(unsigned &)
{
}

#endif

} // namespace gpu

#endif
