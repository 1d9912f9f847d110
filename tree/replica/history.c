/* The window of recent changes, from which continuous watches are served. Each change keeps the
 * ACLs of its time, so that nobody is shown a change that they could not have read.
 *
 * The window is a list of chunks, and each has a filter of its changes' topics, so that a watch
 * which resumes skips most of them. Writes pay nothing for that until a continuous watch is set. */
#include "tree/replica/history.h"

enum { CHUNKS = 64, CHUNK_BYTES_MAX = 256 << 10, BYTES_PER_TOPIC_BYTE = 16 };
/* The bytes of paths whose topics are noted in one call. */
enum { NOTED_BYTES_MAX = 256 << 10 };

typedef struct chunk {
    zab_link link;
    zab_zxid last;
    size_t used;
    size_t capacity;
    size_t noted; /* the changes in so many bytes have their topics in the filter */
    bool has_acls;
    _Alignas(zab_past) uint8_t bytes[]; /* the changes, and after `capacity` the filter */
} chunk;

static chunk *chunk_at(zab_link *link)
{
    return ZAB_ITEM(link, chunk, link);
}

static size_t span(size_t acl_count, size_t path_size, size_t value_size)
{
    size_t size = sizeof(zab_past) + acl_count * sizeof(zab_past_acl) + path_size + 1 + value_size;
    return size + -size % _Alignof(zab_past);
}

static size_t span_of(const zab_past *past)
{
    return span(past->acl_count, past->path_size, past->size);
}

static size_t usual_capacity(const zab_history_window *window)
{
    return zab_min(window->bytes_max / CHUNKS, CHUNK_BYTES_MAX);
}

static size_t topic_bytes(size_t capacity)
{
    return zab_min(capacity, CHUNK_BYTES_MAX) / BYTES_PER_TOPIC_BYTE;
}

static zab_topics topics_of(chunk *of)
{
    return (zab_topics){of->bytes + of->capacity, topic_bytes(of->capacity)};
}

static chunk *make_room(zab_history_window *window, const zab_env *env, size_t size)
{
    chunk *last = chunk_at(window->chunks.last);
    if (last != NULL && size <= last->capacity - last->used) {
        return last;
    }
    size_t capacity = zab_max(size, usual_capacity(window));
    bool reuses = window->spare != NULL && capacity == usual_capacity(window);
    last = reuses ? chunk_at(window->spare)
                  : zab_alloc(env, sizeof *last + capacity + topic_bytes(capacity));
    if (last != NULL) {
        window->spare = reuses ? NULL : window->spare;
        *last = (chunk){.capacity = capacity};
        zab_list_append(&window->chunks, &last->link);
        window->bytes += capacity;
    }
    return last;
}

/* Counts the restricted ACLs from `node` up, and lists them unless `out` is NULL. One that repeats
 * is left out, since a watch that reaches the higher znode reaches the lower one too. */
static size_t list_acls(const zab_znode *node, size_t path_size, zab_past_acl *out)
{
    size_t count = 0;
    for (const zab_shared_acl *last = NULL; node != NULL; node = node->parent) {
        if (zab_acl_is_restricted(node->acl) && node->acl != last) {
            if (out != NULL) {
                out[count] = (zab_past_acl){node->acl, zab_max(path_size, 1)};
            }
            last = node->acl;
            count++;
        }
        path_size -= 1U + node->name_size;
    }
    return count;
}

static void release_acls(zab_history_window *window, zab_store *store, const zab_past *past)
{
    for (size_t i = 0; i < past->acl_count; i++) {
        zab_shared_acl *acl = zab_past_acls(past)[i].acl;
        window->bytes -= --acl->past_users == 0 ? acl->size : 0;
        zab_acl_release(&store->acls, acl);
    }
}

bool zab_past_was_readable(const zab_past *past, size_t top_size, zab_bytes identities)
{
    const zab_past_acl *acls = zab_past_acls(past);
    for (size_t i = 0; i < past->acl_count && acls[i].path_size >= top_size; i++) {
        if (!zab_acl_allows(acls[i].acl, identities, ZAB_MAY_READ)) {
            return false;
        }
    }
    return true;
}

