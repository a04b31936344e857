/* Sets up the route that the flights of one leg share. */
#ifndef KVS_COPY_ROUTE_H
#define KVS_COPY_ROUTE_H

#include "copy/flight.h"

/* For a route with its copier, lane and direction set, and its device entered. It settles how the
 * plan is cut, and makes the lane wait for the event `ready`, if there is one. Without `may_mirror`
 * pinned memory is never staged. Close the route even if this fails. */
kvstow_status kvs_route_open(kvs_route *route, kvs_plan *plan, void *ready, bool may_mirror);
void kvs_route_close(kvs_route *route);

/* Whether a kernel can encode this view's rows. It loads the kernel and takes its buffers if need
 * be, so the answer stays true. The view is one of an open fence's. */
bool kvs_copier_can_encode(kvstow_copier *copier, const kvs_view *view);

/* Loads the kernel of a device that a fence has opened, and takes all its buffers, as far as that
 * works. Both hold the runtime's lock, and would else hold up the engine during the first copies.
 */
void kvs_copier_prepare_kernel(kvstow_copier *copier, uint32_t device);

#endif
