/* Continuous watches. Past and new changes alike come from the history window, so nothing can fall
 * between them. Only the driving thread adds or removes one. */
#include "tree/replica/replica.h"
#include "tree/session/path.h"

enum { OVERHEAD_BYTES = 256, EVENT_BYTES = 40, PROGRESS_PERIOD_US = 1000000 };

/* The watches on a path are sorted by scope. In this order, those that one change can concern are
 * neighbours: ZNODE and SUBTREE on its own path, SUBTREE and CHILDREN on its parent's, and SUBTREE
 * above that. */
typedef enum watch_scope { ZNODE, SUBTREE, CHILDREN } watch_scope;

typedef struct watch_key {
    zab_bytes path; /* in a watch, a NUL follows it */
    watch_scope scope;
    uint64_t serial;
} watch_key;

/* Followed by what its path and bounds point into. */
typedef struct continuous_watch {
    zab_map_link by_path;
    zab_numbered by_watcher;
    zab_link in_all;
    zab_link in_ending;
    zab_handle *handle;
    zab_watch_fn *fn;
    void *arg;
    watch_key key;
    uint64_t begun_us;
    uint64_t depth_end; /* it covers only paths with fewer names; 0 if it has no such limit */
    size_t bytes;
    zab_bounds bounds;
    zab_zxid told;            /* it has had every change up to here */
    const zab_past *last_due; /* of the write being delivered */
} continuous_watch;

static int compare_watches(const void *key, const zab_map_link *link)
{
    const watch_key *a = key;
    const watch_key *b = &((const continuous_watch *)link)->key;
    int order = zab_compare_bytes(a->path, b->path);
    order = order != 0 ? order : zab_compare_numbers(a->scope, b->scope);
    return order != 0 ? order : zab_compare_numbers(a->serial, b->serial);
}

/* Takes the watch out of `by_path`, so that it gets no more changes, and notes that its last event
 * is due. */
static void mark_ending(continuous_watch *watch)
{
    zab_continuous_watches *continuous = &watch->handle->tree->continuous;
    if (!zab_list_has(&continuous->ending, &watch->in_ending)) {
        zab_map_remove(&continuous->by_path, compare_watches, &watch->key);
        zab_list_append(&continuous->ending, &watch->in_ending);
        watch->handle->callbacks += watch->last_due == NULL;
    }
}

static void free_watch(continuous_watch *watch)
{
    zab_handle *handle = watch->handle;
    zab_continuous_watches *continuous = &handle->tree->continuous;
    mark_ending(watch);
    handle->callbacks--;
    handle->continuous_count--;
    handle->life.watchers.watch_bytes -= watch->bytes;
    continuous->count--;
    zab_list_remove(&continuous->ending, &watch->in_ending);
    zab_list_remove(&continuous->all, &watch->in_all);
    zab_numbered_remove(&handle->continuous, &watch->by_watcher);
    zab_free(&handle->tree->env, watch);
}

/* Whether the change is news to the watch, and concerns a znode that it covers. */
static bool is_in_scope(const continuous_watch *watch, const zab_past *past)
{
    zab_bytes path = zab_past_path(past);
    zab_bytes top = watch->key.path;
    if (past->zxid <= watch->told || path.size < top.size ||
        memcmp(path.data, top.data, top.size) != 0) {
        return false;
    }
    if (path.size == top.size) {
        return watch->key.scope != CHILDREN;
    }
    size_t stem = top.size > 1 ? top.size : 0;
    const char *slash = (const char *)path.data + stem;
    zab_bytes rest = {slash + 1, path.size - stem - 1};
    bool is_listed = watch->key.scope == CHILDREN && memchr(rest.data, '/', rest.size) == NULL &&
                     zab_bounds_hold(&watch->bounds, rest);
    return *slash == '/' && (watch->key.scope == SUBTREE || is_listed);
}

static bool wants(const continuous_watch *watch, const zab_past *past)
{
    if (watch->depth_end != 0 && zab_path_depth(zab_past_path(past)) >= watch->depth_end) {
        return false;
    }
    return is_in_scope(watch, past) &&
           zab_past_was_readable(past, watch->key.path.size,
                                 zab_buf_bytes(&watch->handle->identities));
}

static void tell(const continuous_watch *watch, const zab_event *event)
{
    zab_life_tell(&watch->handle->life, watch->fn, watch->arg, event);
}

static void tell_change(continuous_watch *watch, const zab_past *past, bool more)
{
    watch->told = more ? watch->told : past->zxid;
    tell(watch, &(zab_event){past->type, zab_past_path(past).data, past->zxid, &past->stat,
                             zab_past_value(past), past->size, more});
}

/* Sends the past changes, and returns how many it looked at. An event says whether more of the same
 * write follow, so each change is held back until the next has been found. */
