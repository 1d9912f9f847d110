/* The core's parts, and single steps of it. Whole ensembles are in test/sim. */
#include "test/unit/test.h"
#include "zab/core/steps.h"
#include "zab/driver/format.h"

#include <zab/storage.h>

static test_heap heap;
static zab_env env;
static zab_core core;

static const uint64_t ENSEMBLE = 77;

static zab_history history_of(zab_zxid base, const zab_zxid *ends, size_t count)
{
    env = test_env(&heap);
    zab_history history = {.ends.env = &env};
    zab_history_reset(&history, base);
    for (size_t i = 0; i < count; i++) {
        zab_history_add(&history, ends[i], 0);
    }
    return history;
}

TEST_EACH(the_last_shared_record_is_found_from_epoch_ends, 0, 5)
{
    static const struct {
        zab_zxid theirs[2], shared;
    } cases[] = {
        {{0x100000003, 0x100000003}, 0x100000003}, /* behind */
        {{0x100000009, 0x100000009}, 0x100000005}, /* an orphan at the end of an old epoch */
        {{0x100000004, 0x200000007}, 0x100000004}, /* a whole epoch that was lost */
        {{0x100000005, 0x300000001}, 0x300000001}, {{0x200000000, 0x200000001}, 0},
    };
    zab_history ours = history_of(0, (zab_zxid[]){0x100000005, 0x300000002}, 2);
    zab_history theirs = history_of(0, cases[_i].theirs, 2);
    ck_assert_uint_eq(zab_history_shared(&ours, zab_history_ends_from(&theirs, 0)),
                      cases[_i].shared);
    zab_buf_free(&ours.ends);
    zab_buf_free(&theirs.ends);
}

TEST(epochs_with_different_marks_are_not_shared)
{
    zab_history ours = history_of(0, (zab_zxid[]){0x100000005}, 1);
    zab_history theirs = history_of(0, (zab_zxid[]){0x100000005}, 1);
    zab_history_add(&ours, 0x200000000, 7);
    zab_history_add(&theirs, 0x200000000, 9);
    zab_history_add(&theirs, 0x200000003, 0);
    ck_assert_uint_eq(zab_history_shared(&ours, zab_history_ends_from(&theirs, 0)), 0x100000005);
    zab_buf_free(&ours.ends);
    zab_buf_free(&theirs.ends);
}

TEST(a_purge_keeps_the_ends_of_a_bounded_number_of_epochs)
{
    enum { EPOCHS = ZAB_EPOCHS_BEFORE_BASE + 10 };
    zab_history history = history_of(0, NULL, 0);
    for (uint32_t epoch = 1; epoch <= EPOCHS; epoch++) {
        zab_history_add(&history, zab_zxid_of(epoch, 4), 0);
    }
    zab_history_purge(&history, zab_zxid_of(EPOCHS - 1, 2));
    ck_assert_uint_eq(zab_load_u64(history.ends.data), zab_zxid_of(9, 4));
    zab_history_cut(&history, zab_zxid_of(EPOCHS - 1, 2));
    ck_assert_uint_eq(history.ends.size, (size_t)(ZAB_EPOCHS_BEFORE_BASE + 1) * ZAB_END_BYTES);
    ck_assert_uint_eq(zab_history_floor(&history, UINT64_MAX), zab_zxid_of(EPOCHS - 1, 2));
    zab_buf_free(&history.ends);
}

