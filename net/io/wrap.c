/* Drives a wrapper: its handshake, then its reads and writes. wrap.h says why nothing gets stuck.
 * Each call makes at most one read of the socket, and wraps a bounded amount. */
#include "net/io/wrap.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    RAW_READ_BYTES = 64 << 10,
    PIECE_BYTES = 16 << 10,
    BATCH_BYTES = 128 << 10, /* of raw output, after which no more is wrapped until it has left */
    /* Only a side that keeps asking the wrapper for answers, and reads none, can reach this. */
    BACKLOG_BYTES_MAX = 1 << 20,
    LENGTH_BYTES = 4
};

typedef enum wrap_stage { SHAKING_HANDS, OPEN, FINISHED } wrap_stage;

struct zab_wrap {
    const zab_wrapper *wrapper;
    void *connection;
    zab_raw_io raw;
    int fd;
    bool dialled;
    wrap_stage stage;
    int error;
    int error_number;     /* the errno of a ZAB_EIO */
    int send_errno;       /* once a send has failed; what came before that is still to be read */
    zab_reason *failure;  /* the cause of a ZAB_EAUTHFAILED */
    zab_reader raw_input; /* empty except during a read */
    zab_buf backlog;
    size_t backlog_sent;
    size_t
        wrapped_bytes; /* of the owner's output: taken by the wrapper, and not reported as sent */
    bool write_awaits_input;
    bool keeps_frames_apart;
    size_t frame_left_bytes;
    zab_buf queued; /* by zab_wrap_put */
    zab_buf unread; /* by zab_wrap_get */
};

int zab_wrapper_copy(zab_wrapper *copy, const zab_wrapper *given, zab_reason *why)
{
    int error = zab_options_copy(copy, sizeof *copy, given, "zab_wrapper", why);
    if (error != ZAB_OK || given == NULL) {
        return error;
    }
    if (copy->open == NULL || copy->handshake == NULL || copy->read == NULL ||
        copy->write == NULL || copy->close == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL,
                        "a wrapper needs `open`, `handshake`, `read`, `write` and `close`");
    }
    const char *scheme = copy->scheme;
    if (scheme != NULL && (scheme[0] == '\0' || strlen(scheme) >= ZAB_SCHEME_NAME_MAX ||
                           strchr(scheme, ':') != NULL)) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a wrapper's scheme has 1 to %d bytes, and no colon",
                        ZAB_SCHEME_NAME_MAX - 1);
    }
    return ZAB_OK;
}

static size_t raw_receive(void *arg, void *out, size_t room)
{
    zab_wrap *wrap = arg;
    size_t size = zab_min(room, wrap->raw_input.left);
    if (size > 0) {
        memcpy(out, zab_get_raw(&wrap->raw_input, size).data, size);
    }
    return size;
}

static void raw_send(void *arg, const void *data, size_t size)
{
    zab_put_raw(&((zab_wrap *)arg)->backlog, data, size);
}

static void fail(zab_wrap *wrap, int error)
{
    if (wrap->error == ZAB_OK) {
        wrap->error = error;
        wrap->error_number = errno;
    }
}

static void refuse(zab_wrap *wrap, const char *cause)
{
    if (wrap->error != ZAB_OK) {
        return;
    }
    wrap->failure = zab_alloc(wrap->backlog.env, sizeof *wrap->failure);
    zab_explain(wrap->failure, "%.500s", cause[0] != '\0' ? cause : "the wrapper failed");
    fail(wrap, wrap->failure != NULL ? ZAB_EAUTHFAILED : ZAB_ENOMEM);
}

static int outcome(const zab_wrap *wrap)
{
    errno = wrap->error_number;
    return wrap->error;
}

static int write_outcome(const zab_wrap *wrap)
{
    if (wrap->error != ZAB_OK || wrap->send_errno == 0) {
        return outcome(wrap);
    }
    errno = wrap->send_errno;
    return ZAB_EIO;
}

