/* What the files that use OpenSSL share. */
#ifndef EXAMPLES_TLS_PARTS_H
#define EXAMPLES_TLS_PARTS_H

#include "tls.h"

#include <openssl/ssl.h>

/* The wrapper's `self`. */
typedef struct tls_context {
    SSL_CTX *ssl;
    BIO_METHOD *raw_method; /* from tls_raw_method */
    int client_verify_mode;
    bool may_answer; /* false if clients would be judged by what the system trusts */
    bool checks_host;
} tls_context;

/* openssl.c */
BIO_METHOD *tls_raw_method(void);
zab_wrapper tls_wrapper(tls_context *context);
/* The text of the first error in OpenSSL's queue, which is then emptied. */
const char *tls_take_error(void);

/* subject.c: false if the subject is empty or does not fit. */
bool tls_subject(const X509 *certificate, char id[ZAB_ID_MAX]);

#endif
