/* Writes and checks the four messages of the handshake, for the caller and for the answerer.
 * handshake.h says what they prove. */
#include "net/peer/handshake.h"

#include "zab/base/codec.h"
#include "zab/base/crc32c.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

enum {
    MAGIC = 0x5a414250,      /* "ZABP" */
    FIRST_RANGE_VERSION = 2, /* from this on, every hello has one layout, with a range */
    PREAMBLE_SIZE = 16, /* the magic, the lowest version and the two ids, which version 1 has too */
    NONCE_SIZE = 16,
    CHECKSUM_SIZE = 4,
    KNOCK_FLAG = 1
};

/* Appends the checksum and sends. A new socket always has room for these few bytes. */
static int send_message(const zab_handshake *handshake, int fd, zab_buf *message, zab_reason *why)
{
    zab_put_u32(message, zab_crc32c(0, message->data, message->size));
    bool is_sent =
        handshake->wrap != NULL
            ? zab_wrap_put(handshake->wrap, zab_buf_bytes(message)) == ZAB_OK
            : send(fd, message->data, message->size, MSG_NOSIGNAL) == (ssize_t)message->size;
    if (is_sent) {
        return ZAB_OK;
    }
    if (zab_wrap_failure(handshake->wrap) != NULL) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "%s", zab_wrap_failure(handshake->wrap));
    }
    zab_explain_errno(why, errno, "the connection failed");
    return ZAB_EIO;
}

/* Adds what has come, if anything, to the message of `size` bytes that is awaited. */
static int receive_part(zab_handshake *handshake, int fd, uint8_t *awaited, size_t size,
                        zab_reason *why)
{
    uint8_t *rest = awaited + handshake->received;
    size_t room = size - handshake->received;
    size_t got;
    bool has_ended;
    if (handshake->wrap != NULL) {
        has_ended = zab_wrap_get(handshake->wrap, rest, room, &got) != ZAB_OK;
    } else {
        ssize_t result = recv(fd, rest, room, 0);
        has_ended = result == 0 || (result < 0 && errno != EAGAIN);
        got = result > 0 ? (size_t)result : 0;
    }
    if (has_ended && zab_wrap_failure(handshake->wrap) != NULL) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "%s", zab_wrap_failure(handshake->wrap));
    }
    if (has_ended) {
        return ZAB_FAIL(why, ZAB_EIO, "the connection ended during the handshake");
    }
    handshake->received += got;
    return got > 0 ? ZAB_OK : ZAB_EBUSY;
}

static bool is_intact(const uint8_t *message, size_t size)
{
    size_t covered = size - CHECKSUM_SIZE;
    return zab_load_u32(message + covered) == zab_crc32c(0, message, covered);
}

static zab_packed_address get_address(zab_reader *reader)
{
    zab_packed_address address;
    memcpy(address.bytes, zab_get_raw(reader, sizeof address.bytes).data, sizeof address.bytes);
    return address;
}

static int send_hello(zab_handshake *handshake, int fd, zab_reason *why)
{
    const zab_local_peer *self = handshake->self;
    uint8_t nonce[NONCE_SIZE];
    if (self->env->random(self->env->arg, nonce, sizeof nonce) != 0) {
        return ZAB_FAIL(why, ZAB_EIO, "the random source failed");
    }
    handshake->own_address = zab_address_pack(&self->address, fd);
    zab_buf hello = zab_buf_over(handshake->own_hello, ZAB_HELLO_SIZE);
    zab_put_u32(&hello, MAGIC);
    zab_put_u32(&hello, self->versions.lowest);
    zab_put_u32(&hello, self->id);
    zab_put_u32(&hello, handshake->peer);
    zab_put_u32(&hello, self->versions.highest);
    zab_put_u64(&hello, self->run);
    zab_put_raw(&hello, handshake->own_address.bytes, ZAB_PACKED_ADDRESS_SIZE);
    zab_put_u8(&hello, handshake->knock ? KNOCK_FLAG : 0);
    zab_put_raw(&hello, nonce, sizeof nonce);
    return send_message(handshake, fd, &hello, why);
}

static void start_transcript(zab_handshake *handshake)
{
    const uint8_t *hellos[] = {handshake->peer_hello, handshake->own_hello};
    uint8_t version[sizeof handshake->version];
    zab_store_u32(version, handshake->version);
    handshake->transcript = zab_sha256_start();
    zab_hasher_add(&handshake->transcript, hellos[handshake->calling], ZAB_HELLO_SIZE);
    zab_hasher_add(&handshake->transcript, hellos[!handshake->calling], ZAB_HELLO_SIZE);
    zab_hasher_add(&handshake->transcript, version, sizeof version);
}

