/* The life cycle of a session as its host sees it, which is the same for local and remote ones.
 *
 *   WAITING --> CONNECTED <--> IN_DOUBT      A session that expires is WAITING again, for the next.
 *      '--------------------------^          Any state may be followed by RELEASED, which is final.
 *
 * Each kind of session decides when a change is due. This file decides what the host is then told,
 * and in which order. Whatever takes a zab_life runs with the lock of that session held. */
#ifndef TREE_SESSION_LIFE_H
#define TREE_SESSION_LIFE_H

#include "tree/session/watch.h"

#include <zab/tree.h>

typedef enum zab_life_state {
    ZAB_LIFE_WAITING, /* for a session; requests are queued */
    ZAB_LIFE_CONNECTED,
    ZAB_LIFE_IN_DOUBT, /* requests are refused */
    ZAB_LIFE_RELEASED  /* the host has had its last callback */
} zab_life_state;

typedef struct zab_life zab_life;

/* What differs between the kinds of session. */
typedef struct zab_life_ops {
    zab_session_ops session;
    /* These release the lock before a callback of the host, and take it again afterwards. */
    void (*begin_callback)(zab_life *life);
    void (*end_callback)(zab_life *life);
    /* Fails the oldest `count` with `error`, or with `write_error` if they are writes that were
     * sent. */
    void (*fail_requests)(zab_life *life, size_t count, int error, int write_error);
    void (*drop_continuous_watches)(zab_life *life);
} zab_life_ops;

/* The first field of a local or remote session. */
struct zab_life {
    zab_session base;
    const zab_life_ops *ops;
    const zab_zxid *zxid; /* the latest that the session has seen, which its events carry */
    zab_life_state state;
    uint64_t shown_id; /* the session's id, from when it connects until it expires */
    bool read_only;
    zab_watch_fn *on_event;
    void *arg;
    zab_watchers watchers;
    size_t request_count; /* of the open ones, as is the next */
    size_t request_bytes;
    /* No open request has an earlier deadline. When it comes, the session looks at them all. */
    uint64_t deadline_us;
    struct {
        zab_op_type type; /* ZAB_END or ZAB_DETACH, once one has been submitted */
        zab_done_fn *done;
        void *arg;
        bool announced; /* ZAB_EVENT_CLOSED has been sent, and no event may follow it */
    } end;
};

/* Clears `*session`, and copies the options with their defaults. Errors: ZAB_EINVAL. */
int zab_life_read_options(const zab_env *env, zab_session_options *copy,
                          const zab_session_options *given, zab_session **session);
zab_life zab_life_start(const zab_life_ops *ops, const zab_session_options *options,
                        zab_watch_table *table, const zab_zxid *zxid);

/* Whether a submission is too late. While the session's tree or remote is `closing`, a callback
 * may still end the session. */
bool zab_life_is_closed_to(const zab_life *life, const zab_submission *submission, bool closing);
/* Whether one more request, of `bytes`, would pass the limits on open ones. */
bool zab_life_is_full(const zab_life *life, size_t bytes);
/* Notes a ZAB_END or ZAB_DETACH, which zab_life_release completes. */
void zab_life_take_end(zab_life *life, const zab_submission *submission);
/* Notes the deadline of an open request; 0 is none. */
void zab_life_note_deadline(zab_life *life, uint64_t due_us);

/* The rest run callbacks of the host. */

void zab_life_tell(zab_life *life, zab_watch_fn *fn, void *arg, const zab_event *event);
/* `done` may be NULL. */
void zab_life_complete(zab_life *life, zab_done_fn *done, void *arg, const zab_result *result);
/* Sends an event of the session to `on_event` and to the session's watchers, once to each. */
void zab_life_announce(zab_life *life, zab_event_type type);
/* Announces CONNECTED, or RENEWED if the session is connected already. */
void zab_life_connect(zab_life *life, uint64_t id);
/* Announces the event, and then fails the open requests as `fail_requests` does. */
void zab_life_interrupt(zab_life *life, zab_event_type type, int error, int write_error);
void zab_life_doubt(zab_life *life, int error, int write_error);
/* Announces CLOSED, unless that has been done, and drops all watches. */
void zab_life_announce_end(zab_life *life);
/* Runs the last callbacks. `error` is the result of a ZAB_END. */
void zab_life_release(zab_life *life, int error);

#endif
