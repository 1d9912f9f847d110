/* Logs and counts every expiry, with the session, its client and the cause.
 *
 * Each member does so as it applies the expiry, so the line is there whichever member an operator
 * looks at, and whichever has died. The client's address is replicated with the session. The cause
 * is not: only the member that served the session saw what became of its holder. The others can
 * tell only whether that member was there to vouch for it. */
#include "tree/replica/replica.h"

#include "tree/replica/audit_text.h"
#include "tree/store/trust.h"

#include <inttypes.h>

enum { LINE_BYTES = 1024, PATH_SHOWN_BYTES = 160, PATHS_SHOWN = 3 };

static const char *const causes[] = {
    [ZAB_FATE_UNKNOWN] = "nobody took it up on this member",
    [ZAB_FATE_SILENT] = "its client fell silent, with the connection still open",
    [ZAB_FATE_DISCONNECTED] = "its client's connection ended, and the client did not come back",
    [ZAB_FATE_DETACHED] = "the host let go of it without ending it",
    [ZAB_FATE_CUT_OFF] = "this member was paused, or out of touch with the leader",
    [ZAB_FATE_BEHIND] = "this member trailed the leader; look at its disk and its link"};

/* What would be to blame if the handle's session expired now. */
static zab_fate judge(const zab_handle *handle, bool is_leaving)
{
    const zab_tree *tree = handle->tree;
    uint64_t now_us = zab_now_us(&tree->env);
    if (zab_lease_has_trailed(handle)) {
        return ZAB_FATE_BEHIND;
    }
    if (!tree->has_leader || handle->life.state == ZAB_LIFE_IN_DOUBT ||
        now_us >= zab_lease_lapse_us(handle)) {
        return ZAB_FATE_CUT_OFF;
    }
    if (!handle->client) {
        return is_leaving ? ZAB_FATE_DETACHED : ZAB_FATE_CUT_OFF;
    }
    bool has_been_silent = now_us >= handle->active_us + zab_handle_patience_us(handle);
    if (has_been_silent) {
        return ZAB_FATE_SILENT;
    }
    /* A client that speaks to a member which vouches for it does not expire. */
    return is_leaving ? ZAB_FATE_DISCONNECTED : ZAB_FATE_CUT_OFF;
}

void zab_expiry_note_release(zab_handle *handle)
{
    zab_session_record *session = zab_store_session(&handle->tree->store, handle->id);
    if (session != NULL && session->fence == handle->fence) {
        session->fate = (uint8_t)judge(handle, true);
    }
}

static const char *find_own_cause(const zab_tree *tree, const zab_session_record *session)
{
    if (session->terms.owner != tree->token) {
        return "this member has restarted, and its client did not come back in time";
    }
    const zab_handle *handle = zab_tree_holder_of(tree, session);
    bool is_held = handle != NULL && handle->life.state != ZAB_LIFE_RELEASED;
    return causes[is_held ? judge(handle, false) : session->fate];
}

static void put_cause(zab_buf *out, const zab_tree *tree, const zab_session_record *session)
{
    zab_status status;
    zab_broadcast_status(tree->broadcast, &status);
    uint32_t member = zab_tree_member_of(tree, session);
    if (member == 0) {
        zab_put_format(out, ": no present member served it, and its client did not come back");
        return;
    }
    zab_put_format(out, " on member %" PRIu32 ": ", zab_member_number(member));
    if (member == status.id) {
        zab_put_format(out, "%s", find_own_cause(tree, session));
        return;
    }
    for (uint32_t i = 0; i < status.missing_count; i++) {
        if (status.missing_voters[i] == member) {
            zab_put_format(out, "that member is down, cut off or behind, and its client did not "
                                "move to another in time");
            return;
        }
    }
    zab_put_format(out, "that member passed on no sign of life from its client; its log says why");
}

typedef struct losses {
    zab_buf *out;
    zab_buf path;
    size_t count;
} losses;

static bool put_loss(void *arg, const zab_znode *node)
{
    losses *list = arg;
    zab_put_format(list->out, "%s", list->count == 0 ? "; it held " : " ");
    if (list->count++ == PATHS_SHOWN) {
        zab_put_format(list->out, "and more");
        return false;
    }
    zab_buf_rewind(&list->path, 0);
    zab_put_path(&list->path, node);
    zab_put_audited_text(list->out, zab_buf_bytes(&list->path), PATH_SHOWN_BYTES);
    return true;
}

static void log_expiry(const zab_tree *tree, const zab_session_record *session)
{
    char line[LINE_BYTES];
    char address[INET6_ADDRSTRLEN];
    zab_buf out = zab_buf_over(line, sizeof line - 1);
    zab_ip_show(zab_terms_address(&session->terms), address);
    zab_put_format(&out, "expired session 0x%" PRIx64 " (time-out %" PRIu32 " ms) of %s%s",
                   session->id.number, session->terms.timeout_ms,
                   address[0] != '\0' ? "client " : "a client with no address", address);
    put_cause(&out, tree, session);
    losses list = {.out = &out, .path.env = &tree->env};
    (void)zab_each_ephemeral(session, put_loss, &list);
    zab_buf_free(&list.path);
    line[out.size] = '\0';
    tree->env.log(tree->env.arg, list.count > 0 ? ZAB_LOG_WARNING : ZAB_LOG_INFO, line);
}

/* Until it has served, a replica replays what was logged before it started. */
void zab_expiry_report(zab_tree *tree, const zab_session_record *session)
{
    if (!tree->has_served) {
        return;
    }
    tree->expiry_count++;
    if (tree->env.log != NULL) {
        log_expiry(tree, session);
    }
}
