/* How znodes are laid out in memory and linked into a tree. */
#include "tree/store/parts.h"

#include "zab/base/hash.h"

const char *const zab_built_in_paths[ZAB_BUILT_IN_COUNT] = {"/", "/zookeeper", ZAB_QUOTA_PATH,
                                                            ZAB_CONFIG_PATH};

/* The value's own block, or NULL if it lies in the znode. */
static void *outside_value(const zab_znode *node)
{
    void *memory = NULL;
    if (node->size > node->room) {
        memcpy(&memory, node->name + node->name_size + 1, sizeof memory);
    }
    return memory;
}

zab_bytes zab_znode_value(const zab_znode *node)
{
    const void *inside = node->null ? NULL : node->name + node->name_size + 1;
    return (zab_bytes){node->size > node->room ? outside_value(node) : inside, node->size};
}

/* Adds to the totals of all that lie above a znode, and returns the size of its path. */
static size_t count_above(const zab_znode *node, int znodes, int64_t bytes)
{
    size_t path_size = 0;
    for (; node->parent != NULL; node = node->parent) {
        node->parent->children->descendants += (uint64_t)znodes;
        node->parent->children->descendant_bytes += (uint64_t)bytes;
        path_size += 1U + node->name_size;
    }
    return zab_max(path_size, 1);
}

/* Adds a znode to the count of restricted ones in all that lie above it, or takes it off. */
static void count_restricted(const zab_znode *node, int change)
{
    if (!zab_acl_is_restricted(node->acl)) {
        return;
    }
    for (; node->parent != NULL; node = node->parent) {
        node->parent->children->restricted += (uint32_t)change;
    }
}

/* A shared ACL counts for each of its znodes, since a snapshot may repeat it for each. */
static uint64_t overhead_of(const zab_znode *node)
{
    uint64_t bytes = ZAB_ZNODE_BYTES + (uint64_t)node->acl->size;
    if (node->kind == ZAB_KIND_PERSISTENT) {
        return bytes;
    }
    return bytes + (node->kind == ZAB_KIND_EPHEMERAL ? ZAB_EPHEMERAL_BYTES : ZAB_LAPSING_BYTES);
}

uint64_t zab_store_bytes(const zab_store *store)
{
    const zab_znode *root = store->root; /* it may be missing or bare during a restore */
    bool whole = root != NULL && root->kind != ZAB_KIND_EPHEMERAL && root->children != NULL;
    return whole ? store->path_bytes + root->size + root->children->descendant_bytes : 0;
}

uint64_t zab_store_footprint(const zab_store *store)
{
    return zab_store_bytes(store) + store->overhead_bytes +
           (store->session_count + store->remains_count) * ZAB_SESSION_BYTES;
}

zab_shared_acl *zab_znode_swap_acl(zab_store *store, zab_znode *node, zab_shared_acl *acl)
{
    zab_shared_acl *old = node->acl;
    store->overhead_bytes += (uint64_t)acl->size - old->size;
    count_restricted(node, -1);
    node->acl = acl;
    count_restricted(node, 1);
    return old;
}

void *zab_znode_set_value(zab_znode *node, zab_bytes value, void *memory)
{
    if (value.size != node->size) {
        count_above(node, 0, (int64_t)value.size - node->size);
    }
    char *room = node->name + node->name_size + 1;
    void *old = outside_value(node);
    if (memory != NULL) {
        memcpy(room, &memory, sizeof memory);
    }
    if (value.size > 0 && value.data != memory) {
        memcpy(memory != NULL ? memory : room, value.data, value.size);
    }
    node->size = (uint32_t)value.size;
    node->null = value.data == NULL;
    return old;
}

static void set_lifetime(zab_store *store, zab_znode *node, zab_lifetime lifetime, void *part)
{
    node->kind = lifetime.kind & 7U;
    node->children = part;
    if (lifetime.kind == ZAB_KIND_EPHEMERAL) {
        *node->ephemeral = (zab_ephemeral){.czxid = lifetime.czxid,
                                           .session = lifetime.session,
                                           .node = node,
                                           .delay_ms = (uint32_t)lifetime.ttl_ms};
    } else if (part != NULL) {
        *node->lapsing =
            (zab_lapsing){.node = node,
                          .ttl_ms = lifetime.ttl_ms,
                          .due = {.number = ZAB_NEVER, .tie = ++store->lapsing_serial}};
    }
}

