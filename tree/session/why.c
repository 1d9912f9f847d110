/* The reasons for a session's ZAB_EINVAL. They are static strings, so the session keeps the last in
 * one atomic pointer, and the host can hold it for as long as it likes. */
#include "tree/session/path.h"
#include "tree/session/session.h"

void zab_session_explain(zab_session *session, const char *reason)
{
    if (session == NULL) {
        return;
    }
    session->why = reason;
    if (!session->is_quiet) {
        (void)zab_refuse(session->env, reason);
    }
}

const char *zab_session_why(zab_session *session)
{
    if (session == NULL) {
        return "the session is NULL; if it failed to open, the env's log has the reason";
    }
    const char *why = session->why;
    return why != NULL ? why : "";
}

/* Neither the log nor the wire carries a reason, but each type of operation has few. */
static const char *reason_for(const zab_result *result)
{
    for (size_t i = 0; i < result->result_count; i++) {
        if (result->results[i].error == ZAB_EINVAL) {
            return reason_for(&result->results[i]);
        }
    }
    switch (result->type) {
    case ZAB_CREATE:
        return "a create has a bad path, or ZAB_WITH_VALUES with no ZAB_ADD before "
               "it: " ZAB_BAD_PATH;
    case ZAB_DELETE:
        return "a delete has a bad path, or that of a built-in znode: " ZAB_BAD_PATH;
    case ZAB_ADD:
        return "ZAB_ADD needs a valid path, and a value that is empty or has ZAB_COUNTER_SIZE "
               "bytes";
    case ZAB_COMMAND:
        return "the machine refused the command";
    case ZAB_ADMIN:
        return "the server refused the command; the result's `data` says why";
    default:
        return "the server refused the request, most likely for its path: " ZAB_BAD_PATH;
    }
}

void zab_session_explain_result(zab_session *session, const zab_result *result)
{
    zab_session_explain(session, reason_for(result));
}

/* It may be meant, and no byte behind the pointer may be read to find out. So it is no error. */
void zab_session_note_data(zab_session *session, zab_bytes data)
{
    bool lacks_size = data.data != NULL && data.size == 0;
    if (lacks_size && !session->is_quiet && !atomic_exchange(&session->has_warned_of_size, true)) {
        zab_log(session->env, ZAB_LOG_WARNING,
                "`data` is set and its `size` is 0, so the value is empty; was `size` left out? "
                "This session will not warn again");
    }
}

int zab_session_check_path(zab_session *session, const char *path)
{
    int error = zab_path_check(zab_text(path));
    return error == ZAB_EINVAL ? zab_session_refuse(session, ZAB_BAD_PATH) : error;
}
