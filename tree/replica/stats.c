/* What a tree tells about itself, for monitoring. */
#include "tree/replica/replica.h"

#undef zab_tree_count

void zab_tree_count(zab_tree *tree, zab_tree_counts *counts)
{
    if (zab_is_inherited(tree->fork_guard)) {
        *counts = (zab_tree_counts){0};
        return;
    }
    zab_lock_take_to_look(&tree->lock);
    *counts = (zab_tree_counts){.znodes = tree->store.znode_count,
                                .ephemerals = tree->store.ephemeral_count,
                                .bytes = zab_store_bytes(&tree->store),
                                .sessions = tree->store.session_count,
                                .watches = tree->watches.table.count + tree->continuous.count,
                                .requests = tree->requests + zab_lock_count_reads(&tree->lock),
                                .expiries = tree->expiry_count};
    memcpy(counts->request_bytes, tree->request_bytes, sizeof counts->request_bytes);
    zab_lock_release(&tree->lock);
}

void zab_tree_count_sized(size_t size, zab_tree *tree, zab_tree_counts *counts)
{
    zab_tree_counts own;
    zab_tree_count(tree, &own);
    zab_output_copy(counts, size, &own, sizeof own);
}

typedef struct listing {
    zab_listed item;
    char address[INET6_ADDRSTRLEN];
    zab_buf *path;
    bool (*take)(void *arg, const zab_listed *item);
    void *arg;
} listing;

static bool list_ephemeral(void *arg, const zab_znode *node)
{
    listing *list = arg;
    list->path->size = 0;
    zab_put_path(list->path, node);
    list->item.path = zab_buf_bytes(list->path);
    return !list->path->failed && list->take(list->arg, &list->item);
}

static void list_sessions(const zab_tree *tree, zab_list_subject subject, uint64_t from,
                          listing *list)
{
    const zab_store *store = &tree->store;
    zab_session_record *session = zab_store_session(store, from);
    if (session == NULL) {
        session = zab_store_next_session(store, &(zab_session_record){.id.number = from});
    }
    for (; session != NULL; session = zab_store_next_session(store, session)) {
        if (subject == ZAB_LIST_EPHEMERALS && session->ephemerals.root == NULL) {
            continue;
        }
        zab_ip_show(zab_terms_address(&session->terms), list->address);
        list->item = (zab_listed){.session = session->id.number,
                                  .timeout_ms = session->terms.timeout_ms,
                                  .member = zab_tree_member_of(tree, session),
                                  .address = list->address};
        if (subject != ZAB_LIST_EPHEMERALS && !list->take(list->arg, &list->item)) {
            return;
        }
        if (subject != ZAB_LIST_SESSIONS && !zab_each_ephemeral(session, list_ephemeral, list)) {
            return;
        }
    }
}

int zab_tree_list_from(zab_tree *tree, zab_list_subject subject, const zab_listed *from,
                       bool (*take)(void *arg, const zab_listed *item), void *arg)
{
    if (zab_is_inherited(tree->fork_guard)) {
        return ZAB_EFORKED;
    }
    zab_buf path = {.env = &tree->env};
    zab_lock_take_to_look(&tree->lock);
    if (subject == ZAB_LIST_WATCHES) {
        zab_watch_list(tree, from->path, take, arg);
    } else {
        list_sessions(tree, subject, from->session,
                      &(listing){.path = &path, .take = take, .arg = arg});
    }
    zab_lock_release(&tree->lock);
    int error = path.failed ? ZAB_ENOMEM : ZAB_OK;
    zab_buf_free(&path);
    return error;
}

int zab_tree_list(zab_tree *tree, zab_list_subject subject,
                  bool (*take)(void *arg, const zab_listed *item), void *arg)
{
    return zab_tree_list_from(tree, subject, &(zab_listed){0}, take, arg);
}
