/* The exchange that opens every peer connection. All four messages have a fixed size:
 *
 *   caller   -> hello   "ZABP", version, own id, the other's id (32 bits each), a 16-byte nonce
 *   answerer -> hello   the same; the other's id is 0 if the caller is not its peer
 *   caller   -> proof   HMAC-SHA-256 of a direction label and both hellos, under each of two keys
 *   answerer -> proof   the same, or zeros if the caller's proof was wrong
 *
 * One key in common is enough. The caller proves first, so that a stranger who connects gets
 * nothing to guess the secret from. */
#ifndef NET_HANDSHAKE_H
#define NET_HANDSHAKE_H

#include "net/loop.h"
#include "zab/base/sha256.h"

enum {
    ZAB_HELLO_SIZE = 32,
    ZAB_KEYS = 2,
    ZAB_PROOF_SIZE = ZAB_KEYS * ZAB_SHA256_SIZE,
    ZAB_HANDSHAKE_LIMIT_US = 5000000,
    ZAB_COMPLAINT_GAP_US = 10000000 /* between log lines about refusals from one source */
};

/* This member, as its handshakes see it. */
typedef struct zab_identity {
    zab_loop *loop;
    uint32_t id;
    zab_hmac_key keys[ZAB_KEYS];
    bool (*knows)(void *arg, uint32_t peer);
    /* Takes over the socket of a finished handshake. */
    void (*met)(void *arg, uint32_t peer, int fd, bool called);
    void *arg;
} zab_identity;

/* With no secret the key is empty. */
void zab_identity_set_secrets(zab_identity *self, const char *secret, const char *other_secret);

typedef struct zab_handshake {
    const zab_identity *self;
    uint32_t peer;
    bool calling;
    bool greeted; /* both hellos have passed */
    uint8_t own_hello[ZAB_HELLO_SIZE];
    uint8_t peer_hello[ZAB_HELLO_SIZE];
    uint8_t peer_proof[ZAB_PROOF_SIZE];
    size_t received; /* of the message that is awaited */
} zab_handshake;

/* Starts on a connected socket: calls `peer`, or answers if it is 0. Errors: ZAB_EIO. */
int zab_handshake_start(zab_handshake *handshake, const zab_identity *self, uint32_t peer, int fd,
                        zab_reason *why);

/* Goes on when `fd` is readable, and reads nothing past the handshake. Returns ZAB_OK when `peer`
 * is proven, ZAB_EBUSY to wait for more, ZAB_EAUTHFAILED if either side refuses, and ZAB_EIO if the
 * connection ends. */
int zab_handshake_step(zab_handshake *handshake, int fd, zab_reason *why);

#endif
