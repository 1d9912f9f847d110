/* The answerer is the counterpart of the dialer. It takes the connections that arrive at the peer
 * port, answers their handshakes, and passes on those whose callers prove that they are members. */
#ifndef NET_PEER_ANSWERER_H
#define NET_PEER_ANSWERER_H

#include "net/io/socket.h"
#include "net/peer/handshake.h"

/* Bounds on the callers that have not yet proved themselves, in all and from one address. A new
 * caller displaces the oldest, so idle connections cannot keep a member out. An address that has
 * reached its bound displaces only its own callers. */
enum { ZAB_CALLERS_MAX = 128, ZAB_ADDRESS_CALLERS_MAX = 64 };

typedef struct zab_answerer {
    const zab_local_peer *self;
    zab_acceptor acceptor; /* of new connections, on the listening socket */
    zab_list callers;      /* oldest first */
    uint64_t quiet_until_us;
} zab_answerer;

/* Takes over the sockets of `port`. */
void zab_answerer_start(zab_answerer *answerer, const zab_local_peer *self, const zab_port *port);
/* Drops the callers that took too long. Returns the next deadline. */
uint64_t zab_answerer_tick(zab_answerer *answerer, uint64_t now_us);
void zab_answerer_close(zab_answerer *answerer);

#endif
