/* What a settled ensemble with priorities owes. Its best voter comes to lead, and stays. And if
 * that one then fails over and over, the others soon stop giving it the lead. */
#include "test/sim/liveness.h"

#include <inttypes.h>

enum {
    LONGEST_TRIAL_TIMEOUTS = 320,
    SLACK_TIMEOUTS = 10,
    STAY_TIMEOUTS = 7,
    RELAPSES = 5,
    /* Less than the trial after two setbacks, at the shortest time-out that a member may draw. */
    SPELL_MAX_TIMEOUTS = 9
};

static bool is_voter(const sim *s, uint32_t id)
{
    return (s->voters_now >> id & 1) != 0;
}

static uint32_t count_voters_from(const sim *s, uint32_t priority)
{
    uint32_t count = 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        count += is_voter(s, id) && s->config.priorities[id] >= priority;
    }
    return count;
}

static bool best_leads(sim *s)
{
    const sim_member *leader = sim_leader(s);
    return leader != NULL && count_voters_from(s, s->config.priorities[leader->id] + 1) == 0 &&
           sim_converged(s);
}

static void write_for(sim *s, uint64_t duration_us)
{
    uint64_t end_us = s->world.now_us + duration_us;
    while (s->world.now_us < end_us && !sim_failed(s)) {
        sim_member *m = &s->members[1 + sim_below(s, s->count)];
        if (sim_is_awake(m)) {
            s->config.workload->act(m, true);
        }
        sim_run(s, MS * s->config.timeout_ms / 2);
    }
}

/* Each hand-over on the way to the best begins all trials afresh. */
void preference_demand_best_leader(sim *s)
{
    uint64_t timeouts = LONGEST_TRIAL_TIMEOUTS * (uint64_t)count_voters_from(s, 1) + SLACK_TIMEOUTS;
    sim_note(s, 0, "the best voter must come to lead");
    if (!sim_run_until(s, best_leads, timeouts * sim_longest_timeout_us(s))) {
        sim_fail(s, 0, "the voter with the highest priority never leads");
        return;
    }
    uint64_t established = s->established;
    write_for(s, STAY_TIMEOUTS * MS * s->config.timeout_ms);
    if (s->established != established) {
        sim_fail(s, 0, "the best leader does not stay");
    }
}

void preference_demand_no_flapping(sim *s)
{
    sim_member *m = sim_leader(s);
    bool is_sole_best = count_voters_from(s, s->config.priorities[m->id]) == 1;
    if (!is_sole_best || count_voters_from(s, 0) < 3) {
        return;
    }
    sim_note(s, m->id, "will fail over and over");
    bool crashes = sim_one_in(s, 2);
    uint32_t terms = m->terms;
    for (int i = 0; i < RELAPSES && !sim_failed(s); i++) {
        if (crashes) {
            sim_kill(m);
        }
        sim_cut(s, m->id, 0, true);
        write_for(s, 3 * sim_longest_timeout_us(s));
        sim_cut(s, m->id, 0, false);
        sim_start(m);
        write_for(s, sim_below(s, SPELL_MAX_TIMEOUTS * MS * s->config.timeout_ms));
    }
    SIM_CHECK(m, m->terms <= terms + 1, "gets the lead %" PRIu32 " times though it keeps failing",
              m->terms - terms);
}
