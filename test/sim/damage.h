/* Damage to any number of members at once, older copies of folders, and states that go astray. */
#ifndef TEST_SIM_DAMAGE_H
#define TEST_SIM_DAMAGE_H

#include "test/sim/sim.h"

/* Stops every member, damages each in a few places, and restarts them some time later. Each record
 * keeps a sound copy somewhere, and each member can still tell where its log ends. */
void damage_all(sim_member *);
/* The first call copies the member's folder. The next puts that copy back, where a peer knows
 * better, and requires the member to notice. */
void damage_put_back(sim_member *);
/* In an ensemble that has settled: spoils one member's state, and requires it to notice, to serve
 * nobody, and to repair itself. */
void damage_demand_agreement(sim *);

/* The caller frees the copy. The member must be down. */
zab_sim_disk *damage_copy_disk(sim_member *);
/* Takes over `copy`, and frees the member's present disk. */
void damage_replace_disk(sim_member *, zab_sim_disk *copy);

#endif