TEST_EACH(a_message_parses_whole_or_not_at_all, ZAB_MSG_ADVERT, ZAB_MSG_COMPARE + 1)
{
    uint8_t memory[ZAB_MESSAGE_HEAD_MAX];
    uint8_t again[ZAB_MESSAGE_HEAD_MAX];
    zab_message sent = {.type = (zab_message_type)_i, .epoch = 1};
    if (sent.type == ZAB_MSG_ADVERT) {
        sent.advert = (zab_advert){.phase = ZAB_PHASE_LEADER,
                                   .leader = 2,
                                   .accepted_epoch = 3,
                                   .successor = 4,
                                   .last = 5,
                                   .viable = true,
                                   .recovering = 1,
                                   .levels = {20, 21},
                                   .level = 22,
                                   .ensemble = 6,
                                   .bound = true,
                                   .listed_digest = 7,
                                   .runs_tree = true,
                                   .lease_ms = 8,
                                   .vouched = 9,
                                   .has_figures = true,
                                   .figures = {10, 11, 12, 13, 14},
                                   .timeout_ms = 15,
                                   .disk_ms = 16,
                                   .quorum_ms = 17,
                                   .overdue = true,
                                   .slow = true,
                                   .list_rules = true,
                                   .lists_wildcard = true,
                                   .priority = 18,
                                   .fit = true,
                                   .reach = 19};
    } else {
        /* Every byte is 1, so the flags are true wherever a type has them. */
        memset(&sent.fetch, 1, sizeof sent.fetch);
    }
    zab_buf buf = zab_buf_over(memory, sizeof memory);
    zab_message_put_head(&buf, &sent);
    ck_assert(!buf.failed);
    zab_message parsed;
    for (size_t size = 0; size < buf.size; size++) {
        ck_assert(!zab_message_parse((zab_bytes){memory, size}, &parsed));
    }
    ck_assert(zab_message_parse(zab_buf_bytes(&buf), &parsed));
    zab_buf copy = zab_buf_over(again, sizeof again);
    zab_message_put_head(&copy, &parsed);
    ck_assert_uint_eq(copy.size, buf.size);
    ck_assert_mem_eq(again, memory, buf.size);
}

TEST_EACH(a_later_release_may_add_flags_and_fields, ZAB_MSG_ADVERT, ZAB_MSG_COMPARE + 1)
{
    enum { FLAGS_OFFSET = 1, UNUSED_FLAGS = 0xf8 };
    uint8_t memory[2 * ZAB_MESSAGE_HEAD_MAX];
    uint8_t again[ZAB_MESSAGE_HEAD_MAX];
    zab_buf buf = zab_buf_over(memory, sizeof memory);
    zab_message_put_head(&buf, &(zab_message){.type = (zab_message_type)_i, .epoch = 1});
    size_t known = buf.size;
    zab_put_u64(&buf, UINT64_MAX);
    memory[FLAGS_OFFSET] = UNUSED_FLAGS;
    zab_message parsed;
    ck_assert(zab_message_parse(zab_buf_bytes(&buf), &parsed));
    memory[FLAGS_OFFSET] = 0;
    zab_buf copy = zab_buf_over(again, sizeof again);
    zab_message_put_head(&copy, &parsed);
    ck_assert_uint_eq(copy.size, known);
    ck_assert_mem_eq(again, memory, known);
}

TEST(a_later_format_is_not_taken_for_damage)
{
    uint8_t memory[ZAB_STATE_MAX];
    zab_buf buf = zab_buf_over(memory, sizeof memory);
    zab_put_state(&buf, &(zab_state){5, ZAB_LOST_LOG, .ensemble = ENSEMBLE});
    zab_state state;
    assert_ok(zab_parse_state(zab_buf_bytes(&buf), &state));
    ck_assert_uint_eq(state.accepted_epoch, 5);
    assert_error(zab_parse_state((zab_bytes){memory, buf.size - 1}, &state), ZAB_ECORRUPT);
    memory[0] = ZAB_STATE_VERSION + 1;
    assert_error(zab_parse_state(zab_buf_bytes(&buf), &state), ZAB_EUNSUPPORTED);
}

static const zab_action *find_action(zab_action_type type, zab_message_type message)
{
    const zab_action *actions = (const void *)core.actions.data;
    for (size_t i = 0; i < core.actions.size / sizeof *actions; i++) {
        if (actions[i].type == type &&
            (type != ZAB_DO_SEND || actions[i].message.type == message)) {
            return &actions[i];
        }
    }
    return NULL;
}

static const zab_action *find_write(zab_storage_op op)
{
    const zab_action *actions = (const void *)core.actions.data;
    for (size_t i = 0; i < core.actions.size / sizeof *actions; i++) {
        if (actions[i].type == ZAB_DO_WRITE && actions[i].op == op) {
            return &actions[i];
        }
    }
    return NULL;
}

static void receive(uint32_t from, zab_message message)
{
    zab_input input = {ZAB_IN_MESSAGE, zab_core_peer(&core, from), &message, .count = 1};
    zab_core_step(&core, &input, 0);
}

static void hear(uint32_t from, zab_phase phase, uint32_t leader, uint32_t epoch, zab_zxid last)
{
    receive(from, (zab_message){ZAB_MSG_ADVERT, .advert = {phase, leader, epoch, .last = last,
                                                           .ensemble = ENSEMBLE, .bound = true}});
}

