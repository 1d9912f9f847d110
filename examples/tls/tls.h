/* TLS for libzab, as a host would add it. openssl.c is the wrapper itself, subject.c names a
 * certificate as ZooKeeper does, and context.c loads the settings. In a build without TLS, none.c
 * stands in for all three. */
#ifndef EXAMPLES_TLS_H
#define EXAMPLES_TLS_H

#include <zab/wrapper.h>

#define TLS_MISSING "this build has no TLS; build it with `make TLS=openssl`"

typedef enum tls_client_auth { TLS_NEED, TLS_WANT, TLS_NONE } tls_client_auth;

/* Zero means the default. One set serves both for dialling and for answering. */
typedef struct tls_settings {
    const char *key_store; /* a PEM file with a private key and its chain, leaf first */
    const char *password;  /* of that key, if it is encrypted */
    /* A PEM file with the certificates to trust. Default: a server may have any that the system
     * trusts, and a client none. */
    const char *trust_store;
    tls_client_auth client_auth; /* whether a side that dials us must have a certificate */
    bool skip_host_check;        /* a side that we dial may have a certificate for another name */
    bool no_tls12;
    bool no_tls13;
    const char *ciphers; /* standard names, as Java has them, with commas between */
} tls_settings;

extern const bool tls_is_built;

/* Reads the files and fills in `wrapper`, or explains why not. Close it after the last node that
 * uses it. Closing a wrapper of zeros does nothing. */
bool tls_open(const tls_settings *settings, zab_wrapper *wrapper, zab_reason *why);
void tls_close(zab_wrapper *wrapper);

#endif
