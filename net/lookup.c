#include "net/lookup.h"

#include "zab/base/thread.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

/* Long enough for a healthy resolver, so that a closed node normally leaves no thread behind. */
enum { CANCEL_WAIT_MS = 20 };

typedef struct question {
    zab_resolve_fn *resolve;
    zab_endpoint endpoint;
} question;

static void answer(const question *asked, int flags, zab_addresses *addresses)
{
    memset(addresses, 0, sizeof *addresses);
    struct addrinfo *found;
    addresses->status = asked->resolve(asked->endpoint.host, asked->endpoint.port, flags, &found);
    if (addresses->status != 0) {
        return;
    }
    for (const struct addrinfo *at = found; at != NULL && addresses->count < ZAB_ADDRESSES_MAX;
         at = at->ai_next) {
        addresses->list[addresses->count++] = zab_socket_address_of(at);
    }
    freeaddrinfo(found);
}

static void *answer_on_thread(void *arg)
{
    int fd = (int)(intptr_t)arg;
    question asked;
    if (recv(fd, &asked, sizeof asked, 0) == sizeof asked) {
        zab_addresses addresses;
        answer(&asked, 0, &addresses);
        (void)send(fd, &addresses, sizeof addresses, MSG_NOSIGNAL);
    }
    close(fd);
    return NULL;
}

static void take_answer(void *arg, uint32_t events)
{
    (void)events;
    zab_lookup *lookup = arg;
    zab_addresses addresses;
    if (recv(lookup->handler.fd, &addresses, sizeof addresses, MSG_DONTWAIT) != sizeof addresses) {
        addresses = (zab_addresses){.status = EAI_SYSTEM};
    }
    pthread_join(lookup->thread, NULL);
    zab_loop_drop(lookup->loop, &lookup->handler);
    lookup->running = false;
    lookup->done(lookup->arg, &addresses);
}

static bool start_thread(zab_lookup *lookup, const question *asked)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
        return false;
    }
    lookup->handler = (zab_handler){.fd = fds[0], .ready = take_answer, .arg = lookup};
    /* The descriptor goes by value: the thread may outlive all of the instance's memory. */
    union {
        intptr_t fd;
        void *pointer;
    } arg = {.fd = fds[1]};
    lookup->running = send(fds[0], asked, sizeof *asked, MSG_NOSIGNAL) == sizeof *asked &&
                      zab_loop_watch(lookup->loop, &lookup->handler, EPOLLIN) == ZAB_OK &&
                      zab_thread_start(&lookup->thread, answer_on_thread, arg.pointer) == 0;
    if (!lookup->running) {
        zab_loop_drop(lookup->loop, &lookup->handler);
        close(fds[1]);
    }
    return lookup->running;
}

void zab_lookup_start(zab_lookup *lookup, const zab_endpoint *endpoint)
{
    question asked;
    memset(&asked, 0, sizeof asked);
    asked.resolve = lookup->resolve;
    asked.endpoint.port = endpoint->port;
    memcpy(asked.endpoint.host, endpoint->host, strlen(endpoint->host) + 1);
    zab_addresses addresses;
    answer(&asked, AI_NUMERICHOST, &addresses);
    if (addresses.status == EAI_NONAME) {
        if (start_thread(lookup, &asked)) {
            return;
        }
        addresses.status = EAI_SYSTEM;
    }
    lookup->done(lookup->arg, &addresses);
}

void zab_lookup_cancel(zab_lookup *lookup)
{
    if (!lookup->running) {
        return;
    }
    struct pollfd answered = {.fd = lookup->handler.fd, .events = POLLIN};
    if (poll(&answered, 1, CANCEL_WAIT_MS) == 1) {
        pthread_join(lookup->thread, NULL);
    } else {
        pthread_detach(lookup->thread);
    }
    zab_loop_drop(lookup->loop, &lookup->handler);
    lookup->running = false;
}
