/* Derives proofs and link keys from the secrets. keyring.h says why they are safe. */
#include "net/peer/keyring.h"

#include "zab/base/codec.h"
#include "zab/base/hkdf.h"

static const char salt[] = "libzab peers";

/* By whether they are the caller's. */
static const char *const proof_labels[] = {"answerer proof", "caller proof"};
static const char *const key_labels[] = {"answerer key", "caller key"};

static void add_secret(zab_keyring *ring, const char *secret)
{
    if (secret != NULL) {
        zab_hkdf_extract((zab_bytes){salt, strlen(salt)}, (zab_bytes){secret, strlen(secret)},
                         &ring->keys[ring->count++]);
    }
}

void zab_keyring_init(zab_keyring *ring, const zab_secrets *secrets)
{
    *ring = (zab_keyring){0};
    add_secret(ring, secrets->secret);
    add_secret(ring, secrets->other_secret);
    ring->voters_count = ring->count;
    add_secret(ring, secrets->observer_secret);
    add_secret(ring, secrets->other_observer_secret);
    ring->has_secret = ring->count > 0;
    if (!ring->has_secret) {
        add_secret(ring, "");
    }
}

static void derive(const zab_hmac_key *key, const char *label, const zab_hasher *transcript,
                   uint8_t out[ZAB_SHA256_SIZE])
{
    zab_hasher so_far = *transcript;
    uint8_t digest[ZAB_SHA256_SIZE];
    zab_hasher_finish(&so_far, digest);
    uint8_t memory[ZAB_HKDF_INFO_MAX];
    zab_buf info = zab_buf_over(memory, sizeof memory);
    zab_put_raw(&info, label, strlen(label));
    zab_put_raw(&info, digest, sizeof digest);
    zab_hkdf_expand(key, zab_buf_bytes(&info), out);
}

void zab_keyring_offer(const zab_keyring *ring, const zab_hasher *transcript,
                       uint8_t proofs[ZAB_PROOFS_SIZE])
{
    for (size_t i = 0; i < ring->count; i++) {
        derive(&ring->keys[i], proof_labels[true], transcript, proofs + i * ZAB_SHA256_SIZE);
    }
}

void zab_keyring_answer(const zab_keyring *ring, zab_shared_secret shared,
                        const zab_hasher *transcript, uint8_t proofs[ZAB_PROOFS_SIZE])
{
    derive(&ring->keys[shared.key], proof_labels[false], transcript,
           proofs + shared.place * ZAB_SHA256_SIZE);
}

bool zab_keyring_verify(const zab_keyring *ring, bool calling, const zab_hasher *transcript,
                        const uint8_t proofs[ZAB_PROOFS_SIZE], zab_shared_secret *shared)
{
    uint8_t expected[ZAB_SECRETS_MAX][ZAB_SHA256_SIZE];
    for (size_t key = 0; key < ring->count; key++) {
        derive(&ring->keys[key], proof_labels[!calling], transcript, expected[key]);
    }
    for (size_t place = 0; place < ZAB_SECRETS_MAX; place++) {
        for (size_t key = 0; key < ring->count; key++) {
            if (zab_hmac_equal(expected[key], proofs + place * ZAB_SHA256_SIZE)) {
                *shared = (zab_shared_secret){.key = key, .place = place};
                return true;
            }
        }
    }
    return false;
}

bool zab_keyring_is_observer_only(const zab_keyring *ring, zab_shared_secret shared)
{
    return ring->voters_count > 0 && shared.key >= ring->voters_count;
}

void zab_keyring_make_link_keys(const zab_keyring *ring, zab_shared_secret shared, bool calling,
                                const zab_hasher *transcript, zab_link_keys *keys)
{
    *keys = (zab_link_keys){.sealed = ring->has_secret,
                            .observer_only = zab_keyring_is_observer_only(ring, shared)};
    derive(&ring->keys[shared.key], key_labels[calling], transcript, keys->sending.bytes);
    derive(&ring->keys[shared.key], key_labels[!calling], transcript, keys->receiving.bytes);
}
