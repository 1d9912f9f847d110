/* The wrapper vtable: TLS, or anything like it, around the library's own connections. The same
 * vtable serves peers, remote sessions, the listener and metrics. examples/tls fills it in with
 * OpenSSL, and zab_check_wrapper in <zab/sim.h> tests one.
 *
 * The library keeps the socket, the loop, the time limits and the framing. A wrapper only turns
 * bytes into other bytes, so it never meets a full socket or SIGPIPE. Its duties:
 * - The handshake ends well only with another side that is to be trusted, and that is `host`.
 * - Bytes arrive whole, once and in order, however the raw bytes are cut up on their way.
 * - It returns ZAB_EBUSY only when it has used all raw input, and can do no more without more.
 * - The raw bytes do not show what was written.
 * - Raw bytes that were altered or repeated are never read as data.
 * - A failure comes with its cause in `why`.
 * - No function of a wrapper blocks.
 *
 * The functions run on the driving thread, and must not call the library. The vtable is copied, but
 * `self` stays the host's and must outlive the node. Nodes that share it call it concurrently. */
#ifndef ZAB_WRAPPER_H
#define ZAB_WRAPPER_H

#include <zab/tree.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The connection beneath a wrapper. It is lent from `open` until `close` returns, and its functions
 * may be called only from within the wrapper's. */
typedef struct zab_raw_io {
    size_t size;
    void *arg;
    /* Copies up to `room` bytes that have come, and returns how many; 0 if there is none now. */
    size_t (*receive)(void *arg, void *out, size_t room);
    /* Takes all the bytes. If they cannot be sent, the library ends the connection. */
    void (*send)(void *arg, const void *data, size_t size);
} zab_raw_io;

/* Any error but ZAB_EBUSY ends the connection: the library logs `why`, which is never NULL here,
 * and then calls only `close`. */
typedef struct zab_wrapper {
    size_t size;
    void *self;
    /* Makes the state of one connection. `host` is the name or address that this side dialled, lent
     * for the call, or NULL if the other side dialled. */
    int (*open)(void *self, zab_raw_io *raw, const char *host, void **connection, zab_reason *why);
    /* Goes on with the handshake. Returns ZAB_OK once it is over, or ZAB_EBUSY. */
    int (*handshake)(void *connection, zab_reason *why);
    /* Gives from 1 to `room` bytes, or returns ZAB_EBUSY, or ZAB_ECLOSED after a goodbye. */
    int (*read)(void *connection, void *out, size_t room, size_t *got, zab_reason *why);
    /* Takes from 1 to `size` bytes, and has sent them when it returns. If it must hear from the
     * other side first, it returns ZAB_EBUSY. After a `read` it is then offered the same bytes
     * again, perhaps at another address and with more behind them. */
    int (*write)(void *connection, const void *data, size_t size, size_t *taken, zab_reason *why);
    /* Optional. Writes who the other side has proved to be, or returns false if it is nobody. */
    bool (*identity)(void *connection, char id[ZAB_ID_MAX]);
    /* Frees the state, at any stage. It may send a goodbye first. */
    void (*close)(void *connection);
    /* With `identity`, the ACL scheme in which the listener's clients get that id, such as "x509".
     * ACLs can use it if the tree has that scheme (zab_tree_options). It must outlive the node. */
    const char *scheme;
} zab_wrapper;

#ifdef __cplusplus
}
#endif
#endif
