/* Rolling upgrades, with a made-up next release. The monitor checks that the level rises no sooner
 * than it may, and that no member logs what it cannot read. */
#include "test/sim/scenario.h"

enum { OLD = ZAB_LEVEL_FIRST, NEXT = SIM_NEXT_LEVEL };

static zab_status status_of(const sim_member *m)
{
    zab_status status;
    zab_broadcast_status(m->broadcast, &status);
    return status;
}

static void install_on(sim *s, uint32_t members, uint8_t highest_level)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        if ((members >> id & 1) != 0) {
            sim_install(&s->members[id], highest_level);
            scenario_settle(s);
            scenario_submit(&s->members[id], 8); /* of which some creates may lose a race */
            sim_run(s, 100 * MS);
            scenario_write(&s->members[id], 8);
        }
    }
}

static void raise_on(sim_member *m, const char *outcome)
{
    REQUIRE(m->sim, sim_raise(m) == ZAB_OK);
    REQUIRE(m->sim, sim_run_until(m->sim, scenario_nothing_is_asked, 10 * SECONDS));
    EXPECT(m->sim, outcome);
}

static void require_levels(sim *s, uint32_t level, uint32_t possible)
{
    scenario_settle(s);
    for (uint32_t id = 1; id <= s->count; id++) {
        zab_status status = status_of(&s->members[id]);
        REQUIRE(s, status.level == level && status.possible_level == possible);
    }
}

/* Snapshots are frequent, so each release starts from those that the other wrote. */
TEST_EACH(members_go_back_and_forth_until_the_level_is_raised, 0, 2)
{
    sim *s = scenario_begin((sim_config){
        .workload = _i == 0 ? &sim_ledger : &sim_clients, .observers = 1, .snapshot_bytes = 256});
    install_on(s, SET(1, 2, 3, 4), NEXT);
    sim_run(s, 30 * SECONDS);
    require_levels(s, OLD, NEXT);
    install_on(s, SET(1, 2, 3, 4), OLD);
    require_levels(s, OLD, OLD);

    install_on(s, SET(1, 2, 3), NEXT);
    raise_on(&s->members[1], "the release of member 4 does not speak level 3");
    install_on(s, SET(4), NEXT);
    raise_on(&s->members[1], "its raise ends with ZAB_OK");
    raise_on(&s->members[2], "its raise ends with ZAB_OK");
    install_on(s, SET(1, 2, 3, 4), NEXT);
    require_levels(s, NEXT, NEXT);

    install_on(s, SET(2), OLD);
    EXPECT(s, "the stored data is at level 3, and this release speaks none above 2");
    scenario_end(s);
}

TEST(a_member_that_is_away_holds_the_level_back_until_it_is_removed)
{
    sim *s = scenario_begin((sim_config){.observers = 1});
    install_on(s, SET(1, 2, 3, 4), NEXT);
    sim_kill(&s->members[4]);
    sim_run(s, 2 * SECONDS);
    raise_on(&s->members[1], "member 4 is not in reach, and may not speak that level");
    REQUIRE(s, sim_change(&s->members[1], SET(1, 2, 3), SET(1, 2, 3)) == ZAB_OK);
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 10 * SECONDS));
    raise_on(&s->members[1], "its raise ends with ZAB_OK");
    scenario_end(s);
}

/* With 1 it has lost its disk too, and would need a snapshot. */
TEST_EACH(a_member_that_goes_back_just_as_the_level_rises_waits_and_harms_nobody, 0, 2)
{
    sim *s = scenario_begin((sim_config){.workload = &sim_clients, .snapshot_bytes = 256});
    install_on(s, SET(1, 2, 3), NEXT);
    sim_member *leader = sim_leader(s);
    sim_member *late = &s->members[leader->id % 3 + 1];
    sim_cut(s, late->id, 0, true);
    raise_on(leader, "its raise ends with ZAB_OK");
    if (_i == 1) {
        sim_wipe(late);
    }
    sim_install(late, OLD);
    sim_cut(s, late->id, 0, false);
    uint32_t epoch = leader->status.epoch;
    scenario_write(leader, 30);
    sim_run(s, 5 * SECONDS);
    scenario_reject(s, "ending the link");
    EXPECT(s, "is refused: its release speaks levels 2 to 2, and member",
           "its release does not speak the ensemble's level");
    REQUIRE(s, status_of(late).role == ZAB_LOOKING && leader->status.epoch == epoch);
    install_on(s, SET(late->id), NEXT);
    require_levels(s, NEXT, NEXT);
    scenario_end(s);
}

