/* Writes a snapshot of one point in time while the tree goes on changing. A walk saves the znodes
 * in order, and one that is about to change is saved ahead of the walk. New ones count as saved.
 *
 * A snapshot is a head, then the sessions, then the znodes, each after its parent. No record is cut
 * between pieces. */
#include "tree/store/parts.h"

#include "zab/base/machine_kind.h"

enum { PIECE_VISITS = 16384, FIXED_BYTES = 96 };

_Static_assert(ZAB_TREE_PIECE_BYTES + FIXED_BYTES + 2 * ZAB_PATH_MAX + ZAB_DATA_MAX +
                       ZAB_ACL_BYTES_MAX <=
                   ZAB_PAYLOAD_MAX,
               "the largest record fits in a piece that is nearly full");

typedef struct pending_piece {
    zab_link link;
    zab_buf bytes;
} pending_piece;

static bool is_full(const zab_store *store, zab_link *link)
{
    return link != NULL && ZAB_ITEM(link, pending_piece, link)->bytes.size >= store->piece_bytes;
}

/* Where the next record goes, or NULL if memory runs out. */
static zab_buf *output(zab_store *store)
{
    zab_list *pieces = &store->saver.pieces;
    if (pieces->last == NULL || is_full(store, pieces->last)) {
        pending_piece *piece = zab_alloc(store->env, sizeof *piece);
        if (piece == NULL) {
            return NULL;
        }
        piece->bytes = (zab_buf){.env = store->env};
        zab_list_append(pieces, &piece->link);
    }
    return &ZAB_ITEM(pieces->last, pending_piece, link)->bytes;
}

static bool save_session(zab_store *store, const zab_session_record *session)
{
    zab_buf *out = output(store);
    if (out == NULL) {
        return false;
    }
    zab_put_u64(out, session->id.number);
    zab_put_u64(out, session->fence);
    zab_put_terms(out, &session->terms);
    zab_put_u8(out, (uint8_t)session->state);
    zab_cache_leases_save(out, session);
    return !out->failed;
}

static void put_numbers(zab_buf *out, const zab_znode *node)
{
    zab_stat stat = zab_znode_stat(node);
    zab_put_u8(out, node->kind);
    if (node->kind != ZAB_KIND_PERSISTENT) {
        zab_put_u64(out, stat.owner);
        zab_put_u64(out, node->kind == ZAB_KIND_EPHEMERAL ? node->ephemeral->delay_ms
                                                          : node->lapsing->ttl_ms);
    }
    zab_put_u64(out, stat.czxid);
    zab_put_u64(out, stat.mzxid);
    zab_put_u64(out, stat.pzxid);
    zab_put_u64(out, (uint64_t)stat.ctime_ms);
    zab_put_u64(out, (uint64_t)stat.mtime_ms);
    zab_put_u32(out, (uint32_t)stat.version);
    zab_put_u32(out, (uint32_t)stat.aversion);
    zab_put_u64(out, zab_znode_children(node)->created);
}

/* A null parent or ACL is that of the record before, which is `previous` if that is known. */
static bool save_znode(zab_store *store, zab_znode *node, const zab_znode *previous)
{
    zab_buf *out = output(store);
    if (out == NULL) {
        return false;
    }
    if (node->parent != NULL && (previous == NULL || previous->parent != node->parent)) {
        size_t start = zab_begin_sized(out);
        zab_put_path(out, node->parent);
        zab_end_sized(out, start);
    } else {
        zab_put_nullable(out, NULL, 0);
    }
    zab_bytes value = zab_znode_value(node);
    bool same_acl = previous != NULL && previous->acl == node->acl;
    zab_put_bytes(out, node->name, node->name_size);
    zab_put_nullable(out, value.data, value.size);
    zab_put_nullable(out, same_acl ? NULL : node->acl->bytes, node->acl->size);
    put_numbers(out, node);
    node->mark = store->saver.mark & ZAB_MARK_MASK;
    store->saver.unsaved--;
    /* Full pieces may pile up to the size of the tree, and must not take twice that. */
    if (is_full(store, store->saver.pieces.last)) {
        zab_buf_fit(out);
    }
    return !out->failed;
}

