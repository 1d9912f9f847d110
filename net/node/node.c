/* Assembles a member from the loop, TCP, the file storage and the tree, or a client of servers. */
#include "net/node/node.h"

#include "net/node/plan.h"
#include "net/peer/tcp.h"
#include "net/zookeeper/client/remote.h"
#include "net/zookeeper/server/listener.h"
#include "zab/base/thread.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <zab/backup.h>

#undef zab_node_metrics

enum { START_POLL_NS = 50000, SIGNAL_STACK_BYTES = 128 << 10 };

struct zab_node {
    zab_env env;
    zab_wrapper wrapper;
    zab_loop *loop;
    zab_tree *tree;
    zab_broadcast *broadcast;
    zab_remote *remote; /* set in place of the tree and the broadcast */
    char *folder;       /* NULL with a host's storage */
    zab_status_fn *on_status;
    void *arg;
    bool has_thread;
    pthread_t thread;
    atomic_bool stopping;
    bool settled; /* the barrier of a graceful close has passed */
    zab_wind_down wind_down;
    atomic_bool entered;           /* zab_process or zab_close is running */
    zab_service *_Atomic arrivals; /* added from any thread, and not yet started */
    zab_service *services;
    zab_hook starter;
};

static void wake(void *arg)
{
    const zab_node *node = arg;
    zab_loop_wake(node->loop);
}

bool zab_node_is_inherited(const zab_node *node)
{
    return node != NULL && zab_is_inherited(zab_loop_fork_guard(node->loop));
}

static void forward_status(void *arg, const zab_status *status)
{
    const zab_node *node = arg;
    node->on_status(node->arg, status);
}

static uint64_t process(void *broadcast)
{
    return zab_broadcast_process(broadcast);
}

static uint64_t start_services(void *arg, uint64_t now_us)
{
    (void)now_us;
    zab_node *node = arg;
    zab_service *next = node->arrivals != NULL ? atomic_exchange(&node->arrivals, NULL) : NULL;
    while (next != NULL) {
        zab_service *service = next;
        next = service->next;
        service->next = node->services;
        node->services = service;
        service->start(service->self, node->loop);
        service->hook = (zab_hook){.run = service->after_turn, .arg = service->self};
        zab_loop_add_hook(node->loop, &service->hook);
    }
    return ZAB_NEVER;
}

/* Opens the folder's storage, after installing any seed. The seed is then removed, or it could be
 * installed again if the folder were later emptied of its data. */
static int open_folder(const zab_file_storage_options *files, zab_storage *storage, zab_reason *why)
{
    char seed[PATH_MAX];
    zab_storage empty;
    (void)snprintf(seed, sizeof seed, "%s/" ZAB_SEED_NAME, files->folder);
    if (access(seed, F_OK) == 0) {
        int error = zab_file_storage_open(files, &empty, why);
        if (error == ZAB_OK) {
            error = zab_storage_seed(&empty, seed, files->env, why);
        }
        if (error != ZAB_OK) {
            return error;
        }
        if (unlink(seed) != 0) {
            zab_explain_errno(why, errno, "cannot remove %s", seed);
            return ZAB_EIO;
        }
        zab_log(files->env, ZAB_LOG_INFO, "installed %s", seed);
    }
    return zab_file_storage_open(files, storage, why); /* which flushes the folder */
}

static const zab_wrapper *wrapper_of(const zab_node *node)
{
    return node->wrapper.open != NULL ? &node->wrapper : NULL;
}

/* Takes what a host's factory has returned. A vtable that it half filled in is not to be closed. */
static int take_backend(int error, void *vtable, size_t size, const char *factory,
                        const zab_reason *cause, zab_reason *why)
{
    if (error == ZAB_OK) {
        return ZAB_OK;
    }
    memset(vtable, 0, size);
    return ZAB_FAIL(why, error, "`%s` failed: %s", factory,
                    cause->text[0] != '\0' ? cause->text : zab_error_text(error));
}

