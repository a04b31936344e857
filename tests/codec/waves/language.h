/* As much of HIP's kernel language as the kernels use, for the host's C++ compiler. */
#ifndef TESTS_CODEC_WAVES_LANGUAGE_H
#define TESTS_CODEC_WAVES_LANGUAGE_H

#include <cstdint>

/* ---- What scheduler.cc provides ------------------------------------------------------------ */

struct coordinate {
    unsigned x;
};

extern coordinate threadIdx, blockIdx, blockDim, gridDim;
extern unsigned warpSize;

/* Waits for the whole block, and returns how many of its threads voted yes. */
unsigned barrier(bool vote, unsigned line);

/* Offers a value to the wave, and returns the one that `lane` offers. */
unsigned exchange(unsigned value, unsigned lane);

/* ---- The language -------------------------------------------------------------------------- */

#define __device__
#define __global__
#define __launch_bounds__(threads)
/* The scheduler fills this section with noise before each block. */
#define __shared__ static __attribute__((section("block_memory")))
#define __syncthreads() barrier(true, __LINE__)
#define __syncthreads_count(vote) barrier(vote, __LINE__)
#define __syncthreads_and(vote) (barrier(vote, __LINE__) == blockDim.x)

struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

/* A wave is cut into groups of `width`. A thread whose source lies outside its group keeps its own
 * value. */
inline unsigned __shfl_up(unsigned value, unsigned step, unsigned width = warpSize)
{
    const unsigned lane = threadIdx.x % warpSize;
    return exchange(value, lane % width < step ? lane : lane - step);
}

/* V_PERM_B32, for choices below 8. */
inline unsigned __builtin_amdgcn_perm(unsigned high, unsigned low, unsigned choices)
{
    const uint64_t bytes = uint64_t{high} << 32 | low;
    unsigned result = 0;
    for (unsigned bit = 0; bit < 32; bit += 8)
        result |= unsigned(bytes >> (choices >> bit & 0xff) * 8 & 0xff) << bit;
    return result;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift)
{
    return unsigned((uint64_t{high} << 32 | low) << shift % 32 >> 32);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift)
{
    return unsigned((uint64_t{high} << 32 | low) >> shift % 32);
}

inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift)
{
    return shift < 32 ? __funnelshift_r(low, high, shift) : high;
}

inline int __clz(unsigned word)
{
    return word ? __builtin_clz(word) : 32;
}

inline unsigned __ffs(unsigned word)
{
    return __builtin_ffs(word);
}

inline unsigned __popc(unsigned word)
{
    return __builtin_popcount(word);
}

template <typename Word> Word __ldg(const Word *word)
{
    return *word;
}

template <typename Number> Number min(Number a, Number b)
{
    return a < b ? a : b;
}

template <typename Number> Number max(Number a, Number b)
{
    return a > b ? a : b;
}

inline unsigned atomicAdd(unsigned *word, unsigned value)
{
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

inline unsigned atomicOr(unsigned *word, unsigned value)
{
    return __atomic_fetch_or(word, value, __ATOMIC_RELAXED);
}

#endif
