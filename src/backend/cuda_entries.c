/* The back-end table over the CUDA driver API, on each device's primary context. Driver calls leave
 * the runtime API's last error alone. */
#include "backend/cuda_entries.h"

#include "os/memory.h"

/* Our own code, for a stream on which the primary context cannot order its work. */
#define FOREIGN_STREAM (-1)

/* Handles up to this one name a default stream of whichever context is current. */
#define LAST_DEFAULT_STREAM 2

enum {
    SAVED_CAPTURE_MODE,
    SAVED_WAS_FOREIGN
};

/* Whether `enter` found another context of the same device current. */
static _Thread_local bool came_from_foreign_context;

static kvstow_error_kind classify(void *context, int code)
{
    (void)context;
    switch (code) {
    case KVS_CUDA_ERROR_NOT_READY:
        return KVSTOW_ERROR_NOT_READY;
    case KVS_CUDA_ERROR_INVALID_VALUE:
        return KVSTOW_ERROR_INVALID_ARGUMENT;
    case KVS_CUDA_ERROR_DEINITIALIZED:
    case KVS_CUDA_ERROR_ECC_UNCORRECTABLE:
    case KVS_CUDA_ERROR_CONTAINED:
    case KVS_CUDA_ERROR_ILLEGAL_ADDRESS:
    case KVS_CUDA_ERROR_LAUNCH_TIMEOUT:
    case KVS_CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case KVS_CUDA_ERROR_ASSERT:
    case KVS_CUDA_ERROR_HARDWARE_STACK_ERROR:
    case KVS_CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case KVS_CUDA_ERROR_MISALIGNED_ADDRESS:
    case KVS_CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case KVS_CUDA_ERROR_INVALID_PC:
    case KVS_CUDA_ERROR_LAUNCH_FAILED:
    case KVS_CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case KVS_CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case KVS_CUDA_ERROR_EXTERNAL_DEVICE:
    case KVS_CUDA_ERROR_UNKNOWN:
        return KVSTOW_ERROR_FATAL;
    default:
        return KVSTOW_ERROR_RECOVERABLE;
    }
}

static const char *error_name(void *context, int code)
{
    const kvs_cuda *cuda = context;
    const char *name = NULL;
    if (code == FOREIGN_STREAM)
        return "it does not belong to the device's primary context; order by an event instead";
    return cuda->cuGetErrorName(code, &name) == 0 ? name : NULL;
}

static int device_count(void *context, uint32_t *count)
{
    const kvs_cuda *cuda = context;
    int devices = 0, code = cuda->cuInit(0);
    if (code == 0)
        code = cuda->cuDeviceGetCount(&devices);
    *count = (uint32_t)devices;
    return code;
}

static int device_in_use(void *context, uint32_t ordinal)
{
    const kvs_cuda *cuda = context;
    int count = 0, device = 0, active = 0;
    unsigned flags = 0;
    return cuda->cuDeviceGetCount(&count) == 0 && ordinal < (uint32_t)count &&
           cuda->cuDeviceGet(&device, (int)ordinal) == 0 &&
           cuda->cuDevicePrimaryCtxGetState(device, &flags, &active) == 0 && active;
}

static int device_describe(void *context, uint32_t ordinal, kvstow_device_info *info)
{
    const kvs_cuda *cuda = context;
    size_t bytes = 0;
    int device = 0, code = cuda->cuDeviceGet(&device, (int)ordinal);
    if (code == 0)
        code = cuda->cuDeviceGetName(info->name, sizeof info->name, device);
    if (code == 0)
        code = cuda->cuDeviceTotalMem_v2(&bytes, device);
    info->memory_bytes = bytes;
    return code;
}

static int device_open(void *context, uint32_t ordinal)
{
    kvs_cuda *cuda = context;
    if (ordinal >= KVSTOW_MOST_DEVICES)
        return KVS_CUDA_ERROR_INVALID_VALUE;
    void *primary = NULL;
    int device = 0, code = cuda->cuDeviceGet(&device, (int)ordinal);
    if (code == 0)
        code = cuda->cuDevicePrimaryCtxRetain(&primary, device);
    if (code == 0)
        atomic_store(&cuda->contexts[ordinal], primary);
    return code;
}

