/* The command stays in zabctl's process group, so that it can use the terminal. What it starts is
 * found through adoption instead: the guard is a subreaper. */
#include "guard.h"
#include "ctl.h"
#include "output.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* In parts of the session's time-out: how long before "held until" each signal is sent. A session
 * leaves a silent server with a fifth still to go, so a fail-over can come first. */
enum { TERM_PARTS = 8, KILL_PARTS = 32 };

typedef struct guard {
    pid_t command; /* 0 once reaped */
    int code;
    bool lost;
    uint64_t held_until_us; /* as last told */
    uint64_t term_us;       /* when to send each signal */
    uint64_t kill_us;
    uint64_t grace_us;
    bool stopping; /* SIGTERM is sent, and the times can only come nearer */
} guard;

int exit_code_of(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
}

/* Returns how many it reached. /proc only suggests numbers; waitid tells which are our children,
 * and those cannot be reused before we reap them. */
static size_t signal_children(int number)
{
    size_t count = 0;
    DIR *all = opendir("/proc");
    if (all == NULL) {
        return 0;
    }
    for (const struct dirent *entry; (entry = readdir(all)) != NULL;) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        siginfo_t info;
        count += id > 0 && waitid(P_PID, (id_t)id, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                 kill(id, number) == 0;
    }
    closedir(all);
    return count;
}

void kill_descendants(void)
{
    while (signal_children(SIGKILL) > 0 && wait(NULL) > 0) {
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
}

static pid_t start_command(char **command, zab_zxid token, const sigset_t *mask)
{
    char text[sizeof "18446744073709551615"];
    snprintf(text, sizeof text, "%" PRIu64, token);
    pid_t parent = getpid();
    pid_t child = setenv("ZAB_FENCING_TOKEN", text, 1) == 0 ? fork() : -1;
    if (child != 0) {
        return child;
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(command[0], command);
    }
    int code = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    fail_system("run", command[0]);
    _exit(code);
}

static uint64_t earlier(uint64_t a_us, uint64_t b_us)
{
    return a_us < b_us ? a_us : b_us;
}

/* The time-out of which the margins are parts. "Held until" moves back when ZooKeeper may have
 * shortened the time-out; what is then left counts as the usual 2/3 of one. */
static uint64_t margin_base_us(const guard *state, const guard_order *order)
{
    uint64_t timeout_us = order->timeout_ms * UINT64_C(1000);
    if (order->held_until_us == 0 || order->held_until_us >= state->held_until_us) {
        return timeout_us;
    }
    uint64_t left_us = order->held_until_us - earlier(now_us(), order->held_until_us);
    return earlier(timeout_us, left_us * 3 / 2);
}

static void obey(guard *state, const guard_order *order)
{
    if (order->signal != 0 && state->command != 0) {
        kill(state->command, order->signal);
    }
    if (order->held_until_us == state->held_until_us) {
        return;
    }
    uint64_t base_us = margin_base_us(state, order);
    uint64_t grace_us = base_us / TERM_PARTS - base_us / KILL_PARTS;
    state->held_until_us = order->held_until_us;
    if (order->held_until_us == 0) {
        state->grace_us = earlier(state->grace_us, grace_us);
        state->term_us = 0;
        return;
    }
    uint64_t kill_us = order->held_until_us - base_us / KILL_PARTS;
    state->kill_us = state->stopping ? earlier(state->kill_us, kill_us) : kill_us;
    state->grace_us = grace_us;
    state->term_us = kill_us - grace_us;
}

static void begin_stop(guard *state)
{
    state->kill_us = earlier(state->kill_us, now_us() + state->grace_us);
    state->stopping = true;
    signal_children(SIGTERM);
}

/* Returns whether any child is left. */
static bool reap(guard *state)
{
    int status;
    pid_t id;
    while ((id = waitpid(-1, &status, WNOHANG)) > 0) {
        if (id == state->command) {
            state->command = 0;
            state->code = exit_code_of(status);
            begin_stop(state); /* of what it left behind */
        }
    }
    return id == 0;
}

/* Returns when nothing is left, or when what is left must be killed. */
static void supervise(guard *state, int orders, int deaths)
{
    while (reap(state)) {
        guard_order order;
        ssize_t size;
        while ((size = recv(orders, &order, sizeof order, MSG_DONTWAIT)) == sizeof order) {
            obey(state, &order);
        }
        uint64_t now = now_us();
        if (size == 0 || (state->stopping && now >= state->kill_us)) {
            return;
        }
        if (!state->stopping && now >= state->term_us) {
            state->lost = true;
            begin_stop(state);
            continue;
        }
        uint64_t wait_ms = ((state->stopping ? state->kill_us : state->term_us) - now) / 1000 + 1;
        struct pollfd sources[] = {{orders, POLLIN, 0}, {deaths, POLLIN, 0}};
        struct signalfd_siginfo death;
        if (poll(sources, 2, wait_ms < INT_MAX ? (int)wait_ms : INT_MAX) > 0 &&
            sources[1].revents != 0 && read(deaths, &death, sizeof death) < 0) {
            return;
        }
    }
}

int guard_run(int orders, char **command, const sigset_t *mask)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    int deaths = signalfd(-1, &signals, SFD_CLOEXEC);
    if (deaths < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || access("/proc/self", F_OK) != 0) {
        return fail_system("watch over", "the command through /proc");
    }
    guard_order order;
    if (recv(orders, &order, sizeof order, 0) != sizeof order) {
        return EXIT_FAILURE; /* the lock was never held */
    }
    guard state = {.code = EXIT_FAILURE};
    obey(&state, &order);
    if (now_us() >= state.term_us) {
        return complain(EXIT_LOCK_LOST, "the lock fell in doubt before the command could start");
    }
    state.command = start_command(command, order.token, mask);
    if (state.command < 0) {
        return fail_system("start", command[0]);
    }
    setpgid(0, 0); /* out of reach of what stops or kills the whole job */
    supervise(&state, orders, deaths);
    if (state.command != 0 && kill(state.command, SIGKILL) != 0) {
        fail_system("kill", command[0]);
    }
    kill_descendants();
    if (state.lost) {
        return complain(EXIT_LOCK_LOST, "the lock is lost or in doubt, so the command was stopped");
    }
    return state.code;
}
