/* A host's machine beside the tree, on the kit. Members 1 to 3 vote, and member 4 observes. */
#include "test/kit/ensemble.h"
#include "test/unit/tree/replica/tally.h"

#include <stdio.h>
#include <string.h>
#include <zab/recipes.h>

#define CALL(session, ...) call(session, &(zab_op)__VA_ARGS__)

enum { VOTERS = 3, OBSERVER = 4, TIMEOUT_MS = 3000 };

static zab_sim *sim;
static test_heap heap;
static tally tallies[OBSERVER + 1];
static zab_result *last;
static zab_session *session;
static size_t divergences;

static int make_machine(void *arg, zab_sim_member *member, zab_machine *machine)
{
    (void)arg;
    tallies[member->id] = (tally){0};
    *machine = tally_machine(&tallies[member->id]);
    return ZAB_OK;
}

static void count_divergences(void *arg, const char *line)
{
    (void)arg;
    divergences += strstr(line, "differs from a quorum") != NULL;
}

static int call(zab_session *on, const zab_op *op)
{
    zab_result_free(last);
    return zab_call(on, op, &last);
}

static void expect_answer(const zab_result *result, const char *text)
{
    ck_assert_uint_eq(result->size, strlen(text));
    ck_assert_mem_eq(result->data, text, result->size);
}

static zab_session *log_in(uint32_t id)
{
    zab_session *opened;
    zab_session_options options = {sizeof options, .timeout_ms = TIMEOUT_MS};
    assert_ok(zab_tree_open_session(zab_sim_get(sim, id)->tree, &options, &opened));
    assert_ok(CALL(opened, {.type = ZAB_SYNC}));
    return opened;
}

static void begin(zab_sim_options options)
{
    zab_env env = test_env(&heap);
    options.size = sizeof options;
    options.env = &env;
    options.observers = 1;
    options.trace = count_divergences;
    options.with_tree = true;
    assert_ok(zab_sim_open(&options, &sim, NULL));
    session = log_in(1);
}

static void begin_with_machines(void)
{
    begin((zab_sim_options){.machine = make_machine});
}

static void finish(void)
{
    zab_result_free(last);
    last = NULL;
    assert_ok(zab_sim_close(sim));
    ck_assert_int_eq(heap.live, 0);
}

TEST_FIXTURE(NULL, finish)

static zab_status status_of(uint32_t id)
{
    zab_status status;
    zab_broadcast_status(zab_sim_get(sim, id)->broadcast, &status);
    return status;
}

static void expect_all_at(int64_t total)
{
    assert_ok(zab_sim_run(sim, 5000, NULL, NULL));
    for (uint32_t id = 1; id <= OBSERVER; id++) {
        ck_assert_int_eq(tallies[id].state.total, total);
        ck_assert_mem_eq(&tallies[id].state, &tallies[1].state, sizeof(tally_state));
        ck_assert(status_of(id).agreed);
    }
}

static void restart(uint32_t id, bool with_machine)
{
    (void)zab_sim_crash(sim, id, ZAB_SIM_CRASH);
    sim->options.machine = with_machine ? make_machine : NULL;
    assert_ok(zab_sim_restart(sim, id));
}

/* Writes enough for several snapshots, so that the log's start is purged. */
static void write_much(zab_session *on)
{
    static const char value[4096];
    for (int i = 0; i < 60; i++) {
        assert_ok(CALL(on, {ZAB_SET_DATA, .path = "/", .data = value, .size = sizeof value}));
        assert_ok(zab_sim_run(sim, 20, NULL, NULL));
    }
}

TEST(a_command_gives_its_answer_alone_and_in_a_multi)
{
    begin_with_machines();
    assert_ok(CALL(session, COMMAND("+5")));
    expect_answer(last, "5");
    assert_ok(CALL(session, MULTI({ZAB_CREATE, ZAB_SEQUENTIAL, .path = "/n"}, COMMAND("+2"),
                                  {ZAB_CREATE, .path = "/b"})));
    ck_assert_str_eq(last->results[0].path, "/n0000000000");
    expect_answer(&last->results[1], "7");
    ck_assert_str_eq(last->results[2].path, "/b");
    expect_all_at(7);
    ck_assert_uint_eq(tallies[2].state.commands, 2);
    ck_assert_uint_eq(tallies[2].state.members, OBSERVER);
    ck_assert_uint_gt(tallies[2].ticks, 0);
}

