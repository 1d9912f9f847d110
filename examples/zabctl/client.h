/* zabctl's one session. */
#ifndef ZABCTL_CLIENT_H
#define ZABCTL_CLIENT_H

#include "ctl.h"

enum { CREDENTIAL_MAX = 4096 };

typedef struct client {
    zab_node *node;
    zab_session *session;
} client;

/* Sets `credential` to "user:password", or to "" if none was given. */
int read_credential(const request *asked, char credential[CREDENTIAL_MAX + 2]);

/* Connects and authenticates. Close the client whatever this returns. */
int client_open(client *link, const request *asked);
void client_close(client *link);

/* As `fail`, with what the library last logged if that may be the cause. */
int client_fail(int error, const char *subject);

/* Runs `op`. If that gives 0 and `result` is not NULL, there is a result to free. */
int client_call(client *link, const zab_op *op, zab_result **result);
/* The second half of that, for an `op` that has ended with `error`. It takes over `got`. */
int client_conclude(const zab_op *op, int error, zab_result *got, zab_result **result);

/* Gives `op` the condition of --if-version, if there is one. */
void take_condition(const request *asked, zab_op *op);

/* Runs `op` on a session of its own, and gives the result to `show`, which may be NULL. */
int call_once(const request *asked, zab_op op, void (*show)(const zab_result *result));

/* subtree.c: gives `visit` each znode from `path` down, until that returns other than 0. It goes on
 * past a znode that it may not read, whose Stat is zeros, and then returns EXIT_FORBIDDEN. */
typedef int visit_fn(void *arg, const char *path, const zab_stat *stat);
int walk_subtree(client *link, const char *path, visit_fn *visit, void *arg);

#endif
