/* Lists conversations, with the bytes that each has to itself and shares. */
#include "tier/disk/catalog.h"

#include "tier/disk/layouts.h"
#include "tier/disk/search.h"

#include <stdio.h>
#include <stdlib.h>

/* A segment with the checkpoints on it, or a pin. */
typedef struct node {
    int64_t id, tip, base, layout;
    uint64_t start, end, used;
    uint64_t bytes, lent_bytes; /* The second: checkpoints that its siblings have as well. */
    uint64_t checkpoints;
    struct node *parent;
    bool is_pin, is_pinned, is_listed, is_reachable;
    uint64_t entries;                /* Listed here or further on. */
    uint64_t total_bytes, own_bytes; /* From the first token. */
} node;

typedef struct tree {
    kvs_turn *turn;
    node *nodes; /* By start and then tip, so parents come first. */
    size_t count, capacity;
    kvs_spelling spelling;
} tree;

static int order(int64_t left, int64_t right)
{
    return (left > right) - (left < right);
}

static int compare_nodes(const void *a, const void *b)
{
    const node *left = a, *right = b;
    int by_start = order((int64_t)left->start, (int64_t)right->start);
    int by_tip = order(left->tip, right->tip);
    return by_start ? by_start : by_tip ? by_tip : left->is_pin - right->is_pin;
}

static node *segment_node(const tree *all, int64_t tip, uint64_t start)
{
    node key = {.tip = tip, .start = start};
    return all->count ? bsearch(&key, all->nodes, all->count, sizeof key, compare_nodes) : NULL;
}

static void load_nodes(tree *all)
{
    sqlite3_stmt *query = kvs_query(
        all->turn, "SELECT " KVS_ROW_COLUMNS " FROM objects o WHERE kind IN (1, 3) AND settled",
        NULL);
    for (kvs_row row; kvs_row_next(all->turn, query, &row);) {
        if (!kvs_grow(&all->nodes, &all->capacity, all->count + 1, sizeof(node))) {
            kvs_turn_check(all->turn, KVSTOW_NO_MEMORY);
            return;
        }
        bool is_pin = row.name.kind == KVS_HEAD_PIN;
        all->nodes[all->count++] =
            (node){row.id,          row.tip, row.base, row.layout,
                   row.name.start,  row.end, row.used, is_pin ? 0 : row.bytes,
                   .is_pin = is_pin};
    }
    if (all->count)
        qsort(all->nodes, all->count, sizeof(node), compare_nodes);
}

static node *find_parent(tree *all, const node *child)
{
    kvs_turn *turn = all->turn;
    sqlite3_stmt *query = kvs_query(
        turn, "SELECT start FROM objects WHERE tip = ? AND kind = 1 AND settled ORDER BY start",
        KVS_WITH(KVS_NUMBER(child->base)));
    if (kvs_step(turn, query))
        return segment_node(all, child->base, (uint64_t)sqlite3_column_int64(query, 0));
    kvs_row row;
    if (kvs_row_get(turn, child->id, &row) && row.name.start > row.chunk_start &&
        kvs_row_spelling(turn, &row, &all->spelling, NULL) &&
        kvs_find_cover(turn, &all->spelling, child->start, NULL, &row))
        return segment_node(all, row.tip, row.name.start);
    return NULL;
}

static void link_nodes(tree *all)
{
    for (size_t i = 0; i < all->count; i++) {
        node *each = &all->nodes[i];
        each->parent = each->start ? find_parent(all, each) : NULL;
        each->is_reachable = !each->start || (each->parent && each->parent->is_reachable);
        kvs_row row;
        each->is_listed =
            each->is_reachable &&
            (each->is_pin || (kvs_row_get(all->turn, each->id, &row) &&
                              kvs_ends_conversation(all->turn, &row, &all->spelling)));
        each->is_pinned |= each->is_pin;
        if (each->is_pin && each->parent && each->parent->is_listed &&
            each->parent->tip == each->tip) {
            each->parent->is_pinned = true;
            each->is_listed = false;
        }
    }
}

static void add_checkpoint(tree *all, const kvs_row *checkpoint)
{
    kvs_turn *turn = all->turn;
    const kvs_spelling *text = &all->spelling;
    kvs_row first;
    if (!kvs_row_spelling(turn, checkpoint, &all->spelling, NULL) ||
        !kvs_find_cover(turn, text, checkpoint->end, NULL, &first))
        return;
    bool is_lent = kvs_find_cover(turn, text, checkpoint->end, &first, NULL);
    sqlite3_stmt *query =
        kvs_query(turn,
                  "SELECT tip, start FROM spellings s CROSS JOIN objects o ON o.id = s.id WHERE"
                  " s.kind = 1 AND s.chunk = ? AND text >= ? AND text < ? AND start < ?",
                  KVS_WITH(KVS_NUMBER(text->chunk), KVS_BYTES(text->bytes, text->length),
                           KVS_CEILING(text->bytes, text->length), KVS_NUMBER(checkpoint->end)));
    while (kvs_step(turn, query)) {
        node *cover = segment_node(all, sqlite3_column_int64(query, 0),
                                   (uint64_t)sqlite3_column_int64(query, 1));
        if (!cover)
            continue;
        *(is_lent ? &cover->lent_bytes : &cover->bytes) += checkpoint->bytes;
        cover->checkpoints++;
        cover->used = kvs_max(cover->used, is_lent ? 0 : checkpoint->used);
    }
}

static void add_checkpoints(tree *all)
{
    sqlite3_stmt *query = kvs_query(
        all->turn, "SELECT " KVS_ROW_COLUMNS " FROM objects o WHERE kind = 2 AND settled", NULL);
    for (kvs_row row; kvs_row_next(all->turn, query, &row);)
        add_checkpoint(all, &row);
}

