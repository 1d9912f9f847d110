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

/* A walk counts its work in steps, each about as long as the visit of one znode. */
enum { STEPS_MAX = 1500000, FOLDER_STEPS = 16, ACL_STEPS = 8, NETWORKS_IN_A_STEP = 16 };

typedef struct walk {
    zab_caller *caller;
    bool counts_names; /* or else it looks for any znode that the caller may not read */
    bool has_failed;   /* it has found that, or has given up */
    uint64_t hidden_names;
    size_t steps;
    const zab_shared_acl *last_acl; /* siblings tend to share one, so its verdict is kept */
    bool is_last_readable;
    const zab_znode *left;    /* the child that it has come back from */
    const zab_znode *entered; /* the child that it is to go into */
} walk;

/* The names of a readable znode's children are never hidden, so a count needs only folders that
 * have grandchildren. */
static bool must_enter(const walk *state, const zab_znode *node)
{
    const zab_children *children = zab_znode_children(node);
    bool has_grandchildren = children->descendants > children->count;
    return children->restricted > 0 && (has_grandchildren || !state->counts_names);
}

static bool may_read(walk *state, const zab_shared_acl *acl)
{
    if (acl != state->last_acl) {
        state->last_acl = acl;
        state->is_last_readable = zab_caller_may(state->caller, acl, ZAB_MAY_READ);
        state->steps += ACL_STEPS + state->caller->count + acl->network_count / NETWORKS_IN_A_STEP;
    }
    return state->is_last_readable;
}

static bool visit_child(void *arg, const zab_znode *node)
{
    walk *state = arg;
    if (++state->steps > STEPS_MAX) {
        state->has_failed = true;
        return false;
    }
    uint64_t names = zab_znode_children(node)->descendants;
    if (node == state->left || (state->counts_names && names == 0)) {
        return true;
    }
    if (may_read(state, node->acl)) {
        state->entered = node;
        return !must_enter(state, node);
    }
    state->hidden_names += names;
    state->has_failed = !state->counts_names;
    return !state->has_failed;
}

static bool walk_below(walk *state, const zab_znode *top)
{
    /* This also decodes the caller, so that its ids are counted. */
    if (!must_enter(state, top) || zab_caller_is_super(state->caller)) {
        return true;
    }
    for (const zab_znode *node = top; state->left != top && !state->has_failed;) {
        zab_bytes from = zab_text(state->left != NULL ? state->left->name : "");
        bool finished = zab_index_each(&node->children->by_name, from, visit_child, state);
        state->left = finished ? node : NULL;
        state->steps += FOLDER_STEPS;
        node = finished ? node->parent : state->entered;
    }
    return !state->has_failed;
}

bool zab_znode_may_read_below(const zab_znode *top, zab_caller *caller)
{
    return walk_below(&(walk){.caller = caller}, top);
}

int zab_znode_count_below(const zab_znode *top, zab_caller *caller, uint64_t *count)
{
    walk state = {.caller = caller, .counts_names = true};
    if (!walk_below(&state, top)) {
        return ZAB_ETOOBIG;
    }
    *count = zab_znode_children(top)->descendants - state.hidden_names;
    return ZAB_OK;
}
