/* The leader's end of the lease by which sessions live: it alone times them, and expires them.
 *
 * A session expires a little over its time-out after its holder was last known to be alive. Only a
 * report of that delays it, so a silent holder frees what it held whatever state its replica is in.
 * A new leader cannot know what the last one granted, and starts every timer afresh. */
#include "tree/replica/replica.h"

#include "tree/store/trust.h"

/* When a session expires, in thousandths of its time-out. A replica reports a holder only once in
 * each eighth of the time-out, so one eighth more gives the holder a whole time-out after its last
 * request. */
enum { EXPIRY_AFTER = 1125 };

static uint64_t lifetime_us(const zab_session_record *session)
{
    return (uint64_t)EXPIRY_AFTER * session->terms.timeout_ms;
}

void zab_expiry_start(zab_tree *tree, zab_session_record *session)
{
    if (tree->leading_epoch != 0) {
        session->expiry_us = zab_now_us(&tree->env) + lifetime_us(session);
        session->timer = (zab_numbered){.number = session->expiry_us, .tie = session->id.number};
        zab_numbered_insert(&tree->expiries, &session->timer);
    }
}

void zab_expiry_stop(zab_tree *tree, zab_session_record *session)
{
    if (tree->leading_epoch != 0) {
        zab_timer_set(&tree->expiries, &session->timer, ZAB_NEVER);
    }
}

void zab_expiry_restart_all(zab_tree *tree)
{
    tree->expiries = (zab_map){0};
    zab_session_record *session = NULL;
    while (tree->leading_epoch != 0 &&
           (session = zab_store_next_session(&tree->store, session)) != NULL) {
        zab_expiry_start(tree, session);
    }
}

/* Extends a session, and returns whether it will last as asked. One that has ended or moved is
 * refused. So is one that has no timer, which means that its expiry has been proposed. Only
 * the member that serves a session can vouch for its holder. */
static bool renew(zab_tree *tree, uint32_t from, const zab_renewed *asked, uint64_t now_us)
{
    if (asked->fence > tree->store.zxid) {
        /* The attach has yet to be applied here. It will start the timer, later than now. */
        return true;
    }
    zab_session_record *session = zab_store_session(&tree->store, asked->session);
    if (session == NULL || session->fence != asked->fence || session->timer.number == ZAB_NEVER) {
        return false;
    }
    if (!zab_token_is_of(session->terms.owner, from)) {
        return false;
    }
    uint64_t age_us = zab_min(UINT64_C(1000) * asked->age_ms, lifetime_us(session));
    session->expiry_us = zab_max(session->expiry_us, now_us + lifetime_us(session) - age_us);
    return true;
}

/* Answers a renewal with the sessions that this leader will keep. A failure to send needs no
 * handling, since a replica that gets no answer asks again. */
void zab_expiry_take_renewal(zab_tree *tree, uint32_t from, zab_renewal renewal,
                             zab_reader sessions)
{
    if (tree->leading_epoch == 0) {
        return;
    }
    zab_status status;
    zab_broadcast_status(tree->broadcast, &status);
    renewal.granted = true;
    renewal.applied = tree->store.zxid;
    renewal.logged = status.logged;
    renewal.quorum_write_ms = status.quorum_write_ms;
    zab_buf *answer = &tree->payload;
    zab_buf_rewind(answer, 0);
    zab_put_renewal(answer, &renewal);
    uint64_t now_us = zab_now_us(&tree->env);
    for (zab_renewed asked; zab_get_renewed(&sessions, &asked);) {
        if (renew(tree, from, &asked, now_us)) {
            zab_put_renewed(answer, &asked);
        }
    }
    if (!answer->failed) {
        (void)zab_broadcast_send(tree->broadcast, from, answer->data, answer->size);
    }
}

/* The proposal is bound to this epoch. It must not commit through a later leader, which may have
 * renewed the session. */
static int propose_expiry(zab_tree *tree, const zab_session_record *session)
{
    zab_request close = {.kind = ZAB_REQUEST_CLOSE,
                         .session = session->id.number,
                         .fence = session->fence,
                         .expired = true};
    return zab_tree_propose(tree, &close, (zab_bytes){0}, tree->leading_epoch, NULL, tree);
}

/* Proposes to close the sessions whose time is up. To be cheap, a renewal moves only `expiry_us`
 * and not the timer. So a timer may fire early, and is then set again. */
uint64_t zab_expiry_run(zab_tree *tree, uint64_t now_us)
{
    for (;;) {
        uint64_t due_us = zab_timer_next(&tree->expiries);
        if (now_us < due_us || zab_tree_tick_is_over(tree)) {
            return due_us;
        }
        zab_session_record *first =
            ZAB_MAP_ITEM(zab_map_first(&tree->expiries), zab_session_record, timer);
        bool renewed = now_us < first->expiry_us;
        if (!renewed && propose_expiry(tree, first) != ZAB_OK) {
            return now_us + ZAB_TREE_RETRY_US;
        }
        zab_timer_set(&tree->expiries, &first->timer, renewed ? first->expiry_us : ZAB_NEVER);
    }
}
