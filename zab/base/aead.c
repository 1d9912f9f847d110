/* Joins ChaCha20 and Poly1305 as the RFC does: block 0 of the key stream gives Poly1305 its key,
 * and the text takes the blocks after it. Both come from one batch, so a short text costs little.
 */
#include "zab/base/aead.h"

#include "zab/base/chacha20.h"
#include "zab/base/env.h"
#include "zab/base/little_endian.h"
#include "zab/base/poly1305.h"
#include "zab/base/sha256.h"

#include <string.h>

/* The secret state for one text, which is wiped afterwards. */
typedef struct aead_state {
    _Alignas(ZAB_CHACHA20_BLOCK) uint8_t batch[ZAB_CHACHA20_BATCH];
    zab_chacha20 cipher;
    zab_poly1305 mac;
    uint8_t tag[ZAB_AEAD_TAG_SIZE];
} aead_state;

bool zab_aead_has_avx2(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

static void start(aead_state *state, const zab_aead_key *key, const uint8_t *nonce, size_t size)
{
    bool avx2 = !key->portable && zab_aead_has_avx2();
    zab_chacha20_start(&state->cipher, key->bytes, nonce, avx2);
    zab_chacha20_next(&state->cipher, state->batch, ZAB_CHACHA20_BLOCK + size);
    zab_poly1305_start(&state->mac, state->batch, avx2);
}

/* Goes upwards and reads each piece before it writes it, so `out` may start before `in`. */
static void exclusive_or(uint8_t *out, const uint8_t *in, const uint8_t *stream, size_t size)
{
    uint64_t piece[2];
    uint64_t mask[2];
    size_t at = 0;
    for (; at + sizeof piece <= size; at += sizeof piece) {
        memcpy(piece, in + at, sizeof piece);
        memcpy(mask, stream + at, sizeof mask);
        piece[0] ^= mask[0];
        piece[1] ^= mask[1];
        memcpy(out + at, piece, sizeof piece);
    }
    for (; at < size; at++) {
        out[at] = in[at] ^ stream[at];
    }
}

static void apply_key_stream(aead_state *state, uint8_t *out, const uint8_t *in, size_t size)
{
    size_t at = zab_min(size, ZAB_CHACHA20_BATCH - ZAB_CHACHA20_BLOCK);
    exclusive_or(out, in, state->batch + ZAB_CHACHA20_BLOCK, at);
    for (; at < size; at += ZAB_CHACHA20_BATCH) {
        size_t piece = zab_min(size - at, ZAB_CHACHA20_BATCH);
        zab_chacha20_next(&state->cipher, state->batch, piece);
        exclusive_or(out + at, in + at, state->batch, piece);
    }
}

static void make_tag(aead_state *state, zab_bytes associated, const uint8_t *ciphertext,
                     size_t size)
{
    uint8_t sizes[2 * sizeof(uint64_t)];
    zab_store_le64(sizes, associated.size);
    zab_store_le64(sizes + sizeof(uint64_t), size);
    zab_poly1305_add_padded(&state->mac, associated.data, associated.size);
    zab_poly1305_add_padded(&state->mac, ciphertext, size);
    zab_poly1305_add_padded(&state->mac, sizes, sizeof sizes);
    zab_poly1305_finish(&state->mac, state->tag);
}

void zab_aead_seal(const zab_aead_key *key, const uint8_t nonce[ZAB_AEAD_NONCE_SIZE],
                   zab_bytes associated, zab_bytes text, uint8_t *sealed)
{
    aead_state state;
    start(&state, key, nonce, text.size);
    apply_key_stream(&state, sealed, text.data, text.size);
    make_tag(&state, associated, sealed, text.size);
    memcpy(sealed + text.size, state.tag, sizeof state.tag);
    explicit_bzero(&state, sizeof state);
}

bool zab_aead_open(const zab_aead_key *key, const uint8_t nonce[ZAB_AEAD_NONCE_SIZE],
                   zab_bytes associated, zab_bytes sealed, uint8_t *text)
{
    if (sealed.size < ZAB_AEAD_TAG_SIZE) {
        return false;
    }
    const uint8_t *ciphertext = sealed.data;
    size_t size = sealed.size - ZAB_AEAD_TAG_SIZE;
    aead_state state;
    start(&state, key, nonce, size);
    make_tag(&state, associated, ciphertext, size);
    bool holds = zab_secrets_equal(state.tag, ciphertext + size, sizeof state.tag);
    if (holds) {
        apply_key_stream(&state, text, ciphertext, size);
    }
    explicit_bzero(&state, sizeof state);
    return holds;
}