zab_znode *zab_znode_add(zab_store *store, zab_znode *parent, zab_bytes name, zab_bytes value,
                         zab_shared_acl *acl, zab_lifetime lifetime)
{
    if (parent != NULL && !zab_znode_make_parent(store, parent)) {
        zab_acl_release(&store->acls, acl);
        return NULL;
    }
    size_t room = value.size <= UINT8_MAX ? zab_max(value.size, sizeof(void *)) : sizeof(void *);
    zab_znode *node = zab_alloc(store->env, sizeof *node + name.size + 1 + room);
    void *memory = value.size > room ? zab_alloc(store->env, value.size) : NULL;
    bool has_part = lifetime.kind != ZAB_KIND_PERSISTENT;
    size_t part_size =
        lifetime.kind == ZAB_KIND_EPHEMERAL ? sizeof(zab_ephemeral) : sizeof(zab_lapsing);
    void *part = has_part ? zab_alloc(store->env, part_size) : NULL;
    if (node == NULL || (value.size > room && memory == NULL) || (has_part && part == NULL)) {
        zab_free(store->env, node);
        zab_free(store->env, memory);
        zab_free(store->env, part);
        zab_acl_release(&store->acls, acl);
        return NULL;
    }
    *node = (zab_znode){.acl = acl,
                        .name_size = (uint16_t)name.size,
                        .room = (uint8_t)room,
                        .mark = store->saver.mark & ZAB_MARK_MASK};
    set_lifetime(store, node, lifetime, part);
    memcpy(node->name, name.data, name.size);
    node->name[name.size] = '\0';
    (void)zab_znode_set_value(node, value, memory);
    node->parent = parent; /* only now, or the value would be counted above it twice */
    if (!zab_znode_link(store, node)) {
        zab_znode_free_memory(store, node);
        return NULL;
    }
    return node;
}

static void set_due(zab_store *store, zab_lapsing *lapsing, uint64_t due_ms)
{
    zab_map *map = lapsing->node->kind == ZAB_KIND_LINGERING ? &store->lingering : &store->lapsing;
    zab_timer_set(map, &lapsing->due, due_ms);
}

void zab_znode_reschedule(zab_store *store, const zab_znode *node)
{
    if (node->kind == ZAB_KIND_CONTAINER) {
        bool emptied = node->children->count == 0 && node->children->created > 0;
        set_due(store, node->lapsing, emptied ? 0 : ZAB_NEVER);
    } else if (node->kind == ZAB_KIND_TTL) {
        uint64_t mtime_ms = node->mtime_ms > 0 ? (uint64_t)node->mtime_ms : 0;
        set_due(store, node->lapsing,
                node->children->count == 0 ? mtime_ms + node->lapsing->ttl_ms + 1 : ZAB_NEVER);
    } else if (node->kind == ZAB_KIND_LINGERING && node->lapsing->due.number == ZAB_NEVER) {
        set_due(store, node->lapsing, store->now_ms + node->lapsing->ttl_ms + 1);
    }
}

bool zab_znode_linger(zab_store *store, zab_znode *node)
{
    zab_ephemeral *ephemeral = node->ephemeral;
    zab_lapsing *lapsing = zab_alloc(store->env, sizeof *lapsing);
    if (lapsing == NULL) {
        return false;
    }
    store->ephemeral_count--;
    store->overhead_bytes += ZAB_LAPSING_BYTES - ZAB_EPHEMERAL_BYTES;
    zab_ephemeral_unlink(ephemeral);
    set_lifetime(store, node, (zab_lifetime){ZAB_KIND_LINGERING, .ttl_ms = ephemeral->delay_ms},
                 lapsing);
    zab_free(store->env, ephemeral);
    zab_znode_reschedule(store, node);
    return true;
}

void zab_znode_free(zab_store *store, zab_znode *node)
{
    if (node->kind >= ZAB_KIND_CONTAINER) {
        set_due(store, node->lapsing, ZAB_NEVER);
    }
    zab_znode_free_memory(store, node);
}

void zab_znode_free_memory(zab_store *store, zab_znode *node)
{
    zab_acl_release(&store->acls, node->acl);
    zab_free(store->env, outside_value(node));
    zab_free(store->env, node->children); /* or whichever part it has */
    zab_free(store->env, node);
}

uint64_t zab_znode_path_hash(const zab_znode *node)
{
    uint64_t above = node->parent != NULL ? node->parent->children->path_hash : 0;
    return zab_hash_pair(0, above, zab_hash_bytes(zab_znode_name(node)));
}

