/* A claim's parts. claim.c is the handle: what the host asks and is told. claim_steps.c keeps its
 * znodes in being, line.c says who holds among those in a line, barrier.c has the barrier, and
 * delay.c the lock delay.
 *
 * One request is open at a time. After any surprise the claim plans again from what it is sure of,
 * and looks for its own uuid, so a lost reply leaves neither an orphan nor a double. */
#ifndef TREE_RECIPES_CLAIM_H
#define TREE_RECIPES_CLAIM_H

#include "tree/session/session.h"

#include <pthread.h>
#include <zab/claim.h>

enum { ZAB_SEQUENCE_DIGITS = 10, ZAB_ZNODE_PATH_SIZE = sizeof((zab_grant *)NULL)->path };

typedef enum zab_claim_step {
    ZAB_STEP_LISTEN, /* to the session's events; also the way to reach the driving thread */
    ZAB_STEP_CREATE,
    ZAB_STEP_CREATE_ANCESTOR,
    ZAB_STEP_LIST,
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

typedef enum zab_presence { ZAB_ABSENT, ZAB_UNSURE, ZAB_PRESENT } zab_presence;

/* One of the claim's ephemeral znodes. */
typedef struct zab_place {
    zab_presence presence;
    const char *marker; /* what comes before the sequence number; NULL if it has none */
    size_t folder_size; /* how much of `path` is its parent's; 0 for the root */
    size_t stem_size;   /* how much was chosen here */
    char path[ZAB_ZNODE_PATH_SIZE];
} zab_place;

struct zab_claim {
    pthread_mutex_t lock; /* taken before the session's; released around the host's callbacks */
    pthread_cond_t changed;
    zab_env env; /* a copy, as the handle may outlive the session */
    zab_session *session;
    zab_claim_options options; /* without what it points to */
    char name[ZAB_CLAIM_NAME_MAX + 1];

    /* The handle is freed once it is released, detached, and has no waiter. */
    bool released;
    bool detached; /* the session will not call back again */
    uint32_t waiters;
    bool closed;  /* the session may not be used */
    bool calling; /* `on_change`, on `caller` */
    pthread_t caller;
    void (*done)(void *arg, int error);
    int release_error;
    zab_zxid told_token; /* what the host has heard; 0 for "not held" */
    int told_error;

    zab_claim_step step;
    bool busy;     /* with the step's request */
    bool outdated; /* something happened that calls for a new plan */
    bool resigning;
    uint64_t deadline_us;
    int error;

    bool earned;   /* `own` has had its turn, and keeps it for as long as it exists */
    bool verified; /* and was seen to exist since the session's last trouble */
    bool was_held;
    zab_zxid token;
    uint64_t session_id; /* in which it was verified */

    bool full;    /* a barrier's last list had `count` in it */
    bool entered; /* a barrier's, until it has nothing more to wait for or delete */

    bool has_twin; /* or may have; see delay.c */

    zab_map_link by_name; /* in the session, while it may have the znode of a named member */

    zab_place own;
    zab_place gate; /* a permit's place in the line of those who wait for one */
    zab_place *at;  /* the one that the step is about */
    size_t ancestor_size;
    char other[ZAB_ZNODE_PATH_SIZE]; /* the znode to watch */
    char outer[ZAB_ZNODE_PATH_SIZE]; /* that of `within`, or empty */
    size_t value_size;
    char value[];
};

static inline bool zab_claim_is_out(const zab_claim *claim)
{
    return claim->released || claim->error != ZAB_OK;
}

/* It is out, and has nothing left to delete. */
static inline bool zab_claim_is_gone(const zab_claim *claim)
{
    return zab_claim_is_out(claim) && claim->own.presence == ZAB_ABSENT &&
           claim->gate.presence == ZAB_ABSENT && !claim->entered && !claim->has_twin;
}

static inline bool zab_claim_stands_again(const zab_claim *claim)
{
    return claim->options.kind == ZAB_CLAIM_LEADER || claim->options.kind == ZAB_CLAIM_MEMBER;
}

/* claim.c. Only these two lock the claim; the rest are called with it locked. */
void zab_claim_on_event(void *arg, const zab_event *event);
void zab_claim_on_result(void *arg, const zab_result *result);

/* claim_steps.c. A function that takes a result chooses the next step, or returns an error that the
 * step did not expect. */
int zab_claim_submit(zab_claim *claim);
void zab_claim_advance(zab_claim *claim);
int zab_claim_take_result(zab_claim *claim, const zab_result *result);
void zab_claim_take_event(zab_claim *claim, const zab_event *event);
/* Ends the claim. If it is out already, `error` is its release's, and it gives up on its znodes. */
void zab_claim_fail(zab_claim *claim, int error);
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
