/* A node, as the files of this folder share it. open.c makes one, and close.c ends it. */
#ifndef NET_NODE_NODE_H
#define NET_NODE_NODE_H

#include "net/io/service.h"
#include "net/node/closer.h"
#include "net/zookeeper/client/remote.h"
#include "zab/base/codec.h"

#include <pthread.h>
#include <stdatomic.h>
#include <zab/node.h>

/* The state of zab_shutdown. It lies in the node, so that a shutdown cannot run out of memory. */
typedef struct zab_wind_down {
    atomic_bool asked;
    zab_service service;
    uint64_t end_us;                    /* of the grace */
    void (*done)(void *arg, int error); /* NULL once it has run */
    void *arg;
    enum { ZAB_WIND_DOWN_ASKED, ZAB_WIND_DOWN_DRAINING, ZAB_WIND_DOWN_CLOSING } stage;
    int error;
    zab_closer closer; /* all zeros unless the node has a data folder */
} zab_wind_down;

struct zab_node {
    zab_env env; /* with every default filled in */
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

/* Whether this is a forked child of the process that opened it; false for NULL. Any thread. */
bool zab_node_is_inherited(const zab_node *node);

/* Whether the calling thread is the one that drives the node. */
bool zab_node_is_driver(const zab_node *node);

/* Hands a service over for as long as the node. Any thread, callbacks included; never fails. */
void zab_node_add_service(zab_node *node, zab_service *service);

/* The hook that starts the services that have been added. `arg` is the node. */
uint64_t zab_node_start_services(void *arg, uint64_t now_us);

/* The sum over its services. On the driving thread. */
uint32_t zab_node_connections(zab_node *node);

/* Closes whatever parts it has. No other thread may be driving it. */
void zab_node_free(zab_node *node);

/* Writes the metrics in Prometheus's text format, version 0.0.4. On the driving thread of a node
 * that has a replica. */
void zab_put_metrics_page(zab_buf *out, zab_node *node);

#endif