static int send_proof(zab_handshake *handshake, int fd, bool earned, zab_reason *why)
{
    uint8_t memory[ZAB_PROOF_SIZE];
    zab_buf proof = zab_buf_over(memory, sizeof memory);
    zab_put_u8(&proof, (uint8_t)handshake->verdict);
    zab_put_raw(&proof, handshake->first_address.bytes, ZAB_PACKED_ADDRESS_SIZE);
    zab_hasher *transcript = &handshake->transcript;
    zab_hasher_add(transcript, proof.data, ZAB_VERDICT_SIZE);
    uint8_t proofs[ZAB_PROOFS_SIZE] = {0};
    if (handshake->calling) {
        zab_keyring_offer(&handshake->self->keyring, transcript, proofs);
    } else if (earned) {
        zab_keyring_answer(&handshake->self->keyring, handshake->shared, transcript, proofs);
    }
    zab_hasher_add(transcript, proofs, sizeof proofs);
    zab_put_raw(&proof, proofs, sizeof proofs);
    return send_message(handshake, fd, &proof, why);
}

typedef struct versions_text {
    char text[sizeof "4294967295 to 4294967295"];
} versions_text;

static versions_text format_versions(zab_versions versions)
{
    versions_text out;
    if (versions.lowest == versions.highest) {
        (void)snprintf(out.text, sizeof out.text, "%u", versions.lowest);
    } else {
        (void)snprintf(out.text, sizeof out.text, "%u to %u", versions.lowest, versions.highest);
    }
    return out;
}

static int refuse_versions(const zab_handshake *handshake, zab_versions offered, zab_reason *why)
{
    versions_text theirs = format_versions(offered);
    versions_text ours = format_versions(handshake->self->versions);
    return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it speaks version %s of the peer protocol, not %s",
                    theirs.text, ours.text);
}

/* The hello of version 1 is shorter, so this runs as soon as the preamble has come. */
static int check_version(zab_handshake *handshake, int fd, zab_reason *why)
{
    zab_reader preamble = zab_reader_of((zab_bytes){handshake->peer_hello, PREAMBLE_SIZE});
    if (zab_get_u32(&preamble) != MAGIC) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it does not speak libzab's peer protocol");
    }
    uint32_t version = zab_get_u32(&preamble);
    if (version >= FIRST_RANGE_VERSION) {
        return ZAB_OK;
    }
    if (!handshake->calling) {
        (void)send_hello(handshake, fd, why); /* so that the caller can tell why */
    }
    return refuse_versions(handshake, (zab_versions){version, version}, why);
}

static int take_hello(zab_handshake *handshake, int fd, zab_reason *why)
{
    const zab_local_peer *self = handshake->self;
    zab_reader hello = zab_reader_of((zab_bytes){handshake->peer_hello, ZAB_HELLO_SIZE});
    (void)zab_get_u32(&hello); /* the magic */
    zab_versions offered = {.lowest = zab_get_u32(&hello)};
    uint32_t from = zab_get_u32(&hello);
    uint32_t to = zab_get_u32(&hello);
    offered.highest = zab_get_u32(&hello);
    handshake->peer_run.number = zab_get_u64(&hello);
    handshake->peer_run.address = get_address(&hello);
    int error = ZAB_OK;
    if (!handshake->calling) {
        /* Answered even if it is refused, so that the caller can tell why. */
        handshake->peer = self->knows(self->arg, from) ? from : 0;
        error = send_hello(handshake, fd, why);
        handshake->knock = (zab_get_u8(&hello) & KNOCK_FLAG) != 0;
    }
    handshake->version = (uint32_t)zab_min(offered.highest, self->versions.highest);
    if (handshake->version < zab_max(offered.lowest, self->versions.lowest)) {
        return refuse_versions(handshake, offered, why);
    }
    if (handshake->peer == 0) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it claims id %u, which is not a peer here",
                        zab_member_number(from));
    }
    if (from != handshake->peer) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it is member %u; the member lists differ",
                        zab_member_number(from));
    }
    if (to == 0) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "member %u does not have member %u as a peer",
                        zab_member_number(from), zab_member_number(self->id));
    }
    if (to != self->id) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED,
                        "member %u takes this for member %u; the member lists differ",
                        zab_member_number(from), zab_member_number(to));
    }
    handshake->greeted = true;
    start_transcript(handshake);
    if (handshake->calling) {
        error = send_proof(handshake, fd, true, why);
    }
    return error != ZAB_OK ? error : ZAB_EBUSY;
}

