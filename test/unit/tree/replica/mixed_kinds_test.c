/* Ensembles in which some members run the tree and the others a machine alone, by mistake. Both
 * kinds write from the start, and the lone machines would take any bytes for their own. */
#include "test/kit/ensemble.h"
#include "test/unit/test.h"

#include <string.h>

enum { MEMBERS = 3, EVERY_MEMBER = (1 << MEMBERS) - 1 };

static const char proposal[] = "lone";

static zab_sim *sim;
static unsigned lone_members; /* a bit for each */
static size_t foreign_payloads;
static size_t writes_done;
static bool has_named_cause;

static int apply(void *arg, const zab_entry *entry)
{
    (void)arg;
    foreign_payloads += entry->size != sizeof proposal;
    return ZAB_OK;
}

static void message(void *arg, uint32_t from, const void *data, size_t size)
{
    (void)arg, (void)from, (void)data, (void)size;
    foreign_payloads++;
}

static int save(void *arg, zab_piece *piece)
{
    (void)arg, (void)piece;
    return ZAB_OK;
}

static int restore(void *arg, const zab_piece *piece)
{
    (void)arg;
    foreign_payloads += piece->size != 0;
    return ZAB_OK;
}

/* The kit has one arrangement for all members, so this changes it before each start. */
static int make_machine(void *arg, zab_sim_member *member, zab_machine *machine)
{
    (void)arg;
    bool is_lone = (lone_members >> (member->id - 1) & 1) != 0;
    sim->options.with_tree = !is_lone;
    machine->apply = apply;
    machine->save = save;
    machine->restore = restore;
    machine->message = is_lone ? message : NULL;
    return ZAB_OK;
}

static void count_proposal(void *arg, int error, zab_zxid zxid)
{
    (void)arg, (void)zxid;
    writes_done += error == ZAB_OK;
}

static void count_write(void *arg, const zab_result *result)
{
    count_proposal(arg, result->error, result->zxid);
}

static int write_once(void *arg, zab_sim_member *member)
{
    (void)arg;
    if (member->tree == NULL) {
        return zab_broadcast_propose(member->broadcast, proposal, sizeof proposal, 0,
                                     count_proposal, NULL);
    }
    zab_session *session;
    assert_ok(zab_tree_open_session(member->tree, NULL, &session));
    return zab_submit(session, &(zab_op){.type = ZAB_SET_DATA, .path = "/"}, count_write, NULL);
}

static void look_for_cause(void *arg, const char *line)
{
    (void)arg;
    has_named_cause |= strstr(line, "a machine alone") != NULL;
}

static void found(unsigned lone, uint32_t spares)
{
    lone_members = lone;
    foreign_payloads = writes_done = 0;
    has_named_cause = false;
    zab_sim_options options = {.size = sizeof options,
                               .members = MEMBERS - spares,
                               .spares = spares,
                               .machine = make_machine,
                               .start = write_once,
                               .trace = look_for_cause};
    assert_ok(zab_sim_open(&options, &sim, NULL));
}

static void finish(void)
{
    assert_ok(zab_sim_close(sim));
}

TEST_FIXTURE(NULL, finish)

TEST_EACH(founders_of_two_kinds_wait_until_the_mistake_is_put_right, 1, EVERY_MEMBER)
{
    found((unsigned)_i, 0);
    int error = zab_sim_run(sim, 10000, NULL, NULL);
    ck_assert_uint_eq(foreign_payloads, 0);
    assert_ok(error);
    ck_assert_uint_eq(writes_done, 0);
    ck_assert(has_named_cause);

    lone_members = 0;
    for (uint32_t id = 1; id <= MEMBERS; id++) {
        assert_ok(zab_sim_crash(sim, id, ZAB_SIM_CRASH));
        assert_ok(zab_sim_restart(sim, id));
    }
    assert_ok(zab_sim_run(sim, 10000, NULL, NULL));
    ck_assert_uint_eq(writes_done, MEMBERS);
}

static void keep_error(void *kept, int error, const char *why)
{
    (void)why;
    *(int *)kept = error;
}

TEST_EACH(a_member_of_the_other_kind_cannot_be_added, 0, 2)
{
    enum { FOUNDERS = 1 | 2, SPARE = 4 };
    found(_i == 0 ? FOUNDERS : SPARE, 1);
    assert_ok(zab_sim_run(sim, 5000, NULL, NULL));
    int outcome = ZAB_OK;
    zab_member all[MEMBERS] = {{.id = 1}, {.id = 2}, {.id = 3}};
    assert_ok(zab_broadcast_change(zab_sim_get(sim, 1)->broadcast, all, MEMBERS, 0, keep_error,
                                   &outcome, NULL));
    assert_ok(zab_sim_run(sim, 60000, NULL, NULL));
    assert_error(outcome, ZAB_ENOQUORUM);
    ck_assert_uint_eq(foreign_payloads, 0);
    ck_assert_uint_eq(writes_done, MEMBERS - 1);
    ck_assert(has_named_cause);
}