/* Returns whether a call of the wrapper did its work. */
static bool went_well(zab_wrap *wrap, int result, const zab_reason *why)
{
    if (result == ZAB_ECLOSED) {
        fail(wrap, ZAB_ECLOSED);
    } else if (result != ZAB_OK && result != ZAB_EBUSY) {
        refuse(wrap, why->text);
    }
    return result == ZAB_OK;
}

static bool is_sound_count(zab_wrap *wrap, size_t count, size_t most)
{
    if (count == 0 || count > most) {
        refuse(wrap, "the wrapper reported an impossible number of bytes");
    }
    return wrap->error == ZAB_OK;
}

/* This goes on after a failure of the wrapper, whose last bytes tell the other side why. */
static void send_backlog(zab_wrap *wrap)
{
    zab_buf *backlog = &wrap->backlog;
    size_t left = backlog->size - wrap->backlog_sent;
    if (backlog->failed) {
        fail(wrap, ZAB_ENOMEM);
    } else if (backlog->size > BACKLOG_BYTES_MAX) {
        refuse(wrap, "it does not read what is sent");
    } else if (left > 0 && wrap->send_errno == 0) {
        ssize_t put = send(wrap->fd, backlog->data + wrap->backlog_sent, left, MSG_NOSIGNAL);
        bool is_full = put < 0 ? errno == EAGAIN : (size_t)put < left;
        if (is_full) {
            wrap->backlog_sent += put > 0 ? (size_t)put : 0;
            return;
        }
        wrap->send_errno = put < 0 ? errno : 0;
    }
    zab_buf_free(backlog);
    wrap->backlog_sent = 0;
}

static bool may_write(const zab_wrap *wrap)
{
    return wrap->stage == OPEN && wrap->error == ZAB_OK && !wrap->write_awaits_input;
}

/* Returns how many of the bytes the wrapper took. */
static size_t write_piece(zab_wrap *wrap, const uint8_t *data, size_t size)
{
    zab_reason why;
    why.text[0] = '\0';
    size_t taken = 0;
    size = zab_min(size, PIECE_BYTES);
    int result = wrap->wrapper->write(wrap->connection, data, size, &taken, &why);
    wrap->write_awaits_input = result == ZAB_EBUSY;
    return went_well(wrap, result, &why) && is_sound_count(wrap, taken, size) ? taken : 0;
}

static void write_queued(zab_wrap *wrap)
{
    while (wrap->queued.size > 0 && may_write(wrap)) {
        zab_buf_consume(&wrap->queued, write_piece(wrap, wrap->queued.data, wrap->queued.size));
    }
}

static void shake_hands(zab_wrap *wrap)
{
    zab_reason why = {""};
    if (went_well(wrap, wrap->wrapper->handshake(wrap->connection, &why), &why)) {
        wrap->stage = OPEN;
    }
}

zab_wrap *zab_wrap_open(const zab_env *env, const zab_wrapper *wrapper, int fd, const char *host)
{
    zab_wrap *wrap = zab_alloc(env, sizeof *wrap);
    if (wrap == NULL) {
        return NULL;
    }
    *wrap = (zab_wrap){
        .wrapper = wrapper,
        .raw = {.size = sizeof wrap->raw, .arg = wrap, .receive = raw_receive, .send = raw_send},
        .fd = fd,
        .dialled = host != NULL,
        .backlog.env = env,
        .queued.env = env,
        .unread.env = env};
    zab_reason why = {""};
    if (wrapper->open(wrapper->self, &wrap->raw, host, &wrap->connection, &why) == ZAB_OK) {
        shake_hands(wrap);
    } else {
        refuse(wrap, why.text);
        wrap->stage = FINISHED;
    }
    return wrap;
}

