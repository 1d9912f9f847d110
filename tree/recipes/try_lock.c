/* zab_try_lock: a claim with `no_wait`, a wait for its verdict, and a release if it has failed. */
#include "tree/session/session.h"

#include <zab/claim.h>

int zab_try_lock(zab_session *session, const char *path, zab_claim **claim)
{
    if (claim != NULL) {
        *claim = NULL;
    }
    if (session == NULL || claim == NULL) {
        return zab_session_refuse(session, "`claim` is NULL");
    }
    zab_session_info info;
    zab_session_get_info(session, &info);
    if (info.is_driver) {
        return ZAB_EDEADLOCK;
    }
    uint32_t timeout_ms = session->call_timeout_ms; /* the session may be gone after a wait */
    zab_claim_options options = {
        .size = sizeof options, .kind = ZAB_CLAIM_LOCK, .path = path, .no_wait = true};
    int error = zab_claim_start(session, &options, claim);
    if (error != ZAB_OK || (error = zab_claim_wait(*claim, timeout_ms, NULL)) == ZAB_OK) {
        return error;
    }
    if (error == ZAB_ETAKEN) {
        /* If it lost a race, it has a znode in the line, on which the next try would fail. */
        (void)zab_claim_release_wait(*claim, timeout_ms != 0 ? timeout_ms : info.timeout_ms);
    } else {
        (void)zab_claim_release(*claim, NULL);
    }
    *claim = NULL;
    return error;
}
