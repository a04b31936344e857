/* Shares chores among short-lived threads. */
#include "tier/disk/crowd.h"

#include "os/memory.h"
#include "os/report.h"
#include "os/thread.h"

#include <stdatomic.h>

#define MOST_HELPERS 15
#define CHORES_PER_HELPER 4

typedef struct crowd {
    kvs_chore_fn chore;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
    kvs_failure failure;
} crowd;

static void work(void *argument)
{
    crowd *all = argument;
    for (size_t index; !all->failed && (index = all->next++) < all->count;) {
        kvstow_status status = all->chore(all->context, index);
        if (status && !atomic_exchange(&all->failed, true))
            kvs_failure_keep(&all->failure, status);
    }
}

kvstow_status kvs_crowd_run(kvs_chore_fn chore, void *context, size_t count)
{
    crowd all = {chore, context, .count = count};
    kvs_thread helpers[MOST_HELPERS];
    size_t started = 0;
    while (started < kvs_min(MOST_HELPERS, count / CHORES_PER_HELPER) &&
           kvs_system.start_thread(&helpers[started], work, &all))
        started++;
    work(&all);
    while (started)
        kvs_thread_join(&helpers[--started]);
    return kvs_failure_raise(&all.failure);
}
