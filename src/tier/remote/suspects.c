/* Remembers failed reads, and judges objects by them. */
#include "tier/remote/suspects.h"

#include "os/memory.h"

/* The fault may have been on the way, so it is tried again: after this, doubled for each strike. */
#define FIRST_BAN_SECONDS 10
#define MOST_DOUBLINGS 6

/* Outages fail sound objects too. One that fails again and again is taken for lost. */
#define STRIKES_FOR_OUTAGES 3

/* Ages are in whole seconds, and rounded twice. */
#define AGE_SLACK_SECONDS 2

/* With the lock. */
static kvs_suspect *find(kvs_suspects *suspects, const kvs_entry *entry)
{
    for (size_t i = 0; i < kvs_min(suspects->added, KVS_MOST_SUSPECTS); i++) {
        kvs_suspect *each = &suspects->ring[i];
        if (each->strikes && each->end == entry->end && each->start == entry->start &&
            kvs_half_equal(each->key, entry->key))
            return each;
    }
    return NULL;
}

void kvs_suspects_note(kvs_suspects *suspects, const kvs_entry *entry, kvstow_status status)
{
    if (status == KVSTOW_CANCELLED || status == KVSTOW_NO_MEMORY)
        return;
    kvs_lock(&suspects->lock);
    kvs_suspect *known = find(suspects, entry);
    uint32_t strikes = known ? known->strikes : 0;
    if (!known && status)
        known = &suspects->ring[suspects->added++ % KVS_MOST_SUSPECTS];
    if (known)
        *known = (kvs_suspect){
            entry->key, entry->start, entry->end, kvs_now_ns(), status ? strikes + 1 : 0, status};
    kvs_unlock(&suspects->lock);
}

static kvs_verdict verdict_on(const kvs_suspect *suspect, uint64_t age_seconds)
{
    uint64_t since_seconds = (kvs_now_ns() - suspect->failed_ns) / 1000000000;
    uint32_t excused = suspect->status == KVSTOW_UNAVAILABLE ? STRIKES_FOR_OUTAGES : 0;
    if (suspect->strikes <= excused ||
        (since_seconds > AGE_SLACK_SECONDS && age_seconds < since_seconds - AGE_SLACK_SECONDS))
        return KVS_TRUSTED;
    if (suspect->status == KVSTOW_UNSUPPORTED)
        return KVS_NEWER;
    uint64_t doublings = kvs_min(suspect->strikes - excused - 1, MOST_DOUBLINGS);
    return since_seconds < (uint64_t)FIRST_BAN_SECONDS << doublings ? KVS_SHUNNED : KVS_DOUBTED;
}

kvs_verdict kvs_suspects_judge(kvs_suspects *suspects, const kvs_entry *entry)
{
    kvs_lock(&suspects->lock);
    const kvs_suspect *suspect = find(suspects, entry);
    kvs_verdict verdict = suspect ? verdict_on(suspect, entry->age_seconds) : KVS_TRUSTED;
    kvs_unlock(&suspects->lock);
    return verdict;
}