void zab_wrap_finish(zab_wrap *wrap)
{
    if (wrap->stage != FINISHED) {
        wrap->stage = FINISHED;
        wrap->wrapper->close(wrap->connection);
        send_backlog(wrap);
    }
}

void zab_wrap_close(zab_wrap **wrap)
{
    zab_wrap *old = *wrap;
    if (old == NULL) {
        return;
    }
    *wrap = NULL;
    zab_wrap_finish(old);
    const zab_env *env = old->backlog.env;
    zab_buf_free(&old->backlog);
    zab_buf_free(&old->queued);
    zab_buf_free(&old->unread);
    zab_free(env, old->failure);
    zab_free(env, old);
}

void zab_wrap_keep_frames_apart(zab_wrap *wrap)
{
    wrap->keeps_frames_apart = true;
}

/* Has the wrapper use up the raw input. */
static void unwrap(zab_wrap *wrap, zab_buf *in)
{
    if (wrap->stage == SHAKING_HANDS) {
        shake_hands(wrap);
    }
    while (wrap->stage == OPEN && wrap->error == ZAB_OK && !in->failed) {
        uint8_t piece[PIECE_BYTES];
        size_t got = 0;
        zab_reason why;
        why.text[0] = '\0';
        int result = wrap->wrapper->read(wrap->connection, piece, sizeof piece, &got, &why);
        if (!went_well(wrap, result, &why) || !is_sound_count(wrap, got, sizeof piece)) {
            break;
        }
        zab_put_raw(in, piece, got);
    }
    if (in->failed) {
        fail(wrap, ZAB_ENOMEM);
    } else if (wrap->raw_input.left > 0 && wrap->stage != FINISHED) {
        refuse(wrap, "the wrapper waits for input, though it has not used what came");
    }
    wrap->write_awaits_input = false;
}

static void read_socket(zab_wrap *wrap, zab_buf *in)
{
    uint8_t raw[RAW_READ_BYTES];
    ssize_t got = recv(wrap->fd, raw, sizeof raw, 0);
    bool has_hung_up = got == 0 || (got < 0 && errno == ECONNRESET);
    if (got > 0) {
        wrap->raw_input = zab_reader_of((zab_bytes){raw, (size_t)got});
        unwrap(wrap, in);
        wrap->raw_input = (zab_reader){0};
    } else if (got == 0 && wrap->send_errno != 0) {
        errno = wrap->send_errno; /* such as that of a connect that failed */
        fail(wrap, ZAB_EIO);
    } else if (has_hung_up && wrap->dialled && wrap->stage == SHAKING_HANDS) {
        refuse(wrap, "it hung up during the secure handshake; is that port a plain one, or full?");
    } else if (got == 0 || errno != EAGAIN) {
        fail(wrap, got == 0 ? ZAB_ECLOSED : ZAB_EIO);
    }
}

static void fetch(zab_wrap *wrap, zab_buf *in)
{
    if (wrap->error == ZAB_OK) {
        read_socket(wrap, in);
    }
    write_queued(wrap);
    send_backlog(wrap);
}

/* As with a socket, the data that came before an error is given first. */
int zab_wrap_read(zab_wrap *wrap, zab_buf *in)
{
    size_t before = in->size;
    zab_put_raw(in, wrap->unread.data, wrap->unread.size);
    zab_buf_free(&wrap->unread);
    fetch(wrap, in);
    if (in->failed) {
        return ZAB_ENOMEM;
    }
    return in->size > before ? ZAB_OK : outcome(wrap);
}

int zab_wrap_get(zab_wrap *wrap, void *out, size_t room, size_t *got)
{
    if (wrap->unread.size == 0) {
        fetch(wrap, &wrap->unread);
    }
    *got = zab_min(room, wrap->unread.size);
    if (*got == 0) {
        return outcome(wrap);
    }
    memcpy(out, wrap->unread.data, *got);
    zab_buf_consume(&wrap->unread, *got);
    return ZAB_OK;
}

