/* A simulated network that behaves as TCP does and keeps every duty of <zab/transport.h>. It has no
 * thread and wakes nobody: the caller moves the clock and runs a member when zab_sim_net_due_us
 * says so. The same seed and calls give the same events.
 *
 * A link comes up a while after both members are open, name each other and pass in both directions.
 * Each end learns of UP and DOWN at its own time. Ids run from 1 to ZAB_MEMBERS_MAX. */
#ifndef TEST_KIT_SIM_NET_H
#define TEST_KIT_SIM_NET_H

#include <zab/transport.h>

typedef struct zab_sim_net zab_sim_net;

/* Each delay is drawn evenly from its range, ends included. */
typedef struct zab_sim_delays {
    uint64_t message_min_us;
    uint64_t message_max_us;
    uint64_t connect_min_us;
    uint64_t connect_max_us;
} zab_sim_delays;

/* What is wrong with a pair's links for good, in both directions. Zero means that nothing is. */
typedef struct zab_sim_shape {
    uint64_t bytes_per_s; /* a message that takes long is preceded by ZAB_LINK_PROGRESS */
    /* Each period begins with a silence, in which nothing passes and nothing is lost. */
    uint64_t silent_us;
    uint64_t silent_every_us;
    uint64_t reset_every_us; /* as by zab_sim_net_break */
} zab_sim_shape;

typedef struct zab_sim_net_options {
    const zab_env *env; /* its `now_us` is the network's clock */
    uint64_t seed;
    zab_sim_delays delays; /* all zero: 100 to 500 us for a message, 1 to 10 ms to connect */
    /* Optional taps, which must not call the network: a message that was put on a link, and an
     * event that member `id` took. */
    void (*on_send)(void *arg, uint32_t from, uint32_t to, zab_bytes message);
    void (*on_event)(void *arg, uint32_t id, const zab_link_event *event);
    /* Optional: answers the function of this name in member `id`'s transport. */
    bool (*observer_only)(void *arg, uint32_t id, uint32_t peer);
    void *arg;
} zab_sim_net_options;

/* Errors: ZAB_EINVAL, ZAB_ENOMEM. */
int zab_sim_net_open(const zab_sim_net_options *options, zab_sim_net **net);
/* After every transport has been closed. NULL is ignored. */
void zab_sim_net_close(zab_sim_net *net);

/* Fills in the transport of member `id`. Its `close` is the death of a process: what it sent still
 * arrives, and then DOWN. After that the id may join again. Errors: ZAB_EINVAL, ZAB_EINUSE. */
int zab_sim_net_join(zab_sim_net *net, uint32_t id, zab_transport *transport);

/* When member `id` should next take events, or ZAB_NEVER. It may be early, but is never late, and
 * lies in the future once `next` has returned false. Any call on the network may change it. */
uint64_t zab_sim_net_due_us(const zab_sim_net *net, uint32_t id);

/* For what is sent or dialled from now on. */
void zab_sim_net_set_delays(zab_sim_net *net, zab_sim_delays delays);

/* Blocks or unblocks one direction, across links and restarts. Data stalls, and arrives late if the
 * link outlasts the block. A close does not get through: the far end stays half-open until it
 * resets or a new link replaces the old. */
void zab_sim_net_block(zab_sim_net *net, uint32_t from, uint32_t to, bool blocked);

/* For what is sent from now on, across links and restarts. The periods begin now. */
void zab_sim_net_shape(zab_sim_net *net, uint32_t a, uint32_t b, zab_sim_shape shape);

/* Flips one bit of the next message of at least `min_bytes`, after `on_send` has seen it. With 0
 * it calls that off. */
void zab_sim_net_flip(zab_sim_net *net, uint32_t from, uint32_t to, size_t min_bytes);

/* The bytes that were sent and have not been taken. */
size_t zab_sim_net_backlog_bytes(const zab_sim_net *net, uint32_t from, uint32_t to);

/* Ends the link, if one stands. In each direction, messages in flight are lost from some point. */
void zab_sim_net_break(zab_sim_net *net, uint32_t a, uint32_t b);

/* A power loss: as breaking all of the member's links, but its peers hear nothing. Its transport is
 * dead from now on, and must still be closed. */
void zab_sim_net_vanish(zab_sim_net *net, uint32_t id);

#endif
