/* A buffered, non-blocking connection on the loop. Its owner bounds both buffers: input by pausing,
 * output by looking at zab_stream_unsent. Large buffers are given back once they lie idle. */
#ifndef NET_IO_STREAM_H
#define NET_IO_STREAM_H

#include "net/io/loop.h"
#include "net/io/wrap.h"

typedef struct zab_stream {
    zab_loop *loop;
    zab_handler handler;
    zab_buf in;
    size_t consumed;
    /* Append with zab_put_*, then flush. Offsets into it hold until the next flush. */
    zab_buf out;
    size_t sent;
    bool paused;
    bool blocked; /* the socket took less than there was */
    zab_hook trim;
    uint64_t trim_us;
    size_t peak_bytes; /* in either buffer since the last trim */
    zab_wrap *wrap;    /* NULL if the connection is plain */
    /* With a wrap, the handler is the stream's own, and passes events on to these. */
    void (*ready)(void *arg, uint32_t events);
    void *arg;
} zab_stream;

/* Takes over `fd`, which may still be connecting, and closes it on failure. `ready` should flush on
 * EPOLLOUT and read on any other event: EPOLLERR and EPOLLHUP come even while paused, until the
 * stream is shut. The stream must not move. Errors: ZAB_EIO. */
int zab_stream_open(zab_stream *stream, zab_loop *loop, int fd,
                    void (*ready)(void *arg, uint32_t events), void *arg);
/* The same, and takes over the wrap that is under way on `fd`, which may be NULL. */
int zab_stream_open_wrapped(zab_stream *stream, zab_loop *loop, int fd, zab_wrap *wrap,
                            void (*ready)(void *arg, uint32_t events), void *arg);
/* Has all bytes pass through the wrapper, which outlives the stream. Output waits for its
 * handshake. `host` is the one that was dialled, or NULL. Errors: ZAB_ENOMEM, ZAB_EIO. */
int zab_stream_wrap(zab_stream *stream, const zab_wrapper *wrapper, const char *host);
/* Tells the other side that no more output will come. Later input is only fit to be discarded. */
void zab_stream_end_output(zab_stream *stream);
/* Closes the socket and drops unsent output, but keeps the input. May be repeated. */
void zab_stream_shut(zab_stream *stream);
/* Frees both buffers with all that they hold, but keeps the socket. */
void zab_stream_discard(zab_stream *stream);
/* Shuts the stream and frees its buffers. Safe from `ready` and from hooks; may be repeated. */
void zab_stream_close(zab_stream *stream);

/* Reads once, a bounded amount or nothing, and may move the input.
 * Errors: ZAB_ECLOSED at the end of the stream, ZAB_EIO with errno set, ZAB_ENOMEM, and
 * ZAB_EAUTHFAILED with a zab_wrap_failure. */
int zab_stream_read(zab_stream *stream);
/* Stops or resumes EPOLLIN; free if nothing changes. Errors: ZAB_EIO. */
int zab_stream_pause(zab_stream *stream, bool paused);
/* Writes what the socket takes, and asks for EPOLLOUT if some is left.
 * Errors: ZAB_EIO with errno set, ZAB_ENOMEM if an append had failed, and with a wrap those of a
 * read. */
int zab_stream_flush(zab_stream *stream);

/* Frees a buffer whose bytes have all been used, unless it has a failure to report. */
void zab_free_if_spent(zab_buf *buf, size_t *used);

/* What was read and not consumed. Valid until the next read; once all is consumed, only until the
 * loop next runs its hooks. */
static inline zab_bytes zab_stream_input(const zab_stream *stream)
{
    size_t size = stream->in.size - stream->consumed;
    return (zab_bytes){size > 0 ? stream->in.data + stream->consumed : NULL, size};
}

static inline void zab_stream_consume(zab_stream *stream, size_t count)
{
    stream->consumed += count;
}

static inline size_t zab_stream_unsent(const zab_stream *stream)
{
    return stream->out.size - stream->sent;
}

#endif
