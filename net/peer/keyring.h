/* The secrets that a member holds, and all that is derived from them.
 *
 * Each proof and each key is HKDF of one secret, a label and a hash of the handshake so far. The
 * label keeps the purposes and the directions apart. The hash covers a nonce from either end, so no
 * two links have a key in common, and ends that saw different handshakes agree on nothing. */
#ifndef NET_PEER_KEYRING_H
#define NET_PEER_KEYRING_H

#include "zab/base/aead.h"
#include "zab/base/sha256.h"

enum { ZAB_SECRETS_MAX = 4, ZAB_PROOFS_SIZE = ZAB_SECRETS_MAX * ZAB_SHA256_SIZE };

/* As in zab_options. Any may be NULL. */
typedef struct zab_secrets {
    const char *secret;
    const char *other_secret;
    const char *observer_secret;
    const char *other_observer_secret;
} zab_secrets;

typedef struct zab_keyring {
    /* The voters' secrets come first. A member with no secret has the empty one instead. */
    zab_hmac_key keys[ZAB_SECRETS_MAX];
    size_t count;
    size_t voters_count;
    bool has_secret;
} zab_keyring;

/* What a handshake leaves to its link. The holder wipes it. */
typedef struct zab_link_keys {
    bool sealed; /* false between members with no secret */
    bool observer_only;
    zab_aead_key sending;
    zab_aead_key receiving;
} zab_link_keys;

/* A secret that both ends hold: where it is on our ring, and in the caller's list of proofs. */
typedef struct zab_shared_secret {
    size_t key;
    size_t place;
} zab_shared_secret;

void zab_keyring_init(zab_keyring *ring, const zab_secrets *secrets);

/* The caller proves every secret that it has. The rest of `proofs` stays as it is. */
void zab_keyring_offer(const zab_keyring *ring, const zab_hasher *transcript,
                       uint8_t proofs[ZAB_PROOFS_SIZE]);
/* The answerer proves only the shared one, in the place where the caller did. */
void zab_keyring_answer(const zab_keyring *ring, zab_shared_secret shared,
                        const zab_hasher *transcript, uint8_t proofs[ZAB_PROOFS_SIZE]);
/* Finds the first of the other end's proofs that holds under one of our secrets. */
bool zab_keyring_verify(const zab_keyring *ring, bool calling, const zab_hasher *transcript,
                        const uint8_t proofs[ZAB_PROOFS_SIZE], zab_shared_secret *shared);

/* Whether the other end has proved only the observers' secret, while we have the voters'. A member
 * without the voters' secret cannot tell a voter from an observer. */
bool zab_keyring_is_observer_only(const zab_keyring *ring, zab_shared_secret shared);

void zab_keyring_make_link_keys(const zab_keyring *ring, zab_shared_secret shared, bool calling,
                                const zab_hasher *transcript, zab_link_keys *keys);

#endif