static bool verify_proof(zab_handshake *handshake)
{
    const uint8_t *proofs = handshake->peer_proof + ZAB_VERDICT_SIZE;
    zab_hasher_add(&handshake->transcript, handshake->peer_proof, ZAB_VERDICT_SIZE);
    bool proven = zab_keyring_verify(&handshake->self->keyring, handshake->calling,
                                     &handshake->transcript, proofs, &handshake->shared);
    zab_hasher_add(&handshake->transcript, proofs, ZAB_PROOFS_SIZE);
    return proven;
}

static int take_proof(zab_handshake *handshake, int fd, zab_reason *why)
{
    const zab_local_peer *self = handshake->self;
    if (!verify_proof(handshake)) {
        if (!handshake->calling) {
            (void)send_proof(handshake, fd, false, why);
        }
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it claims id %u but has a different secret",
                        zab_member_number(handshake->peer));
    }
    bool observer_only = zab_keyring_is_observer_only(&self->keyring, handshake->shared);
    if (observer_only && !self->is_observer(self->arg, handshake->peer)) {
        if (!handshake->calling) {
            handshake->verdict = ZAB_VERDICT_NO_VOTER;
            (void)send_proof(handshake, fd, true, why);
        }
        return ZAB_FAIL(why, ZAB_EAUTHFAILED,
                        "it claims id %u, a voter's, but proves only the observers' secret",
                        zab_member_number(handshake->peer));
    }
    if (!handshake->calling) {
        self->judge(self->arg, handshake);
        return send_proof(handshake, fd, true, why);
    }
    zab_reader proof = zab_reader_of((zab_bytes){handshake->peer_proof, ZAB_VERDICT_SIZE});
    handshake->verdict = (zab_peer_verdict)zab_get_u8(&proof);
    handshake->first_address = get_address(&proof);
    if (handshake->verdict == ZAB_VERDICT_NO_VOTER) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED,
                        "it has member %u as a voter, and this process lacks the voters' secret",
                        zab_member_number(self->id));
    }
    /* A duplicate stays away from every peer, and an observer must not keep a voter out. */
    if (observer_only && handshake->verdict == ZAB_VERDICT_DUPLICATE) {
        handshake->verdict = ZAB_VERDICT_LATER;
    }
    return ZAB_OK;
}

void zab_handshake_make_keys(const zab_handshake *handshake, zab_link_keys *keys)
{
    zab_keyring_make_link_keys(&handshake->self->keyring, handshake->shared, handshake->calling,
                               &handshake->transcript, keys);
}

int zab_handshake_start(zab_handshake *handshake, const zab_local_peer *self, uint32_t peer, int fd,
                        const char *host, zab_reason *why)
{
    *handshake = (zab_handshake){.self = self, .peer = peer, .calling = peer != 0};
    if (self->wrapper != NULL &&
        (handshake->wrap = zab_wrap_open(self->env, self->wrapper, fd, host)) == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the connection");
    }
    if (!handshake->calling) {
        return ZAB_OK;
    }
    handshake->knock = !self->wants_link(self->arg, peer);
    return send_hello(handshake, fd, why);
}

uint32_t zab_handshake_events(const zab_handshake *handshake)
{
    return handshake->wrap != NULL ? zab_wrap_interest(handshake->wrap, EPOLLIN) : EPOLLIN;
}

int zab_handshake_step(zab_handshake *handshake, int fd, zab_reason *why)
{
    uint8_t *awaited = handshake->greeted ? handshake->peer_proof : handshake->peer_hello;
    size_t size = handshake->greeted ? ZAB_PROOF_SIZE : ZAB_HELLO_SIZE;
    int error = receive_part(handshake, fd, awaited, size, why);
    if (error == ZAB_OK && !handshake->greeted && handshake->received >= PREAMBLE_SIZE) {
        error = check_version(handshake, fd, why);
    }
    if (error != ZAB_OK) {
        return error;
    }
    if (handshake->received < size) {
        return ZAB_EBUSY;
    }
    if (!is_intact(awaited, size)) {
        return ZAB_FAIL(why, ZAB_EIO, "the handshake was damaged on its way");
    }
    handshake->received = 0;
    return handshake->greeted ? take_proof(handshake, fd, why) : take_hello(handshake, fd, why);
}
