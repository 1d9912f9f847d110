/* Claims under faults. Every member stands for election, and makes up to two more claims of a
 * family that the seed picks. No two that exclude each other may be held at one instant, paused
 * members included; tokens rise; a deposed holder is fenced; an expired one keeps others out for
 * its lock delay; and in the end all are served. */
#include "test/sim/clients.h"

#include <inttypes.h>

#define ELECTION "/app/leader"
#define FOLDER "/c"

static const zab_claim_kind families[] = {ZAB_CLAIM_LOCK,    ZAB_CLAIM_WRITE,  ZAB_CLAIM_WRITE,
                                          ZAB_CLAIM_PERMIT,  ZAB_CLAIM_PERMIT, ZAB_CLAIM_MEMBER,
                                          ZAB_CLAIM_BARRIER, ZAB_CLAIM_BARRIER};

static claims *claims_of(const sim *s)
{
    return &((clients *)s->work)->claims;
}

static zab_claim_kind family(const sim *s)
{
    return families[s->config.seed % ZAB_COUNT_OF(families)];
}

static uint32_t count_of(const sim *s)
{
    uint32_t count = 1 + (uint32_t)(s->config.seed / ZAB_COUNT_OF(families) % 3);
    return family(s) == ZAB_CLAIM_BARRIER ? count + 1 : count;
}

/* One seed in three has lock delays. Scripts use seed 0. */
uint32_t claims_longest_delay_ms(const sim *s)
{
    return s->config.seed % 3 == 0 && s->config.seed != 0 ? s->config.session_timeout_ms : 0;
}

/* Half of the claims that can have a lock delay do. */
static uint32_t draw_delay_ms(sim *s, zab_claim_kind kind)
{
    uint32_t longest_ms = claims_longest_delay_ms(s);
    bool delays = longest_ms != 0 && kind <= ZAB_CLAIM_PERMIT && sim_one_in(s, 2);
    return delays ? 1 + (uint32_t)sim_below(s, longest_ms) : 0;
}

static bool holds(const slot *place, zab_grant *grant)
{
    return place->claim != NULL && zab_claim_held(place->claim, grant);
}

static slot *next_slot(const sim *s, slot *place)
{
    slot *slots = claims_of(s)->slots;
    place = place != NULL ? place + 1 : &slots[SLOTS];
    return place < &slots[((size_t)s->count + 1) * SLOTS] ? place : NULL;
}

static slot *slots_of(const sim_member *m)
{
    return &claims_of(m->sim)->slots[(size_t)m->id * SLOTS];
}

static void on_change(void *arg, const zab_grant *grant)
{
    slot *place = arg;
    sim_member *m = place->member;
    bool leader = place->kind == ZAB_CLAIM_LEADER;
    if (grant->held) {
        sim_note(m->sim, m->id, "wins %s with token %" PRIx64,
                 leader ? "the election" : grant->path, grant->token);
    } else if (!m->dying) {
        sim_note(m->sim, m->id, "loses %s grant: %s", leader ? "the election's" : "another",
                 zab_error_name(grant->error));
    }
    place->ended = grant->error != ZAB_OK;
    bool expected = grant->error == ZAB_OK || (grant->error == ZAB_ETIMEDOUT && place->timed) ||
                    (grant->error == ZAB_ELOST && !leader && place->kind != ZAB_CLAIM_MEMBER);
    expected |= grant->error == ZAB_EFULL && m->sim->has_filled_disk;
    SIM_CHECK(m, expected || m->may_halt || m->dying, "a claim fails with %s",
              zab_error_name(grant->error));
}

