/* Changes members, hands over leadership and upgrades, and checks what it is told. */
#include "test/sim/sim.h"

#include <inttypes.h>

typedef struct change_request {
    sim_member *member;
    uint32_t members;
    uint32_t voters;
    uint32_t successor;
} change_request;

static change_request change_requests[SIM_MEMBERS_MAX + 1];

static bool has(uint32_t set, uint32_t id)
{
    return (set >> id & 1) != 0;
}

static size_t list(const sim *s, uint32_t members, uint32_t voters, zab_member *out)
{
    size_t count = 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        if (has(members, id)) {
            out[count++] = (zab_member){.id = id, .observer = !has(voters, id)};
        }
    }
    return count;
}

size_t sim_list_members(const sim_member *m, zab_member *members, bool *joins)
{
    const sim *s = m->sim;
    if (m->ruling_list != 0) {
        *joins = false;
        return list(s, m->ruling_list, m->ruling_list, members);
    }
    uint32_t listed = s->members_now | 1U << m->id;
    for (size_t i = 0; i < SIM_ELECTORATES; i++) {
        listed |= s->electorates[i];
    }
    *joins = !has(s->members_now, m->id) || (listed != s->members_now && s->committed != 0);
    /* A member that missed a shrinking cannot tell a new list from an outgrown one. */
    *joins |= s->changes > 0 && s->count > 5 && __builtin_popcount(s->voters_now) > 2;
    /* A lone voter is told by the list, so that must not lag behind the log. */
    uint32_t both = s->voters_now | s->electorates[1];
    return list(s, listed,
                *joins && __builtin_popcount(both) <= ZAB_VOTERS_MAX ? both : s->voters_now,
                members);
}

static bool is_few(const sim *s, uint32_t electorate, uint32_t hurt)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        hurt |= (uint32_t)s->members[id].hurt << id;
    }
    return 2 * __builtin_popcount(hurt & electorate) < __builtin_popcount(electorate);
}

bool sim_hurt_are_few(const sim *s, uint32_t more)
{
    for (size_t i = 0; i < SIM_ELECTORATES; i++) {
        if (s->electorates[i] != 0 && !is_few(s, s->electorates[i], more)) {
            return false;
        }
    }
    return true;
}

static uint32_t ids_in(const zab_config *config, int set, zab_member_role least)
{
    uint32_t ids = 0;
    for (size_t i = 0; i < config->count; i++) {
        ids |= (uint32_t)(config->members[i].in[set].role >= least) << config->members[i].id;
    }
    return ids;
}

/* The first two electorates are the configuration's. A request can succeed only on the version that
 * it was made for, so the others lapse with that. */
void sim_note_config(sim *s, const zab_config *committed)
{
    int set = zab_config_current_set(committed);
    if (committed->version != s->members_version) {
        memset(s->electorates, 0, sizeof s->electorates);
        s->changes += s->members_version != 0;
        s->members_version = committed->version;
    }
    if (committed->stage >= ZAB_STAGE_JOINT) {
        s->last_change = committed->change;
    }
    s->members_now = ids_in(committed, set, ZAB_OBSERVER);
    s->electorates[0] = s->voters_now = ids_in(committed, set, ZAB_VOTER);
    s->electorates[1] = ids_in(committed, ZAB_NEW, ZAB_VOTER);
}

static void on_done(void *arg, int error, const char *why)
{
    const change_request *asked = arg;
    sim_member *m = asked->member;
    sim_note(m->sim, m->id, "its %s ends with %s%s%s",
             asked->successor != 0 ? "hand-over" : "change", zab_error_name(error),
             why[0] != '\0' ? ": " : "", why);
    SIM_CHECK(m, m->asks_for_change, "a change completes twice");
    SIM_CHECK(m, (error == ZAB_OK) == (why[0] == '\0'), "a change fails with no reason");
    if (error != ZAB_OK && error != ZAB_EUNKNOWN) {
        m->failed_change = m->broadcast->change_request.wanted.number;
    }
    m->asks_for_change = false;
    m->sim->change_requests--;
    if (error == ZAB_OK && asked->successor != 0) {
        SIM_CHECK(m, m->broadcast->context.leader == asked->successor,
                  "a hand-over succeeds with another leader");
        m->sim->hand_overs++;
    } else if (error == ZAB_OK) {
        static zab_membership now;
        uint32_t sets[2] = {0};
        zab_broadcast_members(m->broadcast, &now);
        for (size_t i = 0; i < now.count; i++) {
            sets[now.members[i].observer] |= 1U << now.members[i].id;
        }
        SIM_CHECK(m, sets[false] == asked->voters && (sets[false] | sets[true]) == asked->members,
                  "a change succeeds with other members");
    }
}

void sim_check_change_request(sim_member *m)
{
    enum { PATIENCE_TIMEOUTS = 5 };
    const zab_core *core = &m->broadcast->core;
    uint64_t now_us = m->broadcast->context.now_us;
    bool is_overdue = now_us > m->led_or_asked_us + PATIENCE_TIMEOUTS * core->settings.timeout_us;
    SIM_CHECK(m, !m->asks_for_change || !is_overdue, "a change stays armed with no quorum");
    SIM_CHECK(m, m->failed_change == 0 || m->failed_change != m->sim->last_change,
              "a change applies though it failed");
    if (core->leader != NULL) {
        m->led_or_asked_us = sim_clock_us(m);
    }
}

