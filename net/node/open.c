/* Assembles a member from the loop, TCP, the file storage and the tree, or a client of servers. */
#include "net/node/node.h"

#include "net/node/plan.h"
#include "net/peer/tcp.h"
#include "zab/base/thread.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <zab/backup.h>

enum { START_POLL_NS = 50000, SIGNAL_STACK_BYTES = 128 << 10 };

static void wake(void *arg)
{
    const zab_node *node = arg;
    zab_loop_wake(node->loop);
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
    while (zab_node_is_driver(node)) {
        nanosleep(&(struct timespec){.tv_nsec = START_POLL_NS}, NULL);
    }
    return ZAB_OK;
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
                        .starter = {.run = zab_node_start_services, .arg = fresh}};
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
        zab_node_free(fresh);
    }
    *node = NULL;
    return error;
}
