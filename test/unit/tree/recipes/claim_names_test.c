/* Claims in one line with other clients' znodes. */
#include "test/unit/tree/recipes/hosts.h"

static const struct {
    const char *stem;
    bool is_reader;
} strangers[] = {
    {"/x/0f3a__lock__", false},  /* kazoo */
    {"/x/0f3a__rlock__", true},  /* kazoo */
    {"/x/_c_0f3a-lock-", false}, /* go-zookeeper */
    {"/x/x-7205759403-", false}, /* ZooKeeper's WriteLock */
    {"/x/n_", false},            /* ZooKeeper's LeaderElectionSupport */
    {"/x/write-", false},        /* ZooKeeper's manual */
    {"/x/read-", true},          /* the same */
    {"/x/0f3a-read-", true},     /* the same, with a guid */
    {"/x/thread-", false},
    {"/x/", false},
};

static const zab_claim_kind kinds[] = {ZAB_CLAIM_LEADER, ZAB_CLAIM_LOCK, ZAB_CLAIM_WRITE,
                                       ZAB_CLAIM_READ};

enum { STRANGERS = sizeof strangers / sizeof *strangers, KINDS = sizeof kinds / sizeof *kinds };

TEST_EACH(a_claim_waits_behind_any_numbered_znode_unless_both_read, 0, STRANGERS *KINDS)
{
    zab_claim_kind kind = kinds[_i % KINDS];
    bool shares = kind == ZAB_CLAIM_READ && strangers[_i / KINDS].is_reader;
    zab_op ops[] = {
        {ZAB_CREATE, .path = "/x"},
        {ZAB_CREATE, .path = "/x/no-number"},
        {ZAB_CREATE, ZAB_EPHEMERAL | ZAB_SEQUENTIAL, .path = strangers[_i / KINDS].stem}};
    solo_submit(&b.user, ZAB_MULTI, .ops = ops, .op_count = 3);
    solo_expect(&solo, "b=ok");
    host_start(&a, (zab_claim_options){.kind = kind, .path = "/x"});
    solo_expect(&solo, shares ? "a:won" : "");
    assert_ok(zab_submit(b.user.session, &(zab_op){.type = ZAB_END}, NULL, NULL));
    solo_run(&solo, 0);
    ck_assert(zab_claim_held(a.claim, &a.grant));
}

TEST_FIXTURE(hosts_open, hosts_close)
