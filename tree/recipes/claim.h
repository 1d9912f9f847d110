/* A claim's state, and the files that work on it. Each calls only those below it.
 *
 *   claim.c            the handle: what the host asks and is told
 *   claim_results.c    what a result or an event means
 *   claim_requests.c   the plan, and the request of each step
 *   line.c, delay.c, barrier.c, namesakes.c   the rules of particular kinds of claim
 *   claim_state.c      the transitions that several of those make
 *
 * One request is open at a time. After any surprise the claim plans again from what it is sure of,
 * and looks for its own uuid, so a lost reply leaves neither an orphan nor a double. */
#ifndef TREE_RECIPES_CLAIM_H
#define TREE_RECIPES_CLAIM_H

#include "tree/recipes/recipe.h"

#include <zab/claim.h>

enum { ZAB_SEQUENCE_DIGITS = 10, ZAB_ZNODE_PATH_SIZE = sizeof((zab_grant *)NULL)->path };

/* The request that is open, or comes next. Its result chooses the step after it. */
typedef enum zab_claim_step {
    ZAB_STEP_LISTEN, /* to the session's events; also the way to reach the driving thread */
    ZAB_STEP_SYNC,   /* before a claim that only tries looks at the line */
    ZAB_STEP_SETTLE, /* a write that changes nothing, after one whose outcome is unknown */
    ZAB_STEP_CREATE,
    ZAB_STEP_CREATE_ANCESTOR,
    ZAB_STEP_COUNT_WAITERS, /* for a permit */
    ZAB_STEP_LIST, /* the few children that matter; the result's `path` is set if there are more */
    ZAB_STEP_LIST_ALL,
    ZAB_STEP_WATCH_LIST,
    ZAB_STEP_WATCH_FOLDER, /* for its creation */
    ZAB_STEP_WATCH_OTHER,
    ZAB_STEP_WATCH_OWN,
    ZAB_STEP_DELETE,
    ZAB_STEP_CREATE_TWIN,
    ZAB_STEP_DELETE_TWIN,
    ZAB_STEP_WATCH_READY,
    ZAB_STEP_CREATE_READY,
    ZAB_STEP_DELETE_BARRIER,
    ZAB_STEP_STOP_LISTENING,
    /* These two make no request. */
    ZAB_STEP_PLAN,
    ZAB_STEP_REST
} zab_claim_step;

/* What a claim knows of one of its znodes.
 *
 *   ABSENT  -> PRESENT   a create succeeded
 *   ABSENT  -> UNSURE    the reply to a create was lost
 *   PRESENT -> UNSURE    the session fell in doubt, or a request failed
 *   UNSURE  -> PRESENT   a read found it
 *   either  -> ABSENT    it was deleted, or a read did not find it */
typedef enum zab_presence { ZAB_ZNODE_ABSENT, ZAB_ZNODE_UNSURE, ZAB_ZNODE_PRESENT } zab_presence;

/* Whether a claim has had its turn. claim_state.c has the table of the ways back.
 *
 *   WAITING ---> HOLDING <---> DOUBTING          WAITING <---> OBSERVING
 *                 ^  |             |
 *                 |  v             |             (an observer has only these two)
 *                LAPSED <----------+ */
typedef enum zab_standing {
    ZAB_STANDING_WAITING,  /* it has never had its turn */
    ZAB_STANDING_HOLDING,  /* it has its turn, and has seen its znode since the last doubt */
    ZAB_STANDING_DOUBTING, /* it keeps its turn if its znode still exists */
    ZAB_STANDING_LAPSED,   /* the znode that had the turn is gone; leaders and members try again */
    ZAB_STANDING_OBSERVING /* it has seen who leads */
} zab_standing;

/* A barrier's claim comes inside with its create, and each list says whether enough others have.
 * Once released, it stays inside until it has nothing more to wait for or to delete. */
typedef enum zab_barrier_stage {
    ZAB_BARRIER_OUTSIDE,
    ZAB_BARRIER_INSIDE,
    ZAB_BARRIER_INSIDE_WITH_ENOUGH
} zab_barrier_stage;

/* One of the claim's ephemeral znodes. */
typedef struct zab_place {
    zab_presence presence;
    const char *marker; /* what comes before the sequence number; NULL if it has none */
    size_t folder_size; /* how much of `path` is its parent's; 0 for the root */
    size_t stem_size;   /* how much was chosen here */
    char path[ZAB_ZNODE_PATH_SIZE];
} zab_place;

struct zab_claim {
    zab_recipe recipe;
    zab_claim_options options; /* without what it points to */
    char name[ZAB_CLAIM_NAME_MAX + 1];

    /* What the host has asked for, and what it is told. */
    bool resigning;       /* it gives up its znode, and then stands again */
    uint64_t deadline_us; /* of the wait for its turn, or for the others to leave a barrier */
    int error;            /* why it has ended, or ZAB_OK */
    void (*done)(void *arg, int error);
    int release_error;
    zab_zxid told_token; /* 0 for "not held" */
    int told_error;

    zab_standing standing;
    zab_zxid token;
    uint64_t session_id; /* in which it last saw its znode, or the leader's */
    zab_place own;

