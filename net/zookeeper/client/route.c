/* Calls one server after another. The order and the pauses are random, so the clients that lose a
 * server together do not all arrive at the next one together. */
#include "net/zookeeper/client/route.h"

#include <errno.h>

enum { BACKOFF_MIN_US = 10000, BACKOFF_MAX_US = 1000000, SHORT_LINK_US = 100000 };

static size_t present_server(const zab_route *route)
{
    return route->order[(route->calls - 1) % route->servers->count];
}

void zab_route_report(zab_route *route, zab_log_level level, const char *cause)
{
    size_t index = present_server(route);
    const zab_endpoint *server = &route->servers->list[index];
    /* A warning needs a person, so an earlier absence does not hide it. */
    if (route->logged[index] <= level) {
        route->logged[index] = (uint8_t)(level + 1);
        zab_log(zab_loop_env(route->loop), level, "no link to the server at %s port %u: %s",
                server->host, server->port, cause);
    }
}

static void on_ready(void *arg, uint32_t events)
{
    zab_route *route = arg;
    route->readable |= events != EPOLLOUT;
    route->wake(route->arg);
}

void zab_route_init(zab_route *route, zab_loop *loop, const zab_servers *servers,
                    zab_lookup *lookups, uint64_t seed, void (*wake)(void *arg), void *arg)
{
    *route = (zab_route){.loop = loop,
                         .servers = servers,
                         .lookups = lookups,
                         .wake = wake,
                         .arg = arg,
                         .jitter = {seed}};
    for (size_t i = 0; i < servers->count; i++) {
        lookups[i] =
            (zab_lookup){.loop = loop, .resolve = zab_socket_resolve, .done = wake, .arg = arg};
        size_t place = (size_t)zab_prng_below(&route->jitter, i + 1);
        route->order[i] = route->order[place];
        route->order[place] = (uint8_t)i;
    }
}

static bool open_stream(zab_route *route, int fd)
{
    const zab_servers *servers = route->servers;
    if (zab_stream_open(&route->stream, route->loop, fd, on_ready, route) != ZAB_OK) {
        return false;
    }
    const char *host = servers->list[present_server(route)].host;
    if (servers->wrapper != NULL &&
        zab_stream_wrap(&route->stream, servers->wrapper, host) != ZAB_OK) {
        zab_stream_close(&route->stream);
        errno = ENOMEM;
        return false;
    }
    return true;
}

/* One name may stand for a whole ensemble, so its addresses are taken at random too. */
static void call_an_address(zab_route *route, uint64_t now_us)
{
    zab_addresses *left = &route->addresses;
    zab_socket_address *chosen = &left->list[zab_prng_below(&route->jitter, left->count)];
    int fd = zab_socket_dial(chosen);
    *chosen = left->list[--left->count];
    bool opened = fd >= 0 && open_stream(route, fd);
    route->opened_us = now_us;
    route->state = opened ? ZAB_ROUTE_OPEN : ZAB_ROUTE_IDLE;
    if (!opened) {
        zab_reason why;
        zab_explain_errno(&why, errno, "cannot connect");
        zab_route_report(route, ZAB_LOG_INFO, why.text);
    }
}

static void back_off(zab_route *route, uint64_t now_us, uint64_t pause_max_us)
{
    route->backoff_us = zab_min(zab_max(2 * route->backoff_us, BACKOFF_MIN_US),
                                zab_min(pause_max_us, BACKOFF_MAX_US));
    uint64_t half_us = route->backoff_us / 2;
    route->due_us = now_us + half_us + zab_prng_below(&route->jitter, half_us);
    route->round_calls = 0;
}

static void turn_to_next_server(zab_route *route)
{
    route->calls++;
    route->round_calls++;
    route->state = ZAB_ROUTE_RESOLVING;
    size_t index = present_server(route);
    zab_lookup_start(&route->lookups[index], &route->servers->list[index]);
}

uint64_t zab_route_dial(zab_route *route, uint64_t now_us, uint64_t pause_max_us)
{
    while (route->state != ZAB_ROUTE_OPEN && now_us >= route->due_us) {
        if (route->addresses.count > 0) {
            call_an_address(route, now_us);
        } else if (route->state == ZAB_ROUTE_RESOLVING) {
            const zab_lookup *lookup = &route->lookups[present_server(route)];
            if (now_us < zab_lookup_deadline_us(lookup)) {
                return zab_lookup_deadline_us(lookup);
            }
            route->state = ZAB_ROUTE_IDLE;
            route->addresses = lookup->known;
            if (route->addresses.count == 0) {
                zab_route_report(route, ZAB_LOG_INFO, zab_lookup_failure(lookup));
            }
        } else if (route->round_calls == route->servers->count) {
            back_off(route, now_us, pause_max_us);
        } else {
            turn_to_next_server(route);
        }
    }
    return route->due_us;
}

void zab_route_drop(zab_route *route, zab_log_level level, const char *cause)
{
    uint64_t now_us = zab_now_us(zab_loop_env(route->loop));
    if (route->served && now_us - route->opened_us >= SHORT_LINK_US) {
        /* All the clients of a server lose it at once. */
        route->due_us = now_us + zab_prng_below(&route->jitter, BACKOFF_MIN_US);
        route->backoff_us = route->round_calls = route->addresses.count = 0;
        memset(route->logged, 0, sizeof route->logged);
    }
    if (cause != NULL) {
        zab_route_report(route, level, cause);
    }
    zab_stream_close(&route->stream);
    route->state = ZAB_ROUTE_IDLE;
    route->readable = route->served = false;
}

void zab_route_close(zab_route *route)
{
    for (size_t i = 0; i < route->servers->count; i++) {
        zab_lookup_cancel(&route->lookups[i]);
    }
}
