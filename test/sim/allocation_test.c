/* Fails each of a member's allocations in turn, through founding, leading, TRUNC, DIFF and SNAP.
 * The simulator's checks catch a leak, a lost write, a call that never completes and a false
 * reason. */
#include "test/sim/scenario.h"

/* A host would restart a member that halted or failed to open. */
static void work(sim *s, uint32_t id, uint32_t writes)
{
    for (uint32_t i = 0; i < writes; i++) {
        if (sim_is_awake(&s->members[id])) {
            scenario_submit(&s->members[id], 1);
        }
        sim_run(s, 3 * MS);
    }
    sim_run(s, 30 * MS);
    if (s->members[3].status.role == ZAB_HALTED) {
        sim_kill(&s->members[3]);
        sim_start(&s->members[3]);
    }
}

static void restart(sim_member *m)
{
    if (!sim_start(m)) {
        REQUIRE(m->sim, sim_start(m));
    }
}

static bool is_settled(sim *s)
{
    return sim_converged(s) && s->config.workload->unsettled(s) == NULL;
}

/* Returns whether the allocation was reached. */
static bool live(const sim_workload *workload, uint64_t failing)
{
    sim *s = sim_new((sim_config){.workload = workload,
                                  .session_timeout_ms = 3000,
                                  .snapshot_bytes = 2500,
                                  .segment_bytes = 2048,
                                  .tracing = SIM_TRACE_NOTHING});
    sim_member *m = &s->members[3];
    m->may_halt = true;
    m->failing_allocation = failing;
    restart(m);
    sim_start_all(s);
    work(s, 3, 0);
    work(s, 3, 3);
    sim_cut(s, 3, 0, true);
    work(s, 3, 1);
    sim_lose_power(m);
    work(s, 1, 1);
    sim_run(s, SECONDS);
    sim_cut(s, 3, 0, false);
    restart(m);
    work(s, 3, 2);
    sim_kill(m);
    work(s, 1, 40);
    restart(m);
    work(s, 3, 2);
    bool reached = m->allocations >= failing;
    m->failing_allocation = 0;
    REQUIRE(s, reached || (s->syncs[0] > 0 && s->syncs[1] > 0 && s->syncs[2] > 0));
    work(s, 3, 0);
    while (!is_settled(s)) {
        sim_run(s, 200 * MS);
        REQUIRE(s, s->world.now_us < 30 * SECONDS);
    }
    scenario_end(s);
    return reached;
}

TEST_EACH(any_allocation_may_fail, 0, 2)
{
    uint64_t failing = 1;
    while (live(_i == 0 ? &sim_ledger : &sim_clients, failing)) {
        failing++;
    }
    ck_assert_uint_gt(failing, 100);
}
