/* Takes stock of the remote store, finds the conversation nearby, and puts what is missing. */
#include "store/behind/upload.h"

#include "object/frame.h"
#include "object/recut.h"
#include "os/memory.h"
#include "os/spread.h"
#include "store/behind/gather.h"
#include "store/find/search.h"
#include "tier/missing.h"

/* For purges, objects that vanish, and a store that answers probes but fails the upload. */
#define MOST_ATTEMPTS 6

#define READ_WINDOW_BYTES (4 * KVS_BLOCK_BYTES)

/* A put's window, and one for what is read from the disk. A small object touches little of them. */
#define BUFFER_BYTES (KVS_TILE_BUFFER_BYTES + KVS_GRANULE_BYTES + READ_WINDOW_BYTES)
#define MOST_PUTTING_BYTES (40 * KVS_MIB)

typedef struct putter {
    const struct attempt *shared;
    const kvs_object *object; /* Being put. */
    kvs_aligned_buffer memory;
    /* What the window for the disk holds. */
    const kvs_slice *slice;
    kvs_reader *reader;
    kvs_window_cache cache;
} putter;

typedef struct attempt {
    kvstow_store *store;
    const kvs_stop *stop;
    const kvs_job *job;
    kvs_path path;
    kvs_found_state *found;
    kvs_slices missing;
    uint64_t stock_ns; /* When it began to take stock. */
} attempt;

static void leave_slice(putter *self)
{
    if (self->reader && self->reader != self->shared->found->checkpoint_reader)
        self->slice->tier->calls->close_reader(self->reader);
    self->reader = NULL;
    self->slice = NULL;
}

static kvstow_status read_window(void *context, uint64_t offset, uint64_t bytes,
                                 unsigned char *into)
{
    const putter *self = context;
    return self->slice->tier->calls->read(self->reader, offset, &(kvs_extent){into, bytes}, 1,
                                          NULL);
}

static kvstow_status copy_from_slice(void *context, const kvs_slice *slice, uint64_t offset,
                                     uint64_t bytes, unsigned char *into)
{
    putter *self = context;
    if (slice->ram_object)
        return kvs_copy_from_ram_object((void *)self->shared->path.layout, slice, offset, bytes,
                                        into);
    kvstow_status status = KVSTOW_OK;
    if (self->slice != slice) {
        leave_slice(self);
        status = kvs_found_state_open(self->shared->found, slice, &self->reader);
        self->slice = status ? NULL : slice;
        kvs_extent buffer = {kvs_next_granule(self->memory.bytes + KVS_TILE_BUFFER_BYTES),
                             READ_WINDOW_BYTES};
        self->cache = (kvs_window_cache){read_window, self, buffer,
                                         .payload_bytes = slice->object.payload_bytes};
    }
    return status ? status : kvs_window_cache_copy(&self->cache, offset, bytes, into);
}

static kvstow_status read_payload(void *context, uint64_t offset, uint64_t bytes,
                                  unsigned char *into)
{
    putter *self = context;
    const kvs_found_state *found = self->shared->found;
    kvs_lock(&found->store->lock);
    kvstow_status status = kvs_claim_check(&found->claim);
    kvs_unlock(&found->store->lock);
    kvs_gathering from = {found->claim.layout, &found->slices, copy_from_slice, self};
    return status ? status : kvs_gather(&from, self->object, offset, bytes, into);
}

/* A purge waits for the puts under way and holds back the others, so none lands behind its back.
 * `claim` is on the state to be put, or NULL, and `bytes` is the memory that it takes. */
static kvstow_status begin_put(kvstow_store *store, const kvs_claim *claim, uint64_t bytes)
{
    kvs_lock(&store->lock);
    while (store->purging || store->putting_bytes + bytes > MOST_PUTTING_BYTES)
        kvs_wait(&store->changed, &store->lock);
    kvstow_status status = claim ? kvs_claim_check(claim) : KVSTOW_OK;
    store->putting += !status;
    store->putting_bytes += status ? 0 : bytes;
    kvs_unlock(&store->lock);
    return status;
}

static void end_put(kvstow_store *store, uint64_t bytes)
{
    kvs_lock(&store->lock);
    store->putting--;
    store->putting_bytes -= bytes;
    kvs_wake_all(&store->changed);
    kvs_unlock(&store->lock);
}

static kvstow_status put_slice(const attempt *all, const kvs_slice *slice)
{
    putter self = {all, &slice->object, .slice = NULL};
    if (kvs_aligned_buffer_allocate(&self.memory, BUFFER_BYTES))
        return KVSTOW_NO_MEMORY;
    kvs_new_object fresh = {slice->object.kind, slice->from, slice->to, slice->region_bytes};
    const kvs_ram_object *same = kvs_same_cut(&all->found->slices, self.object);
    kvs_object_supply supply = {
        read_payload, &self, all->store->compresses ? all->path.layout->spec.element_types : NULL,
        same ? same->tiles : NULL};
    kvstow_status status = kvs_remote_put(all->store->remote, &all->path, &fresh, &supply,
                                          self.memory.bytes, all->stock_ns, all->stop);
    leave_slice(&self);
    kvs_free(self.memory.block);
    return status;
}

