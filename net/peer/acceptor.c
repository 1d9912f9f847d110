#include "net/peer/acceptor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct gate_caller {
    zab_link link;
    zab_gate *gate;
    zab_handler handler;
    zab_handshake handshake;
    uint64_t deadline_us;
    char address[INET6_ADDRSTRLEN];
} gate_caller;

static void dismiss(zab_gate *gate, gate_caller *caller)
{
    zab_list_remove(&gate->callers, &caller->link);
    zab_loop_drop(gate->self->loop, &caller->handler);
    zab_free(zab_loop_env(gate->self->loop), caller);
}

static void refuse(zab_gate *gate, gate_caller *caller, const char *cause)
{
    const zab_env *env = zab_loop_env(gate->self->loop);
    uint64_t now_us = zab_now_us(env);
    if (now_us >= gate->quiet_until_us) {
        gate->quiet_until_us = now_us + ZAB_COMPLAINT_GAP_US;
        zab_log(env, ZAB_LOG_WARNING, "refused a peer connection from %s: %s", caller->address,
                cause);
    }
    dismiss(gate, caller);
}

static void caller_ready(void *arg, uint32_t events)
{
    (void)events;
    gate_caller *caller = arg;
    const zab_identity *self = caller->gate->self;
    zab_reason why;
    int error = zab_handshake_step(&caller->handshake, caller->handler.fd, &why);
    if (error == ZAB_OK) {
        int fd = zab_loop_release(self->loop, &caller->handler);
        self->met(self->arg, &caller->handshake, fd);
    }
    if (error == ZAB_EAUTHFAILED) {
        refuse(caller->gate, caller, why.text);
    } else if (error != ZAB_EBUSY) {
        dismiss(caller->gate, caller);
    }
}

static void make_room(zab_gate *gate, const char *address)
{
    size_t all = 0;
    size_t alike = 0;
    gate_caller *oldest = NULL;
    gate_caller *oldest_alike = NULL;
    for (zab_link *link = gate->callers.last; link != NULL; link = link->previous) {
        oldest = ZAB_ITEM(link, gate_caller, link);
        all++;
        if (strcmp(oldest->address, address) == 0) {
            oldest_alike = oldest;
            alike++;
        }
    }
    if (alike >= ZAB_ADDRESS_CALLERS_MAX || all >= ZAB_CALLERS_MAX) {
        refuse(gate, alike >= ZAB_ADDRESS_CALLERS_MAX ? oldest_alike : oldest,
               "too many connections have not finished their handshake");
    }
}

static void admit(void *arg, int fd, const char *address)
{
    zab_gate *gate = arg;
    const zab_env *env = zab_loop_env(gate->self->loop);
    make_room(gate, address);
    gate_caller *caller = zab_alloc(env, sizeof *caller);
    if (caller == NULL) {
        close(fd);
        return;
    }
    *caller = (gate_caller){.gate = gate,
                            .handler = {.fd = fd, .ready = caller_ready, .arg = caller},
                            .deadline_us = zab_now_us(env) + ZAB_HANDSHAKE_LIMIT_US};
    (void)snprintf(caller->address, sizeof caller->address, "%s", address);
    zab_list_append(&gate->callers, &caller->link);
    if (zab_handshake_start(&caller->handshake, gate->self, 0, fd, NULL) != ZAB_OK ||
        zab_loop_watch(gate->self->loop, &caller->handler, EPOLLIN) != ZAB_OK) {
        dismiss(gate, caller);
    }
}

void zab_gate_start(zab_gate *gate, const zab_identity *self, int fd)
{
    *gate = (zab_gate){.self = self};
    zab_acceptor_start(&gate->acceptor, self->loop, fd, admit, gate);
}

uint64_t zab_gate_tick(zab_gate *gate, uint64_t now_us)
{
    while (gate->callers.first != NULL) {
        gate_caller *oldest = ZAB_ITEM(gate->callers.first, gate_caller, link);
        if (now_us < oldest->deadline_us) {
            return oldest->deadline_us;
        }
        refuse(gate, oldest, "it did not finish the handshake in time");
    }
    return ZAB_NEVER;
}

void zab_gate_close(zab_gate *gate)
{
    while (gate->callers.first != NULL) {
        dismiss(gate, ZAB_ITEM(gate->callers.first, gate_caller, link));
    }
    zab_acceptor_close(&gate->acceptor);
}
