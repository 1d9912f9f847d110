/* Turns a credential into the identities of a session. Every attempt passes through here, so this
 * is where failures are recorded and counted, and where a session becomes the super user's. */
#include "tree/replica/replica.h"

#include "zab/base/names.h"
#include "zab/base/secret.h"

enum { GSSAPI_FIRST_BYTE = 0x60 };

/* One ZAB_AUTH, and what the audit trail is told of it. The scheme and the credential lie in the
 * queue, which may move once the lock is released. */
typedef struct attempt {
    zab_handle *handle;
    const char *scheme;
    zab_bytes credential;
    zab_buf claim;       /* "scheme:user", or only the scheme */
    const char *failure; /* in words; NULL while there is none */
    bool is_challenge;   /* the outcome is yet to come */
} attempt;

static int refuse(attempt *auth, const char *reason)
{
    auth->failure = reason;
    return ZAB_EAUTHFAILED;
}

static int refuse_guess(attempt *auth, const char *reason)
{
    zab_guesses_note_failure(auth->handle);
    return refuse(auth, reason);
}

static void claim_user(attempt *auth, zab_bytes user)
{
    zab_put_u8(&auth->claim, ':');
    zab_put_raw(&auth->claim, user.data, zab_min(user.size, ZAB_ID_MAX));
}

/* The one test of who the super user is. */
static bool is_super_user(const zab_settings *settings, zab_identity who)
{
    if (who.scheme == ZAB_SCHEME_DIGEST) {
        return zab_same_secret(who.id, zab_text(settings->super_digest));
    }
    if (who.scheme == ZAB_SCHEME_HOST) {
        return zab_compare_bytes(who.id, zab_text(settings->super_identity)) == 0;
    }
    return who.scheme == ZAB_SCHEME_SASL && zab_names_have(settings->sasl_super_users, who.id);
}

static int add_identity(zab_handle *handle, zab_identity who)
{
    int error = zab_identities_add(&handle->identities, who);
    if (error == ZAB_OK && is_super_user(&handle->tree->settings, who)) {
        error = zab_identities_add(&handle->identities, (zab_identity){.scheme = ZAB_SCHEME_SUPER});
    }
    return error;
}

int zab_handle_add_host_id(zab_handle *handle, zab_bytes id)
{
    return zab_is_host_id(id) ? add_identity(handle, (zab_identity){ZAB_SCHEME_HOST, id})
                              : ZAB_EINVAL;
}

/* Any password proves some id. So a wrong one for the super user is recorded as a failure, but the
 * request succeeds, as it does in ZooKeeper. */
static int add_digest(attempt *auth, zab_buf *id)
{
    const zab_settings *settings = &auth->handle->tree->settings;
    int error = zab_put_digest_id(id, settings->digest_hash, auth->credential);
    if (error != ZAB_OK || id->failed) {
        return error != ZAB_OK ? error : ZAB_ENOMEM;
    }
    zab_identity who = {ZAB_SCHEME_DIGEST, zab_buf_bytes(id)};
    zab_bytes rest;
    zab_bytes user = zab_split_at_colon(auth->credential, &rest);
    if (user.size < auth->credential.size) { /* with no colon, it may be a password alone */
        claim_user(auth, user);
    }
    zab_bytes super_user = zab_split_at_colon(zab_text(settings->super_digest), &rest);
    bool names_super = settings->super_digest != NULL && zab_compare_bytes(user, super_user) == 0;
    if (names_super && !is_super_user(settings, who)) {
        (void)refuse_guess(auth, "wrong password for the super user");
    } else {
        zab_guesses_note_digest(auth->handle, who.id);
    }
    return add_identity(auth->handle, who);
}

static int ask_host(attempt *auth, const zab_scheme *scheme, zab_buf *id)
{
    zab_handle *handle = auth->handle;
    char proved[ZAB_ID_MAX] = "";
    zab_put_raw(id, auth->credential.data, auth->credential.size);
    if (id->failed) {
        return ZAB_ENOMEM;
    }
    zab_callback_begin(&handle->life);
    bool good = scheme->authenticate(
        scheme->arg, (zab_bytes){id->size > 0 ? (void *)id->data : proved, id->size}, proved);
    zab_callback_end(&handle->life);
    size_t size = strnlen(proved, sizeof proved);
    if (!good || size == 0 || size == sizeof proved) {
        return refuse_guess(auth, "the scheme refuses the credential");
    }
    claim_user(auth, zab_text(proved));
    zab_buf_rewind(id, 0);
    zab_put_format(id, "%s:%s", scheme->name, proved);
    return id->failed ? ZAB_ENOMEM : zab_handle_add_host_id(handle, zab_buf_bytes(id));
}

/* Checks a response of DIGEST-MD5, and appends the confirmation. An unknown user costs the same
 * arithmetic and gets the same answer as a wrong password. */
static int take_response(attempt *auth, zab_bytes token, const char *nonce, zab_buf *out)
{
    zab_handle *handle = auth->handle;
    const zab_settings *settings = &handle->tree->settings;
    zab_sasl_token response;
    if (!zab_sasl_parse(token, &response) || !zab_sasl_is_response(&response, nonce)) {
        return refuse(auth, "the token is no response of DIGEST-MD5 to this server's challenge");
    }
    zab_bytes user = zab_text(response.fields[ZAB_SASL_USER]);
    claim_user(auth, user);
    char password[ZAB_ID_MAX] = "";
    zab_callback_begin(&handle->life);
    bool is_known = user.size > 0 && user.size < ZAB_ID_MAX &&
                    settings->sasl_password(settings->arg, user.data, password);
    zab_callback_end(&handle->life);
    password[ZAB_ID_MAX - 1] = '\0';
    zab_buf_rewind(out, 0);
    bool is_right = zab_sasl_verify(&response, password, out);
    explicit_bzero(password, sizeof password);
    if (!is_known || !is_right) {
        return refuse_guess(auth, is_known ? "wrong password" : "unknown user");
    }
    return out->failed ? ZAB_ENOMEM : add_identity(handle, (zab_identity){ZAB_SCHEME_SASL, user});
}

