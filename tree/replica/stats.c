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

typedef struct listing {
    zab_listed item;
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

/* Gives each session, or with `path` each of its ephemerals. */
static void list_sessions(const zab_store *store, zab_buf *path,
                          bool (*take)(void *arg, const zab_listed *item), void *arg)
{
    bool more = true;
    for (zab_session_record *session = NULL;
         more && (session = zab_store_next_session(store, session)) != NULL;) {
        zab_listed item = {.session = session->id.number, .timeout_ms = session->terms.timeout_ms};
        listing list = {item, path, take, arg};
        more = path != NULL ? zab_each_ephemeral(session, list_ephemeral, &list) : take(arg, &item);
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
