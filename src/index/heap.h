/* The nodes that have something to evict, lowest rank first. */
#ifndef KVS_INDEX_HEAP_H
#define KVS_INDEX_HEAP_H

#include "index/tree.h"

typedef struct kvs_heap {
    kvs_node **nodes; /* From index 1. */
    size_t count, capacity;
} kvs_heap;

/* Makes room for so many nodes, so that placing one cannot fail. */
bool kvs_heap_reserve(kvs_heap *heap, size_t count);

/* Adds the node, or moves it after its rank has changed. */
void kvs_heap_place(kvs_heap *heap, kvs_node *node);

/* The node need not be in the heap. */
void kvs_heap_remove(kvs_heap *heap, kvs_node *node);

static inline kvs_node *kvs_heap_lowest(const kvs_heap *heap)
{
    return heap->count ? heap->nodes[1] : NULL;
}

#endif
