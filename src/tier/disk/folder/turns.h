/* Bounds how much the threads have under way at the disk. The mutex guards the turns. */
#ifndef KVS_TIER_DISK_FOLDER_TURNS_H
#define KVS_TIER_DISK_FOLDER_TURNS_H

#include "os/thread.h"

typedef struct kvs_turns {
    uint64_t under_way; /* In calls that have not returned. */
    kvs_condition ended;
} kvs_turns;

/* Waits until less than `busy` is under way, and then adds its own amount. */
static inline void kvs_turn_begin(kvs_turns *turns, kvs_mutex *mutex, uint64_t amount,
                                  uint64_t busy)
{
    kvs_lock(mutex);
    while (turns->under_way >= busy)
        kvs_wait(&turns->ended, mutex);
    turns->under_way += amount;
    kvs_unlock(mutex);
}

static inline void kvs_turn_end(kvs_turns *turns, kvs_mutex *mutex, uint64_t amount)
{
    kvs_lock(mutex);
    turns->under_way -= amount;
    kvs_wake_all(&turns->ended);
    kvs_unlock(mutex);
}

#endif
