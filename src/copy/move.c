/* Streaming stores, which do not fetch a line before they overwrite it. memcpy uses them only when
 * a single call is larger than the caches, which a thread's slice never is. */
#include "copy/move.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

#define LINE_BYTES ((size_t)64)
#define PAGE_BYTES ((size_t)4096)
#define SHORTEST_BYTES 1024

/* The CPU prefetches within a page, so reading several at once keeps more lines on their way. */
#define PAGES_AT_ONCE 4

__attribute__((target("avx"))) static void move_line(unsigned char *to, const unsigned char *from)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from);
    __m256i high = _mm256_loadu_si256((const __m256i *)from + 1);
    _mm256_stream_si256((__m256i *)to, low);
    _mm256_stream_si256((__m256i *)to + 1, high);
}

__attribute__((target("avx"))) static void move_lines(unsigned char *to, const unsigned char *from,
                                                      size_t bytes)
{
    const size_t group_bytes = PAGES_AT_ONCE * PAGE_BYTES;
    size_t at = 0;
    for (; bytes - at >= group_bytes; at += group_bytes) {
        size_t ahead = bytes - at >= 2 * group_bytes ? group_bytes : 0;
        for (size_t line = at; line < at + PAGE_BYTES; line += 2 * LINE_BYTES) {
            for (size_t next = line; next < line + group_bytes; next += PAGE_BYTES) {
                __builtin_prefetch(from + next + ahead, 0, 2);
                __builtin_prefetch(from + next + ahead + LINE_BYTES, 0, 2);
                move_line(to + next, from + next);
                move_line(to + next + LINE_BYTES, from + next + LINE_BYTES);
            }
        }
    }
    for (; at < bytes; at += LINE_BYTES)
        move_line(to + at, from + at);
}

void kvs_move_streaming(unsigned char *to, const unsigned char *from, size_t bytes)
{
    if (bytes < SHORTEST_BYTES || !__builtin_cpu_supports("avx")) {
        memcpy(to, from, bytes);
        return;
    }
    size_t head = -(uintptr_t)to % LINE_BYTES, end = bytes - (bytes - head) % LINE_BYTES;
    memcpy(to, from, head);
    move_lines(to + head, from + head, end - head);
    memcpy(to + end, from + end, bytes - end);
}

void kvs_move_finish(void)
{
    _mm_sfence();
}

#else

void kvs_move_streaming(unsigned char *to, const unsigned char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

void kvs_move_finish(void)
{
}

#endif
