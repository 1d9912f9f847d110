/* The dialer's stages: it waits, looks the name up, connects and shakes hands. A call that fails or
 * takes too long leads on to another, so a peer that comes back is found again. */
#include "net/peer/dialer.h"

#include <errno.h>
#include <string.h>

enum {
    BACKOFF_MIN_US = 10000,
    BACKOFF_MAX_US = 1000000,
    CONNECT_LIMIT_US = 2000000, /* leaves room for one lost SYN */
    BRIEF_CONNECT_LIMIT_US = 200000,
    BRIEF_OUTAGE_US = 4000000,
    TIP_AFTER_US = 2000000, /* so that a hiccup does not lead around a proxy that the host chose */
    SHORT_LINK_US = 100000,
    SHORT_LINK_DOUBLINGS_MAX = 4
};

static void enter(zab_dialer *dialer, zab_dial_stage stage, uint64_t limit_us)
{
    dialer->stage = stage;
    dialer->deadline_us =
        limit_us == ZAB_NEVER ? ZAB_NEVER : zab_now_us(dialer->self->env) + limit_us;
}

static void hang_up(zab_dialer *dialer)
{
    zab_wrap_close(&dialer->handshake.wrap);
    zab_loop_drop(dialer->self->loop, &dialer->handler);
}

static void back_off(zab_dialer *dialer)
{
    dialer->restarted = false;
    uint64_t half_us = dialer->backoff_us / 2;
    enter(dialer, ZAB_DIAL_WAITING, half_us + zab_prng_below(&dialer->jitter, half_us));
    dialer->backoff_us = zab_min(dialer->backoff_us + dialer->backoff_us / 4, BACKOFF_MAX_US);
}

/* A refusal needs a person. An absent peer is normal, and worth one line once it has lasted. */
static void report(zab_dialer *dialer, int error, const char *cause)
{
    uint64_t now_us = zab_now_us(dialer->self->env);
    bool refused = error == ZAB_EAUTHFAILED;
    bool has_lasted = !refused && !dialer->outage_logged && dialer->backoff_us == BACKOFF_MAX_US;
    if (has_lasted) {
        dialer->outage_logged = true;
    } else if (!refused || !zab_may_complain(&dialer->quiet_until_us, now_us)) {
        return;
    }
    zab_log(dialer->self->env, refused ? ZAB_LOG_WARNING : ZAB_LOG_INFO,
            "no link to member %u at %s port %u: %s", zab_member_number(dialer->peer),
            dialer->endpoint.host, dialer->endpoint.port, cause);
}

/* The kernel repeats a lost SYN only after a second. Early in an outage it is quicker to give up a
 * connect that takes far longer than the last one, and make another. */
static uint64_t connect_limit_us(const zab_dialer *dialer)
{
    bool is_early = dialer->called_us - dialer->started_us < BRIEF_OUTAGE_US;
    bool must_be_sure = dialer->vacancy == ZAB_VACANCY_CHECKING || dialer->ends_with_tip;
    if (!is_early || must_be_sure || dialer->connect_us == ZAB_NEVER) {
        return CONNECT_LIMIT_US;
    }
    return zab_min(BRIEF_CONNECT_LIMIT_US + 2 * dialer->connect_us, CONNECT_LIMIT_US);
}

static void try_next_address(zab_dialer *dialer)
{
    zab_loop *loop = dialer->self->loop;
    hang_up(dialer);
    while (dialer->tried < dialer->addresses.count) {
        dialer->handler.fd = zab_socket_dial(&dialer->addresses.list[dialer->tried++]);
        if (dialer->handler.fd >= 0 && zab_loop_watch(loop, &dialer->handler, EPOLLOUT) == ZAB_OK) {
            dialer->called_us = zab_now_us(dialer->self->env);
            enter(dialer, ZAB_DIAL_CONNECTING, connect_limit_us(dialer));
            return;
        }
        zab_reason why;
        zab_explain_errno(&why, errno, "cannot connect");
        report(dialer, ZAB_EIO, why.text);
        zab_loop_drop(loop, &dialer->handler);
    }
    if (dialer->vacancy == ZAB_VACANCY_CHECKING) {
        dialer->vacancy = ZAB_VACANCY_FOUND;
    }
    back_off(dialer);
}

/* A tip serves one round. Returns whether it names an address that the round did not have. */
static bool add_tip(zab_dialer *dialer)
{
    zab_addresses *addresses = &dialer->addresses;
    bool is_news = dialer->told.any.sa_family != AF_UNSPEC && addresses->count < ZAB_ADDRESSES_MAX;
    for (size_t i = 0; i < addresses->count; i++) {
        is_news &= memcmp(&addresses->list[i].v6, &dialer->told.v6, sizeof dialer->told.v6) != 0;
    }
    if (is_news) {
        addresses->list[addresses->count++] = dialer->told;
    }
    dialer->told.any.sa_family = AF_UNSPEC;
    return is_news;
}

static void try_known_addresses(zab_dialer *dialer)
{
    dialer->addresses = dialer->lookup.known;
    dialer->tried = 0;
    if (dialer->addresses.count == 0) {
        report(dialer, ZAB_EIO, zab_lookup_failure(&dialer->lookup));
    }
    dialer->ends_with_tip = add_tip(dialer);
    try_next_address(dialer);
}

/* An answer that comes too late for its round serves the next. */
static void resolved(void *arg)
{
    zab_dialer *dialer = arg;
    if (dialer->stage == ZAB_DIAL_RESOLVING) {
        try_known_addresses(dialer);
    }
}

