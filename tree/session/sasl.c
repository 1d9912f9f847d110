/* Reads and writes the tokens of DIGEST-MD5, and does its arithmetic. */
#include "tree/session/sasl.h"

#include "tree/session/path.h"
#include "zab/base/md5.h"
#include "zab/base/names.h"
#include "zab/base/secret.h"

#include <strings.h>

#define REALM ZAB_SASL_REALM_NAME
#define URI "zookeeper/" REALM
#define FIRST_USE "00000001"
#define BLANKS " \t\r\n"

static zab_sasl_field find_field(const char *name, size_t size)
{
    static const char *const names[ZAB_SASL_FIELDS] = {
        "username", "realm",      "nonce",   "cnonce",   "nc",
        "qop",      "digest-uri", "authzid", "response", "rspauth"};
    zab_sasl_field field = 0;
    while (field < ZAB_SASL_FIELDS &&
           (strlen(names[field]) != size || strncasecmp(names[field], name, size) != 0)) {
        field++;
    }
    return field;
}

/* Makes the value at `value` a string, in place and without its quotes. Returns the text after its
 * comma, or NULL if it is malformed. */
static char *cut_value(char *value)
{
    char *at = value + strcspn(value, "," BLANKS);
    char *end = at;
    if (*value == '"') {
        for (at = value + 1, end = value; *at != '"'; at++) {
            at += *at == '\\';
            if (*at == '\0') {
                return NULL;
            }
            *end++ = *at;
        }
        at++;
    }
    at += strspn(at, BLANKS);
    if (*at != ',' && *at != '\0') {
        return NULL;
    }
    at += *at == ',';
    *end = '\0';
    return at;
}

bool zab_sasl_parse(zab_bytes bytes, zab_sasl_token *token)
{
    memset((void *)token->fields, 0, sizeof token->fields);
    if (bytes.size == 0 || bytes.size > ZAB_SASL_TOKEN_MAX ||
        memchr(bytes.data, '\0', bytes.size) != NULL) {
        return false;
    }
    memcpy(token->text, bytes.data, bytes.size);
    token->text[bytes.size] = '\0';
    for (char *at = token->text; *(at += strspn(at, "," BLANKS)) != '\0';) {
        size_t name_size = strcspn(at, "=," BLANKS);
        zab_sasl_field field = find_field(at, name_size);
        at += name_size + strspn(at + name_size, BLANKS);
        if (*at != '=') {
            return false;
        }
        char *value = at + 1 + strspn(at + 1, BLANKS);
        at = cut_value(value);
        if (at == NULL || (field < ZAB_SASL_FIELDS && token->fields[field] != NULL)) {
            return false;
        }
        if (field < ZAB_SASL_FIELDS) {
            token->fields[field] = value;
        }
    }
    return true;
}

/* `text` gets two digits for each byte, and a NUL. */
static void write_hex(const uint8_t *bytes, size_t size, char *text)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = digits[bytes[i] >> 4];
        text[2 * i + 1] = digits[bytes[i] & 15];
    }
    text[2 * size] = '\0';
}

int zab_sasl_make_nonce(const zab_env *env, char nonce[ZAB_SASL_NONCE_SIZE + 1])
{
    uint8_t bytes[ZAB_SASL_NONCE_SIZE / 2];
    if (env->random(env->arg, bytes, sizeof bytes) != ZAB_OK) {
        return ZAB_EIO;
    }
    write_hex(bytes, sizeof bytes, nonce);
    return ZAB_OK;
}

/* All that goes into the two proofs of an exchange. */
typedef struct exchange {
    zab_bytes user;
    zab_bytes password;
    /* The standard hashes a user or a password as ISO 8859-1 if it fits that set. Some clients hash
     * the UTF-8 as it is. */
    bool keeps_utf8;
    const char *realm;
    const char *nonce;
    const char *cnonce;
    const char *authzid; /* or NULL */
} exchange;

static bool fits_latin1(zab_bytes text)
{
    const uint8_t *bytes = text.data;
    for (size_t i = 0; i < text.size; i++) {
        bool is_pair = (bytes[i] & 0xfe) == 0xc2 && i + 1 < text.size && bytes[i + 1] >> 6 == 2;
        if (bytes[i] >= 0x80 && !is_pair) {
            return false;
        }
        i += is_pair;
    }
    return true;
}

static void add_recoded(zab_hasher *hash, zab_bytes text, bool keeps_utf8)
{
    const uint8_t *bytes = text.data;
    bool recodes = !keeps_utf8 && fits_latin1(text);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = bytes[i];
        if (recodes && byte >= 0x80) {
            byte = (uint8_t)(byte << 6 | (bytes[++i] & 0x3f));
        }
        zab_hasher_add(hash, &byte, 1);
    }
}

/* Adds a colon and the text. */
static void add_part(zab_hasher *hash, const char *text)
{
    zab_hasher_add(hash, ":", 1);
    zab_hasher_add(hash, text, strlen(text));
}

static void finish_as_hex(zab_hasher *hash, char text[ZAB_SASL_PROOF_SIZE + 1])
{
    uint8_t digest[ZAB_MD5_SIZE];
    zab_hasher_finish(hash, digest);
    write_hex(digest, sizeof digest, text);
}

/* The hash of what the standard calls A1. */
static void hash_secret(const exchange *of, char text[ZAB_SASL_PROOF_SIZE + 1])
{
    uint8_t account[ZAB_MD5_SIZE];
    zab_hasher hash = zab_md5_start();
    add_recoded(&hash, of->user, of->keeps_utf8);
    add_part(&hash, of->realm);
    add_part(&hash, "");
    add_recoded(&hash, of->password, of->keeps_utf8);
    zab_hasher_finish(&hash, account);

    hash = zab_md5_start();
    zab_hasher_add(&hash, account, sizeof account);
    add_part(&hash, of->nonce);
    add_part(&hash, of->cnonce);
    if (of->authzid != NULL) {
        add_part(&hash, of->authzid);
    }
    finish_as_hex(&hash, text);
}

