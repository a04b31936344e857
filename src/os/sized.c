/* Reads and fills the public structs that start with their size. */
#include "os/sized.h"

#include "os/memory.h"
#include "os/report.h"

#include <string.h>

#define LARGEST_STRUCT_BYTES 4096

static size_t size_of(const void *theirs)
{
    size_t size = 0;
    memcpy(&size, theirs, sizeof size);
    return size;
}

kvstow_status kvs_sized_check(const void *theirs, const char *what)
{
    if (!theirs)
        return KVSTOW_OK;
    size_t size = size_of(theirs);
    /* A size inside a field would tear it. */
    if (size <= sizeof size || size > LARGEST_STRUCT_BYTES || size % sizeof size)
        return KVS_FAIL(KVSTOW_INVALID, "%s has size %zu; set its size field to sizeof the struct",
                        what, size);
    return KVSTOW_OK;
}

kvstow_status kvs_sized_read(void *ours, size_t our_size, const void *theirs, const char *what)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return KVS_FAIL(KVSTOW_INVALID, "%s is NULL", what);
    kvstow_status status = kvs_sized_check(theirs, what);
    if (status)
        return status;
    size_t size = size_of(theirs);
    for (size_t i = our_size; i < size; i++) {
        if (((const unsigned char *)theirs)[i])
            return KVS_FAIL(KVSTOW_UNSUPPORTED,
                            "%s sets a field that kvstow %s does not know; upgrade the library",
                            what, KVSTOW_VERSION);
    }
    memcpy(ours, theirs, kvs_min(size, our_size));
    memcpy(ours, &our_size, sizeof our_size);
    return KVSTOW_OK;
}

kvstow_status kvs_sized_read_at(void *ours, size_t our_size, const void *array, size_t index,
                                const char *what)
{
    if (!array || index == 0 || kvs_sized_check(array, what))
        return kvs_sized_read(ours, our_size, array, what);
    const unsigned char *element = (const unsigned char *)array + index * size_of(array);
    if (size_of(element) != size_of(array))
        return KVS_FAIL(KVSTOW_INVALID,
                        "%s %zu has size %zu, but the first has %zu; set size in every element",
                        what, index, size_of(element), size_of(array));
    return kvs_sized_read(ours, our_size, element, what);
}

void kvs_sized_write(void *theirs, const void *ours, size_t our_size)
{
    if (!theirs)
        return;
    size_t size = size_of(theirs);
    memset(theirs, 0, size);
    memcpy(theirs, ours, kvs_min(size, our_size));
    memcpy(theirs, &size, sizeof size);
}
