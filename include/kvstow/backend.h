/* A GPU runtime as one table of functions. The host, CUDA and HIP back ends are such tables, and an
 * engine supplies its own (OpenCL, SYCL, Metal, Vulkan) in kvstow_copier_options.backend.
 *
 * - An entry returns 0 or the runtime's own error code, which `classify` sorts. An entry that fails
 *   has queued nothing that a stream_synchronize does not wait for, and consumes any "last error"
 *   that it caused.
 * - Entries are called from many threads at once, and from threads that are exiting. A stream may
 *   be used, and destroyed, on another thread than the one that made it.
 * - Streams, events and buffers are the runtime's own handles, so the ones that the engine names in
 *   a kvstow_order or a kvstow_place reach the table as they are.
 * - Optional entries may be NULL. Those that are listed together come together.
 */
#ifndef KVSTOW_BACKEND_H
#define KVSTOW_BACKEND_H

#include <kvstow/copy.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Device ordinals are below this. */
#define KVSTOW_MOST_DEVICES 64

typedef enum kvstow_error_kind {
    KVSTOW_ERROR_NOT_READY = 1,        /* From event_query: no error, the work goes on. */
    KVSTOW_ERROR_INVALID_ARGUMENT = 2, /* A copy refused with this is tried once more. */
    KVSTOW_ERROR_RECOVERABLE = 3,      /* This call failed; a later one may work. */
    KVSTOW_ERROR_FATAL = 4             /* The device is lost, and runs no more queued work. */
} kvstow_error_kind;

typedef enum kvstow_backend_flag {
    /* Buffers are addresses, so two of them may overlap or adjoin. Otherwise they are handles. */
    KVSTOW_BACKEND_POINTERS = 1,
    /* Copies with unpinned host memory are safe: the last resort if nothing can be pinned. */
    KVSTOW_BACKEND_UNPINNED_SAFE = 2,
    /* Buffers are ordinary host memory and all work is synchronous: kvstow copies on the CPU. */
    KVSTOW_BACKEND_CPU = 4
} kvstow_backend_flag;

/* Room for what `enter` saves and `leave` restores. It starts zeroed. */
typedef struct kvstow_scope {
    uint64_t saved[4];
} kvstow_scope;

/* Contiguous bytes of a buffer, and their place in host memory. */
typedef struct kvstow_run {
    void *buffer;
    uint64_t offset;
    void *host;
    uint64_t bytes;
} kvstow_run;

/* For the pack kernel: `count` runs of `bytes` each. Run i lies at address + i * stride, and at
 * packed_offset + i * packed_stride in the bounce buffer. Nothing need be aligned. */
typedef struct kvstow_piece {
    uint64_t address;
    uint64_t stride;
    uint32_t packed_offset;
    uint32_t packed_stride;
    uint32_t bytes;
    uint32_t count;
} kvstow_piece;

/* For the codec's kernels: up to 32 KiB of state that is coded as one, as docs/format.md defines.
 */
typedef struct kvstow_tile {
    /* Where its raw bytes lie on the device. These pieces' packed offsets count from the tile's
     * start. They cover the whole of a tile to encode, and any part of one to decode. */
    uint32_t first_piece, piece_count;
    uint32_t raw_bytes;
    uint32_t element_type;                /* To encode: a kvstow_element_type. */
    uint32_t stored_offset, stored_bytes; /* To decode: its place in `stored`. */
} kvstow_tile;

/* One launch of the codec. All but `results` is device memory. */
typedef struct kvstow_codec_work {
    size_t size;
    const kvstow_tile *tiles;
    uint64_t tile_count;
    const kvstow_piece *pieces;
    uint32_t *scratch; /* Zeros, one more than there are tiles, for the kernel's own use. */
    /* The stored tiles. Each starts at a multiple of 16 bytes, and is padded to the next. Encoding
     * puts them here in order, with no other gap. */
    unsigned char *stored;
    /* Zeros in memory from pinned_allocate, one for each tile. Encoding puts in its stored length,
     * and decoding a 1 if it is damaged. */
    uint32_t *results;
} kvstow_codec_work;

typedef struct kvstow_device_info {
    size_t size;
    char name[128];
    uint64_t memory_bytes;
    /* Empty if the kernels load on the device and give the CPU's results; otherwise why not. */
    char kernel_problem[256];
} kvstow_device_info;

