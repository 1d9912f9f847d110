/* Reads one znode, if its ACL allows. A result points into the store where it can, and otherwise
 * into the scratch buffer. */
#include "tree/store/parts.h"

/* Two kinds of znode show something other than what they store. With ZAB_ENOAUTH the Stat is still
 * set, to that of an empty znode. */
static int show_value(const zab_store *store, const zab_query *query, const zab_znode *node,
                      zab_buf *scratch, zab_bytes *value, zab_stat *stat)
{
    *value = zab_znode_value(node);
    *stat = zab_znode_stat(node);
    if (zab_quota_is_usage(store, node)) {
        if (!zab_quota_may_read_usage(store, query, node)) {
            stat->data_size = 0;
            return ZAB_ENOAUTH;
        }
        char *text = (char *)zab_buf_extend(scratch, ZAB_USAGE_TEXT_MAX);
        if (text == NULL) {
            return ZAB_ENOMEM;
        }
        *value = zab_quota_usage(store, node, text);
    } else if (node->parent == store->quotas->parent && query->config.size > 0 &&
               strcmp(node->name, strrchr(ZAB_CONFIG_PATH, '/') + 1) == 0) {
        *value = query->config;
        stat->mzxid = query->config_version;
        stat->version = -1;
    }
    stat->data_size = (uint32_t)value->size;
    return ZAB_OK;
}

void zab_store_note_config(zab_store *store, const zab_query *config)
{
    const zab_znode *node = zab_store_find(store, zab_text(ZAB_CONFIG_PATH));
    zab_bytes value;
    zab_stat stat;
    store->zxid = config->config_version;
    (void)show_value(store, config, node, &store->names, &value, &stat);
    store->observer.changed(store->observer.arg, ZAB_EVENT_CHANGED, node, &stat, value);
}

static bool list_name(void *arg, const zab_znode *node)
{
    const char *name = node->name;
    zab_put_raw(arg, &name, sizeof name);
    return true;
}

static int list_children(const zab_children *children, zab_buf *scratch, zab_result *result)
{
    if (children->count == 0) {
        return ZAB_OK;
    }
    if (!zab_buf_reserve(scratch, children->count * sizeof(const char *))) {
        return ZAB_ENOMEM;
    }
    result->children = (const void *)(scratch->data + scratch->size);
    result->child_count = children->count;
    zab_index_each(&children->by_name, zab_text(""), list_name, scratch);
    return ZAB_OK;
}

int zab_read_znode(const zab_store *store, const zab_query *query, const zab_znode *node,
                   zab_buf *scratch, zab_result *result)
{
    if (node == NULL) {
        return ZAB_ENONODE;
    }
    uint32_t needed = result->type == ZAB_GET_ACL ? ZAB_MAY_READ | ZAB_MAY_ADMIN : ZAB_MAY_READ;
    if (!zab_caller_may(query->caller, node->acl, needed)) {
        return ZAB_ENOAUTH;
    }
    zab_bytes value;
    int error = show_value(store, query, node, scratch, &value, &result->stat);
    if (error == ZAB_ENOMEM || (error == ZAB_ENOAUTH && result->type == ZAB_GET_DATA)) {
        result->stat = (zab_stat){0};
        return error;
    }
    const zab_children *children = zab_znode_children(node);
    switch (result->type) {
    case ZAB_GET_DATA:
        result->data = value.data;
        result->size = value.size;
        return ZAB_OK;
    case ZAB_GET_CHILDREN:
        return list_children(children, scratch, result);
    case ZAB_GET_ACL:
        result->acl = zab_acl_show(
            node->acl, zab_caller_may(query->caller, node->acl, ZAB_MAY_ADMIN), scratch);
        result->acl_count = node->acl->count;
        return result->acl != NULL ? ZAB_OK : ZAB_ENOMEM;
    case ZAB_COUNT_BELOW:
        return zab_znode_count_below(node, query->caller, &result->descendant_count);
    default:
        return ZAB_OK;
    }
}
