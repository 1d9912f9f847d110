/* A session, for scripts, whose events and results go into the trace. */
#ifndef TEST_SIM_TALKER_H
#define TEST_SIM_TALKER_H

#include "test/sim/scenario.h"

typedef struct talker {
    sim_member *member;
    const char *name;
    zab_session *session;
} talker;

/* With the member's session time-out. `client` is NULL for a host's own session. */
void open_talker(talker *t, sim_member *m, const char *name, const zab_client *client);
/* A watch callback that writes "NAME hears EVENT PATH". */
void say_event(void *arg, const zab_event *event);
/* Both submit, with `data` as text, and write "NAME gets ERROR VALUE". The second runs for 50 ms.
 */
void ask(talker *t, zab_op op);
void call(talker *t, zab_op op);
bool exists(const sim_member *m, const char *path);

#endif
