/* A cuBLAS whose products only take time, for the benchmark's case of matrix products. */
#include <stddef.h>
#include <time.h>

#pragma GCC visibility push(default)
int cublasCreate_v2(void **handle);
int cublasDestroy_v2(void *handle);
int cublasGemmEx(void *handle, int a_form, int b_form, int m, int n, int k, const void *alpha,
                 const void *a, int a_type, int a_pitch, const void *b, int b_type, int b_pitch,
                 const void *beta, void *c, int c_type, int c_pitch, int compute_type,
                 int algorithm);
#pragma GCC visibility pop

#define INVALID_VALUE 7

static int the_handle;

int cublasCreate_v2(void **handle)
{
    *handle = &the_handle;
    return 0;
}

int cublasDestroy_v2(void *handle)
{
    return handle == &the_handle ? 0 : INVALID_VALUE;
}

int cublasGemmEx(void *handle, int a_form, int b_form, int m, int n, int k, const void *alpha,
                 const void *a, int a_type, int a_pitch, const void *b, int b_type, int b_pitch,
                 const void *beta, void *c, int c_type, int c_pitch, int compute_type,
                 int algorithm)
{
    (void)a_form, (void)b_form, (void)compute_type, (void)algorithm;
    if (handle != &the_handle || !alpha || !beta || !a || !b || !c || a_type != b_type ||
        b_type != c_type || n < 1 || a_pitch < m || b_pitch < k || c_pitch < m)
        return INVALID_VALUE;
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    return 0;
}
