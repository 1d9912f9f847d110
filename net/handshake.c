#include "net/handshake.h"

#include "zab/base/codec.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    MAGIC = 0x5a414250, /* "ZABP" */
    VERSION = 1,
    NONCE_AT = 16,
    CALLER_LABEL = 'C',
    ANSWERER_LABEL = 'A'
};

void zab_identity_set_secrets(zab_identity *self, const char *secret, const char *other_secret)
{
    secret = secret != NULL ? secret : "";
    other_secret = other_secret != NULL ? other_secret : secret;
    zab_hmac_key_init(&self->keys[0], secret, strlen(secret));
    zab_hmac_key_init(&self->keys[1], other_secret, strlen(other_secret));
}

/* A new socket always has room for these few bytes. */
static int send_whole(int fd, const void *data, size_t size, zab_reason *why)
{
    if (send(fd, data, size, MSG_NOSIGNAL) != (ssize_t)size) {
        zab_explain_errno(why, errno, "the connection failed");
        return ZAB_EIO;
    }
    return ZAB_OK;
}

static int send_hello(zab_handshake *handshake, int fd, zab_reason *why)
{
    zab_buf hello = zab_buf_over(handshake->own_hello, NONCE_AT);
    zab_put_u32(&hello, MAGIC);
    zab_put_u32(&hello, VERSION);
    zab_put_u32(&hello, handshake->self->id);
    zab_put_u32(&hello, handshake->peer);
    const zab_env *env = zab_loop_env(handshake->self->loop);
    if (env->random(env->arg, handshake->own_hello + NONCE_AT, ZAB_HELLO_SIZE - NONCE_AT) != 0) {
        return ZAB_FAIL(why, ZAB_EIO, "the random source failed");
    }
    return send_whole(fd, handshake->own_hello, ZAB_HELLO_SIZE, why);
}

static void make_proof(const zab_handshake *handshake, bool of_caller, uint8_t *proof)
{
    uint8_t memory[1 + 2 * ZAB_HELLO_SIZE];
    zab_buf text = zab_buf_over(memory, sizeof memory);
    const uint8_t *hellos[] = {handshake->peer_hello, handshake->own_hello};
    zab_put_u8(&text, of_caller ? CALLER_LABEL : ANSWERER_LABEL);
    zab_put_raw(&text, hellos[handshake->calling], ZAB_HELLO_SIZE);
    zab_put_raw(&text, hellos[!handshake->calling], ZAB_HELLO_SIZE);
    for (size_t i = 0; i < ZAB_KEYS; i++) {
        zab_hmac(&handshake->self->keys[i], text.data, text.size, proof + i * ZAB_SHA256_SIZE);
    }
}

static int send_proof(const zab_handshake *handshake, int fd, bool earned, zab_reason *why)
{
    uint8_t proof[ZAB_PROOF_SIZE] = {0};
    if (earned) {
        make_proof(handshake, handshake->calling, proof);
    }
    return send_whole(fd, proof, sizeof proof, why);
}

static int take_hello(zab_handshake *handshake, int fd, zab_reason *why)
{
    const zab_identity *self = handshake->self;
    zab_reader hello = zab_reader_of((zab_bytes){handshake->peer_hello, ZAB_HELLO_SIZE});
    if (zab_get_u32(&hello) != MAGIC) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it does not speak libzab's peer protocol");
    }
    uint32_t version = zab_get_u32(&hello);
    uint32_t from = zab_get_u32(&hello);
    uint32_t to = zab_get_u32(&hello);
    int error = ZAB_OK;
    if (!handshake->calling) {
        /* Answered even if it is refused, so that the caller can tell why. */
        handshake->peer = self->knows(self->arg, from) ? from : 0;
        error = send_hello(handshake, fd, why);
    }
    if (version != VERSION) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it speaks version %u of the peer protocol, not %d",
                        version, VERSION);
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
    error = handshake->calling ? send_proof(handshake, fd, true, why) : error;
    return error != ZAB_OK ? error : ZAB_EBUSY;
}

static int take_proof(zab_handshake *handshake, int fd, zab_reason *why)
{
    uint8_t expected[ZAB_PROOF_SIZE];
    make_proof(handshake, !handshake->calling, expected);
    bool proven = false;
    for (size_t own = 0; own < ZAB_PROOF_SIZE; own += ZAB_SHA256_SIZE) {
        for (size_t other = 0; other < ZAB_PROOF_SIZE; other += ZAB_SHA256_SIZE) {
            proven |= zab_hmac_equal(expected + own, handshake->peer_proof + other);
        }
    }
    int error = handshake->calling ? ZAB_OK : send_proof(handshake, fd, proven, why);
    if (!proven) {
        return ZAB_FAIL(why, ZAB_EAUTHFAILED, "it claims id %u but has a different secret",
                        handshake->peer);
    }
    return error;
}

int zab_handshake_start(zab_handshake *handshake, const zab_identity *self, uint32_t peer, int fd,
                        zab_reason *why)
{
    *handshake = (zab_handshake){.self = self, .peer = peer, .calling = peer != 0};
    return handshake->calling ? send_hello(handshake, fd, why) : ZAB_OK;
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
    if (handshake->received < size) {
        return ZAB_EBUSY;
    }
    handshake->received = 0;
    return handshake->greeted ? take_proof(handshake, fd, why) : take_hello(handshake, fd, why);
}
