/* Owners, leases and reservations, and the removal of what the dead leave. */
#include "tier/disk/work.h"

#include <stdlib.h>

typedef struct listing {
    kvs_work_name *names;
    size_t count, capacity;
    uint64_t foreign_files;
} listing;

static const char *name_owner(kvs_name *name, const kvs_disk *disk, uint64_t owner)
{
    return kvs_name_work(name, disk, &(kvs_work_name){owner, 0, 0, KVS_WORK_OWNER});
}

void kvs_work_remove(kvs_disk *disk, const char *path)
{
    int error = kvs_files.remove(path);
    if (error && error != ENOENT)
        disk->untidy = true;
}

void kvs_work_claim(kvs_turn *turn)
{
    kvs_disk *disk = turn->disk;
    kvs_name name;
    kvs_file_facts facts;
    if (!kvs_turn_ok(turn))
        return;
    int error = kvs_files.look_up(name_owner(&name, disk, disk->owner), &facts);
    if (error == ENOENT) {
        kvs_life_sign_end(&disk->claim);
        error = kvs_files.claim(name.path, &disk->claim);
        /* After a power loss, this file is what says that the index cannot be trusted. */
        if (!error)
            kvs_turn_check(turn, kvs_disk_sync_room(disk, "work"));
    }
    kvs_turn_check_file(turn, error, "create", name.path);
}

static int note_name(void *context, const char *text)
{
    listing *list = context;
    kvs_work_name name;
    if (!kvs_parse_work_name(text, &name)) {
        list->foreign_files++;
        return 0;
    }
    if (!kvs_grow(&list->names, &list->capacity, list->count + 1, sizeof name))
        return ENOMEM;
    list->names[list->count++] = name;
    return 0;
}

/* By owner, with the owner's own file last. */
static int compare_names(const void *a, const void *b)
{
    const kvs_work_name *left = a, *right = b;
    if (left->owner != right->owner)
        return left->owner < right->owner ? -1 : 1;
    return (int)right->kind - (int)left->kind;
}

static int list_work(const kvs_disk *disk, listing *list)
{
    kvs_name name;
    *list = (listing){0};
    int error = kvs_files.list(kvs_name_in(&name, disk, "work"), note_name, list);
    if (list->count)
        qsort(list->names, list->count, sizeof *list->names, compare_names);
    return error;
}

void kvs_work_leave(kvs_disk *disk, bool cleanly)
{
    listing list;
    kvs_name name;
    cleanly &= list_work(disk, &list) == 0;
    for (size_t i = 0; i < list.count; i++) {
        const kvs_work_name *work = &list.names[i];
        if (work->owner == disk->owner && (cleanly || work->kind != KVS_WORK_OWNER))
            kvs_files.remove(kvs_name_work(&name, disk, work));
    }
    kvs_free(list.names);
    kvs_life_sign_end(&disk->claim);
}

static bool is_alive(kvs_turn *turn, uint64_t owner)
{
    kvs_name name;
    kvs_file file = KVS_NO_FILE;
    int error = kvs_files.open(name_owner(&name, turn->disk, owner), KVS_FILE_WRITE, &file);
    if (error)
        return error != ENOENT;
    error = kvs_files.try_lock(file);
    kvs_file_unlock(file);
    kvs_files.close(file);
    return error != 0;
}

static bool is_in_use(kvs_disk *disk, uint64_t serial)
{
    bool found = false;
    kvs_lock(&disk->mutex);
    for (kvs_link *link = disk->holds.next; link != &disk->holds && !found; link = link->next)
        found = KVS_OWNER(link, kvs_holder, link)->name.serial == serial;
    kvs_unlock(&disk->mutex);
    return found;
}

static void bury(kvs_turn *turn, const kvs_work_name *work, kvs_census *census)
{
    /* Its batch may have objects that are named but not settled. */
    if (work->kind == KVS_WORK_RESERVE)
        kvs_turn_leave_dirty(turn);
    census->dead_owners += work->kind == KVS_WORK_OWNER;
    kvs_name name;
    if (kvs_turn_ok(turn))
        kvs_files.remove(kvs_name_work(&name, turn->disk, work));
}