TEST(a_multi_applies_its_command_and_its_writes_or_neither)
{
    begin_with_machines();
    assert_error(CALL(session, MULTI(COMMAND("+1"), {ZAB_DELETE, .path = "/none"})), ZAB_ENONODE);
    ck_assert_uint_eq(last->results[1].size, 0);
    assert_error(
        CALL(session, MULTI({ZAB_CREATE, .path = "/a"}, COMMAND("-1"), {ZAB_CREATE, .path = "/b"})),
        ZAB_EREFUSED);
    assert_error(last->results[1].error, ZAB_EREFUSED);
    expect_answer(&last->results[1], "0");
    assert_error(last->results[2].error, ZAB_ESKIPPED);
    assert_error(CALL(session, {ZAB_EXISTS, .path = "/a"}), ZAB_ENONODE);
    assert_error(CALL(session, COMMAND("-1")), ZAB_EREFUSED);
    expect_answer(last, "0");
    expect_all_at(0);
}

TEST(only_the_command_of_the_chosen_branch_runs)
{
    begin_with_machines();
    zab_op choice = MULTI({ZAB_CHECK, .path = "/a"}, {.type = ZAB_THEN}, COMMAND("+1"),
                          {.type = ZAB_ELSE}, COMMAND("+10"), {ZAB_CREATE, .path = "/a"});
    assert_ok(call(session, &choice));
    expect_answer(&last->results[4], "10");
    assert_ok(call(session, &choice));
    expect_answer(&last->results[2], "11");
    expect_all_at(11);
}

TEST(malformed_commands_never_reach_the_log)
{
    begin_with_machines();
    zab_zxid logged = status_of(1).logged;
    zab_op wrong[] = {COMMAND("what"),
                      MULTI({ZAB_CHECK, .path = "/"}, COMMAND("")),
                      MULTI(COMMAND("+1"), COMMAND("+1")),
                      MULTI(COMMAND("+1"), {.type = ZAB_THEN}),
                      {ZAB_COMMAND, .path = "/", .data = "+1", .size = 2},
                      {ZAB_COMMAND, ZAB_LINEARIZABLE, .data = "+1", .size = 2},
                      {ZAB_MULTI_READ, .ops = &(zab_op)COMMAND("+1"), .op_count = 1}};
    for (size_t i = 0; i < ZAB_COUNT_OF(wrong); i++) {
        assert_error(call(session, &wrong[i]), ZAB_EINVAL);
    }
    assert_error(zab_broadcast_propose(zab_sim_get(sim, 1)->broadcast, "+1", 2, 0, NULL, NULL),
                 ZAB_EINVAL);
    expect_all_at(0);
    ck_assert_uint_eq(status_of(1).logged, logged);
}

TEST(a_client_gives_no_command)
{
    begin_with_machines();
    zab_session *client;
    zab_session_options options = {sizeof options, .client = &(zab_client){0}};
    assert_ok(zab_tree_open_session(zab_sim_get(sim, 1)->tree, &options, &client));
    assert_error(CALL(client, COMMAND("+1")), ZAB_EUNSUPPORTED);
    assert_error(CALL(client, MULTI({ZAB_CHECK, .path = "/"}, COMMAND("+1"))), ZAB_EUNSUPPORTED);
    expect_all_at(0);
}

TEST_EACH(an_observer_gives_commands_only_if_fully_trusted, 0, ZAB_TRUST_NONE + 1)
{
    begin((zab_sim_options){.machine = make_machine, .observer_trust = (zab_trust)_i});
    int verdict = _i == ZAB_TRUST_FULL ? ZAB_OK : ZAB_ENOAUTH;
    zab_session *observer = log_in(OBSERVER);
    assert_error(CALL(observer, COMMAND("+1")), verdict);
    assert_error(CALL(observer, MULTI({ZAB_CREATE, .path = "/a"}, COMMAND("+1"))), verdict);
    expect_all_at(verdict == ZAB_OK ? 2 : 0);
}

static void use_the_library(const zab_entry *entry)
{
    zab_tree_counts counts;
    zab_tree *tree = zab_sim_get(sim, 1)->tree;
    zab_tree_count(tree, &counts);
    ck_assert_uint_eq(counts.ephemerals, 0); /* the multi's is not there yet */
    ck_assert(entry->time_ms != 0 && entry->member == 1 && entry->arg == NULL);
    assert_ok(zab_submit(session, &(zab_op){ZAB_CREATE, .path = "/from-apply"}, NULL, NULL));
    assert_error(zab_tree_close(tree), ZAB_EDEADLOCK);
}

TEST(apply_may_call_the_library_and_sees_no_half_of_a_multi)
{
    begin_with_machines();
    tallies[1].on_apply = use_the_library;
    assert_ok(CALL(session, MULTI({ZAB_CREATE, ZAB_EPHEMERAL, .path = "/e"}, COMMAND("+1"))));
    assert_ok(CALL(session, {ZAB_EXISTS, .path = "/from-apply"}));
}

