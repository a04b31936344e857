/* Plans the objects of a group, holds what they rest on, and evicts to make room: all in one
 * transaction, so that no other process can evict in between. */
#include "tier/disk/write/reserve.h"

#include "tier/disk/index/layouts.h"
#include "tier/disk/match.h"
#include "tier/disk/upkeep/evict.h"
#include "tier/disk/upkeep/run.h"
#include "tier/disk/upkeep/space.h"
#include "tier/disk/uses.h"
#include "tier/missing.h"

static void check_pin(kvs_transaction *transaction, const kvs_outgoing *pin,
                      const kvs_holding *holding)
{
    uint64_t stored = 0;
    for (size_t i = 0; i < holding->segment_count && holding->segments[i].start <= stored; i++)
        stored = holding->segments[i].matched;
    if (stored < pin->tokens)
        kvs_transaction_check(transaction, KVS_FAIL(KVSTOW_MISS,
                                                    "only %" PRIu64 " of the %" PRIu64
                                                    " tokens to pin are on disk; park them first",
                                                    stored, pin->tokens));
    else if (pin->path->layout->has_running && !holding->checkpoint_count)
        kvs_transaction_check(transaction, KVS_FAIL(KVSTOW_MISS,
                                                    "no checkpoint at token %" PRIu64
                                                    " is on disk; park exactly this prefix first",
                                                    pin->tokens));
}

static kvstow_status plan_heads(kvs_group_member *member, const kvs_holding *holding)
{
    kvs_outgoing *outgoing = member->outgoing;
    const kvs_path *path = outgoing->path;
    if (!member->is_pin && !kvs_list_missing(holding, path->layout, outgoing->tokens,
                                             outgoing->region_bytes, &outgoing->slices))
        return KVSTOW_NO_MEMORY;
    size_t count = member->is_pin ? 1 : outgoing->slices.count;
    member->files = kvs_allocate(count + 1, sizeof *member->files);
    if (!member->files)
        return KVSTOW_NO_MEMORY;
    member->object_count = member->file_count = count;
    if (member->is_pin)
        return kvs_head_plan(&member->files->writer.head, KVS_HEAD_PIN, path, outgoing->tokens,
                             outgoing->tokens, NULL);
    kvstow_status status = KVSTOW_OK;
    for (size_t i = 0; i < count && !status; i++) {
        const kvs_slice *slice = &outgoing->slices.items[i];
        status =
            kvs_head_plan(&member->files[i].writer.head, kvs_name_of_object(&slice->object).kind,
                          path, slice->from, slice->to, slice->region_bytes);
        if (!status && outgoing->compresses)
            status = kvs_object_use_tiles(&member->files[i].writer);
    }
    return status;
}

static bool lies_on(const kvs_group_member *first, const kvs_group_member *second)
{
    const kvs_head *head = &first->files->writer.head;
    const kvs_path *path = second->outgoing->path;
    return head->end <= second->outgoing->tokens && kvs_head_common(head, path) == head->end;
}

/* Two that share new tokens would write them twice. The queue keeps such parks out of groups that
 * run at once, but it knows only what was new to RAM, and the disk may lack far more. */
static bool overlaps_an_earlier(const kvs_group_member *member)
{
    for (const kvs_group_member *other = member->group->members; other < member; other++)
        if (kvs_member_is_writing(other) && (lies_on(other, member) || lies_on(member, other)))
            return true;
    return false;
}

static void put_off(kvs_group_member *member)
{
    kvs_failure_keep(&member->outgoing->failure,
                     KVS_FAIL(KVSTOW_PENDING, "the write must wait for an earlier one"));
}

static void hold_segments(kvs_transaction *transaction, kvs_group_member *member,
                          const kvs_holding *holding, kvs_ids *held)
{
    const kvs_slices *slices = &member->outgoing->slices;
    for (size_t i = 0, next = 0; i < holding->segment_count; i++) {
        const kvs_object *segment = &holding->segments[i];
        while (next < slices->count && slices->items[next].to <= segment->start)
            next++;
        uint64_t new_from = next < slices->count ? slices->items[next].from : UINT64_MAX;
        member->writes_rows_again |= new_from < segment->matched;
        /* Holding what a new segment replaces would only keep it from being dropped. */
        kvs_object_name name = kvs_name_of_object(segment);
        if (segment->start < new_from)
            kvs_ids_add(transaction, held, kvs_record_id(&name));
    }
}

static void take_in(kvs_transaction *transaction, kvs_group_member *member,
                    const kvs_holding *holding, kvs_ids *held)
{
    const kvs_path *path = member->outgoing->path;
    member->writes_layout |= kvs_layout_introduce(transaction, path->layout);
    if (member->writes_layout)
        kvs_head_plan_layout(&member->files[member->file_count++].writer.head, path->layout,
                             path->secret);
    kvs_ids_add(transaction, held, kvs_layout_record_id(transaction->disk, &path->layout->digest));
    hold_segments(transaction, member, holding, held);
    for (size_t i = 0; i < member->file_count; i++) {
        const kvs_head *head = &member->files[i].writer.head;
        kvs_object_name name = kvs_name_of_head(head);
        kvs_ids_add(transaction, held, kvs_record_id(&name));
        member->group->reserved_bytes += kvs_head_charge(head);
        if (member->outgoing->may_compress)
            member->group->reserved_bytes += kvs_head_tiling_bytes(head);
    }
}

