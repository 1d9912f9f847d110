/* The hosts' lists of members: where they say members are, and who the members are if they rule. */
#include "test/sim/scenario.h"

#include <stdio.h>

#define CORE(id) (&s->members[id].broadcast->core)

static void restart(sim *s, uint32_t id)
{
    sim_kill(&s->members[id]);
    REQUIRE(s, sim_start(&s->members[id]));
}

static void restart_with(sim *s, uint32_t id, uint32_t list)
{
    s->members[id].ruling_list = list;
    restart(s, id);
}

static void restart_all_of(sim *s, uint32_t list)
{
    for (uint32_t id = 1; id <= s->count; id++) {
        if ((list >> id & 1) != 0) {
            restart_with(s, id, list);
            sim_run(s, SECONDS);
        }
    }
}

static uint32_t first(uint32_t count)
{
    return ((1U << count) - 1) << 1;
}

static sim *begin(uint32_t voters, uint64_t seed)
{
    sim *s = sim_new((sim_config){.seed = seed, .voters = voters, .spares = 5 - voters});
    restart_all_of(s, first(voters));
    scenario_settle(s);
    scenario_write(&s->members[1], 3);
    return s;
}

static void require_voters(sim *s, uint32_t voters)
{
    sim_run(s, 3 * SECONDS);
    scenario_settle(s);
    REQUIRE(s, s->voters_now == voters && s->members_now == voters);
}

static const uint32_t sizes[][2] = {{1, 3}, {3, 5}, {5, 3}, {3, 1}, {1, 5}, {5, 1}, {1, 2}};

/* The new members come first, while those that have the data know nothing of them. */
TEST_EACH(the_members_follow_the_lists_once_all_have_them, 0, ZAB_COUNT_OF(sizes))
{
    sim *s = begin(sizes[_i][0], 1);
    uint32_t before = s->voters_now;
    uint32_t wanted = first(sizes[_i][1]);
    for (uint32_t id = sizes[_i][1]; id > 0; id--) {
        REQUIRE(s, s->voters_now == before);
        restart_with(s, id, wanted);
        sim_run(s, 15 * SECONDS);
        REQUIRE(s, s->members[id].status.serves == (id <= sizes[_i][0]));
    }
    require_voters(s, wanted);
    scenario_write(&s->members[sizes[_i][1]], 3);
    restart_all_of(s, before);
    require_voters(s, before);
    scenario_end(s);
}

TEST(a_list_names_the_voters_that_it_waits_for_and_newcomers_serve_nobody)
{
    sim *s = begin(3, 1);
    for (uint32_t id = 1; id <= 4; id++) {
        restart_with(s, id, first(5));
    }
    sim_run(s, 15 * SECONDS);
    EXPECT(s, "these voters to run with the same list: 5", "m4 logs: not a member");
    REQUIRE(s, s->voters_now == first(3) && !s->members[4].status.serves);
    scenario_write(&s->members[1], 1);
    scenario_end(s);
}

TEST(a_short_list_makes_no_quorum_by_itself)
{
    sim *s = begin(3, 1);
    sim_cut(s, 1, 0, true);
    restart_with(s, 1, SET(1));
    scenario_write(&s->members[2], 3);
    sim_run(s, 30 * SECONDS);
    REQUIRE(s, !s->members[1].status.serves && s->voters_now == first(3));
    sim_cut(s, 1, 0, false);
    require_voters(s, SET(1));
    scenario_end(s);
}

TEST(the_leader_is_replaced_though_its_own_list_is_old)
{
    sim *s = begin(3, 1);
    assert_ok(sim_hand_over(&s->members[1], 3));
    REQUIRE(s, sim_run_until(s, scenario_nothing_is_asked, 60 * SECONDS));
    restart_all_of(s, SET(1, 2, 4));
    require_voters(s, SET(1, 2, 4));
    scenario_end(s);
}

TEST(of_two_lists_that_share_no_voter_one_wins)
{
    sim *s = begin(5, 1);
    for (uint32_t id = 1; id <= 5; id++) {
        restart_with(s, id, id <= 2 ? SET(1, 2) : SET(3, 4, 5));
    }
    sim_run(s, 60 * SECONDS);
    REQUIRE(s, s->changes == 1 && (s->voters_now == SET(1, 2) || s->voters_now == SET(3, 4, 5)));
    for (uint32_t id = 1; id <= 5; id++) {
        REQUIRE(s, s->members[id].status.serves == ((s->voters_now >> id & 1) != 0));
    }
    scenario_end(s);
}

TEST(a_member_whose_list_does_not_rule_holds_the_change_back)
{
    sim *s = begin(3, 1);
    restart_with(s, 1, SET(1, 2));
    s->members[2].ruling_list = 0;
    s->members_now = s->voters_now = s->electorates[0] = s->electorates[1] = SET(1, 2);
    restart(s, 2);
    sim_run(s, 15 * SECONDS);
    REQUIRE(s, CORE(1)->voter_count == 3);
    assert_error(sim_change(&s->members[1], SET(1), SET(1)), ZAB_EINVAL);
    scenario_end(s);
}

