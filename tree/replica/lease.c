/* A replica's end of the lease by which its sessions live. expiry.c has the leader's.
 *
 * The replica tells the leader when it last knew each holder to be alive, and the leader answers
 * with the sessions that it will keep for a time-out from then. The answer comes only after a
 * quorum round, so any successor of that leader starts its timers later still. Neither message
 * waits for a disk, and an answer holds whenever it arrives, since it says what it is for.
 *
 * A replica vouches only while it can serve. One that gets no answers, or that trails the leader
 * for long, lets its sessions go, and their holders may carry on elsewhere. */
#include "tree/replica/replica.h"

#include <inttypes.h>

enum {
    SILENCE_MAX_US = 1000000, /* between messages to the leader, and before asking again */
    SPACING_US = 5000,        /* so that many sessions share a message and a quorum round */
    /* A replica may trail the leader by half a time-out, or by this many of a quorum's writes if
     * that is longer. */
    TRAILING_WRITES = 8,
    FIRST_RETRY_US = 50000,
    WARNING_PERIOD_US = 10000000,
    MESSAGE_BYTES = ZAB_SEND_MAX - sizeof(zab_renewed)
};

/* Returns the handle with the shortest time-out, or NULL if there is none. */
static const zab_handle *shortest_handle(const zab_tree *tree)
{
    return ZAB_MAP_ITEM(zab_map_first(&tree->by_timeout), zab_handle, by_timeout);
}

/* For how long the replica may trail the leader before it stops vouching for this handle. */
static uint64_t grace_us(const zab_handle *handle)
{
    uint64_t writes_ms = (uint64_t)TRAILING_WRITES * handle->tree->lease.quorum_write_ms;
    return 1000 * zab_max(handle->terms.timeout_ms / 2, writes_ms);
}

/* Returns the time up to which the replica counts as having kept up with the leader: ZAB_NEVER once
 * it has reached the goal that follow_goal set, and until then the end of its grace. */
static uint64_t current_until_us(const zab_handle *handle)
{
    const zab_lease *lease = &handle->tree->lease;
    if (handle->tree->store.zxid >= lease->goal) {
        return ZAB_NEVER;
    }
    return lease->goal_since_us + grace_us(handle);
}

uint64_t zab_lease_lapse_us(const zab_handle *handle)
{
    const zab_lease *lease = &handle->tree->lease;
    if (!lease->answered || handle->tree->halted || zab_handle_is_stranded(handle)) {
        return 0;
    }
    return zab_min(lease->answered_us, current_until_us(handle)) + zab_handle_patience_us(handle);
}

bool zab_lease_has_trailed(const zab_handle *handle)
{
    return handle->fence == handle->forsaken_fence ||
           handle->tree->lease.trailed_us > grace_us(handle);
}

/* Returns when the holder was last known to be alive. A host's session is held by this very
 * process, which is alive now. A client is known to be alive only when it sends a request. A
 * replica that has fallen behind reports nothing later than that moment. */
static uint64_t alive_us(const zab_handle *handle, uint64_t now_us)
{
    return zab_min(handle->client ? handle->active_us : now_us, current_until_us(handle));
}

/* Whether the leader's last answer is recent enough to go on renewing the session. A session in
 * doubt needs a quarter of its time-out to spare. An answer that is about to lapse would end the
 * doubt only for a moment, and to renew on such answers would keep for ever a session that its
 * holder cannot use. */
static bool has_fresh_answer(const zab_handle *handle, uint64_t now_us)
{
    bool in_doubt = handle->life.state == ZAB_LIFE_IN_DOUBT;
    uint64_t margin_us = in_doubt ? 2 * zab_handle_renewal_interval_us(handle) : 0;
    return now_us + margin_us < zab_lease_lapse_us(handle);
}

uint64_t zab_lease_follow(zab_handle *handle, uint64_t now_us)
{
    zab_lease *lease = &handle->tree->lease;
    bool is_fresh = has_fresh_answer(handle, now_us);
    /* A session that lapses because the replica trails is given up for good. A replica that cannot
     * keep up still catches up now and then, and must not keep the session alive in those moments.
     * It may also lose its leader just after a goal that it reached late, so that one counts too.
     */
    bool saw_it = handle->fence <= lease->goal; /* else the trailing may be long past */
    if (!is_fresh && saw_it &&
        zab_max(lease->trailed_us, lease->trailed_before_us) > grace_us(handle)) {
        handle->forsaken_fence = handle->fence;
        /* Its renewal may have been waiting for a leader. */
        zab_list_set(&lease->due, &handle->in_due, false);
    }
    bool lapsed = !is_fresh || (handle->fence != 0 && handle->fence == handle->forsaken_fence);
    zab_list_set(&lease->lapsed, &handle->in_lapsed, lapsed && !handle->life.read_only);
    bool has_holder = handle->life.state != ZAB_LIFE_RELEASED &&
                      (!handle->client || handle->life.state != ZAB_LIFE_IN_DOUBT);
    bool has_news = !handle->client || handle->active_us > handle->vouched_us;
    if (lapsed || !has_holder || !has_news || handle->fence == 0 || handle->closing) {
        return ZAB_NEVER;
    }
    if (now_us < handle->renewal_due_us) {
        return handle->renewal_due_us;
    }
    zab_list_set(&lease->due, &handle->in_due, true);
    return ZAB_NEVER;
}

