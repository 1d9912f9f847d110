/* What a caller may learn of a subtree: as much as plain reads from its top would tell. A znode's
 * name takes the right to read each znode on the way to it, and its size the right to read it too.
 *
 * Each parent counts the restricted znodes below it, so a subtree with none is never walked. */
#include "tree/store/parts.h"

bool zab_store_may_read_down(const zab_store *store, zab_bytes path, size_t top_size,
                             zab_bytes identities)
{
    zab_bytes rest = {path.data, path.size > 1 ? path.size : 0};
    size_t size = 1;
    zab_caller caller;
    zab_caller_init(&caller, identities);
    for (const zab_znode *node = store->root; node != NULL;) {
        if (size >= top_size && !zab_caller_may(&caller, node->acl, ZAB_MAY_READ)) {
            return false;
        }
        if (rest.size == 0 || !zab_znode_has_restricted_below(node)) {
            break;
        }
        node = zab_znode_child(node, zab_path_shift(&rest));
        size = path.size - rest.size;
    }
    return true;
}

typedef struct walk {
    zab_caller *caller;
    const zab_shared_acl *last_acl; /* siblings tend to share one, so its verdict is kept */
    bool is_last_readable;
    zab_hidden hidden;
    const zab_znode *left;    /* the child that it has come back from */
    const zab_znode *entered; /* the child that it is to go into */
} walk;

static bool visit_child(void *arg, const zab_znode *node)
{
    walk *state = arg;
    if (node == state->left) {
        return true;
    }
    if (node->acl != state->last_acl) {
        state->last_acl = node->acl;
        state->is_last_readable = zab_caller_may(state->caller, node->acl, ZAB_MAY_READ);
    }
    if (!state->is_last_readable) {
        state->hidden.any = true;
        state->hidden.names += zab_znode_children(node)->descendants;
        return true;
    }
    state->entered = node;
    return !zab_znode_has_restricted_below(node);
}

zab_hidden zab_znode_hidden_below(const zab_znode *top, zab_caller *caller)
{
    walk state = {.caller = caller};
    if (!zab_znode_has_restricted_below(top)) {
        return state.hidden;
    }
    for (const zab_znode *node = top; state.left != top;) {
        zab_bytes from = zab_text(state.left != NULL ? state.left->name : "");
        bool finished = zab_index_each(&node->children->by_name, from, visit_child, &state);
        state.left = finished ? node : NULL;
        node = finished ? node->parent : state.entered;
    }
    return state.hidden;
}
