/* A session that passes requests on, but like one on ZooKeeper refuses what that lacks. */
#ifndef TEST_UNIT_TREE_RECIPES_CLASSIC_SESSION_H
#define TEST_UNIT_TREE_RECIPES_CLASSIC_SESSION_H

#include "tree/session/session.h"

typedef struct classic_session {
    zab_session session;
    zab_session *inner;
    bool lenient; /* while set, it refuses nothing */
    size_t reads; /* that it has passed on */
} classic_session;

/* `self` must stay for as long as the result is used. */
zab_session *classic_wrap(classic_session *self, zab_session *inner);

#endif
