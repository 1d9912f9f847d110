/* SHA-256 (FIPS 180-4) and its HMAC (RFC 2104), for short inputs: small rather than fast. */
#ifndef ZAB_BASE_SHA256_H
#define ZAB_BASE_SHA256_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ZAB_SHA256_SIZE = 32, ZAB_SHA256_BLOCK = 64 };

typedef struct zab_sha256 {
    uint32_t state[8];
    uint64_t size;
    uint8_t block[ZAB_SHA256_BLOCK];
} zab_sha256;

void zab_sha256_start(zab_sha256 *hash);
void zab_sha256_add(zab_sha256 *hash, const void *data, size_t size);
void zab_sha256_finish(zab_sha256 *hash, uint8_t digest[ZAB_SHA256_SIZE]);

typedef struct zab_hmac_key {
    uint8_t block[ZAB_SHA256_BLOCK];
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
