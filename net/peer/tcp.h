/* The TCP transport. Of each pair, the higher id dials the link. While the lower has none it
 * "knocks": it dials, proves itself and hangs up, and the higher then dials without waiting out its
 * back-off, and at the knocker's own address if need be. So two members link if either knows where
 * the other is. net/peer/admission.h says who gets a link. After the handshake, each message is a
 * 32-bit length, the checksum of that length, and that many bytes, which the driver checks. With a
 * secret, all of that travels in sealed frames (net/peer/seal.h). */
#ifndef NET_PEER_TCP_H
#define NET_PEER_TCP_H

#include "net/io/lookup.h"
#include "net/peer/keyring.h"

#include <zab/transport.h>
#include <zab/wrapper.h>

typedef struct zab_tcp_options {
    zab_loop *loop; /* outlives the transport */
    uint32_t id;
    const char *host; /* where to listen */
    uint16_t port;
    zab_secrets secrets;
    const zab_wrapper *wrapper; /* or NULL; outlives the transport */
    zab_resolve_fn *resolve;    /* for peers' names; default zab_socket_resolve */
} zab_tcp_options;

/* Opens the port and fills in `transport`, which belongs to the loop's thread and gives the loop's
 * work a turn for every event. Errors: those of zab_port_open. */
int zab_tcp_open(const zab_tcp_options *options, zab_transport *transport, zab_reason *why);

#endif
