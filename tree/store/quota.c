/* Quotas, as ZooKeeper lays them out: those of /p are two znodes under /zookeeper/quota/p. Every
 * parent knows what lies below it, so usage is never stored and cannot drift. */
#include "tree/store/parts.h"

#include <inttypes.h>
#include <stdio.h>

#define LIMITS_NAME "zookeeper_limits"
#define USAGE_NAME "zookeeper_stats"

typedef struct usage {
    uint64_t znodes;
    uint64_t bytes;
} usage;

static usage usage_of(const zab_znode *node)
{
    if (node == NULL) {
        return (usage){0, 0};
    }
    const zab_children *children = zab_znode_children(node);
    return (usage){1 + children->descendants, node->size + children->descendant_bytes};
}

bool zab_quota_is_usage(const zab_store *store, const zab_znode *node)
{
    if (node->name_size != strlen(USAGE_NAME) || strcmp(node->name, USAGE_NAME) != 0) {
        return false;
    }
    const zab_znode *above = node->parent->parent;
    while (above != NULL && above != store->quotas) {
        above = above->parent;
    }
    return above != NULL;
}

/* The top of the subtree whose usage `node` reads as, or NULL if there is none. */
static const zab_znode *subject_of(const zab_store *store, const zab_znode *node)
{
    const zab_znode *mirrors[ZAB_DEPTH_MAX];
    size_t depth = 0;
    for (node = node->parent; node != store->quotas; node = node->parent) {
        mirrors[depth++] = node;
    }
    for (node = store->root; node != NULL && depth-- > 0;) {
        node = zab_znode_child(node, zab_znode_name(mirrors[depth]));
    }
    return node;
}

bool zab_quota_may_read_usage(const zab_store *store, const zab_query *query, const zab_znode *node)
{
    const zab_znode *top = subject_of(store, node);
    if (top == NULL || zab_caller_is_super(query->caller)) {
        return true;
    }
    if (!zab_caller_may(query->caller, top->acl, ZAB_MAY_READ)) {
        return false;
    }
    if ((query->flags & ZAB_QUERY_BATCHED) != 0) {
        return !zab_znode_has_restricted_below(top);
    }
    return zab_znode_may_read_below(top, query->caller);
}

zab_bytes zab_quota_usage(const zab_store *store, const zab_znode *node,
                          char text[ZAB_USAGE_TEXT_MAX])
{
    usage used = usage_of(subject_of(store, node));
    (void)snprintf(text, ZAB_USAGE_TEXT_MAX, "count=%" PRIu64 ",bytes=%" PRIu64, used.znodes,
                   used.bytes);
    return zab_text(text);
}

/* Finds `key` in text such as "count=-1,bytes=9=;countHardLimit=5". UINT64_MAX if it is not set. */
static uint64_t find_limit(zab_bytes limits, const char *key)
{
    enum { TEXT_MAX = 256, DIGITS_MAX = 18 };
    size_t size = zab_min(limits.size, TEXT_MAX);
    const char *at = size > 0 ? memmem(limits.data, size, key, strlen(key)) : NULL;
    if (at == NULL) {
        return UINT64_MAX;
    }
    const char *end = (const char *)limits.data + size;
    uint64_t limit = 0;
    size_t digits = 0;
    for (at += strlen(key); at < end && *at >= '0' && *at <= '9'; at++, digits++) {
        limit = 10 * limit + (uint64_t)(*at - '0');
    }
    return digits > 0 && digits <= DIGITS_MAX ? limit : UINT64_MAX;
}

/* The limits of the nearest quota at or above `path`, which is cut to that quota's. */
static const zab_znode *find_quota(const zab_store *store, zab_bytes *path)
{
    const zab_znode *found = NULL;
    const zab_znode *mirror = store->quotas;
    zab_bytes rest = *path;
    size_t whole = path->size;
    while (rest.size > 0 && (mirror = zab_znode_child(mirror, zab_path_shift(&rest))) != NULL) {
        const zab_znode *limits = zab_znode_child(mirror, zab_text(LIMITS_NAME));
        if (limits != NULL && zab_znode_child(mirror, zab_text(USAGE_NAME)) != NULL) {
            found = limits;
            path->size = whole - rest.size;
        }
    }
    return found;
}

int zab_quota_check(const zab_store *store, zab_bytes path, int64_t znodes, int64_t bytes,
                    bool enforce)
{
    const zab_znode *quota = znodes != 0 || bytes != 0 ? find_quota(store, &path) : NULL;
    if (quota == NULL) {
        return ZAB_OK;
    }
    usage used = usage_of(zab_store_find(store, path));
    const struct {
        const char *name, *soft_key, *hard_key;
        int64_t change;
        uint64_t used;
    } measures[] = {{"count", "count=", "countHardLimit=", znodes, used.znodes},
                    {"bytes", "bytes=", "byteHardLimit=", bytes, used.bytes}};
    for (size_t i = 0; i < ZAB_COUNT_OF(measures); i++) {
        uint64_t hard = find_limit(zab_znode_value(quota), measures[i].hard_key);
        uint64_t limit =
            hard != UINT64_MAX ? hard : find_limit(zab_znode_value(quota), measures[i].soft_key);
        uint64_t after = measures[i].used + (uint64_t)measures[i].change;
        if (measures[i].change != 0 && after > limit) {
            store->observer.over_quota(store->observer.arg, path, measures[i].name, after, limit);
            if (enforce && hard != UINT64_MAX) {
                return ZAB_EQUOTA;
            }
        }
    }
    return ZAB_OK;
}
