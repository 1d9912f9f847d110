/* What an observer's host can and cannot do to the tree, the closed root, and the ACLs of recipes.
 * Members 1 to 3 vote, and member 4 observes with options of its own. */
#include "test/kit/ensemble.h"
#include "test/unit/test.h"
#include "tree/replica/replica.h"
#include "tree/store/parts.h"

#include <zab/recipes.h>

#define SUPER_DIGEST "super:D/InIHSb7yEEbrWz8b9l71RjZJU="
#define ANN_DIGEST "ann:RYbu6l5aZwqon8VWmkcGvezdzfc="
#define CALL(session, ...) zab_call(session, &(zab_op){__VA_ARGS__}, NULL)

enum { OBSERVER = 4, TIMEOUT_MS = 3000 };

static const zab_acl for_bob = {ZAB_MAY_ALL, "digest", "bob:ikIaKsbtGweaHnb/jKn7OHqbunM="};
static const zab_acl own_ids = {ZAB_MAY_ALL, "auth", ""};

static zab_sim *sim;
static char trace[1 << 16];

static void keep_line(void *arg, const char *line)
{
    (void)arg;
    strncat(trace, line, sizeof trace - 1 - strlen(trace));
}

static void restart(uint32_t id, zab_tree_options options)
{
    options.size = sizeof options;
    assert_ok(zab_sim_crash(sim, id, ZAB_SIM_CRASH));
    sim->tree = options;
    assert_ok(zab_sim_restart(sim, id));
}

/* The observer makes ann its super user, and enforces no quota. */
static void begin(zab_trust trust, zab_tree_options voters)
{
    voters.size = sizeof voters;
    voters.super_digest = SUPER_DIGEST;
    trace[0] = '\0';
    zab_sim_options options = {sizeof options, .tree = &voters, .trace = keep_line, .observers = 1,
                               .observer_trust = trust};
    assert_ok(zab_sim_open(&options, &sim, NULL));
    restart(OBSERVER, (zab_tree_options){.super_digest = ANN_DIGEST});
}

static void all_agree(void)
{
    assert_ok(zab_sim_run(sim, 500, NULL, NULL));
    for (uint32_t id = 2; id <= OBSERVER; id++) {
        ck_assert_uint_eq(zab_store_digest(&zab_sim_get(sim, id)->tree->store),
                          zab_store_digest(&zab_sim_get(sim, 1)->tree->store));
    }
}

static void finish(void)
{
    all_agree();
    assert_ok(zab_sim_close(sim));
}

static zab_session *log_in(uint32_t id, const char *credential)
{
    zab_session *session;
    zab_session_options options = {sizeof options, .timeout_ms = TIMEOUT_MS};
    assert_ok(zab_tree_open_session(zab_sim_get(sim, id)->tree, &options, &session));
    if (credential != NULL) {
        assert_ok(CALL(session, ZAB_AUTH, .path = "digest", credential, strlen(credential)));
    }
    assert_ok(CALL(session, .type = ZAB_SYNC));
    return session;
}

/* As the observer's copy has it. */
static zab_session_record record_of(zab_session *session)
{
    assert_ok(zab_sim_run(sim, 100, NULL, NULL));
    return *zab_store_session(&zab_sim_get(sim, OBSERVER)->tree->store,
                              ((zab_handle *)session)->id);
}

/* Proposes any bytes on the observer, as a host could that had changed the library. */
static void forge_bytes(zab_bytes bytes)
{
    zab_tree *tree = zab_sim_get(sim, OBSERVER)->tree;
    tree->proposing = bytes.data;
    assert_ok(zab_broadcast_propose(tree->broadcast, bytes.data, bytes.size, 0, NULL, NULL));
    tree->proposing = NULL;
    assert_ok(zab_sim_run(sim, 20, NULL, NULL));
}

static void forge(zab_request request, const zab_op *op)
{
    zab_buf bytes = {.env = zab_sim_get(sim, OBSERVER)->env};
    zab_put_request(&bytes, &request);
    if (op != NULL) {
        zab_put_op(&bytes, op, NULL);
    }
    forge_bytes(zab_buf_bytes(&bytes));
    zab_buf_free(&bytes);
}

