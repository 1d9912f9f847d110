/* The process between `zabctl lock` and its command. It ends the command, and all that this has
 * started, before the lock can pass on, even if zabctl is stopped or killed. */
#ifndef ZABCTL_GUARD_H
#define ZABCTL_GUARD_H

#include <zab/common.h>

#include <signal.h>

/* What zabctl keeps telling the guard. The first starts the command. */
typedef struct guard_order {
    zab_zxid token;
    uint64_t held_until_us; /* 0 once the lock is not held */
    uint32_t timeout_ms;    /* of the session */
    int signal;             /* to pass on, or 0 */
} guard_order;

/* The guard's whole life; gives its exit code. The command starts with the signal mask `mask`. */
int guard_run(int orders, char **command, const sigset_t *mask);

/* Kills and reaps all below the calling process, which must be a subreaper. */
void kill_descendants(void);

/* A wait status as a shell reports it. */
int exit_code_of(int status);

#endif
