/* Continuous watches. Past and new changes alike come from the history window, so nothing can fall
 * between them. Only the driving thread adds or removes one. */
#include "tree/replica/intervals.h"
#include "tree/replica/replica.h"
#include "tree/session/path.h"

enum { OVERHEAD_BYTES = 256, PROGRESS_PERIOD_US = 1000000 };

/* Followed by what its interval points into. */
typedef struct continuous_watch {
    zab_interval interval; /* a NUL follows its path; only ZAB_SCOPE_CHILDREN limits the names */
    zab_numbered by_watcher;
    zab_link in_all;
    zab_link in_ending;
    zab_handle *handle;
    zab_watch_fn *fn;
    void *arg;
    zab_scope scope;
    uint64_t begun_us;
    uint64_t depth_end; /* it covers only paths with fewer names; 0 if it has no such limit */
    size_t bytes;
    zab_zxid told;            /* it has had every change up to here */
    const zab_past *last_due; /* of the write being delivered */
    zab_holder *holder;       /* if it is that of a consistent cache */
} continuous_watch;

typedef struct due_event {
    continuous_watch *watch;
    const zab_past *past;
} due_event;

static bool is_ending(const continuous_watch *watch)
{
    return zab_list_has(&watch->handle->tree->continuous.ending, &watch->in_ending);
}

/* Takes the watch out of `by_scope`, so that it gets no more changes, and notes that its last event
 * is due. */
