/* The conversation that a hit stands for. */
#ifndef KVS_STORE_FILE_SUBJECT_H
#define KVS_STORE_FILE_SUBJECT_H

#include "index/layout.h"
#include "index/prompt.h"

typedef struct kvs_subject {
    kvstow_layout *layout;
    kvs_prompt *prompt; /* It may go on after `tokens`. */
    uint64_t tokens;
    uint64_t *region_bytes;
} kvs_subject;

/* Free it after a failure too. It outlives the hit and the store. */
kvstow_status kvs_subject_read(kvs_subject *subject, kvstow_hit *hit);
void kvs_subject_free(kvs_subject *subject);

#endif
