/* Pins the arena's slabs, on a device that the process uses anyway. */
#include "copy/pin.h"

#include "backend/table.h"
#include "copy/copier.h"
#include "copy/shelf.h"
#include "copy/tuning.h"

static bool find_device(kvstow_copier *copier, uint32_t *device)
{
    for (*device = 0; *device < KVSTOW_MOST_DEVICES; ++*device) {
        if (atomic_load(&copier->devices[*device].open))
            return true;
    }
    return kvs_backend_find_used_device(&copier->backend, device) &&
           kvs_device_open(copier, *device) == KVSTOW_OK;
}

/* All registrations are made on one device, so that each is undone on the device that made it. */
static kvstow_status choose_device(kvstow_copier *copier, uint32_t *device)
{
    const kvstow_backend *loaded = NULL;
    if (!atomic_load(&copier->bound) &&
        (kvs_backend_find_loaded(&loaded) || !kvs_backend_find_used_device(loaded, device) ||
         kvs_copier_bind(copier)))
        return KVS_FAIL(KVSTOW_PENDING, "no device is in use yet");
    if (kvs_copier_is_cpu(copier) || !copier->backend.host_register)
        return KVS_FAIL(KVSTOW_UNAVAILABLE, "the %s back end pins no memory but its own",
                        copier->backend.name);
    if (!find_device(copier, device))
        return KVS_FAIL(KVSTOW_PENDING, "no device is in use yet");
    kvs_lock(&copier->lock);
    if (!copier->has_pin_device)
        copier->pin_device = *device;
    copier->has_pin_device = true;
    *device = copier->pin_device;
    kvs_unlock(&copier->lock);
    return KVSTOW_OK;
}

static void yield_to_transfers(kvstow_copier *copier)
{
    uint64_t deadline_ns = kvs_deadline_ns(KVS_PIN_YIELD_MS);
    kvs_lock(&copier->lock);
    for (;;) {
        uint64_t quiet_ns = copier->quiet_since_ns + KVS_PIN_QUIET_MS * KVS_NS_PER_MS;
        uint64_t until_ns =
            copier->running_transfers ? deadline_ns : kvs_min(quiet_ns, deadline_ns);
        if (kvs_now_ns() >= until_ns)
            break;
        kvs_wait_until(&copier->quiet, &copier->lock, until_ns);
    }
    kvs_unlock(&copier->lock);
}

static bool reserve(kvstow_copier *copier, uint64_t bytes)
{
    uint64_t room = copier->pinned_limit_bytes - copier->staging.most_bytes;
    kvs_lock(&copier->lock);
    bool fits = bytes <= room - copier->counters.registered_bytes;
    if (fits)
        copier->counters.registered_bytes += bytes;
    kvs_unlock(&copier->lock);
    return fits;
}

static kvstow_status register_range(kvstow_copier *copier, uint32_t device, void *memory,
                                    size_t bytes)
{
    /* Staging comes first: the runtime may have a limit of its own, which slabs would use up. */
    kvs_account account;
    kvstow_status status =
        kvs_shelf_join(copier, &copier->staging, device, KVS_LEG_BYTES, &account);
    if (status)
        return status;
    kvs_shelf_leave(&account);

    if (!reserve(copier, bytes))
        return KVS_FAIL(KVSTOW_NO_ROOM, "the pinned_bytes option allows no more");
    int code = copier->backend.host_register(copier->backend.context, memory, bytes);
    if (code != 0)
        copier->counters.registered_bytes -= bytes;
    return kvs_check(copier, device, code, "pin memory");
}

kvstow_status kvs_copier_pin(kvstow_copier *copier, void *memory, size_t bytes)
{
    uint32_t device = 0;
    kvstow_status status = choose_device(copier, &device);
    if (status)
        return status;
    yield_to_transfers(copier);
    kvstow_scope scope;
    if (kvs_enter(copier, device, &scope))
        return KVSTOW_NO_ROOM;
    status = register_range(copier, device, memory, bytes);
    kvs_leave(copier, &scope);
    return status ? KVSTOW_NO_ROOM : KVSTOW_OK;
}

bool kvs_copier_unpin(kvstow_copier *copier, void *memory, size_t bytes)
{
    kvstow_scope scope;
    if (!kvs_enter_to_release(copier, copier->pin_device, 1, &scope))
        return false;
    int code = copier->backend.host_unregister(copier->backend.context, memory);
    kvs_leave(copier, &scope);
    if (code == 0)
        copier->counters.registered_bytes -= bytes;
    return code == 0;
}