/* The folder comes before the port: a second copy of a member is told of the first by its lock. */
static int open_backends(zab_node *node, zab_plan *plan, zab_reason *why)
{
    const zab_options *options = &plan->options;
    zab_waker waker = {wake, node};
    zab_reason cause = {""};
    int error = ZAB_OK;
    if (options->open_storage != NULL) {
        error = options->open_storage(options->arg, waker, &plan->storage, &cause);
        error =
            take_backend(error, &plan->storage, sizeof plan->storage, "open_storage", &cause, why);
    } else if (options->storage == NULL) {
        zab_file_storage_options files = {.size = sizeof files,
                                          .env = &node->env,
                                          .folder = options->folder,
                                          .id = options->id,
                                          .wake = wake,
                                          .wake_arg = node};
        node->folder = zab_strdup(&node->env, options->folder);
        error = node->folder != NULL ? open_folder(&files, &plan->storage, why)
                                     : ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the node");
        if (error == ZAB_OK) {
            zab_closer_wrap(&node->wind_down.closer, node->loop, &plan->storage);
        }
    }
    if (error == ZAB_OK && options->open_transport != NULL) {
        error = options->open_transport(options->arg, options->id, waker, &plan->transport, &cause);
        error = take_backend(error, &plan->transport, sizeof plan->transport, "open_transport",
                             &cause, why);
    } else if (error == ZAB_OK && plan->needs_tcp) {
        const char *host = options->bind_host != NULL ? options->bind_host : plan->own.host;
        zab_tcp_options tcp = {
            .loop = node->loop,
            .id = options->id,
            .host = host,
            .port = plan->own.port,
            .wrapper = wrapper_of(node),
            .secrets = {.secret = options->secret,
                        .other_secret = options->other_secret,
                        .observer_secret = options->observer_secret,
                        .other_observer_secret = options->other_observer_secret}};
        error = zab_tcp_open(&tcp, &plan->transport, why);
    }
    return error;
}

static int open_replica(zab_node *node, zab_plan *plan, zab_reason *why)
{
    const zab_options *options = &plan->options;
    zab_broadcast_options replica = {
        .size = sizeof replica,
        .env = &node->env,
        .id = options->id,
        .members = plan->members.list,
        .member_count = plan->members.count,
        .transport = plan->needs_tcp || zab_has_own_transport(options) ? &plan->transport : NULL,
        .storage = &plan->storage,
        .machine = options->machine,
        .on_status = options->on_status != NULL ? forward_status : NULL,
        .wake = wake,
        .arg = node,
        .timeout_ms = options->timeout_ms,
        .snapshot_bytes = options->snapshot_bytes,
        .found_with_majority = options->found_with_majority,
        .join = options->join,
        .members_rule = options->members_rule,
        .check_disk = options->check_disk,
        .read_lease_ms = options->read_lease_ms,
        .priority = options->priority,
        .observer_trust = options->observer_trust,
        .observer_lease_max_ms = options->observer_lease_max_ms,
        .reserve_bytes = options->reserve_bytes,
        .capacity_bytes = options->capacity_bytes};
    bool replaces_tree = options->machine != NULL && !options->with_tree;
    int error = replaces_tree ? zab_broadcast_open(&replica, &node->broadcast, why)
                              : zab_tree_open(&replica, options->tree, &node->tree, why);
    plan->transport.close = NULL;
    plan->storage.close = NULL;
    if (error != ZAB_OK) {
        return error;
    }
    if (node->tree != NULL) {
        node->broadcast = zab_tree_broadcast(node->tree);
    }
    zab_loop_set_work(node->loop, process, node->broadcast);
    zab_loop_add_hook(node->loop, &node->starter);
    zab_loop_wake(node->loop);
    return ZAB_OK;
}

static bool is_driver(const zab_node *node)
{
    return node->remote != NULL ? zab_remote_is_driver(node->remote)
                                : zab_broadcast_is_driver(node->broadcast);
}

/* The host cannot give this thread a stack for signals, and without one its handler would not run
 * when a callback overflows the stack. */
static void *drive(void *arg)
{
    zab_node *node = arg;
    char signal_stack[SIGNAL_STACK_BYTES];
    stack_t before = {.ss_flags = SS_DISABLE};
    (void)sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, &before);
    for (int wait_ms = 0; !node->stopping;) {
        wait_ms = zab_loop_turn(node->loop, wait_ms);
    }
    (void)sigaltstack(&before, NULL);
    return NULL;
}

static int start_thread(zab_node *node, zab_reason *why)
{
    node->has_thread = true;
    int number =
        zab_thread_start_sized(&node->thread, ZAB_STACK_BYTES + SIGNAL_STACK_BYTES, drive, node);
    if (number != 0) {
        zab_explain_errno(why, number, "cannot start the node's thread");
        return ZAB_EIO;
    }
    /* Until the new thread enters `process`, a blocking call here would be refused. Waiting for the
     * end of its turn instead could deadlock with a callback that wants a lock held here. */
    while (is_driver(node)) {
        nanosleep(&(struct timespec){.tv_nsec = START_POLL_NS}, NULL);
    }
    return ZAB_OK;
}

