#include "net/dialer.h"

#include <errno.h>

enum {
    BACKOFF_MIN_US = 10000,
    BACKOFF_MAX_US = 1000000,
    CONNECT_LIMIT_US = 2000000, /* leaves room for one lost SYN */
    SHORT_LINK_US = 1000000,
    SHORT_LINK_DOUBLINGS_MAX = 4
};

static const zab_env *env_of(const zab_dialer *dialer)
{
    return zab_loop_env(dialer->self->loop);
}

static void enter(zab_dialer *dialer, zab_dial_stage stage, uint64_t limit_us)
{
    dialer->stage = stage;
    dialer->deadline_us = limit_us == ZAB_NEVER ? ZAB_NEVER : zab_now_us(env_of(dialer)) + limit_us;
}

static void back_off(zab_dialer *dialer)
{
    dialer->restarted = false;
    uint64_t half_us = dialer->backoff_us / 2;
    enter(dialer, ZAB_DIAL_WAITING, half_us + zab_prng_below(&dialer->jitter, half_us));
    dialer->backoff_us = zab_min(2 * dialer->backoff_us, BACKOFF_MAX_US);
}

/* A refusal needs a person. An absent peer is normal, and worth one line once it has lasted. */
static void report(zab_dialer *dialer, int error, const char *cause)
{
    uint64_t now_us = zab_now_us(env_of(dialer));
    bool refused = error == ZAB_EAUTHFAILED;
    if (refused && now_us >= dialer->quiet_until_us) {
        dialer->quiet_until_us = now_us + ZAB_COMPLAINT_GAP_US;
    } else if (!refused && !dialer->outage_logged && dialer->backoff_us == BACKOFF_MAX_US) {
        dialer->outage_logged = true;
    } else {
        return;
    }
    zab_log(env_of(dialer), refused ? ZAB_LOG_WARNING : ZAB_LOG_INFO,
            "no link to member %u at %s port %u: %s", dialer->peer, dialer->endpoint.host,
            dialer->endpoint.port, cause);
}

static void try_next_address(zab_dialer *dialer)
{
    zab_loop *loop = dialer->self->loop;
    zab_loop_drop(loop, &dialer->handler);
    while (dialer->tried < dialer->addresses.count) {
        dialer->handler.fd = zab_socket_dial(&dialer->addresses.list[dialer->tried++]);
        if (dialer->handler.fd >= 0 && zab_loop_watch(loop, &dialer->handler, EPOLLOUT) == ZAB_OK) {
            enter(dialer, ZAB_DIAL_CONNECTING, CONNECT_LIMIT_US);
            return;
        }
        zab_reason why;
        zab_explain_errno(&why, errno, "cannot connect");
        report(dialer, ZAB_EIO, why.text);
        zab_loop_drop(loop, &dialer->handler);
    }
    back_off(dialer);
}

static void resolved(void *arg, const zab_addresses *addresses)
{
    zab_dialer *dialer = arg;
    if (dialer->stage != ZAB_DIAL_RESOLVING) {
        return;
    }
    if (addresses->status != 0) {
        report(dialer, ZAB_EIO, gai_strerror(addresses->status));
    }
    dialer->addresses = *addresses;
    dialer->tried = 0;
    try_next_address(dialer);
}

/* If the connection failed, sending the hello says why. */
static int greet(zab_dialer *dialer, zab_reason *why)
{
    enter(dialer, ZAB_DIAL_GREETING, ZAB_HANDSHAKE_LIMIT_US);
    if (zab_loop_watch(dialer->self->loop, &dialer->handler, EPOLLIN) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_EIO, "cannot watch the connection");
    }
    int error = zab_handshake_start(&dialer->handshake, dialer->self, dialer->peer,
                                    dialer->handler.fd, why);
    return error != ZAB_OK ? error : ZAB_EBUSY;
}

static void socket_ready(void *arg, uint32_t events)
{
    (void)events;
    zab_dialer *dialer = arg;
    const zab_identity *self = dialer->self;
    zab_reason why;
    int error = dialer->stage == ZAB_DIAL_CONNECTING
                    ? greet(dialer, &why)
                    : zab_handshake_step(&dialer->handshake, dialer->handler.fd, &why);
    if (error == ZAB_OK) {
        back_off(dialer);
        self->met(self->arg, dialer->peer, zab_loop_release(self->loop, &dialer->handler), true);
    } else if (error != ZAB_EBUSY) {
        report(dialer, error, why.text);
        try_next_address(dialer);
    }
}

void zab_dialer_init(zab_dialer *dialer, const zab_identity *self, uint32_t peer,
                     zab_resolve_fn *resolve, uint64_t seed)
{
    *dialer = (zab_dialer){
        .self = self,
        .peer = peer,
        .deadline_us = ZAB_NEVER,
        .jitter = {seed},
        .lookup = {.loop = self->loop, .resolve = resolve, .done = resolved, .arg = dialer},
        .handler = {.fd = -1, .ready = socket_ready, .arg = dialer}};
}

void zab_dialer_start(zab_dialer *dialer)
{
    if (dialer->stage != ZAB_DIAL_STOPPED) {
        return;
    }
    bool was_short = zab_now_us(env_of(dialer)) - dialer->stopped_us < SHORT_LINK_US;
    dialer->short_links = was_short ? dialer->short_links + 1 : 0;
    dialer->backoff_us = (uint64_t)BACKOFF_MIN_US
                         << zab_min(dialer->short_links, SHORT_LINK_DOUBLINGS_MAX);
    dialer->outage_logged = false;
    back_off(dialer);
}

void zab_dialer_hurry(zab_dialer *dialer)
{
    dialer->backoff_us = BACKOFF_MIN_US;
    /* A connect may be waiting on a SYN that was lost while the peer was gone. It is given up only
     * once in a round, or a dead first address would keep the others from being tried. */
    bool restart = dialer->stage == ZAB_DIAL_CONNECTING && !dialer->restarted;
    if (dialer->stage == ZAB_DIAL_WAITING || restart) {
        dialer->restarted |= restart;
        zab_loop_drop(dialer->self->loop, &dialer->handler);
        enter(dialer, ZAB_DIAL_WAITING, 0);
    }
}

void zab_dialer_stop(zab_dialer *dialer)
{
    zab_loop_drop(dialer->self->loop, &dialer->handler);
    enter(dialer, ZAB_DIAL_STOPPED, ZAB_NEVER);
    dialer->stopped_us = zab_now_us(env_of(dialer));
}

uint64_t zab_dialer_tick(zab_dialer *dialer, uint64_t now_us)
{
    if (now_us < dialer->deadline_us) {
        return dialer->deadline_us;
    }
    if (dialer->stage == ZAB_DIAL_WAITING) {
        enter(dialer, ZAB_DIAL_RESOLVING, ZAB_NEVER);
        /* One from before a stop may still be running, and then serves this round. */
        if (!dialer->lookup.running) {
            zab_lookup_start(&dialer->lookup, &dialer->endpoint);
        }
    } else {
        report(dialer, ZAB_EIO, "it did not answer in time");
        try_next_address(dialer);
    }
    return dialer->deadline_us;
}

void zab_dialer_close(zab_dialer *dialer)
{
    zab_dialer_stop(dialer);
    zab_lookup_cancel(&dialer->lookup);
}
