/* Searches among the objects under one chunk. None of them visits the siblings of what it seeks, so
 * they do not slow down when thousands of conversations branch inside the chunk. */
#ifndef KVS_TIER_DISK_SEARCH_H
#define KVS_TIER_DISK_SEARCH_H

#include "tier/disk/rows.h"

/* A settled segment that has the token before `position` and agrees up to there: the shortest such
 * spelling if one is a prefix of the others. `except` may be NULL. */
bool kvs_find_cover(kvs_turn *turn, const kvs_spelling *spelling, uint64_t position,
                    const kvs_row *except, kvs_row *cover);

/* The last position before `position` where a segment ends on the spelling or leaves it. */
uint64_t kvs_last_parting(kvs_turn *turn, const kvs_spelling *spelling, uint64_t position);

/* Adds the settled objects of a kind that end on the spelling after `after`, the last first. */
void kvs_find_prefixes(kvs_turn *turn, const kvs_spelling *spelling, kvs_head_kind kind,
                       uint64_t after, kvs_rows *rows);

/* Whether a segment agrees up to `from`, and has another token somewhere before `to`. */
bool kvs_has_branch(kvs_turn *turn, const kvs_spelling *spelling, uint64_t from, uint64_t to);

bool kvs_has_children(kvs_turn *turn, const kvs_row *segment);

/* Whether a mark of this kind would be left without cover. `spelling` is the segment's own. */
bool kvs_carries_mark(kvs_turn *turn, const kvs_row *segment, const kvs_spelling *spelling,
                      kvs_head_kind kind);

/* Whether another segment in its chunk has all that this one's end needs. */
bool kvs_is_outgrown(kvs_turn *turn, const kvs_row *segment, const kvs_spelling *spelling);

/* Whether a longer segment needs this one's rows, having lost the segment that it started from. */
bool kvs_fills_gap(kvs_turn *turn, const kvs_row *segment, const kvs_spelling *spelling);

/* Whether nothing continues a segment. `spelling` is room to work in. */
bool kvs_ends_conversation(kvs_turn *turn, const kvs_row *segment, kvs_spelling *spelling);

bool kvs_is_pinned(kvs_turn *turn, const kvs_row *row);

/* Adds the settled checkpoints on a path up to `end`, rising. */
void kvs_find_checkpoints(kvs_turn *turn, const kvs_path *path, uint64_t end, kvs_rows *rows);

#endif
