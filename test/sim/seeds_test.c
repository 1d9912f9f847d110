/* A few of the random runs, so that the sanitizers see them too. `make sim` runs many. */
#include "test/sim/scenario.h"

TEST_EACH(a_seed_passes_and_replays_with_an_identical_trace, 1, 31)
{
    sim *first = sim_run_seed((uint64_t)_i, SIM_TRACE_MESSAGES);
    sim *second = sim_run_seed((uint64_t)_i, SIM_TRACE_MESSAGES);
    sim *untraced = sim_run_seed((uint64_t)_i, SIM_TRACE_NOTHING);
    ck_assert(strcmp(sim_trace(first), sim_trace(second)) == 0);
    ck_assert_uint_eq(untraced->turns, first->turns);
    EXPECT(first, "starts", "everything is healed");
    scenario_end(first);
    scenario_end(second);
    scenario_end(untraced);
}
