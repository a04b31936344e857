/* Plans an object's head, and checks one against a secret, a layout and a prompt. */
#include "object/head.h"

#include "codec/tile.h"
#include "object/description.h"
#include "os/memory.h"
#include "os/report.h"

void kvs_head_free(kvs_head *head)
{
    kvs_prompt_release(head->stretch);
    kvstow_layout_release(head->described);
    kvs_free(head->blocks);
    *head = (kvs_head){0};
}

static kvstow_status copy_stretch(kvs_head *head, const kvs_prompt *prompt)
{
    size_t first = kvs_prompt_first_medium(prompt, head->chunk_start);
    kvs_prompt *stretch = kvs_prompt_allocate(head->end - head->chunk_start,
                                              kvs_prompt_first_medium(prompt, head->end) - first);
    if (!stretch)
        return KVSTOW_NO_MEMORY;
    stretch->salt = prompt->salt;
    memcpy(stretch->tokens, prompt->tokens + head->chunk_start,
           stretch->token_count * sizeof *stretch->tokens);
    memcpy(stretch->media, prompt->media + first, stretch->medium_count * sizeof *stretch->media);
    head->stretch = stretch;
    return KVSTOW_OK;
}

/* Counts the blocks, and fills them in if there is an array. */
static void cut_blocks(kvs_head *head, const uint64_t *region_bytes, size_t region_count)
{
    head->block_count = 0;
    head->payload_bytes = 0;
    for (size_t region = 0; region < region_count; region++) {
        for (uint64_t left = region_bytes[region]; left; head->block_count++) {
            uint64_t offset = head->payload_bytes;
            uint64_t bytes = kvs_min(
                left, head->is_tiled ? KVS_TILE_BYTES : KVS_BLOCK_BYTES - offset % KVS_BLOCK_BYTES);
            if (head->blocks)
                head->blocks[head->block_count] = (kvs_block){
                    offset, offset, (uint32_t)bytes, (uint32_t)bytes, .region = (uint32_t)region};
            head->payload_bytes += bytes;
            left -= bytes;
        }
    }
}

static kvstow_status plan_blocks(kvs_head *head, const uint64_t *region_bytes, size_t region_count)
{
    cut_blocks(head, region_bytes, region_count);
    head->blocks = kvs_allocate(head->block_count, sizeof *head->blocks);
    if (!head->blocks)
        return KVSTOW_NO_MEMORY;
    cut_blocks(head, region_bytes, region_count);
    return KVSTOW_OK;
}

static kvstow_status plan_segment_blocks(kvs_head *head, const kvstow_layout *layout)
{
    uint64_t *region_bytes = kvs_allocate(layout->spec.region_count, sizeof *region_bytes);
    if (!region_bytes)
        return KVSTOW_NO_MEMORY;
    kvs_segment_bytes(layout, head->start, head->end, region_bytes);
    kvstow_status status = plan_blocks(head, region_bytes, layout->spec.region_count);
    kvs_free(region_bytes);
    return status;
}

void kvs_head_set_stored_bytes(kvs_head *head, uint64_t stored_payload_bytes)
{
    head->stored_payload_bytes = stored_payload_bytes;
    head->object_bytes = head->head_bytes + kvs_round_up(stored_payload_bytes, KVS_GRANULE_BYTES);
}

static void plan_sizes(kvs_head *head)
{
    uint64_t used = KVS_HEADER_BYTES + (head->block_count + 1) * KVS_ENTRY_BYTES +
                    kvs_description_encode(head, NULL);
    head->head_bytes = kvs_round_up(used, KVS_GRANULE_BYTES);
    kvs_head_set_stored_bytes(head, head->payload_bytes);
}

