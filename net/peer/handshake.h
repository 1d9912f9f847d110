/* The exchange that opens every peer connection. The caller sends a hello, the answerer its hello,
 * the caller a proof, and the answerer its proof with a verdict. All four have a fixed size and a
 * checksum; docs/formats.md has their fields.
 *
 * The ends settle on the highest version that both speak, and on one secret that both hold
 * (keyring.h). Each proof covers that version and all that was sent before it, so nobody between
 * them can talk them down to an older version or a lesser secret. The caller proves first, so that
 * a stranger who connects gets nothing to guess the secret from. */
#ifndef NET_PEER_HANDSHAKE_H
#define NET_PEER_HANDSHAKE_H

#include "net/io/socket.h"
#include "net/io/wrap.h"
#include "net/peer/keyring.h"

enum {
    ZAB_PEER_VERSION_MIN = 2,
    ZAB_PEER_VERSION_MAX = 2,
    ZAB_HELLO_SIZE = 67,
    ZAB_VERDICT_SIZE = 1 + ZAB_PACKED_ADDRESS_SIZE,
    ZAB_PROOF_SIZE = ZAB_VERDICT_SIZE + ZAB_PROOFS_SIZE + 4,
    ZAB_HANDSHAKE_LIMIT_US = 5000000,
    ZAB_COMPLAINT_GAP_US = 10000000 /* between log lines about refusals from one source */
};

/* Limits the log lines about one source. If one is due, starts a new quiet time and says so. */
static inline bool zab_may_complain(uint64_t *quiet_until_us, uint64_t now_us)
{
    if (now_us < *quiet_until_us) {
        return false;
    }
    *quiet_until_us = now_us + ZAB_COMPLAINT_GAP_US;
    return true;
}

/* One run of a member's process. */
typedef struct zab_run {
    uint64_t number;            /* random, and never 0 */
    zab_packed_address address; /* where it says that it listens */
} zab_run;

/* What the answerer says to a caller that has proved itself. */
typedef enum zab_peer_verdict {
    ZAB_VERDICT_WELCOME,
    ZAB_VERDICT_LATER,     /* the caller is to call again */
    ZAB_VERDICT_DUPLICATE, /* the answerer has a link to another process with the caller's id */
    ZAB_VERDICT_NO_VOTER   /* the caller has a voter's id, but only the observers' secret */
} zab_peer_verdict;

/* The versions of the peer protocol that a member speaks. */
typedef struct zab_versions {
    uint32_t lowest;
    uint32_t highest;
} zab_versions;

typedef struct zab_handshake zab_handshake;

/* This member, as its handshakes see it. */
typedef struct zab_local_peer {
    zab_loop *loop;
    const zab_env *env;
    const zab_wrapper *wrapper; /* or NULL */
    uint32_t id;
    uint64_t run;
    zab_socket_address address; /* of the listening socket */
    zab_versions versions;
    zab_keyring keyring;
    bool (*knows)(void *arg, uint32_t peer);
    bool (*is_observer)(void *arg, uint32_t peer);
    /* Whether a call to `peer` is to become the link. If not, it is a knock. */
    bool (*wants_link)(void *arg, uint32_t peer);
    /* Sets the verdict on a proven caller, and for a duplicate the address of the first. */
    void (*judge)(void *arg, zab_handshake *handshake);
    /* Takes over the socket and the wrap of a finished handshake, whatever the verdict. */
    void (*met)(void *arg, const zab_handshake *handshake, int fd);
    void *arg;
} zab_local_peer;

struct zab_handshake {
    const zab_local_peer *self;
    zab_wrap *wrap; /* that the messages pass through, or NULL; whoever has the socket closes it */
    zab_run peer_run;
    zab_hasher transcript;
    zab_shared_secret shared;
    uint32_t peer;
    uint32_t version; /* on which the ends have settled */
    zab_peer_verdict verdict;
    bool calling;
    bool knock;                       /* the caller will hang up after the handshake */
    bool greeted;                     /* both hellos have passed */
    zab_packed_address own_address;   /* as the hello gave it */
    zab_packed_address first_address; /* of the process that the caller duplicates */
    uint8_t own_hello[ZAB_HELLO_SIZE];
    uint8_t peer_hello[ZAB_HELLO_SIZE];
    uint8_t peer_proof[ZAB_PROOF_SIZE];
    size_t received; /* of the message that is awaited */
};

/* Starts on a connected socket: calls `peer` at `host`, or answers if they are 0 and NULL.
 * Errors: ZAB_EIO, ZAB_ENOMEM, and ZAB_EAUTHFAILED if the wrapper fails. */
int zab_handshake_start(zab_handshake *handshake, const zab_local_peer *self, uint32_t peer, int fd,
                        const char *host, zab_reason *why);

/* The events that zab_handshake_step waits for. */
uint32_t zab_handshake_events(const zab_handshake *handshake);

/* Goes on after such an event, and reads nothing past the handshake. Returns ZAB_OK when `peer`
 * is proven and the verdict given, ZAB_EBUSY to wait for more, ZAB_EAUTHFAILED if either end
 * refuses, and ZAB_EIO if the connection ends or damages a message. */
int zab_handshake_step(zab_handshake *handshake, int fd, zab_reason *why);

/* Gives the keys for the link of a finished handshake. */
void zab_handshake_make_keys(const zab_handshake *handshake, zab_link_keys *keys);

#endif
