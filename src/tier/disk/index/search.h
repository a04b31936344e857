/* Searches among the objects under one chunk. None of them visits the siblings of what it seeks, so
 * they do not slow down when thousands of conversations branch inside the chunk. */
#ifndef KVS_TIER_DISK_INDEX_SEARCH_H
#define KVS_TIER_DISK_INDEX_SEARCH_H

#include "tier/disk/index/records.h"

/* A settled segment that has the token before `position` and agrees up to there: the shortest such
 * token string if one is a prefix of the others. `except` may be NULL. */
bool kvs_find_cover(kvs_transaction *transaction, const kvs_token_string *string, uint64_t position,
                    const kvs_record *except, kvs_record *cover);

/* The last position before `position` where a segment ends on the token string or leaves it. */
uint64_t kvs_last_parting(kvs_transaction *transaction, const kvs_token_string *string,
                          uint64_t position);

/* A short cut for a conversation's next turn: a settled segment that the token string continues,
 * and beyond whose end no other agrees with it. It may miss one that has branches. */
bool kvs_find_continued(kvs_transaction *transaction, const kvs_token_string *string,
                        kvs_record *segment);

/* Adds the settled objects of a kind that end on the token string after `after`, the last first. */
void kvs_find_prefixes(kvs_transaction *transaction, const kvs_token_string *string,
                       kvs_head_kind kind, uint64_t after, kvs_records *records);

/* Whether a segment agrees up to `from`, and has another token somewhere before `to`. */
bool kvs_has_branch(kvs_transaction *transaction, const kvs_token_string *string, uint64_t from,
                    uint64_t to);

/* Adds such segments, until the list has `most`. */
void kvs_find_branches(kvs_transaction *transaction, const kvs_token_string *string, uint64_t from,
                       uint64_t to, size_t most, kvs_records *records);

/* Replaces the segment with a settled one that ends where it starts. It compares no token strings.
 */
bool kvs_find_base(kvs_transaction *transaction, kvs_record *segment);

bool kvs_has_children(kvs_transaction *transaction, const kvs_record *segment);

/* Whether a mark of this kind would be left without cover. `string` is the segment's own. */
bool kvs_carries_mark(kvs_transaction *transaction, const kvs_record *segment,
                      const kvs_token_string *string, kvs_head_kind kind);

/* Whether another segment in its chunk has all that this one's end needs. */
bool kvs_is_outgrown(kvs_transaction *transaction, const kvs_record *segment,
                     const kvs_token_string *string);

/* Whether a longer segment needs this one's rows, having lost the segment that it started from. */
bool kvs_fills_gap(kvs_transaction *transaction, const kvs_record *segment,
                   const kvs_token_string *string);

/* Whether nothing rests on a segment, and longer ones have all of it. `string` is room to work in.
 */
bool kvs_is_needless(kvs_transaction *transaction, const kvs_record *segment,
                     kvs_token_string *string);

/* Whether nothing continues a segment. `string` is room to work in. */
bool kvs_ends_conversation(kvs_transaction *transaction, const kvs_record *segment,
                           kvs_token_string *string);

bool kvs_is_pinned(kvs_transaction *transaction, const kvs_record *record);

/* Adds the settled checkpoints on a path up to `end`, rising. */
void kvs_find_checkpoints(kvs_transaction *transaction, const kvs_path *path, uint64_t end,
                          kvs_records *records);

#endif