kvstow_status kvs_head_use_tiles(kvs_head *head)
{
    size_t region_count = head->block_count ? head->blocks[head->block_count - 1].region + 1 : 0;
    uint64_t *region_bytes = kvs_allocate(region_count, sizeof *region_bytes);
    if (!region_bytes)
        return KVSTOW_NO_MEMORY;
    for (size_t i = 0; i < head->block_count; i++)
        region_bytes[head->blocks[i].region] += head->blocks[i].bytes;
    kvs_free(head->blocks);
    head->blocks = NULL;
    head->is_tiled = true;
    kvstow_status status = plan_blocks(head, region_bytes, region_count);
    kvs_free(region_bytes);
    plan_sizes(head);
    return status;
}

/* Only a region's last tile is short, and the region has an entry already. */
uint64_t kvs_head_tiling_bytes(const kvs_head *head)
{
    return kvs_round_up(head->payload_bytes / KVS_TILE_BYTES * KVS_ENTRY_BYTES, KVS_GRANULE_BYTES);
}

void kvs_head_use_cipher(kvs_head *head, const kvs_cipher *cipher)
{
    head->cipher = cipher;
    if (cipher)
        head->nonce = kvs_random_nonce();
}

size_t kvs_head_first_block(const kvs_head *head, uint64_t offset)
{
    size_t low = 0, high = head->block_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (head->blocks[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t kvs_head_locate(const kvs_head *head, uint64_t offset)
{
    if (offset >= head->payload_bytes)
        return head->head_bytes + head->stored_payload_bytes;
    const kvs_block *block = &head->blocks[kvs_head_first_block(head, offset + 1) - 1];
    return head->head_bytes + block->stored_offset + (offset - block->offset);
}

kvstow_status kvs_head_plan(kvs_head *head, kvs_head_kind kind, const kvs_path *path,
                            uint64_t start, uint64_t end, const uint64_t *region_bytes)
{
    const kvstow_layout *layout = path->layout;
    uint64_t chunk = end ? (end - 1) / layout->spec.chunk_tokens : 0;
    *head = (kvs_head){.kind = kind,
                       .layout = layout->digest,
                       .chunk_start = chunk * layout->spec.chunk_tokens,
                       .start = start,
                       .end = end};
    if (!end || end > path->prompt->token_count || start < head->chunk_start || start > end ||
        (start < end) != (kind == KVS_HEAD_SEGMENT))
        return KVS_FAIL(KVSTOW_INVALID, "no object holds the tokens %" PRIu64 " to %" PRIu64, start,
                        end);
    head->key = kvs_path_key(path, end);
    head->parent = path->chain[chunk];
    kvstow_status status = copy_stretch(head, path->prompt);
    if (!status && kind == KVS_HEAD_SEGMENT)
        status = plan_segment_blocks(head, layout);
    if (!status && kind == KVS_HEAD_CHECKPOINT)
        status = plan_blocks(head, region_bytes, layout->spec.region_count);
    if (!status)
        plan_sizes(head);
    return status;
}

kvs_digest kvs_layout_key(const kvs_digest *secret, const kvs_digest *layout)
{
    kvs_hasher hasher;
    kvs_hash_begin(&hasher, secret, "kvstow layout key");
    kvs_hash_field(&hasher, layout, sizeof *layout);
    return kvs_hash_end(&hasher);
}

kvstow_status kvs_head_plan_layout(kvs_head *head, const kvstow_layout *layout,
                                   const kvs_digest *secret)
{
    *head = (kvs_head){.kind = KVS_HEAD_LAYOUT,
                       .key = kvs_layout_key(secret, &layout->digest),
                       .layout = layout->digest,
                       .described = kvs_layout_retain(layout)};
    plan_sizes(head);
    return KVSTOW_OK;
}

kvstow_status kvs_head_plan_purge(kvs_head *head, const kvs_purge *purge)
{
    *head = (kvs_head){.kind = KVS_HEAD_PURGE, .layout = *purge->layout};
    kvstow_status status = KVSTOW_OK;
    if (purge->prompt) {
        head->start = kvs_min(purge->position, purge->prompt->token_count);
        head->end = kvs_min(head->start + 1, purge->prompt->token_count);
        /* Any key but zeros tells an empty prompt's purge from a whole layout's. */
        head->key.bytes[0] = 1;
        status = copy_stretch(head, purge->prompt);
    } else {
        head->stretch = kvs_prompt_allocate(0, 0);
        status = head->stretch ? KVSTOW_OK : KVSTOW_NO_MEMORY;
    }
    if (!status)
        plan_sizes(head);
    return status;
}

kvs_purge kvs_head_purge(const kvs_head *head)
{
    return (kvs_purge){&head->layout, head->key.bytes[0] ? head->stretch : NULL, head->start};
}

kvs_digest kvs_head_key_at(const kvs_head *head, const kvs_digest *secret, uint64_t position)
{
    if (position == head->chunk_start)
        return head->parent;
    return kvs_key_extend(secret, &head->parent, head->stretch->tokens,
                          position - head->chunk_start, head->stretch->media,
                          kvs_prompt_first_medium(head->stretch, position));
}

bool kvs_head_has_true_key(const kvs_head *head, const kvs_digest *secret)
{
    kvs_digest key = head->kind == KVS_HEAD_LAYOUT ? kvs_layout_key(secret, &head->layout)
                                                   : kvs_head_key_at(head, secret, head->end);
    return kvs_digest_equal(&key, &head->key);
}

static bool has_shape(const kvs_head *head, const kvstow_layout *layout, uint64_t *region_bytes)
{
    uint64_t chunk_tokens = layout->spec.chunk_tokens;
    if (head->kind > KVS_HEAD_CHECKPOINT || !kvs_digest_equal(&head->layout, &layout->digest) ||
        head->chunk_start != (head->end - 1) / chunk_tokens * chunk_tokens)
        return false;
    if (head->kind == KVS_HEAD_SEGMENT)
        kvs_segment_bytes(layout, head->start, head->end, region_bytes);
    else
        kvs_checkpoint_bytes(layout, head->end, NULL, region_bytes);
    size_t block = 0;
    for (size_t region = 0; region < layout->spec.region_count; region++) {
        uint64_t bytes = 0;
        for (; block < head->block_count && head->blocks[block].region == region; block++)
            bytes += head->blocks[block].bytes;
        bool may_be_shorter = layout->spec.regions[region].kind == KVSTOW_REGION_RUNNING;
        if (bytes > region_bytes[region] || (bytes < region_bytes[region] && !may_be_shorter))
            return false;
        region_bytes[region] = bytes;
    }
    return block == head->block_count;
}

kvstow_status kvs_head_check_shape(const kvs_head *head, const kvstow_layout *layout,
                                   uint64_t *region_bytes)
{
    uint64_t *own = region_bytes ? NULL : kvs_allocate(layout->spec.region_count, sizeof *own);
    if (!own && !region_bytes)
        return KVSTOW_NO_MEMORY;
    bool fits = has_shape(head, layout, own ? own : region_bytes);
    kvs_free(own);
    return fits ? KVSTOW_OK
                : KVS_FAIL(KVSTOW_DAMAGED, "the object's regions are not those of its layout");
}

static bool agrees(const kvs_head *head, const kvs_path *path, uint64_t matched)
{
    return matched > head->chunk_start && matched <= kvs_head_common(head, path) &&
           kvs_digest_equal(&head->stretch->salt, &path->prompt->salt);
}

kvstow_status kvs_head_check_fit(const kvs_head *head, const kvs_path *path, uint64_t matched,
                                 uint64_t *region_bytes)
{
    kvstow_status status = kvs_head_check_shape(head, path->layout, region_bytes);
    if (!status && !agrees(head, path, matched))
        return KVS_FAIL(KVSTOW_DAMAGED, "the object belongs to another prompt");
    return status;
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
