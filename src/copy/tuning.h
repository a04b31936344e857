/* The sizes that shape a transfer, chosen with `kvstow bench` on an H100. */
#ifndef KVS_COPY_TUNING_H
#define KVS_COPY_TUNING_H

#include "os/memory.h"

/* Batches that one leg has in flight. */
#define KVS_FLIGHTS 12

/* A batch that needs no staging: long enough to hide the cost of its calls. */
#define KVS_BATCH_BYTES (16 * KVS_MIB)
#define KVS_BATCH_STRIPS 8192
#define KVS_BATCH_TILES 2048

/* A batch to encode. The multiprocessors that a matrix product leaves idle get through about so
 * much, and the next product would wait for any more. Where launches get their turn so seldom that
 * this makes less than so many GB/s, batches grow. */
#define KVS_ENCODE_BATCH_BYTES (7 * KVS_MIB)
#define KVS_ENCODE_BYTES_PER_NS 32

/* What one leg may borrow of either kind of memory below. */
#define KVS_LEG_BYTES (64 * KVS_MIB)

/* Pinned memory for staging and the kernel's tables. A staged batch is a quarter of a block, or
 * half of one to encode. Legs that run at once share it evenly. */
#define KVS_STAGING_BLOCK_BYTES (16 * KVS_MIB)
#define KVS_STAGING_MOST_BYTES (64 * KVS_MIB)

/* Device memory that the kernel packs into, for each device. A batch is half of a block. */
#define KVS_BOUNCE_BLOCK_BYTES (32 * KVS_MIB)
#define KVS_BOUNCE_MOST_BYTES (128 * KVS_MIB)

/* The link moves so many bytes in the time that it takes to start a copy. */
#define KVS_COPY_START_BYTES (64 * KVS_KIB)

/* The longest resume whose tiles the kernel may pick from: about 0.1 ms of the link. */
#define KVS_PICK_MOST_BYTES (8 * KVS_MIB)

/* The codec's kernels need blocks of this size, of both kinds, to hold any batch and its tables. */
#define KVS_CODEC_BLOCK_BYTES (8 * KVS_MIB)

/* Runs of this length keep the link busy without the kernel. */
#define KVS_LONG_RUN_BYTES (2 * KVS_MIB)

/* Without the kernel, the CPU sorts runs below this length faster than the link fetches them. */
#define KVS_SHORT_RUN_BYTES (16 * KVS_KIB)

/* Without the kernel, spans are regrouped by region within so many bytes. */
#define KVS_WINDOW_BYTES (256 * KVS_MIB)

/* What one warp of the kernel, and one copying thread, takes at a time. */
#define KVS_PIECE_BYTES (16 * KVS_KIB)
#define KVS_SLICE_BYTES (256 * KVS_KIB)
#define KVS_SLICE_TILES 4

/* Threads, if there are as many cores. More would slow copies to the host: the device writes slowly
 * to staging that the cores' own caches still hold. */
#define KVS_TO_HOST_THREADS 8
#define KVS_TO_DEVICE_THREADS 12
#define KVS_TOUCH_THREADS 16

/* How long a registration, which holds the runtime's lock, waits for transfers to end. */
#define KVS_PIN_YIELD_MS 20

/* And for how long none must have run: the last one's operation needs that lock too, to end. */
#define KVS_PIN_QUIET_MS 1

#endif
