/* An intrusive, circular, doubly linked list. */
#ifndef KVS_OS_LIST_H
#define KVS_OS_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct kvs_link {
    struct kvs_link *previous, *next;
} kvs_link;

/* The struct that holds `pointer` as its `member`. */
#define KVS_OWNER(pointer, type, member)                                                           \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline void kvs_list_init(kvs_link *list)
{
    list->previous = list->next = list;
}

static inline bool kvs_list_empty(const kvs_link *list)
{
    return list->next == list;
}

static inline void kvs_list_append(kvs_link *list, kvs_link *link)
{
    link->previous = list->previous;
    link->next = list;
    list->previous->next = link;
    list->previous = link;
}

/* Removing a link twice is harmless. */
static inline void kvs_list_remove(kvs_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    kvs_list_init(link);
}

#endif
