/* Fails each allocation in turn on the way of a command, and of a snapshot that has a machine. */
#include "test/unit/tree/replica/solo.h"
#include "test/unit/tree/replica/tally.h"

#include "tree/offline/reading.h"
#include "zab/driver/driver.h"

#include <string.h>

static tree_solo solo;
static solo_user user;
static tally state;
static zab_machine machine;

static int try_open(long failing)
{
    memset(&solo, 0, sizeof solo);
    state = (tally){0};
    machine = tally_machine(&state);
    solo.machine = &machine;
    solo.heap.fail_at = failing;
    return solo_try_open(&solo);
}

static void open_and_connect(void)
{
    assert_ok(try_open(0));
    solo_run(&solo, 0);
    solo_connect(&solo, &user, "a");
}

/* Returns whether the allocation that was to fail has been reached. */
static bool stop_failing(void)
{
    bool was_reached = solo.heap.made >= solo.heap.fail_at;
    solo.heap.fail_at = 0;
    return was_reached;
}

TEST(an_open_fails_and_leaks_nothing)
{
    int error;
    for (long failing = 1; (error = try_open(failing)) != ZAB_OK; failing++) {
        assert_error(error, ZAB_ENOMEM);
        ck_assert_int_eq(solo.heap.live, 0);
    }
    ck_assert(!stop_failing());
    solo_close(&solo);
}

static int verdict;

static void keep_verdict(void *arg, const zab_result *result)
{
    (void)arg;
    verdict = result->error;
    if (verdict == ZAB_OK) {
        ck_assert_uint_eq(result->results[2].size, 1);
        ck_assert_mem_eq(result->results[2].data, "5", 1);
    }
}

/* Lack of memory is no verdict, since the other members may have had enough. */
TEST(a_multi_with_a_command_succeeds_or_halts_the_member)
{
    static const char value[3000];
    zab_op multi = MULTI({ZAB_CREATE, ZAB_EPHEMERAL, .path = "/a"},
                         {ZAB_SET_DATA, .path = "/", .data = value, .size = sizeof value},
                         COMMAND("+5"), {ZAB_DELETE, .path = "/a"}, {ZAB_GET_DATA, .path = "/"});
    size_t halts_after_command = 0;
    bool has_failed = true;
    for (long failing = 1; has_failed; failing++) {
        open_and_connect();
        solo.heap.fail_at = solo.heap.made + failing;
        verdict = ZAB_EUNKNOWN;
        int refusal = zab_submit(user.session, &multi, keep_verdict, NULL);
        solo_run(&solo, 200);
        has_failed = stop_failing();
        zab_status status;
        zab_broadcast_status(zab_tree_broadcast(solo.tree), &status);
        if (refusal != ZAB_OK) {
            assert_error(refusal, ZAB_ENOMEM);
            ck_assert_int_eq(state.state.total, 0);
        } else if (status.role == ZAB_HALTED) {
            assert_error(status.error, ZAB_ENOMEM);
            ck_assert(verdict == ZAB_OK || verdict == ZAB_EUNKNOWN);
            halts_after_command += state.state.commands;
        } else {
            assert_ok(verdict);
            ck_assert_int_eq(state.state.total, 5);
        }
        solo_close(&solo);
    }
    ck_assert_uint_gt(halts_after_command, 0);
}

static int copy_state(const zab_machine *from, const zab_machine *to)
{
    zab_piece piece = {.last = false};
    for (bool is_first = true; !piece.last; is_first = false) {
        piece = (zab_piece){.first = is_first, .last = true};
        int error = from->save(from->arg, &piece);
        if (error == ZAB_OK) {
            error = to->restore(to->arg, &piece);
        }
        if (error != ZAB_OK) {
            return error;
        }
    }
    return ZAB_OK;
}

TEST(a_snapshot_of_both_is_whole_or_fails)
{
    bool has_failed = true;
    for (long failing = 1; has_failed; failing++) {
        open_and_connect();
        assert_ok(zab_submit(user.session, &(zab_op)COMMAND("+5"), NULL, NULL));
        solo_run(&solo, 0);
        tally copy = {0};
        zab_machine beside = tally_machine(&copy);
        zab_bare_tree tree = {0};
        zab_machine both;
        assert_ok(zab_bare_tree_open(&tree, &solo.env, &beside, &both, NULL));
        solo.heap.fail_at = solo.heap.made + failing;
        int error = copy_state(&zab_tree_broadcast(solo.tree)->machine, &both);
        has_failed = stop_failing();
        assert_error(error, has_failed ? ZAB_ENOMEM : ZAB_OK);
        ck_assert(has_failed || copy.state.total == 5);
        zab_host_machine_free(&tree.host);
        zab_store_free(&tree.store);
        solo_close(&solo);
    }
}
