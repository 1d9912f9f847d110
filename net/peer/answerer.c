/* Keeps each caller from its connection until the end of its handshake. Callers are bounded in
 * number and in time, so strangers can use up neither descriptors nor memory. */
#include "net/peer/answerer.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct peer_caller {
    zab_link link;
    zab_answerer *answerer;
    zab_handler handler;
    zab_handshake handshake;
    uint64_t deadline_us;
    char address[INET6_ADDRSTRLEN];
} peer_caller;

static void dismiss(zab_answerer *answerer, peer_caller *caller)
{
    zab_list_remove(&answerer->callers, &caller->link);
    zab_wrap_close(&caller->handshake.wrap);
    zab_loop_drop(answerer->self->loop, &caller->handler);
    zab_free(answerer->self->env, caller);
}

static void refuse(zab_answerer *answerer, peer_caller *caller, const char *cause)
{
    const zab_env *env = answerer->self->env;
    if (zab_may_complain(&answerer->quiet_until_us, zab_now_us(env))) {
        zab_log(env, ZAB_LOG_WARNING, "refused a peer connection from %s: %s", caller->address,
                cause);
    }
    dismiss(answerer, caller);
}

static void caller_ready(void *arg, uint32_t events)
{
    (void)events;
    peer_caller *caller = arg;
    const zab_local_peer *self = caller->answerer->self;
    zab_reason why;
    int error = zab_handshake_step(&caller->handshake, caller->handler.fd, &why);
    uint32_t awaited = zab_handshake_events(&caller->handshake);
    if (error == ZAB_EBUSY && zab_loop_watch(self->loop, &caller->handler, awaited) != ZAB_OK) {
        error = ZAB_EIO;
    }
    if (error == ZAB_OK) {
        int fd = zab_loop_release(self->loop, &caller->handler);
        self->met(self->arg, &caller->handshake, fd);
        caller->handshake.wrap = NULL;
    }
    if (error == ZAB_EAUTHFAILED) {
        refuse(caller->answerer, caller, why.text);
    } else if (error != ZAB_EBUSY) {
        dismiss(caller->answerer, caller);
    }
}

static void make_room(zab_answerer *answerer, const char *address)
{
    size_t all = 0;
    size_t alike = 0;
    peer_caller *oldest = NULL;
    peer_caller *oldest_alike = NULL;
    for (zab_link *link = answerer->callers.last; link != NULL; link = link->previous) {
        oldest = ZAB_ITEM(link, peer_caller, link);
        all++;
        if (strcmp(oldest->address, address) == 0) {
            oldest_alike = oldest;
            alike++;
        }
    }
    if (alike >= ZAB_ADDRESS_CALLERS_MAX || all >= ZAB_CALLERS_MAX) {
        refuse(answerer, alike >= ZAB_ADDRESS_CALLERS_MAX ? oldest_alike : oldest,
               "too many connections have not finished their handshake");
    }
}

static void admit(void *arg, int fd, const char *address)
{
    zab_answerer *answerer = arg;
    const zab_env *env = answerer->self->env;
    make_room(answerer, address);
    peer_caller *caller = zab_alloc(env, sizeof *caller);
    if (caller == NULL) {
        close(fd);
        return;
    }
    *caller = (peer_caller){.answerer = answerer,
                            .handler = {.fd = fd, .ready = caller_ready, .arg = caller},
                            .deadline_us = zab_now_us(env) + ZAB_HANDSHAKE_LIMIT_US};
    (void)snprintf(caller->address, sizeof caller->address, "%s", address);
    zab_list_append(&answerer->callers, &caller->link);
    if (zab_handshake_start(&caller->handshake, answerer->self, 0, fd, NULL, NULL) != ZAB_OK ||
        zab_loop_watch(answerer->self->loop, &caller->handler,
                       zab_handshake_events(&caller->handshake)) != ZAB_OK) {
        dismiss(answerer, caller);
    }
}

void zab_answerer_start(zab_answerer *answerer, const zab_local_peer *self, const zab_port *port)
{
    *answerer = (zab_answerer){.self = self};
    zab_acceptor_start(&answerer->acceptor, self->loop, port, admit, answerer);
}

uint64_t zab_answerer_tick(zab_answerer *answerer, uint64_t now_us)
{
    while (answerer->callers.first != NULL) {
        peer_caller *oldest = ZAB_ITEM(answerer->callers.first, peer_caller, link);
        if (now_us < oldest->deadline_us) {
            return oldest->deadline_us;
        }
        refuse(answerer, oldest, "it did not finish the handshake in time");
    }
    return ZAB_NEVER;
}

void zab_answerer_close(zab_answerer *answerer)
{
    while (answerer->callers.first != NULL) {
        dismiss(answerer, ZAB_ITEM(answerer->callers.first, peer_caller, link));
    }
    zab_acceptor_close(&answerer->acceptor);
}
