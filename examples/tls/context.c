/* Turns the settings into an OpenSSL context. All files are read here, once, so that a mistake in
 * them stops the start instead of failing every connection. */
#include "parts.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

enum { CIPHER_LIST_BYTES = 2048, CIPHER_NAME_BYTES = 80 };

const bool tls_is_built = true;

static bool fail(zab_reason *why, const char *what, const char *subject, const char *cause)
{
    snprintf(why->text, sizeof why->text, "%s %.200s: %s", what, subject, cause);
    return false;
}

/* Java's stores are binary, and OpenSSL would say only that they lack a start line. */
static bool check_is_pem(const char *what, const char *path, zab_reason *why)
{
    BIO *file = BIO_new_file(path, "rb");
    if (file == NULL) {
        return fail(why, what, path, tls_take_error());
    }
    unsigned char head[2] = {0};
    BIO_read(file, head, sizeof head);
    BIO_free(file);
    bool is_jks = head[0] == 0xfe || head[0] == 0xce;
    bool is_der = head[0] == 0x30 && head[1] >= 0x80;
    if (is_jks || is_der) {
        return fail(why, what, path,
                    "only PEM is read, not JKS, PKCS12 or DER; `openssl pkcs12 -in FILE` converts "
                    "PKCS12, and `keytool -importkeystore` turns JKS into that");
    }
    return true;
}

/* Without this, OpenSSL would ask the terminal. */
static int give_password(char *out, int room, int is_writing, void *password)
{
    (void)is_writing;
    int size = snprintf(out, (size_t)room, "%s", *(const char **)password);
    return size < room ? size : -1;
}

static bool load_key(SSL_CTX *ssl, const tls_settings *settings, zab_reason *why)
{
    const char *path = settings->key_store;
    if (path == NULL || !check_is_pem("the key store", path, why)) {
        return path == NULL;
    }
    if (SSL_CTX_use_certificate_chain_file(ssl, path) != 1) {
        return fail(why, "no usable certificate in the key store", path, tls_take_error());
    }
    const char *password = settings->password != NULL ? settings->password : "";
    SSL_CTX_set_default_passwd_cb(ssl, give_password);
    SSL_CTX_set_default_passwd_cb_userdata(ssl, &password);
    bool ok = SSL_CTX_use_PrivateKey_file(ssl, path, SSL_FILETYPE_PEM) == 1 &&
              SSL_CTX_check_private_key(ssl) == 1;
    SSL_CTX_set_default_passwd_cb_userdata(ssl, NULL);
    ERR_clear_error();
    return ok || fail(why, "the key store", path,
                      "it has no private key for its first certificate, or the password is wrong");
}

/* As in Java, any certificate of a trust store may end a chain, whether or not it is a root. */
static bool load_trust(SSL_CTX *ssl, const char *path, zab_reason *why)
{
    if (path == NULL) {
        return SSL_CTX_set_default_verify_paths(ssl) == 1 ||
               fail(why, "the trust store of", "the system", tls_take_error());
    }
    if (!check_is_pem("the trust store", path, why)) {
        return false;
    }
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl), X509_V_FLAG_PARTIAL_CHAIN);
    return SSL_CTX_load_verify_file(ssl, path) == 1 ||
           fail(why, "the trust store", path, tls_take_error());
}

/* OpenSSL keeps a list for each version. A version that is left with no suite is turned off. */
static bool limit_ciphers(SSL_CTX *ssl, tls_settings *settings, zab_reason *why)
{
    char tls12[CIPHER_LIST_BYTES] = "";
    char tls13[CIPHER_LIST_BYTES] = "";
    for (const char *at = settings->ciphers; *(at += strspn(at, ", \t")) != '\0';) {
        size_t size = strcspn(at, ", \t");
        char name[CIPHER_NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)size, at);
        at += size;
        const char *own_name = OPENSSL_cipher_name(name);
        if (strcmp(own_name, "(NONE)") == 0) {
            return fail(why, "the cipher suite", name, "not a standard name that OpenSSL knows");
        }
        char *list = strstr(name, "_WITH_") != NULL ? tls12 : tls13;
        size_t used = strlen(list);
        snprintf(list + used, CIPHER_LIST_BYTES - used, "%s%s", used > 0 ? ":" : "", own_name);
    }
    settings->no_tls12 |= tls12[0] == '\0';
    settings->no_tls13 |= tls13[0] == '\0';
    if ((!settings->no_tls12 && SSL_CTX_set_cipher_list(ssl, tls12) != 1) ||
        (!settings->no_tls13 && SSL_CTX_set_ciphersuites(ssl, tls13) != 1)) {
        return fail(why, "the cipher suites", settings->ciphers, tls_take_error());
    }
    return true;
}

/* Every connection has a whole handshake, so a certificate is checked each time that it is used. */
static bool set_protocol(SSL_CTX *ssl, tls_settings settings, zab_reason *why)
{
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(ssl, 0);
    SSL_CTX_set_cipher_list(ssl, "ECDHE+AESGCM:ECDHE+CHACHA20");
    if (settings.ciphers != NULL && !limit_ciphers(ssl, &settings, why)) {
        return false;
    }
    if (settings.no_tls12 && settings.no_tls13) {
        return fail(why, "no version of", "TLS", "the protocols and cipher suites leave none");
    }
    SSL_CTX_set_min_proto_version(ssl, settings.no_tls12 ? TLS1_3_VERSION : TLS1_2_VERSION);
    SSL_CTX_set_max_proto_version(ssl, settings.no_tls13 ? TLS1_2_VERSION : TLS1_3_VERSION);
    return true;
}

static int client_verify_mode(const tls_settings *settings)
{
    if (settings->client_auth == TLS_NONE) {
        return SSL_VERIFY_NONE;
    }
    return SSL_VERIFY_PEER |
           (settings->client_auth == TLS_NEED ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0);
}

bool tls_open(const tls_settings *settings, zab_wrapper *wrapper, zab_reason *why)
{
    tls_context *context = malloc(sizeof *context);
    if (context == NULL) {
        return fail(why, "cannot start", "TLS", "out of memory");
    }
    *context = (tls_context){.ssl = SSL_CTX_new(TLS_method()),
                             .raw_method = tls_raw_method(),
                             .client_verify_mode = client_verify_mode(settings),
                             .may_answer =
                                 settings->client_auth == TLS_NONE || settings->trust_store != NULL,
                             .checks_host = !settings->skip_host_check};
    *wrapper = tls_wrapper(context);
    bool ok = (context->ssl != NULL && context->raw_method != NULL) ||
              fail(why, "cannot start", "TLS", tls_take_error());
    ok = ok && set_protocol(context->ssl, *settings, why) &&
         load_key(context->ssl, settings, why) &&
         load_trust(context->ssl, settings->trust_store, why);
    if (!ok) {
        tls_close(wrapper);
    }
    return ok;
}

void tls_close(zab_wrapper *wrapper)
{
    tls_context *context = wrapper->self;
    if (context != NULL) {
        SSL_CTX_free(context->ssl);
        BIO_meth_free(context->raw_method);
        free(context);
    }
    *wrapper = (zab_wrapper){0};
}
