/* Something that runs on a node's loop beside its replica, such as the ZooKeeper listener. */
#ifndef NET_IO_SERVICE_H
#define NET_IO_SERVICE_H

#include "net/io/loop.h"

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

#endif
