/* Readers of matched objects. A segment that one window holds costs one request, head and all. */
#include "tier/remote/reader.h"

#include "tier/checksum.h"
#include "tier/remote/head.h"

struct kvs_reader {
    kvs_remote *remote;
    const kvs_path *path; /* Borrowed. */
    kvs_object object;
    kvs_entry entry;
    uint64_t planned_head_bytes; /* Of a segment whose head is left to its reads. */
    kvs_mutex lock;
    kvs_head head; /* Under the lock until it has a kind, and then it never changes. */
    atomic_bool failed;
    atomic_uint_fast64_t verified_bytes;
};

/* An outage becomes KVSTOW_IO_ERROR, and an object that is gone or unusable KVSTOW_DAMAGED. */
static kvstow_status judge(kvs_reader *reader, kvstow_status status)
{
    kvs_remote *remote = reader->remote;
    if (!status || status == KVSTOW_CANCELLED || status == KVSTOW_NO_MEMORY)
        return status;
    bool first = !atomic_exchange(&reader->failed, true);
    if (first)
        kvs_suspects_note(&remote->suspects, &reader->entry, status);
    if (status == KVSTOW_UNAVAILABLE || status == KVSTOW_IO_ERROR)
        return KVSTOW_IO_ERROR;
    kvs_remote_name name;
    kvs_failure failure = {0};
    kvs_failure_keep(&failure,
                     KVS_FAIL(KVSTOW_DAMAGED,
                              "%.150s; find again for a shorter hit, and park to mend it: %s",
                              status == KVSTOW_MISS ? "a remote object is gone" : kvstow_message(),
                              kvs_entry_name(&name, &reader->entry, KVS_WHOLE_NAME)));
    remote->damaged_objects += first;
    if (first)
        kvs_log(remote->options.logger, KVSTOW_LOG_WARNING, "%s", failure.message);
    return kvs_failure_raise(&failure);
}

/* `region_bytes` may be NULL. */
static kvstow_status check_fit(const kvs_reader *reader, const kvs_head *head,
                               uint64_t *region_bytes)
{
    uint64_t *own =
        region_bytes ? NULL : kvs_allocate(reader->path->layout->spec.region_count, sizeof *own);
    if (!own && !region_bytes)
        return KVSTOW_NO_MEMORY;
    kvstow_status status =
        kvs_head_check_fit(head, reader->path, reader->object.matched, own ? own : region_bytes);
    kvs_free(own);
    return status;
}

static kvstow_status ensure_head(kvs_reader *reader, const kvs_errand *errand,
                                 uint64_t *region_bytes)
{
    kvstow_status status = KVSTOW_OK;
    kvs_lock(&reader->lock);
    if (!reader->head.kind) {
        status = kvs_entry_fetch_head(errand, &reader->entry, &reader->head);
        if (!status)
            status = check_fit(reader, &reader->head, region_bytes);
        if (status)
            kvs_head_free(&reader->head);
    }
    kvs_unlock(&reader->lock);
    return status;
}

static kvstow_status plan_head(kvs_reader *reader, uint64_t *region_bytes)
{
    const kvs_object *object = &reader->object;
    kvs_head planned;
    kvstow_status status =
        kvs_head_plan(&planned, KVS_HEAD_SEGMENT, reader->path, object->start, object->end, NULL);
    reader->planned_head_bytes = planned.head_bytes;
    kvs_head_free(&planned);
    kvs_segment_bytes(reader->path->layout, object->start, object->end, region_bytes);
    return status;
}

kvstow_status kvs_remote_open_reader(kvs_remote *remote, const kvs_path *path,
                                     const kvs_object *object, uint64_t deadline_ns,
                                     uint64_t *region_bytes, kvs_reader **reader)
{
    kvs_reader *made = *reader = kvs_allocate(1, sizeof *made);
    if (!made)
        return KVSTOW_NO_MEMORY;
    made->remote = remote;
    made->path = path;
    made->object = *object;
    made->entry = kvs_entry_of_object(object, path);
    kvs_mutex_init(&made->lock);
    kvs_errand errand = {remote, deadline_ns, NULL, false};
    kvstow_status status = object->kind == KVS_SEGMENT && object->matched == object->end
                               ? plan_head(made, region_bytes)
                               : judge(made, ensure_head(made, &errand, region_bytes));
    if (status) {
        kvs_remote_close_reader(made);
        *reader = NULL;
    }
    return status;
}