int zab_wrap_put(zab_wrap *wrap, zab_bytes bytes)
{
    zab_put_raw(&wrap->queued, bytes.data, bytes.size);
    if (wrap->queued.failed) {
        fail(wrap, ZAB_ENOMEM);
    }
    write_queued(wrap);
    send_backlog(wrap);
    return write_outcome(wrap);
}

static void wrap_batch(zab_wrap *wrap, zab_bytes bytes)
{
    while (wrap->wrapped_bytes < bytes.size && wrap->backlog.size < BATCH_BYTES &&
           may_write(wrap)) {
        const uint8_t *rest = (const uint8_t *)bytes.data + wrap->wrapped_bytes;
        size_t size = bytes.size - wrap->wrapped_bytes;
        if (wrap->frame_left_bytes == 0) {
            bool is_frame = wrap->keeps_frames_apart && size >= LENGTH_BYTES;
            wrap->frame_left_bytes = is_frame ? LENGTH_BYTES + (size_t)zab_load_u32(rest) : size;
        }
        size_t taken = write_piece(wrap, rest, zab_min(size, wrap->frame_left_bytes));
        wrap->frame_left_bytes -= taken;
        wrap->wrapped_bytes += taken;
    }
}

int zab_wrap_write(zab_wrap *wrap, zab_bytes bytes, size_t *sent)
{
    if (wrap->wrapped_bytes == 0) {
        wrap_batch(wrap, bytes);
    }
    send_backlog(wrap);
    *sent = 0;
    int error = write_outcome(wrap);
    if (wrap->backlog.size == 0 && error == ZAB_OK) {
        *sent = wrap->wrapped_bytes;
        wrap->wrapped_bytes = 0;
    }
    return error;
}

/* Whether a read has something to give that the socket does not show. */
static bool has_news(const zab_wrap *wrap, uint32_t wanted)
{
    return (wanted & EPOLLIN) != 0 && (wrap->unread.size > 0 || wrap->error != ZAB_OK);
}

/* News is fetched by asking for EPOLLOUT, which comes at once unless the socket is full. */
uint32_t zab_wrap_interest(const zab_wrap *wrap, uint32_t wanted)
{
    bool wants_to_write = (wanted & EPOLLOUT) != 0;
    bool is_kept_waiting = wrap->error == ZAB_OK && !may_write(wrap) && wrap->wrapped_bytes == 0;
    bool reads = (wanted & EPOLLIN) != 0 || (wants_to_write && is_kept_waiting);
    bool writes =
        (wants_to_write && !is_kept_waiting) || wrap->backlog.size > 0 || has_news(wrap, wanted);
    return (reads ? EPOLLIN : 0) | (writes ? EPOLLOUT : 0);
}

uint32_t zab_wrap_translate(zab_wrap *wrap, uint32_t events, uint32_t wanted)
{
    if ((events & EPOLLOUT) != 0) {
        send_backlog(wrap);
    }
    events &= wanted | ~(uint32_t)EPOLLOUT;
    return events | (has_news(wrap, wanted) ? EPOLLIN : 0);
}

bool zab_wrap_is_in_handshake(const zab_wrap *wrap)
{
    return wrap != NULL && wrap->stage == SHAKING_HANDS;
}

const char *zab_wrap_failure(const zab_wrap *wrap)
{
    return wrap != NULL && wrap->failure != NULL ? wrap->failure->text : NULL;
}

bool zab_wrap_identity(const zab_wrap *wrap, char id[ZAB_ID_MAX])
{
    id[0] = '\0';
    if (wrap == NULL || wrap->stage != OPEN || wrap->error != ZAB_OK ||
        wrap->wrapper->identity == NULL || !wrap->wrapper->identity(wrap->connection, id)) {
        return false;
    }
    return id[0] != '\0' && strnlen(id, ZAB_ID_MAX) < ZAB_ID_MAX;
}
