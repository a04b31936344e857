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

constexpr unsigned warp_threads = 32;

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

/* All threads of the warp must come to a shuffle. */
__device__ inline unsigned shuffle_up(unsigned value, unsigned step)
{
    return __shfl_up_sync(~0u, value, step, warp_threads);
}

/* Each of the selector's four lowest nibbles picks one of the eight bytes of `high` and `low`. */
__device__ inline unsigned permute(unsigned low, unsigned high, unsigned selector)
{
    return __byte_perm(low, high, selector);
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

__device__ inline unsigned shuffle_up(unsigned value, unsigned step)
{
    return __shfl_up(value, step, warp_threads);
}

/* HIP's own __byte_perm goes through an array. The instruction takes a byte for each choice. */
__device__ inline unsigned permute(unsigned low, unsigned high, unsigned selector)
{
    const unsigned pairs = (selector & 0xff) | (selector & 0xff00) << 8;
    return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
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
