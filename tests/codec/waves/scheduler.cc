/* Runs each thread of a block as a fiber. It is as unkind as a GPU may be: one wave runs all the
 * way to its next barrier before another starts, waves and their threads take turns in a random
 * order, blocks run backwards, and shared memory starts as noise. */
#include "codec/waves/language.h"
#include "codec/waves/waves.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <random>
#include <ucontext.h>
#include <vector>

coordinate threadIdx, blockIdx, blockDim, gridDim;
unsigned warpSize;

/* The linker marks the section's ends. */
extern "C" unsigned char __start_block_memory[], __stop_block_memory[];

namespace
{

enum class stop {
    none,
    shuffle,
    barrier,
    end
};

struct fiber {
    ucontext_t context;
    stop at;
    unsigned line;                   /* Of its barrier. */
    unsigned offered, source, taken; /* At a shuffle or a barrier. */
    alignas(16) char stack[32 << 10];
};

std::mutex launching;
std::minstd_rand generator;
fiber fibers[1024];
ucontext_t scheduler;
waves_kernel *running;
void **running_arguments;

[[noreturn]] void fail(const char *what)
{
    std::fprintf(stderr, "with waves of %u, %s\n", warpSize, what);
    std::abort();
}

unsigned wait(stop at, unsigned offered)
{
    fiber &self = fibers[threadIdx.x];
    self.at = at;
    self.offered = offered;
    swapcontext(&self.context, &scheduler);
    return self.taken;
}

void run_thread()
{
    running(running_arguments);
    fibers[threadIdx.x].at = stop::end;
}

std::vector<unsigned> in_random_order(unsigned count)
{
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), generator);
    return order;
}

/* False if no thread of the wave is at a shuffle. */
bool finish_shuffle(fiber *wave)
{
    bool any = false;
    for (fiber *thread = wave; thread < wave + warpSize; thread++) {
        if (thread->at != stop::shuffle)
            continue;
        if (wave[thread->source].at != stop::shuffle)
            fail("a shuffle reads from a thread that takes no part in it");
        thread->taken = wave[thread->source].offered;
        any = true;
    }
    for (fiber *thread = wave; thread < wave + warpSize; thread++)
        thread->at = thread->at == stop::shuffle ? stop::none : thread->at;
    return any;
}

void run_wave(unsigned first)
{
    const std::vector<unsigned> lanes = in_random_order(warpSize);
    do {
        for (unsigned lane : lanes) {
            threadIdx.x = first + lane;
            if (fibers[threadIdx.x].at == stop::none)
                swapcontext(&scheduler, &fibers[threadIdx.x].context);
        }
    } while (finish_shuffle(&fibers[first]));
}

/* False if all threads have ended. */
bool finish_barrier()
{
    fiber *const end = fibers + blockDim.x;
    unsigned votes = 0;
    for (const fiber *thread = fibers; thread < end; thread++) {
        if (thread->at != fibers->at || thread->line != fibers->line)
            fail("the threads of a block wait at different barriers");
        votes += thread->offered;
    }
    if (fibers->at == stop::end)
        return false;
    for (fiber *thread = fibers; thread < end; thread++) {
        thread->at = stop::none;
        thread->taken = votes;
    }
    return true;
}

void run_block()
{
    std::generate(__start_block_memory, __stop_block_memory, std::ref(generator));
    for (fiber *thread = fibers; thread < fibers + blockDim.x; thread++) {
        getcontext(&thread->context);
        thread->context.uc_stack = {thread->stack, 0, sizeof thread->stack};
        thread->context.uc_link = &scheduler;
        makecontext(&thread->context, run_thread, 0);
        thread->at = stop::none;
        thread->line = 0;
    }
    do {
        for (unsigned wave : in_random_order(blockDim.x / warpSize))
            run_wave(wave * warpSize);
    } while (finish_barrier());
}

} // namespace

unsigned barrier(bool vote, unsigned line)
{
    fibers[threadIdx.x].line = line;
    return wait(stop::barrier, vote);
}

unsigned exchange(unsigned value, unsigned lane)
{
    fibers[threadIdx.x].source = lane;
    return wait(stop::shuffle, value);
}

void waves_launch(waves_kernel *kernel, unsigned wave_threads, unsigned blocks, unsigned threads,
                  void **arguments)
{
    const std::lock_guard<std::mutex> alone(launching);
    running = kernel;
    running_arguments = arguments;
    warpSize = wave_threads;
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x-- > 0;)
        run_block();
}