typedef struct kvstow_backend {
    size_t size;
    const char *name;    /* For messages: "cuda". */
    const char *library; /* Optional: the file that the runtime was loaded from. */
    const char *version; /* Optional: the runtime's version, such as "13.0". */
    void *context;       /* Passed to every entry. It and the strings must outlive the copier. */
    uint64_t flags;      /* kvstow_backend_flag values. */

    kvstow_error_kind (*classify)(void *context, int code);
    /* Optional. A constant name for a code, or NULL. */
    const char *(*error_name)(void *context, int code);

    /* ---- Devices. These are called outside `enter`. ---- */

    /* Starts the runtime if need be. */
    int (*device_count)(void *context, uint32_t *count);
    /* Optional. Nonzero if the process works with the device already, which lets a store pin before
     * its first copy. It is asked before anything else and about any ordinal, and starts nothing.
     */
    int (*device_in_use)(void *context, uint32_t device);
    /* Optional. Fills in `name` and `memory_bytes`. */
    int (*device_describe)(void *context, uint32_t device, kvstow_device_info *info);
    /* Optional. Counted pairs around all use of a device, after device_count. */
    int (*device_open)(void *context, uint32_t device);
    void (*device_close)(void *context, uint32_t device);
    /* Optional. `enter` selects the device for this thread and makes the calls below harmless to
     * graph captures; if it fails, it has changed nothing. `leave` restores the thread's device,
     * capture mode and last error. Pairs may nest. */
    int (*enter)(void *context, uint32_t device, kvstow_scope *scope);
    void (*leave)(void *context, kvstow_scope *scope);

    /* ---- The rest is called inside `enter`, with the device that owns the handles. ---- */

    /* An in-order queue, of high priority, with no implicit ordering against any other. */
    int (*stream_create)(void *context, uint32_t device, void **stream);
    int (*stream_destroy)(void *context, void *stream);
    int (*stream_synchronize)(void *context, void *stream);
    /* Later work on the stream waits for the event's latest recording, even if the event is then
     * recorded again or destroyed. Either handle may be the engine's. The thread does not wait. */
    int (*stream_wait_event)(void *context, void *stream, void *event);
    /* Optional. Sets `capturing` to nonzero if the engine's stream is recording a graph. */
    int (*stream_capturing)(void *context, void *stream, int *capturing);

    /* Marks all that the stream, which may be the engine's, holds now. `*event` is NULL or an
     * earlier event, to be reused or replaced. Even after a failure, kvstow destroys what it holds.
     */
    int (*event_record)(void *context, void *stream, void **event);
    int (*event_query)(void *context, void *event);
    int (*event_synchronize)(void *context, void *event);
    int (*event_destroy)(void *context, void *event);

    /* Pinned host memory that every device can use. `handle` is the back end's to set. */
    int (*pinned_allocate)(void *context, uint64_t bytes, void **memory, void **handle);
    int (*pinned_free)(void *context, void *memory, void *handle);
    /* Optional. Pins kvstow's own memory for every device. Without it all copies are staged. */
    int (*host_register)(void *context, void *memory, uint64_t bytes);
    int (*host_unregister)(void *context, void *memory);

    /* Queues a copy. Its host bytes lie within one pinned allocation or registration. */
    int (*copy)(void *context, void *stream, kvstow_direction direction, const kvstow_run *run);
    /* Optional. Queues `count` runs like `first`, each a pitch further than the last. The pitches
     * are at least the run's length, multiples of 4 and below 2^31. */
    int (*copy_2d)(void *context, void *stream, kvstow_direction direction, const kvstow_run *first,
                   uint64_t count, uint64_t device_pitch, uint64_t host_pitch);
    /* Optional. Queues copies that may run in any order. The array is not needed afterwards. */
    int (*copy_batch)(void *context, void *stream, kvstow_direction direction,
                      const kvstow_run *runs, size_t count);

    /* Optional. Device memory, for the kernel's bounce buffers. */
    int (*device_allocate)(void *context, uint32_t device, uint64_t bytes, void **buffer);
    int (*device_free)(void *context, void *buffer);

    /* Optional; needs device_allocate and KVSTOW_BACKEND_POINTERS. kernel_launch queues a kernel
     * that copies the pieces into the bounce buffer (KVSTOW_TO_HOST) or out of it. `pieces` lies in
     * memory from pinned_allocate, and stays as it is until the kernel has run.
     * Before its first use on a device, each kernel must give the CPU's result for some made-up
     * pages. If one does not, kvstow warns and does without them all. */
    int (*kernel_load)(void *context, uint32_t device, void **kernel);
    int (*kernel_unload)(void *context, void *kernel);
    int (*kernel_launch)(void *context, void *kernel, void *stream, kvstow_direction direction,
                         const kvstow_piece *pieces, uint32_t count, void *bounce);
    /* Optional; needs the three above. Queues a kernel that gathers and encodes tiles
     * (KVSTOW_TO_HOST), or decodes and scatters them. Without it the CPU does the coding. */
    int (*codec_launch)(void *context, void *kernel, void *stream, kvstow_direction direction,
                        const kvstow_codec_work *work);
    /* Optional; called outside `enter`, with the device open. Nonzero for a buffer of the engine's
     * that copies can reach, but on which a kernel would fault. */
    int (*buffer_is_foreign)(void *context, uint32_t device, void *buffer);
    /* Optional. Nonzero if this device's kernels can read memory from host_register at the host's
     * address, and see its latest bytes. Pieces to pack may then lie there, or in memory from
     * pinned_allocate, which makes short resumes of compressed state faster. */
    int (*kernel_reads_registered)(void *context);
} kvstow_backend;

/* ---- The built-in back ends ---------------------------------------------------------------- */

/* "cuda", "hip", "host", and then NULL. */
KVSTOW_API const char *kvstow_backend_name(size_t index);

/* Loads and starts a built-in back end's runtime, preferring the copy that the process has loaded,
 * and counts its devices (`device_count` may be NULL). The table is valid for good. If the runtime
 * is missing, too old or has no device, the status is KVSTOW_UNAVAILABLE and the message says why.
 * The "cuda" table lacks the kernels' entries in a build without nvcc, and "hip" without hiprtc. */
KVSTOW_API kvstow_status kvstow_backend_find(const char *name, const kvstow_backend **backend,
                                             uint32_t *device_count);

/* Describes a device. To try the kernel it opens the device for a moment, so it is for diagnosis.
 */
KVSTOW_API kvstow_status kvstow_backend_describe(const kvstow_backend *backend, uint32_t device,
                                                 kvstow_device_info *info);

#ifdef __cplusplus
}
#endif
#endif