TEST(an_error_of_apply_halts_the_member)
{
    begin_with_machines();
    assert_error(CALL(session, COMMAND("halt")), ZAB_EUNKNOWN);
    assert_error(zab_sim_run(sim, 100, NULL, NULL), ZAB_EIO);
}

TEST(the_tree_and_the_machine_share_one_limit)
{
    static const char value[2000];
    begin_with_machines();
    assert_ok(zab_sim_run(sim, 3000, NULL, NULL));
    zab_status status = status_of(zab_sim_leader(sim));
    char fill[32];
    long long room = (long long)(status.limit_bytes - status.footprint_bytes);
    int size = snprintf(fill, sizeof fill, "+%lld", room - 1000);
    assert_ok(CALL(session, {ZAB_COMMAND, .data = fill, .size = (size_t)size}));
    zab_op large = {ZAB_CREATE, .path = "/a", .data = value, .size = sizeof value};
    assert_error(call(session, &large), ZAB_EFULL);
    assert_error(CALL(session, MULTI(COMMAND("+1"), large)), ZAB_EFULL);
    assert_error(CALL(session, MULTI(COMMAND("+900"), {ZAB_CREATE, .path = "/b"})), ZAB_EFULL);
    assert_error(last->results[0].error, ZAB_EFULL);
    assert_ok(CALL(session, COMMAND("+900")));
    assert_ok(CALL(session, COMMAND("-5000")));
    assert_ok(call(session, &large));
}

TEST(a_member_whose_machine_differs_is_mended)
{
    begin_with_machines();
    assert_ok(CALL(session, COMMAND("+1")));
    expect_all_at(1);
    tallies[2].state.total = 77;
    assert_ok(CALL(session, {ZAB_CREATE, .path = "/a"}));
    expect_all_at(1);
    ck_assert_uint_gt(divergences, 0);
}

TEST(a_member_catches_up_by_a_snapshot_of_both)
{
    begin_with_machines();
    assert_ok(zab_sim_crash(sim, 2, ZAB_SIM_POWER_LOSS));
    assert_ok(CALL(session, MULTI({ZAB_CREATE, .path = "/a"}, COMMAND("+3"))));
    write_much(session);
    restart(2, true);
    expect_all_at(3);
    ck_assert_uint_gt(tallies[2].restores, 0);
    assert_ok(CALL(log_in(2), {ZAB_EXISTS, .path = "/a"}));
}

TEST(a_running_tree_gets_a_machine_one_member_at_a_time)
{
    begin((zab_sim_options){0});
    assert_error(CALL(session, COMMAND("+1")), ZAB_EUNSUPPORTED);
    uint32_t follower = zab_sim_leader(sim) % VOTERS + 1;
    restart(follower, true);
    session = log_in(follower);
    assert_error(CALL(session, COMMAND("+1")), ZAB_EUNSUPPORTED); /* the leader has none */
    write_much(session);
    expect_all_at(0);
    for (uint32_t id = 1; id <= OBSERVER; id++) {
        restart(id, true);
        expect_all_at(0);
    }
    assert_ok(CALL(log_in(1), COMMAND("+1")));
    expect_all_at(1);
    ck_assert_uint_eq(divergences, 0);
}

TEST_EACH(a_member_without_the_machine_halts_and_loses_nothing, 0, 2)
{
    bool by_snapshot = _i == 1;
    begin_with_machines();
    assert_ok(CALL(session, COMMAND("+4")));
    if (by_snapshot) {
        write_much(session);
    }
    restart(2, false);
    assert_error(zab_sim_run(sim, 5000, NULL, NULL), ZAB_EMACHINE);
    ck_assert_ptr_nonnull(strstr(status_of(2).why.text, by_snapshot ? "snapshot" : "with_tree"));
    assert_ok(CALL(session, COMMAND("+1")));
    restart(2, true);
    expect_all_at(5);
}

static zab_claim *stand(zab_session *on)
{
    zab_claim *claim;
    zab_claim_options vote = {sizeof vote, .kind = ZAB_CLAIM_LEADER, .path = "/leader"};
    assert_ok(zab_claim_start(on, &vote, &claim));
    return claim;
}

static int call_fenced(zab_session *on, const zab_grant *grant)
{
    return CALL(on, MULTI({ZAB_CHECK, .path = grant->path}, COMMAND("+1")));
}

