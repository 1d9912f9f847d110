/* Calls one peer again and again, with jittered back-off, until it is stopped. Each round looks the
 * name up anew and tries its last known addresses in turn. The pause stays a small share of the
 * outage so far, so a link that comes and goes loses little of its good time. */
#ifndef NET_PEER_DIALER_H
#define NET_PEER_DIALER_H

#include "net/io/lookup.h"
#include "net/peer/handshake.h"
#include "zab/base/prng.h"

typedef enum zab_dial_stage {
    ZAB_DIAL_STOPPED,
    ZAB_DIAL_WAITING,
    ZAB_DIAL_RESOLVING,
    ZAB_DIAL_CONNECTING,
    ZAB_DIAL_GREETING
} zab_dial_stage;

/* How far the question has got whether anyone is at the peer's address. */
typedef enum zab_vacancy {
    ZAB_VACANCY_UNASKED,
    ZAB_VACANCY_ASKED,    /* the next round will tell */
    ZAB_VACANCY_CHECKING, /* this round will */
    ZAB_VACANCY_FOUND
} zab_vacancy;

typedef struct zab_dialer {
    const zab_local_peer *self;
    uint32_t peer;
    zab_endpoint endpoint;
    zab_dial_stage stage;
    uint64_t deadline_us; /* of the stage */
    uint64_t backoff_us;
    uint64_t started_us;
    uint64_t stopped_us;
    uint64_t called_us;  /* when the present connect began */
    uint64_t connect_us; /* how long the last good one took, or ZAB_NEVER */
    zab_vacancy vacancy;
    unsigned short_links; /* in a row */
    zab_prng jitter;
    zab_lookup lookup;
    zab_addresses addresses; /* of this round */
    zab_socket_address told; /* where the peer last said that it listens, or zeros */
    bool ends_with_tip;      /* the last of the addresses is that one */
    size_t tried;
    bool restarted; /* this round was begun again by a hurry */
    zab_handler handler;
    zab_handshake handshake;
    bool outage_logged;
    uint64_t quiet_until_us;
} zab_dialer;

/* The dialer starts stopped, and must not move. */
void zab_dialer_init(zab_dialer *dialer, const zab_local_peer *self, uint32_t peer,
                     zab_resolve_fn *resolve, uint64_t seed);
/* Says where the peer is. A new endpoint voids what was known of the old one. */
void zab_dialer_aim(zab_dialer *dialer, const zab_endpoint *endpoint);
/* The peer has proved itself in a call, and says that it listens here. It may have moved without
 * this member's knowing, so once the outage has lasted, the next round ends with this address. */
void zab_dialer_take_tip(zab_dialer *dialer, const zab_packed_address *address);
/* Starts a stopped dialer, after a pause that grows if links keep ending soon. */
void zab_dialer_start(zab_dialer *dialer);
/* The peer is known to be there: a started dialer calls at once. */
void zab_dialer_hurry(zab_dialer *dialer);
/* For a started dialer: whether a whole round, begun since this was first asked, has found nobody
 * at the peer's address. If not, it calls at once. */
bool zab_dialer_check_vacancy(zab_dialer *dialer);
/* May be called from `met`. */
void zab_dialer_stop(zab_dialer *dialer);
/* Returns the next deadline. */
uint64_t zab_dialer_tick(zab_dialer *dialer, uint64_t now_us);
void zab_dialer_close(zab_dialer *dialer);

#endif
