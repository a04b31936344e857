/* The entries of the OpenCL back end. */
#include "opencl_backend.h"

static kvstow_error_kind classify(void *context, int code)
{
    (void)context;
    switch (code) {
    /* From event_query: errors are negative, and these are the states of unfinished commands. */
    case CL_QUEUED:
    case CL_SUBMITTED:
    case CL_RUNNING:
        return KVSTOW_ERROR_NOT_READY;
    case CL_INVALID_VALUE:
        return KVSTOW_ERROR_INVALID_ARGUMENT;
    /* After a command has failed, OpenCL promises nothing about its context. */
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
    case CL_DEVICE_NOT_AVAILABLE:
        return KVSTOW_ERROR_FATAL;
    default:
        return KVSTOW_ERROR_RECOVERABLE;
    }
}

static const char *error_name(void *context, int code)
{
    (void)context;
    switch (code) {
    case CL_DEVICE_NOT_AVAILABLE:
        return "CL_DEVICE_NOT_AVAILABLE";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
        return "CL_MEM_OBJECT_ALLOCATION_FAILURE";
    case CL_OUT_OF_RESOURCES:
        return "CL_OUT_OF_RESOURCES";
    case CL_OUT_OF_HOST_MEMORY:
        return "CL_OUT_OF_HOST_MEMORY";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
        return "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST";
    case CL_INVALID_VALUE:
        return "CL_INVALID_VALUE";
    case CL_INVALID_CONTEXT:
        return "CL_INVALID_CONTEXT";
    case CL_INVALID_COMMAND_QUEUE:
        return "CL_INVALID_COMMAND_QUEUE";
    case CL_INVALID_MEM_OBJECT:
        return "CL_INVALID_MEM_OBJECT";
    default:
        return NULL;
    }
}

/* ---- Devices ------------------------------------------------------------------------------- */

static int device_count(void *context, uint32_t *count)
{
    *count = ((const opencl_backend *)context)->device_count;
    return CL_SUCCESS;
}

static int device_in_use(void *context, uint32_t device)
{
    return device < ((const opencl_backend *)context)->device_count;
}

static int device_describe(void *context, uint32_t device, kvstow_device_info *info)
{
    cl_device_id id = ((const opencl_backend *)context)->devices[device];
    cl_int error = clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof info->name, info->name, NULL);
    return error ? error
                 : clGetDeviceInfo(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof info->memory_bytes,
                                   &info->memory_bytes, NULL);
}

/* ---- Events -------------------------------------------------------------------------------- */

/* An OpenCL event is recorded once, so each recording replaces it. Queued waits keep the old one.
 * Nothing in a queue need start, and no other queue may wait for it, until it is flushed. */
static int event_record(void *context, void *stream, void **event)
{
    (void)context;
    cl_event marker = NULL;
    cl_int error = clEnqueueMarkerWithWaitList(stream, 0, NULL, &marker);
    if (error)
        return error;
    if (*event)
        clReleaseEvent(*event);
    *event = marker;
    return clFlush(stream);
}

static int event_query(void *context, void *event)
{
    (void)context;
    cl_int state = CL_COMPLETE;
    cl_int error =
        clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    if (error)
        return error;
    return state < 0 ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : state;
}

static int event_synchronize(void *context, void *event)
{
    (void)context;
    return clWaitForEvents(1, &(cl_event){event});
}

static int event_destroy(void *context, void *event)
{
    (void)context;
    return clReleaseEvent(event);
}

/* ---- Streams ------------------------------------------------------------------------------- */

static int stream_create(void *context, uint32_t device, void **stream)
{
    const opencl_backend *backend = context;
    cl_int error = CL_SUCCESS;
    *stream = clCreateCommandQueue(backend->context, backend->devices[device], 0, &error);
    return error;
}

static int stream_destroy(void *context, void *stream)
{
    (void)context;
    return clReleaseCommandQueue(stream);
}

/* clFinish alone would not tell that a command has failed. */
static int stream_synchronize(void *context, void *stream)
{
    void *marker = NULL;
    int error = event_record(context, stream, &marker);
    int finish_error = clFinish(stream);
    if (!error)
        error = finish_error ? finish_error : event_synchronize(context, marker);
    if (marker)
        clReleaseEvent(marker);
    return error;
}

