/* SHA-256 (FIPS 180-4) and its HMAC (RFC 2104), for short inputs: small rather than fast. */
#ifndef ZAB_BASE_SHA256_H
#define ZAB_BASE_SHA256_H

#include "zab/base/hasher.h"

enum { ZAB_SHA256_SIZE = 32 };

zab_hasher zab_sha256_start(void);

typedef struct zab_hmac_key {
    uint8_t block[ZAB_HASHER_BLOCK];
} zab_hmac_key;

void zab_hmac_key_init(zab_hmac_key *key, const void *secret, size_t size);
void zab_hmac(const zab_hmac_key *key, const void *data, size_t size, uint8_t mac[ZAB_SHA256_SIZE]);
/* Takes the same time wherever they differ. */
bool zab_secrets_equal(const uint8_t *a, const uint8_t *b, size_t size);

static inline bool zab_hmac_equal(const uint8_t a[ZAB_SHA256_SIZE],
                                  const uint8_t b[ZAB_SHA256_SIZE])
{
    return zab_secrets_equal(a, b, ZAB_SHA256_SIZE);
}

#endif
