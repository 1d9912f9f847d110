/* A session's way to a server: it calls the servers in a shuffled order, with jittered back-off
 * between rounds, and looks a name up anew each time. If no answer comes at once, it calls the
 * addresses that the name last had. Only the driving thread touches it. */
#ifndef NET_ZOOKEEPER_CLIENT_ROUTE_H
#define NET_ZOOKEEPER_CLIENT_ROUTE_H

#include "net/io/lookup.h"
#include "net/io/stream.h"
#include "net/zookeeper/client/servers.h"
#include "zab/base/prng.h"

typedef enum zab_route_state {
    ZAB_ROUTE_IDLE,      /* between two calls */
    ZAB_ROUTE_RESOLVING, /* waits for the addresses of the present server */
    ZAB_ROUTE_OPEN       /* has a stream, though that may still be connecting */
} zab_route_state;

typedef struct zab_route {
    zab_loop *loop;
    const zab_servers *servers;
    void (*wake)(void *arg); /* zab_route_dial or the stream has something to do */
    void *arg;
    zab_stream stream;
    zab_route_state state;
    bool readable; /* the owner clears it */
    bool served;   /* the owner sets it once the server has proved to work */
    uint64_t opened_us;
    uint64_t due_us; /* of the next call */
    uint64_t backoff_us;
    zab_prng jitter;
    uint8_t order[ZAB_SERVERS_MAX];
    size_t calls;                    /* to servers, so far */
    size_t round_calls;              /* since the last pause */
    zab_lookup *lookups;             /* one for each server */
    zab_addresses addresses;         /* of the present server, and not yet tried */
    uint8_t logged[ZAB_SERVERS_MAX]; /* one more than the highest level in this outage */
} zab_route;

/* `lookups` is room for one for each server. Neither it nor the route may move. */
void zab_route_init(zab_route *route, zab_loop *loop, const zab_servers *servers,
                    zab_lookup *lookups, uint64_t seed, void (*wake)(void *arg), void *arg);
/* For a route that is not open: opens it if a call is due. If not, returns when to come back. The
 * pause between rounds grows to `pause_max_us`. */
uint64_t zab_route_dial(zab_route *route, uint64_t now_us, uint64_t pause_max_us);
/* Logs why the present server will not do, once for each of its outages. */
void zab_route_report(zab_route *route, zab_log_level level, const char *cause);
/* Closes the stream, and reports `cause` unless it is NULL. */
void zab_route_drop(zab_route *route, zab_log_level level, const char *cause);
/* For a route that is not open: abandons its look-ups. */
void zab_route_close(zab_route *route);

#endif