/* The `method` is "AUTHENTICATE" for the client's proof, and empty for the server's. */
static void make_proof(const exchange *of, const char *method, char proof[ZAB_SASL_PROOF_SIZE + 1])
{
    char secret[ZAB_SASL_PROOF_SIZE + 1];
    char purpose[ZAB_SASL_PROOF_SIZE + 1];
    hash_secret(of, secret);
    zab_hasher hash = zab_md5_start();
    zab_hasher_add(&hash, method, strlen(method));
    add_part(&hash, URI);
    finish_as_hex(&hash, purpose);

    hash = zab_md5_start();
    zab_hasher_add(&hash, secret, ZAB_SASL_PROOF_SIZE);
    add_part(&hash, of->nonce);
    add_part(&hash, FIRST_USE);
    add_part(&hash, of->cnonce);
    add_part(&hash, "auth");
    add_part(&hash, purpose);
    finish_as_hex(&hash, proof);
}

static bool is_proof(const char *given, const char *expected)
{
    return given != NULL && zab_same_secret(zab_text(given), zab_text(expected));
}

void zab_sasl_put_challenge(zab_buf *out, const char *nonce)
{
    zab_put_format(out, "realm=\"" REALM "\",nonce=\"%s\",charset=utf-8,algorithm=md5-sess", nonce);
}

static bool has_value(const zab_sasl_token *token, zab_sasl_field field, const char *value)
{
    return token->fields[field] != NULL && strcmp(token->fields[field], value) == 0;
}

bool zab_sasl_is_response(const zab_sasl_token *token, const char *nonce)
{
    const char *const *fields = token->fields;
    bool only_authenticates =
        fields[ZAB_SASL_QOP] == NULL || has_value(token, ZAB_SASL_QOP, "auth");
    return nonce[0] != '\0' && has_value(token, ZAB_SASL_NONCE, nonce) &&
           has_value(token, ZAB_SASL_NC, FIRST_USE) && has_value(token, ZAB_SASL_REALM, REALM) &&
           has_value(token, ZAB_SASL_URI, URI) && only_authenticates &&
           fields[ZAB_SASL_USER] != NULL && fields[ZAB_SASL_CNONCE] != NULL;
}

bool zab_sasl_verify(const zab_sasl_token *response, const char *password, zab_buf *out)
{
    const char *const *fields = response->fields;
    exchange with = {.user = zab_text(fields[ZAB_SASL_USER]),
                     .password = zab_text(password),
                     .realm = REALM,
                     .nonce = fields[ZAB_SASL_NONCE],
                     .cnonce = fields[ZAB_SASL_CNONCE],
                     .authzid = fields[ZAB_SASL_AUTHZID]};
    char proof[ZAB_SASL_PROOF_SIZE + 1];
    for (int keeps_utf8 = 0; keeps_utf8 <= 1; keeps_utf8++) {
        with.keeps_utf8 = keeps_utf8;
        make_proof(&with, "AUTHENTICATE", proof);
        if (is_proof(fields[ZAB_SASL_RESPONSE], proof)) {
            make_proof(&with, "", proof);
            zab_put_format(out, "rspauth=%s", proof);
            return true;
        }
    }
    return false;
}

static void put_quoted(zab_buf *out, const char *name, zab_bytes value)
{
    zab_put_format(out, ",%s=\"", name);
    for (const char *at = value.data; value.size > 0; at++, value.size--) {
        zab_put_raw(out, "\\", *at == '"' || *at == '\\');
        zab_put_raw(out, at, 1);
    }
    zab_put_u8(out, '"');
}

bool zab_sasl_respond(zab_bytes challenge, zab_bytes credential, const char *cnonce, zab_buf *out,
                      char expected[ZAB_SASL_PROOF_SIZE + 1])
{
    zab_sasl_token token;
    if (!zab_sasl_parse(challenge, &token) || token.fields[ZAB_SASL_NONCE] == NULL) {
        return false;
    }
    const char *qop = token.fields[ZAB_SASL_QOP];
    const char *realm = token.fields[ZAB_SASL_REALM];
    exchange with = {.realm = realm != NULL ? realm : "",
                     .nonce = token.fields[ZAB_SASL_NONCE],
                     .cnonce = cnonce};
    with.user = zab_split_at_colon(credential, &with.password);
    if (with.user.size >= ZAB_ID_MAX || (qop != NULL && !zab_names_have(qop, zab_text("auth")))) {
        return false;
    }
    char proof[ZAB_SASL_PROOF_SIZE + 1];
    make_proof(&with, "AUTHENTICATE", proof);
    make_proof(&with, "", expected);
    zab_put_format(out, "charset=utf-8,nc=" FIRST_USE ",qop=auth,response=%s", proof);
    put_quoted(out, "username", with.user);
    put_quoted(out, "realm", zab_text(with.realm));
    put_quoted(out, "nonce", zab_text(with.nonce));
    put_quoted(out, "cnonce", zab_text(cnonce));
    put_quoted(out, "digest-uri", zab_text(URI));
    return true;
}

bool zab_sasl_is_confirmation(zab_bytes bytes, const char *expected)
{
    zab_sasl_token token;
    return zab_sasl_parse(bytes, &token) && is_proof(token.fields[ZAB_SASL_RSPAUTH], expected);
}
