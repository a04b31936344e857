/* Which request has which of the server's slots. */
#include "serve/slots.h"

#include "serve/log.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    WORTHWHILE_TOKENS = 24,
    REPLY_ROOM_TOKENS = 1024,
    IDLE_MS = 1000,    /* Quick turns are parked together, and do not wait for a save. */
    OVERDUE_MS = 30000 /* A save stalls the other slots, so a busy server is spared this long. */
};

bool kvs_slots_open(kvs_slots *slots, int count, size_t shared_tokens)
{
    *slots = (kvs_slots){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER,
                         .all = calloc((size_t)count, sizeof *slots->all),
                         .shared_tokens = shared_tokens};
    for (; slots->all && slots->count < count; slots->count++)
        slots->all[slots->count].id = slots->count;
    return slots->all != NULL;
}

void kvs_slots_free(kvs_slots *slots)
{
    for (int i = 0; i < slots->count; i++) {
        kvs_tokens_free(&slots->all[i].tokens);
        free(slots->all[i].lora);
    }
    free(slots->all);
}

static void unlock_changed(kvs_slots *slots)
{
    pthread_cond_broadcast(&slots->changed);
    pthread_mutex_unlock(&slots->lock);
}

static void wait_briefly(kvs_slots *slots)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += 100 * 1000 * 1000;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_cond_timedwait(&slots->changed, &slots->lock, &until);
}

void kvs_slots_close(kvs_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    slots->closed = true;
    unlock_changed(slots);
}

/* ---- What a slot is worth to a claim ------------------------------------------------------- */

