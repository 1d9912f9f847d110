/* An ensemble in one process, on virtual time. Every member runs the production tree, driver, core
 * and file log; only the network, the disks, the clocks and the scheduler are simulated. A run is a
 * function of its configuration alone. The scheduler is the one that ships, in test/kit; this
 * folder adds the workloads, the faults and the monitor. */
#ifndef TEST_SIM_SIM_H
#define TEST_SIM_SIM_H

#include "test/kit/scheduler.h"
#include "test/sim/disk_faults.h"
#include "zab/driver/driver.h"

#include <zab/tree.h>

enum { SIM_MEMBERS_MAX = 11, SIM_ELECTORATES = 6, SIM_BALLAST_BYTES = 1024 };
/* The most that `tight` draws for these limits. */
enum { SIM_TIGHT_BATCH_MAX = 8, SIM_TIGHT_WINDOW_BYTES_MAX = 8192 };

/* A level that no release has. It differs from the first only in its number. */
enum { SIM_NEXT_LEVEL = ZAB_LEVEL_FIRST + 1 };

#define MS UINT64_C(1000)
#define SECONDS UINT64_C(1000000)

typedef struct sim sim;
typedef struct sim_member sim_member;

/* What runs on the members, and checks what it gets back. */
typedef struct sim_workload {
    const char *name;
    void *(*create)(sim *);
    int (*open)(sim_member *, const zab_broadcast_options *, zab_reason *why);
    void (*close)(sim_member *);
    /* Submits something random on this member; with `probe`, a plain write. */
    void (*act)(sim_member *, bool probe);
    /* Passes the entry to the member's machine; `is_new` if no member has applied it before. */
    int (*apply)(sim_member *, const zab_entry *, bool is_new);
    void (*after_turn)(sim_member *);
    uint64_t (*digest)(sim_member *);
    /* Changes the member's state behind its back, in a way that the workload does not check. */
    void (*spoil)(sim_member *);
    /* NULL if nothing is left open or over; else what is. */
    const char *(*unsettled)(sim *);
    void (*destroy)(sim *);
} sim_workload;

extern const sim_workload sim_ledger;  /* a host's own machine on the broadcast API */
extern const sim_workload sim_hoard;   /* a tree that outgrows small disks and memories */
extern const sim_workload sim_clients; /* sessions and elections on the tree */

typedef enum sim_tracing { SIM_TRACE_EVENTS, SIM_TRACE_NOTHING, SIM_TRACE_MESSAGES } sim_tracing;

/* Zero means a calm default. */
typedef struct sim_config {
    uint64_t seed;
    const sim_workload *workload;
    uint32_t voters;
    uint32_t observers;
    zab_trust observer_trust; /* default: full, so that any member can ask for any change */
    bool observers_only;      /* the observers lack the voters' secret, and so must never vote */
    uint32_t spares;          /* members that start outside the ensemble */
    uint32_t lease_ms;        /* if set, some members want read leases of up to this */
    uint32_t timeout_ms;
    uint32_t session_timeout_ms;
    uint64_t snapshot_bytes;
    size_t segment_bytes;
    uint32_t counter_max;
    uint32_t payload_max;
    bool tight; /* shrinks the driver's limits, anew at each start */
    /* Draws a member's time-out at each start, and a session's at each move. */
    bool mixed_timeouts;
    bool secrets;  /* sessions have credentials, and some znodes ACLs */
    bool blocking; /* some reads come as if from a thread that waits for them */
    bool consistent_caches;
    uint32_t extra_ephemerals; /* of each session, up to 2 */
    bool found_with_majority;
    uint32_t priorities[SIM_MEMBERS_MAX + 1]; /* by id */
    bool upgrades; /* members go back and forth between this release and the next */
    uint64_t disk_max_us;
    uint32_t drift_ppm;
    zab_sim_delays delays;
    sim_tracing tracing;
} sim_config;

struct sim_member {
    zab_sim_server server;
    sim *sim;
    uint32_t id;
    uint32_t run;             /* how often it was started */
    zab_broadcast *broadcast; /* NULL while it is down */
    zab_tree *tree;
    uint32_t role_changes;
    uint32_t terms; /* as a leader that came to serve */
    bool asks_for_change;
    uint64_t led_or_asked_us; /* by its clock: when it last had a leader, or asked for a change */
    uint64_t failed_change;   /* the number of its latest that is said never to apply */
    bool observer_only;       /* its links are marked so, as by the observers' own secret */
    bool wants_lease;         /* always, instead of by chance */
    bool dying;               /* it is being closed */
    bool unmonitored;         /* its disk is from another ensemble, whose zxids mean other things */
    zab_status status;
    zab_reason open_error;

    /* Its own settings, which count from its next start or session. Zero means the config's. */
    uint32_t timeout_ms;
    uint32_t session_timeout_ms;
    uint32_t ruling_list;                       /* its voters, as bits by id, for `members_rule` */
    const char *addresses[SIM_MEMBERS_MAX + 1]; /* in its list, by id */

    uint8_t highest_level; /* of its release; change it only while the member is down */
    bool was_upgraded;     /* it has once been started with the next release */

