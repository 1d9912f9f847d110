/* Answers a ZAB_GET_RANGE with ZAB_SEQUENTIAL: who is just ahead of a contender for a lock.
 *
 * Contenders' names begin with a uuid, so the store's order says nothing of their numbers. The
 * first such read of a long line sorts it, and each change then keeps it sorted until it is short
 * again. That is only a cache: where there is none, the read gives all the children. */
#include "tree/replica/replica.h"

#include "tree/session/path.h"

enum { DIGITS = 10, SHORT_LINE = 32, SORTED_AT_ONCE_MAX = 65536 };

static const char READER[] = "__READ__"; /* comes before the number */

typedef struct contender {
    zab_map_link in_all;
    zab_map_link in_writers;
    size_t size;
    char name[];
} contender;

typedef struct line {
    zab_map_link by_path;
    zab_map all;
    zab_map writers; /* all but the readers */
    size_t count;
    size_t path_size;
    char path[];
} line;

/* Contenders are ordered by falling number, and then by name. */
typedef struct place {
    const char *digits;
    zab_bytes name;
} place;

static bool has_number(zab_bytes name)
{
    const char *text = name.data;
    size_t digits = 0;
    while (digits < zab_min(name.size, DIGITS) && text[name.size - 1 - digits] >= '0' &&
           text[name.size - 1 - digits] <= '9') {
        digits++;
    }
    return digits == DIGITS;
}

static place place_of(zab_bytes name)
{
    return (place){(const char *)name.data + name.size - DIGITS, name};
}

static bool is_reader(place own)
{
    size_t size = strlen(READER);
    return own.name.size >= size + DIGITS && memcmp(own.digits - size, READER, size) == 0;
}

static int compare(const place *sought, const contender *item)
{
    place other = place_of((zab_bytes){item->name, item->size});
    int order = memcmp(other.digits, sought->digits, DIGITS);
    return order != 0 ? order : zab_compare_bytes(sought->name, other.name);
}

static int compare_in_all(const void *sought, const zab_map_link *link)
{
    return compare(sought, (const contender *)link);
}

static int compare_in_writers(const void *sought, const zab_map_link *link)
{
    return compare(sought, (const void *)((const char *)link - offsetof(contender, in_writers)));
}

/* An empty path also names the root, which must have only one line. */
static zab_bytes key_of(zab_bytes folder)
{
    return folder.size > 0 ? folder : zab_text("/");
}

static int compare_paths(const void *path, const zab_map_link *link)
{
    const line *item = (const line *)link;
    return zab_compare_bytes(*(const zab_bytes *)path, (zab_bytes){item->path, item->path_size});
}

static void forget(zab_tree *tree, line *item)
{
    for (zab_map_link *link; (link = zab_map_shift(&item->all)) != NULL;) {
        zab_free(&tree->env, link);
    }
    zab_map_remove(&tree->lines.by_path, compare_paths, &(zab_bytes){item->path, item->path_size});
    zab_free(&tree->env, item);
}

void zab_lines_clear(zab_tree *tree)
{
    while (tree->lines.by_path.root != NULL) {
        forget(tree, (line *)tree->lines.by_path.root);
    }
    zab_buf_free(&tree->lines.path);
}

static bool join(zab_tree *tree, line *item, zab_bytes name)
{
    contender *made = zab_alloc(&tree->env, sizeof *made + name.size + 1);
    if (made == NULL) {
        return false;
    }
    made->size = name.size;
    memcpy(made->name, name.data, name.size);
    made->name[name.size] = '\0';
    place own = place_of(name);
    zab_map_insert(&item->all, compare_in_all, &own, &made->in_all);
    if (!is_reader(own)) {
        zab_map_insert(&item->writers, compare_in_writers, &own, &made->in_writers);
    }
    item->count++;
    return true;
}

static bool leave(zab_tree *tree, line *item, zab_bytes name)
{
    place own = place_of(name);
    zab_map_link *gone = zab_map_find(&item->all, compare_in_all, &own);
    if (gone == NULL) {
        return false;
    }
    zab_map_remove(&item->all, compare_in_all, &own);
    if (!is_reader(own)) {
        zab_map_remove(&item->writers, compare_in_writers, &own);
    }
    zab_free(&tree->env, gone);
    return --item->count > SHORT_LINE / 2;
}