static void complete_writes(void)
{
    zab_receipt receipt = {core.history.last, core.log.generation, 0};
    zab_core_step(&core,
                  &(zab_input){ZAB_IN_STORED, .count = core.log.writes_pending, .receipt = receipt},
                  0);
}

/* Member 3 of three, linked to both others, with records to (1, 5) and commits to (1, 2). */
static void start_listening(void)
{
    core = (zab_core){.peer_count = 1, .settings = {.timeout_us = 1000000, .counter_max = 100}};
    core.history = history_of(0, (zab_zxid[]){0x100000005}, 1);
    core.actions.env = core.log.configs.env = core.log.scratch.env = &env;
    core.self = &core.peers[0];
    core.self->id = 3;
    core.state = (zab_state){.accepted_epoch = 1, .ensemble = ENSEMBLE};
    core.log.ensemble = ENSEMBLE;
    core.log.commit = 0x100000002;
    static const zab_member members[] = {{.id = 1}, {.id = 2}, {.id = 3}};
    zab_config_make(&core.settings.listed, members, 3);
    core.settings.listed.ensemble = ENSEMBLE;
    core.settings.listed.since = core.settings.listed.version = 0x100000000;
    zab_core_start(&core, true, 0);
    for (uint32_t id = 1; id <= 2; id++) {
        zab_core_step(&core, &(zab_input){ZAB_IN_LINK_UP, .peer = zab_core_peer(&core, id)}, 0);
    }
}

/* The same, once it has stopped waiting to hear from every voter. */
static void start_core(void)
{
    start_listening();
    core.recovery.listen_until_us = 0;
}

static void stop_core(void)
{
    zab_buf_free(&core.actions);
    zab_buf_free(&core.log.configs);
    zab_buf_free(&core.log.scratch);
    zab_buf_free(&core.history.ends);
}

static void lead_epoch_2(void)
{
    start_core();
    hear(1, ZAB_PHASE_LOOKING, 0, 1, 0x100000005);
    complete_writes();
    hear(1, ZAB_PHASE_PROMISED, 3, 2, 0x100000005);
    receive(1, (zab_message){ZAB_MSG_FOLLOW, 2, .follow = {.ensemble = ENSEMBLE},
                             .payload = zab_history_ends_from(&core.history, 0)});
    ck_assert_int_eq(core.phase, ZAB_PHASE_LEADER);
    complete_writes();
}

TEST(a_member_that_has_just_started_waits_a_heartbeat_for_a_voter_that_may_know_better)
{
    start_listening();
    hear(1, ZAB_PHASE_CANDIDATE, 1, 2, 0x100000005);
    ck_assert_int_eq(core.phase, ZAB_PHASE_LOOKING);
    zab_core_step(&core, &(zab_input){.type = ZAB_IN_TICK}, 199999);
    ck_assert_int_eq(core.phase, ZAB_PHASE_LOOKING);
    ck_assert_uint_eq(zab_core_deadline(&core), 200000);
    zab_core_step(&core, &(zab_input){.type = ZAB_IN_TICK}, 200000);
    ck_assert_int_eq(core.phase, ZAB_PHASE_PROMISING);
    stop_core();
}

TEST(a_promise_is_sent_only_once_it_is_durable)
{
    start_core();
    hear(1, ZAB_PHASE_CANDIDATE, 1, 2, 0x100000005);
    ck_assert_uint_eq(find_write(ZAB_STORE_STATE)->state.accepted_epoch, 2);
    ck_assert_ptr_null(find_action(ZAB_DO_SEND, ZAB_MSG_FOLLOW));
    complete_writes();
    ck_assert_uint_eq(find_action(ZAB_DO_SEND, ZAB_MSG_FOLLOW)->peer->id, 1);
    hear(2, ZAB_PHASE_CANDIDATE, 2, 2, 0x100000009);
    ck_assert_uint_eq(core.leader->id, 1);
    stop_core();
}

TEST(a_candidate_with_an_older_log_gets_no_promise)
{
    start_core();
    hear(1, ZAB_PHASE_CANDIDATE, 1, 2, 0x100000004);
    ck_assert_uint_eq(core.state.accepted_epoch, 1);
    stop_core();
}

TEST(a_follower_of_a_working_leader_ignores_candidates)
{
    start_core();
    hear(1, ZAB_PHASE_LEADER, 1, 1, 0x100000005);
    hear(2, ZAB_PHASE_CANDIDATE, 2, 2, 0x100000005);
    ck_assert_uint_eq(core.state.accepted_epoch, 1);
    ck_assert_uint_eq(core.leader->id, 1);
    stop_core();
}