TEST_EACH(the_voters_decide_whose_ids_count, 0, ZAB_TRUST_NONE + 1)
{
    begin((zab_trust)_i, (zab_tree_options){0});
    assert_ok(CALL(log_in(1, NULL), ZAB_CREATE, .path = "/bob", .acl = &for_bob, .acl_count = 1));
    assert_ok(CALL(log_in(2, "super:test"), ZAB_SET_DATA, .path = "/bob"));
    zab_session *ann = log_in(OBSERVER, "ann:pw");
    assert_error(CALL(ann, ZAB_SET_DATA, .path = "/bob"),
                 _i == ZAB_TRUST_FULL ? ZAB_OK : ZAB_ENOAUTH);
    ck_assert((strstr(trace, "its word on who the super user is") == NULL) ==
              (_i == ZAB_TRUST_FULL));
    assert_ok(CALL(ann, ZAB_CREATE, .path = "/open"));
    assert_error(CALL(log_in(OBSERVER, "bob:pw"), ZAB_SET_DATA, .path = "/bob"),
                 _i == ZAB_TRUST_NONE ? ZAB_ENOAUTH : ZAB_OK);
    finish();
}

TEST_EACH(the_leader_decides_whether_quotas_bind_an_observer, 0, 2)
{
    begin(ZAB_TRUST_CLIENTS, (zab_tree_options){.enforce_quotas = _i == 1});
    zab_session *session = log_in(OBSERVER, NULL);
    static const char limit[] = "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=1";
    assert_ok(CALL(session, ZAB_CREATE, .path = "/q"));
    assert_ok(CALL(session, ZAB_CREATE, .path = "/zookeeper/quota/q"));
    assert_ok(CALL(session, ZAB_CREATE, .path = "/zookeeper/quota/q/zookeeper_limits", limit,
                   strlen(limit)));
    assert_ok(CALL(session, ZAB_CREATE, .path = "/zookeeper/quota/q/zookeeper_stats"));
    assert_error(CALL(session, ZAB_CREATE, .path = "/q/a"), _i == 1 ? ZAB_EQUOTA : ZAB_OK);
    finish();
}

