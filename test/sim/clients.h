/* The tree workload's parts: clients.c has sessions and elections, registers.c what they read and
 * write. */
#ifndef TEST_SIM_CLIENTS_H
#define TEST_SIM_CLIENTS_H

#include "test/sim/sim.h"

#include <zab/claim.h>

enum { REGISTERS = 3, LAPSING = 2, ROAMERS = 2, HANDLES_MAX = 4096, REQUESTS_MAX = 1 << 16 };

/* A remote client: one session that moves from member to member. */
typedef struct roamer {
    zab_client client;
    struct actor *handle; /* the latest */
} roamer;

/* One zab_session. */
typedef struct actor {
    sim_member *member;
    zab_session *session; /* NULL once it may not be used */
    roamer *roamer;       /* NULL for a host's own */
    uint64_t id;
    uint64_t id_asked; /* by a roamer that moves */
    uint64_t opened_us;
    uint64_t connected_us;
    bool connected;
    bool ended;
    bool broken;     /* a roamer's, after doubt or expiry */
    bool superseded; /* its session has connected elsewhere */

    uint32_t last_done;
    zab_zxid seen;
    zab_zxid synced; /* what the last sync promised to show */
    int32_t versions[REGISTERS];
    bool watching;
    zab_zxid told[REGISTERS];     /* the persistent watch has reported all up to here */
    zab_zxid one_shot[REGISTERS]; /* when the pending one-shot watch was set, or 0 */
} actor;

typedef struct request {
    actor *handle;
    zab_op_type type;
    uint32_t reg;
    bool conditional;
    bool watches;
    bool fenced; /* made on a superseded actor */
    int32_t version;
    uint64_t submit_us;
    zab_zxid floor; /* the last entry applied anywhere when it was made */
    zab_zxid applied;
    bool refused;
    bool done;
} request;

typedef struct contender {
    sim_member *member;
    actor *handle;
    zab_claim *election;
} contender;

typedef struct clients {
    sim *sim;
    actor *own[SIM_MEMBERS_MAX + 1];
    contender contenders[SIM_MEMBERS_MAX + 1];
    roamer roamers[ROAMERS];
    zab_zxid token; /* the highest granted */
    uint64_t token_until_us;
    zab_buf sessions; /* ids that connected and have not been seen to end */

    bool has_quota;
    zab_stat lapsing[LAPSING]; /* after the last entry; zeros if missing */

    zab_buf changes[REGISTERS];
    zab_buf observations; /* made in this turn, and checked after it */
    uint32_t open;
    uint32_t request_count;
    uint32_t handle_count;
    request *requests; /* from 1; a write's value is its index */
    actor *handles;
} clients;

/* registers.c */
void registers_act(actor *, bool probe);
void registers_watch(actor *);
void registers_forget_watches(actor *);
/* Records what a new entry did to the registers. */
void registers_applied(sim_member *, zab_zxid zxid);
void registers_check(clients *);

/* lifetimes.c */
void lifetimes_act(actor *);
void lifetimes_applied(sim_member *, const zab_entry *);
bool lifetimes_are_overdue(sim *);
uint64_t lifetimes_count_znodes(const clients *);

/* peek.c: looks into a member's store. */
bool peek_znode(const sim_member *, const char *path, zab_stat *stat, zab_bytes *value);
bool peek_session(const sim_member *, uint64_t id);
void peek_set_piece_bytes(sim_member *, size_t bytes);
uint64_t peek_digest(sim_member *);

#endif
