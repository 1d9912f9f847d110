/* `lock`: holds the claim, and keeps the guard told until when. */
#include "client.h"
#include "guard.h"
#include "output.h"

#include <zab/claim.h>

#include <limits.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TICK_NS = 50000000 }; /* a renewal has no callback */

typedef struct holder {
    client link;
    acl_list acl;
    zab_claim *claim;
    pid_t guard;
    int orders;
    sigset_t signals;
} holder;

static void wake(void *arg, const zab_grant *grant)
{
    (void)arg;
    (void)grant;
    kill(getpid(), SIGCHLD);
}

/* Waits for news or a tick. Returns SIGINT or SIGTERM if one came, else 0. */
static int next_signal(const holder *state, bool *from_terminal)
{
    siginfo_t info = {0};
    int number = sigtimedwait(&state->signals, &info, &(struct timespec){.tv_nsec = TICK_NS});
    *from_terminal = info.si_code == SI_KERNEL;
    return number == SIGINT || number == SIGTERM ? number : 0;
}

static int acquire(holder *state, const request *asked)
{
    char host[HOST_NAME_MAX + 1] = "";
    char name[ZAB_CLAIM_NAME_MAX + 1];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "%.200s:%ld", host, (long)getpid());
    zab_claim_options options = {.size = sizeof options,
                                 .kind = ZAB_CLAIM_LOCK,
                                 .path = asked->words[0],
                                 .name = name,
                                 .timeout_ms = (uint32_t)asked->number[OPTION_WAIT],
                                 .acl = state->acl.count > 0 ? state->acl.entries : NULL,
                                 .acl_count = state->acl.count,
                                 .on_change = wake};
    zab_grant grant = {.error = zab_claim_start(state->link.session, &options, &state->claim)};
    while (grant.error == ZAB_OK && !zab_claim_held(state->claim, &grant)) {
        bool from_terminal;
        int number = next_signal(state, &from_terminal);
        if (number != 0) {
            return EXIT_SIGNALLED + number;
        }
    }
    if (grant.error == ZAB_ETIMEDOUT) {
        return fail(grant.error, options.path, "the lock was not free within the time of --wait");
    }
    return grant.error == ZAB_OK ? 0 : client_fail(grant.error, options.path);
}

static int hold(holder *state)
{
    guard_order order = {0};
    uint64_t told_us = ZAB_NEVER;
    int status = 0;
    while (waitpid(state->guard, &status, WNOHANG) == 0) {
        zab_grant grant;
        zab_session_info info;
        bool held = zab_claim_held(state->claim, &grant);
        zab_session_get_info(state->link.session, &info);
        order.token = grant.token;
        order.held_until_us = held ? grant.held_until_us : 0;
        order.timeout_ms = info.timeout_ms;
        if ((order.held_until_us != told_us || order.signal != 0) &&
            send(state->orders, &order, sizeof order, MSG_DONTWAIT | MSG_NOSIGNAL) > 0) {
            told_us = order.held_until_us;
        }
        bool from_terminal;
        int number = next_signal(state, &from_terminal);
        order.signal = from_terminal ? 0 : number; /* the terminal tells the command itself */
    }
    return exit_code_of(status);
}

/* Before the library starts its threads, so that the guard may call anything. */
static int start_guard(holder *state, char **command)
{
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no exit status */
    int ends[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        (state->guard = fork()) < 0) {
        return fail_system("start", "a process");
    }
    close(ends[state->guard == 0 ? 0 : 1]);
    if (state->guard == 0) {
        _exit(guard_run(ends[1], command, &mask));
    }
    state->orders = ends[0];
    return 0;
}

int run_lock(const request *asked)
{
    if (asked->plain_count != 1) {
        return complain(EXIT_USAGE, "lock needs -- between the path and the command");
    }
    holder state = {0};
    int code = given(asked, OPTION_ACL) ? parse_acl(&state.acl, asked->text[OPTION_ACL]) : 0;
    if (code != 0 || (code = start_guard(&state, asked->words + 1)) != 0) {
        return code;
    }
    code = client_open(&state.link, asked);
    if (code == 0) {
        sigemptyset(&state.signals);
        sigaddset(&state.signals, SIGINT);
        sigaddset(&state.signals, SIGTERM);
        sigaddset(&state.signals, SIGCHLD);
        pthread_sigmask(SIG_BLOCK, &state.signals, NULL);
        code = acquire(&state, asked);
        if (code == 0) {
            code = hold(&state);
        }
    }
    close(state.orders);
    if (waitpid(state.guard, NULL, 0) < 0 && code > EXIT_SIGNALLED) {
        kill_descendants(); /* the guard may have been killed */
    }
    zab_claim_release(state.claim, NULL);
    client_close(&state.link);
    return code;
}