    zab_claim_step step;
    bool outdated;                   /* something happened that calls for a new plan */
    bool is_unsettled;               /* it owes a ZAB_STEP_SETTLE */
    bool lists_all;                  /* the server cannot list a part of a folder */
    zab_place *at;                   /* the place that the step is about */
    size_t ancestor_size;            /* how much of that path names the ancestor to create */
    char other[ZAB_ZNODE_PATH_SIZE]; /* the znode to watch */

    /* What only some kinds of claim have. One for a permit first stands in a plain line, `waiting`,
     * which lets one at a time ask for a permit. It skips the line if that is empty and a permit is
     * free. */
    zab_place waiting;
    bool needs_line;
    char outer[ZAB_ZNODE_PATH_SIZE]; /* the znode of the claim that this is `within`, or empty */
    zab_presence twin;               /* the znode that outlives an expiry, for a lock delay */
    zab_barrier_stage barrier;
    zab_map_link by_name; /* in the session, while it may have the znode of a named member */

    size_t value_size;
    char value[];
};

static inline bool zab_claim_is(const zab_claim *claim, zab_claim_kind kind)
{
    return claim->options.kind == kind;
}

static inline bool zab_claim_is_named_member(const zab_claim *claim)
{
    return zab_claim_is(claim, ZAB_CLAIM_MEMBER) && claim->name[0] != '\0';
}

static inline bool zab_claim_is_nested(const zab_claim *claim)
{
    return claim->outer[0] != '\0';
}

/* Whether its create also takes it out of the line for permits. */
static inline bool zab_claim_leaves_line(const zab_claim *claim)
{
    return claim->at == &claim->own && claim->waiting.presence != ZAB_ZNODE_ABSENT;
}

static inline bool zab_claim_has_turn(const zab_claim *claim)
{
    return claim->standing == ZAB_STANDING_HOLDING || claim->standing == ZAB_STANDING_DOUBTING;
}

static inline bool zab_claim_was_held(const zab_claim *claim)
{
    return zab_claim_has_turn(claim) || claim->standing == ZAB_STANDING_LAPSED;
}

/* A claim that is out will never be held again. */
static inline bool zab_claim_is_out(const zab_claim *claim)
{
    return claim->recipe.released || claim->error != ZAB_OK;
}

/* Whether it is to end rather than wait. */
static inline bool zab_claim_only_tries(const zab_claim *claim)
{
    return claim->options.no_wait && !zab_claim_was_held(claim) && !zab_claim_is_out(claim);
}

/* Whether its znodes are to be deleted. */
static inline bool zab_claim_is_leaving(const zab_claim *claim)
{
    return zab_claim_is_out(claim) || claim->resigning;
}

/* Whether it is out, and has nothing left to delete. */
static inline bool zab_claim_is_gone(const zab_claim *claim)
{
    return zab_claim_is_out(claim) && claim->own.presence == ZAB_ZNODE_ABSENT &&
           claim->waiting.presence == ZAB_ZNODE_ABSENT && claim->twin == ZAB_ZNODE_ABSENT &&
           claim->barrier == ZAB_BARRIER_OUTSIDE;
}

static inline bool zab_claim_stands_again(const zab_claim *claim)
{
    return zab_claim_is(claim, ZAB_CLAIM_LEADER) || zab_claim_is(claim, ZAB_CLAIM_MEMBER);
}

/* All of the following need the claim locked. One that takes a result chooses the next step, or
 * returns an error that the step did not expect. */

/* claim_results.c */
int zab_claim_take_result(zab_claim *claim, const zab_result *result);
void zab_claim_take_event(zab_claim *claim, const zab_event *event);
/* Ends the claim. If it is out already, `error` is its release's, and it gives up on its znodes. */
void zab_claim_fail(zab_claim *claim, int error);

/* claim_requests.c */
/* Submits the next request, unless one is open or there is nothing to do. */
void zab_claim_advance(zab_claim *claim);
/* Returns the next step towards deleting the znode of `place`. */
zab_claim_step zab_claim_give_up(zab_claim *claim, zab_place *place);

/* claim_state.c */
/* What the claim last saw may no longer be so. */
void zab_claim_doubt(zab_claim *claim);
/* The znode of `place` is gone. */
void zab_claim_forget(zab_claim *claim, zab_place *place);
/* Writes the path of a child of the folder that the step is about. ZAB_ETOOBIG if it cannot. */
int zab_claim_child_path(const zab_claim *claim, const char *name, char path[ZAB_ZNODE_PATH_SIZE]);

/* line.c */
const char *zab_line_marker(zab_claim_kind kind);
bool zab_line_is_twin(const char *path);
int zab_line_take_list(zab_claim *claim, const zab_result *list);

/* namesakes.c. The first tells whether another claim of this session has reserved its name. */
bool zab_claim_has_namesake(const zab_claim *claim);
void zab_claim_reserve_name(zab_claim *claim, bool wanted);

/* delay.c */
#define ZAB_TWIN_MARKER "delay-" /* comes before a twin's usual marker */
int zab_delay_submit(zab_claim *claim);
int zab_delay_take_result(zab_claim *claim, int error);

/* barrier.c */
bool zab_barrier_awaits_others(const zab_claim *claim);
int zab_barrier_submit(zab_claim *claim, const char *folder);
int zab_barrier_take_list(zab_claim *claim, const zab_result *list);
int zab_barrier_take_result(zab_claim *claim, const zab_result *result);

#endif
