/* The tree's set of handles. The store names a session's owner by this run's token and a ticket,
 * and no ticket is given twice, so a session is never taken for that of another handle. */
#include "tree/replica/replica.h"

#include "tree/store/trust.h"

void zab_handle_schedule(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    zab_list_set(&tree->runnable, &handle->runnable, true);
    if (!tree->tick_coming && !tree->closing) {
        tree->tick_coming = true;
        zab_broadcast_wake(tree->broadcast);
    }
}

zab_handle *zab_tree_next_handle(const zab_tree *tree, const zab_handle *handle)
{
    zab_map_link *link = handle != NULL ? zab_numbered_after(&tree->by_ticket, &handle->by_ticket)
                                        : zab_map_first(&tree->by_ticket);
    return ZAB_MAP_ITEM(link, zab_handle, by_ticket);
}

zab_handle *zab_tree_holder_of(const zab_tree *tree, const zab_session_record *session)
{
    if (session->terms.owner != tree->token) {
        return NULL;
    }
    return ZAB_MAP_ITEM(zab_numbered_find(&tree->by_ticket, session->terms.ticket, 0), zab_handle,
                        by_ticket);
}

uint32_t zab_tree_member_of(const zab_tree *tree, const zab_session_record *session)
{
    bool was_imported = session->terms.owner == 0;
    for (size_t i = 0; !was_imported && i < ZAB_MEMBERS_MAX && tree->member_ids[i] != 0; i++) {
        if (zab_token_is_of(session->terms.owner, tree->member_ids[i])) {
            return tree->member_ids[i];
        }
    }
    return 0;
}

/* Call this only after zab_handle_release, once its watches have been freed. */
void zab_handle_free(zab_handle *handle)
{
    zab_tree *tree = handle->tree;
    zab_numbered_remove(&tree->by_ticket, &handle->by_ticket);
    zab_numbered_remove(&tree->by_timeout, &handle->by_timeout);
    zab_timer_set(&tree->by_due, &handle->by_due, ZAB_NEVER);
    zab_list_set(&tree->runnable, &handle->runnable, false);
    zab_list_set(&tree->blocked, &handle->blocked, false);
    zab_list_set(&tree->lease.due, &handle->in_due, false);
    zab_list_set(&tree->lease.lapsed, &handle->in_lapsed, false);
    zab_buf_free(&handle->identities);
    zab_buf_free(&handle->holders.ended);
    zab_free(&tree->env, handle);
}