/* Adds the sessions that are due, as many as fit. The rest stay for the next message. */
static void put_due_sessions(zab_tree *tree, zab_buf *out, uint64_t now_us)
{
    zab_handle *handle;
    while (out->size < MESSAGE_BYTES &&
           (handle = ZAB_ITEM(zab_list_shift(&tree->lease.due), zab_handle, in_due)) != NULL) {
        uint64_t age_us = now_us - zab_min(alive_us(handle, now_us), now_us);
        zab_put_renewed(out,
                        &(zab_renewed){.session = handle->id,
                                       .fence = handle->fence,
                                       .age_ms = (uint32_t)zab_min(age_us / 1000, UINT32_MAX)});
        handle->renewal_due_us =
            now_us + zab_min(zab_handle_renewal_interval_us(handle), SILENCE_MAX_US);
        zab_handle_schedule(handle);
    }
}

/* Makes every session due at once. A new leader drops the renewals that arrive before its own disk
 * has let it take office. So this is repeated until that leader answers, and the wait doubles each
 * time. */
static void renew_all(zab_tree *tree, uint64_t now_us)
{
    zab_lease *lease = &tree->lease;
    lease->sent = false;
    lease->retry_us = now_us + zab_max(FIRST_RETRY_US, now_us - lease->begun_us);
    for (zab_handle *handle = NULL; (handle = zab_tree_next_handle(tree, handle)) != NULL;) {
        handle->renewal_due_us = 0;
        zab_handle_schedule(handle);
    }
}

/* Sends the next message to the leader, if it is time. One goes out even when no session is due,
 * since the answer shows that the leader is there, and how much it has applied. */
uint64_t zab_lease_renew(zab_tree *tree, uint64_t now_us)
{
    zab_lease *lease = &tree->lease;
    const zab_handle *shortest = shortest_handle(tree);
    if (shortest == NULL || !tree->has_leader) {
        return ZAB_NEVER;
    }
    if (now_us >= lease->retry_us) {
        renew_all(tree, now_us);
        return now_us;
    }
    uint64_t silence_us = zab_min(zab_handle_renewal_interval_us(shortest), SILENCE_MAX_US);
    uint64_t due_us = lease->sent_us + (lease->due.first != NULL ? SPACING_US : silence_us);
    if (lease->sent && now_us < due_us) {
        return zab_min(due_us, lease->retry_us);
    }
    lease->sent = true;
    lease->sent_us = now_us;
    zab_buf *out = &tree->payload;
    zab_buf_rewind(out, 0);
    zab_put_renewal(out, &(zab_renewal){.token = tree->token, .sent_us = now_us});
    put_due_sessions(tree, out, now_us);
    if (!out->failed) { /* without memory, the message counts as lost */
        (void)zab_broadcast_send(tree->broadcast, 0, out->data, out->size);
    }
    return zab_min(now_us + (lease->due.first != NULL ? SPACING_US : silence_us), lease->retry_us);
}

void zab_lease_restart(zab_tree *tree)
{
    tree->lease.begun_us = zab_now_us(&tree->env);
    renew_all(tree, tree->lease.begun_us);
}

/* Records that the leader will keep a session, unless the handle has lost that session since it
 * asked. */
static void take_granted(zab_tree *tree, const zab_renewed *granted, uint64_t sent_us)
{
    const zab_session_record *session = zab_store_session(&tree->store, granted->session);
    zab_handle *handle = session != NULL ? zab_tree_holder_of(tree, session) : NULL;
    if (handle == NULL || handle->fence != granted->fence) {
        return;
    }
    uint64_t age_us = zab_min(UINT64_C(1000) * granted->age_ms, sent_us);
    handle->vouched_us = zab_max(handle->vouched_us, sent_us - age_us);
    handle->renewal_due_us =
        zab_max(handle->renewal_due_us, sent_us + zab_handle_renewal_interval_us(handle));
    zab_handle_schedule(handle);
}

/* Measures whether the replica keeps up. The goal is a zxid that the leader had applied. Once the
 * replica has applied it too, the leader's latest becomes the next goal. Until then the replica
 * trails, and it warns when that starts to cost sessions. */
static void follow_goal(zab_tree *tree, zab_zxid leader_applied)
{
    zab_lease *lease = &tree->lease;
    uint64_t now_us = zab_now_us(&tree->env);
    if (tree->store.zxid >= lease->goal) {
        lease->goal = leader_applied;
        lease->goal_since_us = now_us;
        lease->trailed_before_us = lease->trailed_us;
        lease->trailed_us = 0;
        return;
    }
    lease->trailed_us = now_us - lease->goal_since_us;
    const zab_handle *shortest = shortest_handle(tree);
    if (shortest != NULL && now_us >= zab_max(current_until_us(shortest), lease->quiet_until_us)) {
        lease->quiet_until_us = now_us + WARNING_PERIOD_US;
        zab_log(&tree->env, ZAB_LOG_WARNING,
                "this member is %" PRIu64 " ms behind the leader, and is letting go of its "
                "sessions; look at its disk and its link",
                (now_us - lease->goal_since_us) / 1000);
    }
}

void zab_lease_take_grant(zab_tree *tree, const zab_renewal *grant, zab_reader sessions)
{
    zab_lease *lease = &tree->lease;
    if (grant->token != tree->token) {
        return; /* this answers an earlier run of this member */
    }
    lease->retry_us = ZAB_NEVER;
    lease->answered = true;
    lease->answered_us = grant->sent_us;
    lease->leader_logged = grant->logged;
    lease->quorum_write_ms = grant->quorum_write_ms;
    follow_goal(tree, grant->applied);
    for (zab_renewed granted; zab_get_renewed(&sessions, &granted);) {
        take_granted(tree, &granted, grant->sent_us);
    }
    for (zab_link *link; (link = zab_list_shift(&lease->lapsed)) != NULL;) {
        zab_handle_schedule(ZAB_ITEM(link, zab_handle, in_lapsed));
    }
}
