/* The order of a session's ephemerals. Its list has them as this replica happened to link them,
 * which differs after a snapshot or a failed multi. So whatever shows their order sorts them first,
 * by what every replica agrees on: the czxid, and within one multi the place in the tree. */
#include "tree/store/parts.h"

static const zab_znode *node_at(zab_link *link)
{
    return ZAB_ITEM(link, zab_ephemeral, of_session)->node;
}

static size_t depth_of(const zab_znode *node)
{
    size_t depth = 0;
    for (; node->parent != NULL; node = node->parent) {
        depth++;
    }
    return depth;
}

/* Neither is above the other, since an ephemeral has no children. */
static bool is_before(const zab_znode *a, const zab_znode *b)
{
    if (a->czxid != b->czxid) {
        return a->czxid < b->czxid;
    }
    size_t a_depth = depth_of(a);
    size_t b_depth = depth_of(b);
    for (; a_depth > b_depth; a_depth--) {
        a = a->parent;
    }
    for (; b_depth > a_depth; b_depth--) {
        b = b->parent;
    }
    while (a->parent != b->parent) {
        a = a->parent;
        b = b->parent;
    }
    return zab_compare_bytes(zab_znode_name(a), zab_znode_name(b)) < 0;
}

/* Removes and returns the longest start of `list` that is in order. */
static zab_list take_run(zab_list *list)
{
    zab_list run = {0};
    while (list->first != NULL &&
           (run.last == NULL || is_before(node_at(run.last), node_at(list->first)))) {
        zab_list_append(&run, zab_list_shift(list));
    }
    return run;
}

static void merge(zab_list *a, zab_list *b, zab_list *out)
{
    while (a->first != NULL || b->first != NULL) {
        bool from_a = b->first == NULL ||
                      (a->first != NULL && is_before(node_at(a->first), node_at(b->first)));
        zab_list_append(out, zab_list_shift(from_a ? a : b));
    }
}

/* A merge sort needs no memory, so it cannot fail. Each pass halves the number of runs. */
void zab_store_sort_ephemerals(zab_session_record *session)
{
    for (;;) {
        zab_list rest = session->ephemerals;
        zab_list run = take_run(&rest);
        if (rest.first == NULL) {
            session->ephemerals = run;
            return;
        }
        session->ephemerals = (zab_list){0};
        while (run.first != NULL) {
            zab_list next = take_run(&rest);
            merge(&run, &next, &session->ephemerals);
            run = take_run(&rest);
        }
    }
}
