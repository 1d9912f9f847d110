/* Seals the bytes of a link into frames, and opens those of the other direction. It stands between
 * the messages and the stream's buffers, and passes the bytes of a link with no secret unchanged.
 *
 * A frame is ChaCha20-Poly1305 under the key of its link and direction, with its number as the
 * nonce. The number is not sent, so a frame that is altered, repeated, left out, moved or sent back
 * fails its tag. Frames know nothing of messages: all that one flush sends shares as few as will
 * hold it. They are small because only an opened frame counts as progress, and a slow link must
 * show some within the time-out. */
#ifndef NET_PEER_SEAL_H
#define NET_PEER_SEAL_H

#include "net/io/stream.h"
#include "net/peer/keyring.h"

enum {
    ZAB_FRAME_HEADER_SIZE = 4,
    /* With Poly1305's key, a full frame takes a whole number of ChaCha20's batches. */
    ZAB_FRAME_TEXT_MAX = 8192 - 64,
    ZAB_FRAME_OVERHEAD = ZAB_FRAME_HEADER_SIZE + ZAB_AEAD_TAG_SIZE
};

typedef struct zab_seal {
    zab_link_keys keys;
    uint64_t frames_sent;
    uint64_t frames_received;
    size_t opened_bytes; /* at the start of the stream's input; unopened frames follow them */
    /* The text of the next frame waits here, so that the stream never holds any in the clear. */
    size_t pending_bytes;
    uint8_t pending[ZAB_FRAME_TEXT_MAX];
} zab_seal;

void zab_seal_start(zab_seal *seal, const zab_link_keys *keys);
/* Wipes the keys and the unsent text, once the stream is shut. What was opened can still be taken.
 */
void zab_seal_end(zab_seal *seal);

/* These two append to the stream's output, in which a failed allocation shows. */
void zab_seal_put(zab_seal *seal, zab_stream *stream, const void *data, size_t size);
void zab_seal_flush(zab_seal *seal, zab_stream *stream);

/* After a read, replaces each whole frame of the input with its text. Returns false at a frame that
 * is not the next from the peer; the link must then end. */
bool zab_seal_open(zab_seal *seal, zab_stream *stream);

/* As zab_stream_input and zab_stream_consume, for what has been opened. */
static inline zab_bytes zab_seal_input(const zab_seal *seal, const zab_stream *stream)
{
    return (zab_bytes){zab_stream_input(stream).data, seal->opened_bytes};
}

static inline void zab_seal_consume(zab_seal *seal, zab_stream *stream, size_t count)
{
    seal->opened_bytes -= count;
    zab_stream_consume(stream, count);
}

#endif
