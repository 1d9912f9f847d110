/* Name look-ups that never block the loop. Each runs on a thread of its own, which shares only a
 * socket with its owner, so a slow one delays no other and can be abandoned. */
#ifndef NET_LOOKUP_H
#define NET_LOOKUP_H

#include "net/members.h"
#include "net/socket.h"

#include <pthread.h>

enum { ZAB_ADDRESSES_MAX = 16 }; /* of one name; the rest are ignored */

/* zab_socket_resolve, or a test's stand-in. */
typedef int zab_resolve_fn(const char *host, uint16_t port, int flags, struct addrinfo **addresses);

typedef struct zab_addresses {
    int status; /* getaddrinfo's */
    size_t count;
    zab_socket_address list[ZAB_ADDRESSES_MAX];
} zab_addresses;

/* The owner sets the first four fields, and zeroes the rest. */
typedef struct zab_lookup {
    zab_loop *loop;
    zab_resolve_fn *resolve;
    void (*done)(void *arg, const zab_addresses *addresses);
    void *arg;
    bool running;
    zab_handler handler;
    pthread_t thread;
} zab_lookup;

/* Calls `done` once: at once for a numeric host or a failure to start, else from the loop. */
void zab_lookup_start(zab_lookup *lookup, const zab_endpoint *endpoint);
/* Abandons the look-up, if one is running. */
void zab_lookup_cancel(zab_lookup *lookup);

#endif