/* `buffers` has a first place for the head, and then the window. */
static kvstow_status read_with_head(const kvs_reader *reader, const kvs_errand *errand,
                                    kvstow_remote_buffer *buffers, const kvs_extent *extents,
                                    size_t count)
{
    kvs_head head = {0};
    uint64_t object_bytes = 0, head_bytes = reader->planned_head_bytes;
    buffers[0] = (kvstow_remote_buffer){kvs_allocate(1, head_bytes), head_bytes};
    kvstow_status status = buffers[0].memory ? kvs_request_get(errand, &reader->entry, 0, buffers,
                                                               count + 1, &object_bytes)
                                             : KVSTOW_NO_MEMORY;
    if (!status)
        status = kvs_entry_decode_head(reader->remote, &reader->entry, buffers[0].memory,
                                       head_bytes, object_bytes, &head);
    if (!status)
        status = check_fit(reader, &head, NULL);
    if (!status)
        status = kvs_head_verify(&head, 0, extents, count);
    kvs_head_free(&head);
    kvs_free(buffers[0].memory);
    return status;
}

/* Every window is checked against the one head, so all come from the same put. */
static kvstow_status read_window(const kvs_reader *reader, const kvs_errand *errand,
                                 uint64_t offset, const kvstow_remote_buffer *buffers,
                                 const kvs_extent *extents, size_t count)
{
    const kvs_head *head = &reader->head;
    uint64_t object_bytes = 0;
    kvstow_status status = kvs_request_get(errand, &reader->entry, head->head_bytes + offset,
                                           buffers, count, &object_bytes);
    if (!status && object_bytes != head->object_bytes)
        return KVS_FAIL(KVSTOW_DAMAGED, "the object's length has changed");
    return status ? status : kvs_head_verify(head, offset, extents, count);
}

kvstow_status kvs_remote_read(kvs_reader *reader, uint64_t offset, const kvs_extent *extents,
                              size_t extent_count, const kvs_stop *stop)
{
    kvs_errand errand = {reader->remote, UINT64_MAX, stop, false};
    kvstow_remote_buffer *buffers = kvs_allocate(extent_count + 1, sizeof *buffers);
    if (!buffers)
        return KVSTOW_NO_MEMORY;
    for (size_t i = 0; i < extent_count; i++)
        buffers[i + 1] = (kvstow_remote_buffer){extents[i].memory, extents[i].bytes};
    uint64_t bytes = kvs_extents_bytes(extents, extent_count);
    bool with_head = reader->planned_head_bytes && bytes == reader->object.payload_bytes;
    kvstow_status status = with_head ? KVSTOW_OK : ensure_head(reader, &errand, NULL);
    /* The first fault may have been on the way. */
    for (int attempt = 0; attempt < 2 && status == (attempt ? KVSTOW_DAMAGED : KVSTOW_OK);
         attempt++)
        status = with_head
                     ? read_with_head(reader, &errand, buffers, extents, extent_count)
                     : read_window(reader, &errand, offset, buffers + 1, extents, extent_count);
    kvs_free(buffers);
    if (!status && !reader->failed &&
        atomic_fetch_add(&reader->verified_bytes, bytes) + bytes ==
            (with_head ? bytes : reader->head.payload_bytes))
        kvs_suspects_note(&reader->remote->suspects, &reader->entry, KVSTOW_OK);
    return judge(reader, status);
}

void kvs_remote_close_reader(kvs_reader *reader)
{
    if (!reader)
        return;
    kvs_head_free(&reader->head);
    kvs_mutex_destroy(&reader->lock);
    kvs_free(reader);
}
