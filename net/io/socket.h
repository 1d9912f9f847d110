/* Listening, accepting and dialling. Every socket is non-blocking and close-on-exec, and every
 * connection has TCP_NODELAY. */
#ifndef NET_IO_SOCKET_H
#define NET_IO_SOCKET_H

#include "net/io/loop.h"

#include <netdb.h>

typedef union zab_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} zab_socket_address;

/* getaddrinfo for TCP, with its result. Blocks unless `flags` has AI_NUMERICHOST. */
int zab_socket_resolve(const char *host, uint16_t port, int flags, struct addrinfo **addresses);

enum { ZAB_PORT_SOCKETS_MAX = 8 }; /* further addresses of a name are ignored */

/* The sockets that listen on one port. */
typedef struct zab_port {
    size_t count;
    int fds[ZAB_PORT_SOCKETS_MAX];
} zab_port;

/* Listens on every address of `host` that this machine has. As in Java, "0.0.0.0" and "::" both
 * take both families. Blocks while it looks up the host. Any thread.
 * Errors: ZAB_EINVAL (no such host, or not this machine), ZAB_EINUSE, ZAB_EIO, ZAB_ENOMEM. */
int zab_port_open(const char *host, uint16_t number, zab_port *port, zab_reason *why);
void zab_port_close(zab_port *port);

/* Starts to connect. Returns the socket, or -1 with errno set. */
int zab_socket_dial(const zab_socket_address *address);

/* The port at the other end, or 0 if the connection is gone. */
uint16_t zab_socket_peer_port(int fd);

/* An IPv6 address, or an IPv4 one mapped into it, and then a big-endian port. */
enum { ZAB_PACKED_ADDRESS_SIZE = 18 };

typedef struct zab_packed_address {
    uint8_t bytes[ZAB_PACKED_ADDRESS_SIZE];
} zab_packed_address;

typedef struct zab_address_text {
    char text[INET6_ADDRSTRLEN + sizeof " port 65535"];
} zab_address_text;

/* The address of this end of the socket, or zeros. */
zab_socket_address zab_socket_own_address(int fd);
/* Packs a listener's address. A wildcard gives way to this end of the connection `fd`. */
zab_packed_address zab_address_pack(const zab_socket_address *listener, int fd);
zab_socket_address zab_address_unpack(const zab_packed_address *address);
zab_address_text zab_address_format(const zab_packed_address *address);

/* Takes over `fd`. `address` is numeric, and plain IPv4 even on a dual-stack socket. */
typedef void zab_accept_fn(void *arg, int fd, const char *address);

/* Accepts a bounded number of connections in each turn. When descriptors or memory run out, it logs
 * that once and tries again at intervals. */
typedef struct zab_acceptor {
    zab_loop *loop;
    zab_handler handlers[ZAB_PORT_SOCKETS_MAX];
    size_t count;
    zab_hook retry;
    uint64_t retry_us;
    bool starved;
    zab_accept_fn *accepted;
    void *arg;
} zab_acceptor;

/* Takes over the sockets of `port`. Never fails. */
void zab_acceptor_start(zab_acceptor *acceptor, zab_loop *loop, const zab_port *port,
                        zab_accept_fn *accepted, void *arg);
/* Not from `accepted`. */
void zab_acceptor_close(zab_acceptor *acceptor);

#endif
