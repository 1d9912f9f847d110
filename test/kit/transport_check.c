/* Puts three transports through traffic, resets, changes of peers and restarts. */
#include "test/kit/transport_trial.h"
#include "zab/base/codec.h"
#include "zab/base/crc32c.h"

#include <inttypes.h>

#undef zab_check_transport

enum { ATTEMPTS = 3, QUIET_STEPS = 100, SMALL_BYTES = 64 };

static void send_small(zab_transport_trial *t, zab_party *self, uint32_t to)
{
    zab_party_send(t, self, to, SMALL_BYTES);
    zab_party_flush(t, self);
}

static void stay_quiet(zab_transport_trial *t)
{
    for (int i = 0; i < QUIET_STEPS && !t->trial.failed; i++) {
        zab_party_step_all(t);
    }
}

/* Two members, as they were at some moment. */
typedef struct pair {
    zab_party *a;
    zab_party *b;
    uint32_t a_ups;
    uint32_t b_ups;
} pair;

static pair pair_of(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    zab_party *parties = t->parties;
    return (pair){&parties[a], &parties[b], parties[a].views[b].ups, parties[b].views[a].ups};
}

static bool a_lost_link(pair p)
{
    return !p.a->views[p.b->id].up || p.a->views[p.b->id].ups != p.a_ups;
}

static bool b_lost_link(pair p)
{
    return a_lost_link((pair){p.b, p.a, p.b_ups, p.a_ups});
}

static bool are_linked(pair p)
{
    return p.a->views[p.b->id].own_link != 0 && p.b->views[p.a->id].own_link != 0;
}

static bool is_delivered_or_lost(pair p)
{
    const zab_link_view *from = &p.a->views[p.b->id];
    const zab_link_view *to = &p.b->views[p.a->id];
    return a_lost_link(p) || b_lost_link(p) ||
           (to->peer_link == from->own_link && to->received == from->sent);
}

static bool a_has_stopped(pair p)
{
    return p.a->deaf;
}

/* `missing` says what it means if `holds` never does. */
static void await(zab_transport_trial *t, bool (*holds)(pair), pair p, const char *duty,
                  const char *missing)
{
    zab_deadline deadline = zab_trial_deadline(&t->trial);
    while (zab_trial_goes_on(&t->trial, deadline) && !holds(p)) {
        zab_party_step_all(t);
    }
    if (t->trial.failed || holds(p)) {
        return;
    }
    for (zab_party *self = &t->parties[1]; self <= &t->parties[ZAB_TRIAL_MEMBERS]; self++) {
        if (t->trial.drive == NULL && !self->due && zab_party_take(t, self)) {
            ZAB_BROKE(&t->trial, ZAB_DUTY_WAKE_FOR_EVENT,
                      "an event waited for member %" PRIu32 ", which was not woken", self->id);
        }
    }
    ZAB_BROKE(&t->trial, duty, "between %" PRIu32 " and %" PRIu32 ", %s", p.a->id, p.b->id,
              missing);
}

static pair await_link(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    await(t, are_linked, pair_of(t, a, b), ZAB_DUTY_DIAL, "no link came up");
    return pair_of(t, a, b);
}

/* Sends `count` messages with sizes in the range. A link may end, but not every time. */
static void deliver(zab_transport_trial *t, uint32_t from, uint32_t to, int count, size_t min_bytes,
                    size_t max_bytes)
{
    for (int attempt = 0; attempt < ATTEMPTS && !t->trial.failed; attempt++) {
        pair p = await_link(t, from, to);
        for (int i = 0; i < count; i++) {
            size_t spread = (max_bytes - min_bytes) >> zab_prng_below(&t->trial.prng, 18);
            zab_party_send(t, p.a, to,
                           min_bytes + (size_t)zab_prng_below(&t->trial.prng, spread + 1));
        }
        zab_party_flush(t, p.a);
        await(t, is_delivered_or_lost, p, ZAB_DUTY_WHOLE,
              "a message never came, yet the link stood");
        if (!a_lost_link(p) && !b_lost_link(p)) {
            return;
        }
    }
    ZAB_BROKE(&t->trial, ZAB_DUTY_WHOLE,
              "the link from %" PRIu32 " to %" PRIu32 " ended each time that it was to carry "
              "messages of up to %zu bytes, which is within ZAB_MESSAGE_MAX",
              from, to, max_bytes);
}

