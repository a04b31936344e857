/* Writes published parks to the disk, counts their uses there, and gives leases back. */
#include "store/behind/write.h"

#include "os/memory.h"
#include "store/behind/drain.h"
#include "store/behind/queue.h"

/* A purge that meets a write makes it start again with what is left. */
#define MOST_ATTEMPTS 16

typedef struct parks {
    kvs_path paths[KVS_LARGEST_GROUP];
    kvs_slices in_ram[KVS_LARGEST_GROUP];
    kvs_outgoing outgoing[KVS_LARGEST_GROUP];
} parks;

typedef struct uses {
    kvs_path paths[KVS_LARGEST_GROUP];
    kvs_disk_use items[KVS_LARGEST_GROUP];
    size_t count;
} uses;

static kvstow_status find_path(const kvstow_store *store, const kvs_job *job, kvs_path *path)
{
    return kvs_path_init(path, job->claim.layout, job->claim.prompt, store->secret);
}

static kvs_disk_uses list_uses(uses *all, kvs_job *const *jobs, size_t count, kvstow_store *store)
{
    all->count = 0;
    for (size_t i = 0; i < count; i++) {
        kvs_path *path = &all->paths[all->count];
        if (find_path(store, jobs[i], path))
            continue;
        kvs_lock(&store->lock);
        all->items[all->count++] = (kvs_disk_use){path, jobs[i]->claim.tokens, jobs[i]->hits};
        kvs_unlock(&store->lock);
    }
    return (kvs_disk_uses){all->items, all->count};
}

static void free_uses(uses *all)
{
    for (size_t i = 0; i < all->count; i++)
        kvs_path_free(&all->paths[i]);
}

static void take_from_ram(const kvs_group *group, parks *all)
{
    kvstow_store *store = group->store;
    kvs_lock(&store->lock);
    /* A purge that is behind the mark may have yet to drop what a find fetched meanwhile. */
    while (store->purging)
        kvs_wait(&store->changed, &store->lock);
    for (size_t i = 0; i < group->count; i++) {
        const kvs_hold *hold = &group->jobs[i]->claim.hold;
        kvs_outgoing *outgoing = &all->outgoing[i];
        if (!kvs_ram_get_slices(hold, &all->in_ram[i]))
            kvs_failure_keep(&outgoing->failure, KVSTOW_NO_MEMORY);
        const kvs_slice *checkpoint = kvs_slices_checkpoint(&all->in_ram[i]);
        outgoing->path = &all->paths[i];
        outgoing->tokens = hold->tokens;
        outgoing->compresses = kvs_store_compresses(store, group->jobs[i]->claim.layout);
        outgoing->region_bytes = checkpoint ? checkpoint->region_bytes : NULL;
    }
    kvs_unlock(&store->lock);
}

/* Whoever waits for them need not wait for the writes too. */
static void end_uses(kvs_group *group)
{
    if (!group->use_count)
        return;
    kvs_lock(&group->store->lock);
    while (group->use_count)
        kvs_queue_end(group->store->queue, group->uses[--group->use_count], KVSTOW_OK);
    kvs_unlock(&group->store->lock);
}

static void write_together(kvs_group *group, parks *all, uint64_t purge_mark)
{
    kvstow_store *store = group->store;
    take_from_ram(group, all);
    uses along;
    store->disk->calls->begin(store->disk, all->outgoing, group->count,
                              list_uses(&along, group->uses, group->use_count, store));
    free_uses(&along);
    end_uses(group);
    kvs_drain_ram(store->pools[KVS_DISK][KVS_WRITES], all->outgoing, all->in_ram, group->count,
                  &group->stop->given_up, !group->overlaps);
    kvs_lock(&store->lock);
    for (size_t i = 0; i < group->count; i++)
        if (group->jobs[i]->claim.hold.tokens < all->outgoing[i].tokens)
            kvs_failure_keep(&all->outgoing[i].failure, kvs_claim_check(&group->jobs[i]->claim));
    kvs_unlock(&store->lock);
    store->disk->calls->end(all->outgoing, group->count, purge_mark);
    kvs_lock(&store->lock);
    for (size_t i = 0; i < group->count; i++)
        kvs_ram_put_slices(store->ram, &all->in_ram[i]);
    kvs_unlock(&store->lock);
}

static void write_parks(kvs_group *group)
{
    parks *all = kvs_allocate(1, sizeof *all);
    /* The mark comes first: a purge before it has cut the claim, and one after fails the commit. */
    uint64_t purge_mark = 0;
    kvstow_status status =
        all ? kvs_store_follow_purges(group->store, &purge_mark) : KVSTOW_NO_MEMORY;
    for (size_t i = 0; !status && i < group->count; i++)
        kvs_failure_keep(&all->outgoing[i].failure,
                         find_path(group->store, group->jobs[i], &all->paths[i]));
    if (!status)
        write_together(group, all, purge_mark);
    end_uses(group);
    for (size_t i = 0; i < group->count; i++) {
        kvs_failure_keep(&group->failures[i],
                         status ? status : kvs_failure_raise(&all->outgoing[i].failure));
        if (!status)
            kvs_path_free(&all->paths[i]);
    }
    kvs_free(all);
}

static void count_uses(kvs_group *group)
{
    uses all;
    group->store->disk->calls->use(group->store->disk,
                                   list_uses(&all, group->jobs, group->count, group->store));
    free_uses(&all);
}

static void release(kvs_group *group)
{
    kvstow_store *store = group->store;
    for (size_t i = 0; i < group->count; i++) {
        const kvs_job *job = group->jobs[i];
        if (job->reader)
            store->disk->tier.calls->close_reader(job->reader);
        if (job->lease)
            store->disk->calls->release(store->disk, job->lease);
    }
}

const kvs_job_calls kvs_disk_jobs = {
    .tier_name = "disk",
    .most_attempts = MOST_ATTEMPTS,
    .run = {[KVS_JOB_RELEASE] = release, [KVS_JOB_USE] = count_uses, [KVS_JOB_PARK] = write_parks},
};