static void on_released(void *arg, int error)
{
    slot *place = arg;
    sim_member *m = place->member;
    zab_grant grant;
    place->leaving = false;
    SIM_CHECK(
        m, error == ZAB_OK || (error == ZAB_ETIMEDOUT && place->timed) || m->may_halt || m->dying,
        "a release fails with %s", zab_error_name(error));
    if (place->kind != ZAB_CLAIM_BARRIER || error != ZAB_OK || !place->held_to_the_end) {
        return;
    }
    for (slot *other = NULL; (other = next_slot(m->sim, other)) != NULL;) {
        SIM_CHECK(m,
                  other->kind != ZAB_CLAIM_BARRIER || !holds(other, &grant) ||
                      grant.token != place->token,
                  "gets out of the barrier before m%" PRIu32 " leaves", other->member->id);
    }
}

/* A release after a crash, or after the loss, gives up nothing. */
static void give_up_delay(const slot *place)
{
    claims *all = claims_of(place->member->sim);
    size_t which = place->kind != ZAB_CLAIM_LEADER;
    if (!place->member->dying && !place->ended && place->token == all->last[which].token) {
        all->delays[which].ms = 0;
    }
}

static void release(slot *place)
{
    give_up_delay(place);
    place->held_to_the_end = holds(place, NULL);
    place->leaving = zab_claim_release(place->claim, on_released) == ZAB_OK;
    place->claim = NULL;
}

static void start(sim_member *m, slot *place, zab_session *session, zab_claim_options options)
{
    *place = (slot){m, options.kind, options.name, .timed = options.timeout_ms != 0};
    options.size = sizeof options;
    options.delay_ms = place->delay_ms = draw_delay_ms(m->sim, options.kind);
    options.on_change = on_change;
    options.arg = place;
    (void)zab_claim_start(session, &options, &place->claim);
}

void claims_equip(sim_member *m, zab_session *session)
{
    slot *place = slots_of(m);
    if (place->claim != NULL && place->ended && m->sim->has_filled_disk) {
        release(place);
    }
    if (place->claim == NULL && !place->leaving) {
        start(m, place, session, (zab_claim_options){.kind = ZAB_CLAIM_LEADER, ELECTION, "name"});
    }
}

void claims_close(sim_member *m)
{
    for (slot *place = slots_of(m); place < slots_of(m) + SLOTS; place++) {
        if (place->claim != NULL) {
            release(place);
        }
        SIM_CHECK(m, !place->leaving, "a release outlives its session");
    }
}

static zab_claim_options draw_options(sim *s, const slot *sibling)
{
    zab_claim_options options = {.kind = family(s), FOLDER};
    if (sim_one_in(s, 12)) {
        return (zab_claim_options){.kind = ZAB_CLAIM_OBSERVER, ELECTION};
    }
    if (options.kind == ZAB_CLAIM_PERMIT || options.kind == ZAB_CLAIM_BARRIER) {
        options.count = count_of(s);
    } else if (options.kind == ZAB_CLAIM_MEMBER) {
        options.name = sim_one_in(s, 2) ? "one" : "two";
    } else {
        options.kind =
            options.kind == ZAB_CLAIM_WRITE && sim_one_in(s, 2) ? ZAB_CLAIM_READ : options.kind;
        bool may_nest = sibling->kind == options.kind || sibling->kind == ZAB_CLAIM_WRITE;
        options.within = may_nest && holds(sibling, NULL) ? sibling->claim : NULL;
    }
    options.timeout_ms = sim_one_in(s, 4) ? 1U << sim_below(s, 13) : 0;
    return options;
}

static void expect_fenced(void *arg, const zab_result *result)
{
    SIM_CHECK((sim_member *)arg, result->error != ZAB_OK, "a deposed holder passes the fence");
}

/* Through another session, which knows nothing of what became of the claim. */
static void write_as_deposed(sim_member *m, zab_session *session)
{
    const zab_grant *old = &claims_of(m->sim)->deposed;
    zab_op check = {ZAB_CHECK, .path = old->path};
    if (old->held) {
        (void)zab_submit(session, &(zab_op){ZAB_MULTI, .ops = &check, .op_count = 1}, expect_fenced,
                         m);
    }
}