static pair converse(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    deliver(t, a, b, 2, SMALL_BYTES, SMALL_BYTES);
    deliver(t, b, a, 2, SMALL_BYTES, SMALL_BYTES);
    return pair_of(t, a, b);
}

/* `b` need not hear that `a` has left their link: the library would give up on its silence. */
static void relink(zab_transport_trial *t, pair p)
{
    stay_quiet(t);
    if (!b_lost_link(p)) {
        zab_party_reset(t, p.b, p.a->id);
    }
    converse(t, p.a->id, p.b->id);
}

static uint32_t third(uint32_t a, uint32_t b)
{
    return 1 + 2 + 3 - a - b;
}

static void check_reset(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    pair p = converse(t, a, b);
    zab_party_reset(t, p.a, b);
    await(t, a_lost_link, p, ZAB_DUTY_RESET, "no DOWN followed a reset");
    relink(t, p);
}

/* Sends at each moment at which a message could slip from one link into the next. */
static void check_late_sends(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    pair p = converse(t, a, b);
    p.a->deaf = true;
    zab_party_reset(t, p.b, a);
    send_small(t, p.b, a);
    stay_quiet(t);
    send_small(t, p.a, b);
    stay_quiet(t);
    pair next = pair_of(t, a, b);
    bool next_stands = b_lost_link(p) && !b_lost_link(next);
    zab_party_reset(t, p.a, b);
    stay_quiet(t);
    if (next_stands && b_lost_link(next)) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_RESET,
                  "member %" PRIu32 "'s reset ended a link whose UP it had not taken", a);
    }
    zab_party_listen(p.a, ZAB_LINK_DOWN);
    await(t, a_has_stopped, p, ZAB_DUTY_RESET, "no DOWN followed a reset");
    stay_quiet(t);
    send_small(t, p.a, b);
    zab_party_listen(p.a, 0);
    relink(t, p);
}

static void check_lending(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    pair p = converse(t, a, b);
    zab_party_listen(p.a, ZAB_LINK_MESSAGE);
    send_small(t, p.b, a);
    await(t, a_has_stopped, p, ZAB_DUTY_WHOLE, "a message never came");
    zab_bytes lent = t->trial.failed ? (zab_bytes){NULL, 0} : p.a->last.message;
    uint32_t crc = zab_crc32c(0, lent.data, lent.size);
    zab_party_send(t, p.b, a, 1 << 16);
    zab_party_flush(t, p.b);
    send_small(t, p.a, b);
    stay_quiet(t);
    zab_party_reset(t, p.a, b);
    zab_party_name_peers(t, p.a, b);
    stay_quiet(t);
    zab_party_name_peers(t, p.a, 0);
    if (!t->trial.failed && crc != zab_crc32c(0, lent.data, lent.size)) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_LEND,
                  "a message that member %" PRIu32 " held changed before its next `next`", a);
    }
    zab_party_listen(p.a, 0);
    relink(t, p);
}

/* More than any socket buffers, and less than ZAB_BACKLOG_MAX. */
static void check_slow_peer(zab_transport_trial *t)
{
    pair p = converse(t, 1, 2);
    p.b->deaf = true;
    for (int i = 0; i < 16; i++) {
        zab_party_send(t, p.a, 2, 1 << 20);
        zab_party_flush(t, p.a);
    }
    converse(t, 1, 3);
    zab_party_listen(p.b, 0);
    converse(t, 1, 2);
}