static bool leader_has_logged_the_raise(sim *s)
{
    return zab_core_level(&sim_leader(s)->broadcast->core) == NEXT;
}

/* The member with the latest log cannot be followed, so the others must not wait for it. */
TEST(a_raise_that_only_its_leader_logged_is_cut_by_members_that_went_back)
{
    sim *s = scenario_begin((sim_config){0});
    install_on(s, SET(1, 2, 3), NEXT);
    sim_member *leader = sim_leader(s);
    REQUIRE(s, sim_raise(leader) == ZAB_OK);
    REQUIRE(s, sim_run_until(s, leader_has_logged_the_raise, 100 * MS));
    sim_cut(s, leader->id, 0, true);
    sim_run(s, 100 * MS);
    for (uint32_t id = 1; id <= 3; id++) {
        sim_install(&s->members[id], id == leader->id ? NEXT : OLD);
    }
    sim_cut(s, leader->id, 0, false);
    require_levels(s, OLD, OLD);
    scenario_write(leader, 3);
    scenario_end(s);
}

static bool observer_probes(sim *s)
{
    return s->members[4].broadcast->change_request.state == ZAB_CHANGE_PROBING;
}

/* With 1 it gives the number of the last change, which lets a repeated change through. */
TEST_EACH(an_observer_that_is_not_trusted_cannot_raise_the_level, 0, 2)
{
    sim *s = scenario_begin((sim_config){.observers = 1, .observer_trust = ZAB_TRUST_CLIENTS});
    install_on(s, SET(1, 2, 3, 4), NEXT);
    sim_member *observer = &s->members[4];
    REQUIRE(s, sim_raise(observer) == ZAB_OK);
    if (_i == 1) {
        REQUIRE(s, sim_run_until(s, observer_probes, SECONDS));
        observer->broadcast->change_request.state = ZAB_CHANGE_CLEARED;
        observer->broadcast->change_request.wanted.number = observer->broadcast->core.config.change;
    }
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 10 * SECONDS));
    EXPECT(s, "its raise ends with ZAB_ENOAUTH");
    require_levels(s, OLD, NEXT);
    scenario_end(s);
}

TEST(a_joiner_that_is_too_old_gets_no_vote)
{
    sim *s = scenario_begin((sim_config){.spares = 1});
    install_on(s, SET(1, 2, 3), NEXT);
    raise_on(&s->members[1], "its raise ends with ZAB_OK");
    REQUIRE(s, sim_change(&s->members[1], SET(1, 2, 3, 4), SET(1, 2, 3, 4)) == ZAB_OK);
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 30 * SECONDS));
    EXPECT(s, "member 4 is refused", "its change ends with ZAB_ENOQUORUM");
    scenario_write(&s->members[1], 3);
    scenario_end(s);
}

/* With 1 the observer is of the old release, and with 2 it is not there yet. */
TEST_EACH(an_ensemble_is_founded_at_the_level_that_all_speak, 0, 3)
{
    sim *s = sim_new((sim_config){.observers = 1});
    if (_i < 2) {
        sim_install(&s->members[4], _i == 0 ? NEXT : OLD);
    }
    for (uint32_t id = 1; id <= 3; id++) {
        sim_install(&s->members[id], NEXT);
        sim_run(s, SECONDS);
    }
    scenario_settle(s);
    REQUIRE(s, status_of(&s->members[1]).level == (_i == 0 ? NEXT : OLD));
    scenario_end(s);
}