static void add_up(tree *all)
{
    for (size_t i = all->count; i-- > 0;) {
        node *each = &all->nodes[i];
        each->entries += each->is_listed;
        if (each->parent)
            each->parent->entries += each->entries;
    }
    for (size_t i = 0; i < all->count; i++) {
        node *each = &all->nodes[i];
        const node *parent = each->parent ? each->parent : &(node){0};
        each->total_bytes = parent->total_bytes + each->bytes + each->lent_bytes;
        each->own_bytes = each->entries == 1 ? parent->own_bytes + each->bytes : 0;
        each->checkpoints += parent->checkpoints;
        if (parent->entries == 1 || each->is_pin)
            each->used = kvs_max(each->used, parent->used);
    }
}

static void write_id(char id[KVS_ID_DIGITS + 1], int64_t short_key)
{
    snprintf(id, KVS_ID_DIGITS + 1, "%016" PRIx64, (uint64_t)short_key);
}

static void list_layout(kvs_turn *turn, sqlite3_stmt *query, kvs_listed_layout *listed)
{
    *listed = (kvs_listed_layout){.facts = {.size = sizeof listed->facts, .name = ""}};
    kvs_column_digest(query, 0, &listed->digest);
    write_id(listed->id, kvs_short_key(&listed->digest));
    listed->facts.objects = (uint64_t)sqlite3_column_int64(query, 1);
    listed->facts.bytes = (uint64_t)sqlite3_column_int64(query, 2);
    const kvstow_layout *layout = listed->facts.layout = kvs_layout_load(turn, &listed->digest);
    if (layout) {
        listed->facts.name = layout->spec.name;
        listed->facts.generation = layout->spec.generation;
        listed->facts.shard_index = layout->spec.shard_index;
        listed->facts.shard_count = layout->spec.shard_count;
    }
}

static int compare_layouts(const void *a, const void *b)
{
    const kvs_listed_layout *left = a, *right = b;
    int by_name = strcmp(left->facts.name, right->facts.name);
    int by_shard = order((int64_t)left->facts.shard_index, (int64_t)right->facts.shard_index);
    return by_name ? by_name : by_shard ? by_shard : strcmp(left->id, right->id);
}

static void list_layouts(kvs_turn *turn, kvstow_listing *listing)
{
    sqlite3_stmt *query =
        kvs_query(turn, "SELECT digest, objects, bytes FROM layouts WHERE objects > 0", NULL);
    while (kvs_step(turn, query)) {
        if (kvs_grow(&listing->layouts, &listing->layout_capacity, listing->layout_count + 1,
                     sizeof *listing->layouts))
            list_layout(turn, query, &listing->layouts[listing->layout_count++]);
        else
            kvs_turn_check(turn, KVSTOW_NO_MEMORY);
    }
    if (listing->layout_count)
        qsort(listing->layouts, listing->layout_count, sizeof *listing->layouts, compare_layouts);
}

static void list_conversation(kvs_turn *turn, kvstow_listing *listing, const node *each)
{
    size_t layout = 0;
    while (layout < listing->layout_count &&
           kvs_short_key(&listing->layouts[layout].digest) != each->layout)
        layout++;
    if (layout == listing->layout_count)
        return;
    if (!kvs_grow(&listing->conversations, &listing->conversation_capacity,
                  listing->conversation_count + 1, sizeof *listing->conversations)) {
        kvs_turn_check(turn, KVSTOW_NO_MEMORY);
        return;
    }
    kvs_listed_conversation *listed = &listing->conversations[listing->conversation_count++];
    listed->facts =
        (kvstow_listed_conversation){.size = sizeof listed->facts,
                                     .layout_index = layout,
                                     .tokens = each->end,
                                     .checkpoints = each->checkpoints,
                                     .own_bytes = each->own_bytes,
                                     .shared_bytes = each->total_bytes - each->own_bytes,
                                     .last_use = each->used / 1000000000,
                                     .pinned = each->is_pinned};
    listed->used_ns = each->used;
    write_id(listed->id, each->tip);
    listing->layouts[layout].facts.conversations++;
}

static int compare_conversations(const void *a, const void *b)
{
    const kvs_listed_conversation *left = a, *right = b;
    int by_layout = order((int64_t)left->facts.layout_index, (int64_t)right->facts.layout_index);
    int by_use = order((int64_t)right->used_ns, (int64_t)left->used_ns);
    return by_layout ? by_layout : by_use ? by_use : strcmp(left->id, right->id);
}

static void list(kvs_turn *turn, void *context)
{
    kvstow_listing *listing = context;
    kvs_listing_empty(listing);
    list_layouts(turn, listing);
    tree all = {.turn = turn};
    load_nodes(&all);
    link_nodes(&all);
    add_checkpoints(&all);
    add_up(&all);
    for (size_t i = 0; i < all.count && kvs_turn_ok(turn); i++)
        if (all.nodes[i].is_listed)
            list_conversation(turn, listing, &all.nodes[i]);
    kvs_free(all.nodes);
    kvs_free(all.spelling.bytes);
}

kvstow_status kvs_disk_list(kvs_tier *tier, kvstow_listing *listing)
{
    kvstow_status status = kvs_turn_run(kvs_disk_of(tier), KVS_PATIENT, list, listing);
    if (!status && listing->conversation_count)
        qsort(listing->conversations, listing->conversation_count, sizeof *listing->conversations,
              compare_conversations);
    return status;
}

void kvs_listing_empty(kvstow_listing *listing)
{
    for (size_t i = 0; i < listing->layout_count; i++)
        kvstow_layout_release((kvstow_layout *)listing->layouts[i].facts.layout);
    kvs_free(listing->layouts);
    kvs_free(listing->conversations);
    *listing = (kvstow_listing){0};
}