void zab_window_add(zab_history_window *window, zab_store *store, zab_event_type type,
                    const zab_znode *node, const zab_stat *stat, zab_bytes value)
{
    if (window->bytes > window->bytes_max + ZAB_EVENT_BYTES_MAX) {
        window->overflowed = true;
        return;
    }
    size_t path_size = zab_path_size(node);
    size_t acl_count = list_acls(node, path_size, NULL);
    chunk *last = make_room(window, store->env, span(acl_count, path_size, value.size));
    if (last == NULL) {
        window->failed = true;
        return;
    }
    zab_past *past = (void *)(last->bytes + last->used);
    past->zxid = last->last = store->zxid;
    past->stat = *stat;
    past->size = (uint32_t)value.size;
    past->path_size = (uint16_t)path_size;
    past->acl_count = (uint16_t)acl_count;
    past->type = (uint8_t)type;
    past->null = value.data == NULL;
    zab_past_acl *acls = (void *)(past + 1);
    zab_buf rest = zab_buf_over(acls + acl_count, path_size + 1 + value.size);
    zab_put_path(&rest, node);
    zab_put_u8(&rest, '\0');
    zab_put_raw(&rest, value.data, value.data != NULL ? value.size : 0);
    last->used += span_of(past);
    if (acl_count > 0) {
        list_acls(node, path_size, acls);
        last->has_acls = true;
    }
    /* The window may be all that keeps a long ACL alive, so each counts once towards its size. */
    for (size_t i = 0; i < acl_count; i++) {
        window->bytes += acls[i].acl->past_users++ == 0 ? acls[i].acl->size : 0;
        acls[i].acl->users++;
    }
}

void zab_window_trim(zab_history_window *window, zab_store *store, size_t bytes_max)
{
    while (window->bytes > bytes_max) {
        chunk *oldest = chunk_at(zab_list_shift(&window->chunks));
        for (size_t at = 0; oldest->has_acls && at < oldest->used;) {
            const zab_past *past = (const void *)(oldest->bytes + at);
            release_acls(window, store, past);
            at += span_of(past);
        }
        window->bytes -= oldest->capacity;
        window->base = oldest->last;
        if (window->spare == NULL && oldest->capacity == usual_capacity(window)) {
            window->spare = &oldest->link;
        } else {
            zab_free(store->env, oldest);
        }
    }
    if (bytes_max == 0) {
        zab_free(store->env, chunk_at(window->spare));
        window->spare = NULL;
    }
}

zab_past_cursor zab_window_seek(const zab_history_window *window, zab_zxid zxid)
{
    zab_past_cursor cursor = zab_window_end(window);
    for (zab_link *link = cursor.chunk; link != NULL && chunk_at(link)->last > zxid;
         link = link->previous) {
        cursor = (zab_past_cursor){link, 0};
    }
    return cursor;
}

zab_past_cursor zab_window_end(const zab_history_window *window)
{
    zab_link *last = window->chunks.last;
    return (zab_past_cursor){last, last != NULL ? chunk_at(last)->used : 0};
}

const zab_past *zab_window_next(const zab_history_window *window, zab_past_cursor *cursor)
{
    const chunk *at = chunk_at(cursor->chunk);
    if (at == NULL || cursor->offset == at->used) {
        zab_link *next = at != NULL ? at->link.next : window->chunks.first;
        if ((at = chunk_at(next)) == NULL) {
            return NULL;
        }
        *cursor = (zab_past_cursor){next, 0};
    }
    const zab_past *past = (const void *)(at->bytes + cursor->offset);
    cursor->offset += span_of(past);
    return past;
}

const zab_past *zab_window_next_on(const zab_history_window *window, uint64_t topic,
                                   zab_past_cursor *cursor)
{
    for (chunk *at; (at = chunk_at(cursor->chunk)) != NULL;) {
        if (cursor->offset == 0 && at->noted > 0 && !zab_topics_may_have(topics_of(at), topic)) {
            cursor->offset = at->noted;
        }
        if (cursor->offset < at->used || at->link.next == NULL) {
            break;
        }
        *cursor = (zab_past_cursor){at->link.next, 0};
    }
    return zab_window_next(window, cursor);
}

/* Returns the bytes of the paths that it noted, and stops once they reach `limit`. */
static size_t note_topics(chunk *of, size_t limit)
{
    zab_topics topics = topics_of(of);
    if (of->noted == 0) {
        memset(topics.bits, 0, topics.size);
    }
    size_t bytes = 0;
    for (zab_bytes previous = {0}; of->noted < of->used && bytes < limit;) {
        const zab_past *past = (const void *)(of->bytes + of->noted);
        zab_topics_add(topics, zab_past_path(past), previous);
        previous = zab_past_path(past);
        bytes += sizeof *past + previous.size;
        of->noted += span_of(past);
    }
    return bytes;
}

/* The chunks that are noted in full are the oldest. */
bool zab_window_note_topics(zab_history_window *window)
{
    zab_link *first = NULL;
    for (zab_link *link = window->keeps_topics ? window->chunks.last : NULL;
         link != NULL && chunk_at(link)->noted < chunk_at(link)->used; link = link->previous) {
        first = link;
    }
    size_t bytes = 0;
    for (; first != NULL && bytes < NOTED_BYTES_MAX; first = first->next) {
        bytes += note_topics(chunk_at(first), NOTED_BYTES_MAX - bytes);
    }
    return bytes < NOTED_BYTES_MAX;
}
