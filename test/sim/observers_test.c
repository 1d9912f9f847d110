/* An observer that asks for more than it may, or lies. The voters are 1 to 3, member 3 leads epoch
 * 1, and member 4 observes with the observers' secret alone. */
#include "test/sim/scenario.h"

#define M(id) (&s->members[id])

static sim *begin(sim_config config)
{
    config.observers = 1;
    config.observers_only = true;
    config.observer_trust = config.observer_trust != 0 ? config.observer_trust : ZAB_TRUST_CLIENTS;
    sim *s = scenario_begin(config);
    scenario_write(M(4), 3);
    return s;
}

/* Sends what no code of the observer would, past its core and unseen by the monitor. */
static void forge(sim *s, uint32_t to, zab_message message)
{
    zab_broadcast *observer = M(4)->broadcast;
    M(4)->unmonitored = true;
    message.epoch = observer->core.state.accepted_epoch;
    zab_channel_send(&observer->channels, zab_core_peer(&observer->core, to), &message);
    zab_channels_flush(&observer->channels);
    M(4)->unmonitored = false;
}

static zab_message own_advert(sim *s)
{
    zab_message message = {.type = ZAB_MSG_ADVERT, .advert = M(4)->broadcast->core.self->advert};
    message.advert.has_figures = true;
    return message;
}

/* Repeats the lie, since the observer's own heartbeats would take it back. */
static void keep_telling(sim *s, zab_message message, uint64_t duration_us)
{
    for (uint64_t told_us = 0; told_us < duration_us; told_us += 5 * MS) {
        for (uint32_t id = 1; id <= 3; id++) {
            forge(s, id, message);
        }
        sim_run(s, 5 * MS);
    }
}

TEST(an_observer_changes_neither_the_members_nor_the_leader)
{
    sim *s = begin((sim_config){0});
    assert_ok(sim_change(M(4), SET(1, 2, 3, 4), SET(4)));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, SECONDS));
    assert_ok(sim_hand_over(M(4), 1));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, SECONDS));
    EXPECT(s, "its change ends with ZAB_ENOAUTH: this member is an observer",
           "its hand-over ends with ZAB_ENOAUTH");
    REQUIRE(s, s->voters_now == SET(1, 2, 3) && sim_leader(s) == M(3));
    assert_ok(sim_hand_over(M(2), 1));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 5 * SECONDS));
    REQUIRE(s, sim_leader(s) == M(1));
    scenario_end(s);
}

TEST_EACH(the_leader_decides_whether_an_observer_has_a_lease, 0, 2)
{
    bool is_allowed = _i == 1;
    sim *s = begin((sim_config){0});
    M(3)->broadcast->core.settings.observer_lease_max_ms = is_allowed ? 5000 : 4999;
    sim_stop(M(4));
    s->config.lease_ms = 5000;
    M(4)->wants_lease = true;
    sim_start(M(4));
    sim_run(s, 5 * SECONDS);
    REQUIRE(s, zab_broadcast_is_current(M(4)->broadcast) == is_allowed);
    if (!is_allowed) {
        EXPECT(s, "observer 4 gets no read lease: it wants 5000 ms, and this member allows 4999");
    }
    sim_lose_power(M(4));
    uint64_t before_us = s->world.now_us;
    scenario_write(M(1), 1);
    REQUIRE(s, (s->world.now_us - before_us > SECONDS) == is_allowed);
    scenario_end(s);
}

TEST(a_stricter_leader_takes_an_observers_lease_away)
{
    sim *s = begin((sim_config){.lease_ms = 1000});
    sim_stop(M(4));
    M(4)->wants_lease = true;
    sim_start(M(4));
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, zab_broadcast_is_current(M(4)->broadcast));
    M(3)->broadcast->core.settings.observer_lease_max_ms = 0;
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, !zab_broadcast_is_current(M(4)->broadcast));
    REQUIRE(s, zab_config_find(&M(3)->broadcast->core.config, 4)->lease_ms == 0);
    scenario_end(s);
}

TEST_EACH(no_advert_of_an_observer_moves_a_voter, 0, 4)
{
    sim *s = begin((sim_config){0});
    zab_message lie = own_advert(s);
    if (_i == 0) {
        lie.advert.phase = ZAB_PHASE_LEADER;
        lie.advert.leader = 4;
        lie.advert.accepted_epoch = 9;
    } else if (_i == 1) {
        lie.advert.accepted_epoch = UINT32_MAX;
    } else if (_i == 2) {
        lie.advert.figures.your_vouched = zab_zxid_of(9, 9);
    } else {
        lie.advert.figures.capacity_bytes = 1;
    }
    uint32_t role_changes = M(1)->role_changes + M(2)->role_changes + M(3)->role_changes;
    keep_telling(s, lie, 200 * MS);
    REQUIRE(s, M(1)->role_changes + M(2)->role_changes + M(3)->role_changes == role_changes);
    REQUIRE(s, zab_core_limit_bytes(&M(3)->broadcast->core) > 1);
    scenario_write(M(1), 1);
    scenario_end(s);
}

TEST_EACH(an_observer_neither_wins_nor_holds_up_an_election, ZAB_PHASE_LOOKING,
          ZAB_PHASE_LEADER + 1)
{
    sim *s = begin((sim_config){0});
    zab_message lie = own_advert(s);
    lie.advert.phase = (zab_phase)_i;
    lie.advert.leader = lie.advert.successor = 4;
    lie.advert.viable = true;
    lie.advert.last = zab_zxid_of(9, 9);
    M(4)->server.paused_until_us = s->world.now_us + 800 * MS;
    keep_telling(s, lie, 20 * MS);
    sim_kill(M(3));
    keep_telling(s, lie, 600 * MS);
    REQUIRE(s, sim_leader(s) == M(2));
    scenario_settle(s);
    scenario_end(s);
}

TEST(an_observers_hint_names_no_peer)
{
    sim *s = begin((sim_config){0});
    sim_kill(M(2));
    sim_kill(M(3));
    sim_run(s, 100 * MS);
    zab_config hint = M(4)->broadcast->core.config;
    hint.since = zab_zxid_of(9, 9);
    hint.members[1].id = 9;
    zab_buf encoded = {.env = &s->env};
    zab_put_config(&encoded, &hint);
    forge(s, 1, (zab_message){.type = ZAB_MSG_HINT, .payload = zab_buf_bytes(&encoded)});
    zab_buf_free(&encoded);
    sim_run(s, 100 * MS);
    REQUIRE(s, zab_core_peer(&M(1)->broadcast->core, 9) == NULL);
    scenario_end(s);
}
