/* Fetches heads, and checks them against their names. */
#include "tier/remote/head.h"

/* Nearly every head fits. */
#define FIRST_FETCH_BYTES (32 * KVS_KIB)

static kvstow_status decode(const unsigned char *bytes, uint64_t byte_count, uint64_t object_bytes,
                            kvs_head *head)
{
    kvstow_status status = kvs_head_decode(head, bytes, kvs_min(byte_count, object_bytes));
    if (!status && head->object_bytes != object_bytes)
        return KVS_FAIL(KVSTOW_DAMAGED, "the object has %" PRIu64 " bytes and not %" PRIu64,
                        object_bytes, head->object_bytes);
    return status;
}

static kvstow_status check_name(const kvs_remote *remote, const kvs_entry *entry,
                                const kvs_head *head)
{
    const kvs_digest *secret = remote->options.secret;
    if (head->kind == entry->kind && head->start == entry->start && head->end == entry->end &&
        kvs_half_equal(kvs_entry_of_layout(secret, &head->layout).layout, entry->layout) &&
        kvs_half_equal(kvs_half_of(&head->key),
                       entry->kind == KVS_HEAD_LAYOUT ? entry->layout : entry->key) &&
        kvs_head_has_true_key(head, secret))
        return KVSTOW_OK;
    return KVS_FAIL(KVSTOW_DAMAGED, "the object is not the one that its name says");
}

kvstow_status kvs_entry_decode_head(const kvs_remote *remote, const kvs_entry *entry,
                                    const unsigned char *bytes, uint64_t byte_count,
                                    uint64_t object_bytes, kvs_head *head)
{
    kvstow_status status = decode(bytes, byte_count, object_bytes, head);
    return status ? status : check_name(remote, entry, head);
}

/* `head_bytes` is what to fetch, and gets what the head needs. */
static kvstow_status fetch(const kvs_errand *errand, const kvs_entry *entry, uint64_t *head_bytes,
                           kvs_head *head)
{
    kvstow_remote_buffer buffer = {kvs_allocate(1, *head_bytes), *head_bytes};
    uint64_t object_bytes = 0;
    kvstow_status status = buffer.memory
                               ? kvs_request_get(errand, entry, 0, &buffer, 1, &object_bytes)
                               : KVSTOW_NO_MEMORY;
    if (!status)
        status = kvs_head_measure(buffer.memory, object_bytes, head_bytes);
    if (!status && *head_bytes > buffer.bytes)
        status = KVSTOW_PENDING;
    if (!status)
        status = decode(buffer.memory, buffer.bytes, object_bytes, head);
    kvs_free(buffer.memory);
    return status;
}

kvstow_status kvs_entry_fetch_any_head(const kvs_errand *errand, const kvs_entry *entry,
                                       kvs_head *head)
{
    *head = (kvs_head){0};
    uint64_t head_bytes = FIRST_FETCH_BYTES;
    kvstow_status status = KVSTOW_DAMAGED;
    for (int attempt = 0; attempt < 2 && status == KVSTOW_DAMAGED; attempt++) {
        kvs_head_free(head);
        status = fetch(errand, entry, &head_bytes, head);
        if (status == KVSTOW_PENDING)
            status = fetch(errand, entry, &head_bytes, head);
        if (status == KVSTOW_PENDING)
            status = KVS_FAIL(KVSTOW_DAMAGED, "the object keeps changing");
    }
    return status;
}

kvstow_status kvs_entry_fetch_head(const kvs_errand *errand, const kvs_entry *entry, kvs_head *head)
{
    kvstow_status status = kvs_entry_fetch_any_head(errand, entry, head);
    return status ? status : check_name(errand->remote, entry, head);
}

uint64_t kvs_head_common(const kvs_head *head, const kvs_path *path)
{
    const kvs_prompt *prompt = path->prompt, *stretch = head->stretch;
    uint64_t start = head->chunk_start, chunk_tokens = path->layout->spec.chunk_tokens;
    if (start > prompt->token_count || start % chunk_tokens ||
        !kvs_digest_equal(&head->parent, &path->chain[start / chunk_tokens]))
        return 0;
    uint64_t common = start + kvs_tokens_common(stretch->tokens, prompt->tokens + start,
                                                kvs_min(head->end, prompt->token_count) - start);
    const kvs_medium *theirs = stretch->media, *their_end = theirs + stretch->medium_count;
    const kvs_medium *ours = prompt->media + kvs_prompt_first_medium(prompt, start);
    const kvs_medium *our_end = prompt->media + prompt->medium_count;
    for (; theirs < their_end && ours < our_end && !memcmp(theirs, ours, sizeof *ours); ours++)
        theirs++;
    if (theirs < their_end)
        common = kvs_min(common, theirs->position);
    return ours < our_end ? kvs_min(common, ours->position) : common;
}