TEST(inherited_records_commit_only_with_the_new_epoch)
{
    lead_epoch_2();
    receive(1, (zab_message){ZAB_MSG_ACK, 2, .ack = {.durable = 0x100000005}});
    ck_assert_uint_eq(core.log.commit, 0x100000002);
    receive(1, (zab_message){ZAB_MSG_ACK, 2, .ack = {.durable = 0x200000000}});
    ck_assert_uint_eq(core.log.commit, 0x200000000);
    stop_core();
}

TEST(an_acknowledgement_beyond_the_log_ends_the_link)
{
    lead_epoch_2();
    receive(1, (zab_message){ZAB_MSG_ACK, 2, .ack = {.durable = 0x200000001}});
    ck_assert_ptr_nonnull(find_action(ZAB_DO_RESET, 0));
    ck_assert_uint_eq(core.log.commit, 0x100000002);
    stop_core();
}

TEST(a_leader_that_meets_a_higher_promise_starts_a_higher_epoch)
{
    lead_epoch_2();
    hear(2, ZAB_PHASE_LOOKING, 0, 7, 0x100000001);
    ck_assert_int_eq(core.phase, ZAB_PHASE_CANDIDATE);
    ck_assert_uint_eq(core.state.accepted_epoch, 8);
    stop_core();
}

TEST(a_follower_halts_rather_than_cut_a_commit)
{
    start_core();
    hear(1, ZAB_PHASE_LEADER, 1, 2, 0x200000000);
    complete_writes();
    receive(1, (zab_message){
                   ZAB_MSG_SYNC, 2,
                   .sync = {.shared = 0x100000001, .end = 0x200000000, .ensemble = ENSEMBLE}});
    assert_error(core.error, ZAB_ECORRUPT);
    ck_assert_ptr_null(find_write(ZAB_STORE_TRUNCATE));
    stop_core();
}

TEST(a_proposal_after_a_gap_ends_the_link)
{
    start_core();
    hear(1, ZAB_PHASE_LEADER, 1, 1, 0x100000009);
    receive(1, (zab_message){
                   ZAB_MSG_SYNC, 1,
                   .sync = {.shared = 0x100000005, .end = 0x100000009, .ensemble = ENSEMBLE}});
    receive(1, (zab_message){ZAB_MSG_PROPOSE, 1,
                             .propose = {.zxid = 0x100000007, .previous = 0x100000006}});
    ck_assert_ptr_nonnull(find_action(ZAB_DO_RESET, 0));
    ck_assert_uint_eq(core.history.last, 0x100000005);
    stop_core();
}

TEST(a_link_on_which_a_long_message_is_coming_is_not_silent)
{
    start_core();
    zab_core_step(&core, &(zab_input){ZAB_IN_PROGRESS, .peer = zab_core_peer(&core, 1)},
                  core.settings.timeout_us - 1);
    zab_core_step(&core, &(zab_input){.type = ZAB_IN_TICK}, core.settings.timeout_us);
    ck_assert(zab_core_peer(&core, 1)->linked && !zab_core_peer(&core, 2)->linked);
    stop_core();
}

/* Each case damages the core's memory as a bug might. */
TEST_EACH(a_broken_invariant_halts_the_member_with_its_name, 0, 5)
{
    static const char *const names[] = {
        "holds every committed record", "only records in the log are durable",
        "agrees with its choice of leader", "ends in its own epoch", "phases come in their order"};
    lead_epoch_2();
    assert_ok(core.error);
    if (_i == 0) {
        core.log.commit = core.history.last + 1;
    } else if (_i == 1) {
        core.log.durable = core.history.last + 1;
    } else if (_i == 2) {
        core.phase = ZAB_PHASE_FOLLOWER;
    } else if (_i == 3) {
        core.log.durable = 0;
        zab_history_cut(&core.history, 0x100000005);
    } else {
        zab_core_enter(&core, ZAB_PHASE_FOLLOWER);
    }
    zab_core_step(&core, &(zab_input){.type = ZAB_IN_DISK}, 0);
    assert_error(core.error, ZAB_ECORRUPT);
    ck_assert_ptr_nonnull(strstr(core.cause, names[_i]));
    stop_core();
}
