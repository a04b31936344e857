/* The part of the CUDA driver's ABI that kvstow uses, so that it builds without the toolkit. */
#ifndef KVS_BACKEND_CUDA_DRIVER_H
#define KVS_BACKEND_CUDA_DRIVER_H

#include <stddef.h>

/* X(our name, its value). The driver's header has the same names without KVS_. */
#define KVS_CUDA_CONSTANTS(X)                                                                      \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                 \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_DEINITIALIZED, 4)                                                                 \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)                                                           \
    X(CUDA_ERROR_CONTAINED, 226)                                                                   \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                                                              \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                                             \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                                              \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                        \
    X(CUDA_ERROR_ASSERT, 710)                                                                      \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                                        \
    X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715)                                                         \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                                          \
    X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717)                                                       \
    X(CUDA_ERROR_INVALID_PC, 718)                                                                  \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                                                               \
    X(CUDA_ERROR_TENSOR_MEMORY_LEAK, 721)                                                          \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                                               \
    X(CUDA_ERROR_MPS_CLIENT_TERMINATED, 810)                                                       \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                                                     \
    X(CUDA_ERROR_EXTERNAL_DEVICE, 911)                                                             \
    X(CUDA_ERROR_UNKNOWN, 999)                                                                     \
    X(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 91)                             \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                                             \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                      \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                           \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                  \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                                                                 \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                                                                \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1)                                                              \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                                             \
    X(CU_MEMORYTYPE_HOST, 1)                                                                       \
    X(CU_MEMORYTYPE_DEVICE, 2)                                                                     \
    X(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1)

#define KVS_CUDA_ENUMERATOR(name, value) KVS_##name = (value),
enum {
    KVS_CUDA_CONSTANTS(KVS_CUDA_ENUMERATOR)
};

typedef unsigned long long kvs_cuda_address;

/* One side of a CUDA_MEMCPY2D. */
typedef struct kvs_cuda_side {
    size_t x_bytes, y;
    int memory_type;
    void *host;
    kvs_cuda_address device;
    void *array;
    size_t pitch;
} kvs_cuda_side;

/* CUDA_MEMCPY2D. */
typedef struct kvs_cuda_copy_2d {
    kvs_cuda_side source, destination;
    size_t width_bytes, height;
} kvs_cuda_copy_2d;

/* CUmemcpyAttributes. */
typedef struct kvs_cuda_copy_attributes {
    int source_access_order;
    int location_hints[4];
    unsigned flags;
} kvs_cuda_copy_attributes;

/* X(exported symbol, parameters). All return a CUresult. The symbol's name fixes its version. */
#define KVS_CUDA_REQUIRED(X)                                                                       \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuDriverGetVersion, (int *version))                                                          \
    X(cuGetErrorName, (int code, const char **name))                                               \
    X(cuDeviceGetCount, (int *count))                                                              \
    X(cuDeviceGet, (int *device, int ordinal))                                                     \
    X(cuDeviceGetName, (char *name, int bytes, int device))                                        \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                               \
    X(cuDeviceTotalMem_v2, (size_t * bytes, int device))                                           \
    X(cuDevicePrimaryCtxGetState, (int device, unsigned *flags, int *active))                      \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                      \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                                  \
    X(cuCtxPushCurrent_v2, (void *context))                                                        \
    X(cuCtxPopCurrent_v2, (void **context))                                                        \
    X(cuCtxGetCurrent, (void **context))                                                           \
    X(cuCtxGetDevice, (int *device))                                                               \
    X(cuCtxGetStreamPriorityRange, (int *least, int *greatest))                                    \
    X(cuThreadExchangeStreamCaptureMode, (int *mode))                                              \
    X(cuStreamCreateWithPriority, (void **stream, unsigned flags, int priority))                   \
    X(cuStreamDestroy_v2, (void *stream))                                                          \
    X(cuStreamSynchronize, (void *stream))                                                         \
    X(cuStreamWaitEvent, (void *stream, void *event, unsigned flags))                              \
    X(cuStreamGetCtx, (void *stream, void **context))                                              \
    X(cuStreamIsCapturing, (void *stream, int *status))                                            \
    X(cuEventCreate, (void **event, unsigned flags))                                               \
    X(cuEventRecord, (void *event, void *stream))                                                  \
    X(cuEventQuery, (void *event))                                                                 \
    X(cuEventSynchronize, (void *event))                                                           \
    X(cuEventDestroy_v2, (void *event))                                                            \
    X(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags))                               \
    X(cuMemFreeHost, (void *memory))                                                               \
    X(cuMemHostRegister_v2, (void *memory, size_t bytes, unsigned flags))                          \
    X(cuMemHostUnregister, (void *memory))                                                         \
    X(cuPointerGetAttributes,                                                                      \
      (unsigned count, int *attributes, void **values, kvs_cuda_address address))                  \
    X(cuMemAlloc_v2, (kvs_cuda_address * address, size_t bytes))                                   \
    X(cuMemFree_v2, (kvs_cuda_address address))                                                    \
    X(cuMemcpyDtoHAsync_v2, (void *host, kvs_cuda_address device, size_t bytes, void *stream))     \
    X(cuMemcpyHtoDAsync_v2,                                                                        \
      (kvs_cuda_address device, const void *host, size_t bytes, void *stream))                     \
    X(cuMemcpy2DAsync_v2, (const kvs_cuda_copy_2d *copy, void *stream))                            \
    X(cuModuleLoadData, (void **module, const void *image))                                        \
    X(cuModuleUnload, (void *module))                                                              \
    X(cuModuleGetFunction, (void **function, void *module, const char *name))                      \
    X(cuLaunchKernel, (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,          \
                       unsigned block_x, unsigned block_y, unsigned block_z,                       \
                       unsigned shared_bytes, void *stream, void **arguments, void **extra))

/* The batch call of CUDA 12.8, and that of 13.0. */
#define KVS_CUDA_OPTIONAL(X)                                                                       \
    X(cuMemcpyBatchAsync,                                                                          \
      (kvs_cuda_address * destinations, kvs_cuda_address * sources, size_t * sizes, size_t count,  \
       kvs_cuda_copy_attributes * attributes, size_t * starts, size_t attribute_count,             \
       size_t * failed, void *stream))                                                             \
    X(cuMemcpyBatchAsync_v2, (kvs_cuda_address * destinations, kvs_cuda_address * sources,         \
                              size_t * sizes, size_t count, kvs_cuda_copy_attributes * attributes, \
                              size_t * starts, size_t attribute_count, void *stream))

#endif
