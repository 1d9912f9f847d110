/* The transport vtable: how members reach each other. zab_open supplies TCP; fill this in to use
 * another network. For TLS, <zab/wrapper.h> is enough.
 *
 * A transport keeps one two-way link to each peer and dials again by itself when one ends. Its
 * duties:
 * - Events for one peer come as UP, any number of MESSAGE and PROGRESS, DOWN, and again.
 * - Within one link, messages arrive whole, once and in order. Losing one ends the link.
 * - A message belongs to one link. It is never delivered on a later one, and one sent before the
 *   library has taken a link's UP event, or after the link ended, is dropped.
 * - A peer is who it claims to be.
 * - No function blocks. When an event is waiting, the transport has `process` called, if need be
 *   through its waker.
 *
 * The library calls these functions from one thread at a time. It notices a silent link or a
 * damaged message itself, and keeps little data on its way at a time. */
#ifndef ZAB_TRANSPORT_H
#define ZAB_TRANSPORT_H

#include <zab/common.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ZAB_MESSAGE_MAX = (12 << 20) + 65536, /* bytes in one message */
    ZAB_BACKLOG_MAX = 64 << 20            /* unsent bytes above which a transport may end a link */
};

typedef enum zab_link_change {
    ZAB_LINK_UP = 1,
    ZAB_LINK_MESSAGE,
    ZAB_LINK_DOWN,
    /* More of an unfinished message has arrived. If a transport does not report this, a link counts
     * as silent whenever one message takes longer than the time-out. */
    ZAB_LINK_PROGRESS
} zab_link_change;

typedef struct zab_link_event {
    zab_link_change type;
    uint32_t peer;
    zab_bytes message; /* must stay valid until the next call of `next` or `close` */
} zab_link_event;

typedef struct zab_transport {
    size_t size;
    void *self;
    /* Names the peers to keep links with, without this member; ends the links to all others.
     * A peer that is joining or leaving the voters is not marked as an observer.
     * Copies `peers`. An error halts the replica. */
    int (*set_peers)(void *self, const zab_member *peers, size_t count);
    /* Copies the parts, joined, as one message. If it cannot, it ends the link. */
    void (*send)(void *self, uint32_t peer, const zab_bytes *parts, size_t count);
    /* Optional. The library calls this after a run of sends. A transport that buffers messages
     * should write them out now. */
    void (*flush)(void *self);
    /* Ends the link whose UP the library took last, if it still stands. Its DOWN follows. */
    void (*reset)(void *self, uint32_t peer);
    /* Takes the next event, or returns false if none is waiting. */
    bool (*next)(void *self, zab_link_event *event);
    /* Optional. Ends all links and frees the transport. */
    void (*close)(void *self);
    /* Optional, and called from any thread. Refuses a proposed membership with an address that
     * `set_peers` could not take, since that would halt every replica. */
    int (*check)(void *self, const zab_member *members, size_t count, zab_reason *why);
    /* Optional; asked right after each ZAB_LINK_UP. Returns whether the peer has proved only that
     * it may observe. Nothing that it says on this link then bears on elections or repairs. End
     * such a link when `set_peers` no longer marks that peer as an observer. */
    bool (*observer_only)(void *self, uint32_t peer);
} zab_transport;

/* Fills in the transport of member `id`, which keeps `waker`. Returns ZAB_OK, or an error with its
 * cause in `why`, and then leaves nothing open. zab_open and zab_check_transport both take one. */
typedef int zab_transport_factory(void *arg, uint32_t id, zab_waker waker, zab_transport *transport,
                                  zab_reason *why);

#ifdef __cplusplus
}
#endif
#endif