TEST(a_leader_that_was_cut_off_lands_no_command)
{
    begin_with_machines();
    zab_grant old;
    zab_grant new;
    zab_claim *first = stand(session);
    assert_ok(zab_claim_wait(first, 5000, &old));
    zab_session *rival = log_in(2);
    zab_claim *second = stand(rival);
    assert_ok(call_fenced(session, &old));

    assert_ok(zab_sim_partition(sim, (uint32_t[]){1}, 1));
    assert_error(call_fenced(session, &old), ZAB_EUNKNOWN); /* it waits in member 1 */
    assert_ok(zab_claim_wait(second, 10000, &new));
    assert_ok(call_fenced(rival, &new));
    zab_sim_heal(sim);
    expect_all_at(2);

    assert_error(call_fenced(session, &old), ZAB_ENONODE);
    expect_all_at(2);
    assert_ok(zab_claim_release(first, NULL));
    assert_ok(zab_claim_release(second, NULL));
}

/* Each member's service keeps the last grant that it had, and never asks if that still holds. */
static struct {
    zab_session *session;
    zab_claim *claim;
    zab_grant grant;
} services[OBSERVER + 1];
static zab_zxid newest_token;
static zab_zxid newest_zxid;
static int64_t acknowledged;
static size_t fenced_off;

static void keep_grant(void *kept, const zab_grant *grant)
{
    if (grant->held) {
        *(zab_grant *)kept = *grant;
    }
}

/* The command has its sender's token after the amount. */
static void check_token(const zab_entry *entry)
{
    zab_zxid token;
    memcpy(&token, (const char *)entry->data + sizeof "+1", sizeof token);
    if (entry->zxid > newest_zxid) {
        ck_assert_uint_ge(token, newest_token);
        newest_token = token;
        newest_zxid = entry->zxid;
    }
}

static int start_service(void *arg, zab_sim_member *member)
{
    (void)arg;
    uint32_t id = member->id;
    tallies[id].on_apply = check_token;
    zab_session_options options = {sizeof options, .timeout_ms = 1000};
    zab_claim_options vote = {sizeof vote, .kind = ZAB_CLAIM_LEADER, .path = "/leader",
                              .on_change = keep_grant, .arg = &services[id].grant};
    assert_ok(zab_tree_open_session(member->tree, &options, &services[id].session));
    return id != OBSERVER ? zab_claim_start(services[id].session, &vote, &services[id].claim)
                          : ZAB_OK;
}

static void stop_service(void *arg, zab_sim_member *member)
{
    (void)arg;
    (void)zab_claim_release(services[member->id].claim, NULL);
}

static void count_outcome(void *arg, const zab_result *result)
{
    (void)arg;
    acknowledged += result->error == ZAB_OK;
    fenced_off += result->error == ZAB_ENONODE;
}

/* Each multi also adds to a counter in the tree, so the two parts must always match. */
static void act_as_leader(uint32_t id)
{
    static const uint8_t one[ZAB_COUNTER_SIZE] = {[ZAB_COUNTER_SIZE - 1] = 1};
    const zab_grant *grant = &services[id].grant;
    char command[200] = "+1";
    memcpy(command + sizeof "+1", &grant->token, sizeof grant->token);
    zab_op multi = MULTI({ZAB_COMMAND, .data = command, .size = sizeof command},
                         {ZAB_ADD, .path = "/", .data = one, .size = sizeof one},
                         {ZAB_CHECK, .path = grant->path});
    if (grant->held && zab_sim_get(sim, id) != NULL) {
        (void)zab_submit(services[id].session, &multi, count_outcome, NULL);
    }
}

TEST_EACH(under_any_faults_no_deposed_leader_lands_a_command, 1, 5)
{
    begin((zab_sim_options){.seed = (uint64_t)_i,
                            .machine = make_machine,
                            .start = start_service,
                            .stop = stop_service,
                            .snapshot_bytes = 2048});
    assert_ok(zab_sim_inject(sim, ZAB_SIM_ALL_FAULTS, 2000));
    for (uint32_t round = 0; round < 4000; round++) {
        uint32_t id = round % VOTERS + 1;
        act_as_leader(id);
        if (round % 250 == 0 && zab_sim_get(sim, id) != NULL) {
            zab_claim_resign(services[id].claim); /* in case the faults depose nobody */
        }
        assert_ok(zab_sim_run(sim, round % 20 == 0 ? 250 : 1, NULL, NULL));
    }
    assert_ok(zab_sim_inject(sim, 0, 0));
    assert_ok(zab_sim_run(sim, 10000, NULL, NULL));
    assert_ok(CALL(log_in(1), {ZAB_GET_DATA, .path = "/"}));
    expect_all_at(last->stat.version);
    ck_assert_int_ge(last->stat.version, acknowledged);
    ck_assert_int_gt(acknowledged, 0);
    ck_assert_uint_gt(fenced_off, 0);
    /* A member that diverged would have been mended, which would hide the fault. */
    ck_assert_uint_eq(divergences, 0);
}