void claims_act(sim_member *m, zab_session *session)
{
    sim *s = m->sim;
    size_t which = sim_one_in(s, 10) ? 0 : 1 + sim_below(s, SLOTS - 1);
    slot *place = slots_of(m) + which;
    if (sim_one_in(s, 12)) {
        write_as_deposed(m, session);
    } else if (place->claim == NULL) {
        if (which != 0 && !place->leaving) {
            start(m, place, session, draw_options(s, slots_of(m) + SLOTS - which));
        }
    } else if (sim_one_in(s, which == 0 ? 2 : 12)) {
        give_up_delay(place);
        zab_claim_resign(place->claim);
    } else if (place->ended || holds(place, NULL) || sim_one_in(s, 4)) {
        release(place);
    }
}

/* Whether the two are claims on one thing. */
static bool compete(const slot *one, const slot *other)
{
    return other->kind != ZAB_CLAIM_OBSERVER && one->name == other->name &&
           (one->kind == ZAB_CLAIM_LEADER) == (other->kind == ZAB_CLAIM_LEADER) &&
           !(one->kind == ZAB_CLAIM_READ && other->kind == ZAB_CLAIM_READ);
}

static void check_rivals(const slot *place, uint32_t holders_max)
{
    sim_member *m = place->member;
    uint32_t holders = 1;
    zab_grant grant;
    for (slot *other = NULL; (other = next_slot(m->sim, other)) != NULL;) {
        if (other != place && compete(place, other) && holds(other, &grant)) {
            holders += other->member != m || grant.token != place->token; /* else it is nested */
            SIM_CHECK(m, holders <= holders_max, "holds %s at the same time as m%" PRIu32,
                      place->kind == ZAB_CLAIM_LEADER ? "the election" : "a claim",
                      other->member->id);
        }
    }
}

static void check_delay(const slot *place)
{
    sim_member *m = place->member;
    struct lock_delay *delay = &claims_of(m->sim)->delays[place->kind != ZAB_CLAIM_LEADER];
    SIM_CHECK(m, m->sim->world.now_us >= delay->end_us,
              "holds during an expired holder's lock delay");
    delay->ms = place->kind != ZAB_CLAIM_READ ? place->delay_ms : delay->ms;
}

static void check_token(const slot *place, const zab_grant *grant)
{
    sim_member *m = place->member;
    claims *all = claims_of(m->sim);
    bool second = place->kind == ZAB_CLAIM_MEMBER && place->name[0] == 't';
    zab_grant *last = &all->last[place->kind == ZAB_CLAIM_LEADER ? 0 : 1 + second];
    bool reads = place->kind == ZAB_CLAIM_READ;
    bool writes = place->kind == ZAB_CLAIM_WRITE;
    SIM_CHECK(m, grant->token >= last->token && (!writes || grant->token >= all->read_token),
              "holds with a token lower than an earlier one");
    if (grant->token > last->token && place->kind != ZAB_CLAIM_MEMBER) {
        all->deposed = *last;
    }
    if (reads) {
        all->read_token = zab_max(all->read_token, grant->token);
    } else {
        *last = *grant;
    }
}

static void check_grant(slot *place, const zab_grant *grant)
{
    sim_member *m = place->member;
    zab_claim_kind kind = place->kind;
    SIM_CHECK(m,
              place->token == 0 || place->token == grant->token || kind == ZAB_CLAIM_LEADER ||
                  kind == ZAB_CLAIM_MEMBER,
              "takes again in silence what it had lost");
    place->token = grant->token;
    place->until_us = grant->held_until_us;
    if (kind == ZAB_CLAIM_BARRIER) {
        SIM_CHECK(m, grant->token == claims_of(m->sim)->ready, "passes a barrier that is not open");
        return;
    }
    uint32_t holders_max = kind == ZAB_CLAIM_PERMIT ? count_of(m->sim) : 1;
    check_rivals(place, holders_max);
    if (holders_max == 1) {
        check_token(place, grant);
        check_delay(place);
    }
}

