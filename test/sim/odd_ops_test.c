/* Whatever a session accepts must be safe to apply: an entry that halts one member halts them all,
 * at every start. */
#include "test/sim/talker.h"

static void draw_op(sim *s, zab_op *op)
{
    static const char *const paths[] = {NULL,   "",  "/",   "/a",
                                        "/a/b", "a", "/a/", "/zookeeper/quota"};
    static const zab_acl acls[] = {{31, "world", "anyone"}, {1, NULL, NULL}, {~0U, "auth", ""}};
    static const uint64_t ttls[] = {1, 3600001, ZAB_TTL_MAX_MS, UINT64_MAX};
    *op = (zab_op){.type = (zab_op_type)(1 + sim_below(s, 9)), .path = paths[sim_below(s, 8)]};
    op->type = sim_one_in(s, 8) ? (zab_op_type)(ZAB_THEN + sim_below(s, 2)) : op->type;
    while (sim_one_in(s, 2)) {
        op->flags |= 1U << sim_below(s, 17);
    }
    op->data = sim_one_in(s, 2) ? "xy" : NULL;
    op->size = op->data != NULL ? sim_below(s, 3) : 0;
    op->acl = sim_one_in(s, 3) ? acls : NULL;
    op->acl_count = op->acl != NULL ? sim_below(s, 4) : 0;
    op->ttl_ms = sim_one_in(s, 5) ? ttls[sim_below(s, 4)] : 0;
}

TEST(no_accepted_op_halts_a_member)
{
    sim *s = scenario_begin((sim_config){.workload = &sim_clients});
    talker a;
    size_t accepted = 0;
    open_talker(&a, &s->members[1], "a", NULL);
    for (int i = 0; i < 60000 && !sim_failed(s); i++) {
        zab_op op;
        zab_op ops[3];
        draw_op(s, &op);
        if (op.type == ZAB_MULTI) {
            op.ops = ops;
            op.op_count = sim_below(s, 4);
            for (size_t j = 0; j < op.op_count; j++) {
                draw_op(s, &ops[j]);
            }
        }
        accepted += op.type <= ZAB_MULTI && zab_submit(a.session, &op, NULL, NULL) == ZAB_OK;
        if (i % 1000 == 0) {
            sim_run(s, 50 * MS);
        }
    }
    REQUIRE(s, accepted > 1000);
    scenario_settle(s);
    scenario_end(s);
}
