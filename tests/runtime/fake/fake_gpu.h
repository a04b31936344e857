/* What a test can ask of a fake runtime: it plays the engine, injects faults and reads the ledger.
 *
 * Each fake is a shared library with the real one's name. Load it by path before opening a copier,
 * or put its folder on LD_LIBRARY_PATH; its symbol `fake_gpu_get` gives this table. A program that
 * does not use the table can set these in the environment:
 *
 *     FAKE_GPU_DEVICES=N      the number of devices
 *     FAKE_GPU_PINNED_MIB=N   a cap on pinned memory
 *     FAKE_GPU_WDDM=1         see `wddm`
 *     FAKE_GPU_AUDIT=1        exit with status 70 after a violation or a leak
 *
 * A fake exports only the calls that kvstow may make: none is synchronous or device-wide.
 * Device addresses are unmapped, so the host faults if it touches them. Queued work runs late: when
 * something waits for it, or else after two milliseconds. Violations are printed to stderr. */
#ifndef FAKE_GPU_H
#define FAKE_GPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FAKE_MOST_DEVICES 8
#define FAKE_FOR_GOOD UINT64_MAX
#define FAKE_NO_PINNING 1

/* CUDA and HIP agree on these numbers. */
enum {
    FAKE_INVALID_VALUE = 1,
    FAKE_OUT_OF_MEMORY = 2,
    FAKE_NOT_INITIALIZED = 3,
    FAKE_DEINITIALIZED = 4,
    FAKE_INVALID_DEVICE = 101,
    FAKE_INVALID_IMAGE = 200,
    FAKE_INVALID_CONTEXT = 201,
    FAKE_INVALID_HANDLE = 400,
    FAKE_NOT_FOUND = 500,
    FAKE_NOT_READY = 600,
    FAKE_ILLEGAL_ADDRESS = 700,
    FAKE_ALREADY_REGISTERED = 712,
    FAKE_NOT_REGISTERED = 713,
    FAKE_MISALIGNED_ADDRESS = 716,
    FAKE_LAUNCH_FAILED = 719,
    FAKE_NOT_SUPPORTED = 801,
    FAKE_CAPTURE_UNSUPPORTED = 900,
    FAKE_CAPTURE_INVALIDATED = 901
};

enum {
    FAKE_CAPTURE_GLOBAL = 0,
    FAKE_CAPTURE_THREAD_LOCAL = 1,
    FAKE_CAPTURE_RELAXED = 2
};

typedef enum fake_call {
    FAKE_OTHER,
    FAKE_SELECT,
    FAKE_CREATE_STREAM,
    FAKE_CREATE_EVENT,
    FAKE_RECORD,
    FAKE_WAIT_EVENT,
    FAKE_SYNCHRONIZE,
    FAKE_PIN,
    FAKE_UNPIN,
    FAKE_ALLOCATE,
    FAKE_LOAD_MODULE,
    FAKE_COPY,
    FAKE_LAUNCH,
    FAKE_RUN, /* Not a call: a queued copy or kernel starts. Its failure is always fatal. */
    FAKE_CALL_KINDS
} fake_call;

/* What a device's kernels get wrong, without any error. The first four flip a bit. */
typedef enum fake_mistake {
    FAKE_NO_MISTAKE,
    FAKE_PACKS_WRONGLY,
    FAKE_UNPACKS_WRONGLY,
    FAKE_ENCODES_WRONGLY,
    FAKE_DECODES_WRONGLY,
    FAKE_HIDES_DAMAGE,
    FAKE_DOES_NOTHING,
    FAKE_MISTAKES
} fake_mistake;

typedef struct fake_settings {
    uint32_t devices;       /* Default: 4. */
    uint64_t pinned_bytes;  /* The cap; FAKE_NO_PINNING refuses everything. Default: none. */
    uint64_t largest_pitch; /* Default: INT32_MAX. */
    bool on_demand;         /* Work runs only when something waits for it or polls it. */
    /* Heap memory passes for pinned. A copy with it is refused as an invalid value; or, while an
     * upload of the engine's is in flight, it is accepted and corrupted. */
    bool wddm;
    bool quiet;    /* Violations are expected: count them without printing. */
    bool resident; /* Allocations take their room at once, and not as they are written. */
    /* Registered memory has another address on the device, so a batch copy with it faults. */
    bool wsl;
    bool no_coherent_memory; /* HIP refuses to allocate any. */
    /* A mask of devices on which the engine works in a CUDA context of its own. What it makes there
     * is beyond kvstow's kernels and events. Its first so many allocations are the primary one's.
     */
    uint32_t own_contexts, primary_allocations;
    fake_mistake mistakes[FAKE_MOST_DEVICES];
} fake_settings;