bool zab_store_preserve(zab_store *store, zab_znode *node)
{
    while (node->mark != store->saver.mark) {
        zab_znode *top = node;
        while (top->parent != NULL && top->parent->mark != store->saver.mark) {
            top = top->parent;
        }
        if (!save_znode(store, top, NULL)) {
            return false;
        }
    }
    return true;
}

/* Goes on until a piece is ready, or for a bounded time. */
static bool walk(zab_store *store)
{
    const zab_znode *previous = NULL;
    for (size_t i = 0;
         i < PIECE_VISITS && store->saver.unsaved > 0 && !is_full(store, store->saver.pieces.first);
         i++) {
        zab_znode *node = store->saver.next;
        store->saver.next = zab_znode_next(node);
        if (node->mark != store->saver.mark) {
            if (!save_znode(store, node, previous)) {
                return false;
            }
            previous = node;
        }
    }
    return true;
}

static void lend_piece(zab_store *store)
{
    pending_piece *piece = ZAB_ITEM(zab_list_shift(&store->saver.pieces), pending_piece, link);
    zab_buf_free(&store->saver.lent);
    if (piece != NULL) {
        store->saver.lent = piece->bytes;
        zab_free(store->env, piece);
    }
}

void zab_store_stop_saving(zab_store *store)
{
    while (store->saver.pieces.first != NULL) {
        lend_piece(store);
    }
    zab_buf_free(&store->saver.lent);
}

/* Takes a mark that no znode has. A snapshot that was given up leaves older marks behind, so after
 * many such in a row they run out, and only then is every znode visited here. */
static void take_new_mark(zab_store *store)
{
    uint8_t mark = (store->saver.mark + 1U) & ZAB_MARK_MASK;
    if (mark == store->saver.oldest_mark) {
        for (zab_znode *node = store->root; node != NULL; node = zab_znode_next(node)) {
            node->mark = store->saver.mark & ZAB_MARK_MASK;
        }
        store->saver.oldest_mark = store->saver.mark;
    }
    store->saver.mark = mark;
}

static bool begin(zab_store *store)
{
    zab_store_stop_saving(store);
    take_new_mark(store);
    store->saver.unsaved = store->znode_count;
    store->saver.next = store->root;
    zab_buf *out = output(store);
    if (out == NULL) {
        return false;
    }
    zab_put_u8(out, (uint8_t)zab_max(store->level, ZAB_LEVEL_FIRST));
    zab_put_u64(out, ZAB_MARK_OF_TREE);
    zab_put_u8(out, store->has_machine);
    zab_put_u64(out, store->zxid);
    zab_put_u64(out, store->session_count + store->remains_count);
    zab_put_u64(out, store->znode_count);
    bool saved = !out->failed;
    for (const zab_session_record *at = NULL;
         saved && (at = zab_store_next_session(store, at)) != NULL;) {
        saved = save_session(store, at);
    }
    for (const zab_session_record *at = NULL;
         saved && (at = zab_store_next_remains(store, at)) != NULL;) {
        saved = save_session(store, at);
    }
    return saved;
}

int zab_store_save(zab_store *store, zab_piece *piece)
{
    if ((piece->first && !begin(store)) || !walk(store)) {
        return ZAB_ENOMEM;
    }
    if (store->saver.unsaved == 0) {
        store->saver.next = NULL;
        store->saver.oldest_mark = store->saver.mark;
    }
    lend_piece(store);
    piece->data = store->saver.lent.data;
    piece->size = store->saver.lent.size;
    piece->last = store->saver.unsaved == 0 && store->saver.pieces.first == NULL;
    return ZAB_OK;
}