void zab_lines_note_change(zab_tree *tree, zab_event_type type, const zab_znode *node)
{
    zab_lines *lines = &tree->lines;
    bool comes_or_goes = type == ZAB_EVENT_CREATED || type == ZAB_EVENT_DELETED;
    if (lines->by_path.root == NULL || !comes_or_goes || !has_number(zab_znode_name(node))) {
        return;
    }
    lines->path.env = &tree->env;
    zab_buf_rewind(&lines->path, 0);
    zab_put_path(&lines->path, node);
    zab_bytes folder;
    zab_bytes name;
    if (lines->path.failed || !zab_path_split(zab_buf_bytes(&lines->path), &folder, &name)) {
        zab_lines_clear(tree);
        return;
    }
    folder = key_of(folder);
    line *item = (line *)zab_map_find(&lines->by_path, compare_paths, &folder);
    if (item == NULL) {
        return;
    }
    bool is_kept = type == ZAB_EVENT_CREATED ? join(tree, item, name) : leave(tree, item, name);
    if (!is_kept) {
        forget(tree, item);
    }
}

static void sort_if_long(zab_tree *tree, zab_bytes path, const zab_result *list)
{
    if (list->child_count <= SHORT_LINE || list->child_count > SORTED_AT_ONCE_MAX) {
        return;
    }
    line *item = zab_zalloc(&tree->env, sizeof *item + path.size);
    if (item == NULL) {
        return;
    }
    item->path_size = path.size;
    memcpy(item->path, path.data, path.size);
    zab_map_insert(&tree->lines.by_path, compare_paths, &path, &item->by_path);
    bool is_whole = true;
    for (size_t i = 0; i < list->child_count && is_whole; i++) {
        zab_bytes name = zab_text(list->children[i]);
        is_whole = !has_number(name) || join(tree, item, name);
    }
    if (!is_whole || item->count <= SHORT_LINE) {
        forget(tree, item);
    }
}

static const contender *next_of(const line *item, place last, bool only_writers)
{
    if (only_writers) {
        return ZAB_MAP_ITEM(zab_map_after(&item->writers, compare_in_writers, &last), contender,
                            in_writers);
    }
    return (const contender *)zab_map_after(&item->all, compare_in_all, &last);
}

static void put_name(zab_buf *names, const char *name)
{
    zab_put_raw(names, (const void *)&name, sizeof name);
}

/* Puts the names with the number of `own`, and `limit` more. Returns the next name, or NULL. */
static const char *put_ahead(const line *item, place own, size_t limit, zab_buf *names)
{
    place last = {own.digits, {NULL, 0}};
    for (const contender *next; (next = next_of(item, last, false)) != NULL;) {
        place found = place_of((zab_bytes){next->name, next->size});
        if (memcmp(found.digits, own.digits, DIGITS) != 0) {
            break;
        }
        put_name(names, next->name);
        last = found;
    }
    const contender *next = next_of(item, last, is_reader(own));
    for (; next != NULL && limit > 0; limit--) {
        put_name(names, next->name);
        next = next_of(item, place_of((zab_bytes){next->name, next->size}), is_reader(own));
    }
    return next != NULL ? next->name : NULL;
}

static place head_of(const line *item)
{
    const zab_map_link *link = item->all.root;
    while (link->side[1] != NULL) {
        link = link->side[1];
    }
    const contender *head = (const contender *)link;
    return place_of((zab_bytes){head->name, head->size});
}

static void read_part(const line *item, const zab_bounds *bounds, zab_buf *scratch,
                      zab_result *result)
{
    bool wants_head = bounds->from.size == 0;
    place own = wants_head ? head_of(item) : place_of(bounds->from);
    zab_buf_rewind(scratch, 0);
    const char *next = put_ahead(item, own, bounds->limit != 0 ? bounds->limit : SIZE_MAX, scratch);
    if (scratch->failed) {
        *result = (zab_result){.type = ZAB_GET_RANGE, .error = ZAB_ENOMEM, .zxid = result->zxid};
        return;
    }
    result->children = (const void *)scratch->data;
    result->child_count = scratch->size / sizeof(char *);
    result->path = wants_head ? "" : next;
}

void zab_lines_read(zab_handle *handle, zab_bytes request, zab_buf *scratch, zab_result *result)
{
    zab_tree *tree = handle->tree;
    zab_bounds bounds;
    zab_reader reader = zab_reader_of(request);
    zab_bytes folder = key_of(zab_get_path_and_bounds(&reader, &bounds));
    const line *item = (const line *)zab_map_find(&tree->lines.by_path, compare_paths, &folder);
    bool gives_part = item != NULL && (bounds.from.size == 0 || has_number(bounds.from));
    /* For a part, the store only checks the ACL and gives the Stat. */
    zab_query plain = {.path = folder, .identities = zab_buf_bytes(&handle->identities)};
    result->type = gives_part ? ZAB_EXISTS : ZAB_GET_CHILDREN;
    zab_store_read(&tree->store, &plain, scratch, result);
    result->type = ZAB_GET_RANGE;
    if (result->error != ZAB_OK) {
        return;
    }
    if (gives_part) {
        read_part(item, &bounds, scratch, result);
    } else if (item == NULL) {
        sort_if_long(tree, folder, result);
    }
}
