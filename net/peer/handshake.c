/* Writes and checks the four messages of the handshake, for the caller and for the answerer.
 * handshake.h says what they prove. */
#include "net/peer/handshake.h"

#include "zab/base/codec.h"
#include "zab/base/crc32c.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    MAGIC = 0x5a414250, /* "ZABP" */
    VERSION = 2,
    PREAMBLE_SIZE = 16, /* the magic, the version and the two ids, alike in every version */
    NONCE_SIZE = 16,
    CHECKSUM_SIZE = 4,
    MACS_SIZE = ZAB_KEYS * ZAB_SHA256_SIZE,
    KNOCK_FLAG = 1,
    CALLER_LABEL = 'C',
    ANSWERER_LABEL = 'A'
};

void zab_local_peer_set_secrets(zab_local_peer *self, const char *secret, const char *other_secret)
{
    secret = secret != NULL ? secret : "";
    other_secret = other_secret != NULL ? other_secret : secret;
    zab_hmac_key_init(&self->keys[0], secret, strlen(secret));
    zab_hmac_key_init(&self->keys[1], other_secret, strlen(other_secret));
}

/* Appends the checksum and sends. A new socket always has room for these few bytes. */
static int send_message(int fd, zab_buf *message, zab_reason *why)
{
    zab_put_u32(message, zab_crc32c(0, message->data, message->size));
    if (send(fd, message->data, message->size, MSG_NOSIGNAL) != (ssize_t)message->size) {
        zab_explain_errno(why, errno, "the connection failed");
        return ZAB_EIO;
    }
    return ZAB_OK;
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
    zab_put_u32(&hello, VERSION);
    zab_put_u32(&hello, self->id);
    zab_put_u32(&hello, handshake->peer);
    zab_put_u64(&hello, self->run);
    zab_put_raw(&hello, handshake->own_address.bytes, ZAB_PACKED_ADDRESS_SIZE);
    zab_put_u8(&hello, handshake->knock ? KNOCK_FLAG : 0);
    zab_put_raw(&hello, nonce, sizeof nonce);
    return send_message(fd, &hello, why);
}

static void make_macs(const zab_handshake *handshake, bool of_caller, const uint8_t *verdict,
                      uint8_t *macs)
{
    uint8_t memory[1 + 2 * ZAB_HELLO_SIZE + ZAB_VERDICT_SIZE];
    zab_buf text = zab_buf_over(memory, sizeof memory);
    const uint8_t *hellos[] = {handshake->peer_hello, handshake->own_hello};
    zab_put_u8(&text, of_caller ? CALLER_LABEL : ANSWERER_LABEL);
    zab_put_raw(&text, hellos[handshake->calling], ZAB_HELLO_SIZE);
    zab_put_raw(&text, hellos[!handshake->calling], ZAB_HELLO_SIZE);
    zab_put_raw(&text, verdict, ZAB_VERDICT_SIZE);
    for (size_t i = 0; i < ZAB_KEYS; i++) {
        zab_hmac(&handshake->self->keys[i], text.data, text.size, macs + i * ZAB_SHA256_SIZE);
    }
}

static int send_proof(const zab_handshake *handshake, int fd, bool earned, zab_reason *why)
{
    uint8_t memory[ZAB_PROOF_SIZE];
    zab_buf proof = zab_buf_over(memory, sizeof memory);
    zab_put_u8(&proof, (uint8_t)handshake->verdict);
    zab_put_raw(&proof, handshake->first_address.bytes, ZAB_PACKED_ADDRESS_SIZE);
    uint8_t macs[MACS_SIZE] = {0};
    if (earned) {
        make_macs(handshake, handshake->calling, proof.data, macs);
    }
    zab_put_raw(&proof, macs, sizeof macs);
    return send_message(fd, &proof, why);
}

/* Another version's hello has another size, so this runs as soon as the preamble has come. */
static int check_version(zab_handshake *handshake, int fd, zab_reason *why)
{
    zab_reader preamble = zab_reader_of((zab_bytes){handshake->peer_hello, PREAMBLE_SIZE});
    if (zab_get_u32(&preamble) != MAGIC) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it does not speak libzab's peer protocol");
    }
    uint32_t version = zab_get_u32(&preamble);
    if (version == VERSION) {
        return ZAB_OK;
    }
    if (!handshake->calling) {
        (void)send_hello(handshake, fd, why); /* so that the caller can tell why */
    }
    return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it speaks version %u of the peer protocol, not %d",
                    version, VERSION);
}