    uint64_t apply_us;
    uint64_t open_bytes;   /* of its proposals, after its last turn */
    uint64_t turn_entries; /* applied in this turn */

    uint64_t wall_set_us; /* when its wall clock was last set */

    uint64_t disk_bytes; /* the size of its volume */
    uint64_t heap_bytes; /* allocated now; beyond its memory and a fixed part, allocations fail */
    long blocks;
    uint64_t allocations;
    uint64_t failing_allocation; /* by its number; 0 for none */
    bool may_halt;               /* a fault was injected that justifies it */
    bool damaged;                /* the disk may hold injected damage */
    bool hurt;                   /* it may not count in a quorum, now or after a restart */
    uint32_t hurt_in_run;
    bool is_spoilt;        /* its state differs from the others', until it restores a snapshot */
    bool expects_conflict; /* it may halt, to keep its history */
    bool has_older_folder; /* and has yet to find that out */
    struct {
        zab_sim_disk *disk; /* a copy of its folder, or NULL */
        zab_zxid last;
        uint32_t epoch;
        zab_zxid version; /* of the members then */
    } older;

    /* The monitor's own view. */
    struct {
        zab_machine machine;
        zab_zxid durable;
        uint32_t promised;
        uint32_t voted;
        uint32_t followed; /* the highest epoch, through any loss of its disk */
        uint32_t writes;
        zab_zxid commit;
        zab_zxid entry;
        zab_zxid digested;
        zab_zxid repaired; /* the snapshot that replaced a spoilt state */
        uint32_t led;
    } seen;
};

struct sim {
    sim_config config;
    zab_env env;
    zab_sim_world world;
    uint64_t turns;
    void (*on_event)(uint32_t id, const zab_link_event *event); /* optional */
    uint32_t count;
    bool has_filled_disk; /* so the tree may have been full */
    bool may_raise;       /* a raise was asked for, or a record of the next level logged */
    sim_member members[SIM_MEMBERS_MAX + 1];              /* by id */
    void *work;                                           /* the workload's */
    uint64_t acknowledged;                                /* writes */
    uint64_t refused;                                     /* writes, since the tree was full */
    uint64_t mended;                                      /* records */
    uint64_t acknowledged_submit_us[SIM_MEMBERS_MAX + 1]; /* of each member's latest */

    zab_buf records; /* every one ever appended, in zxid order */
    zab_buf entries; /* the zxids applied, in order */
    zab_buf leaders; /* a zxid for each epoch, with its leader's id as the counter */
    zab_zxid committed;
    /* Sets of members, as bits by id. */
    uint32_t members_now; /* as last committed */
    uint32_t voters_now;
    uint32_t ever_voted;
    zab_zxid members_version;
    uint32_t electorates[SIM_ELECTORATES]; /* those that may be voting: by the log, or asked for */
    uint32_t change_requests;              /* open */
    uint32_t changes;                      /* of members, committed */
    uint32_t hand_overs;
    uint64_t last_change;      /* the number of the latest that got beyond preparing */
    uint64_t established;      /* leaders that came to serve, unlike some in a contested election */
    uint64_t slowest_flush_us; /* that any member has had, short of hanging */
    uint32_t ballast_pieces;   /* of SIM_BALLAST_BYTES, that a ledger adds to its snapshots */
    uint64_t most_open_bytes;  /* of all members at once */
    uint64_t leased_reads;
    uint64_t phases;   /* all members', as last seen by the storm */
    uint32_t syncs[3]; /* DIFF, TRUNC, SNAP */

    zab_buf trace;
    size_t trace_read;
    zab_reason failure; /* the first; empty if none */
};

/* cluster.c. Members begin down. */
sim *sim_new(sim_config config);
/* Stops the members, and returns whether every check held. `why` may be NULL. */
bool sim_free(sim *, zab_reason *why);
void sim_run(sim *, uint64_t duration_us);
/* Runs until `holds` does, and returns false if that takes longer than `limit_us`. */
bool sim_run_until(sim *, bool (*holds)(sim *), uint64_t limit_us);
bool sim_start(sim_member *);
void sim_start_all(sim *);
/* Closes its storage as a host that shuts down would. */
void sim_stop(sim_member *);
void sim_kill(sim_member *);
void sim_lose_power(sim_member *);
/* Blocks or unblocks both directions between a member and one other, or all others if `b` is 0. */
void sim_cut(sim *, uint32_t a, uint32_t b, bool cut);
uint64_t sim_clock_us(const sim_member *);
uint64_t sim_longest_timeout_us(const sim *);
/* The established leader with the highest epoch, or NULL. */
sim_member *sim_leader(sim *);
/* Whether every member that is up follows one leader, is repaired, and has applied all. */
bool sim_converged(sim *);
/* Whether those that stay have converged, while the leader waits for leavers to hear of a change.
 */
bool sim_only_leavers_remain(sim *);
/* Whether damage to the member's log could be told from a torn write. */
bool sim_is_sealed(const sim_member *);

static inline uint64_t sim_below(sim *s, uint64_t bound)
{
    return zab_sim_below(&s->world, bound);
}

