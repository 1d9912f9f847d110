#include "tree/replica/history.h"

enum { CHUNKS = 64, CHUNK_BYTES_MAX = 64 << 10 };

typedef struct chunk {
    zab_link link;
    zab_zxid last;
    size_t used;
    size_t capacity;
    bool has_acls;
    _Alignas(zab_past) uint8_t bytes[];
} chunk;

static chunk *chunk_at(zab_link *link)
{
    return ZAB_ITEM(link, chunk, link);
}

static size_t span(size_t path_size, size_t value_size)
{
    size_t size = sizeof(zab_past) + path_size + 1 + value_size;
    return size + -size % _Alignof(zab_past);
}

static size_t usual_capacity(const zab_history_window *window)
{
    return zab_min(window->bytes_max / CHUNKS, CHUNK_BYTES_MAX);
}

static chunk *make_room(zab_history_window *window, const zab_env *env, size_t size)
{
    chunk *last = chunk_at(window->chunks.last);
    if (last != NULL && size <= last->capacity - last->used) {
        return last;
    }
    size_t capacity = zab_max(size, usual_capacity(window));
    bool reuses = window->spare != NULL && capacity == usual_capacity(window);
    last = reuses ? chunk_at(window->spare) : zab_alloc(env, sizeof *last + capacity);
    if (last != NULL) {
        window->spare = reuses ? NULL : window->spare;
        *last = (chunk){.capacity = capacity};
        zab_list_append(&window->chunks, &last->link);
        window->bytes += capacity;
    }
    return last;
}

void zab_window_add(zab_history_window *window, zab_store *store, zab_event_type type,
                    const zab_znode *node, const zab_stat *stat, zab_bytes value)
{
    if (window->bytes > window->bytes_max + ZAB_EVENT_BYTES_MAX) {
        window->overflowed = true;
        return;
    }
    size_t path_size = zab_path_size(node);
    chunk *last = make_room(window, store->env, span(path_size, value.size));
    if (last == NULL) {
        window->failed = true;
        return;
    }
    zab_past *past = (void *)(last->bytes + last->used);
    past->zxid = last->last = store->zxid;
    past->acl = (node->acl->anyone & ZAB_MAY_READ) == 0 ? node->acl : NULL;
    past->stat = *stat;
    past->size = (uint32_t)value.size;
    past->path_size = (uint16_t)path_size;
    past->type = (uint8_t)type;
    past->null = value.data == NULL;
    zab_buf rest = zab_buf_over(past + 1, path_size + 1 + value.size);
    zab_put_path(&rest, node);
    zab_put_u8(&rest, '\0');
    zab_put_raw(&rest, value.data, value.data != NULL ? value.size : 0);
    last->used += span(path_size, value.size);
    if (past->acl != NULL) {
        /* A long ACL that nothing else keeps alive counts too. */
        window->bytes += past->acl->size;
        past->acl->users++;
        last->has_acls = true;
    }
}

void zab_window_trim(zab_history_window *window, zab_store *store, size_t bytes_max)
{
    while (window->bytes > bytes_max) {
        chunk *oldest = chunk_at(zab_list_shift(&window->chunks));
        for (size_t at = 0; oldest->has_acls && at < oldest->used;) {
            const zab_past *past = (const void *)(oldest->bytes + at);
            window->bytes -= past->acl != NULL ? past->acl->size : 0;
            zab_acl_release(&store->acls, past->acl);
            at += span(past->path_size, past->size);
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
    cursor->offset += span(past->path_size, past->size);
    return past;
}
