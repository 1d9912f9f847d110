/* Three hosts on a tree of one member, each with a session and room for one claim. */
#ifndef TEST_UNIT_TREE_RECIPES_HOSTS_H
#define TEST_UNIT_TREE_RECIPES_HOSTS_H

#include "test/unit/tree/replica/solo.h"
#include "tree/session/session.h"

#include <zab/claim.h>

typedef struct host {
    /* What `user.session` points to: it passes requests on, counts them, and can fail one. */
    zab_session relay;
    zab_session *session;
    solo_user user;
    zab_claim *claim;
    zab_grant grant; /* the last that was held */
    bool releases_on_winning;

    size_t requests;
    size_t failing_request; /* by its number; 0 for none */
    bool applies;           /* the failing request takes effect, and only its reply is lost */
    zab_done_fn *done;
    void *done_arg;
} host;

extern tree_solo solo;
extern host a;
extern host b;
extern host c;

void hosts_open(void);
void hosts_close(void);
/* Starts a claim, by default on "/app/x", and runs the tree. The trace gets "a:won", "a:lost" or
 * "a:ZAB_ELOST" for each change, and "a:left" for the release, with any error in brackets. */
void host_start(host *self, zab_claim_options options);
void host_release(host *self);
/* As solo_expect, with all of a's words first, then b's, then c's. */
#define hosts_expect(expected)                                                                     \
    do {                                                                                           \
        hosts_sort_trace();                                                                        \
        solo_expect(&solo, expected);                                                              \
    } while (0)
void hosts_sort_trace(void);
/* No ephemeral, no watch, and no barrier's "ready". Clears the trace. */
void hosts_expect_nothing_left(void);

#endif
