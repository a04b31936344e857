/* A kvstow back end for OpenCL 1.2 and later, on the engine's own context.
 *
 * A buffer is a cl_mem, a stream is a cl_command_queue and an event is a cl_event. Device i is the
 * context's device i. OpenCL has no stream 0. As always in OpenCL, flush a queue before you name
 * one of its events in an order. */
#ifndef OPENCL_BACKEND_H
#define OPENCL_BACKEND_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif

#include <CL/cl.h>
#include <kvstow/backend.h>

/* Give &table to kvstow_copier_options.backend. It must stay in place until it is closed. */
typedef struct opencl_backend {
    kvstow_backend table;
    cl_context context;
    cl_command_queue mapping_queue;
    uint32_t device_count;
    cl_device_id devices[KVSTOW_MOST_DEVICES];
} opencl_backend;

cl_int opencl_backend_open(opencl_backend *backend, cl_context context);

/* After the copiers and stores that use it are closed. */
void opencl_backend_close(opencl_backend *backend);

#endif
