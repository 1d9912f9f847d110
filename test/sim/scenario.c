/* Each step of a script runs the simulator until its condition holds, within a bound. */
#include "test/sim/scenario.h"

#include <stdio.h>

static const uint64_t PATIENCE_US = 30 * SECONDS;

void scenario_require(sim *s, bool holds, const char *condition, int line)
{
    if (!holds || sim_failed(s)) {
        (void)fputs(sim_trace(s), stderr);
        ck_abort_msg("%s (line %d)", sim_failed(s) ? s->failure.text : condition, line);
    }
}

sim *scenario_begin(sim_config config)
{
    sim *s = sim_new(config);
    sim_start_all(s);
    scenario_settle(s);
    return s;
}

void scenario_end(sim *s)
{
    REQUIRE(s, !sim_failed(s));
    zab_reason why;
    ck_assert_msg(sim_free(s, &why), "%s", why.text);
}

void scenario_settle(sim *s)
{
    sim_run(s, 10 * MS);
    REQUIRE(s, sim_run_until(s, sim_converged, PATIENCE_US));
}

void scenario_submit(sim_member *m, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        m->sim->config.workload->act(m, true);
    }
}

void scenario_write(sim_member *m, uint32_t count)
{
    sim *s = m->sim;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t start_us = s->world.now_us;
        scenario_submit(m, 1);
        do {
            sim_run(s, MS);
            REQUIRE(s, s->world.now_us < start_us + PATIENCE_US);
        } while (s->acknowledged_submit_us[m->id] < start_us);
    }
}

void scenario_expect(sim *s, const char *const *texts)
{
    const char *trace = sim_trace(s);
    for (; *texts != NULL; texts++) {
        const char *found = strstr(trace + s->trace_read, *texts);
        scenario_require(s, found != NULL, *texts, __LINE__);
        s->trace_read = found != NULL ? (size_t)(found - trace) + strlen(*texts) : 0;
    }
}

void scenario_reject(sim *s, const char *text)
{
    scenario_require(s, strstr(sim_trace(s) + s->trace_read, text) == NULL, text, __LINE__);
}

uint32_t scenario_set(const uint32_t *ids)
{
    uint32_t set = 0;
    for (; *ids != 0; ids++) {
        set |= 1U << *ids;
    }
    return set;
}

bool scenario_nothing_is_asked(sim *s)
{
    return s->change_requests == 0;
}
