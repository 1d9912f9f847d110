/* ChaCha20-Poly1305 (RFC 8439, section 2.8): encrypts a text, and authenticates it together with
 * some associated data that stays in the clear. A nonce must never be used twice with one key. */
#ifndef ZAB_BASE_AEAD_H
#define ZAB_BASE_AEAD_H

#include <zab/common.h>

enum { ZAB_AEAD_KEY_SIZE = 32, ZAB_AEAD_NONCE_SIZE = 12, ZAB_AEAD_TAG_SIZE = 16 };

typedef struct zab_aead_key {
    uint8_t bytes[ZAB_AEAD_KEY_SIZE];
    bool portable; /* use no vector instructions, even if the processor has them */
} zab_aead_key;

bool zab_aead_has_avx2(void);

/* Writes the ciphertext and then the tag to `sealed`, which takes ZAB_AEAD_TAG_SIZE more bytes than
 * the text. */
void zab_aead_seal(const zab_aead_key *key, const uint8_t nonce[ZAB_AEAD_NONCE_SIZE],
                   zab_bytes associated, zab_bytes text, uint8_t *sealed);

/* Returns whether the tag at the end of `sealed` holds, and only then writes the text. `text` may
 * overlap `sealed` if it does not start later. */
bool zab_aead_open(const zab_aead_key *key, const uint8_t nonce[ZAB_AEAD_NONCE_SIZE],
                   zab_bytes associated, zab_bytes sealed, uint8_t *text);

#endif
