/* Both ends of the lease by which sessions live.
 *
 * A replica with sessions sends its token to the leader, then passes a barrier. The leader expires
 * a session only a whole time-out after it last heard the owner's token, and a barrier waits for
 * every expiry proposed before it. So when a barrier passes under one leader, no session that is
 * still here can expire until a time-out after the token was sent. */
#include "tree/replica/replica.h"

enum { ROUNDS_PER_TIMEOUT = 8, ROUND_INTERVAL_MAX_US = 1000000 };

static uint64_t round_interval_us(uint32_t timeout_ms)
{
    return zab_min(UINT64_C(1000) * timeout_ms / ROUNDS_PER_TIMEOUT, ROUND_INTERVAL_MAX_US);
}

/* The owner may have served its clients for one more interval after it was last heard, and they are
 * due a whole time-out in which to move. */
static uint64_t expiry_us(const zab_owner *owner, uint32_t timeout_ms)
{
    return owner->heard_us + round_interval_us(timeout_ms) + UINT64_C(1000) * timeout_ms;
}

static zab_owner *next_owner(const zab_store *store, const zab_owner *owner)
{
    zab_map_link *link = owner != NULL ? zab_numbered_after(&store->owners, &owner->token)
                                       : zab_map_first(&store->owners);
    return ZAB_MAP_ITEM(link, zab_owner, token);
}

void zab_lease_on_status(zab_tree *tree, const zab_status *status)
{
    tree->has_leader = status->leader != 0;
    tree->role_since_us = zab_now_us(&tree->env);
    tree->lease.spoiled = true;
    tree->leading_epoch = status->role == ZAB_LEADING ? status->epoch : 0;
    if (tree->leading_epoch != 0) {
        /* An earlier leader may have heard from any of them a moment ago. */
        uint64_t now_us = tree->role_since_us;
        for (zab_owner *owner = NULL; (owner = next_owner(&tree->store, owner)) != NULL;) {
            owner->heard_us = now_us;
        }
        tree->sweep_due_us = now_us;
    }
}

void zab_lease_on_message(zab_tree *tree, zab_bytes message)
{
    zab_reader reader = zab_reader_of(message);
    zab_owner *owner = zab_store_owner(&tree->store, zab_get_u64(&reader));
    if (owner != NULL && zab_reader_done(&reader)) {
        owner->heard_us = zab_now_us(&tree->env);
    }
}

void zab_lease_on_attach(zab_tree *tree, zab_session_record *session)
{
    session->owner->heard_us = zab_now_us(&tree->env);
    uint64_t due_us = expiry_us(session->owner, session->terms.timeout_ms);
    tree->sweep_due_us = zab_min(tree->sweep_due_us, due_us);
}

static void end_round(void *arg, int error, zab_zxid zxid)
{
    zab_tree *tree = arg;
    zab_lease *lease = &tree->lease;
    pthread_mutex_lock(&tree->lock);
    lease->open = false;
    if (error == ZAB_OK && !lease->spoiled) {
        lease->confirmed = lease->begun;
        lease->confirmed_us = lease->begun_us;
        lease->confirmed_zxid = zxid;
        for (zab_link *link = lease->handles.first; link != NULL; link = link->next) {
            zab_handle_schedule(ZAB_ITEM(link, zab_handle, on_lease));
        }
    }
    pthread_mutex_unlock(&tree->lock);
}

uint64_t zab_lease_renew(zab_tree *tree, uint64_t now_us)
{
    zab_lease *lease = &tree->lease;
    const zab_handle *shortest =
        ZAB_MAP_ITEM(zab_map_first(&tree->by_timeout), zab_handle, by_timeout);
    if (shortest == NULL || !tree->has_leader) {
        return ZAB_NEVER;
    }
    uint64_t interval_us = round_interval_us(shortest->terms.timeout_ms);
    uint64_t due_us = (lease->open ? lease->sent_us : lease->begun_us) + interval_us;
    if ((lease->open || !lease->spoiled) && now_us < due_us) {
        return due_us;
    }
    /* The token goes even while a round is held up, as by a dead holder of a read lease. */
    uint8_t token[sizeof tree->token];
    zab_store_u64(token, tree->token);
    if (zab_broadcast_send(tree->broadcast, 0, token, sizeof token) != ZAB_OK ||
        (!lease->open && zab_broadcast_barrier(tree->broadcast, end_round, tree) != ZAB_OK)) {
        return now_us + ZAB_TREE_RETRY_US;
    }
    lease->sent_us = now_us;
    if (lease->open) {
        return now_us + interval_us;
    }
    lease->begun++;
    lease->begun_us = now_us;
    lease->open = true;
    lease->spoiled = false;
    return now_us + interval_us;
}

/* Returns when the owner's next session would be due. */
static uint64_t expire_silent(zab_tree *tree, const zab_owner *owner, uint64_t now_us)
{
    uint64_t next_us = expiry_us(owner, owner->timeout_floor_ms);
    if (now_us < next_us) {
        return next_us;
    }
    next_us = ZAB_NEVER;
    for (zab_link *link = owner->sessions.first; link != NULL; link = link->next) {
        zab_session_record *session = ZAB_ITEM(link, zab_session_record, of_owner);
        uint64_t due_us = expiry_us(owner, session->terms.timeout_ms);
        if (session->expiring_epoch == tree->leading_epoch) {
            continue;
        }
        if (now_us < due_us) {
            next_us = zab_min(next_us, due_us);
            continue;
        }
        zab_request close = {.kind = ZAB_REQUEST_CLOSE,
                             .session = session->id.number,
                             .fence = session->fence,
                             .expired = true};
        if (zab_tree_propose(tree, &close, (zab_bytes){0}, tree->leading_epoch, NULL, NULL) !=
            ZAB_OK) {
            return now_us;
        }
        session->expiring_epoch = tree->leading_epoch;
    }
    return next_us;
}

uint64_t zab_lease_sweep(zab_tree *tree, uint64_t now_us)
{
    if (tree->leading_epoch == 0) {
        return ZAB_NEVER;
    }
    if (now_us >= tree->sweep_due_us) {
        uint64_t due_us = ZAB_NEVER;
        for (zab_owner *owner = NULL; (owner = next_owner(&tree->store, owner)) != NULL;) {
            due_us = zab_min(due_us, expire_silent(tree, owner, now_us));
        }
        tree->sweep_due_us = zab_max(due_us, now_us + ZAB_TREE_RETRY_US);
    }
    return tree->sweep_due_us;
}
