/* The name and the sentence of each error code, and the version. */
#include "zab/base/env.h"

typedef struct error_words {
    int error;
    const char *name;
    const char *text;
} error_words;

static error_words find(int error)
{
    static const error_words table[] = {
        {ZAB_OK, "ZAB_OK", "success"},
        {ZAB_ESKIPPED, "ZAB_ESKIPPED",
         "an earlier operation of the multi failed, or another branch ran"},
        {ZAB_EUNSUPPORTED, "ZAB_EUNSUPPORTED",
         "no such operation here, or a format from a later release"},
        {ZAB_ETIMEDOUT, "ZAB_ETIMEDOUT", "the time allowed has passed"},
        {ZAB_EINVAL, "ZAB_EINVAL", "bad argument or option"},
        {ZAB_ENOQUORUM, "ZAB_ENOQUORUM", "too few of the members that it takes are in reach"},
        {ZAB_ECHANGING, "ZAB_ECHANGING", "another change of members, leader or level is under way"},
        {ZAB_ENONODE, "ZAB_ENONODE", "the znode, or its parent, does not exist"},
        {ZAB_ENOAUTH, "ZAB_ENOAUTH", "the ACL forbids it"},
        {ZAB_EBADVERSION, "ZAB_EBADVERSION", "a condition, such as the version, failed"},
        {ZAB_EEPHEMERAL, "ZAB_EEPHEMERAL", "an ephemeral znode cannot have children"},
        {ZAB_EEXISTS, "ZAB_EEXISTS", "the znode exists already"},
        {ZAB_ENOTEMPTY, "ZAB_ENOTEMPTY", "the znode has children"},
        {ZAB_EEXPIRED, "ZAB_EEXPIRED", "the session has ended"},
        {ZAB_EBADACL, "ZAB_EBADACL", "empty or malformed ACL"},
        {ZAB_EAUTHFAILED, "ZAB_EAUTHFAILED",
         "unknown authentication scheme, or a refused credential"},
        {ZAB_EMOVED, "ZAB_EMOVED", "the session now belongs to another connection"},
        {ZAB_EREADONLY, "ZAB_EREADONLY", "the session is read-only"},
        {ZAB_ENOWATCH, "ZAB_ENOWATCH", "no such watch"},
        {ZAB_EQUOTA, "ZAB_EQUOTA", "over a hard quota"},
        {ZAB_EUNKNOWN, "ZAB_EUNKNOWN", "the write may or may not have been applied, or may yet be"},
        {ZAB_ECOMPACTED, "ZAB_ECOMPACTED", "the changes asked for are no longer kept"},
        {ZAB_EFULL, "ZAB_EFULL",
         "the tree is full: delete znodes, or give the members more memory or disk"},
        {ZAB_EREFUSED, "ZAB_EREFUSED", "the host's machine refused the command"},
        {ZAB_EMACHINE, "ZAB_EMACHINE",
         "the data needs another state machine: give the `machine` and `with_tree` that wrote it"},
        {ZAB_EUNAVAILABLE, "ZAB_EUNAVAILABLE", "no quorum is in reach"},
        {ZAB_EBUSY, "ZAB_EBUSY", "a queue is full: retry after a completion"},
        {ZAB_ETOOBIG, "ZAB_ETOOBIG", "over a stated limit"},
        {ZAB_ENOMEM, "ZAB_ENOMEM", "an allocation failed"},
        {ZAB_EIO, "ZAB_EIO", "a file or socket operation failed"},
        {ZAB_ECORRUPT, "ZAB_ECORRUPT", "stored data is damaged"},
        {ZAB_EINUSE, "ZAB_EINUSE", "another process has the folder or the port"},
        {ZAB_ECLOSED, "ZAB_ECLOSED", "the replica or handle is closed or halted"},
        {ZAB_EDEADLOCK, "ZAB_EDEADLOCK", "the call would wait for the thread that made it"},
        {ZAB_ESTALEEPOCH, "ZAB_ESTALEEPOCH", "the epoch to which the proposal was bound is over"},
        {ZAB_ELOST, "ZAB_ELOST", "the claim has lost or given up its place"},
        {ZAB_ECANCELLED, "ZAB_ECANCELLED", "the task was cancelled"},
        {ZAB_ETAKEN, "ZAB_ETAKEN", "the claim would have had to wait for another"},
        {ZAB_EFORKED, "ZAB_EFORKED",
         "the handle was opened before a fork, and only the parent may use it: open it after "
         "forking or daemonizing"},
        {ZAB_EDUTY, "ZAB_EDUTY", "the backend broke a duty"},
    };
    for (size_t i = 0; i < ZAB_COUNT_OF(table); i++) {
        if (table[i].error == error) {
            return table[i];
        }
    }
    return (error_words){error, "ZAB_E?", "not an error code of libzab"};
}

const char *zab_error_name(int error)
{
    return find(error).name;
}

const char *zab_error_text(int error)
{
    return find(error).text;
}

const char *zab_version(void)
{
    return ZAB_VERSION;
}
