/* Reads and writes a connection through two buffers. Each call makes at most one read or write, so
 * a busy connection cannot hold up the loop. */
#include "net/io/stream.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum {
    READ_BYTES_MAX = 1 << 20,
    SPILL_BYTES = 16 << 10,
    KEPT_BYTES = 64 << 10, /* a buffer up to this size is never given back */
    TRIM_PERIOD_US = 1000000
};

static bool is_large(const zab_stream *stream)
{
    return stream->in.capacity > KEPT_BYTES || stream->out.capacity > KEPT_BYTES;
}

void zab_free_if_spent(zab_buf *buf, size_t *used)
{
    if (*used == buf->size && !buf->failed) {
        zab_buf_free(buf);
        *used = 0;
    }
}

static uint64_t trim(void *arg, uint64_t now_us)
{
    zab_stream *stream = arg;
    if (now_us < stream->trim_us) {
        return stream->trim_us;
    }
    if (stream->peak_bytes <= KEPT_BYTES / 2) {
        zab_free_if_spent(&stream->in, &stream->consumed);
        zab_free_if_spent(&stream->out, &stream->sent);
    }
    if (!is_large(stream)) {
        zab_loop_remove_hook(stream->loop, &stream->trim);
        return ZAB_NEVER;
    }
    stream->peak_bytes = 0;
    stream->trim_us = now_us + TRIM_PERIOD_US;
    return stream->trim_us;
}

static void note_use(zab_stream *stream, const zab_buf *buf)
{
    stream->peak_bytes = zab_max(stream->peak_bytes, buf->size);
    if (is_large(stream)) {
        zab_loop_add_hook(stream->loop, &stream->trim);
    }
}

/* Moves no more bytes than it drops, which keeps the total cost linear. */
static void compact(zab_buf *buf, size_t *used)
{
    if (*used >= buf->size - *used) {
        zab_buf_consume(buf, *used);
        *used = 0;
    }
}

static uint32_t wanted_events(const zab_stream *stream)
{
    return (stream->paused ? 0 : EPOLLIN) | (stream->blocked ? EPOLLOUT : 0);
}

static int watch(zab_stream *stream)
{
    uint32_t events = wanted_events(stream);
    if (stream->wrap != NULL) {
        events = zab_wrap_interest(stream->wrap, events);
    }
    return zab_loop_watch(stream->loop, &stream->handler, events);
}

static void wrapped_ready(void *arg, uint32_t events)
{
    zab_stream *stream = arg;
    events = zab_wrap_translate(stream->wrap, events, wanted_events(stream));
    events |= watch(stream) != ZAB_OK ? EPOLLERR : 0;
    if (events != 0) {
        stream->ready(stream->arg, events);
    }
}

static void adopt(zab_stream *stream, zab_wrap *wrap)
{
    stream->wrap = wrap;
    stream->ready = stream->handler.ready;
    stream->arg = stream->handler.arg;
    stream->handler.ready = wrapped_ready;
    stream->handler.arg = stream;
}

int zab_stream_open_wrapped(zab_stream *stream, zab_loop *loop, int fd, zab_wrap *wrap,
                            void (*ready)(void *arg, uint32_t events), void *arg)
{
    *stream = (zab_stream){.loop = loop,
                           .handler = {.fd = fd, .ready = ready, .arg = arg},
                           .in = {.env = zab_loop_env(loop)},
                           .out = {.env = zab_loop_env(loop)},
                           .trim = {.run = trim, .arg = stream}};
    if (wrap != NULL) {
        adopt(stream, wrap);
    }
    int error = watch(stream);
    if (error != ZAB_OK) {
        zab_stream_shut(stream);
    }
    return error;
}

int zab_stream_open(zab_stream *stream, zab_loop *loop, int fd,
                    void (*ready)(void *arg, uint32_t events), void *arg)
{
    return zab_stream_open_wrapped(stream, loop, fd, NULL, ready, arg);
}

int zab_stream_wrap(zab_stream *stream, const zab_wrapper *wrapper, const char *host)
{
    zab_wrap *wrap = zab_wrap_open(zab_loop_env(stream->loop), wrapper, stream->handler.fd, host);
    if (wrap == NULL) {
        return ZAB_ENOMEM;
    }
    adopt(stream, wrap);
    return watch(stream);
}

void zab_stream_end_output(zab_stream *stream)
{
    if (stream->wrap != NULL) {
        zab_wrap_finish(stream->wrap);
    }
    (void)shutdown(stream->handler.fd, SHUT_WR);
}

void zab_stream_shut(zab_stream *stream)
{
    zab_wrap_close(&stream->wrap);
    zab_loop_drop(stream->loop, &stream->handler);
    zab_buf_free(&stream->out);
    stream->sent = 0;
}

void zab_stream_discard(zab_stream *stream)
{
    zab_loop_remove_hook(stream->loop, &stream->trim);
    zab_buf_free(&stream->in);
    zab_buf_free(&stream->out);
    stream->consumed = stream->sent = 0;
}

void zab_stream_close(zab_stream *stream)
{
    zab_stream_shut(stream);
    zab_stream_discard(stream);
}

int zab_stream_read(zab_stream *stream)
{
    zab_buf *in = &stream->in;
    compact(in, &stream->consumed);
    if (stream->wrap != NULL) {
        int error = zab_wrap_read(stream->wrap, in);
        note_use(stream, in);
        return error != ZAB_OK ? error : watch(stream);
    }
    /* What does not fit spills onto the stack, so the buffer grows only for bytes that came. */
    uint8_t spill[SPILL_BYTES];
    size_t room = zab_min(in->capacity - in->size, READ_BYTES_MAX);
    struct iovec parts[] = {{room > 0 ? in->data + in->size : NULL, room}, {spill, sizeof spill}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ZAB_COUNT_OF(parts)};
    ssize_t got = recvmsg(stream->handler.fd, &message, 0);
    if (got < 0) {
        return errno == EAGAIN ? ZAB_OK : ZAB_EIO;
    }
    if (got == 0) {
        return ZAB_ECLOSED;
    }
    size_t direct = zab_min((size_t)got, room);
    in->size += direct;
    zab_put_raw(in, spill, (size_t)got - direct);
    note_use(stream, in);
    return in->failed ? ZAB_ENOMEM : ZAB_OK;
}

int zab_stream_pause(zab_stream *stream, bool paused)
{
    stream->paused = paused;
    return watch(stream);
}

static int send_some(zab_stream *stream, size_t *sent)
{
    zab_bytes unsent = {stream->out.data + stream->sent, zab_stream_unsent(stream)};
    if (stream->wrap != NULL) {
        return zab_wrap_write(stream->wrap, unsent, sent);
    }
    ssize_t put = send(stream->handler.fd, unsent.data, unsent.size, MSG_NOSIGNAL);
    *sent = put > 0 ? (size_t)put : 0;
    return put < 0 && errno != EAGAIN ? ZAB_EIO : ZAB_OK;
}

int zab_stream_flush(zab_stream *stream)
{
    if (stream->out.failed) {
        return ZAB_ENOMEM;
    }
    if (zab_stream_unsent(stream) > 0) {
        note_use(stream, &stream->out);
        size_t sent;
        int error = send_some(stream, &sent);
        if (error != ZAB_OK) {
            return error;
        }
        stream->sent += sent;
        compact(&stream->out, &stream->sent);
    }
    stream->blocked = zab_stream_unsent(stream) > 0;
    return watch(stream);
}