static size_t tell_past(continuous_watch *watch, const zab_replay_filter *filter)
{
    const zab_history_window *window = &watch->handle->tree->window;
    zab_past_cursor cursor = zab_window_seek(window, watch->told);
    const zab_past *held = NULL;
    size_t seen = 0;
    for (const zab_past *past; (past = zab_window_next(window, &cursor)) != NULL; seen++) {
        if (wants(watch, past) && zab_replay_filter_passes(filter, past, seen)) {
            if (held != NULL) {
                tell_change(watch, held, held->zxid == past->zxid);
            }
            held = past;
        }
    }
    if (held != NULL) {
        tell_change(watch, held, false);
    }
    return seen;
}

/* Goes through the past twice, since a later deletion may hide an earlier change. */
static int replay(continuous_watch *watch, size_t *work)
{
    const zab_tree *tree = watch->handle->tree;
    zab_replay_filter filter = {.store = &tree->store,
                                .identities = zab_buf_bytes(&watch->handle->identities),
                                .top_size = watch->key.path.size};
    zab_past_cursor cursor = zab_window_seek(&tree->window, watch->told);
    bool is_filled = true;
    const zab_past *past;
    for (size_t seen = 0; is_filled && (past = zab_window_next(&tree->window, &cursor)) != NULL;
         seen++) {
        is_filled = !is_in_scope(watch, past) || zab_replay_filter_note(&filter, past, seen);
    }
    if (is_filled) {
        *work += tell_past(watch, &filter);
    }
    zab_replay_filter_free(&filter);
    return is_filled ? ZAB_OK : ZAB_ENOMEM;
}

void zab_put_continuous(zab_buf *out, const zab_op *op)
{
    zab_put_raw(out, op->path, strlen(op->path) + 1);
    zab_put_u64(out, op->since);
    uint64_t depth = zab_path_depth(zab_text(op->path));
    zab_put_u64(out, zab_op_limits_depth(op) ? depth + op->range->limit : 0);
    watch_scope shallow = op->range != NULL ? CHILDREN : ZNODE;
    zab_put_u8(out, (uint8_t)((op->flags & ZAB_RECURSIVE) != 0 ? SUBTREE : shallow));
    zab_put_query(out, op);
}

int zab_continuous_add(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes request,
                       size_t *work)
{
    zab_tree *tree = handle->tree;
    size_t bytes = OVERHEAD_BYTES + request.size;
    size_t path_size = strlen(request.data);
    zab_zxid since = zab_load_u64((const uint8_t *)request.data + path_size + 1);
    if (since != 0 && since < tree->window.base) {
        return ZAB_ECOMPACTED;
    }
    if (handle->continuous_count >= ZAB_CONTINUOUS_MAX ||
        handle->life.watchers.watch_bytes + bytes > ZAB_WATCH_BYTES_MAX) {
        return ZAB_ETOOBIG;
    }
    continuous_watch *watch = zab_alloc(&tree->env, sizeof *watch + request.size);
    if (watch == NULL) {
        return ZAB_ENOMEM;
    }
    (void)zab_continuous_remove(handle, fn, arg, (zab_bytes){NULL, 0}, false);
    *watch =
        (continuous_watch){.by_watcher = {.number = (uintptr_t)fn, .tie = (uintptr_t)arg},
                           .handle = handle,
                           .fn = fn,
                           .arg = arg,
                           .key.path = {memcpy(watch + 1, request.data, request.size), path_size},
                           .key.serial = ++tree->watches.table.serial,
                           .begun_us = zab_now_us(&tree->env),
                           .bytes = bytes,
                           .told = since != 0 ? since : tree->store.zxid};
    zab_reader reader = zab_reader_of((zab_bytes){watch + 1, request.size});
    zab_get_raw(&reader, path_size + 1 + sizeof since);
    watch->depth_end = zab_get_u64(&reader);
    watch->key.scope = zab_get_u8(&reader);
    zab_get_path_and_bounds(&reader, &watch->bounds);
    zab_map_insert(&tree->continuous.by_path, compare_watches, &watch->key, &watch->by_path);
    zab_numbered_insert(&handle->continuous, &watch->by_watcher);
    zab_list_append(&tree->continuous.all, &watch->in_all);
    tree->continuous.count++;
    handle->continuous_count++;
    handle->life.watchers.watch_bytes += bytes;
    int error = replay(watch, work);
    if (error != ZAB_OK) {
        free_watch(watch);
    }
    return error;
}

int zab_continuous_remove(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes path,
                          bool only_checks)
{
    continuous_watch *watch =
        ZAB_MAP_ITEM(zab_numbered_find(&handle->continuous, (uintptr_t)fn, (uintptr_t)arg),
                     continuous_watch, by_watcher);
    if (watch == NULL || (path.data != NULL && zab_compare_bytes(path, watch->key.path) != 0)) {
        return ZAB_ENOWATCH;
    }
    if (!only_checks) {
        free_watch(watch);
    }
    return ZAB_OK;
}

