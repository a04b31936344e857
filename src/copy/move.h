/* Copies within host memory. */
#ifndef KVS_COPY_MOVE_H
#define KVS_COPY_MOVE_H

#include <stddef.h>

/* memcpy for part of a copy that is too large for the caches. Call kvs_move_finish before another
 * thread or a device is told that the bytes are there. */
void kvs_move_streaming(unsigned char *to, const unsigned char *from, size_t bytes);
void kvs_move_finish(void);

#endif
