/* Keeps a client from everything but authentication until it has an id of a required scheme, and
 * words the replies of SASL.
 *
 * Until then the client has one small request open at a time, for 10 s in all. It is told no zxid
 * and can set no watch. Anything else that it sends, even a ping, ends the connection. */
#include "net/zookeeper/server/listener.h"

#include "tree/session/path.h"
#include "tree/session/sasl.h"
#include "tree/session/session.h"
#include "zab/base/names.h"

#include <stdio.h>

enum { CREDENTIAL_FRAME_MAX = 16 << 10, AUTHENTICATION_US = 10000000 };

int zab_access_configure(zab_listener *listener, const char *schemes, zab_reason *why)
{
    if (schemes == NULL) {
        return ZAB_OK;
    }
    if (strlen(schemes) >= sizeof listener->required_schemes) {
        return ZAB_FAIL(why, ZAB_EINVAL, "`required_schemes` is too long");
    }
    memcpy(listener->required_schemes, schemes, strlen(schemes) + 1);
    size_t count = 0;
    for (zab_bytes name; zab_names_next(&schemes, &name); count++) {
        char text[sizeof listener->required_schemes];
        (void)snprintf(text, sizeof text, "%.*s", (int)name.size, (const char *)name.data);
        if (!zab_tree_has_scheme(listener->tree, text)) {
            return ZAB_FAIL(why, ZAB_EINVAL,
                            "the scheme \"%s\" is required, but no client can prove it here", text);
        }
    }
    return count > 0 ? ZAB_OK : ZAB_FAIL(why, ZAB_EINVAL, "`required_schemes` names no scheme");
}

/* An id may have come with the last reply, or with the connection itself. */
static void review(zab_connection *connection)
{
    zab_session *session = connection->session;
    if (connection->access.is_pending && session != NULL) {
        connection->access.is_pending =
            !session->server_ops->has_id_of(session, connection->listener->required_schemes);
    }
}

static void record_refusal(zab_connection *connection, const char *reason)
{
    zab_audit_record record = {.operation = "auth",
                               .error = ZAB_EAUTHFAILED,
                               .argument = zab_text(connection->listener->required_schemes),
                               .reason = reason};
    connection->session->server_ops->audit(connection->session, &record);
}

static void refuse(zab_connection *connection, int32_t xid, const char *reason)
{
    record_refusal(connection, reason);
    zab_ticket ticket = {.header = {.xid = xid,
                                    .opcode = ZAB_WIRE_PING, /* whose reply has no body */
                                    .refusal = ZAB_WIRE_EAUTH_REQUIRED,
                                    .last = true},
                         .received_us = zab_listener_now_us(connection->listener)};
    zab_requests_reply(connection, &ticket, &(zab_result){.type = ZAB_PING});
}

bool zab_access_admits(zab_connection *connection, zab_bytes input)
{
    review(connection);
    if (!connection->access.is_pending) {
        return true;
    }
    if (connection->phase != ZAB_CONNECTION_SERVING || connection->tickets.size > 0) {
        connection->stalled = true;
        return false;
    }
    zab_reader in = zab_reader_of(input);
    uint32_t size = zab_get_u32(&in);
    int32_t xid = (int32_t)zab_get_u32(&in);
    int32_t opcode = (int32_t)zab_get_u32(&in);
    if (in.failed) {
        return false;
    }
    if (!zab_wire_is_credential(opcode)) {
        refuse(connection, xid, "authentication is required, and the client has none that counts");
        return false;
    }
    if (size > CREDENTIAL_FRAME_MAX) {
        refuse(connection, xid, "the credential is over 16 KiB");
        return false;
    }
    return true;
}

void zab_access_serve(zab_connection *connection, uint64_t now_us)
{
    review(connection);
    if (!connection->access.is_pending || connection->phase != ZAB_CONNECTION_SERVING) {
        return;
    }
    if (connection->access.deadline_us == 0) {
        connection->access.deadline_us = now_us + AUTHENTICATION_US;
    } else if (now_us >= connection->access.deadline_us) {
        record_refusal(connection, "authentication is required, and none came in 10 s");
        zab_connection_drop(connection, NULL);
    }
}

/* A server with no SASL answers with no token, from which the Java client learns that. Another
 * client may ask again for ever, so it gets that answer only once. */
void zab_access_finish_sasl(zab_connection *connection, const zab_ticket *ticket,
                            const zab_result *result)
{
    zab_ticket reply = *ticket;
    bool is_first_notice = result->error == ZAB_EUNSUPPORTED && !connection->access.knows_no_sasl;
    connection->access.knows_no_sasl |= is_first_notice;
    if (result->error != ZAB_OK && !is_first_notice) {
        bool is_required =
            zab_names_have(connection->listener->required_schemes, zab_text(ZAB_SASL_SCHEME));
        reply.header.refusal = is_required ? ZAB_WIRE_EAUTH_REQUIRED : ZAB_EAUTHFAILED;
        reply.header.last = true;
    }
    zab_requests_reply(connection, &reply,
                       &(zab_result){.type = ZAB_AUTH, .data = result->data, .size = result->size});
}
