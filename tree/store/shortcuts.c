/* Shortcuts from paths to the znodes whose values were set lately. A search takes one step after
 * another through every page on the way, and for a busy znode that is most of a request.
 *
 * Only writes make and remove shortcuts, so that readers can share the store. None is trusted: it
 * counts only if the znode has that very path. So they never change a result. */
#include "tree/store/parts.h"

#include "zab/base/hash.h"

enum { SHORTCUT_COUNT = 4096, PATH_BYTES_MAX = 256 };

struct zab_shortcut {
    uint64_t hash; /* of the path, so that a miss reads no znode */
    zab_znode *node;
};

static zab_shortcut *place_of(const zab_store *store, uint64_t hash)
{
    return &store->shortcuts[(hash * 0x9e3779b97f4a7c15 >> 32) % SHORTCUT_COUNT];
}

static bool has_path(const zab_znode *node, zab_bytes path)
{
    const char *text = path.data;
    size_t left = path.size;
    for (; node->parent != NULL && left > node->name_size; node = node->parent) {
        left -= 1U + node->name_size;
        zab_bytes name = {text + left + 1, node->name_size};
        if (text[left] != '/' || !zab_znode_has_name(node, name)) {
            return false;
        }
    }
    return node->parent == NULL && left == 0;
}

zab_znode *zab_shortcut_find(const zab_store *store, zab_bytes path)
{
    if (store->shortcuts == NULL) {
        return NULL;
    }
    uint64_t hash = zab_hash_bytes(path);
    const zab_shortcut *shortcut = place_of(store, hash);
    bool is_likely = shortcut->hash == hash && shortcut->node != NULL;
    return is_likely && has_path(shortcut->node, path) ? shortcut->node : NULL;
}

bool zab_shortcut_add(zab_store *store, zab_bytes path, zab_znode *node)
{
    if (store->shortcuts == NULL) {
        store->shortcuts = zab_zalloc(store->env, SHORTCUT_COUNT * sizeof(zab_shortcut));
    }
    if (store->shortcuts == NULL) {
        return false;
    }
    if (path.size <= PATH_BYTES_MAX) {
        uint64_t hash = zab_hash_bytes(path);
        *place_of(store, hash) = (zab_shortcut){hash, node};
    }
    return true;
}

void zab_shortcut_remove(zab_store *store, const zab_znode *node)
{
    if (store->shortcuts == NULL) {
        return;
    }
    uint8_t memory[PATH_BYTES_MAX];
    zab_buf path = zab_buf_over(memory, sizeof memory);
    zab_put_path(&path, node);
    if (path.failed) {
        return; /* it is too long to have one */
    }
    zab_shortcut *shortcut = place_of(store, zab_hash_bytes(zab_buf_bytes(&path)));
    if (shortcut->node == node) {
        shortcut->node = NULL;
    }
}