bool zab_znode_make_parent(zab_store *store, zab_znode *node)
{
    if (node->children == NULL) {
        node->children = zab_zalloc(store->env, sizeof *node->children);
    }
    if (node->children != NULL && node->children->path_hash == 0) {
        node->children->path_hash = zab_znode_path_hash(node);
    }
    return node->children != NULL;
}

bool zab_znode_link(zab_store *store, zab_znode *node)
{
    zab_znode *parent = node->parent;
    if (parent != NULL && !zab_index_insert(&parent->children->by_name, store->env, node)) {
        return false;
    }
    store->znode_count++;
    store->overhead_bytes += overhead_of(node);
    store->path_bytes += count_above(node, 1, node->size);
    count_restricted(node, 1);
    if (parent == NULL) {
        store->root = node;
    } else {
        parent->children->count++;
    }
    if (node->kind == ZAB_KIND_EPHEMERAL) {
        store->ephemeral_count++;
        zab_ephemeral_link(node->ephemeral);
    }
    return true;
}

void zab_znode_unlink(zab_store *store, zab_znode *node)
{
    if (store->saver.next == node) {
        store->saver.next = zab_znode_next(node);
    }
    zab_shortcut_remove(store, node);
    store->znode_count--;
    store->overhead_bytes -= overhead_of(node);
    store->path_bytes -= count_above(node, -1, -(int64_t)node->size);
    count_restricted(node, -1);
    zab_index_remove(&node->parent->children->by_name, store->env, node);
    node->parent->children->count--;
    if (node->kind == ZAB_KIND_EPHEMERAL) {
        store->ephemeral_count--;
        zab_ephemeral_unlink(node->ephemeral);
    }
}

zab_stat zab_znode_stat(const zab_znode *node)
{
    const zab_children *children = zab_znode_children(node);
    /* The cversion counts creates and deletes, and each child that is gone has had both. */
    return (zab_stat){
        .czxid = node->czxid,
        .mzxid = node->mzxid,
        .pzxid = zab_max(children->pzxid, node->czxid),
        .ctime_ms = node->ctime_ms,
        .mtime_ms = node->mtime_ms,
        .version = node->version,
        .cversion = (int32_t)(uint32_t)(2 * children->created - children->count),
        .aversion = node->aversion,
        .owner = node->kind == ZAB_KIND_EPHEMERAL ? node->ephemeral->session->id.number : 0,
        .data_size = node->size,
        .child_count = children->count};
}

bool zab_znode_set_stat(zab_store *store, zab_znode *node, const zab_stat *stat, uint64_t created)
{
    node->czxid = stat->czxid;
    node->mzxid = stat->mzxid;
    node->ctime_ms = stat->ctime_ms;
    node->mtime_ms = stat->mtime_ms;
    node->version = stat->version;
    node->aversion = stat->aversion;
    if (node->kind == ZAB_KIND_EPHEMERAL || (created == 0 && stat->pzxid == stat->czxid)) {
        return true; /* it never had a child */
    }
    if (!zab_znode_make_parent(store, node)) {
        return false;
    }
    node->children->pzxid = stat->pzxid;
    node->children->created = created;
    return true;
}

zab_znode *zab_znode_child(const zab_znode *parent, zab_bytes name)
{
    return zab_index_find(&zab_znode_children(parent)->by_name, name);
}

zab_znode *zab_znode_skip(const zab_znode *node, const zab_znode *top)
{
    zab_znode *next = NULL;
    for (; next == NULL && node != top && node->parent != NULL; node = node->parent) {
        next = zab_index_after(&node->parent->children->by_name, zab_znode_name(node));
    }
    return next;
}

zab_znode *zab_znode_next(const zab_znode *node)
{
    zab_znode *first = zab_index_first(&zab_znode_children(node)->by_name);
    return first != NULL ? first : zab_znode_skip(node, NULL);
}

zab_znode *zab_store_find(const zab_store *store, zab_bytes path)
{
    if (path.size > 0 && *(const char *)path.data != '/') {
        return NULL;
    }
    zab_znode *node = zab_shortcut_find(store, path);
    if (node != NULL) {
        return node;
    }
    node = store->root;
    for (zab_bytes rest = path; node != NULL && rest.size > 0 && path.size > 1;) {
        node = zab_znode_child(node, zab_path_shift(&rest));
    }
    return node;
}
