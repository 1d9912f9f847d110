/* Proves one credential on the link. Most take one request. That of the scheme "sasl" takes the two
 * of DIGEST-MD5, in which the password is not sent and the server must show that it knows it too.
 * The rest of the client sees one request and one reply for either kind. */
#include "net/zookeeper/client/session.h"

/* Reads back the frame of a ZAB_AUTH. Returns whether its scheme is "sasl". */
static bool get_sasl_credential(const zab_remote_request *request, zab_bytes *credential)
{
    zab_bytes scheme = zab_wire_get_credential(request->frame, request->frame_size, credential);
    return zab_compare_bytes(scheme, zab_text(ZAB_SASL_SCHEME)) == 0;
}

void zab_remote_proof_send(zab_remote_session *session, const zab_remote_request *request)
{
    zab_buf *out = &session->link.route.stream.out;
    zab_bytes credential;
    if (get_sasl_credential(request, &credential)) {
        zab_wire_put_sasl(out, zab_text(""));
    } else {
        zab_put_raw(out, request->frame, request->frame_size);
    }
    session->link.sasl_expected[0] = '\0';
}

/* Returns why it cannot, or NULL. */
static const char *respond(zab_remote_session *session, zab_bytes challenge, zab_bytes credential)
{
    char cnonce[ZAB_SASL_NONCE_SIZE + 1];
    if (zab_sasl_make_nonce(session->remote->env, cnonce) != ZAB_OK) {
        return "the source of randomness failed";
    }
    uint8_t memory[ZAB_SASL_TOKEN_MAX];
    zab_buf token = zab_buf_over(memory, sizeof memory);
    if (!zab_sasl_respond(challenge, credential, cnonce, &token, session->link.sasl_expected) ||
        token.failed) {
        return "its challenge is not one of DIGEST-MD5, or the user's name is too long";
    }
    zab_wire_put_sasl(&session->link.route.stream.out, zab_buf_bytes(&token));
    return NULL;
}

bool zab_remote_proof_continues(zab_remote_session *session, const zab_remote_request *request,
                                zab_reply *reply)
{
    zab_bytes credential;
    if (!get_sasl_credential(request, &credential)) {
        return false;
    }
    zab_bytes token = zab_get_nullable(&reply->body);
    const char *expected = session->link.sasl_expected;
    const char *failure = NULL;
    if (expected[0] == '\0' && (reply->code != ZAB_OK || token.size == 0)) {
        failure = "it does not offer DIGEST-MD5";
    } else if (expected[0] == '\0') {
        failure = respond(session, token, credential);
        if (failure == NULL) {
            return true;
        }
    } else if (reply->code != ZAB_OK || token.size == 0) {
        failure = "it refuses the user or the password";
    } else if (!zab_sasl_is_confirmation(token, expected)) {
        failure = "it cannot show that it knows the password";
    }
    if (failure != NULL) {
        zab_reason why;
        zab_explain(&why, "SASL failed: %s", failure);
        zab_route_report(&session->link.route, ZAB_LOG_WARNING, why.text);
        reply->code = ZAB_EAUTHFAILED;
    }
    return false;
}