static void begin_round(zab_dialer *dialer)
{
    if (dialer->vacancy == ZAB_VACANCY_ASKED) {
        dialer->vacancy = ZAB_VACANCY_CHECKING;
    }
    zab_lookup_start(&dialer->lookup, &dialer->endpoint);
    dialer->stage = ZAB_DIAL_RESOLVING;
    dialer->deadline_us = zab_lookup_deadline_us(&dialer->lookup);
}

/* If the connection failed, sending the hello says why. */
static int greet(zab_dialer *dialer, zab_reason *why)
{
    enter(dialer, ZAB_DIAL_GREETING, ZAB_HANDSHAKE_LIMIT_US);
    int error = zab_handshake_start(&dialer->handshake, dialer->self, dialer->peer,
                                    dialer->handler.fd, dialer->endpoint.host, why);
    if (error != ZAB_OK) {
        return error;
    }
    dialer->connect_us = zab_now_us(dialer->self->env) - dialer->called_us;
    return ZAB_EBUSY;
}

static void socket_ready(void *arg, uint32_t events)
{
    (void)events;
    zab_dialer *dialer = arg;
    const zab_local_peer *self = dialer->self;
    zab_reason why;
    int error = dialer->stage == ZAB_DIAL_CONNECTING
                    ? greet(dialer, &why)
                    : zab_handshake_step(&dialer->handshake, dialer->handler.fd, &why);
    uint32_t awaited = zab_handshake_events(&dialer->handshake);
    if (error == ZAB_EBUSY && zab_loop_watch(self->loop, &dialer->handler, awaited) != ZAB_OK) {
        error = ZAB_FAIL(&why, ZAB_EIO, "cannot watch the connection");
    }
    if (error == ZAB_OK) {
        zab_handshake finished = dialer->handshake;
        dialer->handshake.wrap = NULL;
        dialer->vacancy = ZAB_VACANCY_UNASKED;
        back_off(dialer);
        self->met(self->arg, &finished, zab_loop_release(self->loop, &dialer->handler));
    } else if (error != ZAB_EBUSY) {
        report(dialer, error, why.text);
        try_next_address(dialer);
    }
}

void zab_dialer_init(zab_dialer *dialer, const zab_local_peer *self, uint32_t peer,
                     zab_resolve_fn *resolve, uint64_t seed)
{
    *dialer = (zab_dialer){
        .self = self,
        .peer = peer,
        .deadline_us = ZAB_NEVER,
        .connect_us = ZAB_NEVER,
        .jitter = {seed},
        .lookup = {.loop = self->loop, .resolve = resolve, .done = resolved, .arg = dialer},
        .handler = {.fd = -1, .ready = socket_ready, .arg = dialer}};
}

void zab_dialer_aim(zab_dialer *dialer, const zab_endpoint *endpoint)
{
    bool is_same = endpoint->port == dialer->endpoint.port &&
                   strcmp(endpoint->host, dialer->endpoint.host) == 0;
    if (is_same) {
        return;
    }
    dialer->endpoint = *endpoint;
    dialer->vacancy = ZAB_VACANCY_UNASKED;
    zab_lookup_cancel(&dialer->lookup);
    dialer->lookup.known.count = 0;
}

void zab_dialer_take_tip(zab_dialer *dialer, const zab_packed_address *address)
{
    if (zab_now_us(dialer->self->env) - dialer->started_us >= TIP_AFTER_US) {
        dialer->told = zab_address_unpack(address);
    }
}

void zab_dialer_start(zab_dialer *dialer)
{
    if (dialer->stage != ZAB_DIAL_STOPPED) {
        return;
    }
    dialer->started_us = zab_now_us(dialer->self->env);
    bool was_short = dialer->started_us - dialer->stopped_us < SHORT_LINK_US;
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

bool zab_dialer_check_vacancy(zab_dialer *dialer)
{
    if (dialer->vacancy == ZAB_VACANCY_UNASKED) {
        dialer->vacancy = ZAB_VACANCY_ASKED;
    }
    if (dialer->vacancy == ZAB_VACANCY_ASKED) {
        zab_dialer_hurry(dialer);
    }
    return dialer->vacancy == ZAB_VACANCY_FOUND;
}

void zab_dialer_stop(zab_dialer *dialer)
{
    dialer->vacancy = ZAB_VACANCY_UNASKED;
    dialer->told.any.sa_family = AF_UNSPEC;
    hang_up(dialer);
    enter(dialer, ZAB_DIAL_STOPPED, ZAB_NEVER);
    dialer->stopped_us = zab_now_us(dialer->self->env);
}

static void give_up_call(zab_dialer *dialer)
{
    /* A port that takes the connection and then says nothing is a paused process, not a vacancy. */
    if (dialer->stage == ZAB_DIAL_GREETING) {
        dialer->vacancy = ZAB_VACANCY_UNASKED;
        dialer->addresses.count -= dialer->ends_with_tip;
        dialer->ends_with_tip = false;
    }
    report(dialer, ZAB_EIO, "it did not answer in time");
    try_next_address(dialer);
}

uint64_t zab_dialer_tick(zab_dialer *dialer, uint64_t now_us)
{
    if (now_us >= dialer->deadline_us && dialer->stage == ZAB_DIAL_WAITING) {
        begin_round(dialer);
    }
    if (now_us < dialer->deadline_us) {
        return dialer->deadline_us;
    }
    if (dialer->stage == ZAB_DIAL_RESOLVING) {
        try_known_addresses(dialer);
    } else {
        give_up_call(dialer);
    }
    return dialer->deadline_us;
}

void zab_dialer_close(zab_dialer *dialer)
{
    zab_dialer_stop(dialer);
    zab_lookup_cancel(&dialer->lookup);
}
