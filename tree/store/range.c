/* Reads a page of a znode's children, or a whole subtree. It first collects the znodes at the start
 * of the scratch buffer, and then, knowing how much room the rest takes, lays the results out
 * behind them. */
#include "tree/store/parts.h"

zab_bytes zab_get_path_and_bounds(zab_reader *reader, zab_bounds *bounds)
{
    zab_bytes path = zab_get_nullable(reader);
    bounds->from = zab_get_nullable(reader);
    bounds->until = zab_get_nullable(reader);
    bounds->prefix = zab_get_nullable(reader);
    bounds->limit = zab_get_u32(reader);
    return path;
}

bool zab_bounds_hold(const zab_bounds *bounds, zab_bytes name)
{
    return zab_compare_bytes(name, bounds->from) >= 0 &&
           (bounds->until.data == NULL || zab_compare_bytes(name, bounds->until) < 0) &&
           zab_compare_bytes((zab_bytes){name.data, zab_min(name.size, bounds->prefix.size)},
                             bounds->prefix) == 0;
}

typedef struct collector {
    const zab_query *query;
    bool has_values;
    zab_bounds bounds;
    zab_buf *nodes;
    size_t count;
    size_t bytes;
    size_t room; /* that the results will take beside their arrays */
    const zab_store *store;
    const zab_znode *next; /* the first that did not fit */
} collector;

enum { ENTRY_BYTES = 96 }; /* what each counts beside its name and value */

/* A value that is withheld weighs nothing, or the end of the page would tell its size. */
static size_t weigh(const collector *page, const zab_znode *node)
{
    if (!page->has_values) {
        return node->name_size + sizeof(char *);
    }
    bool is_readable = zab_caller_may(page->query->caller, node->acl, ZAB_MAY_READ);
    return node->name_size + ENTRY_BYTES + (is_readable ? node->size : 0);
}

static void add(collector *page, const zab_znode *node)
{
    zab_put_raw(page->nodes, &node, sizeof(void *));
    page->count++;
    page->bytes += weigh(page, node);
    page->room += zab_quota_is_usage(page->store, node) ? ZAB_USAGE_TEXT_MAX : 0;
}

static bool take_child(void *arg, const zab_znode *node)
{
    collector *page = arg;
    if (!zab_bounds_hold(&page->bounds, zab_znode_name(node))) {
        return false;
    }
    if (page->count > 0 &&
        (page->count == page->bounds.limit || page->bytes + weigh(page, node) > ZAB_PAGE_BYTES)) {
        page->next = node;
        return false;
    }
    add(page, node);
    return true;
}

static void collect_subtree(collector *page, const zab_znode *top)
{
    for (const zab_znode *node = top;
         node != NULL && page->bytes + page->room <= ZAB_RESULTS_MAX;) {
        add(page, node);
        page->room += zab_path_size(node) + 1;
        bool opens = zab_znode_children(node)->count > 0 &&
                     zab_caller_may(page->query->caller, node->acl, ZAB_MAY_READ);
        node = opens ? zab_znode_next(node) : zab_znode_skip(node, top);
    }
}

static int lay_out(const collector *page, zab_buf *scratch, zab_result *result)
{
    bool recursive = (page->query->flags & ZAB_RECURSIVE) != 0;
    size_t result_bytes = page->has_values ? page->count * sizeof *result : 0;
    if (!zab_buf_reserve(scratch, result_bytes + page->room + 1)) {
        return ZAB_ENOMEM;
    }
    const char **names = (void *)scratch->data; /* each takes the place of its znode */
    zab_result *results = (void *)(scratch->data + scratch->size);
    scratch->size += result_bytes;
    for (size_t i = 0; i < page->count; i++) {
        const zab_znode *node;
        memcpy(&node, &names[i], sizeof(void *));
        names[i] = recursive ? (const char *)scratch->data + scratch->size : node->name;
        if (recursive) {
            zab_put_path(scratch, node);
            zab_put_u8(scratch, '\0');
        }
        if (page->has_values) {
            results[i] = (zab_result){.type = ZAB_GET_DATA, .zxid = page->store->zxid};
            results[i].error = zab_read_znode(page->store, page->query, node, scratch, &results[i]);
        }
    }
    result->children = names;
    result->child_count = page->count;
    result->results = page->has_values ? results : NULL;
    result->result_count = page->has_values ? page->count : 0;
    result->path = page->next != NULL ? page->next->name : NULL;
    return ZAB_OK;
}

int zab_read_range(const zab_store *store, const zab_query *query, zab_buf *scratch,
                   zab_result *result)
{
    zab_query each = *query;
    each.flags |= ZAB_QUERY_BATCHED;
    collector page = {.query = &each, .nodes = scratch, .store = store};
    page.has_values = (query->flags & ZAB_WITH_VALUES) != 0;
    zab_reader reader = zab_reader_of(query->path);
    const zab_znode *node = zab_store_find(store, zab_get_path_and_bounds(&reader, &page.bounds));
    int error = zab_read_znode(store, query, node, scratch, result);
    if (error != ZAB_OK) {
        return error;
    }
    zab_buf_rewind(scratch, 0);
    if ((query->flags & ZAB_RECURSIVE) != 0) {
        collect_subtree(&page, node);
    } else {
        bool from_is_later = zab_compare_bytes(page.bounds.from, page.bounds.prefix) > 0;
        zab_index_each(&zab_znode_children(node)->by_name,
                       from_is_later ? page.bounds.from : page.bounds.prefix, take_child, &page);
    }
    return page.bytes + page.room <= ZAB_RESULTS_MAX ? lay_out(&page, scratch, result)
                                                     : ZAB_ETOOBIG;
}
