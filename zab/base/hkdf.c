/* HKDF's two steps. Each is one HMAC, since no key here is longer than a digest. */
#include "zab/base/hkdf.h"

#include <string.h>

void zab_hkdf_extract(zab_bytes salt, zab_bytes secret, zab_hmac_key *key)
{
    zab_hmac_key salt_key;
    uint8_t extracted[ZAB_SHA256_SIZE];
    zab_hmac_key_init(&salt_key, salt.data, salt.size);
    zab_hmac(&salt_key, secret.data, secret.size, extracted);
    zab_hmac_key_init(key, extracted, sizeof extracted);
    explicit_bzero(extracted, sizeof extracted);
}

void zab_hkdf_expand(const zab_hmac_key *key, zab_bytes info, uint8_t out[ZAB_SHA256_SIZE])
{
    uint8_t text[ZAB_HKDF_INFO_MAX + 1];
    memcpy(text, info.data, info.size);
    text[info.size] = 1; /* the number of the block */
    zab_hmac(key, text, info.size + 1, out);
}