static int note_change_request(sim_member *m, int error)
{
    m->led_or_asked_us = sim_clock_us(m);
    m->asks_for_change |= error == ZAB_OK;
    m->sim->change_requests += error == ZAB_OK;
    return error;
}

int sim_change(sim_member *m, uint32_t members, uint32_t voters)
{
    sim *s = m->sim;
    size_t place = 2;
    while (place < SIM_ELECTORATES && s->electorates[place] != 0 &&
           s->electorates[place] != voters) {
        place++;
    }
    if (m->asks_for_change || place == SIM_ELECTORATES) {
        return ZAB_ECHANGING;
    }
    s->electorates[place] = voters;
    sim_note(s, m->id, "asks for the members %" PRIx32 " and the voters %" PRIx32, members, voters);
    change_requests[m->id] = (change_request){m, members, voters, 0};
    zab_member wanted[SIM_MEMBERS_MAX];
    return note_change_request(m, zab_broadcast_change(m->broadcast, wanted,
                                                       list(s, members, voters, wanted), 0, on_done,
                                                       &change_requests[m->id], NULL));
}

int sim_hand_over(sim_member *m, uint32_t id)
{
    if (m->asks_for_change) {
        return ZAB_ECHANGING;
    }
    sim_note(m->sim, m->id, "asks that m%" PRIu32 " lead", id);
    change_requests[m->id] = (change_request){m, .successor = id};
    return note_change_request(
        m, zab_broadcast_hand_over(m->broadcast, id, on_done, &change_requests[m->id]));
}

static void restart(sim_member *m)
{
    sim_kill(m);
    sim_start(m);
}

static void on_raised(void *arg, int error, const char *why)
{
    sim_member *m = arg;
    zab_status status;
    zab_broadcast_status(m->broadcast, &status);
    sim_note(m->sim, m->id, "its raise ends with %s %s", zab_error_name(error), why);
    SIM_CHECK(m, m->asks_for_change, "a raise completes twice");
    SIM_CHECK(m, error != ZAB_OK || status.level == SIM_NEXT_LEVEL, "a raise succeeds in vain");
    m->asks_for_change = false;
    m->sim->change_requests--;
}

int sim_raise(sim_member *m)
{
    if (m->asks_for_change) {
        return ZAB_ECHANGING;
    }
    sim_note(m->sim, m->id, "asks for the next level");
    m->sim->may_raise = true;
    return note_change_request(
        m, zab_broadcast_raise_level(m->broadcast, SIM_NEXT_LEVEL, on_raised, m));
}

void sim_install(sim_member *m, uint8_t highest_level)
{
    sim_kill(m);
    sim_note(m->sim, m->id, "gets a release of level %d", highest_level);
    m->highest_level = highest_level;
    sim_start(m);
}

void sim_finish_upgrade(sim_member *m)
{
    if (m->sim->may_raise && m->highest_level < SIM_NEXT_LEVEL) {
        sim_install(m, SIM_NEXT_LEVEL);
    }
}

void sim_change_something(sim_member *m)
{
    sim *s = m->sim;
    uint32_t members = s->members_now;
    uint32_t voters = s->voters_now;
    for (uint64_t edits = sim_one_in(s, 3) ? s->count : 1 + sim_below(s, 2); edits > 0; edits--) {
        uint32_t bit = 1U << (1 + sim_below(s, s->count));
        uint64_t role = sim_below(s, 5);
        if (role >= 2) {
            members |= bit;
        } else {
            members = role == 1 ? members ^ bit : members & ~bit;
        }
        voters = role >= 2 ? voters | bit : voters & ~bit;
    }
    /* Joiners are hurt until they have caught up, and the leader waits for that. */
    uint32_t staying = voters & s->voters_now;
    if (!sim_is_awake(m) || s->committed == 0 || voters == 0 ||
        (staying != 0 && !is_few(s, staying, 0)) || __builtin_popcount(voters) > ZAB_VOTERS_MAX) {
        return;
    }
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_member *joiner = &s->members[id];
        if (has(voters & ~s->voters_now, id) && joiner->damaged) {
            return; /* it may not know yet */
        }
        if (has(members & ~s->members_now, id) && joiner != m && !sim_one_in(s, 8)) {
            restart(joiner);
        }
    }
    (void)sim_change(m, members, voters);
}

void sim_hand_over_somewhere(sim_member *m)
{
    if (sim_is_awake(m)) {
        (void)sim_hand_over(m, 1 + (uint32_t)sim_below(m->sim, m->sim->count));
    }
}

void sim_tidy_members(sim *s)
{
    const sim_member *leader = sim_leader(s);
    if (leader == NULL || s->committed < leader->broadcast->core.config.since ||
        leader->status.epoch < zab_zxid_epoch(s->committed)) {
        return;
    }
    for (sim_member *m = &s->members[1]; m <= &s->members[s->count]; m++) {
        const zab_config_member *member = zab_config_find(&leader->broadcast->core.config, m->id);
        if (member == NULL && m->broadcast != NULL) {
            sim_kill(m);
        } else if (member != NULL && m->highest_level < leader->broadcast->core.config.level) {
            sim_finish_upgrade(m);
        } else if (member != NULL && (m->broadcast == NULL ||
                                      zab_core_peer(&m->broadcast->core, leader->id) == NULL)) {
            restart(m);
        }
    }
}
