/* Moves state between a held slot and the store. A fault is logged and counted, and leaves the
 * slot in a state that the next request can be sent to. */
#ifndef KVS_SERVE_PARKING_H
#define KVS_SERVE_PARKING_H

#include "serve/session.h"

/* Has the server save a slot, and maps the whole file. Remove `file` either way. */
bool kvs_save_to_scratch(kvs_session *session, int slot, uint64_t expected_bytes,
                         kvs_scratch_file *file, kvs_buffer *fault);

/* About what a save of that many tokens writes, apart from the server's own checkpoints. */
uint64_t kvs_state_bytes(const kvs_session *session, size_t tokens);

void kvs_clear_slot(kvs_session *session, kvs_slot *slot);

/* Makes the slot hold exactly these tokens, and adds what that took to `spent`. The server aborts
 * on a recurrent model if it has nothing left to read, so `may_be_held` first makes it part from
 * the slot at the last token. With `last_unread` it stops after that. */
typedef struct kvs_prefix {
    const uint32_t *ids;
    size_t count;
    bool may_be_held;
    bool last_unread;
} kvs_prefix;

typedef struct kvs_spent {
    bool counted;
    uint64_t reused_tokens; /* By the first reading. */
    uint64_t read_tokens;
} kvs_spent;

bool kvs_read_prefix(kvs_session *session, kvs_slot *slot, const kvs_patience *patience,
                     const kvs_prefix *prefix, kvs_spent *spent);

/* Records that the server has read a prompt of `count` tokens into the slot, from `start` on. */
void kvs_note_reading(kvs_session *session, kvs_slot *slot, size_t start, size_t count);

/* Parks the slot as it is. Its tokens are then known exactly. */
void kvs_park_present(kvs_session *session, kvs_slot *slot);

/* Parks all that is not parked yet, for a slot whose conversation is leaving. Unless `keep` is set,
 * it may be left at an earlier position. */
void kvs_park_slot(kvs_session *session, kvs_slot *slot, bool keep);

/* NULL on a miss. */
kvstow_hit *kvs_find(kvs_session *session, const kvs_slot *slot, const kvs_tokens *prompt,
                     kvstow_match *match);

/* `tokens` are exactly those of the hit. */
bool kvs_resume_slot(kvs_session *session, kvs_slot *slot, kvstow_hit *hit,
                     const kvs_tokens *tokens);

/* The keeper is a thread that parks slots once they are idle. */
bool kvs_keeper_start(kvs_session *session);
void kvs_keeper_stop(kvs_session *session);

#endif