static void mark_ending(continuous_watch *watch)
{
    zab_continuous_watches *continuous = &watch->handle->tree->continuous;
    if (!is_ending(watch)) {
        zab_intervals_remove(&continuous->by_scope[watch->scope], &watch->interval);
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
    if (continuous->unmarked == &watch->in_all) {
        continuous->unmarked = watch->in_all.next;
    }
    zab_list_remove(&continuous->all, &watch->in_all);
    zab_numbered_remove(&handle->continuous, &watch->by_watcher);
    if (watch->holder != NULL) {
        zab_holder_free(watch->holder);
    }
    zab_free(&handle->tree->env, watch);
}

static bool covers_path(const continuous_watch *watch, zab_bytes path)
{
    zab_bytes top = watch->interval.path;
    if (path.size < top.size || memcmp(path.data, top.data, top.size) != 0) {
        return false;
    }
    if (path.size == top.size) {
        return watch->scope != ZAB_SCOPE_CHILDREN;
    }
    size_t stem = top.size > 1 ? top.size : 0;
    const char *slash = (const char *)path.data + stem;
    zab_bytes rest = {slash + 1, path.size - stem - 1};
    const zab_bounds bounds = {.from = watch->interval.from, .until = watch->interval.until};
    bool is_listed = watch->scope == ZAB_SCOPE_CHILDREN &&
                     memchr(rest.data, '/', rest.size) == NULL && zab_bounds_hold(&bounds, rest);
    return *slash == '/' && (watch->scope == ZAB_SCOPE_SUBTREE || is_listed);
}

/* Whether the change is news to the watch, and concerns a znode that it covers. */
static bool is_in_scope(const continuous_watch *watch, const zab_past *past)
{
    if (past->zxid <= watch->told) {
        return false;
    }
    return covers_path(watch, zab_past_path(past));
}

static bool is_too_deep(const continuous_watch *watch, zab_bytes path)
{
    return watch->depth_end != 0 && zab_path_depth(path) >= watch->depth_end;
}

static bool wants(const continuous_watch *watch, const zab_past *past)
{
    if (is_too_deep(watch, zab_past_path(past))) {
        return false;
    }
    return is_in_scope(watch, past) &&
           zab_past_was_readable(past, watch->interval.path.size,
                                 zab_buf_bytes(&watch->handle->identities));
}

static void tell(const continuous_watch *watch, const zab_event *event)
{
    if (watch->handle->life.end.announced) {
        return;
    }
    if (watch->holder != NULL) { /* a delayed write may be waiting for it */
        zab_life_tell(&watch->handle->life, watch->fn, watch->arg, event);
    } else {
        zab_delay_tell(watch->handle, watch->fn, watch->arg, event);
    }
}

static void tell_change(continuous_watch *watch, const zab_past *past, bool more)
{
    watch->told = more ? watch->told : past->zxid;
    if (watch->holder != NULL) {
        watch->holder->told = past->zxid;
    }
    tell(watch, &(zab_event){past->type, zab_past_path(past).data, past->zxid, &past->stat,
                             zab_past_value(past), past->size, more});
}

/* Sends the past changes. An event says whether more of the same
 * write follow, so each change is held back until the next has been found. */
static void tell_past(continuous_watch *watch, const zab_replay_filter *filter, uint64_t topic)
{
    const zab_history_window *window = &watch->handle->tree->window;
    zab_past_cursor cursor = zab_window_seek(window, watch->told);
    const zab_past *held = NULL;
    size_t seen = 0;
    for (const zab_past *past; (past = zab_window_next_on(window, topic, &cursor)) != NULL;
         seen++) {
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
}

/* Whether the filter hides a change that the watch would have got at the time. */
static bool hides_any(const continuous_watch *watch, const zab_replay_filter *filter,
                      uint64_t topic)
{
    const zab_history_window *window = &watch->handle->tree->window;
    zab_past_cursor cursor = zab_window_seek(window, watch->told);
    size_t seen = 0;
    for (const zab_past *past; (past = zab_window_next_on(window, topic, &cursor)) != NULL;
         seen++) {
        if (wants(watch, past) && !zab_replay_filter_passes(filter, past, seen)) {
            return true;
        }
    }
    return false;
}

/* A topic that every change in the watch's scope has. */
static uint64_t topic_of(const continuous_watch *watch)
{
    if (watch->scope != ZAB_SCOPE_CHILDREN) {
        return zab_topic_of_subtree(watch->interval.path);
    }
    return zab_topic_of_children(watch->interval.path, watch->interval.from, watch->interval.until);
}

/* Goes through the past twice, since a later deletion may hide an earlier change. */
static int replay(continuous_watch *watch, size_t *work)
{
    const zab_tree *tree = watch->handle->tree;
    zab_replay_filter filter = {.store = &tree->store,
                                .identities = zab_buf_bytes(&watch->handle->identities),
                                .top_size = watch->interval.path.size};
    zab_past_cursor cursor = zab_window_seek(&tree->window, watch->told);
    uint64_t topic = topic_of(watch);
    bool is_filled = true;
    bool has_any = false;
    size_t seen = 0;
    for (const zab_past *past;
         is_filled && (past = zab_window_next_on(&tree->window, topic, &cursor)) != NULL; seen++) {
        if (is_in_scope(watch, past)) {
            has_any = true;
            is_filled = zab_replay_filter_note(&filter, past, seen);
        }
    }
    *work += seen;
    int error = is_filled ? ZAB_OK : ZAB_ENOMEM;
    if (is_filled && watch->holder != NULL && hides_any(watch, &filter, topic)) {
        error = ZAB_ECOMPACTED; /* a consistent cache must not miss a deletion */
    } else if (is_filled && has_any) {
        tell_past(watch, &filter, topic);
    }
    zab_replay_filter_free(&filter);
    return error;
}

/* Writes the end of a range. The names with a prefix end at that prefix with its last byte raised,
 * leaving out the bytes that cannot be. */
static void put_until(zab_buf *out, const char *until, zab_bytes prefix)
{
    while (prefix.size > 0 && ((const uint8_t *)prefix.data)[prefix.size - 1] == UINT8_MAX) {
        prefix.size--;
    }
    bool until_is_first =
        prefix.size == 0 || (until != NULL && strncmp(until, prefix.data, prefix.size) <= 0);
    if (until_is_first) {
        zab_put_nullable(out, until, zab_text(until).size);
        return;
    }
    zab_put_bytes(out, prefix.data, prefix.size);
    if (!out->failed) {
        out->data[out->size - 1]++;
    }
}

void zab_put_continuous(zab_buf *out, const zab_op *op)
{
    zab_put_raw(out, op->path, strlen(op->path) + 1);
    zab_put_u64(out, op->since);
    uint64_t depth = zab_path_depth(zab_text(op->path));
    zab_put_u64(out, zab_op_limits_depth(op) ? depth + op->range->limit : 0);
    zab_scope shallow = op->range != NULL ? ZAB_SCOPE_CHILDREN : ZAB_SCOPE_ZNODE;
    zab_put_u8(out, (uint8_t)((op->flags & ZAB_RECURSIVE) != 0 ? ZAB_SCOPE_SUBTREE : shallow));
    zab_range range = op->range != NULL ? *op->range : (zab_range){0};
    zab_bytes from = zab_text(range.from);
    zab_bytes prefix = zab_text(range.prefix);
    from = zab_compare_bytes(from, prefix) > 0 ? from : prefix;
    zab_put_bytes(out, from.data, from.size);
    put_until(out, range.until, prefix);
    zab_put_u64(out, op->owner);
    zab_put_u32(out, (uint32_t)zab_min(op->ttl_ms, UINT32_MAX));
    zab_put_u32(out, range.limit != 0 ? range.limit : UINT32_MAX);
}

/* Reads the end of a request, and makes the watch that of a consistent cache if it asks for that.
 */
static int add_any_holder(continuous_watch *watch, zab_reader *reader, zab_zxid since)
{
    zab_holder given = {.handle = watch->handle,
                        .watch = &watch->interval,
                        .fn = watch->fn,
                        .arg = watch->arg,
                        .path = watch->interval.path};
    given.terms.number = zab_get_u64(reader);
    given.terms.length_ms = zab_get_u32(reader);
    given.terms.levels = zab_get_u32(reader);
    return given.terms.number != 0 ? zab_holder_add(&given, since, &watch->holder) : ZAB_OK;
}

static continuous_watch *find_watch(const zab_handle *handle, zab_watch_fn *fn, void *arg)
{
    return ZAB_MAP_ITEM(zab_numbered_find(&handle->continuous, (uintptr_t)fn, (uintptr_t)arg),
                        continuous_watch, by_watcher);
}

/* Whether the two were asked for alike, apart from the `since` that follows the path. */
static bool cover_the_same(const continuous_watch *a, const continuous_watch *b)
{
    size_t rest = a->interval.path.size + 1 + sizeof(zab_zxid);
    return a->bytes == b->bytes && zab_compare_bytes(a->interval.path, b->interval.path) == 0 &&
           memcmp((const char *)(a + 1) + rest, (const char *)(b + 1) + rest,
                  a->bytes - OVERHEAD_BYTES - rest) == 0;
}

/* A watcher has one continuous watch, so any earlier one makes way. */
static void make_way_for(const continuous_watch *watch)
{
    continuous_watch *last = find_watch(watch->handle, watch->fn, watch->arg);
    if (last == NULL) {
        return;
    }
    if (!cover_the_same(last, watch)) {
        tell(last, &(zab_event){.type = ZAB_EVENT_REPLACED,
                                .path = last->interval.path.data,
                                .zxid = last->told});
    }
    free_watch(last);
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
    *watch = (continuous_watch){
        .by_watcher = {.number = (uintptr_t)fn, .tie = (uintptr_t)arg},
        .handle = handle,
        .fn = fn,
        .arg = arg,
        .interval.path = {memcpy(watch + 1, request.data, request.size), path_size},
        .interval.serial = ++tree->watches.table.serial,
        .begun_us = zab_now_us(&tree->env),
        .bytes = bytes,
        .told = since != 0 ? since : tree->store.zxid};
    make_way_for(watch);
    zab_reader reader = zab_reader_of((zab_bytes){watch + 1, request.size});
    zab_get_raw(&reader, path_size + 1 + sizeof since);
    watch->depth_end = zab_get_u64(&reader);
    watch->scope = zab_get_u8(&reader);
    watch->interval.from = zab_get_bytes(&reader);
    watch->interval.until = zab_get_nullable(&reader);
    zab_intervals_add(&tree->continuous.by_scope[watch->scope], &watch->interval);
    tree->window.keeps_topics = true;
    zab_numbered_insert(&handle->continuous, &watch->by_watcher);
    zab_list_append(&tree->continuous.all, &watch->in_all);
    tree->continuous.count++;
    handle->continuous_count++;
    handle->life.watchers.watch_bytes += bytes;
    int error = add_any_holder(watch, &reader, since);
    if (error == ZAB_OK) {
        error = replay(watch, work);
    }
    if (error != ZAB_OK) {
        free_watch(watch);
    }
    return error;
}

int zab_continuous_remove(zab_handle *handle, zab_watch_fn *fn, void *arg, zab_bytes path,
                          bool only_checks)
{
    continuous_watch *watch = find_watch(handle, fn, arg);
    if (watch == NULL ||
        (path.data != NULL && zab_compare_bytes(path, watch->interval.path) != 0)) {
        return ZAB_ENOWATCH;
    }
    if (!only_checks) {
        free_watch(watch);
    }
    return ZAB_OK;
}

size_t zab_continuous_free_dropped(zab_handle *handle, size_t limit)
{
    size_t count = 0;
    for (; zab_handle_has_dropped_continuous(handle) && count < limit; count++) {
        free_watch(ZAB_MAP_ITEM(handle->continuous.root, continuous_watch, by_watcher));
    }
    return count;
}

static void add_match(void *due, zab_interval *interval)
{
    zab_put_raw(due, &(due_event){.watch = (continuous_watch *)interval}, sizeof(due_event));
}

/* Adds to `due` the watches whose scope has the znode at `path`. */
static void match(zab_continuous_watches *continuous, zab_bytes path)
{
    const zab_map *by_scope = continuous->by_scope;
    const zab_bytes none = {0};
    zab_intervals_find(&by_scope[ZAB_SCOPE_ZNODE], path, none, add_match, &continuous->due);
    zab_intervals_find(&by_scope[ZAB_SCOPE_SUBTREE], path, none, add_match, &continuous->due);
    for (bool is_parent = true; path.size > 1; is_parent = false) {
        zab_bytes name;
        zab_path_split(path, &path, &name);
        path.size = zab_max(path.size, 1);
        zab_intervals_find(&by_scope[ZAB_SCOPE_SUBTREE], path, none, add_match, &continuous->due);
        if (is_parent) {
            zab_intervals_find(&by_scope[ZAB_SCOPE_CHILDREN], path, name, add_match,
                               &continuous->due);
        }
    }
}

/* Notes the events of one change, and counts the watches that it matches in `*count`. Once a write
 * has brought too many, a watch is ended instead, and its watcher can start again at its own pace.
 */
static void note_change(zab_continuous_watches *continuous, const zab_past *past, size_t *count)
{
    size_t kept = continuous->due.size / sizeof(due_event);
    match(continuous, zab_past_path(past));
    due_event *due = (void *)continuous->due.data;
    size_t end = continuous->due.size / sizeof *due;
    for (size_t i = kept; i < end; i++) {
        continuous_watch *watch = due[i].watch;
        if (++*count > ZAB_EVENTS_MAX) {
            mark_ending(watch);
        } else if (wants(watch, past)) {
            watch->handle->callbacks += watch->last_due == NULL;
            watch->last_due = past;
            due[kept++] = (due_event){watch, past};
        }
    }
    continuous->due.size = kept * sizeof *due;
}

int zab_continuous_fire(zab_tree *tree, zab_past_cursor cursor)
{
    zab_continuous_watches *continuous = &tree->continuous;
    size_t count = 0;
    for (const zab_past *past;
         continuous->count > 0 && (past = zab_window_next(&tree->window, &cursor)) != NULL;) {
        note_change(continuous, past, &count);
    }
    return continuous->due.failed ? ZAB_ENOMEM : ZAB_OK;
}

/* A watch gets all the events of a write, or none. */
static void deliver(continuous_watch *watch, const zab_past *past)
{
    if (is_ending(watch)) {
        return;
    }
    bool more = past != watch->last_due;
    if (!more) {
        watch->last_due = NULL;
        watch->handle->callbacks--;
    }
    tell_change(watch, past, more);
}

void zab_continuous_fire_gaps(zab_tree *tree, zab_zxid zxid)
{
    for (zab_link *link = tree->continuous.all.first; link != NULL; link = link->next) {
        continuous_watch *watch = ZAB_ITEM(link, continuous_watch, in_all);
        if (watch->told < zxid) {
            mark_ending(watch);
        }
    }
}

void zab_continuous_fire_acl(zab_tree *tree, zab_bytes path)
{
    tree->caching.acl_zxid = tree->store.zxid;
    for (zab_link *link = tree->caching.holders.first; link != NULL; link = link->next) {
        continuous_watch *watch = (continuous_watch *)ZAB_ITEM(link, zab_holder, in_all)->watch;
        if (covers_path(watch, path) && !is_too_deep(watch, path)) {
            mark_ending(watch);
        }
    }
}

static void end_marked(zab_tree *tree)
{
    for (continuous_watch *watch;
         (watch = ZAB_ITEM(tree->continuous.ending.first, continuous_watch, in_ending)) != NULL;) {
        tell(watch, &(zab_event){ZAB_EVENT_COMPACTED, watch->interval.path.data,
                                 .zxid = zab_max(tree->window.base, 1)});
        free_watch(watch);
    }
}

void zab_continuous_deliver(zab_tree *tree)
{
    zab_buf *events = &tree->continuous.due;
    const due_event *due = (const void *)events->data;
    for (size_t i = 0; i < events->size / sizeof *due; i++) {
        deliver(due[i].watch, due[i].past);
    }
    events->size = 0;
    zab_buf_free_if_large(events);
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

static void mark_progress(continuous_watch *watch)
{
    zab_zxid zxid = watch->handle->tree->store.zxid;
    if (watch->told < zxid) {
        watch->told = zxid;
        tell(watch, &(zab_event){ZAB_EVENT_PROGRESS, watch->interval.path.data, .zxid = zxid});
    } else if (is_from_another_history(watch)) {
        mark_ending(watch);
    }
}

uint64_t zab_continuous_mark_progress(zab_tree *tree, uint64_t now_us)
{
    /* So many are marked even when the tick has no time left, so that a round always ends. */
    enum { SLICE = 64 };
    zab_continuous_watches *continuous = &tree->continuous;
    if (continuous->all.first == NULL || tree->restoring || tree->halted) {
        return ZAB_NEVER;
    }
    if (continuous->unmarked == NULL && now_us >= continuous->progress_due_us) {
        continuous->progress_due_us = now_us + PROGRESS_PERIOD_US;
        continuous->unmarked = continuous->all.first;
    }
    for (size_t count = 1; continuous->unmarked != NULL; count++) {
        continuous_watch *watch = ZAB_ITEM(continuous->unmarked, continuous_watch, in_all);
        continuous->unmarked = watch->in_all.next;
        mark_progress(watch);
        if (count % SLICE == 0 && zab_tree_tick_is_over(tree)) {
            break;
        }
    }
    end_marked(tree);
    return continuous->unmarked != NULL ? now_us : continuous->progress_due_us;
}