/* Lists are rolled out in any order, and some only in part, among crashes and cuts. */
TEST_EACH(any_rollout_keeps_one_history_and_the_last_list_wins, 0, 30)
{
    sim *s = begin(1 + 2 * (uint32_t)(_i % 3), (uint64_t)_i);
    uint32_t list = 0;
    for (int step = 0; step < 40; step++) {
        list = step % 5 == 0 ? first(1 + (uint32_t)sim_below(s, 5)) : list;
        for (uint32_t id = 1; id <= s->count; id++) {
            sim_member *m = &s->members[id];
            if ((list >> id & 1) != 0 && sim_one_in(s, 2)) {
                sim_lose_power(m);
                restart_with(s, id, list);
            }
            sim_cut(s, id, 0, sim_one_in(s, 8));
            scenario_submit(m, m->status.serves);
            sim_run(s, sim_below(s, sim_one_in(s, 3) ? 800 * MS : 5 * MS));
        }
    }
    for (uint32_t id = 1; id <= s->count; id++) {
        sim_cut(s, id, 0, false);
    }
    restart_all_of(s, first(5));
    sim_run(s, 20 * SECONDS);
    require_voters(s, first(5));
    scenario_write(&s->members[5], 1);
    scenario_end(s);
}

/* Lines. */

static void place(sim *s, uint32_t on, uint32_t id, const char *address)
{
    s->members[on].addresses[id] = address;
}

static sim *begin_with_addresses(sim_config config)
{
    static const char *const addresses[] = {NULL, "a:1", "b:1", "c:1", "d:1"};
    sim *s = sim_new(config);
    for (uint32_t on = 1; on <= s->count; on++) {
        memcpy(s->members[on].addresses, addresses, sizeof addresses);
    }
    sim_start_all(s);
    scenario_settle(s);
    return s;
}

/* Every member shows the same, and nothing is logged any more. */
static void require_addresses(sim *s, const char *wanted)
{
    sim_run(s, 3 * SECONDS);
    zab_zxid committed = s->committed;
    sim_run(s, 3 * SECONDS);
    REQUIRE(s, s->committed == committed);
    for (uint32_t on = 1; on <= s->count; on++) {
        static zab_membership now;
        zab_reason shown = {""};
        zab_broadcast_members(s->members[on].broadcast, &now);
        for (size_t i = 0; i < now.count; i++) {
            zab_explain(&shown, "%s%s ", shown.text, now.members[i].address);
        }
        ck_assert_str_eq(shown.text, wanted);
    }
}

TEST(a_voter_speaks_for_itself_and_the_first_voter_for_an_observer)
{
    sim *s = begin_with_addresses((sim_config){.observers = 1});
    place(s, 2, 2, "b:2");
    place(s, 2, 3, "wrong:1");
    place(s, 4, 4, "wrong:2");
    restart(s, 2);
    restart(s, 4);
    require_addresses(s, "a:1 b:2 c:1 d:1 ");
    place(s, 1, 4, "d:2");
    restart(s, 1);
    require_addresses(s, "a:1 b:2 c:1 d:2 ");
    scenario_end(s);
}

TEST(the_others_say_where_a_member_is_that_lists_a_wildcard)
{
    sim *s = begin_with_addresses((sim_config){0});
    for (uint32_t on = 1; on <= 3; on++) {
        place(s, on, 1, "a:2");
        place(s, on, 2, "b:2");
        place(s, on, 3, "c:2");
        place(s, on, on, on == 2 ? "[0:0::0]:2" : "0.0.0.0:2");
        restart(s, on);
    }
    require_addresses(s, "a:2 b:2 c:2 ");
    scenario_end(s);
}

TEST(what_a_change_has_set_outlasts_older_lists_and_then_follows_a_newer)
{
    sim *s = begin_with_addresses((sim_config){0});
    static zab_membership wanted;
    zab_broadcast *broadcast = s->members[1].broadcast;
    zab_broadcast_members(broadcast, &wanted);
    (void)snprintf(wanted.members[1].address, ZAB_ADDRESS_MAX, "b:2");
    assert_ok(zab_broadcast_change(broadcast, wanted.members, wanted.count, 0, NULL, NULL, NULL));
    require_addresses(s, "a:1 b:2 c:1 ");
    for (uint32_t id = 1; id <= 3; id++) {
        restart(s, id);
    }
    require_addresses(s, "a:1 b:2 c:1 ");
    EXPECT(s, "list has member 2 at b:1, but the log at b:2, as a change of members has set");
    place(s, 2, 2, "b:2");
    restart(s, 2);
    require_addresses(s, "a:1 b:2 c:1 ");
    place(s, 2, 2, "b:3");
    restart(s, 2);
    require_addresses(s, "a:1 b:3 c:1 ");
    scenario_end(s);
}