/* A grant begins or grows only in its member's turn. */
void claims_after_turn(sim_member *m)
{
    zab_grant grant;
    for (slot *place = slots_of(m); place < slots_of(m) + SLOTS; place++) {
        if (place->kind == ZAB_CLAIM_OBSERVER || !holds(place, &grant)) {
            continue;
        }
        if (grant.token != place->token || grant.held_until_us != place->until_us) {
            check_grant(place, &grant);
        }
        if (claims_of(m->sim)->draining && place->kind != ZAB_CLAIM_LEADER) {
            release(place);
        }
    }
}

static void start_delays(sim_member *m, const zab_entry *entry)
{
    claims *all = claims_of(m->sim);
    zab_stat stat;
    zab_bytes value;
    for (size_t i = 0; i < ZAB_COUNT_OF(all->delays); i++) {
        struct lock_delay *delay = &all->delays[i];
        if (delay->ms == 0 || peek_znode(m, all->last[i].path, &stat, &value)) {
            continue;
        }
        if (peek_is_expiry(m->sim, entry)) {
            /* An eighth allows for the leader's clock. */
            delay->end_us = m->sim->world.now_us + UINT64_C(875) * delay->ms;
        }
        delay->ms = 0;
    }
}

void claims_applied(sim_member *m, const zab_entry *entry)
{
    claims *all = claims_of(m->sim);
    zab_stat folder = {0};
    zab_stat ready = {0};
    zab_bytes value;
    start_delays(m, entry);
    if (family(m->sim) != ZAB_CLAIM_BARRIER) {
        return;
    }
    if (peek_znode(m, FOLDER, &folder, &value) && peek_znode(m, FOLDER "/ready", &ready, &value)) {
        SIM_CHECK(m, ready.czxid == all->ready || all->entered_max >= count_of(m->sim),
                  "opens a barrier that too few have entered");
        all->entered_max = 0;
    } else {
        all->entered_max = (uint32_t)zab_max(all->entered_max, folder.child_count);
    }
    all->ready = ready.czxid;
}

sim_member *claims_leader(sim *s)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        if (holds(slots_of(&s->members[id]), NULL)) {
            return &s->members[id];
        }
    }
    return NULL;
}

void claims_resign(sim_member *m)
{
    give_up_delay(slots_of(m));
    zab_claim_resign(slots_of(m)->claim);
}

const char *claims_drain(sim *s)
{
    zab_grant leader;
    zab_grant seen;
    const sim_member *leading = claims_leader(s);
    if (leading == NULL || !holds(slots_of(leading), &leader)) {
        return "nobody holds the election";
    }
    claims_of(s)->draining = true;
    uint32_t waiting = 0;
    bool open = false;
    for (slot *place = NULL; (place = next_slot(s, place)) != NULL;) {
        waiting += place->claim != NULL && place->kind == ZAB_CLAIM_BARRIER && !place->ended;
    }
    for (slot *place = NULL; (place = next_slot(s, place)) != NULL;) {
        bool served =
            place->kind == ZAB_CLAIM_OBSERVER && holds(place, &seen) && seen.token == leader.token;
        bool hopeless = place->kind == ZAB_CLAIM_BARRIER && waiting < count_of(s);
        if (place->claim != NULL && (place->ended || served || hopeless)) {
            release(place);
        }
        open |= place->leaving || (place->claim != NULL && place->kind != ZAB_CLAIM_LEADER);
    }
    return open ? "a claim is not served, or its release does not complete" : NULL;
}

/* Containers wait for the reaper, and a barrier's "ready" stays if all in its round have died. */
uint64_t claims_count_folders(const sim_member *m)
{
    static const char *const paths[] = {"/app",          ELECTION,         FOLDER,
                                        FOLDER "/locks", FOLDER "/leases", FOLDER "/ready"};
    return peek_count_existing(m, paths, ZAB_COUNT_OF(paths));
}