/* Services outlive the tree, whose last callbacks they receive. */
static void free_node(zab_node *node)
{
    node->entered = true;
    (void)start_services(node, 0);
    zab_remote_close(node->remote);
    (void)(node->tree != NULL ? zab_tree_close(node->tree) : zab_broadcast_close(node->broadcast));
    (void)start_services(node, 0);
    while (node->services != NULL) {
        zab_service *service = node->services;
        node->services = service->next;
        zab_loop_remove_hook(node->loop, &service->hook);
        service->close(service->self);
    }
    zab_loop_close(node->loop);
    zab_env env = node->env;
    zab_free(&env, node->folder);
    zab_free(&env, node);
}

/* Sets `*node` as soon as there is one, so that the caller can free it after a failure. */
static int open_node(zab_plan *plan, zab_node **node, zab_reason *why)
{
    const zab_options *options = &plan->options;
    zab_env env;
    int error = zab_env_init(&env, options->env, why);
    if (error != ZAB_OK) {
        return error;
    }
    zab_node *fresh = zab_alloc(&env, sizeof *fresh);
    if (fresh == NULL) {
        return ZAB_FAIL(why, ZAB_ENOMEM, "no memory for the node");
    }
    *fresh = (zab_node){.env = env,
                        .wrapper = plan->wrapper,
                        .on_status = options->on_status,
                        .arg = options->arg,
                        .starter = {.run = start_services, .arg = fresh}};
    *node = fresh;
    error = zab_loop_open(&fresh->env, &fresh->loop, why);
    if (error != ZAB_OK) {
        return error;
    }
    if (options->servers != NULL) {
        zab_loop_add_hook(fresh->loop, &fresh->starter);
        return zab_remote_open(fresh->loop, options->servers, wrapper_of(fresh), &fresh->remote,
                               why);
    }
    error = open_backends(fresh, plan, why);
    return error != ZAB_OK ? error : open_replica(fresh, plan, why);
}

int zab_open(const zab_options *options, zab_node **node, zab_reason *why)
{
    zab_plan plan = {0};
    zab_node *fresh = NULL;
    int error = zab_plan_make(&plan, options, why);
    if (node == NULL) {
        node = &fresh;
        error = ZAB_FAIL(why, ZAB_EINVAL, "`node` is NULL");
    }
    *node = NULL; /* a backend may look, while it is being opened */
    if (error == ZAB_OK) {
        error = open_node(&plan, &fresh, why);
    }
    *node = fresh;
    if (error == ZAB_OK && !plan.options.host_loop) {
        error = start_thread(fresh, why);
    }
    if (error == ZAB_OK) {
        return ZAB_OK;
    }
    if (plan.transport.close != NULL) {
        plan.transport.close(plan.transport.self);
    }
    if (plan.storage.close != NULL) {
        plan.storage.close(plan.storage.self);
    }
    if (fresh != NULL) {
        free_node(fresh);
    }
    *node = NULL;
    return error;
}

static void on_settled(void *arg, int error, zab_zxid zxid)
{
    (void)error, (void)zxid;
    ((zab_node *)arg)->settled = true;
}

void zab_node_start_drain(zab_node *node)
{
    if (node->broadcast != NULL) {
        zab_broadcast_end_lease(node->broadcast);
    }
    node->settled =
        node->remote != NULL || zab_broadcast_barrier(node->broadcast, on_settled, node) != ZAB_OK;
}

bool zab_node_is_drained(const zab_node *node)
{
    if (node->remote != NULL) {
        return zab_remote_drain(node->remote);
    }
    return (node->tree == NULL || zab_tree_drain(node->tree)) && node->settled;
}

/* Drives the node on the calling thread until what it was given is done. */
static int drain(zab_node *node, uint32_t grace_ms)
{
    uint64_t end_us = zab_now_us(&node->env) + UINT64_C(1000) * grace_ms;
    node->entered = true;
    zab_node_start_drain(node);
    for (int wait_ms = 0; !zab_node_is_drained(node);) {
        uint64_t now_us = zab_now_us(&node->env);
        if (now_us >= end_us) {
            return ZAB_ETIMEDOUT;
        }
        wait_ms = zab_loop_turn(node->loop,
                                (int)zab_min((uint64_t)wait_ms, (end_us - now_us) / 1000 + 1));
    }
    return ZAB_OK;
}

