/* Three transports on one thread, over TCP or the simulated network, with ids 1 to 3. Every event
 * that is taken is checked against the order that <zab/transport.h> demands, by the kit's
 * model of a link. The messages are simpler than the kit's, so that they can be tiny, or forged. */
#ifndef TEST_UNIT_NET_PEER_TRIO_H
#define TEST_UNIT_NET_PEER_TRIO_H

#include "net/peer/tcp.h"
#include "test/kit/link_view.h"
#include "test/kit/sim_net.h"
#include "test/unit/net/support.h"

enum { TRIO_IDS = 4 };

typedef struct trio_member {
    zab_transport transport;
    bool open;
    bool deaf;           /* takes no events */
    zab_tcp_options tcp; /* used by trio_open */
    zab_member address;
    zab_link_view views[TRIO_IDS];
    /* By peer, on the present link: the PROGRESS events, and the size of the last message. */
    unsigned progress[TRIO_IDS];
    size_t last_size[TRIO_IDS];
} trio_member;

typedef struct net_trio {
    test_heap heap;
    zab_env env;
    uint64_t skipped_us; /* added to the real clock, or the whole of the simulated one */
    zab_loop *loop;
    zab_sim_net *sim;
    uint64_t digest; /* of every event and its time */
    char log[8192];
    int log_lines;
    trio_member members[TRIO_IDS];
} net_trio;

extern net_trio trio;

/* `host` is NULL for the simulated network. */
void trio_start(const char *host, uint64_t seed);
/* Closes everything and checks for leaks. */
void trio_stop(void);
/* Opens a member that names both others. */
void trio_open(uint32_t id);
void trio_close(uint32_t id);
/* Sends the link's next numbered message, of at least 4 bytes. */
void trio_send(uint32_t from, uint32_t to, size_t size);
/* Takes one event, and returns its peer or 0. */
uint32_t trio_take(uint32_t id);
/* Lets about a millisecond pass, and takes all events. */
void trio_step(void);
void trio_steps(int count);
zab_link_view *trio_view_of(uint32_t id, uint32_t peer);
void trio_await_link(uint32_t a, uint32_t b);
void trio_reset(uint32_t id, uint32_t peer);

#endif
