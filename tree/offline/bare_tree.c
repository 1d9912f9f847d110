/* A store by itself, as the machine for work on a stopped member. It serves no sessions, so nobody
 * needs to hear of its changes. */
#include "tree/offline/reading.h"

#include "zab/base/machine_kind.h"

static void ignore_change(void *arg, zab_event_type type, const zab_znode *node,
                          const zab_stat *stat, zab_bytes value)
{
    (void)arg, (void)type, (void)node, (void)stat, (void)value;
}

static void ignore_attach(void *arg, zab_session_record *session)
{
    (void)arg, (void)session;
}

static void ignore_detach(void *arg, const zab_session_record *session, int cause)
{
    (void)arg, (void)session, (void)cause;
}

static void ignore_quota(void *arg, zab_bytes path, const char *measure, uint64_t usage,
                         uint64_t limit)
{
    (void)arg, (void)path, (void)measure, (void)usage, (void)limit;
}

static int apply(void *arg, const zab_entry *entry)
{
    zab_bare_tree *tree = arg;
    int error = zab_parse_request(entry, &tree->changes, &tree->request);
    if (error != ZAB_OK) {
        return error;
    }
    return zab_host_machine_apply(&tree->host, entry, &tree->request, &tree->result);
}

static int save(void *arg, zab_piece *piece)
{
    return zab_host_machine_save(&((zab_bare_tree *)arg)->host, piece);
}

static int restore(void *arg, const zab_piece *piece)
{
    return zab_host_machine_restore(&((zab_bare_tree *)arg)->host, piece);
}

static int members(void *arg, const zab_membership *membership)
{
    return zab_host_machine_members(&((zab_bare_tree *)arg)->host, membership);
}

int zab_bare_tree_open(zab_bare_tree *tree, const zab_env *env, const zab_machine *beside,
                       zab_machine *machine, zab_reason *why)
{
    zab_store_observer nobody = {NULL, ignore_change, ignore_attach, ignore_detach, ignore_quota};
    *machine = (zab_machine){.size = sizeof *machine,
                             .arg = tree,
                             .apply = apply,
                             .save = save,
                             .restore = restore,
                             .members = members,
                             .flags = ZAB_FLAG_OF_TREE};
    tree->changes.env = env;
    if (zab_store_init(&tree->store, env, nobody) != ZAB_OK) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "out of memory");
    }
    int error = zab_host_machine_init(&tree->host, &tree->store, beside, (zab_host_calls){0}, why);
    tree->host.may_be_missing = true;
    return error;
}