void zab_continuous_drop(zab_life *life)
{
    zab_handle *handle = (zab_handle *)life;
    while (handle->continuous.root != NULL) {
        free_watch(ZAB_MAP_ITEM(handle->continuous.root, continuous_watch, by_watcher));
    }
}

/* Visits the watches whose scope has each change from `cursor` on. A visit may end its watch. */
static void match(zab_tree *tree, zab_past_cursor cursor,
                  void (*visit)(continuous_watch *watch, const zab_past *past))
{
    for (const zab_past *past; tree->continuous.by_path.root != NULL &&
                               (past = zab_window_next(&tree->window, &cursor)) != NULL;) {
        zab_bytes path = zab_past_path(past);
        for (size_t above = 0;; above++) {
            watch_key key = {path, above == 0 ? ZNODE : SUBTREE, 0};
            continuous_watch *watch;
            while ((watch = (continuous_watch *)zab_map_after(&tree->continuous.by_path,
                                                              compare_watches, &key)) != NULL &&
                   watch->key.scope <= (above == 1 ? CHILDREN : SUBTREE) &&
                   zab_compare_bytes(watch->key.path, path) == 0) {
                key.scope = watch->key.scope;
                key.serial = watch->key.serial;
                visit(watch, past);
            }
            if (path.size == 1) {
                break;
            }
            zab_path_split(path, &path, &(zab_bytes){0});
            path.size = zab_max(path.size, 1);
        }
    }
}

/* Notes that the watch is due an event. Once one write has brought too many, the watch is ended
 * instead, and its watcher can start again at its own pace. */
static void note_due(continuous_watch *watch, const zab_past *past)
{
    zab_continuous_watches *continuous = &watch->handle->tree->continuous;
    if (++continuous->due_count > ZAB_EVENT_BYTES_MAX / EVENT_BYTES) {
        mark_ending(watch);
    } else if (wants(watch, past)) {
        watch->handle->callbacks += watch->last_due == NULL;
        watch->last_due = past;
    }
}

static void deliver(continuous_watch *watch, const zab_past *past)
{
    if (watch->last_due == NULL || !wants(watch, past)) {
        return;
    }
    bool more = past != watch->last_due;
    if (!more) {
        watch->last_due = NULL;
        watch->handle->callbacks--;
    }
    tell_change(watch, past, more);
}

void zab_continuous_fire(zab_tree *tree, zab_past_cursor cursor)
{
    tree->continuous.due_count = 0;
    match(tree, cursor, note_due);
}

void zab_continuous_fire_gaps(zab_tree *tree)
{
    for (zab_link *link = tree->continuous.all.first; link != NULL; link = link->next) {
        continuous_watch *watch = ZAB_ITEM(link, continuous_watch, in_all);
        if (watch->told < tree->window.base) {
            mark_ending(watch);
        }
    }
}

static void end_marked(zab_tree *tree)
{
    for (continuous_watch *watch;
         (watch = ZAB_ITEM(tree->continuous.ending.first, continuous_watch, in_ending)) != NULL;) {
        tell(watch, &(zab_event){ZAB_EVENT_COMPACTED, watch->key.path.data,
                                 .zxid = zab_max(tree->window.base, 1)});
        free_watch(watch);
    }
}

void zab_continuous_deliver(zab_tree *tree, zab_past_cursor cursor)
{
    match(tree, cursor, deliver);
    zab_window_trim(&tree->window, &tree->store, tree->window.bytes_max);
    end_marked(tree);
}

/* Whether the watch began at a zxid that this ensemble never had. A leader that answered a renewal
 * sent after the watch began had logged all that any replica could have shown the watcher. */
static bool is_from_another_history(const continuous_watch *watch)
{
    const zab_lease *lease = &watch->handle->tree->lease;
    return lease->answered_us > watch->begun_us &&
           watch->told > zab_max(lease->leader_logged, watch->handle->tree->store.zxid);
}

uint64_t zab_continuous_mark_progress(zab_tree *tree, uint64_t now_us)
{
    zab_continuous_watches *continuous = &tree->continuous;
    if (continuous->all.first == NULL || tree->restoring || tree->halted) {
        return ZAB_NEVER;
    }
    if (now_us >= continuous->progress_due_us) {
        continuous->progress_due_us = now_us + PROGRESS_PERIOD_US;
        for (zab_link *link = continuous->all.first; link != NULL; link = link->next) {
            continuous_watch *watch = ZAB_ITEM(link, continuous_watch, in_all);
            if (watch->told < tree->store.zxid) {
                watch->told = tree->store.zxid;
                tell(watch,
                     &(zab_event){ZAB_EVENT_PROGRESS, watch->key.path.data, .zxid = watch->told});
            } else if (is_from_another_history(watch)) {
                mark_ending(watch);
            }
        }
        end_marked(tree);
    }
    return continuous->progress_due_us;
}