static void device_close(void *context, uint32_t ordinal)
{
    const kvs_cuda *cuda = context;
    int device = 0;
    if (cuda->cuDeviceGet(&device, (int)ordinal) == 0)
        cuda->cuDevicePrimaryCtxRelease_v2(device);
}

static bool is_foreign(const kvs_cuda *cuda, uint32_t ordinal, const void *context)
{
    return context && context != atomic_load(&cuda->contexts[ordinal]);
}

static bool current_context_is_foreign(const kvs_cuda *cuda, uint32_t ordinal)
{
    void *current = NULL;
    int its_device = 0, device = 0;
    return cuda->cuCtxGetCurrent(&current) == 0 && is_foreign(cuda, ordinal, current) &&
           cuda->cuCtxGetDevice(&its_device) == 0 &&
           cuda->cuDeviceGet(&device, (int)ordinal) == 0 && its_device == device;
}

/* Memory from a pool or from cuMemMap has no context, and serves all. */
static int buffer_is_foreign(void *context, uint32_t device, void *buffer)
{
    const kvs_cuda *cuda = context;
    void *owner = NULL;
    int ordinal = -1;
    int attributes[] = {KVS_CU_POINTER_ATTRIBUTE_CONTEXT, KVS_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[] = {&owner, &ordinal};
    return cuda->cuPointerGetAttributes(2, attributes, values, (uintptr_t)buffer) == 0 &&
           ordinal == (int)device && is_foreign(cuda, device, owner);
}

static int enter(void *context, uint32_t device, kvstow_scope *scope)
{
    kvs_cuda *cuda = context;
    if (device >= KVSTOW_MOST_DEVICES)
        return KVS_CUDA_ERROR_INVALID_VALUE;
    bool foreign = current_context_is_foreign(cuda, device);
    int code = cuda->cuCtxPushCurrent_v2(atomic_load(&cuda->contexts[device]));
    if (code != 0)
        return code;
    int mode = KVS_CU_STREAM_CAPTURE_MODE_RELAXED;
    code = cuda->cuThreadExchangeStreamCaptureMode(&mode);
    if (code != 0) {
        void *popped = NULL;
        cuda->cuCtxPopCurrent_v2(&popped);
        return code;
    }
    scope->saved[SAVED_CAPTURE_MODE] = (uint64_t)mode;
    scope->saved[SAVED_WAS_FOREIGN] = came_from_foreign_context;
    came_from_foreign_context = foreign;
    return 0;
}

static void leave(void *context, kvstow_scope *scope)
{
    const kvs_cuda *cuda = context;
    int mode = (int)scope->saved[SAVED_CAPTURE_MODE];
    void *popped = NULL;
    came_from_foreign_context = scope->saved[SAVED_WAS_FOREIGN];
    cuda->cuThreadExchangeStreamCaptureMode(&mode);
    cuda->cuCtxPopCurrent_v2(&popped);
}

static int stream_create(void *context, uint32_t device, void **stream)
{
    (void)device;
    const kvs_cuda *cuda = context;
    int least = 0, greatest = 0, code = cuda->cuCtxGetStreamPriorityRange(&least, &greatest);
    return code ? code
                : cuda->cuStreamCreateWithPriority(stream, KVS_CU_STREAM_NON_BLOCKING, greatest);
}

static int stream_destroy(void *context, void *stream)
{
    return ((const kvs_cuda *)context)->cuStreamDestroy_v2(stream);
}

static int stream_synchronize(void *context, void *stream)
{
    return ((const kvs_cuda *)context)->cuStreamSynchronize(stream);
}

static int stream_wait_event(void *context, void *stream, void *event)
{
    return ((const kvs_cuda *)context)->cuStreamWaitEvent(stream, event, 0);
}

static int stream_capturing(void *context, void *stream, int *capturing)
{
    /* The engine means its own context's stream, but we would order by the primary one's. */
    if (came_from_foreign_context && (uintptr_t)stream <= LAST_DEFAULT_STREAM)
        return FOREIGN_STREAM;
    int code = ((const kvs_cuda *)context)->cuStreamIsCapturing(stream, capturing);
    /* Stream 0, while a stream that it synchronizes with is capturing. */
    if (code != KVS_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return code;
    *capturing = 1;
    return 0;
}

static int event_record(void *context, void *stream, void **event)
{
    const kvs_cuda *cuda = context;
    if (!*event) {
        void *created = NULL;
        int code = cuda->cuEventCreate(&created, KVS_CU_EVENT_DISABLE_TIMING);
        if (code != 0)
            return code;
        *event = created;
    }
    void *ours = NULL, *theirs = NULL;
    int code = cuda->cuEventRecord(*event, stream);
    bool foreign = code == KVS_CUDA_ERROR_INVALID_HANDLE && cuda->cuCtxGetCurrent(&ours) == 0 &&
                   cuda->cuStreamGetCtx(stream, &theirs) == 0 && theirs != ours;
    return foreign ? FOREIGN_STREAM : code;
}

static int event_query(void *context, void *event)
{
    return ((const kvs_cuda *)context)->cuEventQuery(event);
}

static int event_synchronize(void *context, void *event)
{
    return ((const kvs_cuda *)context)->cuEventSynchronize(event);
}

static int event_destroy(void *context, void *event)
{
    return ((const kvs_cuda *)context)->cuEventDestroy_v2(event);
}

static int pinned_allocate(void *context, uint64_t bytes, void **memory, void **handle)
{
    *handle = NULL;
    return ((const kvs_cuda *)context)
        ->cuMemHostAlloc(memory, bytes,
                         KVS_CU_MEMHOSTALLOC_PORTABLE | KVS_CU_MEMHOSTALLOC_DEVICEMAP);
}

static int pinned_free(void *context, void *memory, void *handle)
{
    (void)handle;
    return ((const kvs_cuda *)context)->cuMemFreeHost(memory);
}

static int host_register(void *context, void *memory, uint64_t bytes)
{
    return ((const kvs_cuda *)context)
        ->cuMemHostRegister_v2(memory, bytes,
                               KVS_CU_MEMHOSTREGISTER_PORTABLE | KVS_CU_MEMHOSTREGISTER_DEVICEMAP);
}

static int host_unregister(void *context, void *memory)
{
    return ((const kvs_cuda *)context)->cuMemHostUnregister(memory);
}

static kvs_cuda_address address_of(const kvstow_run *run)
{
    return (uintptr_t)run->buffer + run->offset;
}

static int copy(void *context, void *stream, kvstow_direction direction, const kvstow_run *run)
{
    const kvs_cuda *cuda = context;
    return direction == KVSTOW_TO_HOST
               ? cuda->cuMemcpyDtoHAsync_v2(run->host, address_of(run), run->bytes, stream)
               : cuda->cuMemcpyHtoDAsync_v2(address_of(run), run->host, run->bytes, stream);
}

static int copy_2d(void *context, void *stream, kvstow_direction direction, const kvstow_run *first,
                   uint64_t count, uint64_t device_pitch, uint64_t host_pitch)
{
    kvs_cuda_side device = {.memory_type = KVS_CU_MEMORYTYPE_DEVICE,
                            .device = address_of(first),
                            .pitch = device_pitch};
    kvs_cuda_side host = {
        .memory_type = KVS_CU_MEMORYTYPE_HOST, .host = first->host, .pitch = host_pitch};
    kvs_cuda_copy_2d grid = {.source = direction == KVSTOW_TO_HOST ? device : host,
                             .destination = direction == KVSTOW_TO_HOST ? host : device,
                             .width_bytes = first->bytes,
                             .height = count};
    return ((const kvs_cuda *)context)->cuMemcpy2DAsync_v2(&grid, stream);
}

static int call_batch(const kvs_cuda *cuda, void *stream, kvstow_direction direction,
                      const kvstow_run *runs, size_t count)
{
    kvs_cuda_address *devices = kvs_allocate(count, 2 * sizeof *devices + sizeof(size_t));
    if (!devices)
        return KVS_CUDA_ERROR_NOT_SUPPORTED;
    kvs_cuda_address *hosts = devices + count;
    size_t *sizes = (size_t *)(hosts + count);
    for (size_t i = 0; i < count; i++) {
        devices[i] = address_of(&runs[i]);
        hosts[i] = (uintptr_t)runs[i].host;
        sizes[i] = runs[i].bytes;
    }
    kvs_cuda_address *to = direction == KVSTOW_TO_HOST ? hosts : devices;
    kvs_cuda_address *from = direction == KVSTOW_TO_HOST ? devices : hosts;
    kvs_cuda_copy_attributes attributes = {.source_access_order =
                                               KVS_CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t start = 0, failed = 0;
    int code =
        cuda->cuMemcpyBatchAsync_v2
            ? cuda->cuMemcpyBatchAsync_v2(to, from, sizes, count, &attributes, &start, 1, stream)
            : cuda->cuMemcpyBatchAsync(to, from, sizes, count, &attributes, &start, 1, &failed,
                                       stream);
    kvs_free(devices);
    return code;
}

/* Kernels and the batch call take host addresses for the device's own. Under WSL 2 and WDDM,
 * registered memory has another address on the device. */
static int shares_host_addresses(void *context)
{
    const kvs_cuda *cuda = context;
    int device = 0, shares = 0;
    return cuda->cuCtxGetDevice(&device) == 0 &&
           cuda->cuDeviceGetAttribute(
               &shares, KVS_CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, device) ==
               0 &&
           shares;
}

/* A driver may export the call and still not support it on this system. */
static int copy_batch(void *context, void *stream, kvstow_direction direction,
                      const kvstow_run *runs, size_t count)
{
    int code = shares_host_addresses(context) ? call_batch(context, stream, direction, runs, count)
                                              : KVS_CUDA_ERROR_NOT_SUPPORTED;
    if (code != KVS_CUDA_ERROR_NOT_SUPPORTED)
        return code;
    code = 0;
    for (size_t i = 0; code == 0 && i < count; i++)
        code = copy(context, stream, direction, &runs[i]);
    return code;
}

static int device_allocate(void *context, uint32_t device, uint64_t bytes, void **buffer)
{
    (void)device;
    kvs_cuda_address address = 0;
    int code = ((const kvs_cuda *)context)->cuMemAlloc_v2(&address, bytes);
    *buffer = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    return code;
}

static int device_free(void *context, void *buffer)
{
    return ((const kvs_cuda *)context)->cuMemFree_v2((uintptr_t)buffer);
}

static int module_load(void *context, const void *image, void **module)
{
    return ((const kvs_cuda *)context)->cuModuleLoadData(module, image);
}

static int module_unload(void *context, void *module)
{
    return ((const kvs_cuda *)context)->cuModuleUnload(module);
}

static int module_find(void *context, void *module, const char *name, void **function)
{
    return ((const kvs_cuda *)context)->cuModuleGetFunction(function, module, name);
}

static int launch(void *context, void *function, unsigned blocks, unsigned threads, void *stream,
                  void **arguments)
{
    return ((const kvs_cuda *)context)
        ->cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, NULL);
}

kvstow_backend kvs_cuda_table(kvs_cuda *cuda)
{
    cuda->modules = (kvs_modules){module_load, module_unload, module_find, launch,
                                  .out_of_memory = KVS_CUDA_ERROR_OUT_OF_MEMORY};
    return (kvstow_backend){
        .size = sizeof(kvstow_backend),
        .name = "cuda",
        .context = cuda,
        .flags = KVSTOW_BACKEND_POINTERS | KVSTOW_BACKEND_UNPINNED_SAFE,
        .classify = classify,
        .error_name = error_name,
        .device_count = device_count,
        .device_in_use = device_in_use,
        .device_describe = device_describe,
        .device_open = device_open,
        .device_close = device_close,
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
        .copy_batch = cuda->cuMemcpyBatchAsync_v2 || cuda->cuMemcpyBatchAsync ? copy_batch : NULL,
        .device_allocate = device_allocate,
        .device_free = device_free,
        .buffer_is_foreign = buffer_is_foreign,
        .kernel_reads_registered = shares_host_addresses,
    };
}
