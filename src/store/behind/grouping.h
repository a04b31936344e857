/* Chooses the parks that the disk writes together, and when. All of it needs the store's lock.
 *
 * A small group spends about as long in transactions, which exclude each other, as it waits for
 * the disk and for its callers to come back. So two small groups may be under way at once. */
#ifndef KVS_STORE_BEHIND_GROUPING_H
#define KVS_STORE_BEHIND_GROUPING_H

#include "store/behind/job.h"

/* When the next group may begin. UINT64_MAX if a park must come first, or other jobs must end. */
uint64_t kvs_next_parks_ns(kvs_tier_queue *tier);

/* Takes that group's jobs, and says whether it `overlaps`. */
void kvs_take_parks(const kvs_tier_queue *tier, kvs_group *group);

/* For a job that was refused room. A group waits neither for another nor for all releases, since
 * that seldom matters, and steady finds would then hold up every write. */
bool kvs_may_find_room_later(const kvs_group *group, const kvs_job *job);

/* Once the group's jobs have ended, or are waiting again. */
void kvs_expect_parks(kvs_tier_queue *tier, const kvs_group *ended);

#endif