static inline bool sim_one_in(sim *s, uint64_t count)
{
    return sim_below(s, count) == 0;
}

static inline bool sim_is_awake(const sim_member *m)
{
    return m->broadcast != NULL && m->server.paused_until_us <= m->sim->world.now_us;
}

static inline uint32_t sim_timeout_ms(const sim_member *m)
{
    return m->timeout_ms != 0 ? m->timeout_ms : m->sim->config.timeout_ms;
}

static inline uint32_t sim_session_timeout_ms(const sim_member *m)
{
    return m->session_timeout_ms != 0 ? m->session_timeout_ms : m->sim->config.session_timeout_ms;
}

static inline bool sim_has_priorities(const sim *s)
{
    uint32_t any = 0;
    for (uint32_t id = 1; id <= s->count; id++) {
        any |= s->config.priorities[id];
    }
    return any != 0;
}

static inline bool sim_failed(const sim *s)
{
    return s->failure.text[0] != '\0';
}

/* slow.c. All of these last through restarts, and zero ends them. */
/* For each flush that a storage request makes, those under way too. ZAB_NEVER hangs them. */
void sim_set_flush_time(sim_member *, uint64_t flush_us);
/* For each entry. The other members, and this one's disk, go on meanwhile. */
void sim_set_apply_time(sim_member *, uint64_t apply_us);
void sim_set_wall_offset(sim_member *, int64_t offset_ms);
/* Between a member and one other, or all others if `b` is 0. */
void sim_shape_link(sim *, uint32_t a, uint32_t b, zab_sim_shape shape);
/* Once, in the next message of at least `min_bytes`. */
void sim_flip_bit(sim *, uint32_t from, uint32_t to, size_t min_bytes);
/* Ends all of these on a member, but for the offset, and on its links to those in `among`. */
void sim_end_slowness(sim_member *, uint32_t among);

/* trace.c. `id` is the member that the line is about, or 0. */
ZAB_PRINTF(3, 4) void sim_note(sim *, uint32_t id, const char *format, ...);
ZAB_PRINTF(3, 4) void sim_fail(sim *, uint32_t id, const char *format, ...);
const char *sim_trace(sim *);
void sim_trace_message(sim *, uint32_t from, uint32_t to, const zab_message *);

#define SIM_CHECK(member, condition, ...)                                                          \
    ((condition) ? (void)0 : sim_fail((member)->sim, (member)->id, __VA_ARGS__))

/* monitor.c: the protocol's invariants, from outside the members. */
zab_storage sim_monitor_storage(sim_member *);
void sim_monitor_opened(sim_member *);
void sim_monitor_turn(sim_member *);
void sim_monitor_send(void *sim, uint32_t from, uint32_t to, zab_bytes message);
/* Adds an entry that was applied for the first time to the history. */
void sim_add_entry(sim *, zab_zxid zxid);
/* These two know every record that was ever appended. */
zab_zxid sim_previous(sim *, zab_zxid zxid);
bool sim_is_committed(sim *, zab_zxid zxid);
/* The last entry applied anywhere. */
zab_zxid sim_last_entry(const sim *);
uint64_t sim_count_leaders(const sim *);
/* The highest that has had a leader. */
uint32_t sim_last_epoch(const sim *);
/* The member that gave out this zxid. */
sim_member *sim_leader_of(sim *, zab_zxid zxid);
/* Among items in the order of the 64-bit key that each begins with, finds the one with this key, or
 * with `add` inserts one of zeros. */
void *sim_find_item(zab_buf *items, size_t item_bytes, uint64_t key, bool add);

/* bounds.c: after each turn. */
void sim_check_bounds(sim_member *);

/* operator.c: changes of members and leader, as a person would make them. */
/* The list that the member's host would give it now. Returns the count. */
size_t sim_list_members(const sim_member *, zab_member *members, bool *joins);
/* Asks, on this member, for these members and voters, as bits by id. */
int sim_change(sim_member *, uint32_t members, uint32_t voters);
int sim_hand_over(sim_member *, uint32_t id);
/* Asks, on this member, for SIM_NEXT_LEVEL. */
int sim_raise(sim_member *);
/* Kills the member and starts it with a release that speaks up to this level. */
void sim_install(sim_member *, uint8_t highest_level);
/* Upgrades the member if the level may have risen. */
void sim_finish_upgrade(sim_member *);
void sim_change_something(sim_member *);
void sim_hand_over_somewhere(sim_member *);
/* After each turn. */
void sim_check_change_request(sim_member *);
void sim_note_config(sim *, const zab_config *committed);
/* Stops those that are out, and gives a new list to those whose own is too old to find the leader.
 */
void sim_tidy_members(sim *);
/* Whether a minority of every electorate would be hurt, with those in `more`. */
bool sim_hurt_are_few(const sim *, uint32_t more);

/* faults.c */
void sim_mark_hurt(sim_member *);
void sim_wipe(sim_member *);
bool sim_damage(sim_member *, zab_sim_damage, const char *file_prefix);
/* Draws a configuration, a workload and faults from the seed, and runs them. The caller frees it.
 */
sim *sim_run_seed(uint64_t seed, sim_tracing tracing);

#endif
