/* The tree workload's parts: clients.c has sessions, registers.c what they read and write,
 * claims.c what they hold, and lives.c how long they last. */
#ifndef TEST_SIM_CLIENTS_H
#define TEST_SIM_CLIENTS_H

#include "test/sim/sim.h"
#include "test/sim/tasks.h"

#include <zab/claim.h>

enum {
    REGISTERS = 3,
    LAPSING = 2,
    READERS = 3,
    STREAMS_MAX = 1024,
    ROAMERS = 2,
    SLOTS = 3,
    HANDLES_MAX = 4096,
    REQUESTS_MAX = 1 << 16
};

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
    const char *user; /* the digest id that it has proved, or NULL */
    bool connected;
    bool ended;
    bool broken;     /* a roamer's, after doubt or expiry */
    bool superseded; /* its session has connected elsewhere */

    uint32_t last_done;
    zab_zxid seen;
    zab_zxid synced; /* what the last sync promised to show */
    int32_t versions[REGISTERS];
    zab_zxid heard_zxid;  /* of the last event of its watch on the whole tree */
    uint32_t heard_count; /* of the events of that zxid */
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
    bool linearizable;
    bool blocking;
    bool fenced; /* made on a superseded actor */
    int32_t version;
    uint64_t submit_us;
    zab_zxid floor; /* the last entry applied anywhere when it was made */
    zab_zxid applied;
    bool refused;
    bool done;
} request;

/* Room for one claim. Each member's first stands for election. */
typedef struct slot {
    sim_member *member;
    zab_claim_kind kind;
    const char *name;
    zab_claim *claim;
    bool timed;
    uint32_t delay_ms;
    bool ended;
    bool leaving;
    bool held_to_the_end;
    zab_zxid token; /* of the last grant that was checked */
    uint64_t until_us;
} slot;

typedef struct claims {
    slot slots[(SIM_MEMBERS_MAX + 1) * SLOTS]; /* by member id */
    zab_grant last[3]; /* of the election, of the family, and of a second member's name */
    zab_grant deposed; /* one that has had a successor */
    zab_zxid read_token;
    /* Of the election and the family: the last grant's lock delay. */
    struct lock_delay {
        uint32_t ms;     /* 0 once that grant has been given up, or its znode has gone */
        uint64_t end_us; /* of the last that an expiry began */
    } delays[2];
    zab_zxid ready; /* the barrier's, after the last entry */
    uint32_t entered_max;
    bool draining;
} claims;

/* A register's change; its index is the version. */
typedef struct change {
    zab_zxid zxid;
    uint32_t value;
} change;

/* One who follows the registers through continuous watches. */
typedef struct reader {
    struct stream *stream; /* the latest; it ignores the others */
    zab_zxid position;
    uint32_t partial; /* registers, as bits, for which it has had the next write */
} reader;

typedef struct stream {
    reader *who;
    actor *handle;
    sim_member *member;
} stream;

/* A member's sessions while things are slow for good. */
typedef struct witness {
    actor *reader;
    uint64_t asked_us; /* the open read, or ZAB_NEVER */
    uint64_t answered_us;
    uint64_t served_us; /* the first answer under the steady leader */
    roamer client;
    uint64_t client_dies_us;
} witness;

typedef struct views views;

typedef struct clients {
    sim *sim;
    actor *own[SIM_MEMBERS_MAX + 1];
    actor *contenders[SIM_MEMBERS_MAX + 1]; /* the sessions that make claims */
    roamer roamers[ROAMERS];
    claims claims;
    tasks *tasks;
    views *views;
    zab_buf lives;  /* of the sessions that connected and have not been seen to end */
    zab_buf events; /* of each write, in their order */

    witness witnesses[SIM_MEMBERS_MAX + 1];
    uint64_t led_us; /* when the election was last seen to be held */
    uint64_t contender_ended_us;
    uint32_t resignations; /* still to come */

    reader readers[READERS];
    stream streams[STREAMS_MAX];
    uint32_t stream_count;
    zab_buf sightings; /* of this turn */

    bool has_quota;
    zab_stat lapsing[LAPSING]; /* after the last entry; zeros if missing */
    uint64_t ttl_asked_us;     /* when the write of the TTL znode's value was submitted */

    zab_buf changes[REGISTERS];
    zab_buf observations; /* made in this turn, and checked after it */
    uint32_t open;
    uint32_t request_count;
    uint32_t handle_count;
    request *requests; /* from 1; a write's value is its index */
    actor *handles;
} clients;