static void plan(kvs_transaction *transaction, kvs_group_member *member, kvs_ids *held)
{
    kvs_outgoing *outgoing = member->outgoing;
    uint64_t tokens = outgoing->tokens;
    kvs_object checkpoint = {.kind = KVS_CHECKPOINT, .start = tokens, .end = tokens};
    kvs_holding holding = {.checkpoints = &checkpoint};
    kvs_match_segments(transaction, outgoing->path, tokens, &holding);
    if (outgoing->region_bytes || member->is_pin) {
        kvs_object_name name = {kvs_path_key(outgoing->path, tokens), tokens, KVS_HEAD_CHECKPOINT};
        kvs_record record;
        holding.checkpoint_count = kvs_record_find(transaction, &name, &record) && record.settled;
        kvs_ids_add(transaction, held, kvs_record_id(&name));
    }
    if (member->is_pin)
        check_pin(transaction, outgoing, &holding);
    if (kvs_transaction_ok(transaction))
        kvs_failure_keep(&outgoing->failure, plan_heads(member, &holding));
    if (!outgoing->failure.status && !member->object_count)
        kvs_note_repeated_park(transaction, outgoing->path, tokens);
    if (kvs_member_is_writing(member) && overlaps_an_earlier(member))
        put_off(member);
    if (kvs_member_is_writing(member))
        take_in(transaction, member, &holding, held);
    kvs_free(holding.segments);
}

static void reserve(kvs_transaction *transaction, void *context)
{
    kvs_write_group *group = context;
    kvs_hold_file_end(group->disk, &group->hold);
    group->reserved_bytes = 0;
    kvs_count_uses(transaction, group->uses);
    kvs_ids held = {0};
    for (size_t i = 0; i < group->count; i++) {
        kvs_member_empty(&group->members[i]);
        if (!group->members[i].outgoing->failure.status)
            plan(transaction, &group->members[i], &held);
    }
    if (group->reserved_bytes && kvs_transaction_ok(transaction)) {
        kvs_hold_file_begin(group->disk, &group->hold, KVS_WORK_RESERVE, group->reserved_bytes);
        kvs_transaction_check_file(transaction,
                                   kvs_hold_file_write(transaction, &group->hold, &held),
                                   "reserve room in", group->disk->dir);
        group->evicted_bytes = kvs_make_room(transaction, group->reserved_bytes);
    }
    kvs_free(held.items);
    /* No one else may count a reservation that was refused. */
    if (!kvs_transaction_ok(transaction))
        kvs_hold_file_end(group->disk, &group->hold);
}

/* Puts off all but the first that has no failure. False if that is the only one. */
static bool keep_first(kvs_write_group *group)
{
    size_t seen = 0;
    for (size_t i = 0; i < group->count; i++)
        if (!group->members[i].outgoing->failure.status && seen++)
            put_off(&group->members[i]);
    return seen > 1;
}

typedef struct clearing {
    uint64_t bytes;
    bool has_room;
} clearing;

static void clear(kvs_transaction *transaction, void *context)
{
    clearing *job = context;
    job->has_room = kvs_clear_space(transaction, job->bytes);
}

/* A write can find the file system full although its room was reserved: by a quota, for lack of
 * inodes, or through another program. */
static bool make_room(void *context, uint64_t bytes)
{
    const kvs_write_group *group = context;
    clearing job = {bytes, false};
    /* Not for more than all the folder has, which would be evicted in vain. */
    if (group->reserved_bytes <= group->disk->used_bytes)
        kvs_transaction_run_bare(group->disk, KVS_PATIENT, clear, &job);
    return job.has_room;
}

void kvs_write_group_reserve(kvs_write_group *group)
{
    kvs_disk *disk = group->disk;
    kvstow_status status = kvs_transaction_run(disk, KVS_PATIENT, reserve, group);
    if (status == KVSTOW_NO_ROOM && keep_first(group))
        status = kvs_transaction_run(disk, KVS_PATIENT, reserve, group);
    disk->evicted_bytes += status ? 0 : group->evicted_bytes;
    for (size_t i = 0; i < group->count; i++) {
        kvs_group_member *member = &group->members[i];
        kvs_failure_keep(&member->outgoing->failure, status);
        if (member->outgoing->failure.status)
            kvs_member_empty(member);
        for (size_t k = 0; k < member->file_count; k++) {
            kvs_part_file_begin(&member->files[k], disk, group->hold.name.serial);
            member->files[k].make_room = make_room;
            member->files[k].context = group;
        }
    }
    /* The refusal has undone the count. */
    if (status == KVSTOW_NO_ROOM && group->uses.count)
        kvs_disk_count_uses(&disk->tier, group->uses);
}

void kvs_disk_begin(kvs_disk_tier *tier, kvs_outgoing *outgoing, size_t count, kvs_disk_uses uses)
{
    kvs_write_group *group = kvs_write_group_make(kvs_disk_of(tier), outgoing, count);
    if (!group)
        return;
    group->uses = uses;
    kvs_write_group_reserve(group);
}
