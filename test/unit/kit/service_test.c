/* A whole service on the kit, by the public API alone: a machine beside the tree, a leader whose
 * commands are fenced, a preferred member, and a consistent cache on a member that does not vote.
 * The machine hands out tickets, and each command also sets the znode that the cache follows. */
#include "test/unit/test.h"

#include <zab/sim.h>
#include <zab/zab.h>

enum { READER = 4, SESSION_MS = 4000, LEASE_MS = 3000, QUICK_US = 200000 };

static zab_sim *sim;
static zab_cache *cache;
static struct {
    uint8_t tickets;
    zab_session *session;
    zab_claim *claim;
} services[READER + 1];

/* A command is the number of the ticket that its sender expects. */
static int apply(void *tickets, const zab_entry *entry)
{
    uint8_t *last = tickets;
    if (*(const uint8_t *)entry->data != *last + 1) {
        entry->reply->error = ZAB_EREFUSED;
        return ZAB_OK;
    }
    ++*last;
    return ZAB_OK;
}

static int save(void *tickets, zab_piece *piece)
{
    piece->data = tickets;
    piece->size = 1;
    return ZAB_OK;
}

static int restore(void *tickets, const zab_piece *piece)
{
    *(uint8_t *)tickets = *(const uint8_t *)piece->data;
    return ZAB_OK;
}

static int make_machine(void *arg, zab_sim_member *member, zab_machine *machine)
{
    (void)arg;
    services[member->id].tickets = 0;
    *machine = (zab_machine){.size = sizeof *machine,
                             .arg = &services[member->id].tickets,
                             .apply = apply,
                             .save = save,
                             .restore = restore};
    return ZAB_OK;
}

static int start(void *arg, zab_sim_member *member)
{
    (void)arg;
    zab_session_options options = {.size = sizeof options, .timeout_ms = SESSION_MS};
    return zab_tree_open_session(member->tree, &options, &services[member->id].session);
}

static void stop(void *arg, zab_sim_member *member)
{
    (void)arg;
    (void)zab_claim_release(services[member->id].claim, NULL);
    services[member->id].claim = NULL;
}

static void stand(uint32_t id)
{
    zab_claim_options vote = {.size = sizeof vote, .kind = ZAB_CLAIM_LEADER, .path = "/leader"};
    assert_ok(zab_claim_start(services[id].session, &vote, &services[id].claim));
}

static int issue(uint32_t id, const zab_grant *grant, uint8_t ticket)
{
    zab_op ops[] = {{.type = ZAB_CHECK, .path = grant->path},
                    {.type = ZAB_SET_DATA, .path = "/ticket", .data = &ticket, .size = 1},
                    {.type = ZAB_COMMAND, .data = &ticket, .size = 1}};
    zab_op fenced = {.type = ZAB_MULTI, .ops = ops, .op_count = 3};
    return zab_call(services[id].session, &fenced, NULL);
}

/* Returns the ticket in the reader's view, or -1 if that is not valid. */
static int shown(void)
{
    const zab_view *view = zab_view_take(cache);
    int ticket = *(const uint8_t *)zab_view_find(view, "/ticket")->value.data;
    bool is_valid = zab_view_is_valid(view);
    zab_view_give_back(view);
    return is_valid ? ticket : -1;
}

static bool preferred_leads(void *arg)
{
    (void)arg;
    return zab_sim_leader(sim) == 1;
}

/* Returns the grant of member 1, which then leads both the ensemble and the service. */
static zab_grant begin(uint64_t seed)
{
    zab_sim_options options = {.size = sizeof options,
                               .seed = seed,
                               .observers = 1,
                               .machine = make_machine,
                               .with_tree = true,
                               .start = start,
                               .stop = stop,
                               .priorities = {2, 1, 0}};
    zab_cache_options follow = {.size = sizeof follow, .path = "/ticket", .lease_ms = LEASE_MS};
    zab_grant grant;
    assert_ok(zab_sim_open(&options, &sim, NULL));
    assert_ok(zab_sim_run(sim, 20000, preferred_leads, NULL));
    assert_ok(zab_put(services[1].session, "/ticket", "", 1));
    assert_ok(zab_cache_start(services[READER].session, &follow, &cache));
    assert_ok(zab_cache_wait(cache, 5000));
    stand(1);
    assert_ok(zab_claim_wait(services[1].claim, 5000, &grant));
    stand(2);
    return grant;
}

static void end(void)
{
    zab_cache_release(cache);
    assert_ok(zab_sim_close(sim));
}

TEST_FIXTURE(NULL, end)

TEST_EACH(a_partition_fences_off_the_leader_and_leaves_no_stale_view, 0, 10)
{
    zab_grant old = begin((uint64_t)_i);
    assert_ok(issue(1, &old, 1));
    ck_assert_int_eq(shown(), 1);

    assert_ok(zab_sim_partition(sim, (uint32_t[]){1, READER}, 2));
    assert_error(issue(1, &old, 2), ZAB_EUNKNOWN);
    zab_grant next;
    assert_ok(zab_claim_wait(services[2].claim, 20000, &next));
    ck_assert(!zab_claim_held(services[1].claim, NULL));
    assert_ok(issue(2, &next, 2));
    ck_assert_int_eq(shown(), -1);

    zab_sim_heal(sim);
    assert_ok(zab_sim_run(sim, 60000, preferred_leads, NULL));
    assert_ok(zab_cache_wait(cache, 20000));
    assert_error(issue(1, &old, 3), ZAB_ENONODE);
    ck_assert_int_eq(shown(), 2);
    assert_ok(issue(2, &next, 3));
    ck_assert_int_eq(shown(), 3);
    for (uint32_t id = 1; id <= READER; id++) {
        assert_ok(zab_call(services[id].session, &(zab_op){.type = ZAB_SYNC, .path = "/"}, NULL));
        ck_assert_int_eq(services[id].tickets, 3);
    }
}

/* The rehearsal of the refused one sets the znode, and that must break no lease. */
TEST(only_a_command_that_applies_waits_for_a_reader_that_is_cut_off)
{
    zab_grant grant = begin(0);
    assert_ok(zab_sim_partition(sim, (uint32_t[]){READER}, 1));
    uint64_t start_us = zab_sim_now_us(sim);
    assert_error(issue(1, &grant, 7), ZAB_EREFUSED);
    ck_assert_uint_lt(zab_sim_now_us(sim) - start_us, QUICK_US);
    assert_ok(zab_sim_run(sim, 500, NULL, NULL));
    ck_assert_int_eq(shown(), 0);
    start_us = zab_sim_now_us(sim);
    assert_ok(issue(1, &grant, 1));
    ck_assert_uint_ge(zab_sim_now_us(sim) - start_us, UINT64_C(1000) * LEASE_MS);
    ck_assert_int_eq(shown(), -1);
}