static kvstow_status put_object(void *context, size_t index, size_t worker)
{
    (void)worker;
    const attempt *all = context;
    const kvs_slice *slice = &all->missing.items[index];
    uint64_t bytes = kvs_min(2 * slice->object.payload_bytes, BUFFER_BYTES);
    kvstow_status status = begin_put(all->store, &all->found->claim, bytes);
    if (status)
        return status;
    status = put_slice(all, slice);
    end_put(all->store, bytes);
    return status;
}

/* A refresh is a copy, which would bring back an object that is deleted meanwhile. */
static kvstow_status take_stock(attempt *self, uint64_t tokens, kvs_holding *holding)
{
    kvstow_store *store = self->store;
    const kvstow_operation *park = self->job->park;
    bool continues =
        park && park->result.row_bytes < kvs_segment_bytes(self->path.layout, 0, tokens, NULL);
    begin_put(store, NULL, 0);
    self->stock_ns = kvs_now_ns();
    kvstow_status status =
        kvs_remote_take_stock(store->remote, &self->path, tokens, continues, self->stop, holding);
    end_put(store, 0);
    return status;
}

static bool lacks_anything(const kvs_holding *holding, const kvstow_layout *layout, uint64_t tokens)
{
    uint64_t covered = 0;
    for (size_t i = 0; i < holding->segment_count && holding->segments[i].start <= covered; i++)
        covered = holding->segments[i].matched;
    size_t count = holding->checkpoint_count;
    return covered < tokens || (kvs_needs_checkpoint(layout, tokens) &&
                                (!count || holding->checkpoints[count - 1].end != tokens));
}

/* A checkpoint that a later turn has thinned out is no loss. */
static kvstow_status report_eviction(const attempt *self)
{
    kvs_lock(&self->store->lock);
    bool is_loss =
        !self->job->claim.purged && !kvs_queue_is_continued(self->store->queue, self->job);
    kvs_unlock(&self->store->lock);
    return is_loss ? KVS_FAIL(KVSTOW_NO_ROOM, "they were evicted before their turn; give the store "
                                              "more RAM or disk")
                   : KVSTOW_OK;
}

static kvstow_status put_missing(attempt *self, const kvs_holding *holding, uint64_t tokens)
{
    const kvs_claim *claim = &self->job->claim;
    kvs_search_terms terms = {claim->layout, claim->prompt, tokens, .farthest = KVS_DISK};
    kvstow_match match;
    kvstow_status status = kvs_search(self->store, &terms, &self->found, &match);
    if (status)
        return status == KVSTOW_MISS ? report_eviction(self) : status;
    const kvs_slice *checkpoint = kvs_slices_checkpoint(&self->found->slices);
    const kvs_slice *last = &self->found->slices.items[self->found->slices.count - 1];
    if (!kvs_list_missing(holding, claim->layout, last->to,
                          checkpoint ? checkpoint->region_bytes : NULL, &self->missing))
        return KVSTOW_NO_MEMORY;
    status = kvs_spread(self->store->pools[KVS_REMOTE][KVS_WRITES], KVS_PUTS_OF_UPLOAD,
                        self->missing.count, put_object, self);
    return status || match.tokens == tokens ? status : report_eviction(self);
}

static kvstow_status bring_up_to_date(attempt *self, uint64_t tokens, kvs_holding *holding)
{
    const kvs_job *job = self->job;
    kvs_remote *remote = self->store->remote;
    if (job->kind == KVS_JOB_USE && !kvs_remote_note_use(remote, &self->path, tokens) &&
        !job->wants_refresh)
        return KVSTOW_OK;
    kvstow_status status = take_stock(self, tokens, holding);
    if (!status && job->kind == KVS_JOB_PARK && lacks_anything(holding, job->claim.layout, tokens))
        status = put_missing(self, holding, tokens);
    return status;
}

/* A use only refreshes what the remote store has. */
static void upload(kvs_group *group)
{
    kvstow_store *store = group->store;
    attempt self = {.store = store, .stop = group->stop, .job = group->jobs[0]};
    const kvs_claim *claim = &self.job->claim;
    kvs_lock(&store->lock);
    uint64_t tokens = claim->tokens;
    kvs_unlock(&store->lock);
    if (!tokens)
        return;
    kvs_holding holding = {0};
    kvstow_status status = kvs_path_init(&self.path, claim->layout, claim->prompt, store->secret);
    kvs_failure_keep(&group->failures[0],
                     status ? status : bring_up_to_date(&self, tokens, &holding));
    kvs_free(self.missing.items);
    kvs_found_state_release(self.found);
    kvs_holding_free(&holding);
    kvs_path_free(&self.path);
}

const kvs_job_calls kvs_remote_jobs = {
    .tier_name = "remote",
    .most_attempts = MOST_ATTEMPTS,
    .most_running = KVS_MOST_UPLOADS,
    .run = {[KVS_JOB_USE] = upload, [KVS_JOB_PARK] = upload},
};
