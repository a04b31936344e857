/* A binary heap of nodes that know their place in it. */
#include "index/heap.h"

#include "os/memory.h"

static bool goes_before(const kvs_node *a, const kvs_node *b)
{
    if (a->contents.rank != b->contents.rank)
        return a->contents.rank < b->contents.rank;
    return a->contents.last_use < b->contents.last_use;
}

static void put(kvs_heap *heap, kvs_node *node, size_t place)
{
    heap->nodes[place] = node;
    node->contents.heap_place = place;
}

bool kvs_heap_reserve(kvs_heap *heap, size_t count)
{
    return kvs_grow(&heap->nodes, &heap->capacity, count + 1, sizeof(kvs_node *));
}

void kvs_heap_place(kvs_heap *heap, kvs_node *node)
{
    size_t place = node->contents.heap_place ? node->contents.heap_place : ++heap->count;
    for (; place > 1 && goes_before(node, heap->nodes[place / 2]); place /= 2)
        put(heap, heap->nodes[place / 2], place);
    for (size_t child = 2 * place; child <= heap->count; place = child, child *= 2) {
        if (child < heap->count && goes_before(heap->nodes[child + 1], heap->nodes[child]))
            child++;
        if (!goes_before(heap->nodes[child], node))
            break;
        put(heap, heap->nodes[child], place);
    }
    put(heap, node, place);
}

void kvs_heap_remove(kvs_heap *heap, kvs_node *node)
{
    if (!node->contents.heap_place)
        return;
    kvs_node *last = heap->nodes[heap->count--];
    if (last != node) {
        last->contents.heap_place = node->contents.heap_place;
        kvs_heap_place(heap, last);
    }
    node->contents.heap_place = 0;
}
