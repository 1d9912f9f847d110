/* What a tree tells about itself, for monitoring. */
#include "tree/replica/replica.h"

void zab_tree_count(zab_tree *tree, zab_tree_counts *counts)
{
    pthread_mutex_lock(&tree->lock);
    *counts = (zab_tree_counts){.znodes = tree->store.znode_count,
                                .ephemerals = tree->store.ephemeral_count,
                                .bytes = zab_store_bytes(&tree->store),
                                .sessions = tree->store.session_count,
                                .watches = tree->watches.table.count + tree->continuous.count,
                                .requests = tree->requests};
    memcpy(counts->request_bytes, tree->request_bytes, sizeof counts->request_bytes);
    pthread_mutex_unlock(&tree->lock);
}

/* Gives each session, or with `path` each of its ephemerals. */
static void list_sessions(const zab_store *store, zab_buf *path,
                          bool (*take)(void *arg, const zab_listed *item), void *arg)
{
    bool more = true;
    for (zab_session_record *session = NULL;
         more && (session = zab_store_next_session(store, session)) != NULL;) {
        zab_listed item = {.session = session->id.number, .timeout_ms = session->terms.timeout_ms};
        more = path != NULL || take(arg, &item);
        if (path != NULL) {
            zab_store_sort_ephemerals(session);
        }
        for (zab_link *link = session->ephemerals.first; path != NULL && more && link != NULL;
             link = link->next) {
            path->size = 0;
            zab_put_path(path, ZAB_ITEM(link, zab_ephemeral, of_session)->node);
            item.path = zab_buf_bytes(path);
            more = !path->failed && take(arg, &item);
        }
    }
}

int zab_tree_list(zab_tree *tree, zab_list_subject subject,
                  bool (*take)(void *arg, const zab_listed *item), void *arg)
{
    zab_buf path = {.env = &tree->env};
    pthread_mutex_lock(&tree->lock);
    if (subject == ZAB_LIST_WATCHES) {
        zab_watch_list(tree, take, arg);
    } else {
        list_sessions(&tree->store, subject == ZAB_LIST_EPHEMERALS ? &path : NULL, take, arg);
    }
    pthread_mutex_unlock(&tree->lock);
    int error = path.failed ? ZAB_ENOMEM : ZAB_OK;
    zab_buf_free(&path);
    return error;
}
