/* The suite on a real GPU, through the CUDA or the HIP back end. */
#include "conformance/subject.h"

#include <stdio.h>

#define SKIPPED 77

int main(void)
{
    static const char *const names[] = {"cuda", "hip"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        conformance_subject subject = {0};
        if (kvstow_backend_find(names[i], &subject.backend, NULL) == KVSTOW_OK)
            return conformance_run(&subject);
        puts(kvstow_message());
    }
    return SKIPPED;
}
