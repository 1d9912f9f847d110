/* Looks into a member's store, past its sessions and their order. */
#include "test/sim/clients.h"

#include "tree/replica/replica.h"
#include "tree/store/parts.h"

bool peek_znode(const sim_member *m, const char *path, zab_stat *stat, zab_bytes *value)
{
    const zab_znode *node = zab_store_find(&m->tree->store, zab_text(path));
    if (node != NULL) {
        *stat = zab_znode_stat(node);
        *value = zab_znode_value(node);
    }
    return node != NULL;
}

bool peek_session(const sim_member *m, uint64_t id)
{
    return zab_store_session(&m->tree->store, id) != NULL;
}

bool peek_may_read(const sim_member *m, const char *path, const char *user)
{
    const zab_znode *node = zab_store_find(&m->tree->store, zab_text(path));
    if (node == NULL) {
        return false;
    }
    zab_buf scratch = {.env = &m->sim->env};
    const zab_acl *acl = zab_acl_show(node->acl, true, &scratch);
    bool may = false;
    for (size_t i = 0; i < node->acl->count; i++) {
        bool is_named =
            strcmp(acl[i].id, "anyone") == 0 || strcmp(acl[i].id, user != NULL ? user : "") == 0;
        may |= is_named && (acl[i].permissions & ZAB_MAY_READ) != 0;
    }
    zab_buf_free(&scratch);
    return may;
}

int peek_submit_blocking(const actor *h, const zab_op *op, zab_done_fn *done, void *arg)
{
    zab_broadcast *broadcast = h->member->broadcast;
    zab_submission submission = {.op = op,
                                 .bytes = ZAB_OP_OVERHEAD + strlen(op->path),
                                 .done = done,
                                 .arg = arg,
                                 .blocking = true};
    pthread_t driver = broadcast->context.shared.driver;
    broadcast->context.shared.driver = (pthread_t){0};
    int error = h->session->ops->submit(h->session, &submission);
    broadcast->context.shared.driver = driver;
    return error;
}

bool peek_is_expiry(const sim *s, const zab_entry *entry)
{
    zab_buf scratch = {.env = &s->env};
    zab_request parsed = {0};
    (void)zab_parse_request(entry, &scratch, &parsed);
    zab_buf_free(&scratch);
    return parsed.kind == ZAB_REQUEST_CLOSE && parsed.expired;
}

void peek_set_piece_bytes(sim_member *m, size_t bytes)
{
    m->tree->store.piece_bytes = bytes;
}

/* As a bug in applying would: the digest follows the wrong state. */
void peek_spoil(sim_member *m)
{
    zab_store *store = &m->tree->store;
    store->digest -= zab_digest_of_znode(store->root);
    store->root->version++;
    store->digest += zab_digest_of_znode(store->root);
}

uint64_t peek_digest(sim_member *m)
{
    return zab_store_digest(&m->tree->store);
}

bool peek_has_trailed(const sim_member *m)
{
    return m->tree->lease.quiet_until_us != 0;
}

uint64_t peek_count_existing(const sim_member *m, const char *const *paths, size_t path_count)
{
    uint64_t count = 0;
    zab_stat stat;
    zab_bytes value;
    for (size_t i = 0; i < path_count; i++) {
        count += peek_znode(m, paths[i], &stat, &value);
    }
    return count;
}
