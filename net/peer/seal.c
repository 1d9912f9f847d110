/* Writes and reads sealed frames. A frame is opened where it lies in the stream's input, and its
 * text moves down to join the text before it, so a message is in one piece with no second buffer.
 */
#include "net/peer/seal.h"

/* The size and its complement, so that a damaged size is not waited for. */
static uint32_t make_header(size_t size)
{
    return (uint32_t)(size << 16 | (~size & UINT16_MAX));
}

static void make_nonce(uint8_t nonce[ZAB_AEAD_NONCE_SIZE], uint64_t number)
{
    zab_store_u32(nonce, 0);
    zab_store_u64(nonce + sizeof(uint32_t), number);
}

void zab_seal_start(zab_seal *seal, const zab_link_keys *keys)
{
    memset(seal, 0, sizeof *seal);
    seal->keys = *keys;
}

void zab_seal_end(zab_seal *seal)
{
    explicit_bzero(&seal->keys.sending, sizeof seal->keys.sending);
    explicit_bzero(&seal->keys.receiving, sizeof seal->keys.receiving);
    explicit_bzero(seal->pending, sizeof seal->pending);
    seal->pending_bytes = 0;
}

void zab_seal_flush(zab_seal *seal, zab_stream *stream)
{
    zab_bytes text = {seal->pending, seal->pending_bytes};
    if (text.size == 0) {
        return;
    }
    /* A frame that finds no memory still takes its number, so the peer accepts none after it. */
    uint8_t nonce[ZAB_AEAD_NONCE_SIZE];
    make_nonce(nonce, seal->frames_sent++);
    seal->pending_bytes = 0;
    uint8_t *frame = zab_buf_extend(&stream->out, ZAB_FRAME_OVERHEAD + text.size);
    if (frame != NULL) {
        zab_store_u32(frame, make_header(text.size));
        zab_aead_seal(&seal->keys.sending, nonce, (zab_bytes){frame, ZAB_FRAME_HEADER_SIZE}, text,
                      frame + ZAB_FRAME_HEADER_SIZE);
    }
}

void zab_seal_put(zab_seal *seal, zab_stream *stream, const void *data, size_t size)
{
    if (!seal->keys.sealed) {
        zab_put_raw(&stream->out, data, size);
        return;
    }
    for (size_t at = 0; at < size;) {
        size_t piece = zab_min(size - at, ZAB_FRAME_TEXT_MAX - seal->pending_bytes);
        memcpy(seal->pending + seal->pending_bytes, (const uint8_t *)data + at, piece);
        seal->pending_bytes += piece;
        at += piece;
        if (seal->pending_bytes == ZAB_FRAME_TEXT_MAX) {
            zab_seal_flush(seal, stream);
        }
    }
}

/* Opens the frame that starts `unopened`, and takes it off. Returns ZAB_EBUSY if it is not whole
 * yet, and ZAB_EAUTHFAILED if it is bad. */
static int open_frame(zab_seal *seal, uint8_t *input, zab_reader *unopened)
{
    zab_reader frame = *unopened;
    zab_bytes header = zab_get_raw(&frame, ZAB_FRAME_HEADER_SIZE);
    if (frame.failed) {
        return ZAB_EBUSY;
    }
    size_t size = zab_load_u32(header.data) >> 16;
    if (zab_load_u32(header.data) != make_header(size) || size == 0 || size > ZAB_FRAME_TEXT_MAX) {
        return ZAB_EAUTHFAILED;
    }
    zab_bytes sealed = zab_get_raw(&frame, size + ZAB_AEAD_TAG_SIZE);
    if (frame.failed) {
        return ZAB_EBUSY;
    }
    uint8_t nonce[ZAB_AEAD_NONCE_SIZE];
    make_nonce(nonce, seal->frames_received);
    if (!zab_aead_open(&seal->keys.receiving, nonce, header, sealed, input + seal->opened_bytes)) {
        return ZAB_EAUTHFAILED;
    }
    seal->frames_received++;
    seal->opened_bytes += size;
    *unopened = frame;
    return ZAB_OK;
}

bool zab_seal_open(zab_seal *seal, zab_stream *stream)
{
    size_t size = zab_stream_input(stream).size;
    if (!seal->keys.sealed || size == seal->opened_bytes) {
        seal->opened_bytes = size;
        return true;
    }
    uint8_t *input = stream->in.data + stream->consumed;
    zab_reader unopened = {.at = input + seal->opened_bytes, .left = size - seal->opened_bytes};
    int error = ZAB_OK;
    while (error == ZAB_OK) {
        error = open_frame(seal, input, &unopened);
    }
    memmove(input + seal->opened_bytes, unopened.at, unopened.left);
    stream->in.size = stream->consumed + seal->opened_bytes + unopened.left;
    return error == ZAB_EBUSY;
}
