/* The system calls that listen, accept and dial, and the forms of a socket's address. Only the
 * look-up of a name can block. */
#include "net/io/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 16, ACCEPT_RETRY_US = 100000 };

int zab_socket_resolve(const char *host, uint16_t port, int flags, struct addrinfo **addresses)
{
    char service[sizeof "65535"];
    (void)snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV};
    *addresses = NULL;
    return getaddrinfo(host, service, &hints, addresses);
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

/* Accepted sockets inherit the options. A dialling one has SO_REUSEADDR so that the port it happens
 * to get cannot keep a member on the same machine from starting. */
static int open_socket(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        if (family == AF_INET6) {
            set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
        }
    }
    return fd;
}

static int give_up(int fd)
{
    int number = errno;
    close(fd);
    errno = number;
    return -1;
}

static int listen_at(const struct addrinfo *address)
{
    int fd = open_socket(address->ai_family);
    if (fd >= 0 &&
        (bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0)) {
        return give_up(fd);
    }
    return fd;
}

static bool is_elsewhere(int number)
{
    return number == EADDRNOTAVAIL || number == EAFNOSUPPORT;
}

/* A hosts file may give one address twice. */
static bool is_repeated(const struct addrinfo *first, const struct addrinfo *address)
{
    for (const struct addrinfo *at = first; at != address; at = at->ai_next) {
        if (at->ai_addrlen == address->ai_addrlen &&
            memcmp(at->ai_addr, address->ai_addr, at->ai_addrlen) == 0) {
            return true;
        }
    }
    return false;
}

/* Returns 0, or the errno for which no socket is left open. */
static int listen_at_all(const struct addrinfo *addresses, zab_port *port)
{
    port->count = 0;
    for (const struct addrinfo *at = addresses; at != NULL && port->count < ZAB_PORT_SOCKETS_MAX;
         at = at->ai_next) {
        if (is_repeated(addresses, at)) {
            continue;
        }
        int fd = listen_at(at);
        int number = errno;
        if (fd >= 0) {
            port->fds[port->count++] = fd;
        } else if (!is_elsewhere(number)) {
            zab_port_close(port);
            return number;
        }
    }
    return port->count > 0 ? 0 : EADDRNOTAVAIL;
}

void zab_port_close(zab_port *port)
{
    while (port->count > 0) {
        close(port->fds[--port->count]);
    }
}

static int open_port(const char *host, uint16_t port, zab_port *sockets, zab_reason *why)
{
    struct addrinfo *addresses;
    int status = zab_socket_resolve(host, port, 0, &addresses);
    if (status != 0) {
        int error = status == EAI_SYSTEM ? ZAB_EIO : ZAB_EINVAL;
        return ZAB_FAIL(why, status == EAI_MEMORY ? ZAB_ENOMEM : error,
                        "cannot resolve \"%s\" to listen on it: %s", host, gai_strerror(status));
    }
    int number = listen_at_all(addresses, sockets);
    freeaddrinfo(addresses);
    if (number == 0) {
        return ZAB_OK;
    }
    if (number == EADDRNOTAVAIL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "cannot listen on %s: not an address of this machine",
                        host);
    }
    zab_explain_errno(why, number, "cannot listen on %s port %u", host, port);
    if (number == EADDRINUSE && why != NULL) {
        return ZAB_FAIL(why, ZAB_EINUSE,
                        "%s, by a running server or by a forked child that has outlived one",
                        why->text);
    }
    return number == EADDRINUSE ? ZAB_EINUSE : ZAB_EIO;
}

int zab_port_open(const char *host, uint16_t number, zab_port *port, zab_reason *why)
{
    /* One IPv6 socket takes both families. If there is none to be had, IPv4's says why. */
    bool is_any = strcmp(host, "0.0.0.0") == 0;
    int error = is_any ? open_port("::", number, port, NULL) : ZAB_EINVAL;
    return error == ZAB_OK ? ZAB_OK : open_port(host, number, port, why);
}

int zab_socket_dial(const zab_socket_address *address)
{
    int fd = open_socket(address->any.sa_family);
    if (fd >= 0 && connect(fd, &address->any, sizeof *address) != 0 && errno != EINPROGRESS) {
        return give_up(fd);
    }
    return fd;
}

