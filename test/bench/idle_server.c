/* A server that does no work: it answers the load generator's getData and setData at once, with
 * replies of the true size. Its rate is the most that the kernel and the generator allow. */
#include "test/bench/link.h"
#include "test/bench/measure.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { EVENTS_MAX = 256, LINKS_MAX = 1024, TIMEOUT_MS = 40000 };

static void answer(link_state *link, zab_reader request)
{
    static char value[VALUE_BYTES];
    static uint8_t stat[STAT_BYTES];
    if (value[0] == 0) {
        memset(value, FILL, sizeof value);
        zab_store_u32(stat + STAT_SIZE_OFFSET, VALUE_BYTES);
    }
    zab_buf *output = &link->output;
    size_t start = zab_begin_sized(output);
    zab_put_u32(output, zab_get_u32(&request)); /* the xid, or a handshake's version */
    if (link->session == 0) {
        zab_put_u32(output, TIMEOUT_MS);
        zab_put_u64(output, ++link->session);
        zab_put_bytes(output, link->password, sizeof link->password);
    } else {
        zab_put_u64(output, 0);
        zab_put_u32(output, 0);
        if (zab_get_u32(&request) == OP_GET_DATA) {
            zab_put_bytes(output, value, sizeof value);
        }
        zab_put_raw(output, stat, sizeof stat);
    }
    zab_end_sized(output, start);
}

static void serve(link_state *link)
{
    bool open = link_read(link);
    for (zab_reader request; open && link_take_frame(link, &request);) {
        answer(link, request);
    }
    if (!open || !link_write(link)) {
        link_close(link);
    }
}

static void watch(int poller, int fd)
{
    if (fd < 0 || fd >= LINKS_MAX ||
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) != 0) {
        errx(1, "cannot take a connection");
    }
}

int main(int argc, char **argv)
{
    static link_state links[LINKS_MAX]; /* by descriptor */
    static zab_env env;
    if (argc != 2) {
        errx(2, "usage: idle_server PORT");
    }
    zab_env_init(&env, NULL, NULL);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, LINKS_MAX) != 0) {
        err(1, "cannot listen");
    }
    warnx("listening");
    int poller = epoll_create1(0);
    watch(poller, listener);
    for (;;) {
        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(poller, events, EVENTS_MAX, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd != listener) {
                serve(&links[events[i].data.fd]);
                continue;
            }
            int fd = accept(listener, NULL, NULL);
            watch(poller, fd);
            links[fd] = (link_state){.socket = fd, .input.env = &env, .output.env = &env};
        }
    }
}
