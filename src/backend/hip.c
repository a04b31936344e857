/* The HIP back end, for ROCm 6 and 7. It has no pack kernel.
 *
 * HIP has one "last error" for each thread, which the engine reads too, and no call that sets it.
 * So each entry peeks at it first and consumes only an error of its own. If the engine had one
 * pending and a call of ours then fails, ours stands in for it: the engine still sees a failure. */
#include "backend/builtin.h"
#include "backend/hip_runtime.h"
#include "os/library.h"
#include "os/report.h"
#include "os/thread.h"

#include <stdio.h>

#define BATCH_RUNS 256
#define NOT_SAVED UINT64_MAX

#ifdef _WIN32
#define LIBRARY_PREFIX "amdhip64"
static const char *const library_names[] = {"amdhip64_7.dll", "amdhip64_6.dll"};
/* Under WDDM, HIP takes heap memory for pinned, and refuses or corrupts copies with it. */
static const bool knows_host_memory = false;
#else
#define LIBRARY_PREFIX "libamdhip64"
static const char *const library_names[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                            "/opt/rocm/lib/libamdhip64.so"};
static const bool knows_host_memory = true;
#endif

enum {
    SAVED_DEVICE,
    SAVED_CAPTURE_MODE
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define MEMBER(result, name, parameters) result(*name) parameters;
static struct {
    KVS_HIP_REQUIRED(MEMBER)
    KVS_HIP_OPTIONAL(MEMBER)
} hip;

static kvs_mutex lock = KVS_MUTEX_INITIALIZER;
static char library_path[512], version_text[32];

static int settle(int pending, int code)
{
    if (code && !pending)
        hip.hipGetLastError();
    return code;
}

/* ---- Errors and devices -------------------------------------------------------------------- */

static kvstow_error_kind classify(void *context, int code)
{
    (void)context;
    switch (code) {
    case KVS_HIP_NOT_READY:
        return KVSTOW_ERROR_NOT_READY;
    case KVS_HIP_INVALID_VALUE:
        return KVSTOW_ERROR_INVALID_ARGUMENT;
    case KVS_HIP_DEINITIALIZED:
    case KVS_HIP_ECC_NOT_CORRECTABLE:
    case KVS_HIP_ILLEGAL_ADDRESS:
    case KVS_HIP_LAUNCH_TIMEOUT:
    case KVS_HIP_CONTEXT_IS_DESTROYED:
    case KVS_HIP_ASSERT:
    case KVS_HIP_LAUNCH_FAILURE:
    case KVS_HIP_UNKNOWN:
        return KVSTOW_ERROR_FATAL;
    default:
        return KVSTOW_ERROR_RECOVERABLE;
    }
}

static const char *error_name(void *context, int code)
{
    (void)context;
    return hip.hipGetErrorName(code);
}

static int device_count(void *context, uint32_t *count)
{
    (void)context;
    int pending = hip.hipPeekAtLastError(), version = 0, devices = 0;
    if (!settle(pending, hip.hipRuntimeGetVersion(&version))) {
        kvs_lock(&lock);
        if (!version_text[0])
            snprintf(version_text, sizeof version_text, "%d.%d", version / 10000000,
                     version / 100000 % 100);
        kvs_unlock(&lock);
    }
    int code = settle(pending, hip.hipGetDeviceCount(&devices));
    *count = code ? 0 : (uint32_t)devices;
    return code;
}

static int device_describe(void *context, uint32_t device, kvstow_device_info *info)
{
    (void)context;
    size_t bytes = 0;
    int pending = hip.hipPeekAtLastError();
    int code = hip.hipDeviceGetName(info->name, (int)sizeof info->name - 1, (int)device);
    if (!code)
        code = hip.hipDeviceTotalMem(&bytes, (int)device);
    info->memory_bytes = bytes;
    return settle(pending, code);
}

static void leave(void *context, kvstow_scope *scope)
{
    (void)context;
    int pending = hip.hipPeekAtLastError();
    int device = (int)scope->saved[SAVED_DEVICE], mode = (int)scope->saved[SAVED_CAPTURE_MODE];
    /* The engine would go on with the wrong device, so a refusal is worth a second try. */
    if (scope->saved[SAVED_DEVICE] != NOT_SAVED && settle(pending, hip.hipSetDevice(device)))
        settle(pending, hip.hipSetDevice(device));
    settle(pending, hip.hipThreadExchangeStreamCaptureMode(&mode));
}

static int enter(void *context, uint32_t device, kvstow_scope *scope)
{
    int pending = hip.hipPeekAtLastError(), mode = KVS_HIP_CAPTURE_MODE_RELAXED, before = 0;
    int code = settle(pending, hip.hipThreadExchangeStreamCaptureMode(&mode));
    if (code)
        return code;
    scope->saved[SAVED_CAPTURE_MODE] = (uint64_t)mode;
    scope->saved[SAVED_DEVICE] = NOT_SAVED;
    code = hip.hipGetDevice(&before);
    if (!code && before != (int)device) {
        code = hip.hipSetDevice((int)device);
        if (!code)
            scope->saved[SAVED_DEVICE] = (uint64_t)before;
    }
    if (settle(pending, code))
        leave(context, scope);
    return code;
}

/* ---- Streams and events -------------------------------------------------------------------- */

static int stream_create(void *context, uint32_t device, void **stream)
{
    (void)context;
    (void)device;
    int pending = hip.hipPeekAtLastError(), least = 0, greatest = 0;
    int code = hip.hipDeviceGetStreamPriorityRange(&least, &greatest);
    if (!code)
        code = hip.hipStreamCreateWithPriority(stream, KVS_HIP_STREAM_NON_BLOCKING, greatest);
    return settle(pending, code);
}

static int call_with(int (*function)(void *), void *handle)
{
    int pending = hip.hipPeekAtLastError();
    return settle(pending, function(handle));
}

static int stream_destroy(void *context, void *stream)
{
    (void)context;
    return call_with(hip.hipStreamDestroy, stream);
}

static int stream_synchronize(void *context, void *stream)
{
    (void)context;
    return call_with(hip.hipStreamSynchronize, stream);
}

static int stream_wait_event(void *context, void *stream, void *event)
{
    (void)context;
    int pending = hip.hipPeekAtLastError();
    return settle(pending, hip.hipStreamWaitEvent(stream, event, 0));
}

static int stream_capturing(void *context, void *stream, int *capturing)
{
    (void)context;
    int pending = hip.hipPeekAtLastError(), status = KVS_HIP_CAPTURE_STATUS_NONE;
    int code = settle(pending, hip.hipStreamIsCapturing(stream, &status));
    /* Stream 0 answers so while a blocking stream is being captured. */
    bool implicit = code == KVS_HIP_STREAM_CAPTURE_IMPLICIT;
    *capturing = implicit || status != KVS_HIP_CAPTURE_STATUS_NONE;
    return implicit ? 0 : code;
}

static int event_record(void *context, void *stream, void **event)
{
    (void)context;
    int pending = hip.hipPeekAtLastError();
    void *made = *event;
    int code = made ? 0 : hip.hipEventCreateWithFlags(&made, KVS_HIP_EVENT_DISABLE_TIMING);
    if (!code) {
        *event = made;
        code = hip.hipEventRecord(made, stream);
    }
    return settle(pending, code);
}

static int event_query(void *context, void *event)
{
    (void)context;
    return call_with(hip.hipEventQuery, event);
}

static int event_synchronize(void *context, void *event)
{
    (void)context;
    return call_with(hip.hipEventSynchronize, event);
}

static int event_destroy(void *context, void *event)
{
    (void)context;
    return call_with(hip.hipEventDestroy, event);
}

/* ---- Memory -------------------------------------------------------------------------------- */

static int pinned_allocate(void *context, uint64_t bytes, void **memory, void **handle)
{
    (void)context;
    *handle = NULL;
    int pending = hip.hipPeekAtLastError();
    return settle(pending, hip.hipHostMalloc(memory, bytes, KVS_HIP_HOST_MALLOC_PORTABLE));
}

static int pinned_free(void *context, void *memory, void *handle)
{
    (void)context;
    (void)handle;
    return call_with(hip.hipHostFree, memory);
}

static int host_register(void *context, void *memory, uint64_t bytes)
{
    (void)context;
    int pending = hip.hipPeekAtLastError();
    return settle(pending, hip.hipHostRegister(memory, bytes, KVS_HIP_HOST_REGISTER_PORTABLE));
}

static int host_unregister(void *context, void *memory)
{
    (void)context;
    return call_with(hip.hipHostUnregister, memory);
}

static int device_allocate(void *context, uint32_t device, uint64_t bytes, void **buffer)
{
    (void)context;
    (void)device;
    int pending = hip.hipPeekAtLastError();
    return settle(pending, hip.hipMalloc(buffer, bytes));
}

static int device_free(void *context, void *buffer)
{
    (void)context;
    return call_with(hip.hipFree, buffer);
}

/* ---- Copies -------------------------------------------------------------------------------- */

typedef struct copy_ends {
    void *to, *from;
    int kind;
} copy_ends;

static copy_ends ends_of(kvstow_direction direction, const kvstow_run *run)
{
    void *device = (unsigned char *)run->buffer + run->offset;
    return direction == KVSTOW_TO_HOST ? (copy_ends){run->host, device, KVS_HIP_DEVICE_TO_HOST}
                                       : (copy_ends){device, run->host, KVS_HIP_HOST_TO_DEVICE};
}

static int copy(void *context, void *stream, kvstow_direction direction, const kvstow_run *run)
{
    (void)context;
    copy_ends ends = ends_of(direction, run);
    int pending = hip.hipPeekAtLastError();
    return settle(pending, hip.hipMemcpyAsync(ends.to, ends.from, run->bytes, ends.kind, stream));
}

static int copy_2d(void *context, void *stream, kvstow_direction direction, const kvstow_run *first,
                   uint64_t count, uint64_t device_pitch, uint64_t host_pitch)
{
    (void)context;
    copy_ends ends = ends_of(direction, first);
    bool to_host = direction == KVSTOW_TO_HOST;
    int pending = hip.hipPeekAtLastError();
    return settle(pending, hip.hipMemcpy2DAsync(ends.to, to_host ? host_pitch : device_pitch,
                                                ends.from, to_host ? device_pitch : host_pitch,
                                                first->bytes, count, ends.kind, stream));
}

static int copy_batch(void *context, void *stream, kvstow_direction direction,
                      const kvstow_run *runs, size_t count)
{
    (void)context;
    int pending = hip.hipPeekAtLastError(), code = 0;
    for (size_t done = 0; done < count && !code;) {
        void *to[BATCH_RUNS], *from[BATCH_RUNS];
        size_t sizes[BATCH_RUNS], taken = 0, start = 0, failed = 0;
        for (; taken < BATCH_RUNS && done < count; taken++, done++) {
            copy_ends ends = ends_of(direction, &runs[done]);
            to[taken] = ends.to;
            from[taken] = ends.from;
            sizes[taken] = runs[done].bytes;
        }
        /* HIP 7.1 supports no attributes. */
        code = hip.hipMemcpyBatchAsync(to, from, sizes, taken, NULL, &start, 0, &failed, stream);
    }
    return settle(pending, code);
}

/* ---- Loading ------------------------------------------------------------------------------- */

static kvstow_backend table = {
    .size = sizeof table,
    .name = "hip",
    .library = library_path,
    .version = version_text,
    .classify = classify,
    .error_name = error_name,
    .device_count = device_count,
    .device_describe = device_describe,
    .enter = enter,
    .leave = leave,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait_event = stream_wait_event,
    .stream_capturing = stream_capturing,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .event_destroy = event_destroy,
    .pinned_allocate = pinned_allocate,
    .pinned_free = pinned_free,
    .host_register = host_register,
    .host_unregister = host_unregister,
    .copy = copy,
    .copy_2d = copy_2d,
    .device_allocate = device_allocate,
    .device_free = device_free,
};

/* HIP keeps its map of allocations inside the library, so only the engine's own copy will do. */
static kvs_library *find_library(bool load)
{
    kvs_library *library = kvs_library_find_loaded(LIBRARY_PREFIX, "hipGetDeviceCount");
    if (!library && !load)
        kvs_set_message("the process has not loaded the HIP runtime");
    if (library || !load)
        return library;
    for (size_t i = 0; i < sizeof library_names / sizeof *library_names && !library; i++)
        library = kvs_library_load(library_names[i]);
    if (!library)
        kvs_set_message("neither %s nor %s can be loaded; install ROCm 6 or 7 (%s)",
                        library_names[0], library_names[1], kvstow_message());
    return library;
}

static kvs_function require(kvs_library *library, const char *symbol, const char **missing)
{
    kvs_function function = kvs_library_function(library, symbol);
    if (!function)
        *missing = symbol;
    return function;
}

static kvstow_status resolve(bool load)
{
    kvs_library *library = find_library(load);
    if (!library)
        return KVSTOW_UNAVAILABLE;
    kvs_library_path(library, library_path, sizeof library_path);
    const char *missing = NULL;
// NOLINTBEGIN(bugprone-macro-parentheses): `result` and `parameters` are parts of a type.
#define REQUIRE(result, name, parameters)                                                          \
    hip.name = (result(*) parameters)require(library, #name, &missing);
#define TRY(result, name, parameters)                                                              \
    hip.name = (result(*) parameters)kvs_library_function(library, #name);
    // NOLINTEND(bugprone-macro-parentheses)
    KVS_HIP_REQUIRED(REQUIRE)
    KVS_HIP_OPTIONAL(TRY)
    require(library, KVS_HIP_6_SYMBOL, &missing);
    if (missing)
        return KVS_FAIL(KVSTOW_UNAVAILABLE, "%s lacks %s; kvstow needs ROCm 6 or later",
                        library_path, missing);
    table.flags = KVSTOW_BACKEND_POINTERS | (knows_host_memory ? KVSTOW_BACKEND_UNPINNED_SAFE : 0);
    /* The batch call cannot be told a direction: it infers one from what it knows of the memory. */
    if (hip.hipMemcpyBatchAsync && knows_host_memory)
        table.copy_batch = copy_batch;
    return KVSTOW_OK;
}

kvstow_status kvs_hip_backend(bool load, const kvstow_backend **backend)
{
    static bool resolved;
    kvs_lock(&lock);
    kvstow_status status = resolved ? KVSTOW_OK : resolve(load);
    resolved = status == KVSTOW_OK;
    kvs_unlock(&lock);
    if (status == KVSTOW_OK)
        *backend = &table;
    return status;
}
