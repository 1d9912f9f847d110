/* A znode holds only its name, so its path is put together from those of its ancestors. */
#include "tree/store/store.h"

size_t zab_path_size(const zab_znode *node)
{
    size_t size = 0;
    for (const zab_znode *at = node; at->parent != NULL; at = at->parent) {
        size += 1U + at->name_size;
    }
    return zab_max(size, 1);
}

void zab_put_path(zab_buf *out, const zab_znode *node)
{
    size_t size = zab_path_size(node);
    uint8_t *path = zab_buf_extend(out, size);
    if (path == NULL) {
        return;
    }
    path[0] = '/';
    for (const zab_znode *at = node; at->parent != NULL; at = at->parent) {
        size -= 1U + at->name_size;
        path[size] = '/';
        memcpy(path + size + 1, at->name, at->name_size);
    }
}