/* Moves the files that count to the front of the list, and returns how many they are. */
static size_t sift(kvs_turn *turn, listing *list, kvs_census *census)
{
    kvs_disk *disk = turn->disk;
    bool untidy = atomic_exchange(&disk->untidy, false), alive = false;
    size_t kept = 0;
    uint64_t owner = 0;
    for (size_t i = 0; i < list->count; i++) {
        kvs_work_name work = list->names[i];
        bool ours = work.owner == disk->owner;
        if (i == 0 || work.owner != owner) {
            owner = work.owner;
            alive = ours || is_alive(turn, owner);
            census->other_owners += alive && !ours;
        }
        kvs_name name;
        if (!alive)
            bury(turn, &work, census);
        else if (ours && untidy && work.kind != KVS_WORK_OWNER && !is_in_use(disk, work.serial))
            kvs_work_remove(disk, kvs_name_work(&name, disk, &work));
        else
            list->names[kept++] = work;
    }
    return kept;
}

static kvs_census take_census(kvs_turn *turn, listing *list)
{
    kvs_census census = {0};
    *list = (listing){0};
    if (kvs_turn_ok(turn))
        kvs_turn_check_file(turn, list_work(turn->disk, list), "list work in", turn->disk->dir);
    list->count = kvs_turn_ok(turn) ? sift(turn, list, &census) : 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->names[i].kind == KVS_WORK_RESERVE)
            census.reserved_bytes += list->names[i].number;
    census.foreign_files = list->foreign_files;
    return census;
}

kvs_census kvs_work_census(kvs_turn *turn)
{
    listing list;
    kvs_census census = take_census(turn, &list);
    kvs_free(list.names);
    return census;
}

static int read_ids(kvs_file file, kvs_ids *ids)
{
    kvs_file_facts facts;
    int error = kvs_files.describe(file, &facts);
    size_t count = error ? 0 : facts.bytes / sizeof *ids->items;
    if (!count)
        return error;
    if (!kvs_grow(&ids->items, &ids->capacity, ids->count + count, sizeof *ids->items))
        return ENOMEM;
    error = kvs_file_read(file, 0, ids->items + ids->count, count * sizeof *ids->items);
    ids->count += error ? 0 : count;
    return error;
}

static void read_hold(kvs_turn *turn, const kvs_work_name *hold)
{
    kvs_name name;
    kvs_file file = KVS_NO_FILE;
    int error = kvs_files.open(kvs_name_work(&name, turn->disk, hold), KVS_FILE_READ, &file);
    if (!error) {
        error = read_ids(file, &turn->held);
        kvs_files.close(file);
    }
    kvs_turn_check_file(turn, error == ENOENT ? 0 : error, "read", name.path);
}

bool kvs_is_held(kvs_turn *turn, int64_t id)
{
    if (!turn->has_held) {
        listing list;
        take_census(turn, &list);
        turn->held.count = 0;
        for (size_t i = 0; i < list.count; i++)
            if (list.names[i].kind == KVS_WORK_LEASE || list.names[i].kind == KVS_WORK_RESERVE)
                read_hold(turn, &list.names[i]);
        kvs_free(list.names);
        kvs_ids_sort(&turn->held);
        turn->has_held = true;
    }
    return kvs_ids_have(&turn->held, id);
}

void kvs_holder_begin(kvs_disk *disk, kvs_holder *hold, kvs_work_kind kind, uint64_t bytes)
{
    hold->name = (kvs_work_name){disk->owner, ++disk->serial, bytes, kind};
    kvs_lock(&disk->mutex);
    kvs_list_append(&disk->holds, &hold->link);
    kvs_unlock(&disk->mutex);
}

int kvs_holder_write(kvs_turn *turn, const kvs_holder *hold, const kvs_ids *ids)
{
    kvs_name name;
    kvs_file file = KVS_NO_FILE;
    turn->has_held = false;
    int error = kvs_files.open(kvs_name_work(&name, turn->disk, &hold->name),
                               KVS_FILE_WRITE | KVS_FILE_CREATE, &file);
    if (error)
        return error;
    error = kvs_file_write(file, 0, ids->items, ids->count * sizeof *ids->items);
    int close_error = kvs_files.close(file);
    return error ? error : close_error;
}

void kvs_holder_spend(kvs_turn *turn, kvs_holder *hold)
{
    kvs_work_name spent = hold->name;
    spent.number = 0;
    kvs_name from, to;
    if (!kvs_files.rename(kvs_name_work(&from, turn->disk, &hold->name),
                          kvs_name_work(&to, turn->disk, &spent)))
        hold->name.number = 0;
}

void kvs_holder_end(kvs_disk *disk, kvs_holder *hold)
{
    if (!hold->name.serial)
        return;
    kvs_lock(&disk->mutex);
    kvs_list_remove(&hold->link);
    kvs_unlock(&disk->mutex);
    kvs_name name;
    kvs_work_remove(disk, kvs_name_work(&name, disk, &hold->name));
    hold->name.serial = 0;
}
