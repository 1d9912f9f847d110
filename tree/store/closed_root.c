/* Founds a tree with its built-in znodes closed to all but the super user.
 *
 * Every entry says whether the leader wants that. The first one closes them before it is evaluated,
 * so there is no moment at which a session could use them, and all replicas do it at one zxid. */
#include "tree/store/parts.h"

static bool is_unused(const zab_znode *root)
{
    return root->aversion == 0 && zab_znode_children(root)->pzxid == 0;
}

static int close_znode(zab_store *store, zab_znode *node)
{
    uint8_t memory[32];
    zab_buf nobody = zab_buf_over(memory, sizeof memory);
    zab_put_acl(&nobody, &(zab_acl){0, "world", "anyone"}, 1, NULL);
    zab_shared_acl *acl;
    if (!zab_store_preserve(store, node) ||
        zab_acl_acquire(&store->acls, zab_buf_bytes(&nobody), zab_text(""), &acl) != ZAB_OK) {
        return ZAB_ENOMEM;
    }
    store->digest -= zab_digest_of_znode(node);
    zab_acl_release(&store->acls, zab_znode_swap_acl(store, node, acl));
    node->aversion = 1;
    store->digest += zab_digest_of_znode(node);
    return ZAB_OK;
}

/* The list of members stays readable, since clients find the servers by it. */
int zab_store_close_root(zab_store *store)
{
    if (!is_unused(store->root)) {
        return ZAB_OK;
    }
    int error = ZAB_OK;
    for (size_t i = 0; i < ZAB_BUILT_IN_COUNT && error == ZAB_OK; i++) {
        if (strcmp(zab_built_in_paths[i], ZAB_CONFIG_PATH) != 0) {
            error = close_znode(store, zab_store_find(store, zab_text(zab_built_in_paths[i])));
        }
    }
    return error;
}

bool zab_store_root_stays_open(const zab_store *store)
{
    return !is_unused(store->root) && (store->root->acl->anyone & ZAB_MAY_CREATE) != 0;
}
