/* HKDF (RFC 5869) with SHA-256, for keys of one digest's size. */
#ifndef ZAB_BASE_HKDF_H
#define ZAB_BASE_HKDF_H

#include "zab/base/sha256.h"

#include <zab/common.h>

enum { ZAB_HKDF_INFO_MAX = 128 };

/* Turns a secret into the RFC's pseudorandom key. */
void zab_hkdf_extract(zab_bytes salt, zab_bytes secret, zab_hmac_key *key);
/* Derives the bytes for one purpose, which `info` names in 1 to ZAB_HKDF_INFO_MAX bytes. */
void zab_hkdf_expand(const zab_hmac_key *key, zab_bytes info, uint8_t out[ZAB_SHA256_SIZE]);

#endif