static bool same_salt(const kvs_salt *a, const kvs_salt *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static bool is_unknown(const kvs_slot *slot)
{
    return slot->spoiled || slot->trust == KVS_TRUST_FOREIGN;
}

static bool is_empty(const kvs_slot *slot)
{
    return slot->trust == KVS_TRUST_KNOWN && slot->tokens.count == 0 && !slot->spoiled;
}

bool kvs_slot_is_usable(const kvs_slot *slot, const kvs_claim *claim)
{
    return !is_unknown(slot) && same_salt(&slot->salt, claim->salt) &&
           (slot->trust != KVS_TRUST_TAINTED || claim->unparked);
}

static size_t shared_with(const kvs_slot *slot, const kvs_claim *claim)
{
    return kvs_slot_is_usable(slot, claim) ? kvs_tokens_shared(&slot->tokens, claim->prompt) : 0;
}

bool kvs_slot_is_continued(const kvs_slot *slot, const kvs_claim *claim)
{
    if (claim->prompt->count == 0)
        return slot->trust == KVS_TRUST_TAINTED && kvs_slot_is_usable(slot, claim);
    return shared_with(slot, claim) >= KVS_MAX(slot->anchor, 1);
}

/* What a held slot will have of the prompt when it is released. */
static size_t shared_soon(const kvs_slot *slot, const kvs_claim *claim)
{
    const kvs_claim *holder = slot->holder;
    if (holder->slot != slot || !holder->prompt)
        return shared_with(slot, claim);
    return same_salt(holder->salt, claim->salt) ? kvs_tokens_shared(holder->prompt, claim->prompt)
                                                : 0;
}

/* The most that the server could find in common between a prompt and the reply to `earlier`. */
static size_t reach_after(const kvs_tokens *earlier, const kvs_tokens *prompt)
{
    size_t common = kvs_tokens_shared(earlier, prompt);
    return common == earlier->count ? prompt->count : common;
}

/* The most that the server could find in common between a prompt and a slot, whatever the salt. */
static size_t reach(const kvs_slot *slot, const kvs_tokens *prompt)
{
    if (is_unknown(slot) || slot->trust == KVS_TRUST_TAINTED)
        return prompt->count;
    size_t most = kvs_tokens_shared(&slot->tokens, prompt);
    if (most == slot->tokens.count)
        most += KVS_MIN(slot->reply_tokens, prompt->count - most);
    const kvs_claim *holder = slot->holder;
    if (holder && holder->slot == slot && holder->prompt)
        most = KVS_MAX(most, reach_after(holder->prompt, prompt));
    return most;
}

/* No other slot can be made a better match for the steered claim than this one. */
static bool is_rival(const kvs_slot *slot, const kvs_claim *claim)
{
    return claim->steered && reach(slot, claim->prompt) + 1 >= claim->prompt->count;
}

/* ---- Choosing ------------------------------------------------------------------------------ */

static bool must_wait(const kvs_slots *slots, const kvs_claim *claim, size_t at_hand)
{
    for (int i = 0; i < slots->count; i++) {
        const kvs_slot *slot = &slots->all[i];
        const kvs_claim *holder = slot->holder;
        if (!holder)
            continue;
        bool would_rival = holder->steered &&
                           reach_after(claim->prompt, holder->prompt) + 1 >= holder->prompt->count;
        if (would_rival || is_rival(slot, claim) ||
            (slot->finishing && shared_soon(slot, claim) > at_hand + WORTHWHILE_TOKENS))
            return true;
    }
    return false;
}

static bool is_better(const kvs_slot *slot, const kvs_slot *other, const kvs_claim *claim)
{
    size_t shared = shared_with(slot, claim);
    size_t other_shared = shared_with(other, claim);
    if (shared + WORTHWHILE_TOKENS < other_shared || other_shared + WORTHWHILE_TOKENS < shared ||
        kvs_slot_is_continued(slot, claim) == kvs_slot_is_continued(other, claim))
        return shared > other_shared;
    return kvs_slot_is_continued(slot, claim);
}

static bool is_cheaper(const kvs_slot *slot, const kvs_slot *other)
{
    return is_empty(slot) != is_empty(other) ? is_empty(slot) : slot->used_ms < other->used_ms;
}

static bool is_crowded(const kvs_slots *slots, const kvs_slot *except, size_t more_tokens)
{
    for (int i = 0; i < slots->count; i++) {
        const kvs_slot *slot = &slots->all[i];
        if (slot != except)
            more_tokens += slot->tokens.count + slot->reply_tokens;
    }
    return slots->shared_tokens > 0 && more_tokens >= slots->shared_tokens;
}

static void hand_over(kvs_slot *slot, kvs_claim *claim, bool evict)
{
    slot->holder = claim;
    slot->finishing = slot != claim->slot && !claim->everything;
    slot->evict = evict;
}

/* In a shared cache idle slots slow the others down, so a switch clears them, as in the server. */
static void grant(kvs_slots *slots, kvs_claim *claim, kvs_slot *chosen, const kvs_slot *best)
{
    bool clear = is_crowded(slots, chosen, claim->prompt->count + REPLY_ROOM_TOKENS) ||
                 (slots->shared_tokens > 0 && !kvs_slot_is_continued(chosen, claim));
    claim->slot = chosen;
    claim->granted = true;
    hand_over(chosen, claim, false);
    for (int i = 0; i < slots->count; i++) {
        kvs_slot *slot = &slots->all[i];
        if (slot->holder || is_empty(slot))
            continue;
        if (clear || is_rival(slot, claim))
            hand_over(slot, claim, true);
        else if (slot == best && shared_with(slot, claim) > WORTHWHILE_TOKENS)
            hand_over(slot, claim, false);
    }
}

static void try_one_slot(kvs_slots *slots, kvs_claim *claim)
{
    kvs_slot *best = NULL;
    kvs_slot *cheapest = NULL;
    for (int i = 0; i < slots->count; i++) {
        kvs_slot *slot = &slots->all[i];
        if (slot->holder)
            continue;
        best = !best || is_better(slot, best, claim) ? slot : best;
        cheapest = !cheapest || is_cheaper(slot, cheapest) ? slot : cheapest;
    }
    if (!best || must_wait(slots, claim, shared_with(best, claim)))
        return;
    bool in_place = kvs_slot_is_continued(best, claim) || slots->shared_tokens > 0 ||
                    2 * shared_with(best, claim) > best->tokens.count;
    kvs_slot *chosen = in_place ? best : cheapest;
    if (claim->wanted >= 0)
        chosen = &slots->all[claim->wanted % slots->count];
    if (!chosen->holder)
        grant(slots, claim, chosen, best);
}

static bool all_free(const kvs_slots *slots)
{
    for (int i = 0; i < slots->count; i++)
        if (slots->all[i].holder)
            return false;
    return true;
}

/* Claims are served in order. One that waits for a certain slot lets later ones pass. */
static void serve_waiting(kvs_slots *slots)
{
    for (kvs_claim **link = &slots->waiting; *link && !slots->steering && !slots->closed;) {
        kvs_claim *claim = *link;
        if (!claim->everything) {
            try_one_slot(slots, claim);
        } else if (all_free(slots)) {
            claim->granted = true;
            for (int i = 0; i < slots->count; i++)
                hand_over(&slots->all[i], claim, false);
        } else {
            return;
        }
        if (claim->granted) {
            *link = claim->next;
            pthread_cond_broadcast(&slots->changed);
        } else {
            link = &claim->next;
        }
    }
}

static kvs_claim **link_to(kvs_slots *slots, const kvs_claim *claim)
{
    kvs_claim **link = &slots->waiting;
    while (*link && *link != claim)
        link = &(*link)->next;
    return link;
}

bool kvs_slots_claim(kvs_slots *slots, kvs_claim *claim, const kvs_patience *patience)
{
    pthread_mutex_lock(&slots->lock);
    *link_to(slots, NULL) = claim;
    serve_waiting(slots);
    while (!claim->granted && !slots->closed && !kvs_patience_is_over(patience)) {
        wait_briefly(slots);
        serve_waiting(slots);
    }
    if (!claim->granted)
        *link_to(slots, claim) = claim->next;
    pthread_mutex_unlock(&slots->lock);
    return claim->granted;
}

static kvs_slot *due_slot(kvs_slots *slots, bool *any_dirty)
{
    bool quiet = all_free(slots);
    *any_dirty = false;
    for (int i = 0; i < slots->count; i++) {
        kvs_slot *slot = &slots->all[i];
        if (slot->holder || slot->dirty_ms == 0)
            continue;
        *any_dirty = true;
        double now_ms = kvs_now_ms();
        if (!slots->waiting && now_ms - slot->used_ms >= IDLE_MS &&
            (quiet || now_ms - slot->dirty_ms >= OVERDUE_MS))
            return slot;
    }
    return NULL;
}

bool kvs_slots_claim_idle(kvs_slots *slots, kvs_claim *claim)
{
    *claim = (kvs_claim){0};
    pthread_mutex_lock(&slots->lock);
    while (!slots->closed && !claim->slot) {
        bool any_dirty;
        claim->slot = due_slot(slots, &any_dirty);
        if (claim->slot) {
            claim->slot->holder = claim;
            claim->slot->finishing = true;
        } else if (any_dirty) {
            wait_briefly(slots);
        } else {
            pthread_cond_wait(&slots->changed, &slots->lock);
        }
    }
    pthread_mutex_unlock(&slots->lock);
    return claim->slot != NULL;
}

void kvs_slots_release(kvs_slots *slots, kvs_slot *slot)
{
    pthread_mutex_lock(&slots->lock);
    slot->holder = NULL;
    serve_waiting(slots);
    unlock_changed(slots);
}

bool kvs_slots_holds(kvs_slots *slots, const kvs_claim *claim, const kvs_slot *slot)
{
    pthread_mutex_lock(&slots->lock);
    bool holds = slot->holder == claim;
    pthread_mutex_unlock(&slots->lock);
    return holds;
}

void kvs_slots_finishing(kvs_slots *slots, kvs_slot *slot)
{
    pthread_mutex_lock(&slots->lock);
    slot->finishing = true;
    pthread_mutex_unlock(&slots->lock);
}

bool kvs_slots_are_awaited(kvs_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    bool awaited = slots->waiting != NULL;
    pthread_mutex_unlock(&slots->lock);
    return awaited;
}

unsigned kvs_slots_count_unparked(kvs_slots *slots)
{
    unsigned count = 0;
    pthread_mutex_lock(&slots->lock);
    for (int i = 0; i < slots->count; i++)
        count += slots->all[i].holder || slots->all[i].dirty_ms > 0;
    pthread_mutex_unlock(&slots->lock);
    return count;
}

/* ---- Beliefs ------------------------------------------------------------------------------- */

void kvs_slots_believe(kvs_slots *slots, kvs_slot *slot, kvs_trust trust, const void *ids,
                       size_t count, size_t reply_tokens)
{
    pthread_mutex_lock(&slots->lock);
    slot->trust = kvs_tokens_set(&slot->tokens, ids, count) ? trust : KVS_TRUST_FOREIGN;
    slot->reply_tokens = reply_tokens;
    pthread_mutex_unlock(&slots->lock);
}

void kvs_slots_set_salt(kvs_slots *slots, kvs_slot *slot, const kvs_salt *salt)
{
    pthread_mutex_lock(&slots->lock);
    slot->salt = *salt;
    pthread_mutex_unlock(&slots->lock);
}

void kvs_slots_doubt_idle(kvs_slots *slots, bool only_if_full)
{
    pthread_mutex_lock(&slots->lock);
    bool emptied = !only_if_full || is_crowded(slots, NULL, 0);
    for (int i = 0; emptied && i < slots->count; i++) {
        kvs_slot *slot = &slots->all[i];
        if (!slot->holder && slot->trust == KVS_TRUST_KNOWN && slot->tokens.count > 0)
            slot->trust = KVS_TRUST_DOUBTFUL;
    }
    pthread_mutex_unlock(&slots->lock);
}

/* ---- Steering ------------------------------------------------------------------------------ */

void kvs_slots_begin_delicate(kvs_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    while (slots->steering)
        pthread_cond_wait(&slots->changed, &slots->lock);
    slots->delicate++;
    pthread_mutex_unlock(&slots->lock);
}

void kvs_slots_end_delicate(kvs_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    slots->delicate--;
    unlock_changed(slots);
}

size_t kvs_slots_begin_steering(kvs_slots *slots, const kvs_claim *claim, bool anyway)
{
    pthread_mutex_lock(&slots->lock);
    while (slots->steering || slots->delicate > 0)
        pthread_cond_wait(&slots->changed, &slots->lock);
    size_t needed = 1;
    for (int i = 0; i < slots->count; i++)
        if (&slots->all[i] != claim->slot)
            needed = KVS_MAX(needed, reach(&slots->all[i], claim->prompt) + 1);
    bool begin = anyway || needed >= claim->prompt->count ||
                 needed <= kvs_tokens_shared(&claim->slot->tokens, claim->prompt);
    slots->steering = begin;
    pthread_mutex_unlock(&slots->lock);
    return begin ? 0 : needed;
}

void kvs_slots_end_steering(kvs_slots *slots, kvs_claim *claim, bool astray)
{
    pthread_mutex_lock(&slots->lock);
    for (int i = 0; astray && i < slots->count; i++)
        slots->all[i].spoiled = true;
    claim->steered = false;
    slots->steering = false;
    serve_waiting(slots);
    unlock_changed(slots);
}