typedef struct fake_fault {
    fake_call call;
    uint64_t nth;     /* Counted from 1, from now. Default: the next. */
    uint64_t times;   /* So many calls in a row fail, or FAKE_FOR_GOOD. Default: 1. */
    uint32_t devices; /* A mask of the devices whose calls count. Default: all. */
    int error;        /* A fatal one stays with the device. Default: FAKE_OUT_OF_MEMORY. */
} fake_fault;

/* The engine's own objects and work are not in it. */
typedef struct fake_ledger {
    /* Alive now. */
    uint64_t streams, events, allocations, pinned_ranges, pinned_bytes, modules, context_references;
    uint64_t worker_streams;   /* Of the streams: made on threads that the engine gave a device. */
    uint64_t registered_bytes; /* Of the pinned bytes. */
    uint64_t queued;           /* Copies and kernels that have not run yet. */

    /* Never right: a stale handle, a wrong device, memory freed in use, a thread left changed. */
    uint64_t violations;
    char first_violation[200];

    /* Legal, but a good guest does none of it. */
    uint64_t default_stream_work, blocking_streams, undrained_streams;
    uint64_t pageable_copies, undirected_copies, calls_after_fatal;

    /* Since the reset. */
    uint64_t calls[FAKE_CALL_KINDS];
    uint64_t faults_injected, streams_created, worker_streams_created, worker_launches;
    uint64_t copies; /* Each run of a batch counts, and a 2D copy counts once. */
    uint64_t copies_2d, batches, most_pinned_bytes;
    uint64_t refused_copies, corrupted_copies;
    uint32_t devices_used; /* A mask. */
    /* The last range whose unregistering gave the error of a lost device. */
    void *stuck_memory;
    uint64_t stuck_bytes;
} fake_ledger;

typedef struct fake_thread_state {
    int device; /* -1 if CUDA has no current context. */
    int context_depth, capture_mode, last_error;
} fake_thread_state;

typedef struct fake_gpu {
    const char *backend_name; /* "cuda" or "hip". */
    int version;              /* The major version. */

    /* Forgets all objects, faults and counts, and this thread's state. `settings` may be NULL. */
    void (*reset)(const fake_settings *settings);
    void (*read_ledger)(fake_ledger *ledger);
    /* Replaces the fault of that kind of call. NULL ends all faults, but revives no device. */
    void (*inject)(const fake_fault *fault);

    /* The engine's thread. A thread that selects a device must exit as the engine left it. */
    void (*select)(int device);
    void (*set_last_error)(int error);
    fake_thread_state (*thread_state)(void);

    /* The engine's memory. Device memory starts as zeros and takes room only once written. */
    void *(*allocate)(int device, uint64_t bytes);
    void *(*allocate_pinned)(uint64_t bytes);
    void (*free)(void *memory);
    /* The bytes behind a device address, for a test to fill and compare. It waits for nothing. */
    unsigned char *(*contents)(const void *address);

    /* The engine's streams, which last until the reset. NULL is stream 0 of `device`. */
    void *(*create_stream)(int device);
    void *(*record)(int device, void *stream); /* Gives a new event. */
    void (*queue_fill)(int device, void *stream, void *address, int value, uint64_t bytes);
    void (*queue_upload)(int device, void *stream, void *address, const void *host, uint64_t bytes);
    void (*queue_download)(int device, void *stream, void *host, const void *address,
                           uint64_t bytes);
    /* Stands for slow work: nothing behind it runs until `release` is called for the stream. */
    void (*hold)(int device, void *stream);
    void (*release)(int device, void *stream);
    int (*synchronize)(int device, void *stream);

    void (*begin_capture)(void *stream, int mode);
    bool (*end_capture)(void *stream); /* False if something destroyed the capture. */
} fake_gpu;

typedef const fake_gpu *(*fake_gpu_get_fn)(void);

#endif
