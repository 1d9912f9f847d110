/* Name look-ups that never block the loop. Each runs on a thread of its own, which shares only a
 * socket with its owner, so a slow one delays no other and can be abandoned.
 *
 * A look-up keeps the last addresses that it found. Its owner waits a moment for a fresh answer and
 * then calls those, so a resolver that fails, hangs or is slow keeps nobody from a known host. */
#ifndef NET_IO_LOOKUP_H
#define NET_IO_LOOKUP_H

#include "net/io/endpoint.h"
#include "net/io/socket.h"

#include <pthread.h>

enum { ZAB_ADDRESSES_MAX = 16 }; /* of one name; the rest are ignored */

/* zab_socket_resolve, or a test's stand-in. */
typedef int zab_resolve_fn(const char *host, uint16_t port, int flags, struct addrinfo **addresses);

typedef struct zab_addresses {
    size_t count;
    zab_socket_address list[ZAB_ADDRESSES_MAX];
} zab_addresses;

/* For one endpoint. The owner sets the first four fields, and zeroes the rest. */
typedef struct zab_lookup {
    zab_loop *loop;
    zab_resolve_fn *resolve;
    void (*done)(void *arg); /* called from the loop when a running look-up ends */
    void *arg;
    zab_addresses known; /* the last that were found */
    int status;          /* getaddrinfo's, for the last look-up that ended */
    bool running;
    uint64_t started_us;
    zab_handler handler;
    pthread_t thread;
} zab_lookup;

/* Looks the name up anew, unless that is under way. A numeric host, or a failure to start, leaves
 * nothing running. */
void zab_lookup_start(zab_lookup *lookup, const zab_endpoint *endpoint);
/* Until when the answer is worth waiting for; 0 if no look-up is running. */
uint64_t zab_lookup_deadline_us(const zab_lookup *lookup);
/* Why `known` is empty. */
const char *zab_lookup_failure(const zab_lookup *lookup);
/* Abandons the look-up, if one is running. */
void zab_lookup_cancel(zab_lookup *lookup);

#endif