static int take_hello(zab_handshake *handshake, int fd, zab_reason *why)
{
    const zab_local_peer *self = handshake->self;
    zab_reader hello = zab_reader_of((zab_bytes){handshake->peer_hello, ZAB_HELLO_SIZE});
    (void)zab_get_u64(&hello); /* the magic and the version */
    uint32_t from = zab_get_u32(&hello);
    uint32_t to = zab_get_u32(&hello);
    handshake->peer_run.number = zab_get_u64(&hello);
    handshake->peer_run.address = get_address(&hello);
    int error = ZAB_OK;
    if (!handshake->calling) {
        /* Answered even if it is refused, so that the caller can tell why. */
        handshake->peer = self->knows(self->arg, from) ? from : 0;
        error = send_hello(handshake, fd, why);
        handshake->knock = (zab_get_u8(&hello) & KNOCK_FLAG) != 0;
    }
    if (handshake->peer == 0) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it claims id %u, which is not a peer here", from);
    }
    if (from != handshake->peer) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it is member %u; the member lists differ", from);
    }
    if (to == 0) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "member %u does not have member %u as a peer", from,
                        self->id);
    }
    if (to != self->id) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED,
                        "member %u takes this for member %u; the member lists differ", from, to);
    }
    handshake->greeted = true;
    if (handshake->calling) {
        error = send_proof(handshake, fd, true, why);
    }
    return error != ZAB_OK ? error : ZAB_EBUSY;
}

static bool is_proven(const zab_handshake *handshake)
{
    uint8_t expected[MACS_SIZE];
    make_macs(handshake, !handshake->calling, handshake->peer_proof, expected);
    const uint8_t *given = handshake->peer_proof + ZAB_VERDICT_SIZE;
    bool proven = false;
    for (size_t own = 0; own < MACS_SIZE; own += ZAB_SHA256_SIZE) {
        for (size_t other = 0; other < MACS_SIZE; other += ZAB_SHA256_SIZE) {
            proven |= zab_hmac_equal(expected + own, given + other);
        }
    }
    return proven;
}

static int take_proof(zab_handshake *handshake, int fd, zab_reason *why)
{
    if (!is_proven(handshake)) {
        if (!handshake->calling) {
            (void)send_proof(handshake, fd, false, why);
        }
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it claims id %u but has a different secret",
                        handshake->peer);
    }
    if (!handshake->calling) {
        handshake->self->judge(handshake->self->arg, handshake);
        return send_proof(handshake, fd, true, why);
    }
    zab_reader proof = zab_reader_of((zab_bytes){handshake->peer_proof, ZAB_VERDICT_SIZE});
    handshake->verdict = (zab_peer_verdict)zab_get_u8(&proof);
    handshake->first_address = get_address(&proof);
    return ZAB_OK;
}

int zab_handshake_start(zab_handshake *handshake, const zab_local_peer *self, uint32_t peer, int fd,
                        zab_reason *why)
{
    *handshake = (zab_handshake){.self = self, .peer = peer, .calling = peer != 0};
    if (!handshake->calling) {
        return ZAB_OK;
    }
    handshake->knock = !self->wants_link(self->arg, peer);
    return send_hello(handshake, fd, why);
}

int zab_handshake_step(zab_handshake *handshake, int fd, zab_reason *why)
{
    uint8_t *awaited = handshake->greeted ? handshake->peer_proof : handshake->peer_hello;
    size_t size = handshake->greeted ? ZAB_PROOF_SIZE : ZAB_HELLO_SIZE;
    ssize_t got = recv(fd, awaited + handshake->received, size - handshake->received, 0);
    if (got < 0 && errno == EAGAIN) {
        return ZAB_EBUSY;
    }
    if (got <= 0) {
        return ZAB_FAIL(why, ZAB_EIO, "the connection ended during the handshake");
    }
    handshake->received += (size_t)got;
    if (!handshake->greeted && handshake->received >= PREAMBLE_SIZE) {
        int error = check_version(handshake, fd, why);
        if (error != ZAB_OK) {
            return error;
        }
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