/* An empty token asks for a challenge, and a challenge is good for one response. */
static int take_token(attempt *auth, zab_buf *out)
{
    zab_handle *handle = auth->handle;
    zab_bytes token = auth->credential;
    bool is_kerberos = token.size > 0 && *(const uint8_t *)token.data == GSSAPI_FIRST_BYTE;
    if (is_kerberos) {
        return refuse(auth, "Kerberos (GSSAPI) is not supported; use DIGEST-MD5");
    }
    if (!handle->tree->settings.schemes.has_sasl) {
        auth->failure = "the client tries SASL, but this server has no SASL users (JAAS)";
        return ZAB_EUNSUPPORTED;
    }
    if (token.size > 0) {
        int error = take_response(auth, token, handle->sasl_nonce, out);
        handle->sasl_nonce[0] = '\0';
        return error;
    }
    if (zab_sasl_make_nonce(&handle->tree->env, handle->sasl_nonce) != ZAB_OK) {
        return ZAB_EIO;
    }
    auth->is_challenge = true;
    zab_sasl_put_challenge(out, handle->sasl_nonce);
    return out->failed ? ZAB_ENOMEM : ZAB_OK;
}

/* A host's session gives "user:password", as it would to a server. Both sides of the exchange are
 * played here, so that there is only one way in which a password is checked. */
static int take_sasl_password(attempt *auth, zab_buf *out)
{
    if (auth->handle->client) {
        return refuse(auth, "SASL has an exchange of its own, and is no scheme for addAuth");
    }
    char proof[ZAB_SASL_PROOF_SIZE + 1];
    if (!zab_sasl_respond(zab_text("realm=" ZAB_SASL_REALM_NAME ",nonce=local"), auth->credential,
                          "local", out, proof)) {
        return refuse(auth, "unknown user");
    }
    return out->failed ? ZAB_ENOMEM : take_response(auth, zab_buf_bytes(out), "local", out);
}

static int take_credential(attempt *auth, zab_buf *scratch)
{
    const zab_scheme *scheme = NULL;
    switch (zab_scheme_find(&auth->handle->tree->settings.schemes, auth->scheme, &scheme)) {
    case ZAB_SCHEME_DIGEST:
        return add_digest(auth, scratch);
    case ZAB_SCHEME_SASL:
        return take_sasl_password(auth, scratch);
    case ZAB_SCHEME_HOST:
        return ask_host(auth, scheme, scratch);
    case ZAB_SCHEME_IP: /* a session has its address from the start */
        return ZAB_OK;
    default:
        return refuse(auth, "this server takes no credential of that scheme");
    }
}

static void record(const attempt *auth, int error)
{
    bool has_failed = error != ZAB_OK || auth->failure != NULL;
    if (has_failed || (auth->handle->tree->settings.audits_writes && !auth->is_challenge)) {
        zab_audit_event(auth->handle, &(zab_audit_record){
                                          .operation = "auth",
                                          .error = auth->failure != NULL ? ZAB_EAUTHFAILED : error,
                                          .argument = zab_buf_bytes(&auth->claim),
                                          .reason = auth->failure});
    }
}

bool zab_handle_auth_must_wait(zab_handle *handle, zab_bytes request)
{
    bool asks_for_challenge = request.size == sizeof ZAB_SASL_TOKEN_SCHEME &&
                              strcmp(request.data, ZAB_SASL_TOKEN_SCHEME) == 0;
    return !asks_for_challenge && zab_guesses_delay(handle);
}

int zab_handle_authenticate(zab_handle *handle, zab_bytes request, zab_bytes *answer)
{
    /* A handle that is lost or ends serves its credentials at once. That must not spare a wait. */
    bool is_early = zab_handle_auth_must_wait(handle, request);
    handle->auth_due_us = 0;
    int error = is_early ? ZAB_EUNAVAILABLE : zab_guesses_reserve(handle);
    if (error != ZAB_OK) {
        return error;
    }
    const char *scheme = request.data;
    char claim[ZAB_SCHEME_NAME_MAX + ZAB_ID_MAX];
    attempt auth = {.handle = handle,
                    .claim = zab_buf_over(claim, sizeof claim),
                    .scheme = scheme,
                    .credential = {scheme + strlen(scheme) + 1, request.size - strlen(scheme) - 1}};
    /* If the scheme and the credential were swapped, a password follows the colon. */
    zab_put_raw(&auth.claim, scheme, zab_min(strcspn(scheme, ":"), ZAB_SCHEME_NAME_MAX - 1));
    zab_buf *out = &handle->tree->output;
    zab_buf_rewind(out, 0);
    bool is_token = handle->client && strcmp(scheme, ZAB_SASL_TOKEN_SCHEME) == 0;
    error = is_token ? take_token(&auth, out) : take_credential(&auth, out);
    if (is_token && error == ZAB_OK) {
        *answer = zab_buf_bytes(out);
    }
    record(&auth, error);
    return error;
}

bool zab_handle_has_id_of(const zab_handle *handle, const char *schemes)
{
    zab_reader reader = zab_reader_of(zab_buf_bytes(&handle->identities));
    bool has = zab_get_bytes(&reader).size > 0 && zab_names_have(schemes, zab_text("ip"));
    while (!has && reader.left > 0) {
        zab_bytes id;
        has = zab_names_have(schemes, zab_identity_split(zab_get_identity(&reader), &id));
    }
    return has;
}