/* An IPv4 address is mapped into IPv6, so that both kinds can be handled alike. */
static struct sockaddr_in6 as_ipv6(const zab_socket_address *address)
{
    if (address->any.sa_family != AF_INET) {
        return address->v6;
    }
    struct sockaddr_in6 mapped = {.sin6_port = address->v4.sin_port};
    memset(&mapped.sin6_addr.s6_addr[10], 0xff, 2);
    memcpy(&mapped.sin6_addr.s6_addr[12], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return mapped;
}

uint16_t zab_socket_peer_port(int fd)
{
    zab_socket_address address = {.v6 = {0}};
    (void)getpeername(fd, &address.any, &(socklen_t){sizeof address});
    return ntohs(as_ipv6(&address).sin6_port);
}

static void format_host(struct in6_addr host, char text[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(&host)) {
        inet_ntop(AF_INET, &host.s6_addr[12], text, INET6_ADDRSTRLEN);
    } else {
        inet_ntop(AF_INET6, &host, text, INET6_ADDRSTRLEN);
    }
}

zab_socket_address zab_socket_own_address(int fd)
{
    zab_socket_address address = {.v6 = {0}};
    (void)getsockname(fd, &address.any, &(socklen_t){sizeof address});
    return address;
}

static bool is_wildcard(const zab_socket_address *address)
{
    if (address->any.sa_family == AF_INET) {
        return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
    }
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

zab_packed_address zab_address_pack(const zab_socket_address *listener, int fd)
{
    zab_socket_address own = is_wildcard(listener) ? zab_socket_own_address(fd) : *listener;
    struct in6_addr host = as_ipv6(&own).sin6_addr;
    in_port_t port = as_ipv6(listener).sin6_port;
    zab_packed_address packed;
    memcpy(packed.bytes, &host, sizeof host);
    memcpy(packed.bytes + sizeof host, &port, sizeof port);
    return packed;
}

zab_socket_address zab_address_unpack(const zab_packed_address *address)
{
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    memcpy(&v6.sin6_addr, address->bytes, sizeof v6.sin6_addr);
    memcpy(&v6.sin6_port, address->bytes + sizeof v6.sin6_addr, sizeof v6.sin6_port);
    if (!IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
        return (zab_socket_address){.v6 = v6};
    }
    zab_socket_address plain = {.v6 = {0}};
    plain.v4.sin_family = AF_INET;
    plain.v4.sin_port = v6.sin6_port;
    memcpy(&plain.v4.sin_addr, &v6.sin6_addr.s6_addr[12], sizeof plain.v4.sin_addr);
    return plain;
}

zab_address_text zab_address_format(const zab_packed_address *address)
{
    struct in6_addr host;
    memcpy(&host, address->bytes, sizeof host);
    const uint8_t *port = address->bytes + sizeof host;
    char text[INET6_ADDRSTRLEN];
    format_host(host, text);
    zab_address_text result;
    (void)snprintf(result.text, sizeof result.text, "%s port %d", text, port[0] << 8 | port[1]);
    return result;
}

static int watch_all(zab_acceptor *acceptor, uint32_t events)
{
    int error = ZAB_OK;
    for (size_t i = 0; i < acceptor->count && error == ZAB_OK; i++) {
        error = zab_loop_watch(acceptor->loop, &acceptor->handlers[i], events);
    }
    return error;
}

/* Stops watching the listening sockets for a while. One stays readable for as long as a connection
 * cannot be accepted, so the loop would spin. */
static void rest(zab_acceptor *acceptor, int number)
{
    const zab_env *env = zab_loop_env(acceptor->loop);
    if (!acceptor->starved) {
        zab_reason why;
        zab_explain_errno(&why, number, "cannot accept connections for now");
        zab_log(env, ZAB_LOG_WARNING, "%s", why.text);
    }
    acceptor->starved = true;
    acceptor->retry_us = zab_now_us(env) + ACCEPT_RETRY_US;
    (void)watch_all(acceptor, 0);
    zab_loop_add_hook(acceptor->loop, &acceptor->retry);
}

static uint64_t resume(void *arg, uint64_t now_us)
{
    zab_acceptor *acceptor = arg;
    if (now_us < acceptor->retry_us) {
        return acceptor->retry_us;
    }
    if (watch_all(acceptor, EPOLLIN) != ZAB_OK) {
        rest(acceptor, errno);
        return acceptor->retry_us;
    }
    zab_loop_remove_hook(acceptor->loop, &acceptor->retry);
    return ZAB_NEVER;
}

/* Returns false if the acceptor must rest. */
static bool accept_at(zab_acceptor *acceptor, int listener)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        zab_socket_address address = {.v6 = {0}};
        socklen_t size = sizeof address;
        int fd = accept4(listener, &address.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            char text[INET6_ADDRSTRLEN];
            format_host(as_ipv6(&address).sin6_addr, text);
            acceptor->accepted(acceptor->arg, fd, text);
        } else if (errno == EAGAIN) {
            acceptor->starved = false;
            return true;
        } else if (errno != ECONNABORTED) {
            return false;
        }
    }
    return true;
}

/* A port seldom has more than one socket, so all are tried whichever is ready. */
static void accept_some(void *arg, uint32_t events)
{
    (void)events;
    zab_acceptor *acceptor = arg;
    for (size_t i = 0; i < acceptor->count; i++) {
        if (!accept_at(acceptor, acceptor->handlers[i].fd)) {
            rest(acceptor, errno);
            return;
        }
    }
}

void zab_acceptor_start(zab_acceptor *acceptor, zab_loop *loop, const zab_port *port,
                        zab_accept_fn *accepted, void *arg)
{
    *acceptor = (zab_acceptor){.loop = loop,
                               .count = port->count,
                               .retry = {.run = resume, .arg = acceptor},
                               .accepted = accepted,
                               .arg = arg};
    for (size_t i = 0; i < port->count; i++) {
        acceptor->handlers[i] =
            (zab_handler){.fd = port->fds[i], .ready = accept_some, .arg = acceptor};
    }
    (void)resume(acceptor, 0);
}

void zab_acceptor_close(zab_acceptor *acceptor)
{
    zab_loop_remove_hook(acceptor->loop, &acceptor->retry);
    for (size_t i = 0; i < acceptor->count; i++) {
        zab_loop_drop(acceptor->loop, &acceptor->handlers[i]);
    }
}
