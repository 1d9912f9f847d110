/* The event loop. One turn waits, dispatches descriptor events, does the work (the replica's
 * `process`) and runs the hooks, which flush output and name the next deadline.
 *
 * Unless it says "any thread", a function belongs to the thread that turns the loop. */
#ifndef NET_IO_LOOP_H
#define NET_IO_LOOP_H

#include "net/io/turn_timer.h"
#include "zab/base/fork_guard.h"
#include "zab/base/list.h"

#include <sys/epoll.h>

typedef struct zab_loop zab_loop;

/* Watches one descriptor, level-triggered. EPOLLERR and EPOLLHUP come even if not asked for. */
typedef struct zab_handler {
    int fd;
    void (*ready)(void *arg, uint32_t events);
    void *arg;
    uint32_t events; /* the loop's */
    bool added;      /* the loop's */
} zab_handler;

/* Returns when it next needs to run, or ZAB_NEVER. */
typedef uint64_t zab_hook_fn(void *arg, uint64_t now_us);

typedef struct zab_hook {
    zab_hook_fn *run;
    void *arg;
    zab_link link; /* the loop's */
} zab_hook;

/* `env` has its defaults filled in and outlives the loop. Errors: ZAB_ENOMEM, ZAB_EIO. */
int zab_loop_open(const zab_env *env, zab_loop **loop, zab_reason *why);
/* NULL is ignored. */
void zab_loop_close(zab_loop *loop);
const zab_env *zab_loop_env(const zab_loop *loop);
/* Both are lent for as long as the loop. Any thread. */
zab_fork_guard *zab_loop_fork_guard(const zab_loop *loop);
zab_turn_timer *zab_loop_timer(zab_loop *loop);
/* Readable when a turn is due before its deadline. */
int zab_loop_descriptor(const zab_loop *loop);

/* Has the work and the hooks run again without sleeping first. It makes a system call only if the
 * loop is between turns and not woken already. Any thread. */
void zab_loop_wake(zab_loop *loop);

/* Adds a handler or changes its events; free if nothing changes. Errors: ZAB_EIO. */
int zab_loop_watch(zab_loop *loop, zab_handler *handler, uint32_t events);
/* Removes the handler, if added, and closes its descriptor, leaving -1. A socket ends even if a
 * forked child has a copy. The handler may be freed at once, even while events are being
 * dispatched. */
void zab_loop_drop(zab_loop *loop, zab_handler *handler);
/* The same, but returns the descriptor instead of closing it. */
int zab_loop_release(zab_loop *loop, zab_handler *handler);

/* `work` returns its next deadline. */
void zab_loop_set_work(zab_loop *loop, uint64_t (*work)(void *arg), void *arg);
/* Hooks run at the end of every turn, in the order added. Both calls may be repeated, and may be
 * made from a hook. */
void zab_loop_add_hook(zab_loop *loop, zab_hook *hook);
void zab_loop_remove_hook(zab_loop *loop, zab_hook *hook);

/* Takes one turn, waiting at most `wait_ms` first. Returns how long the next may wait. */
int zab_loop_turn(zab_loop *loop, int wait_ms);

#endif
