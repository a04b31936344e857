/* What a request to each of the server's routes does to its slots. */
#ifndef KVS_SERVE_ROUTES_H
#define KVS_SERVE_ROUTES_H

typedef enum kvs_route {
    KVS_ROUTE_HARMLESS, /* It touches no slot. */
    KVS_ROUTE_CHAT,
    KVS_ROUTE_MESSAGES,
    KVS_ROUTE_RESPONSES,
    KVS_ROUTE_COMPLETION,
    KVS_ROUTE_INFILL,
    KVS_ROUTE_SLOT_ACTION,
    KVS_ROUTE_ADAPTERS,
    KVS_ROUTE_UNKNOWN /* It may use any slot. */
} kvs_route;

/* `path` is decoded, and has neither the API's prefix nor a query. */
kvs_route kvs_route_of(const char *method, const char *path);

#endif