/* With full trust the same request does its harm, which shows that it is well made. */
TEST_EACH(an_observer_touches_no_session_or_znode_of_another, 0, 2 * 6)
{
    bool is_trusted = _i % 2 == 1;
    begin(is_trusted ? ZAB_TRUST_FULL : ZAB_TRUST_NONE, (zab_tree_options){0});
    zab_session *holder = log_in(1, NULL);
    assert_ok(CALL(holder, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/lock"));
    assert_ok(CALL(holder, ZAB_CREATE, .path = "/ttl", .ttl_ms = 1000000));
    zab_session_record victim = record_of(holder);
    const zab_tree *observer = zab_sim_get(sim, OBSERVER)->tree;
    zab_terms moved = victim.terms;
    moved.owner = observer->token;
    uint64_t id = victim.id.number;
    const zab_request requests[] = {
        {ZAB_REQUEST_CLOSE, id, .fence = victim.fence},
        {ZAB_REQUEST_CLOSE, id, .fence = victim.fence, .expired = true},
        {ZAB_REQUEST_ATTACH, id, .terms = moved},
        {ZAB_REQUEST_ATTACH, 0, .terms = victim.terms},
        {ZAB_REQUEST_REAP, .fence = observer->store.zxid, .time_ms = INT64_MAX,
         .path = {"/ttl", 4}},
        {ZAB_REQUEST_WRITE, id, .fence = victim.fence, .identities = {"\0\0\0", 4}}};
    uint64_t digest = zab_store_digest(&observer->store);
    zab_op write = {ZAB_CREATE, ZAB_EPHEMERAL, .path = "/planted"};
    forge(requests[_i / 2], requests[_i / 2].kind == ZAB_REQUEST_WRITE ? &write : NULL);
    ck_assert((zab_store_digest(&observer->store) != digest) == is_trusted);
    finish();
}

TEST(an_observer_keeps_no_session_of_another_alive)
{
    begin(ZAB_TRUST_CLIENTS, (zab_tree_options){0});
    zab_session *watcher = log_in(2, NULL);
    zab_session *holder = log_in(1, NULL);
    assert_ok(CALL(holder, ZAB_CREATE, ZAB_EPHEMERAL, .path = "/lock"));
    zab_session_record victim = record_of(holder);
    assert_ok(CALL(holder, .type = ZAB_DETACH));
    uint8_t memory[128];
    zab_buf note = zab_buf_over(memory, sizeof memory);
    zab_put_renewal(&note, &(zab_renewal){0});
    zab_put_renewed(&note, &(zab_renewed){.session = victim.id.number, .fence = victim.fence});
    for (int i = 0; i < 20; i++) {
        assert_ok(zab_broadcast_send(zab_sim_get(sim, OBSERVER)->broadcast, 0, memory, note.size));
        assert_ok(zab_sim_run(sim, TIMEOUT_MS / 10, NULL, NULL));
    }
    assert_error(CALL(watcher, ZAB_EXISTS, .path = "/lock"), ZAB_ENONODE);
    finish();
}

/* zab_sim_run would give the error of a replica that halted. */
TEST(no_bytes_from_an_observer_halt_a_replica)
{
    begin(ZAB_TRUST_CLIENTS, (zab_tree_options){0});
    zab_session *session = log_in(OBSERVER, "ann:pw");
    zab_session_record own = record_of(session);
    uint8_t memory[512];
    zab_buf sound = zab_buf_over(memory, sizeof memory);
    zab_put_request(
        &sound, &(zab_request){ZAB_REQUEST_WRITE, own.id.number, .fence = own.fence,
                               .identities = zab_buf_bytes(&((zab_handle *)session)->identities)});
    zab_op ops[] = {{ZAB_CREATE, ZAB_SEQUENTIAL, "/n", .acl = &own_ids, .acl_count = 1},
                    {ZAB_GET_CHILDREN, .path = "/"}};
    zab_put_op(&sound, &(zab_op){ZAB_MULTI, .ops = ops, .op_count = 2}, NULL);
    for (size_t at = 0; at < sound.size; at++) {
        forge_bytes((zab_bytes){memory, at + 1});
        for (unsigned bits = 1; bits <= UINT8_MAX; bits = 2 * bits + 1) {
            memory[at] ^= (uint8_t)bits;
            forge_bytes(zab_buf_bytes(&sound));
            memory[at] ^= (uint8_t)bits;
        }
    }
    assert_ok(CALL(log_in(1, NULL), ZAB_CREATE, .path = "/after"));
    finish();
}

/* The observer lacks the option, and member 1 loses it. Both must keep the same tree. */
TEST(a_tree_is_founded_closed)
{
    begin(ZAB_TRUST_CLIENTS, (zab_tree_options){.closed_root = true});
    zab_session *anyone = log_in(OBSERVER, NULL);
    assert_error(CALL(anyone, ZAB_CREATE, .path = "/a"), ZAB_ENOAUTH);
    assert_error(CALL(anyone, ZAB_CREATE, .path = "/zookeeper/a"), ZAB_ENOAUTH);
    assert_error(CALL(anyone, ZAB_CREATE, .path = "/zookeeper/quota/a"), ZAB_ENOAUTH);
    assert_error(CALL(anyone, ZAB_GET_CHILDREN, .path = "/"), ZAB_ENOAUTH);
    assert_error(CALL(anyone, ZAB_SET_ACL, .path = "/", .acl = &for_bob, .acl_count = 1),
                 ZAB_ENOAUTH);
    assert_ok(CALL(anyone, ZAB_GET_DATA, .path = "/zookeeper/config"));
    zab_session *super = log_in(2, "super:test");
    assert_ok(CALL(super, ZAB_SET_ACL, .path = "/", .acl = &for_bob, .acl_count = 1));
    assert_ok(CALL(log_in(2, "bob:pw"), ZAB_CREATE, .path = "/a"));
    restart(1, (zab_tree_options){0});
    assert_error(CALL(log_in(1, NULL), ZAB_CREATE, .path = "/b"), ZAB_ENOAUTH);
    ck_assert_ptr_null(strstr(trace, "anyone may create"));
    finish();
}

TEST(a_tree_that_is_in_use_stays_open_with_a_warning)
{
    begin(ZAB_TRUST_CLIENTS, (zab_tree_options){0});
    assert_ok(CALL(log_in(1, NULL), ZAB_CREATE, .path = "/a"));
    for (uint32_t id = 1; id <= 3; id++) {
        restart(id, (zab_tree_options){.closed_root = true});
    }
    assert_ok(CALL(log_in(1, NULL), ZAB_CREATE, .path = "/b"));
    ck_assert_ptr_nonnull(strstr(trace, "anyone may create znodes in /"));
    finish();
}

/* The built-in ones are not counted. */
static bool some_znode_is_open(void *arg)
{
    (void)arg;
    const zab_store *store = &zab_sim_get(sim, 1)->tree->store;
    return store->root->children->restricted != store->znode_count - ZAB_BUILT_IN_COUNT;
}

TEST_EACH(every_znode_of_a_claim_has_its_acl, ZAB_CLAIM_LEADER, ZAB_CLAIM_BARRIER + 1)
{
    begin(ZAB_TRUST_CLIENTS, (zab_tree_options){0});
    char scheme[] = "auth";
    zab_claim_options options = {sizeof options,
                                 (zab_claim_kind)_i,
                                 "/a/b",
                                 .count = _i == ZAB_CLAIM_PERMIT || _i == ZAB_CLAIM_BARRIER,
                                 .delay_ms = _i == ZAB_CLAIM_LOCK ? 1000 : 0,
                                 .acl = &(zab_acl){ZAB_MAY_ALL, scheme, NULL},
                                 .acl_count = 1};
    zab_claim *claim;
    assert_ok(zab_claim_start(log_in(1, NULL), &options, &claim));
    assert_error(zab_claim_wait(claim, 1000, NULL), ZAB_EBADACL);
    assert_ok(zab_claim_release_wait(claim, 0));
    assert_ok(zab_claim_start(log_in(1, "bob:pw"), &options, &claim));
    scheme[0] = '\0'; /* the claim has its own copy */
    assert_error(zab_sim_run(sim, 500, some_znode_is_open, NULL), ZAB_ETIMEDOUT);
    zab_grant grant;
    ck_assert(zab_claim_held(claim, &grant));
    assert_error(CALL(log_in(2, "ann:pw"), ZAB_DELETE, .path = grant.path), ZAB_ENOAUTH);
    assert_ok(zab_claim_release_wait(claim, 0));
    options.acl = NULL;
    assert_error(zab_claim_start(log_in(1, NULL), &options, &claim), ZAB_EINVAL);
    finish();
}

static void keep_error(void *arg, const zab_task_result *result)
{
    *(int *)arg = result->error;
}

TEST(every_znode_of_a_task_has_its_acl)
{
    begin(ZAB_TRUST_CLIENTS, (zab_tree_options){0});
    zab_session *bob = log_in(1, "bob:pw");
    zab_task_options tasks[] = {{.kind = ZAB_TASK_CREATE, .path = "/a/b/c"},
                                {.kind = ZAB_TASK_ADD, .path = "/d/count", .amount = 1},
                                {.kind = ZAB_TASK_PUT, .path = "/e/queue"},
                                {.kind = ZAB_TASK_TAKE, .path = "/e/queue"}};
    for (zab_task_options *task = tasks; task < tasks + ZAB_COUNT_OF(tasks); task++) {
        task->size = sizeof *task;
        task->acl = &for_bob;
        task->acl_count = 1;
        int error = ZAB_EUNKNOWN;
        assert_ok(zab_task_start(bob, task, keep_error, &error, NULL));
        assert_error(zab_sim_run(sim, 500, some_znode_is_open, NULL), ZAB_ETIMEDOUT);
        assert_ok(error);
    }
    assert_error(zab_task_run(log_in(2, "ann:pw"), &tasks[1], NULL), ZAB_ENOAUTH);
    for (zab_task_options *task = tasks; task < tasks + ZAB_COUNT_OF(tasks); task++) {
        task->acl = &(zab_acl){ZAB_MAY_ALL, "no such scheme", "id"};
        task->timeout_ms = 1000;
        assert_error(zab_task_run(bob, task, NULL), ZAB_EBADACL);
    }
    tasks[0].acl = &for_bob;
    tasks[0].acl_count = ZAB_ACL_MAX + 1;
    assert_error(zab_task_run(bob, &tasks[0], NULL), ZAB_ETOOBIG);
    finish();
}
