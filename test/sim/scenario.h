/* Steps for scripted runs. Each fails the test, with the trace, if it or any invariant does. */
#ifndef TEST_SIM_SCENARIO_H
#define TEST_SIM_SCENARIO_H

#include "test/sim/sim.h"
#include "test/unit/test.h"

/* Starts all members and waits for the founding. With equal logs the highest id leads. */
sim *scenario_begin(sim_config config);
void scenario_end(sim *);

/* Waits until every member that is up has converged. */
void scenario_settle(sim *);
/* Makes `count` writes on a member, one at a time, and waits for each to be acknowledged. */
void scenario_write(sim_member *, uint32_t count);
/* Makes them without waiting. */
void scenario_submit(sim_member *, uint32_t count);

/* A set of members, by their ids. */
#define SET(...) scenario_set((const uint32_t[]){__VA_ARGS__, 0})
uint32_t scenario_set(const uint32_t *ids);
/* Whether every change and hand-over has ended. */
bool scenario_nothing_is_asked(sim *);

/* The trace, from where the last call left off, must have lines with these texts in this order. */
#define EXPECT(s, ...) scenario_expect(s, (const char *[]){__VA_ARGS__, NULL})
void scenario_expect(sim *, const char *const *texts);
/* The rest of the trace must not have this text. */
void scenario_reject(sim *, const char *text);

#define REQUIRE(s, condition) scenario_require(s, condition, #condition, __LINE__)
void scenario_require(sim *, bool holds, const char *condition, int line);
#endif
