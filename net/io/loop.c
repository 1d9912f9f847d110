/* The event loop, on epoll. Other threads reach it only through zab_loop_wake, so its handlers and
 * hooks need no lock. */
#include "net/io/loop.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { EVENTS_MAX = 256, WAIT_MAX_MS = 60000 };

typedef enum loop_state {
    ASLEEP,  /* between turns: a wake must signal the descriptor */
    WORKING, /* a wake is noticed at the end of the turn */
    WOKEN    /* the work is sure to run again */
} loop_state;

struct zab_loop {
    const zab_env *env;
    zab_fork_guard *fork_guard;
    int epoll;
    zab_handler waker;
    _Atomic loop_state state;
    uint64_t (*work)(void *arg);
    void *work_arg;
    zab_turn_timer timer;
    zab_list hooks;
    zab_link *next_hook;
    /* Those from `next_event` on are yet to be dispatched. */
    struct epoll_event events[EVENTS_MAX];
    int next_event;
    int event_count;
};

static void drain_waker(void *arg, uint32_t events)
{
    (void)events;
    zab_loop *loop = arg;
    eventfd_t count;
    (void)eventfd_read(loop->waker.fd, &count);
}

int zab_loop_open(const zab_env *env, zab_loop **loop, zab_reason *why)
{
    zab_loop *fresh = zab_zalloc(env, sizeof *fresh);
    if (fresh == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the event loop");
    }
    fresh->env = env;
    fresh->timer = (zab_turn_timer){.lock = PTHREAD_MUTEX_INITIALIZER};
    fresh->epoll = epoll_create1(EPOLL_CLOEXEC);
    fresh->waker = (zab_handler){
        .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .ready = drain_waker, .arg = fresh};
    if (fresh->epoll < 0 || fresh->waker.fd < 0 ||
        zab_loop_watch(fresh, &fresh->waker, EPOLLIN) != ZAB_OK) {
        zab_explain_errno(why, errno, "cannot create the event loop");
        zab_loop_close(fresh);
        return ZAB_EIO;
    }
    int error = zab_fork_guard_open(env, &fresh->fork_guard, why);
    if (error != ZAB_OK) {
        zab_loop_close(fresh);
        return error;
    }
    *loop = fresh;
    return ZAB_OK;
}

void zab_loop_close(zab_loop *loop)
{
    if (loop == NULL) {
        return;
    }
    zab_loop_drop(loop, &loop->waker);
    if (loop->epoll >= 0) {
        close(loop->epoll);
    }
    pthread_mutex_destroy(&loop->timer.lock);
    zab_fork_guard_close(loop->fork_guard);
    zab_free(loop->env, loop);
}

const zab_env *zab_loop_env(const zab_loop *loop)
{
    return loop->env;
}

zab_fork_guard *zab_loop_fork_guard(const zab_loop *loop)
{
    return loop->fork_guard;
}

zab_turn_timer *zab_loop_timer(zab_loop *loop)
{
    return &loop->timer;
}

int zab_loop_descriptor(const zab_loop *loop)
{
    return loop->epoll;
}

void zab_loop_wake(zab_loop *loop)
{
    if (atomic_exchange(&loop->state, WOKEN) == ASLEEP) {
        (void)eventfd_write(loop->waker.fd, 1);
    }
}

int zab_loop_watch(zab_loop *loop, zab_handler *handler, uint32_t events)
{
    if (handler->added && handler->events == events) {
        return ZAB_OK;
    }
    struct epoll_event event = {.events = events, .data.ptr = handler};
    int op = handler->added ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(loop->epoll, op, handler->fd, &event) != 0) {
        return ZAB_EIO;
    }
    handler->added = true;
    handler->events = events;
    return ZAB_OK;
}

int zab_loop_release(zab_loop *loop, zab_handler *handler)
{
    if (handler->added) {
        /* Closing alone would not remove it while a forked child holds a copy. */
        (void)epoll_ctl(loop->epoll, EPOLL_CTL_DEL, handler->fd, NULL);
        handler->added = false;
        for (int i = loop->next_event; i < loop->event_count; i++) {
            if (loop->events[i].data.ptr == handler) {
                loop->events[i].data.ptr = NULL;
            }
        }
    }
    int fd = handler->fd;
    handler->fd = -1;
    return fd;
}

void zab_loop_drop(zab_loop *loop, zab_handler *handler)
{
    if (handler->fd >= 0) {
        /* A forked child's copy would keep the port taken, or the peer waiting. */
        (void)shutdown(handler->fd, SHUT_RDWR);
        close(zab_loop_release(loop, handler));
    }
}

void zab_loop_set_work(zab_loop *loop, uint64_t (*work)(void *arg), void *arg)
{
    loop->work = work;
    loop->work_arg = arg;
}

void zab_loop_add_hook(zab_loop *loop, zab_hook *hook)
{
    if (!zab_list_has(&loop->hooks, &hook->link)) {
        zab_list_append(&loop->hooks, &hook->link);
        /* One added by the last hook still runs in this turn. */
        loop->next_hook = loop->next_hook != NULL ? loop->next_hook : &hook->link;
    }
}

void zab_loop_remove_hook(zab_loop *loop, zab_hook *hook)
{
    if (zab_list_has(&loop->hooks, &hook->link)) {
        if (loop->next_hook == &hook->link) {
            loop->next_hook = hook->link.next;
        }
        zab_list_remove(&loop->hooks, &hook->link);
    }
}

static void dispatch(zab_loop *loop, int wait_ms)
{
    loop->event_count = epoll_wait(loop->epoll, loop->events, EVENTS_MAX, wait_ms);
    zab_turn_timer_start(&loop->timer, zab_now_us(loop->env));
    atomic_exchange(&loop->state, WOKEN);
    for (loop->next_event = 0; loop->next_event < loop->event_count;) {
        struct epoll_event event = loop->events[loop->next_event++];
        zab_handler *handler = event.data.ptr;
        if (handler != NULL) {
            handler->ready(handler->arg, event.events);
        }
    }
}

int zab_loop_turn(zab_loop *loop, int wait_ms)
{
    dispatch(loop, wait_ms);
    atomic_exchange(&loop->state, WORKING);
    uint64_t deadline_us = loop->work != NULL ? loop->work(loop->work_arg) : ZAB_NEVER;

    uint64_t now_us = zab_now_us(loop->env);
    for (loop->next_hook = loop->hooks.first; loop->next_hook != NULL;) {
        zab_hook *hook = ZAB_ITEM(loop->next_hook, zab_hook, link);
        loop->next_hook = hook->link.next;
        deadline_us = zab_min(deadline_us, hook->run(hook->arg, now_us));
    }
    zab_turn_timer_stop(&loop->timer, zab_now_us(loop->env));

    loop_state expected = WORKING;
    if (!atomic_compare_exchange_strong(&loop->state, &expected, ASLEEP) || deadline_us <= now_us) {
        return 0;
    }
    /* Rounded up, so that the loop does not spin through the last millisecond. */
    return (int)zab_min((deadline_us - now_us - 1) / 1000 + 1, WAIT_MAX_MS);
}
