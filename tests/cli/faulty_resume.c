/* Preloaded into the program, it spoils resumes into host memory, to show that the benchmark's
 * comparison can fail. FAULTY_RESUME=skip restores no byte, and flip changes the very last one. */
#include <kvstow/kvstow.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

kvstow_status kvstow_resume(kvstow_hit *hit, const kvstow_placement *destination,
                            kvstow_result *result)
{
    const char *fault = getenv("FAULTY_RESUME");
    if (fault && strcmp(fault, "skip") == 0) {
        for (size_t i = 0; i < destination->place_count; i++)
            result->row_bytes += destination->places[i].buffer_bytes;
        return KVSTOW_OK;
    }
    kvstow_status (*resume)(kvstow_hit *, const kvstow_placement *, kvstow_result *);
    *(void **)&resume = dlsym(RTLD_NEXT, "kvstow_resume");
    kvstow_status status = resume(hit, destination, result);
    const kvstow_place *last = &destination->places[destination->place_count - 1];
    ((unsigned char *)last->buffer)[last->buffer_bytes - 1] ^= 1;
    return status;
}