/* clients.c */
/* A client's session if there is a roamer, else the host's. NULL if that fails. */
actor *clients_open(sim_member *, roamer *);
/* By ZAB_END or ZAB_DETACH. NULL is ignored. */
void clients_drop(actor *, zab_op_type how);
bool clients_has_ephemeral(const sim_member *, uint64_t session);

/* lives.c */
void lives_begin(const actor *);
/* Its holder lives, and remembers what "held until" it is given now. */
void lives_note_trust(const actor *);
void lives_applied(sim_member *);
/* One leader has committed since `since_us`, and needs up to `commit_us` for each write. */
void lives_check_silent_ones_end(sim *, uint64_t since_us, uint64_t commit_us);

/* secrets.c */
void secrets_log_in(actor *);
void secrets_act(actor *);
/* Returns whether the event is of a znode that not everyone may read. */
bool secrets_check_event(const actor *, const zab_event *);
uint64_t secrets_count_znodes(const sim_member *);

/* views.c. Unless the configuration has consistent caches there is no `views`, and these do
 * nothing. */
views *views_create(sim *);
void views_destroy(views *);
/* Returns whether it has acted. The actor may be NULL. */
bool views_act(views *, const actor *);
void views_applied(views *, sim_member *, zab_zxid zxid);
void views_check(views *);
/* After the member's tree has closed. */
void views_close(views *, sim_member *);
/* Releases each cache once it is valid. Returns NULL if that is done; else what is left. */
const char *views_drain(views *);
uint64_t views_count_znodes(const sim_member *);

/* order.c: for a watch that sees every znode. */
void order_check_event(actor *, const zab_event *);

/* registers.c */
void registers_act(actor *, bool probe);
void registers_watch(actor *);
void registers_forget_watches(actor *);
/* Records what a new entry did to the registers. */
void registers_applied(sim_member *, zab_zxid zxid);
void registers_check(clients *);
change registers_next_change(const clients *, uint32_t reg, zab_zxid after);

/* continuous.c */
void continuous_act(actor *);
void continuous_check(clients *);

/* lifetimes.c */
void lifetimes_act(actor *);
void lifetimes_applied(sim_member *, const zab_entry *);
bool lifetimes_are_overdue(sim *);
uint64_t lifetimes_count_znodes(const clients *);

/* claims.c */
void claims_equip(sim_member *, zab_session *);
void claims_act(sim_member *, zab_session *);
void claims_after_turn(sim_member *);
void claims_applied(sim_member *, const zab_entry *);
/* After the member's tree has closed. */
void claims_close(sim_member *);
/* Who holds the election, or NULL. */
sim_member *claims_leader(sim *);
/* From the first call on, every claim but a leader's is released once it has been served. Returns
 * NULL if that is done; else what is left. */
const char *claims_drain(sim *);
/* The member, which holds the election, goes to the back of the line. */
void claims_resign(sim_member *);
uint32_t claims_longest_delay_ms(const sim *);
uint64_t claims_count_folders(const sim_member *);

/* peek.c: looks into a member's store. */
bool peek_is_expiry(const sim *, const zab_entry *);
bool peek_znode(const sim_member *, const char *path, zab_stat *stat, zab_bytes *value);
/* Whether it has ever warned that it trails the leader by half a time-out. */
bool peek_has_trailed(const sim_member *);
uint64_t peek_count_existing(const sim_member *, const char *const *paths, size_t path_count);
bool peek_session(const sim_member *, uint64_t id);
/* Whether the znode exists, and its ACL lets anyone read it, or `user` if that is not NULL. */
bool peek_may_read(const sim_member *, const char *path, const char *user);
/* Submits as zab_call does on another thread, but does not wait. `done` may run at once. */
int peek_submit_blocking(const actor *, const zab_op *, zab_done_fn *done, void *arg);
void peek_set_piece_bytes(sim_member *, size_t bytes);
void peek_spoil(sim_member *);
uint64_t peek_digest(sim_member *);

#endif