static int stream_wait_event(void *context, void *stream, void *event)
{
    (void)context;
    return clEnqueueBarrierWithWaitList(stream, 1, &(cl_event){event}, NULL);
}

/* ---- Memory and copies --------------------------------------------------------------------- */

/* Mapping a buffer that the runtime has put in host memory is OpenCL's way to pin. */
static int pinned_allocate(void *context, uint64_t bytes, void **memory, void **handle)
{
    const opencl_backend *backend = context;
    cl_int error = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(backend->context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &error);
    if (error)
        return error;
    *memory = clEnqueueMapBuffer(backend->mapping_queue, buffer, CL_TRUE,
                                 CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &error);
    if (error)
        clReleaseMemObject(buffer);
    else
        *handle = buffer;
    return error;
}

static int pinned_free(void *context, void *memory, void *handle)
{
    const opencl_backend *backend = context;
    cl_int error = clEnqueueUnmapMemObject(backend->mapping_queue, handle, memory, 0, NULL, NULL);
    clFinish(backend->mapping_queue);
    clReleaseMemObject(handle);
    return error;
}

static int device_allocate(void *context, uint32_t device, uint64_t bytes, void **buffer)
{
    (void)device;
    cl_int error = CL_SUCCESS;
    *buffer = clCreateBuffer(((const opencl_backend *)context)->context, CL_MEM_READ_WRITE, bytes,
                             NULL, &error);
    return error;
}

static int device_free(void *context, void *buffer)
{
    (void)context;
    return clReleaseMemObject(buffer);
}

static int copy(void *context, void *stream, kvstow_direction direction, const kvstow_run *run)
{
    (void)context;
    if (direction == KVSTOW_TO_HOST)
        return clEnqueueReadBuffer(stream, run->buffer, CL_FALSE, run->offset, run->bytes,
                                   run->host, 0, NULL, NULL);
    return clEnqueueWriteBuffer(stream, run->buffer, CL_FALSE, run->offset, run->bytes, run->host,
                                0, NULL, NULL);
}

static int copy_2d(void *context, void *stream, kvstow_direction direction, const kvstow_run *first,
                   uint64_t count, uint64_t device_pitch, uint64_t host_pitch)
{
    (void)context;
    const size_t origin[3] = {first->offset % device_pitch, first->offset / device_pitch, 0};
    const size_t host_origin[3] = {0}, extent[3] = {first->bytes, count, 1};
    if (direction == KVSTOW_TO_HOST)
        return clEnqueueReadBufferRect(stream, first->buffer, CL_FALSE, origin, host_origin, extent,
                                       device_pitch, 0, host_pitch, 0, first->host, 0, NULL, NULL);
    return clEnqueueWriteBufferRect(stream, first->buffer, CL_FALSE, origin, host_origin, extent,
                                    device_pitch, 0, host_pitch, 0, first->host, 0, NULL, NULL);
}

/* ---- The table ----------------------------------------------------------------------------- */

static const kvstow_backend entries = {
    .size = sizeof(kvstow_backend),
    .name = "opencl",
    .flags = KVSTOW_BACKEND_UNPINNED_SAFE,
    .classify = classify,
    .error_name = error_name,
    .device_count = device_count,
    .device_in_use = device_in_use,
    .device_describe = device_describe,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait_event = stream_wait_event,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .event_destroy = event_destroy,
    .pinned_allocate = pinned_allocate,
    .pinned_free = pinned_free,
    .copy = copy,
    .copy_2d = copy_2d,
    .device_allocate = device_allocate,
    .device_free = device_free,
};

cl_int opencl_backend_open(opencl_backend *backend, cl_context context)
{
    *backend = (opencl_backend){.table = entries, .context = context};
    backend->table.context = backend;
    size_t list_bytes = 0;
    cl_int error = clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof backend->devices,
                                    backend->devices, &list_bytes);
    if (error)
        return error;
    backend->device_count = (uint32_t)(list_bytes / sizeof(cl_device_id));
    backend->mapping_queue = clCreateCommandQueue(context, backend->devices[0], 0, &error);
    return error ? error : clRetainContext(context);
}

void opencl_backend_close(opencl_backend *backend)
{
    clReleaseCommandQueue(backend->mapping_queue);
    clReleaseContext(backend->context);
}
