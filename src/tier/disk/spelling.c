/* Spells the tokens and media of one chunk. */
#include "tier/disk/spelling.h"

int64_t kvs_short_key(const kvs_digest *key)
{
    uint64_t number = 0;
    memcpy(&number, key->bytes, sizeof number);
    return (int64_t)__builtin_bswap64(number);
}

/* `tokens` begins at the spelling's start, and so do the media of `source` from `medium` on. */
static bool spell(kvs_turn *turn, kvs_spelling *spelling, const uint32_t *tokens,
                  const kvs_prompt *source)
{
    size_t medium = kvs_prompt_first_medium(source, spelling->start);
    size_t medium_end = kvs_prompt_first_medium(source, spelling->end);
    size_t most_bytes = (spelling->end - spelling->start) * KVS_MOST_TOKEN_CODE_BYTES +
                        (medium_end - medium) * KVS_DIGEST_BYTES;
    spelling->length = 0;
    if (!kvs_grow(&spelling->bytes, &spelling->capacity, most_bytes + 1, 1))
        return kvs_turn_check(turn, KVSTOW_NO_MEMORY);
    unsigned char *next = spelling->bytes;
    for (uint64_t position = spelling->start; position < spelling->end; position++) {
        bool has_medium = medium < medium_end && source->media[medium].position == position;
        uint64_t code = (uint64_t)*tokens++ * 2 + has_medium;
        for (; code >= 0x80; code >>= 7)
            *next++ = (unsigned char)(code | 0x80);
        *next++ = (unsigned char)code;
        if (has_medium) {
            memcpy(next, &source->media[medium++].digest, KVS_DIGEST_BYTES);
            next += KVS_DIGEST_BYTES;
        }
    }
    spelling->length = (size_t)(next - spelling->bytes);
    return kvs_turn_ok(turn);
}

bool kvs_spell_path(kvs_turn *turn, kvs_spelling *spelling, const kvs_path *path, uint64_t chunk,
                    uint64_t end)
{
    uint64_t chunk_tokens = path->layout->spec.chunk_tokens;
    spelling->chunk = kvs_short_key(&path->chain[chunk]);
    spelling->start = chunk * chunk_tokens;
    spelling->end = kvs_min(kvs_min(end, path->prompt->token_count), (chunk + 1) * chunk_tokens);
    return spell(turn, spelling, path->prompt->tokens + spelling->start, path->prompt);
}

bool kvs_spell_head(kvs_turn *turn, kvs_spelling *spelling, const kvs_head *head)
{
    spelling->chunk = kvs_short_key(&head->parent);
    spelling->start = head->chunk_start;
    spelling->end = head->end;
    return spell(turn, spelling, head->stretch->tokens, head->stretch);
}

/* Where the token at byte `at` ends, with its medium. Beyond the length if there is none. */
static size_t token_end(const kvs_spelling *spelling, size_t at)
{
    if (at >= spelling->length)
        return at + 1;
    size_t medium_bytes = spelling->bytes[at] & 1 ? KVS_DIGEST_BYTES : 0;
    while (at < spelling->length && spelling->bytes[at] & 0x80)
        at++;
    return at + 1 + medium_bytes;
}

size_t kvs_spelling_length(const kvs_spelling *spelling, uint64_t position)
{
    if (position >= spelling->end)
        return spelling->length;
    size_t at = 0;
    for (uint64_t token = spelling->start; token < position; token++)
        at = token_end(spelling, at);
    return kvs_min(at, spelling->length);
}

uint64_t kvs_spelling_common(const kvs_spelling *spelling, const unsigned char *other,
                             size_t other_length)
{
    size_t same = 0, most = other ? kvs_min(spelling->length, other_length) : 0;
    while (same < most && spelling->bytes[same] == other[same])
        same++;
    uint64_t position = spelling->start;
    for (size_t at = token_end(spelling, 0); at <= same; at = token_end(spelling, at))
        position++;
    return position;
}

void kvs_spelling_read(const kvs_spelling *spelling, kvs_prompt *prompt, size_t *medium_count)
{
    size_t at = 0;
    for (uint64_t position = spelling->start; position < spelling->end; position++) {
        size_t end = token_end(spelling, at);
        if (end > spelling->length)
            return;
        bool has_medium = spelling->bytes[at] & 1;
        size_t code_end = has_medium ? end - KVS_DIGEST_BYTES : end;
        uint64_t code = 0;
        for (size_t byte = code_end; byte > at; byte--)
            code = code << 7 | (spelling->bytes[byte - 1] & 0x7f);
        if (prompt)
            prompt->tokens[position] = (uint32_t)(code / 2);
        if (prompt && has_medium) {
            prompt->media[*medium_count].position = position;
            memcpy(&prompt->media[*medium_count].digest, spelling->bytes + code_end,
                   KVS_DIGEST_BYTES);
        }
        *medium_count += has_medium;
        at = end;
    }
}
