/* Preloaded into the program, it makes the machine seem to have SMALL_MACHINE_MIB of memory. The
 * program learns that figure from a store's default budget, which is a quarter of it. */
#include <kvstow/kvstow.h>

#include <dlfcn.h>
#include <stdlib.h>

kvstow_status kvstow_store_get_stats(kvstow_store *store, kvstow_store_stats *stats,
                                     kvstow_copier_stats *copier_stats)
{
    kvstow_status (*get_stats)(kvstow_store *, kvstow_store_stats *, kvstow_copier_stats *);
    *(void **)&get_stats = dlsym(RTLD_NEXT, "kvstow_store_get_stats");
    kvstow_status status = get_stats(store, stats, copier_stats);
    const char *mib = getenv("SMALL_MACHINE_MIB");
    if (stats && mib)
        stats->ram_budget_bytes = (strtoull(mib, NULL, 10) << 20) / 4;
    return status;
}
