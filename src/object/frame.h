/* Frames a range of a stored payload with what lies around it in the object: the head before it,
 * and the zeros after it. A range in aligned memory stays fit for direct I/O. */
#ifndef KVS_OBJECT_FRAME_H
#define KVS_OBJECT_FRAME_H

#include "object/head.h"

/* Memory from the heap that starts on a granule. */
typedef struct kvs_aligned_buffer {
    void *block;
    unsigned char *bytes;
} kvs_aligned_buffer;

/* Not zeroed. Free `block` with kvs_free. */
kvstow_status kvs_aligned_buffer_allocate(kvs_aligned_buffer *buffer, uint64_t bytes);

typedef struct kvs_frame {
    kvs_extent *extents; /* What to read or write. None is empty. */
    size_t count;
    uint64_t offset, bytes; /* In the object. */
    /* The object's last granule passes through `tail`, since what follows the payload in memory is
     * someone else's. It begins with `loose`, the last bytes of the range, and then has zeros. */
    kvs_extent loose;
    uint64_t padding_bytes;
    unsigned char *tail;
    unsigned char tail_room[2 * KVS_GRANULE_BYTES];
} kvs_frame;

/* `head_bytes` is NULL, or memory for the head if the range starts the payload. KVSTOW_INVALID for
 * a range outside the payload. The caller frees `extents`, whatever it returns. */
kvstow_status kvs_frame_range(kvs_frame *frame, const kvs_head *head, unsigned char *head_bytes,
                              uint64_t offset, const kvs_extent *extents, size_t count);

#endif
