/* The suite on the OpenCL example, with the devices of the first platform that has any. */
#include "conformance/subject.h"
#include "opencl_backend.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_PLATFORMS 16
#define SKIPPED 77

static cl_context context;
static cl_uint references_at_rest;

static void *hold(uint32_t device, void *stream)
{
    (void)device;
    cl_event gate = clCreateUserEvent(context, NULL);
    assert_int_equal(clEnqueueBarrierWithWaitList(stream, 1, &gate, NULL), CL_SUCCESS);
    return gate;
}

static void release(uint32_t device, void *stream, void *gate)
{
    (void)device;
    (void)stream;
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
}

/* Every queue, buffer and event holds a reference to the context, at least on PoCL. */
static cl_uint references(void)
{
    cl_uint count = 0;
    clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}

/* The runtime's own threads drop theirs a little after a command completes. */
static bool is_clean(void)
{
    for (int waits = 0; waits < 3000 && references() > references_at_rest; waits++)
        test_sleep_ms(10);
    if (references() <= references_at_rest)
        return true;
    print_error("%u OpenCL objects leaked\n", references() - references_at_rest);
    references_at_rest = references();
    return false;
}

static cl_context first_context(void)
{
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    clGetPlatformIDs(MOST_PLATFORMS, platforms, &count);
    cl_context found = NULL;
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS && !found; i++) {
        cl_context_properties chosen[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platforms[i],
                                          0};
        found = clCreateContextFromType(chosen, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL);
    }
    return found;
}

int main(void)
{
    context = first_context();
    if (!context) {
        puts("There is no OpenCL device. PoCL (pocl-opencl-icd) makes one of the CPU.");
        return SKIPPED;
    }
    opencl_backend backend;
    if (opencl_backend_open(&backend, context) != CL_SUCCESS)
        return EXIT_FAILURE;
    references_at_rest = references();
    int status = conformance_run(&(conformance_subject){&backend.table, hold, release, is_clean});
    opencl_backend_close(&backend);
    clReleaseContext(context);
    return status;
}
