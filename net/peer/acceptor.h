/* The peer port: answers the handshakes of callers, and passes on those that prove themselves. */
#ifndef NET_PEER_ACCEPTOR_H
#define NET_PEER_ACCEPTOR_H

#include "net/io/socket.h"
#include "net/peer/handshake.h"

/* Callers that are not yet proven. A new one displaces the oldest, so the door never stays shut;
 * and one address can displace only its own once it has its share. */
enum { ZAB_CALLERS_MAX = 128, ZAB_ADDRESS_CALLERS_MAX = 64 };

typedef struct zab_peer_acceptor {
    const zab_identity *self;
    zab_acceptor acceptor;
    zab_list callers; /* oldest first */
    uint64_t quiet_until_us;
} zab_peer_acceptor;

/* Takes over the listening socket `fd`. */
void zab_peer_acceptor_start(zab_peer_acceptor *acceptor, const zab_identity *self, int fd);
/* Drops the callers that took too long. Returns the next deadline. */
uint64_t zab_peer_acceptor_tick(zab_peer_acceptor *acceptor, uint64_t now_us);
void zab_peer_acceptor_close(zab_peer_acceptor *acceptor);

#endif
