/* Sets up the route that the flights of one leg share. */
#ifndef KVS_COPY_ROUTE_H
#define KVS_COPY_ROUTE_H

#include "copy/flight.h"

/* For a route with its copier, lane and direction set, and its device entered. It settles how the
 * plan is cut, and makes the lane wait for the event `ready`, if there is one. Without `may_mirror`
 * pinned memory is never staged. Close the route even if this fails. */
kvstow_status kvs_route_open(kvs_route *route, kvs_plan *plan, void *ready, bool may_mirror);
void kvs_route_close(kvs_route *route);

#endif
