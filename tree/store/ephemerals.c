/* A session's ephemerals, in the order in which they are listed and deleted. Replicas link them in
 * different orders, after a snapshot or a failed multi. So they are kept in a map, by what every
 * replica agrees on: the czxid, and within one multi the place in the tree. */
#include "tree/store/parts.h"

static size_t depth_of(const zab_znode *node)
{
    size_t depth = 0;
    for (; node->parent != NULL; node = node->parent) {
        depth++;
    }
    return depth;
}

/* Neither is above the other, since an ephemeral has no children. */
static int compare_places(const zab_znode *a, const zab_znode *b)
{
    size_t a_depth = a->parent != b->parent ? depth_of(a) : 0;
    size_t b_depth = a->parent != b->parent ? depth_of(b) : 0;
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
    return zab_compare_bytes(zab_znode_name(a), zab_znode_name(b));
}

/* A key of NULL is before all. */
static int compare(const void *key, const zab_map_link *link)
{
    const zab_ephemeral *a = key;
    const zab_ephemeral *b = (const zab_ephemeral *)link;
    if (a == NULL) {
        return -1;
    }
    return a->czxid != b->czxid ? zab_compare_numbers(a->czxid, b->czxid)
                                : compare_places(a->node, b->node);
}

void zab_ephemeral_link(zab_ephemeral *ephemeral)
{
    zab_map_insert(&ephemeral->session->ephemerals, compare, ephemeral, &ephemeral->of_session);
}

void zab_ephemeral_unlink(zab_ephemeral *ephemeral)
{
    zab_map_remove(&ephemeral->session->ephemerals, compare, ephemeral);
}

/* The searches take turns, as in prefetch.c. */
void zab_ephemerals_prefetch(const zab_lifetime *lifetimes, size_t count)
{
    const zab_map_link *links[ZAB_PREFETCH_MAX];
    for (size_t i = 0; i < count; i++) {
        links[i] = lifetimes[i].session != NULL ? lifetimes[i].session->ephemerals.root : NULL;
    }
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (size_t i = 0; i < count; i++) {
            if (links[i] != NULL) {
                const zab_ephemeral *at = (const zab_ephemeral *)links[i];
                links[i] = at->of_session.side[lifetimes[i].czxid >= at->czxid];
                __builtin_prefetch(links[i]);
                goes_on = true;
            }
        }
    }
}

zab_znode *zab_first_ephemeral(const zab_session_record *session)
{
    const zab_ephemeral *first = (const zab_ephemeral *)zab_map_first(&session->ephemerals);
    return first != NULL ? first->node : NULL;
}

typedef struct visitor {
    bool (*visit)(void *arg, const zab_znode *node);
    void *arg;
} visitor;

static bool visit_link(void *arg, zab_map_link *link)
{
    const visitor *asked = arg;
    return asked->visit(asked->arg, ((const zab_ephemeral *)link)->node);
}

bool zab_each_ephemeral(const zab_session_record *session,
                        bool (*visit)(void *arg, const zab_znode *node), void *arg)
{
    return zab_map_each_from(&session->ephemerals, compare, NULL, visit_link,
                             &(visitor){visit, arg});
}
