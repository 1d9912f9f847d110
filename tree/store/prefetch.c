/* Brings what several searches will read into the processor's cache. One search waits for memory at
 * each step, since each step says where the next is. Here the searches take turns, and each only
 * asks for the memory of its next step, so their waits overlap. Nothing is changed or found. */
#include "tree/store/parts.h"

/* A search stands at one of `node`, `children` and `page`, and has ended if all are NULL. */
typedef struct search {
    zab_bytes rest; /* of the path, after `name` */
    zab_bytes name;
    const zab_znode *node;
    const zab_children *children;
    const zab_index_page *page;
} search;

/* Returns whether the search goes on. */
static bool advance(search *at)
{
    if (at->page != NULL) {
        at->page = zab_index_step(at->page, at->name, &at->node);
        if (at->node != NULL) {
            zab_znode_prefetch(at->node);
        }
        return at->page != NULL || at->node != NULL;
    }
    if (at->children != NULL) {
        at->page = at->children->by_name.root;
        at->children = NULL;
        if (at->page != NULL) {
            zab_index_prefetch(at->page);
        }
        return at->page != NULL;
    }
    if (at->rest.size == 0) {
        __builtin_prefetch(zab_znode_value(at->node).data); /* it may have a block of its own */
        return false;
    }
    at->name = zab_path_shift(&at->rest);
    at->children = zab_znode_children(at->node);
    at->node = NULL;
    __builtin_prefetch(at->children);
    return true;
}

void zab_store_prefetch(const zab_store *store, const zab_bytes *paths, size_t count)
{
    search searches[ZAB_PREFETCH_MAX];
    if (count < 2 || !zab_store_is_large(store)) {
        return;
    }
    size_t open_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (zab_shortcut_find(store, paths[i]) == NULL) {
            searches[open_count++] = (search){.rest = paths[i], .node = store->root};
        }
    }
    while (open_count > 0) {
        for (size_t i = open_count; i-- > 0;) {
            if (!advance(&searches[i])) {
                searches[i] = searches[--open_count];
            }
        }
    }
}
