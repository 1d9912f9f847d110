#include "net/peer/acceptor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct peer_caller {
    zab_link link;
    zab_peer_acceptor *acceptor;
    zab_handler handler;
    zab_handshake handshake;
    uint64_t deadline_us;
    char address[INET6_ADDRSTRLEN];
} peer_caller;

static void dismiss(zab_peer_acceptor *acceptor, peer_caller *caller)
{
    zab_list_remove(&acceptor->callers, &caller->link);
    zab_loop_drop(acceptor->self->loop, &caller->handler);
    zab_free(zab_loop_env(acceptor->self->loop), caller);
}

static void refuse(zab_peer_acceptor *acceptor, peer_caller *caller, const char *cause)
{
    const zab_env *env = zab_loop_env(acceptor->self->loop);
    uint64_t now_us = zab_now_us(env);
    if (now_us >= acceptor->quiet_until_us) {
        acceptor->quiet_until_us = now_us + ZAB_COMPLAINT_GAP_US;
        zab_log(env, ZAB_LOG_WARNING, "refused a peer connection from %s: %s", caller->address,
                cause);
    }
    dismiss(acceptor, caller);
}

static void caller_ready(void *arg, uint32_t events)
{
    (void)events;
    peer_caller *caller = arg;
    const zab_identity *self = caller->acceptor->self;
    zab_reason why;
    int error = zab_handshake_step(&caller->handshake, caller->handler.fd, &why);
    if (error == ZAB_OK) {
        int fd = zab_loop_release(self->loop, &caller->handler);
        self->met(self->arg, &caller->handshake, fd);
    }
    if (error == ZAB_EAUTHFAILED) {
        refuse(caller->acceptor, caller, why.text);
    } else if (error != ZAB_EBUSY) {
        dismiss(caller->acceptor, caller);
    }
}

static void make_room(zab_peer_acceptor *acceptor, const char *address)
{
    size_t all = 0;
    size_t alike = 0;
    peer_caller *oldest = NULL;
    peer_caller *oldest_alike = NULL;
    for (zab_link *link = acceptor->callers.last; link != NULL; link = link->previous) {
        oldest = ZAB_ITEM(link, peer_caller, link);
        all++;
        if (strcmp(oldest->address, address) == 0) {
            oldest_alike = oldest;
            alike++;
        }
    }
    if (alike >= ZAB_ADDRESS_CALLERS_MAX || all >= ZAB_CALLERS_MAX) {
        refuse(acceptor, alike >= ZAB_ADDRESS_CALLERS_MAX ? oldest_alike : oldest,
               "too many connections have not finished their handshake");
    }
}

static void admit(void *arg, int fd, const char *address)
{
    zab_peer_acceptor *acceptor = arg;
    const zab_env *env = zab_loop_env(acceptor->self->loop);
    make_room(acceptor, address);
    peer_caller *caller = zab_alloc(env, sizeof *caller);
    if (caller == NULL) {
        close(fd);
        return;
    }
    *caller = (peer_caller){.acceptor = acceptor,
                            .handler = {.fd = fd, .ready = caller_ready, .arg = caller},
                            .deadline_us = zab_now_us(env) + ZAB_HANDSHAKE_LIMIT_US};
    (void)snprintf(caller->address, sizeof caller->address, "%s", address);
    zab_list_append(&acceptor->callers, &caller->link);
    if (zab_handshake_start(&caller->handshake, acceptor->self, 0, fd, NULL) != ZAB_OK ||
        zab_loop_watch(acceptor->self->loop, &caller->handler, EPOLLIN) != ZAB_OK) {
        dismiss(acceptor, caller);
    }
}

void zab_peer_acceptor_start(zab_peer_acceptor *acceptor, const zab_identity *self, int fd)
{
    *acceptor = (zab_peer_acceptor){.self = self};
    zab_acceptor_start(&acceptor->acceptor, self->loop, fd, admit, acceptor);
}

uint64_t zab_peer_acceptor_tick(zab_peer_acceptor *acceptor, uint64_t now_us)
{
    while (acceptor->callers.first != NULL) {
        peer_caller *oldest = ZAB_ITEM(acceptor->callers.first, peer_caller, link);
        if (now_us < oldest->deadline_us) {
            return oldest->deadline_us;
        }
        refuse(acceptor, oldest, "it did not finish the handshake in time");
    }
    return ZAB_NEVER;
}

void zab_peer_acceptor_close(zab_peer_acceptor *acceptor)
{
    while (acceptor->callers.first != NULL) {
        dismiss(acceptor, ZAB_ITEM(acceptor->callers.first, peer_caller, link));
    }
    zab_acceptor_close(&acceptor->acceptor);
}
