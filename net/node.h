/* What a node offers to the services that run on its loop, such as the ZooKeeper listener. */
#ifndef NET_NODE_H
#define NET_NODE_H

#include "net/loop.h"

#include <zab/node.h>

/* Lives inside its owner. The functions run on the driving thread, or the one in zab_close. */
typedef struct zab_service {
    void *self;
    /* Runs once, first, even if the node closes before its next turn. */
    void (*start)(void *self, zab_loop *loop);
    /* Runs at the end of every turn, after the tree's callbacks. Work that it submits is done
     * without sleeping first. */
    zab_hook_fn *after_turn;
    /* Frees the service. The tree has closed by now, so its requests have completed and its session
     * handles are gone; the loop is still there. */
    void (*close)(void *self);
    const uint32_t *connections; /* optional: its count of clients */

    struct zab_service *next; /* the node's */
    zab_hook hook;            /* the node's */
} zab_service;

/* Hands a service over for as long as the node. Any thread, callbacks included; never fails. */
void zab_node_add_service(zab_node *node, zab_service *service);

/* The sum over its services. On the driving thread. */
uint32_t zab_node_connections(zab_node *node);

/* Both are lent for as long as the node. Any thread. */
const zab_env *zab_node_env(zab_node *node); /* with every default filled in */
const char *zab_node_folder(zab_node *node); /* NULL with a host's storage */

#endif