static void check_unnaming(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    pair p = converse(t, a, b);
    pair other = converse(t, a, third(a, b));
    zab_party_name_peers(t, p.a, b);
    await(t, a_lost_link, p, ZAB_DUTY_SET_PEERS, "the link outlasted the naming of its peer");
    stay_quiet(t);
    if (a_lost_link(other)) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_SET_PEERS,
                  "member %" PRIu32 " lost its link to a peer that it still named", a);
    }
    if (p.a->views[b].ups != p.a_ups) {
        ZAB_BROKE(&t->trial, ZAB_DUTY_SET_PEERS,
                  "member %" PRIu32 " got a new link to %" PRIu32 ", which it no longer named", a,
                  b);
    }
    zab_party_name_peers(t, p.a, 0);
    relink(t, p);
}

static void check_restart(zab_transport_trial *t, uint32_t a, uint32_t b)
{
    if (t->parties[a].transport.close != NULL) {
        pair p = converse(t, a, b);
        pair other = converse(t, a, third(a, b));
        zab_party_close(t, p.a);
        send_small(t, p.b, a);
        zab_party_open(t, a);
        relink(t, p);
        relink(t, other);
    }
}

static void run(zab_trial *trial)
{
    static void (*const checks[])(zab_transport_trial *, uint32_t, uint32_t) = {
        check_reset, check_late_sends, check_lending, check_unnaming, check_restart};
    zab_transport_trial *t = (zab_transport_trial *)trial;
    for (size_t i = 0; i < ZAB_MESSAGE_MAX; i += 8) {
        zab_store_u64(trial->scratch + i, zab_prng_next(&trial->prng));
    }
    for (uint32_t id = 1; id <= ZAB_TRIAL_MEMBERS; id++) {
        zab_party_open(t, id);
    }
    for (uint32_t id = 1; id <= ZAB_TRIAL_MEMBERS; id++) {
        deliver(t, id, id % ZAB_TRIAL_MEMBERS + 1, 100, ZAB_TRIAL_HEAD_BYTES, 1 << 18);
        deliver(t, id % ZAB_TRIAL_MEMBERS + 1, id, 100, ZAB_TRIAL_HEAD_BYTES, 1 << 18);
    }
    deliver(t, 1, 2, 1, ZAB_MESSAGE_MAX, ZAB_MESSAGE_MAX);
    check_slow_peer(t);
    /* From both ends, since often only one of them dials. */
    for (size_t i = 0; i < 2 * ZAB_COUNT_OF(checks) && !trial->failed; i++) {
        checks[i / 2](t, i % 2 == 0 ? 1 : 3, 2);
    }
    for (uint32_t id = 1; id <= ZAB_TRIAL_MEMBERS; id++) {
        zab_party_close(t, &t->parties[id]);
    }
}

int zab_check_transport(const zab_transport_check *check, zab_verdict *verdict)
{
    zab_verdict unused;
    verdict = verdict != NULL ? verdict : &unused;
    *verdict = (zab_verdict){0};
    zab_transport_check own;
    int error = zab_options_copy(&own, sizeof own, check, "zab_transport_check", &verdict->seen);
    if (error != ZAB_OK) {
        return error;
    }
    if (own.open == NULL) {
        return ZAB_FAIL(&verdict->seen, ZAB_EINVAL, "the check needs `open`");
    }
    zab_trial *trial;
    error = zab_trial_new(own.env, sizeof(zab_transport_trial), ZAB_MESSAGE_MAX, &trial,
                          &verdict->seen);
    if (error != ZAB_OK) {
        return error;
    }
    ((zab_transport_trial *)trial)->check = own;
    trial->drive = own.drive;
    trial->arg = own.arg;
    trial->no_blocking = ZAB_DUTY_NEVER_BLOCK;
    return zab_trial_run(trial, run, own.patience_ms, verdict);
}

int zab_check_transport_sized(size_t size, const zab_transport_check *check, zab_verdict *verdict)
{
    zab_verdict own;
    int error = zab_check_transport(check, &own);
    zab_output_copy(verdict, size, &own, sizeof own);
    return error;
}
