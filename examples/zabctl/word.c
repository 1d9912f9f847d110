/* A four-letter word needs no session, so it goes over a socket of zabctl's own. With TLS, this
 * file gives the wrapper its raw connection, as the library does for a session. */
#include "word.h"
#include "output.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { WORD_BYTES = 4 };

typedef struct call {
    int fd;
    uint64_t deadline_us;
    int error_number; /* of the first failure */
} call;

static bool await(call *link, short event)
{
    uint64_t now = now_us();
    struct pollfd source = {link->fd, event, 0};
    bool is_ready = now < link->deadline_us &&
                    poll(&source, 1, (int)((link->deadline_us - now) / 1000) + 1) > 0;
    link->error_number = is_ready ? 0 : ETIMEDOUT;
    return is_ready;
}

/* It waits, so it gives 0 only once the call is over. */
static size_t receive_raw(void *arg, void *out, size_t room)
{
    call *link = arg;
    if (link->error_number != 0 || !await(link, POLLIN)) {
        return 0;
    }
    ssize_t got = recv(link->fd, out, room, 0);
    link->error_number = got < 0 ? errno : 0;
    return got > 0 ? (size_t)got : 0;
}

static void send_raw(void *arg, const void *data, size_t size)
{
    call *link = arg;
    for (size_t sent = 0; sent < size && link->error_number == 0 && await(link, POLLOUT);) {
        ssize_t put = send(link->fd, (const char *)data + sent, size - sent, MSG_NOSIGNAL);
        link->error_number = put < 0 ? errno : 0;
        sent += put > 0 ? (size_t)put : 0;
    }
}

static void exchange_plain(call *link, const char *word, char answer[ANSWER_BYTES])
{
    send_raw(link, word, WORD_BYTES);
    for (size_t size = 0, got = 1; got > 0 && size < ANSWER_BYTES - 1; size += got) {
        got = receive_raw(link, answer + size, ANSWER_BYTES - 1 - size);
    }
}

/* Returns false if the wrapper failed, and has said why. */
static bool exchange_wrapped(call *link, const word_target *target, const char *word,
                             char answer[ANSWER_BYTES], zab_reason *why)
{
    const zab_wrapper *wrapper = target->wrapper;
    zab_raw_io raw = {.size = sizeof raw, .arg = link, .receive = receive_raw, .send = send_raw};
    void *connection;
    if (wrapper->open(wrapper->self, &raw, target->host, &connection, why) != ZAB_OK) {
        return false;
    }
    int error = wrapper->handshake(connection, why);
    if (error == ZAB_EBUSY && link->error_number == 0) {
        error = ZAB_EIO;
        snprintf(why->text, sizeof why->text, "it hung up during the TLS handshake");
    }
    for (size_t size = 0, taken = 0; error == ZAB_OK && size < WORD_BYTES; size += taken) {
        error = wrapper->write(connection, word + size, WORD_BYTES - size, &taken, why);
    }
    for (size_t size = 0, got = 0; error == ZAB_OK && size < ANSWER_BYTES - 1; size += got) {
        error = wrapper->read(connection, answer + size, ANSWER_BYTES - 1 - size, &got, why);
    }
    int error_number = link->error_number; /* a goodbye that fails spoils nothing */
    wrapper->close(connection);
    link->error_number = error_number;
    return error == ZAB_OK || error == ZAB_EBUSY || error == ZAB_ECLOSED;
}

bool ask_word(const word_target *target, const char *word, char answer[ANSWER_BYTES],
              zab_reason *why)
{
    memset(answer, 0, ANSWER_BYTES);
    const struct addrinfo *server = target->address;
    call link = {.fd = socket(server->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                 .deadline_us = target->deadline_us};
    bool ok = true;
    if (link.fd < 0 ||
        (connect(link.fd, server->ai_addr, server->ai_addrlen) != 0 && errno != EINPROGRESS)) {
        link.error_number = errno;
    } else if (target->wrapper != NULL) {
        ok = exchange_wrapped(&link, target, word, answer, why);
    } else {
        exchange_plain(&link, word, answer);
    }
    if (link.fd >= 0) {
        close(link.fd);
    }
    if (ok && link.error_number != 0) {
        snprintf(why->text, sizeof why->text, "%s", strerror(link.error_number));
    }
    return ok && link.error_number == 0;
}
