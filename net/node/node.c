/* The calls on a node that is open, and the services that run in its loop. */
#include "net/node/node.h"

#include "net/zookeeper/server/listener.h"

#undef zab_node_metrics

bool zab_node_is_inherited(const zab_node *node)
{
    return node != NULL && zab_is_inherited(zab_loop_fork_guard(node->loop));
}

uint64_t zab_node_start_services(void *arg, uint64_t now_us)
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

bool zab_node_is_driver(const zab_node *node)
{
    return node->remote != NULL ? zab_remote_is_driver(node->remote)
                                : zab_broadcast_is_driver(node->broadcast);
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
