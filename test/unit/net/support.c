/* Ports and other plumbing for the tests of net/, all on loopback. */
#include "test/unit/net/support.h"

#include <errno.h>
#include <unistd.h>

enum { PORT_FIRST = 10000, PORT_BLOCKS = 600, BLOCK_PORTS = 32 };

uint64_t test_clock_us(void)
{
    zab_env env;
    (void)zab_env_init(&env, NULL, NULL);
    return zab_now_us(&env);
}

static bool can_listen(const char *host, uint16_t port)
{
    zab_port sockets = {0};
    int error = zab_port_open(host, port, &sockets, NULL);
    zab_port_close(&sockets);
    return error == ZAB_OK;
}

int test_listen(uint16_t port)
{
    zab_port sockets;
    assert_ok(zab_port_open("127.0.0.1", port, &sockets, NULL));
    return sockets.fds[0];
}

uint16_t test_free_port(void)
{
    /* Each process starts in a block of its own, so that tests can run side by side. */
    static int taken;
    for (int i = 0; i < PORT_BLOCKS; i++) {
        uint16_t port = (uint16_t)(PORT_FIRST + getpid() % PORT_BLOCKS * BLOCK_PORTS + taken++);
        if (can_listen("127.0.0.1", port) && (!test_has_ipv6() || can_listen("::1", port))) {
            return port;
        }
    }
    ck_abort_msg("no free port");
    return 0;
}

bool test_has_ipv6(void)
{
    return can_listen("::1", 0);
}

int test_connect(const char *host, uint16_t port)
{
    struct addrinfo *address;
    ck_assert_int_eq(zab_socket_resolve(host, port, AI_NUMERICHOST, &address), 0);
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(fd, address->ai_addr, address->ai_addrlen), 0);
    freeaddrinfo(address);
    return fd;
}

bool test_is_closed(int fd)
{
    char discarded[4096];
    ssize_t got = recv(fd, discarded, sizeof discarded, MSG_DONTWAIT);
    return got == 0 || (got < 0 && errno != EAGAIN);
}
