/* A numeric host is resolved at once. Any other goes to a thread, which gets the question and gives
 * the answer over a socket pair. The thread touches none of the instance's memory, so it may
 * outlive the instance. */
#include "net/io/lookup.h"

#include "zab/base/thread.h"

#include <dlfcn.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* Before glibc 2.34 these are in libdl. A process without that cannot unload anything. */
#pragma weak dladdr
#pragma weak dlopen

enum {
    /* Long enough for a healthy resolver, so a closed node normally leaves no thread behind. */
    CANCEL_WAIT_MS = 20,
    WAIT_IF_KNOWN_US = 50000,
    WAIT_IF_UNKNOWN_US = 1000000,
    HUNG_US = 30000000 /* by then a resolver has normally given up on all its servers */
};

typedef struct question {
    zab_resolve_fn *resolve;
    zab_endpoint endpoint;
} question;

typedef struct answer {
    int status;
    zab_addresses addresses;
} answer;

static void ask(const question *asked, int flags, answer *given)
{
    memset(given, 0, sizeof *given);
    struct addrinfo *found;
    given->status = asked->resolve(asked->endpoint.host, asked->endpoint.port, flags, &found);
    if (given->status != 0) {
        return;
    }
    zab_addresses *addresses = &given->addresses;
    for (const struct addrinfo *at = found; at != NULL && addresses->count < ZAB_ADDRESSES_MAX;
         at = at->ai_next) {
        zab_socket_address *address = &addresses->list[addresses->count++];
        memcpy(address, at->ai_addr, zab_min(at->ai_addrlen, sizeof *address));
    }
    freeaddrinfo(found);
}

static void remember(zab_lookup *lookup, const answer *given)
{
    lookup->status = given->status;
    if (given->status == 0) {
        lookup->known = given->addresses;
    }
}

static void *answer_on_thread(void *arg)
{
    int fd = (int)(intptr_t)arg;
    question asked;
    if (recv(fd, &asked, sizeof asked, 0) == sizeof asked) {
        answer given;
        ask(&asked, 0, &given);
        (void)send(fd, &given, sizeof given, MSG_NOSIGNAL);
    }
    close(fd);
    return NULL;
}

static void take_answer(void *arg, uint32_t events)
{
    (void)events;
    zab_lookup *lookup = arg;
    answer given;
    if (recv(lookup->handler.fd, &given, sizeof given, MSG_DONTWAIT) != sizeof given) {
        given = (answer){.status = EAI_SYSTEM};
    }
    pthread_join(lookup->thread, NULL);
    zab_loop_drop(lookup->loop, &lookup->handler);
    lookup->running = false;
    remember(lookup, &given);
    lookup->done(lookup->arg);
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
    uint64_t now_us = zab_now_us(zab_loop_env(lookup->loop));
    if (lookup->running && now_us - lookup->started_us < HUNG_US) {
        return;
    }
    zab_lookup_cancel(lookup);
    lookup->started_us = now_us;
    question asked;
    memset(&asked, 0, sizeof asked);
    asked.resolve = lookup->resolve;
    asked.endpoint.port = endpoint->port;
    memcpy(asked.endpoint.host, endpoint->host, strlen(endpoint->host) + 1);
    answer given;
    ask(&asked, AI_NUMERICHOST, &given);
    if (given.status != EAI_NONAME) {
        remember(lookup, &given);
    } else if (!start_thread(lookup, &asked)) {
        lookup->status = EAI_SYSTEM;
    }
}

uint64_t zab_lookup_deadline_us(const zab_lookup *lookup)
{
    if (!lookup->running) {
        return 0;
    }
    return lookup->started_us + (lookup->known.count > 0 ? WAIT_IF_KNOWN_US : WAIT_IF_UNKNOWN_US);
}

const char *zab_lookup_failure(const zab_lookup *lookup)
{
    return lookup->running ? "its name was not found in time" : gai_strerror(lookup->status);
}

/* An abandoned thread will return into this code, so the shared object that holds it, which may be
 * a host's plug-in, must never be unloaded. */
static void stay_loaded(void)
{
    static const char in_this_object = 0;
    Dl_info object;
    if (dladdr != NULL && dlopen != NULL && dladdr(&in_this_object, &object) != 0) {
        (void)dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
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
        stay_loaded();
        pthread_detach(lookup->thread);
    }
    zab_loop_drop(lookup->loop, &lookup->handler);
    lookup->running = false;
}
