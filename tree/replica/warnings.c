/* Tells the operator what the tree refuses or allows for a reason that no client can see. Each
 * warning comes once, or once in a period, so that no client can flood the log. */
#include "tree/replica/replica.h"

#include "tree/store/trust.h"

#include <inttypes.h>

enum {
    QUOTA_WARNING_PERIOD_US = 1000000,
    QUOTA_PATH_SHOWN = 256,
    FULL_WARNING_PERIOD_US = 10000000
};

void zab_warn_of_quota(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                       uint64_t limit)
{
    zab_tree *tree = arg;
    uint64_t now_us = zab_now_us(&tree->env);
    /* With no leader the replica is replaying its log, and those warnings are old. */
    if (tree->has_leader && now_us >= tree->quota_quiet_until_us) {
        tree->quota_quiet_until_us = now_us + QUOTA_WARNING_PERIOD_US;
        zab_log(&tree->env, ZAB_LOG_WARNING, "quota exceeded: %.*s %s=%" PRIu64 " limit=%" PRIu64,
                (int)zab_min(path.size, QUOTA_PATH_SHOWN), (const char *)path.data, measure, usage,
                limit);
    }
}

void zab_warn_of_full_tree(zab_tree *tree, uint64_t limit_bytes)
{
    uint64_t now_us = zab_now_us(&tree->env);
    if (tree->has_leader && now_us >= tree->full_quiet_until_us) {
        tree->full_quiet_until_us = now_us + FULL_WARNING_PERIOD_US;
        zab_log(&tree->env, ZAB_LOG_WARNING,
                "the tree is full, so writes that grow it are refused: its footprint is %" PRIu64
                " bytes, and the limit is %" PRIu64
                "; delete znodes, or give the smallest voter more memory or disk",
                zab_host_machine_footprint(&tree->host), limit_bytes);
    }
}

/* Whoever is super user here would otherwise be refused with no cause. */
void zab_warn_of_distrust(zab_tree *tree, const zab_handle *sender, zab_trust trust)
{
    bool is_super = zab_identities_have(zab_buf_bytes(&sender->identities),
                                        (zab_identity){.scheme = ZAB_SCHEME_SUPER});
    if (!tree->has_warned_of_distrust && (is_super || trust == ZAB_TRUST_NONE)) {
        tree->has_warned_of_distrust = true;
        zab_log(&tree->env, ZAB_LOG_WARNING,
                "a write was refused: this member is an observer, and the leader does not take its "
                "word on %s; write through a voter (observer_trust, observerTrust)",
                is_super ? "who the super user is" : "who a client is");
    }
}

void zab_warn_if_root_stays_open(zab_tree *tree)
{
    if (tree->settings.closed_root && zab_store_root_stays_open(&tree->store)) {
        zab_log(&tree->env, ZAB_LOG_WARNING,
                "anyone may create znodes in /: only a new tree can be founded with a closed root, "
                "so set the ACLs of /, /zookeeper and /zookeeper/quota");
    }
}
