/* The children of one znode, in the byte order of their names. Zeros are an empty index. Only
 * zab_index_insert, zab_index_remove and zab_index_take_last write to it. */
#ifndef TREE_STORE_INDEX_H
#define TREE_STORE_INDEX_H

#include "zab/base/env.h"

typedef struct zab_znode zab_znode;
typedef struct zab_index_page zab_index_page;

typedef struct zab_index {
    zab_index_page *root;
} zab_index;

/* These return NULL if there is no such child. */
zab_znode *zab_index_find(const zab_index *index, zab_bytes name);
zab_znode *zab_index_first(const zab_index *index);
zab_znode *zab_index_after(const zab_index *index, zab_bytes name);

/* Visits the children in order from the name `from` on, for as long as `visit` returns true.
 * Returns whether it always did. The index must not change meanwhile. */
bool zab_index_each(const zab_index *index, zab_bytes from,
                    bool (*visit)(void *arg, const zab_znode *node), void *arg);

/* No child may have the znode's name yet. Returns false if memory runs out. */
bool zab_index_insert(zab_index *index, const zab_env *env, zab_znode *node);
/* The znode must be in the index. This cannot fail. */
void zab_index_remove(zab_index *index, const zab_env *env, const zab_znode *node);
/* Removes and returns the last child, or NULL. It is for emptying an index, and reads no znode. */
zab_znode *zab_index_take_last(zab_index *index, const zab_env *env);

/* Takes one step of a search, for a caller that prefetches. It returns the next page, which it has
 * begun to fetch. After the last page it returns NULL, and sets `*likely` to the child that has the
 * name if any has. That is only a guess, since the child is not read. */
const zab_index_page *zab_index_step(const zab_index_page *page, zab_bytes name,
                                     const zab_znode **likely);
void zab_index_prefetch(const zab_index_page *page);

#endif