int zab_close(zab_node *node, uint32_t grace_ms)
{
    if (node == NULL) {
        return ZAB_OK;
    }
    if (zab_node_is_inherited(node)) {
        return ZAB_EFORKED;
    }
    if (node->entered || (node->has_thread && is_driver(node))) {
        return ZAB_EDEADLOCK;
    }
    if (node->has_thread) {
        node->stopping = true;
        zab_loop_wake(node->loop);
        pthread_join(node->thread, NULL);
    }
    int error = grace_ms > 0 && !node->wind_down.closer.started ? drain(node, grace_ms) : ZAB_OK;
    free_node(node);
    return error;
}

int zab_session_open(zab_node *node, const zab_session_options *options, zab_session **session)
{
    if (zab_node_is_inherited(node)) {
        if (session != NULL) {
            *session = NULL;
        }
        return ZAB_EFORKED;
    }
    if (node != NULL && node->remote != NULL) {
        return zab_remote_open_session(node->remote, options, session);
    }
    if (node != NULL && node->tree == NULL) {
        (void)zab_refuse(&node->env, "a session needs a node with a tree");
    }
    return zab_tree_open_session(node != NULL ? node->tree : NULL, options, session);
}

zab_tree *zab_node_tree(zab_node *node)
{
    return node != NULL ? node->tree : NULL;
}

zab_broadcast *zab_node_broadcast(zab_node *node)
{
    return node != NULL ? node->broadcast : NULL;
}

void zab_node_metrics(zab_node *node, zab_metrics *metrics)
{
    *metrics = (zab_metrics){0};
    if (zab_node_is_inherited(node)) {
        return;
    }
    if (node->broadcast != NULL) {
        zab_broadcast_metrics(node->broadcast, metrics);
    }
    zab_turn_timer_read(zab_loop_timer(node->loop), &metrics->turns);
}

void zab_node_metrics_sized(size_t size, zab_node *node, zab_metrics *metrics)
{
    zab_metrics own;
    zab_node_metrics(node, &own);
    zab_output_copy(metrics, size, &own, sizeof own);
}

void zab_node_reset_longest_turn(zab_node *node)
{
    if (zab_node_is_inherited(node)) {
        return;
    }
    zab_turn_timer_reset_longest(zab_loop_timer(node->loop));
}

int zab_descriptor(zab_node *node)
{
    if (zab_node_is_inherited(node)) {
        return ZAB_EFORKED;
    }
    return zab_loop_descriptor(node->loop);
}

int zab_process(zab_node *node)
{
    if (zab_node_is_inherited(node)) {
        return ZAB_EFORKED;
    }
    if (node == NULL) {
        return ZAB_EINVAL;
    }
    if (node->has_thread) {
        return zab_refuse(&node->env, "zab_process needs a node that was opened with `host_loop`");
    }
    if (atomic_exchange(&node->entered, true)) {
        return ZAB_EDEADLOCK;
    }
    int wait_ms = zab_loop_turn(node->loop, 0);
    node->entered = false;
    return wait_ms;
}

void zab_node_add_service(zab_node *node, zab_service *service)
{
    zab_service *first = node->arrivals;
    do {
        service->next = first;
    } while (!atomic_compare_exchange_weak(&node->arrivals, &first, service));
    zab_loop_wake(node->loop);
}

uint32_t zab_node_connections(zab_node *node)
{
    uint32_t count = 0;
    for (const zab_service *service = node->services; service != NULL; service = service->next) {
        count += service->connections != NULL ? *service->connections : 0;
    }
    return count;
}

const zab_env *zab_node_env(zab_node *node)
{
    return &node->env;
}

zab_wind_down *zab_node_wind_down(zab_node *node)
{
    return &node->wind_down;
}

int zab_listen(zab_node *node, const zab_listener_options *options, zab_reason *why)
{
    if (zab_node_is_inherited(node)) {
        return zab_refuse_inherited(why);
    }
    if (node == NULL || zab_node_tree(node) == NULL) {
        return ZAB_FAIL(why, ZAB_EINVAL, "a listener needs a node with a tree");
    }
    zab_service *service;
    int error = zab_listener_open(&node->env, node->tree, node->folder, options, &service, why);
    if (error == ZAB_OK) {
        zab_node_add_service(node, service);
    }
    return error;
}
