/* Fills in the wrapper vtable with OpenSSL 3. A BIO joins OpenSSL to the library's raw connection,
 * whose `send` takes everything, so all that OpenSSL can ever wait for is input. */
#include "parts.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

static int raw_read(BIO *bio, char *out, size_t room, size_t *got)
{
    const zab_raw_io *raw = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *got = raw->receive(raw->arg, out, room);
    if (*got == 0) {
        BIO_set_retry_read(bio);
    }
    return *got > 0;
}

static int raw_write(BIO *bio, const char *data, size_t size, size_t *taken)
{
    const zab_raw_io *raw = BIO_get_data(bio);
    raw->send(raw->arg, data, size);
    *taken = size;
    return 1;
}

static long raw_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tls_raw_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "libzab");
    if (method != NULL) {
        BIO_meth_set_read_ex(method, raw_read);
        BIO_meth_set_write_ex(method, raw_write);
        BIO_meth_set_ctrl(method, raw_control);
    }
    return method;
}

const char *tls_take_error(void)
{
    unsigned long error = ERR_peek_error();
    const char *text =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return text != NULL ? text : "unknown error";
}

/* Turns the result of a call into the library's terms. OpenSSL judges it by the thread's queue of
 * errors, so that is emptied before each call. */
static int judge(SSL *ssl, int result, zab_reason *why)
{
    switch (SSL_get_error(ssl, result)) {
    case SSL_ERROR_NONE:
        return ZAB_OK;
    case SSL_ERROR_WANT_READ:
        return ZAB_EBUSY;
    case SSL_ERROR_ZERO_RETURN:
        return ZAB_ECLOSED;
    default:
        break;
    }
    long verdict = SSL_get_verify_result(ssl);
    snprintf(why->text, sizeof why->text, "TLS: %s%s%s", tls_take_error(),
             verdict != X509_V_OK ? ": " : "",
             verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : "");
    return ZAB_EAUTHFAILED;
}

/* Only a name is sent to the server, but a name or an address is checked in its certificate. */
static bool aim(SSL *ssl, const tls_context *context, const char *host)
{
    bool is_address = strchr(host, ':') != NULL || inet_pton(AF_INET, host, &(struct in_addr){0});
    SSL_set_connect_state(ssl);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    char name[ZAB_ADDRESS_MAX];
    snprintf(name, sizeof name, "%s", host);
    return (is_address || SSL_set_tlsext_host_name(ssl, name)) &&
           (!context->checks_host || SSL_set1_host(ssl, host));
}

static int open_connection(void *self, zab_raw_io *raw, const char *host, void **connection,
                           zab_reason *why)
{
    const tls_context *context = self;
    if (host == NULL && !context->may_answer) {
        snprintf(why->text, sizeof why->text, "TLS: there is no trust store to judge clients by");
        return ZAB_EINVAL;
    }
    SSL *ssl = SSL_new(context->ssl);
    BIO *bio = BIO_new(context->raw_method);
    if (ssl == NULL || bio == NULL || (host != NULL && !aim(ssl, context, host))) {
        SSL_free(ssl);
        BIO_free(bio);
        snprintf(why->text, sizeof why->text, "TLS: cannot start: %s", tls_take_error());
        return ZAB_ENOMEM;
    }
    if (host == NULL) {
        SSL_set_accept_state(ssl);
        SSL_set_verify(ssl, context->client_verify_mode, NULL);
    }
    BIO_set_data(bio, raw);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_mode(ssl, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    *connection = ssl;
    return ZAB_OK;
}

static int shake_hands(void *ssl, zab_reason *why)
{
    ERR_clear_error();
    return judge(ssl, SSL_do_handshake(ssl), why);
}

static int read_some(void *ssl, void *out, size_t room, size_t *got, zab_reason *why)
{
    ERR_clear_error();
    return judge(ssl, SSL_read_ex(ssl, out, room, got), why);
}

static int write_some(void *ssl, const void *data, size_t size, size_t *taken, zab_reason *why)
{
    ERR_clear_error();
    return judge(ssl, SSL_write_ex(ssl, data, size, taken), why);
}

static bool identify(void *ssl, char id[ZAB_ID_MAX])
{
    const X509 *certificate = SSL_get0_peer_certificate(ssl);
    return certificate != NULL && SSL_get_verify_result(ssl) == X509_V_OK &&
           tls_subject(certificate, id);
}

static void close_connection(void *ssl)
{
    if (SSL_is_init_finished(ssl)) { /* which it no longer is after a failure */
        SSL_shutdown(ssl);
    }
    SSL_free(ssl);
    ERR_clear_error();
}

zab_wrapper tls_wrapper(tls_context *context)
{
    return (zab_wrapper){.size = sizeof(zab_wrapper),
                         .self = context,
                         .open = open_connection,
                         .handshake = shake_hands,
                         .read = read_some,
                         .write = write_some,
                         .identity = identify,
                         .close = close_connection,
                         .scheme = "x509"};
}
