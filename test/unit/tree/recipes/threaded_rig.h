/* Sessions for a recipe's tests: on an embedded node, or on the servers in ZAB_TEST_SERVERS. */
#ifndef TEST_UNIT_TREE_RECIPES_THREADED_RIG_H
#define TEST_UNIT_TREE_RECIPES_THREADED_RIG_H

#include "test/unit/test.h"

#include <zab/zab.h>

enum { THREADS = 4, PATIENCE_MS = 60000, BRIEF_MS = 50 };

extern char rig_path[64];  /* fresh for each test; neither it nor its parent exists */
extern zab_node *rig_node; /* a test that closes it sets it to NULL */
extern zab_session *rig_sessions[THREADS];

void rig_open_node(void);
/* Also checks that nothing leaked. */
void rig_close_node(void);
/* Runs a thread for each session, and gives it that session's place in `rig_sessions`. */
void rig_run_threads(void *(*run)(void *session));
size_t rig_count_ephemerals(size_t session);
/* Waits until the session has so many. */
void rig_await_ephemerals(size_t session, size_t count);

#endif
